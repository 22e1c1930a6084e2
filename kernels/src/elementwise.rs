//! Operations on whole rows, which join the large kernels together.

use crate::{Isa, isa::dispatch, math::sigmoid_lanes, meter::span, simd::Vector, tile::for_vectors};

/// `values *= factor`.
pub fn scale(isa: Isa, values: &mut [f32], factor: f32) {
    span!("scale", MultiplyAdd: values.len(), bytes: 4 * values.len());
    dispatch!(isa, V => {
        let (values, factor) = (&mut *values, V::splat(factor));
        for_vectors!(V, lanes in values.len() => {
            let values = &mut values[lanes];
            (V::load_or(values, 0.0) * factor).store_some(values)
        })
    })
}

/// `out += scale · x`.
pub fn add_scaled(isa: Isa, out: &mut [f32], scale: f32, x: &[f32]) {
    assert_eq!(out.len(), x.len(), "the lengths differ");
    span!("add_scaled", MultiplyAdd: out.len(), bytes: 8 * out.len());
    dispatch!(isa, V => {
        let (x, out, scale) = (&x[..out.len()], &mut *out, V::splat(scale));
        for_vectors!(V, lanes in out.len() => {
            let (x, out) = (V::load_or(&x[lanes.clone()], 0.0), &mut out[lanes]);
            x.mul_add(scale, V::load_or(out, 0.0)).store_some(out)
        })
    })
}

/// `out = keep · out + scale · x`.
pub fn blend(isa: Isa, out: &mut [f32], keep: f32, scale: f32, x: &[f32]) {
    assert_eq!(out.len(), x.len(), "the lengths differ");
    span!("blend", MultiplyAdd: 2 * out.len(), bytes: 8 * out.len());
    dispatch!(isa, V => {
        let (x, out, keep, scale) = (&x[..out.len()], &mut *out, V::splat(keep), V::splat(scale));
        for_vectors!(V, lanes in out.len() => {
            let (x, out) = (V::load_or(&x[lanes.clone()], 0.0), &mut out[lanes]);
            x.mul_add(scale, V::load_or(out, 0.0) * keep).store_some(out)
        })
    })
}

/// `out = σ(a + b)`, with the bound of [`math::sigmoid`](crate::math::sigmoid).
pub fn sigmoid_of_sum(isa: Isa, a: &[f32], b: &[f32], out: &mut [f32]) {
    assert!(a.len() == out.len() && b.len() == out.len(), "the lengths differ");
    span!("sigmoid_of_sum", Exp: out.len(), bytes: 12 * out.len());
    dispatch!(isa, V => {
        let (a, b, out) = (&a[..out.len()], &b[..out.len()], &mut *out);
        for_vectors!(V, lanes in out.len() => {
            let sum = V::load_or(&a[lanes.clone()], 0.0) + V::load_or(&b[lanes.clone()], 0.0);
            sigmoid_lanes(sum).store_some(&mut out[lanes])
        })
    })
}

/// `gradient *= p · (1 − p)`: from the gradient of `probabilities` p = σ(x) to that of x.
pub fn through_sigmoid(isa: Isa, gradient: &mut [f32], probabilities: &[f32]) {
    assert_eq!(gradient.len(), probabilities.len(), "the lengths differ");
    span!("through_sigmoid", MultiplyAdd: 2 * gradient.len(), bytes: 8 * gradient.len());
    dispatch!(isa, V => for_vectors!(V, lanes in gradient.len() => {
        let p = V::load_or(&probabilities[lanes.clone()], 0.0);
        let gradient = &mut gradient[lanes];
        (V::load_or(gradient, 0.0) * p * (V::splat(1.0) - p)).store_some(gradient)
    }))
}

/// The dot product.
pub fn dot(isa: Isa, a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len(), "the lengths differ");
    span!("dot", MultiplyAdd: a.len(), bytes: 8 * a.len());
    dispatch!(isa, V => dot_lanes::<V>(a, b))
}

#[inline(always)]
pub(crate) fn dot_lanes<V: Vector>(a: &[f32], b: &[f32]) -> f32 {
    let (b, mut sum) = (&b[..a.len()], V::zero());
    for_vectors!(V, lanes in a.len() => {
        sum = V::load_or(&a[lanes.clone()], 0.0).mul_add(V::load_or(&b[lanes], 0.0), sum)
    });
    sum.reduce_add()
}
