//! Gradient ascent on one row of parameters. Each step clears the gradient while it is in a register.

use crate::{
    Isa,
    dispatch::dispatch,
    math::flush_below,
    meter::span,
    simd::{FloatVector, Simd},
    tile::for_vectors,
};

/// State that decays below this becomes zero. Its square, 1e-36, is still above the denormals.
const NEGLIGIBLE: f32 = 1e-18;

/// One step of AdamW.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    /// The learning rate, with the bias corrections folded in.
    pub rate: f32,
    /// The share of the first moment that is kept.
    pub beta1: f32,
    /// The share of the second moment that is kept.
    pub beta2: f32,
    /// Added to the root of the second moment.
    pub epsilon: f32,
    /// The share of each parameter that weight decay leaves.
    pub keep: f32,
}

impl AdamStep {
    /// Updates the parameters and both moments, and zeroes the gradient.
    pub fn apply(
        self,
        isa: Isa,
        values: &mut [f32],
        gradient: &mut [f32],
        first: &mut [f32],
        second: &mut [f32],
    ) {
        assert_eq!([gradient.len(), first.len(), second.len()], [values.len(); 3], "the lengths differ");
        span!("AdamStep::apply", Divide: 2 * values.len(), bytes: 16 * values.len());
        dispatch!(isa, simd => self.apply_lanes(simd, values, gradient, first, second))
    }

    #[inline(always)]
    fn apply_lanes<S: Simd>(
        self,
        simd: S,
        values: &mut [f32],
        gradient: &mut [f32],
        first: &mut [f32],
        second: &mut [f32],
    ) {
        for_vectors!(simd, lanes in values.len() => {
            let gradient = take(simd, &mut gradient[lanes.clone()]);
            let mean = decay(simd, &mut first[lanes.clone()], self.beta1, gradient * simd.splat(1.0 - self.beta1));
            // The addend keeps the square of a tiny gradient from being denormal.
            let square = gradient.mul_add(gradient * simd.splat(1.0 - self.beta2), simd.splat(NEGLIGIBLE));
            let mean_square = decay(simd, &mut second[lanes.clone()], self.beta2, square);
            let step = simd.splat(self.rate) * mean / (mean_square.sqrt() + simd.splat(self.epsilon));
            decay(simd, &mut values[lanes], self.keep, step)
        })
    }
}

/// One step of SGD with momentum.
#[derive(Clone, Copy, Debug)]
pub struct MomentumStep {
    /// The learning rate.
    pub rate: f32,
    /// The share of the velocity that is kept.
    pub momentum: f32,
    /// The share of each parameter that weight decay leaves.
    pub keep: f32,
}

impl MomentumStep {
    /// Updates the parameters and the velocity, and zeroes the gradient.
    pub fn apply(self, isa: Isa, values: &mut [f32], gradient: &mut [f32], velocity: &mut [f32]) {
        assert_eq!([gradient.len(), velocity.len()], [values.len(); 2], "the lengths differ");
        span!("MomentumStep::apply", MultiplyAdd: 3 * values.len(), bytes: 12 * values.len());
        dispatch!(isa, simd => self.apply_lanes(simd, values, gradient, velocity))
    }

    #[inline(always)]
    fn apply_lanes<S: Simd>(self, simd: S, values: &mut [f32], gradient: &mut [f32], velocity: &mut [f32]) {
        for_vectors!(simd, lanes in values.len() => {
            let gradient = take(simd, &mut gradient[lanes.clone()]);
            let velocity = decay(simd, &mut velocity[lanes.clone()], self.momentum, gradient);
            decay(simd, &mut values[lanes], self.keep, simd.splat(self.rate) * velocity)
        })
    }
}

/// Reads a vector of the gradient, and leaves zeros.
#[inline(always)]
fn take<S: Simd>(simd: S, gradient: &mut [f32]) -> S::Floats {
    let taken = flush_below(simd, simd.load_or(gradient, 0.0), NEGLIGIBLE);
    simd.zero().store_some(gradient);
    taken
}

/// `state = keep · state + addend`, which it also returns.
#[inline(always)]
fn decay<S: Simd>(simd: S, state: &mut [f32], keep: f32, addend: S::Floats) -> S::Floats {
    let next = simd.load_or(state, 0.0).mul_add(simd.splat(keep), addend);
    let next = flush_below(simd, next, NEGLIGIBLE);
    next.store_some(state);
    next
}
