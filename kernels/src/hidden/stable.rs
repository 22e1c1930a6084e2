//! The gain for any values, from softplus(x) = max(x, 0) + ln(1 + e^−|x|).
//!
//! The second part's factors lie between one and two, so they too are multiplied, not logged one by one.

use super::{factors::LONGEST_RUN, scaled::LaneProducts};
use crate::{
    Isa, MatMut, MatRef, isa::dispatch, math::exp_of_minus_abs, meter::span, simd::Vector, tile::for_vectors,
};

/// One word's gain in one context, `Σ_j softplus(u_j + g_j) − softplus(u_j)`, with nothing prepared.
pub fn hidden_gain(isa: Isa, drive: &[f32], input: &[f32]) -> f32 {
    assert_eq!(drive.len(), input.len(), "the hidden sizes differ");
    span!("hidden_gain", Exp: 2 * drive.len(), bytes: 8 * drive.len());
    dispatch!(isa, V => gain::<V>(drive, input))
}

/// max(u + g, 0) − max(u, 0), in a form where a large u does not round g away.
#[inline(always)]
fn linear_part<V: Vector>(drive: V, input: V) -> V {
    (input + drive.min(V::zero())).max(drive.max(V::zero()).neg())
}

#[inline(always)]
fn curved_factor<V: Vector>(x: V) -> V {
    V::splat(1.0) + exp_of_minus_abs(x)
}

#[inline(always)]
fn gain<V: Vector>(drive: &[f32], input: &[f32]) -> f32 {
    let (mut linear, mut ratios) = (V::zero(), LaneProducts::one());
    for_vectors!(V, lanes in drive.len() => {
        let (u, g) = (V::load_or(&drive[lanes.clone()], 0.0), V::load_or(&input[lanes], 0.0));
        linear = linear + linear_part(u, g);
        ratios.multiply(curved_factor(u + g) / curved_factor(u))
    });
    (linear + ratios.ln()).reduce_add()
}

/// Scores a panel that holds g itself.
#[inline(always)]
pub(super) fn panel_scores<V: Vector>(drives: MatRef<'_>, panel: &[f32], terms: &[f32], mut out: MatMut<'_>) {
    for row in 0..drives.rows() {
        let drive = drives.row(row);
        let mut context = LaneProducts::one();
        for lanes in drive.chunks(V::LANES) {
            context.multiply(curved_factor(V::load_or(lanes, f32::INFINITY)));
        }
        let context = context.reduce();

        for at in (0..terms.len()).step_by(V::LANES) {
            let (mut linear, mut curved) = (V::zero(), LaneProducts::one());
            for (drive, run) in drive.chunks(LONGEST_RUN).zip(panel.chunks(LONGEST_RUN * V::PANEL)) {
                let (mut sum, mut product) = (V::zero(), V::splat(1.0));
                for (&u, unit) in drive.iter().zip(run.chunks_exact(V::PANEL)) {
                    let (u, g) = (V::splat(u), V::load(&unit[at..]));
                    sum = sum + linear_part(u, g);
                    product = product * curved_factor(u + g);
                }
                linear = linear + sum;
                curved.multiply(product);
            }
            (linear + curved.ln_over(context) + V::load_or(&terms[at..], 0.0))
                .store_some(&mut out.row(row)[at..]);
        }
    }
}
