//! Random binary units and dropout masks.

use crate::{
    Isa, Rng,
    isa::dispatch,
    simd::{IntVector, Vector},
    tile::for_vectors,
};

/// The random lanes drawn at a time. Reading a vector right after its scalar stores would stall.
const BLOCK: usize = 128;

/// Fills at least `count` lanes with random bits.
#[inline(always)]
fn random_lanes<'a>(rng: &mut impl Rng, block: &'a mut [u64; BLOCK / 2], count: usize) -> &'a [f32] {
    block[..count.div_ceil(2)].iter_mut().for_each(|bits| *bits = rng.next_u64());
    bytemuck::cast_slice(block)
}

/// Sets each of `out` to one with its probability, to a resolution of 2⁻³¹, and otherwise to zero.
pub fn bernoulli(isa: Isa, probabilities: &[f32], rng: &mut impl Rng, out: &mut [f32]) {
    assert_eq!(probabilities.len(), out.len(), "the lengths differ");
    dispatch!(isa, V => bernoulli_lanes::<V>(probabilities, rng, out))
}

#[inline(always)]
fn bernoulli_lanes<V: Vector>(probabilities: &[f32], rng: &mut impl Rng, out: &mut [f32]) {
    // The largest draws round up to 2³¹, which must still fall below a probability of one.
    let scale = V::splat((1.0 - f32::EPSILON / 2.0) / 2f32.powi(31));
    let mut block = [0; BLOCK / 2];
    for (probabilities, out) in probabilities.chunks(BLOCK).zip(out.chunks_mut(BLOCK)) {
        let random = random_lanes(rng, &mut block, out.len());
        for_vectors!(V, lanes in out.len() => {
            let bits = V::load(&random[lanes.start..]).abs().to_bits();
            let probability = V::load_or(&probabilities[lanes.clone()], 0.0);
            (V::from_ints(bits) * scale).if_less(probability, V::splat(1.0), V::zero()).store_some(&mut out[lanes])
        })
    }
}

/// Zeroes each value with probability `rate`, rounded down to 256ths, and scales the rest so that the
/// mean is unchanged. The same generator state gives the same mask.
pub fn dropout(isa: Isa, values: &mut [f32], rate: f32, rng: &mut impl Rng) {
    assert!((0.0..1.0).contains(&rate), "the rate must be at least 0 and below 1");
    dispatch!(isa, V => dropout_lanes::<V>(values, f32::from((rate * 256.0) as u8), rng))
}

#[inline(always)]
fn dropout_lanes<V: Vector>(values: &mut [f32], dropped: f32, rng: &mut impl Rng) {
    let (threshold, scale) = (V::splat(dropped), V::splat(256.0 / (256.0 - dropped)));
    let mut block = [0; BLOCK / 2];
    // A value needs one byte, so a vector of random bits serves four of values.
    for values in values.chunks_mut(4 * BLOCK) {
        let random = random_lanes(rng, &mut block, values.len().div_ceil(4).next_multiple_of(V::LANES));
        for (values, random) in values.chunks_mut(4 * V::LANES).zip(random.chunks_exact(V::LANES)) {
            let mut bits = V::load(random).to_bits();
            for values in values.chunks_mut(V::LANES) {
                let mask = V::from_ints(bits & V::Ints::splat(0xff)).if_less(threshold, V::zero(), scale);
                (V::load_or(values, 0.0) * mask).store_some(values);
                bits = bits.shift_right(8);
            }
        }
    }
}
