//! Vectorised exp, log, sigmoid and softplus, each in place on a slice.
//!
//! The bounds hold at every instruction level. A result under 1.7e-38 is flushed to zero, because
//! arithmetic on denormals is slow on many CPUs. NaN gives NaN.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E, SQRT_2};

use crate::{
    Isa,
    isa::dispatch,
    meter::span,
    simd::{IntVector, Vector},
    tile::for_vectors,
};

pub(crate) const MANTISSA_BITS: i32 = 23;
pub(crate) const EXPONENT_BIAS: i32 = 127;

/// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

macro_rules! in_place {
    ($isa:ident, $values:ident, $function:ident) => {
        dispatch!($isa, V => for_vectors!(V, lanes in $values.len() => {
            $function(V::load_or(&$values[lanes.clone()], 1.0)).store_some(&mut $values[lanes])
        }))
    };
}

/// eˣ, within 2 ULP.
pub fn exp(isa: Isa, values: &mut [f32]) {
    span!("math::exp", Exp: values.len(), bytes: 4 * values.len());
    in_place!(isa, values, exp_lanes)
}

/// ln x, within 2 ULP.
pub fn ln(isa: Isa, values: &mut [f32]) {
    span!("math::ln", MultiplyAdd: 12 * values.len(), bytes: 4 * values.len());
    in_place!(isa, values, ln_lanes)
}

/// 1 / (1 + e⁻ˣ), within 3 ULP.
pub fn sigmoid(isa: Isa, values: &mut [f32]) {
    span!("math::sigmoid", Exp: values.len(), bytes: 4 * values.len());
    in_place!(isa, values, sigmoid_lanes)
}

/// ln(1 + eˣ), within 4 ULP.
pub fn softplus(isa: Isa, values: &mut [f32]) {
    span!("math::softplus", Exp: values.len(), bytes: 4 * values.len());
    in_place!(isa, values, softplus_lanes)
}

/// Horner's rule, highest power first.
#[inline(always)]
pub(crate) fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for i in 1..N {
        sum = sum.mul_add(x, V::splat(coefficients[i]));
    }
    sum
}

#[inline(always)]
fn exp_lanes<V: Vector>(x: V) -> V {
    exp_bounded(x.min(V::splat(89.0)))
}

/// eˣ for x ≤ 89, as 2ⁿ⁻¹ · 2eʳ with |r| ≤ ln 2 / 2. Taking n − 1 keeps 2eʳ above one, so the
/// result is normal or zero, never denormal.
#[inline(always)]
pub(crate) fn exp_bounded<V: Vector>(x: V) -> V {
    // Twice the minimax polynomial for eʳ.
    const SERIES: [f32; 7] = [0.0027628934, 0.016737562, 0.083336786, 0.3333304, 0.9999999, 2.0, 2.0];
    // Adding 1.5 · 2²³ rounds to an integer, and leaves the exponent field of 2ⁿ⁻¹ in the low bits.
    const ROUNDER: f32 = ((3 << 22) + EXPONENT_BIAS - 1) as f32;

    let x = x.max(V::splat(-87.3));
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let n = rounded - V::splat(ROUNDER);
    let r = n.mul_add(V::splat(-LN_2_LOW), n.mul_add(V::splat(-LN_2_HIGH), x));
    polynomial(r, SERIES) * V::from_bits(rounded.to_bits().shift_left(MANTISSA_BITS))
}

/// ln(2ⁿ · (1 + f)) for 1 + f between 1/√2 and √2.
#[inline(always)]
fn ln_reduced<V: Vector>(n: V, f: V) -> V {
    // The minimax polynomial for ln(1 + f) / f.
    const SERIES: [f32; 10] = [
        -0.076221086,
        0.1290469,
        -0.13242976,
        0.1418178,
        -0.16609077,
        0.20001976,
        -0.25001583,
        0.33333325,
        -0.49999988,
        1.0,
    ];
    n.mul_add(V::splat(LN_2_HIGH), f.mul_add(polynomial(f, SERIES), n * V::splat(LN_2_LOW)))
}

/// ln(2ᵉ · x) for a positive, normal x.
#[inline(always)]
pub(crate) fn ln_scaled<V: Vector>(x: V, exponent: V::Ints) -> V {
    let n = (x.to_bits() - V::splat(FRAC_1_SQRT_2).to_bits()).shift_right(MANTISSA_BITS);
    let mantissa = V::from_bits(x.to_bits() - n.shift_left(MANTISSA_BITS));
    ln_reduced(V::from_ints(n + exponent), mantissa - V::splat(1.0))
}

#[inline(always)]
pub(crate) fn ln_lanes<V: Vector>(x: V) -> V {
    let smallest_normal = V::splat(f32::MIN_POSITIVE);
    // A denormal is its bits, read as an integer, times 2⁻¹⁴⁹.
    let normal = x.if_less(smallest_normal, V::from_ints(x.to_bits()), x);
    let exponent = x.if_less(smallest_normal, V::splat(-149.0), V::zero()).round();
    let finite = x.if_less(V::splat(f32::INFINITY), ln_scaled(normal, exponent), x);
    let at_most_zero = x.if_less(V::zero(), V::splat(f32::NAN), V::splat(f32::NEG_INFINITY) + x);
    V::zero().if_less(x, finite, at_most_zero)
}

/// e^−|x|, which is what sigmoid and softplus need at either end.
#[inline(always)]
pub(crate) fn exp_of_minus_abs<V: Vector>(x: V) -> V {
    exp_bounded(V::from_bits(x.to_bits() | V::Ints::splat(i32::MIN)))
}

#[inline(always)]
pub(crate) fn sigmoid_lanes<V: Vector>(x: V) -> V {
    let (one, tail) = (V::splat(1.0), exp_of_minus_abs(x));
    x.if_less(V::zero(), tail, one) / (one + tail)
}

#[inline(always)]
fn softplus_lanes<V: Vector>(x: V) -> V {
    let (tail, split) = (exp_of_minus_abs(x), V::splat(SQRT_2 - 1.0));
    // 1 + tail is never formed: it would round away a small tail.
    let n = tail.if_less(split, V::zero(), V::splat(1.0));
    let f = tail.if_less(split, tail, tail.mul_add(V::splat(0.5), V::splat(-0.5)));
    x.max(V::zero()) + ln_reduced(n, f)
}
