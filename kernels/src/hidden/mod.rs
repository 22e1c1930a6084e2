//! The log1p-exp hidden product: what summing out the binary hidden units adds to a word's score.
//!
//! For a context's drive u and a word's input g, the *gain* is
//!
//! ```text
//! Σ_j softplus(u_j + g_j) − softplus(u_j)  =  ln Π_j (y_j + E_j) − ln Π_j (y_j + 1)
//! ```
//!
//! with y = exp(−u) taken once a context and E = exp(g) once a word. That leaves an add and a multiply
//! an element. The part that only the context decides cancels in a softmax; taking it out keeps scores
//! small enough for `f32` to hold their differences.

mod factors;
mod gradient;
mod product;
mod scaled;
mod sparse;
mod stable;

pub use factors::{ContextFactors, WordFactors};
pub use gradient::hidden_gradient;
pub use product::hidden_product;
pub(crate) use scaled::LaneProducts;
pub use sparse::{InputFactors, sparse_hidden_gradient};
pub use stable::hidden_gain;

use crate::{math::exp_bounded, simd::Vector};

/// Words with an input beyond ±this take the stable path.
const INPUT_LIMIT: f32 = 40.0;

/// Past ±this drive, a unit is saturated for every word within [`INPUT_LIMIT`]: its factor is within
/// e⁻²⁴ of its limit, 1 or E, which `f32` cannot tell apart from it. So one y stands for all such
/// drives, and no context ever needs the stable path.
const SATURATED_DRIVE: f32 = INPUT_LIMIT + 24.0;

/// y = exp(−u).
#[inline(always)]
fn context_factor<V: Vector>(drive: V) -> V {
    exp_bounded(drive.max(V::splat(-SATURATED_DRIVE)).min(V::splat(SATURATED_DRIVE)).neg())
}

/// |g|, with NaN as infinite so that a maximum does not lose it.
#[inline(always)]
fn magnitude<V: Vector>(input: V) -> V {
    V::splat(f32::INFINITY).min(input.abs())
}
