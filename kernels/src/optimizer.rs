//! Gradient ascent on one row of parameters. Each step clears the gradient while it is in a register.

use crate::{Isa, isa::dispatch, meter::span, simd::Vector, tile::for_vectors};

/// State that decays below this becomes zero, long before it or its square could be denormal.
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
        dispatch!(isa, V => self.lanes::<V>(values, gradient, first, second))
    }

    #[inline(always)]
    fn lanes<V: Vector>(
        self,
        values: &mut [f32],
        gradient: &mut [f32],
        first: &mut [f32],
        second: &mut [f32],
    ) {
        for_vectors!(V, lanes in values.len() => {
            let g = take::<V>(&mut gradient[lanes.clone()]);
            let m = decay(&mut first[lanes.clone()], self.beta1, g * V::splat(1.0 - self.beta1));
            let square = g.mul_add(g * V::splat(1.0 - self.beta2), V::splat(NEGLIGIBLE));
            let v = decay(&mut second[lanes.clone()], self.beta2, square);
            decay(&mut values[lanes], self.keep, V::splat(self.rate) * m / (v.sqrt() + V::splat(self.epsilon)))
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
        dispatch!(isa, V => self.lanes::<V>(values, gradient, velocity))
    }

    #[inline(always)]
    fn lanes<V: Vector>(self, values: &mut [f32], gradient: &mut [f32], velocity: &mut [f32]) {
        for_vectors!(V, lanes in values.len() => {
            let g = take::<V>(&mut gradient[lanes.clone()]);
            let v = decay(&mut velocity[lanes.clone()], self.momentum, g);
            decay(&mut values[lanes], self.keep, V::splat(self.rate) * v)
        })
    }
}

#[inline(always)]
fn take<V: Vector>(gradient: &mut [f32]) -> V {
    let taken = V::load_or(gradient, 0.0).flush_below(NEGLIGIBLE);
    V::zero().store_some(gradient);
    taken
}

/// `state = keep · state + addend`.
#[inline(always)]
fn decay<V: Vector>(state: &mut [f32], keep: f32, addend: V) -> V {
    let next = V::load_or(state, 0.0).mul_add(V::splat(keep), addend).flush_below(NEGLIGIBLE);
    next.store_some(state);
    next
}
