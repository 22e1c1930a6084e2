//! The log1p-exp hidden product: what summing out the binary hidden units adds to a word's score.
//!
//! For a context's drive u and a word's input g, the *gain* is
//!
//! ```text
//! Σ_j softplus(u_j + g_j) − softplus(u_j)  =  ln Π_j (y_j + E_j) − ln Π_j (y_j + 1)
//! ```
//!
//! with y = exp(−u) and E = exp(g). The second term, which only the context decides, cancels in a softmax. Taking it
//! out keeps scores small enough for `f32` to hold their differences.
//!
//! 1. Take y once for each context, and E once for each word ([`factors`]).
//! 2. For each context and word, multiply the factors y + E: an add and a multiply an element ([`product`]).
//! 3. After each *run* of up to 32 factors, move the product's exponent to an integer sum, so that it never leaves
//!    the range of `f32` ([`scaled`]). The runs' length follows from bounds on the actual values.
//! 4. Take one log at the end.
//!
//! A word with an extreme input takes the [`stable`] path instead, with an exp for each element. The gradient comes
//! from the same y and E ([`gradient`], [`sparse`]).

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

use crate::{
    math::{exp_bounded, within},
    simd::{FloatVector, Simd},
};

/// Words with an input beyond ±this take the stable path. It is low enough that a run of one factor always fits,
/// as `product::plan_runs` shows.
const INPUT_LIMIT: f32 = 40.0;

/// Past ±this drive, a unit is saturated for every word within [`INPUT_LIMIT`]: its factor is within
/// e⁻²⁴ of its limit, 1 or E, which `f32` cannot tell apart from it. So one y stands for all such
/// drives, and no context ever needs the stable path.
const SATURATED_DRIVE: f32 = INPUT_LIMIT + 24.0;

/// y = exp(−u).
#[inline(always)]
fn context_factor<S: Simd>(simd: S, drive: S::Floats) -> S::Floats {
    exp_bounded(simd, simd.zero() - within(simd, drive, SATURATED_DRIVE))
}

/// |g|, with NaN as infinite so that a maximum does not lose it.
#[inline(always)]
fn magnitude<S: Simd>(simd: S, input: S::Floats) -> S::Floats {
    simd.splat(f32::INFINITY).min(input.abs())
}
