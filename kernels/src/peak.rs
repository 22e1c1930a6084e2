//! Loops that do nothing but one kind of operation. Timing them gives a core's limits.
//!
//! Each returns how many lane operations it did.

use std::hint::black_box;

use crate::{
    Isa,
    dispatch::{dispatch, dispatch_bytes},
    math::exp_bounded,
    simd::{ByteSimd, FloatVector, Simd},
    tile::load_vectors,
};

/// Independent chains: as many as 16 registers hold beside two constants. That hides any latency.
const CHAINS: usize = 14;

/// Steps the chains `$rounds` times, the first half by `$first` and the rest by `$rest`. Opaque constants
/// keep the compiler from folding the steps.
macro_rules! chains {
    ($isa:ident, $rounds:ident, |$x:ident, $one:ident, $zero:ident| $first:expr, $rest:expr) => {{
        #[inline(always)]
        fn run<S: Simd>(simd: S, rounds: usize) -> usize {
            let [$one, $zero] = black_box([simd.splat(1.0), simd.zero()]);
            let mut chains = black_box([simd.splat(0.5); CHAINS]);
            for _ in 0..rounds {
                for chain in 0..CHAINS {
                    let $x = chains[chain];
                    chains[chain] = if chain < CHAINS / 2 { $first } else { $rest };
                }
            }
            black_box(chains);
            rounds * CHAINS * S::LANES
        }
        dispatch!($isa, simd => run(simd, $rounds))
    }};
    ($isa:ident, $rounds:ident, |$x:ident, $one:ident, $zero:ident| $step:expr) => {
        chains!($isa, $rounds, |$x, $one, $zero| $step, $step)
    };
}

/// Multiply-adds, fused where the level can.
pub fn multiply_adds(isa: Isa, rounds: usize) -> usize {
    chains!(isa, rounds, |x, one, zero| x.mul_add(one, zero))
}

/// Pairs of an add and a separate multiply, which some cores run on different pipes.
pub fn adds_and_multiplies(isa: Isa, rounds: usize) -> usize {
    // In one chain, each value would lose a cycle on its way from one kind of pipe to the other. With adds
    // and multiplies in turn, Zen 4 reaches only 6/7 of what it does with them in groups.
    chains!(isa, rounds, |x, one, zero| x + zero, x * one) / 2
}

/// Divisions.
pub fn divisions(isa: Isa, rounds: usize) -> usize {
    chains!(isa, rounds, |x, one, _zero| one / x)
}

/// Exps, as the kernels take them.
pub fn exps(isa: Isa, rounds: usize) -> usize {
    #[inline(always)]
    fn run<S: Simd>(simd: S, rounds: usize) -> usize {
        // An exp needs too many registers for chains, so its inputs and results stay in L1.
        let mut inputs = [simd.splat(-0.5); CHAINS];
        let mut results = inputs;
        for _ in 0..rounds {
            for (result, input) in results.iter_mut().zip(black_box(&mut inputs)) {
                *result = exp_bounded(simd, *input);
            }
            black_box(&mut results);
        }
        rounds * CHAINS * S::LANES
    }
    dispatch!(isa, simd => run(simd, rounds))
}

/// Multiply-adds of bytes, by the dot-product instruction if `isa` has one.
pub fn byte_multiply_adds(isa: Isa, rounds: usize) -> usize {
    #[inline(always)]
    fn run<S: Simd, B: ByteSimd<S>>(bytes: B, rounds: usize) -> usize {
        let opaque = bytes.simd().splat_int(1);
        let (left, mut chains) = black_box((opaque, [opaque; CHAINS]));
        for _ in 0..rounds {
            for sum in &mut chains {
                // A product of constants would be taken once, outside the loop.
                *sum = bytes.add_products(*sum, left, if B::WRAPS { *sum } else { left });
            }
        }
        black_box(chains);
        rounds * CHAINS * 4 * S::LANES
    }
    dispatch_bytes!(isa, bytes => run(bytes, rounds))
}

/// Reads `values` from front to back, and returns the bytes read.
pub fn read(isa: Isa, values: &[f32]) -> usize {
    dispatch!(isa, simd => read_parts::<_, 1>(simd, values))
}

/// [`read`], but of four quarters side by side. That keeps more loads from far memory under way.
pub fn read_side_by_side(isa: Isa, values: &[f32]) -> usize {
    dispatch!(isa, simd => read_parts::<_, 4>(simd, values))
}

#[inline(always)]
fn read_parts<S: Simd, const PARTS: usize>(simd: S, values: &[f32]) -> usize {
    const VECTORS: usize = 8;
    let block_len = VECTORS * S::LANES;
    let blocks_a_part = values.len() / (PARTS * block_len);
    let mut parts: [&[f32]; PARTS] = [&[]; PARTS];
    for part in 0..PARTS {
        parts[part] = &values[part * blocks_a_part * block_len..][..blocks_a_part * block_len];
    }
    let mut seen = [simd.splat_int(0); VECTORS];
    for block in 0..blocks_a_part {
        for part in parts {
            let block: [S::Floats; VECTORS] = load_vectors(simd, &part[block * block_len..]);
            for v in 0..VECTORS {
                seen[v] = seen[v] | block[v].to_bits();
            }
        }
    }
    black_box(seen);
    PARTS * blocks_a_part * block_len * size_of::<f32>()
}
