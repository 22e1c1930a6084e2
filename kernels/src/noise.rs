//! Random binary units and dropout masks.
//!
//! 1. Take one number from the generator for the whole call.
//! 2. Give each value a counter: that number plus its position times [`STEP`].
//! 3. Hash the counter, and compare its top [`BITS`] bits with the value's threshold.
//!
//! A generator's numbers would wait for each other. Hashes do not, so a whole vector is made at a time.

use crate::{
    Isa, MatMut, Rng,
    dispatch::dispatch,
    meter::span,
    simd::{FloatVector, IntVector, MAX_LANES, Simd},
    tile::for_vectors,
};

/// 2³² over the golden ratio: the step between the counters of neighbouring values. It is odd, so
/// no counter repeats within 2³² values.
const STEP: i32 = 0x9e37_79b9_u32 as i32;
/// The bits of a hash that are used, which is as many as an `f32` holds exactly.
const BITS: i32 = 24;
const OUTCOMES: f32 = (1 << BITS) as f32;

/// Random whole numbers below [`OUTCOMES`].
struct Noise<S: Simd> {
    simd: S,
    counters: S::Ints,
}

impl<S: Simd> Noise<S> {
    #[inline(always)]
    fn new(simd: S, rng: &mut impl Rng) -> Self {
        const POSITIONS: [i32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let seed = simd.splat_int(rng.next_u32() as i32);
        Self { simd, counters: seed + simd.load_ints(&POSITIONS) * simd.splat_int(STEP) }
    }

    /// The numbers for the next `count` values, at most a vector of them.
    #[inline(always)]
    fn next(&mut self, count: usize) -> S::Floats {
        let simd = self.simd;
        // Wellons's `lowbias32` hash, without its last step, which mixes only the unused low bits.
        let mut hash = self.counters;
        hash = (hash ^ hash.shift_right_unsigned(16)) * simd.splat_int(0x7feb_352d);
        hash = (hash ^ hash.shift_right_unsigned(15)) * simd.splat_int(0x846c_a68b_u32 as i32);
        self.counters = self.counters + simd.splat_int(STEP.wrapping_mul(count as i32));
        hash.shift_right_unsigned(32 - BITS).to_floats()
    }
}

/// Sets each of `out` to one with its probability, to a resolution of 2⁻²⁴, and otherwise to zero.
pub fn bernoulli(isa: Isa, probabilities: &[f32], rng: &mut impl Rng, out: &mut [f32]) {
    assert_eq!(probabilities.len(), out.len(), "the lengths differ");
    span!("bernoulli", MultiplyAdd: 3 * out.len(), bytes: 8 * out.len());
    dispatch!(isa, simd => {
        let mut noise = Noise::new(simd, rng);
        for_vectors!(simd, lanes in out.len() => {
            let threshold = simd.load_or(&probabilities[lanes.clone()], 0.0) * simd.splat(OUTCOMES);
            let units = noise.next(lanes.len()).if_less(threshold, simd.splat(1.0), simd.zero());
            units.store_some(&mut out[lanes])
        })
    })
}

/// Zeroes each value with probability `rate`, to a resolution of 2⁻²⁴, and scales the rest so that the
/// mean is unchanged. The same generator state gives the same mask.
pub fn dropout(isa: Isa, values: &mut [f32], rate: f32, rng: &mut impl Rng) {
    let len = values.len();
    dropout_rows(isa, MatMut::new(values, 1, len), rate, rng);
}

/// [`dropout`] on a whole matrix.
pub fn dropout_rows(isa: Isa, mut values: MatMut<'_>, rate: f32, rng: &mut impl Rng) {
    assert!((0.0..1.0).contains(&rate), "the rate must be at least 0 and below 1");
    let cells = values.rows() * values.cols();
    span!("dropout", MultiplyAdd: 3 * cells, bytes: 4 * cells);
    dispatch!(isa, simd => {
        let mut noise = Noise::new(simd, rng);
        let threshold = simd.splat(rate * OUTCOMES);
        let scale = simd.splat(1.0 / (1.0 - rate));
        for row in 0..values.rows() {
            let row = values.row(row);
            for_vectors!(simd, lanes in row.len() => {
                let mask = noise.next(lanes.len()).if_less(threshold, simd.zero(), scale);
                let values = &mut row[lanes];
                (simd.load_or(values, 0.0) * mask).store_some(values)
            })
        }
    })
}
