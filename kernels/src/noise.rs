//! Random binary units and dropout masks.
//!
//! Each call takes one number from its generator, and gives every value a hash of that number and the
//! value's position. Hashes do not wait for each other, so a whole vector of them is made at a time.

use crate::{
    Isa, MatMut, Rng,
    isa::dispatch,
    meter::span,
    simd::{IntVector, MAX_LANES, Vector},
    tile::for_vectors,
};

/// 2³² over the golden ratio: the step between the counters of neighbouring values.
const STEP: i32 = 0x9e37_79b9_u32 as i32;
/// The bits of a hash that are used, which is as many as an `f32` holds exactly.
const BITS: i32 = 24;
const OUTCOMES: f32 = (1 << BITS) as f32;

/// Random whole numbers below [`OUTCOMES`].
struct Noise<V: Vector> {
    counters: V::Ints,
}

impl<V: Vector> Noise<V> {
    #[inline(always)]
    fn new(rng: &mut impl Rng) -> Self {
        const POSITIONS: [i32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let seed = V::Ints::splat(rng.next_u32() as i32);
        Self { counters: seed + V::load_ints(&POSITIONS) * V::Ints::splat(STEP) }
    }

    /// The numbers for the next `count` values, at most a vector of them.
    #[inline(always)]
    fn next(&mut self, count: usize) -> V {
        // Wellons's `lowbias32` hash, without its last step, which mixes only the unused low bits.
        let mut hash = self.counters;
        hash = (hash ^ hash.shift_right_unsigned(16)) * V::Ints::splat(0x7feb_352d);
        hash = (hash ^ hash.shift_right_unsigned(15)) * V::Ints::splat(0x846c_a68b_u32 as i32);
        self.counters = self.counters + V::Ints::splat(STEP.wrapping_mul(count as i32));
        V::from_ints(hash.shift_right_unsigned(32 - BITS))
    }
}

/// Sets each of `out` to one with its probability, to a resolution of 2⁻²⁴, and otherwise to zero.
pub fn bernoulli(isa: Isa, probabilities: &[f32], rng: &mut impl Rng, out: &mut [f32]) {
    assert_eq!(probabilities.len(), out.len(), "the lengths differ");
    span!("bernoulli", MultiplyAdd: 3 * out.len(), bytes: 8 * out.len());
    dispatch!(isa, V => {
        let mut noise = Noise::<V>::new(rng);
        for_vectors!(V, lanes in out.len() => {
            let threshold = V::load_or(&probabilities[lanes.clone()], 0.0) * V::splat(OUTCOMES);
            noise.next(lanes.len()).if_less(threshold, V::splat(1.0), V::zero()).store_some(&mut out[lanes])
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
    dispatch!(isa, V => {
        let mut noise = Noise::<V>::new(rng);
        let threshold = V::splat(rate * OUTCOMES);
        let scale = V::splat(1.0 / (1.0 - rate));
        for row in 0..values.rows() {
            let row = values.row(row);
            for_vectors!(V, lanes in row.len() => {
                let mask = noise.next(lanes.len()).if_less(threshold, V::zero(), scale);
                let values = &mut row[lanes];
                (V::load_or(values, 0.0) * mask).store_some(values)
            })
        }
    })
}
