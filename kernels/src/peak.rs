//! Loops that do nothing but one kind of operation. Timing them gives a core's limits.
//!
//! Each returns how many lane operations it did.

use std::hint::black_box;

use crate::{
    Isa,
    element::{ByteElement, Ints},
    isa::{dispatch, dispatch_bytes},
    simd::{IntVector, Vector},
    tile::load_vectors,
};

/// Independent chains: enough to hide any latency, few enough for 16 registers.
const CHAINS: usize = 12;

/// Runs `$step` on every chain `$rounds` times. Opaque constants keep the compiler from folding it.
macro_rules! chains {
    ($isa:ident, $rounds:ident, |$x:ident, $a:ident, $b:ident| $step:expr) => {{
        #[inline(always)]
        fn run<V: Vector>(rounds: usize) -> usize {
            let ([$a, $b], opaque) = black_box(([V::splat(0.5), V::splat(0.25)], [V::splat(0.5); CHAINS]));
            let mut chains = opaque;
            for _ in 0..rounds {
                for $x in &mut chains {
                    *$x = $step;
                }
            }
            black_box(chains);
            rounds * CHAINS * V::LANES
        }
        dispatch!($isa, V => run::<V>($rounds))
    }};
}

/// Multiply-adds, fused where the level can.
pub fn multiply_adds(isa: Isa, rounds: usize) -> usize {
    chains!(isa, rounds, |x, a, b| x.mul_add(a, b))
}

/// Pairs of an add and a separate multiply, which some cores run on different pipes.
pub fn adds_and_multiplies(isa: Isa, rounds: usize) -> usize {
    chains!(isa, rounds, |x, a, b| (*x + a) * b)
}

/// Multiply-adds of bytes, by the dot-product instruction if `isa` has one.
pub fn byte_multiply_adds(isa: Isa, rounds: usize) -> usize {
    #[inline(always)]
    fn run<B: ByteElement>(rounds: usize) -> usize {
        let opaque = Ints::<B>::splat(1);
        let (left, mut chains) = black_box((opaque, [opaque; CHAINS]));
        for _ in 0..rounds {
            for sum in &mut chains {
                // A product of constants would be taken once, outside the loop.
                *sum = B::add_products(left, if B::WRAPS { *sum } else { left }, *sum);
            }
        }
        black_box(chains);
        rounds * CHAINS * 4 * B::Vector::LANES
    }
    dispatch_bytes!(isa, B => run::<B>(rounds))
}

/// Reads `values`, and returns the bytes read.
pub fn read(isa: Isa, values: &[f32]) -> usize {
    dispatch!(isa, V => read_lanes::<V>(values))
}

#[inline(always)]
fn read_lanes<V: Vector>(values: &[f32]) -> usize {
    let mut seen = [V::Ints::splat(0); 8];
    let blocks = values.chunks_exact(8 * V::LANES);
    let bytes = size_of_val(values) - size_of_val(blocks.remainder());
    for block in blocks {
        let block: [V; 8] = load_vectors(block);
        for v in 0..8 {
            seen[v] = seen[v] | block[v].to_bits();
        }
    }
    black_box(seen);
    bytes
}
