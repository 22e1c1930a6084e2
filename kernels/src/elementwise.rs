//! Operations on whole rows, which join the large kernels together.
//!
//! Each loop first cuts its slices to one length, which spares it the bounds checks.

use crate::{
    Isa,
    dispatch::dispatch,
    math::sigmoid_lanes,
    meter::span,
    simd::{FloatVector, Simd},
    tile::for_vectors,
};

/// `values *= factor`.
pub fn scale(isa: Isa, values: &mut [f32], factor: f32) {
    span!("scale", MultiplyAdd: values.len(), bytes: 4 * values.len());
    dispatch!(isa, simd => scale_lanes(simd, values, factor))
}

#[inline(always)]
fn scale_lanes<S: Simd>(simd: S, values: &mut [f32], factor: f32) {
    let factor = simd.splat(factor);
    for_vectors!(simd, lanes in values.len() => {
        let values = &mut values[lanes];
        (simd.load_or(values, 0.0) * factor).store_some(values)
    })
}

/// `out += scale · x`.
pub fn add_scaled(isa: Isa, out: &mut [f32], scale: f32, x: &[f32]) {
    assert_eq!(out.len(), x.len(), "the lengths differ");
    span!("add_scaled", MultiplyAdd: out.len(), bytes: 8 * out.len());
    dispatch!(isa, simd => add_scaled_lanes(simd, out, scale, x))
}

#[inline(always)]
pub(crate) fn add_scaled_lanes<S: Simd>(simd: S, out: &mut [f32], scale: f32, x: &[f32]) {
    let x = &x[..out.len()];
    let scale = simd.splat(scale);
    for_vectors!(simd, lanes in out.len() => {
        let x = simd.load_or(&x[lanes.clone()], 0.0);
        let out = &mut out[lanes];
        x.mul_add(scale, simd.load_or(out, 0.0)).store_some(out)
    })
}

/// `out = keep · out + scale · x`.
pub fn blend(isa: Isa, out: &mut [f32], keep: f32, scale: f32, x: &[f32]) {
    assert_eq!(out.len(), x.len(), "the lengths differ");
    span!("blend", MultiplyAdd: 2 * out.len(), bytes: 8 * out.len());
    dispatch!(isa, simd => blend_lanes(simd, out, keep, scale, x))
}

#[inline(always)]
fn blend_lanes<S: Simd>(simd: S, out: &mut [f32], keep: f32, scale: f32, x: &[f32]) {
    let x = &x[..out.len()];
    let keep = simd.splat(keep);
    let scale = simd.splat(scale);
    for_vectors!(simd, lanes in out.len() => {
        let x = simd.load_or(&x[lanes.clone()], 0.0);
        let out = &mut out[lanes];
        x.mul_add(scale, simd.load_or(out, 0.0) * keep).store_some(out)
    })
}

/// `out = σ(a + b)`, with the bound of [`math::sigmoid`](crate::math::sigmoid).
pub fn sigmoid_of_sum(isa: Isa, a: &[f32], b: &[f32], out: &mut [f32]) {
    assert!(a.len() == out.len() && b.len() == out.len(), "the lengths differ");
    span!("sigmoid_of_sum", Exp: out.len(), bytes: 12 * out.len());
    dispatch!(isa, simd => sigmoid_of_sum_lanes(simd, a, b, out))
}

#[inline(always)]
fn sigmoid_of_sum_lanes<S: Simd>(simd: S, a: &[f32], b: &[f32], out: &mut [f32]) {
    let a = &a[..out.len()];
    let b = &b[..out.len()];
    for_vectors!(simd, lanes in out.len() => {
        let sum = simd.load_or(&a[lanes.clone()], 0.0) + simd.load_or(&b[lanes.clone()], 0.0);
        sigmoid_lanes(simd, sum).store_some(&mut out[lanes])
    })
}

/// `gradient *= p · (1 − p)`: from the gradient of `probabilities` p = σ(x) to that of x.
pub fn through_sigmoid(isa: Isa, gradient: &mut [f32], probabilities: &[f32]) {
    assert_eq!(gradient.len(), probabilities.len(), "the lengths differ");
    span!("through_sigmoid", MultiplyAdd: 2 * gradient.len(), bytes: 8 * gradient.len());
    dispatch!(isa, simd => through_sigmoid_lanes(simd, gradient, probabilities))
}

#[inline(always)]
fn through_sigmoid_lanes<S: Simd>(simd: S, gradient: &mut [f32], probabilities: &[f32]) {
    let probabilities = &probabilities[..gradient.len()];
    for_vectors!(simd, lanes in gradient.len() => {
        let p = simd.load_or(&probabilities[lanes.clone()], 0.0);
        let gradient = &mut gradient[lanes];
        (simd.load_or(gradient, 0.0) * p * (simd.splat(1.0) - p)).store_some(gradient)
    })
}

/// The dot product.
pub fn dot(isa: Isa, a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len(), "the lengths differ");
    span!("dot", MultiplyAdd: a.len(), bytes: 8 * a.len());
    dispatch!(isa, simd => dot_lanes(simd, a, b))
}

#[inline(always)]
fn dot_lanes<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let b = &b[..a.len()];
    let mut sum = simd.zero();
    for_vectors!(simd, lanes in a.len() => {
        let a = simd.load_or(&a[lanes.clone()], 0.0);
        let b = simd.load_or(&b[lanes], 0.0);
        sum = a.mul_add(b, sum)
    });
    sum.reduce_add()
}
