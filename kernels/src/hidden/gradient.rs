//! The hidden product's gradient: σ(u + g) = E / (y + E), weighted and summed both ways in one pass.
//!
//! For one vector of hidden units and a block of words:
//!
//! 1. Take each word's E.
//! 2. For a tile of contexts, pass over the words and take share = weight / (y + E), by the reciprocal estimate.
//!    Add share · E to the context's total, which stays in a register. Add the share alone to the word's sum.
//! 3. Multiply each word's sum by its E, once for all the contexts.
//!
//! Lanes run along the hidden units here. Units are independent, so callers can split the work by columns and no
//! sum is ever shared between threads. The portable level has no estimate of known precision, and divides.

use super::{INPUT_LIMIT, context_factor, magnitude};
use crate::{
    Isa, MatMut, MatRef,
    dispatch::dispatch,
    math::{exp_bounded, sigmoid_lanes},
    meter::span,
    simd::{FloatVector, Simd},
    tile::{Tile, blocks, cover_rows},
};

/// The words whose factors and sums stay in L1 while the contexts pass over them: at most 32 KiB.
const WORD_BLOCK: usize = 256;

/// With s = `weights[c][w]` · σ(`drives[c][j]` + `inputs[w][j]`), adds Σ_w s to `drive_gradient[c][j]`
/// and Σ_c s to `input_gradient[w][j]`, for any finite drives and inputs.
///
/// It uses the CPU's reciprocal estimate, so each σ is within 4e-4 relatively, or 1e-10 absolutely.
/// Splitting the columns at multiples of 16 does not change a bit of the result.
pub fn hidden_gradient(
    isa: Isa,
    drives: MatRef<'_>,
    inputs: MatRef<'_>,
    weights: MatRef<'_>,
    mut drive_gradient: MatMut<'_>,
    mut input_gradient: MatMut<'_>,
) {
    let contexts = drives.rows();
    let words = inputs.rows();
    let hidden = drives.cols();
    assert_eq!((weights.rows(), weights.cols()), (contexts, words), "each context and word needs one weight");
    assert_eq!(
        (drive_gradient.rows(), input_gradient.rows()),
        (contexts, words),
        "a gradient's shape is wrong"
    );
    assert_eq!(
        [inputs.cols(), drive_gradient.cols(), input_gradient.cols()],
        [hidden; 3],
        "the hidden sizes differ"
    );
    let pairs = contexts * words;
    let bytes = 8 * (contexts + words) * hidden + 4 * pairs;
    span!("hidden_gradient", MultiplyAdd: 3 * pairs * hidden, bytes: bytes);
    dispatch!(isa, simd => for units in blocks(hidden, simd.lanes()) {
        for words in blocks(words, WORD_BLOCK) {
            let mut strip = Strip {
                drives: drives.slice_cols(units.clone()),
                weights: weights.slice_cols(words.clone()),
                drive_gradient: drive_gradient.reborrow().slice_cols(units.clone()),
                factors: &mut [simd.zero(); WORD_BLOCK][..words.len()],
                sums: &mut [simd.zero(); WORD_BLOCK][..words.len()],
            };
            strip.compute(
                simd,
                inputs.slice_rows(words.clone()).slice_cols(units.clone()),
                input_gradient.reborrow().slice_rows(words).slice_cols(units.clone()),
            );
        }
    })
}

/// One vector of hidden units, for a block of words and every context.
struct Strip<'a, S: Simd> {
    drives: MatRef<'a>,
    weights: MatRef<'a>,
    drive_gradient: MatMut<'a>,
    /// E for each word.
    factors: &'a mut [S::Floats],
    /// Σ_c weight / (y + E) for each word.
    sums: &'a mut [S::Floats],
}

#[inline(always)]
fn add_to<S: Simd>(simd: S, out: &mut [f32], addend: S::Floats) {
    (simd.load_or(out, 0.0) + addend).store_some(out);
}

impl<S: Simd> Strip<'_, S> {
    #[inline(always)]
    fn compute(&mut self, simd: S, inputs: MatRef<'_>, mut input_gradient: MatMut<'_>) {
        for word in 0..inputs.rows() {
            let input = simd.load_or(inputs.row(word), 0.0);
            if magnitude(simd, input).reduce_max() <= INPUT_LIMIT {
                self.factors[word] = exp_bounded(simd, input);
            } else {
                // Its factor stays zero, so the tiles add nothing for it.
                add_to(simd, input_gradient.row(word), self.stable_word(simd, word, input));
            }
        }
        cover_rows::<_, 1>(simd, self, self.drives.rows());
        for word in 0..inputs.rows() {
            add_to(simd, input_gradient.row(word), self.factors[word] * self.sums[word]);
        }
    }

    /// Adds an extreme word's shares to the drives' gradient, and returns their sum.
    #[inline(always)]
    fn stable_word(&mut self, simd: S, word: usize, input: S::Floats) -> S::Floats {
        let mut sum = simd.zero();
        for context in 0..self.drives.rows() {
            let active = sigmoid_lanes(simd, simd.load_or(self.drives.row(context), 0.0) + input);
            let share = active * simd.splat(self.weights.row(context)[word]);
            add_to(simd, self.drive_gradient.row(context), share);
            sum = sum + share;
        }
        sum
    }
}

impl<S: Simd> Tile<S> for Strip<'_, S> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first_row: usize) {
        let words = self.factors.len();
        let mut contexts = [simd.zero(); ROWS];
        let mut totals = [simd.zero(); ROWS];
        let mut weights: [&[f32]; ROWS] = [&[]; ROWS];
        for r in 0..ROWS {
            contexts[r] = context_factor(simd, simd.load_or(self.drives.row(first_row + r), 0.0));
            weights[r] = &self.weights.row(first_row + r)[..words];
        }
        let sums = &mut self.sums[..words];
        for word in 0..words {
            let factor = self.factors[word];
            let mut sum = sums[word];
            for r in 0..ROWS {
                let share = (contexts[r] + factor).reciprocal_estimate() * simd.splat(weights[r][word]);
                totals[r] = share.mul_add(factor, totals[r]);
                sum = sum + share;
            }
            sums[word] = sum;
        }
        for r in 0..ROWS {
            add_to(simd, self.drive_gradient.row(first_row + r), totals[r]);
        }
    }
}
