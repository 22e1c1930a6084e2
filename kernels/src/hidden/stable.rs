//! The gain for any values, from softplus(x) = max(x, 0) + ln(1 + e^−|x|).
//!
//! 1. Sum the *linear* parts, max(x, 0).
//! 2. Multiply the *curved* factors, 1 + e^−|x|. Each lies between one and two, so a run of them cannot overflow.
//! 3. Take one log of that product, and add the sum.

use super::{factors::LONGEST_RUN, scaled::LaneProducts};
use crate::{
    Isa, MatMut, MatRef,
    dispatch::dispatch,
    math::exp_of_minus_abs,
    meter::span,
    simd::{FloatVector, Simd},
    tile::for_vectors,
};

/// One word's gain in one context, `Σ_j softplus(u_j + g_j) − softplus(u_j)`, with nothing prepared.
pub fn hidden_gain(isa: Isa, drive: &[f32], input: &[f32]) -> f32 {
    assert_eq!(drive.len(), input.len(), "the hidden sizes differ");
    span!("hidden_gain", Exp: 2 * drive.len(), bytes: 8 * drive.len());
    dispatch!(isa, simd => gain(simd, drive, input))
}

/// max(u + g, 0) − max(u, 0), in a form where a large u does not round g away.
#[inline(always)]
fn linear_part<S: Simd>(simd: S, drive: S::Floats, input: S::Floats) -> S::Floats {
    let if_sum_is_positive = input + drive.min(simd.zero());
    let otherwise = simd.zero() - drive.max(simd.zero());
    if_sum_is_positive.max(otherwise)
}

#[inline(always)]
fn curved_factor<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    simd.splat(1.0) + exp_of_minus_abs(simd, x)
}

#[inline(always)]
fn gain<S: Simd>(simd: S, drive: &[f32], input: &[f32]) -> f32 {
    let mut linear = simd.zero();
    let mut ratios = LaneProducts::one(simd);
    for_vectors!(simd, lanes in drive.len() => {
        let u = simd.load_or(&drive[lanes.clone()], 0.0);
        let g = simd.load_or(&input[lanes], 0.0);
        linear = linear + linear_part(simd, u, g);
        ratios.multiply(curved_factor(simd, u + g) / curved_factor(simd, u))
    });
    (linear + ratios.ln()).reduce_add()
}

/// Scores a panel that holds g itself.
#[inline(always)]
pub(super) fn panel_scores<S: Simd>(
    simd: S,
    drives: MatRef<'_>,
    panel: &[f32],
    terms: &[f32],
    mut out: MatMut<'_>,
) {
    for row in 0..drives.rows() {
        let drive = drives.row(row);
        let mut context = LaneProducts::one(simd);
        for lanes in drive.chunks(S::LANES) {
            // An infinite drive's factor is one.
            context.multiply(curved_factor(simd, simd.load_or(lanes, f32::INFINITY)));
        }
        let context = context.reduce();

        for at in (0..terms.len()).step_by(S::LANES) {
            let mut linear = simd.zero();
            let mut curved = LaneProducts::one(simd);
            for (drive, run) in drive.chunks(LONGEST_RUN).zip(panel.chunks(LONGEST_RUN * S::PANEL)) {
                let mut sum = simd.zero();
                let mut product = simd.splat(1.0);
                for (&u, unit) in drive.iter().zip(run.chunks_exact(S::PANEL)) {
                    let u = simd.splat(u);
                    let g = simd.load(&unit[at..]);
                    sum = sum + linear_part(simd, u, g);
                    product = product * curved_factor(simd, u + g);
                }
                linear = linear + sum;
                curved.multiply(product);
            }
            let scores = linear + curved.ln_over(context) + simd.load_or(&terms[at..], 0.0);
            scores.store_some(&mut out.row(row)[at..]);
        }
    }
}
