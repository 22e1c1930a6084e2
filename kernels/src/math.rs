//! Vectorised exp, log, sigmoid and softplus, each in place on a slice.
//!
//! The bounds hold at every instruction level. A result under 1.7e-38 is flushed to zero, because arithmetic on
//! denormals is slow on many CPUs. NaN gives NaN.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E, SQRT_2};

use crate::{
    Isa,
    dispatch::dispatch,
    meter::span,
    simd::{FloatVector, IntVector, Simd},
    tile::for_vectors,
};

/// A normal `f32` is 2^(field − `EXPONENT_BIAS`) · (1 + fraction). The fraction is its low `MANTISSA_BITS` bits, and
/// the *exponent field* lies above them. Fields 1 to 254 are normal numbers.
pub(crate) const MANTISSA_BITS: i32 = 23;
pub(crate) const EXPONENT_BIAS: i32 = 127;

/// 1.5 · 2²³. Floats of this size are one apart, so adding it rounds a small number to a whole one, and leaves
/// that in the sum's low bits.
pub(crate) const ROUNDER: i32 = 3 << (MANTISSA_BITS - 1);

/// ln 2 in two parts. The first has nine bits, so its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

macro_rules! in_place {
    ($isa:ident, $values:ident, $function:ident) => {
        dispatch!($isa, simd => for_vectors!(simd, lanes in $values.len() => {
            let x = simd.load_or(&$values[lanes.clone()], 1.0);
            $function(simd, x).store_some(&mut $values[lanes])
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

/// Keeps each lane within ±`limit`. A NaN stays.
#[inline(always)]
pub(crate) fn within<S: Simd>(simd: S, x: S::Floats, limit: f32) -> S::Floats {
    x.max(simd.splat(-limit)).min(simd.splat(limit))
}

/// Zero in the lanes whose magnitude is under `limit`, which keeps denormals out of later arithmetic.
#[inline(always)]
pub(crate) fn flush_below<S: Simd>(simd: S, x: S::Floats, limit: f32) -> S::Floats {
    x.abs().if_less(simd.splat(limit), simd.zero(), x)
}

/// Horner's rule, highest power first.
#[inline(always)]
pub(crate) fn polynomial<S: Simd, const N: usize>(
    simd: S,
    x: S::Floats,
    coefficients: [f32; N],
) -> S::Floats {
    let mut sum = simd.splat(coefficients[0]);
    for i in 1..N {
        sum = sum.mul_add(x, simd.splat(coefficients[i]));
    }
    sum
}

#[inline(always)]
fn exp_lanes<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    /// Just past ln(`f32::MAX`) = 88.72, so it gives infinity. Its n is 128, and 2ⁿ⁻¹ is still finite.
    const HIGHEST: f32 = 89.0;
    exp_bounded(simd, x.min(simd.splat(HIGHEST)))
}

/// eˣ for x ≤ 89.
///
/// 1. Write x as n · ln 2 + r, with a whole n and |r| ≤ ln 2 / 2.
/// 2. Take 2eʳ by a polynomial.
/// 3. Multiply by 2ⁿ⁻¹, which is made by writing its exponent field.
///
/// Moving one factor of two from step 3 to step 2 keeps the polynomial above one. So the result is normal or zero,
/// and never denormal.
#[inline(always)]
pub(crate) fn exp_bounded<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    /// Twice the minimax polynomial for eʳ.
    const SERIES: [f32; 7] = [0.0027628934, 0.016737562, 0.083336786, 0.3333304, 0.9999999, 2.0, 2.0];
    /// Its n is −126, so 2ⁿ⁻¹ has an exponent field of zero, which is the float zero.
    const LOWEST: f32 = -87.3;
    /// Rounds to n, and leaves the exponent field of 2ⁿ⁻¹ in the low bits.
    const TO_FIELD: f32 = (ROUNDER + EXPONENT_BIAS - 1) as f32;

    let x = x.max(simd.splat(LOWEST));
    let field = x.mul_add(simd.splat(LOG2_E), simd.splat(TO_FIELD));
    let n = field - simd.splat(TO_FIELD);
    let rough_r = n.mul_add(simd.splat(-LN_2_HIGH), x);
    let r = n.mul_add(simd.splat(-LN_2_LOW), rough_r);
    polynomial(simd, r, SERIES) * field.to_bits().shift_left(MANTISSA_BITS).reinterpret_as_floats()
}

/// ln(2ⁿ · (1 + f)) = n · ln 2 + ln(1 + f), for 1 + f between 1/√2 and √2.
#[inline(always)]
fn ln_reduced<S: Simd>(simd: S, n: S::Floats, f: S::Floats) -> S::Floats {
    /// The minimax polynomial for ln(1 + f) / f.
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
    let small_parts = f.mul_add(polynomial(simd, f, SERIES), n * simd.splat(LN_2_LOW));
    n.mul_add(simd.splat(LN_2_HIGH), small_parts)
}

/// ln(2^`exponent` · x) for a positive, normal x.
///
/// 1. Subtract the bits of 1/√2 from those of x. The exponent field is then the n for which x / 2ⁿ lies between
///    1/√2 and √2.
/// 2. Divide by 2ⁿ, by subtracting n from the field.
/// 3. Add n to `exponent` as an integer, which is exact however large that is.
#[inline(always)]
pub(crate) fn ln_scaled<S: Simd>(simd: S, x: S::Floats, exponent: S::Ints) -> S::Floats {
    let n = (x.to_bits() - simd.splat(FRAC_1_SQRT_2).to_bits()).shift_right(MANTISSA_BITS);
    let mantissa = (x.to_bits() - n.shift_left(MANTISSA_BITS)).reinterpret_as_floats();
    ln_reduced(simd, (n + exponent).to_floats(), mantissa - simd.splat(1.0))
}

/// ln x for any x.
#[inline(always)]
pub(crate) fn ln_lanes<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    // A denormal is its bits, read as an integer, times 2⁻¹⁴⁹.
    let smallest_normal = simd.splat(f32::MIN_POSITIVE);
    let normal = x.if_less(smallest_normal, x.to_bits().to_floats(), x);
    let exponent = x.if_less(smallest_normal, simd.splat(-149.0), simd.zero()).round();
    let of_positive = x.if_less(simd.splat(f32::INFINITY), ln_scaled(simd, normal, exponent), x);
    // Zero gives −∞. Adding x changes that only if x is NaN.
    let of_others = x.if_less(simd.zero(), simd.splat(f32::NAN), simd.splat(f32::NEG_INFINITY) + x);
    simd.zero().if_less(x, of_positive, of_others)
}

/// e^−|x|, which never overflows. Sigmoid and softplus need no other exp at either end.
#[inline(always)]
pub(crate) fn exp_of_minus_abs<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    let sign_bit = simd.splat_int(i32::MIN);
    exp_bounded(simd, (x.to_bits() | sign_bit).reinterpret_as_floats())
}

/// With t = e^−|x|, σ(x) is t / (1 + t) below zero and 1 / (1 + t) above it.
#[inline(always)]
pub(crate) fn sigmoid_lanes<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    let one = simd.splat(1.0);
    let tail = exp_of_minus_abs(simd, x);
    x.if_less(simd.zero(), tail, one) / (one + tail)
}

/// With t = e^−|x|, softplus(x) = max(x, 0) + ln(1 + t).
///
/// Forming 1 + t would round away a small t, so the log's n and f are taken from t itself. Below √2, 1 + t is
/// 2⁰ · (1 + t). From there to 2, it is 2¹ · (1 + (t − 1) / 2).
#[inline(always)]
fn softplus_lanes<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    let tail = exp_of_minus_abs(simd, x);
    let split = simd.splat(SQRT_2 - 1.0);
    let n = tail.if_less(split, simd.zero(), simd.splat(1.0));
    let f = tail.if_less(split, tail, tail.mul_add(simd.splat(0.5), simd.splat(-0.5)));
    x.max(simd.zero()) + ln_reduced(simd, n, f)
}
