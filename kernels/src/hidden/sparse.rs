//! The hidden product's gradient over a few words of each context: σ(u + g) = E / (y + E).
//!
//! 1. Cut the context's units into *strips*, as wide as the registers allow.
//! 2. Keep a strip's y and its totals in registers while the words pass.
//!
//! An element then costs two loads, one store and five operations.

use super::{ContextFactors, INPUT_LIMIT, magnitude};
use crate::{
    Isa, MatMut, MatRef, Matrix, Weighted,
    dispatch::dispatch,
    math::{exp_bounded, sigmoid_lanes},
    meter::span,
    simd::{FloatVector, Simd},
    tile::{for_vectors, load_row, store_row},
};

/// Words prepared for [`sparse_hidden_gradient`]: exp(g), a row for each.
#[derive(Clone, Debug, Default)]
pub struct InputFactors {
    factors: Matrix,
    /// Marks a word with an extreme input, whose row holds g itself for the stable path.
    extreme: Vec<bool>,
    any_extreme: bool,
}

impl InputFactors {
    /// Prepares words from their inputs g, one a row. It allocates only to grow.
    pub fn set(&mut self, isa: Isa, inputs: MatRef<'_>) {
        let cells = inputs.rows() * inputs.cols();
        span!("InputFactors::set", Exp: cells, bytes: 8 * cells);
        self.factors.reshape_for_overwrite(inputs.rows(), inputs.cols());
        self.extreme.clear();
        dispatch!(isa, simd => for word in 0..inputs.rows() {
            self.extreme.push(exponentiate(simd, inputs.row(word), self.factors.row_mut(word)));
        });
        self.any_extreme = self.extreme.contains(&true);
    }
}

/// Writes exp(g), or else g and returns true.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, input: &[f32], out: &mut [f32]) -> bool {
    let mut largest = simd.zero();
    for_vectors!(simd, lanes in input.len() => {
        let input = simd.load_or(&input[lanes.clone()], 0.0);
        largest = largest.max(magnitude(simd, input));
        exp_bounded(simd, input.min(simd.splat(INPUT_LIMIT))).store_some(&mut out[lanes])
    });
    let extreme = largest.reduce_max() > INPUT_LIMIT;
    if extreme {
        out.copy_from_slice(input);
    }
    extreme
}

/// With s = weight · σ(u_j + g_wj) for each of `pairs`, sets `drive_gradient[j]` to Σ_w s and adds each s to
/// `input_gradient[w][j]`. The drive u is that of row `context` of `contexts`.
///
/// It holds for any finite drives and inputs, with the error of [`hidden_gradient`](crate::hidden_gradient).
pub fn sparse_hidden_gradient(
    isa: Isa,
    contexts: &ContextFactors,
    context: usize,
    words: &InputFactors,
    pairs: &[Weighted],
    drive_gradient: &mut [f32],
    mut input_gradient: MatMut<'_>,
) {
    let context_factors = contexts.factors.row(context);
    let hidden = context_factors.len();
    assert_eq!(input_gradient.rows(), words.factors.rows(), "each word needs one row of the gradient");
    assert_eq!(
        [words.factors.cols(), drive_gradient.len(), input_gradient.cols()],
        [hidden; 3],
        "the hidden sizes differ"
    );
    let bytes = 8 * (pairs.len() + 1) * hidden;
    span!("sparse_hidden_gradient", MultiplyAdd: 4 * pairs.len() * hidden, bytes: bytes);
    if words.any_extreme && pairs.iter().any(|pair| words.extreme[pair.index as usize]) {
        let drive = contexts.drives.row(context);
        drive_gradient.fill(0.0);
        return dispatch!(isa, simd => for &pair in pairs {
            let sums = input_gradient.row(pair.index as usize);
            add_any_word(simd, drive, context_factors, words, pair, drive_gradient, sums);
        });
    }
    let factors = words.factors.view();
    let mut strips = Strips { context_factors, factors, pairs, drive_gradient, input_gradient, done: 0 };
    dispatch!(isa, simd => strips.run_all(simd))
}

/// One context's units, which are covered from the front by ever narrower strips.
struct Strips<'a> {
    context_factors: &'a [f32],
    factors: MatRef<'a>,
    pairs: &'a [Weighted],
    drive_gradient: &'a mut [f32],
    input_gradient: MatMut<'a>,
    /// The units that earlier strips have covered.
    done: usize,
}

impl Strips<'_> {
    #[inline(always)]
    fn run_all<S: Simd>(&mut self, simd: S) {
        // Each vector of a strip takes two registers, and a quarter of them are left for the arithmetic.
        if const { S::REGISTERS >= 32 } {
            self.run_while_whole::<S, 12>(simd);
            self.run_while_whole::<S, 8>(simd);
        } else {
            self.run_while_whole::<S, 6>(simd);
        }
        self.run_while_whole::<S, 4>(simd);
        self.run_while_whole::<S, 2>(simd);
        let hidden = self.context_factors.len();
        while self.done < hidden {
            self.run::<S, 1>(simd, S::LANES.min(hidden - self.done));
        }
    }

    #[inline(always)]
    fn run_while_whole<S: Simd, const VECTORS: usize>(&mut self, simd: S) {
        while self.context_factors.len() - self.done >= VECTORS * S::LANES {
            self.run::<_, VECTORS>(simd, VECTORS * S::LANES);
        }
    }

    /// The next `width` units. Only the last vector may be short.
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(&mut self, simd: S, width: usize) {
        let first = self.done;
        self.done += width;
        let factors = self.factors.slice_cols(first..first + width);
        let mut input_gradient = self.input_gradient.reborrow().slice_cols(first..first + width);
        let contexts: [S::Floats; VECTORS] = load_row(simd, &self.context_factors[first..][..width]);
        let mut totals = [simd.zero(); VECTORS];
        for pair in self.pairs {
            let weight = simd.splat(pair.weight);
            let factors = &factors.row(pair.index as usize)[..width];
            let sums = &mut input_gradient.row(pair.index as usize)[..width];
            for v in 0..VECTORS {
                let factor = simd.load_or(&factors[v * S::LANES..], 1.0);
                let active = factor * (contexts[v] + factor).reciprocal_estimate();
                let sums = &mut sums[v * S::LANES..];
                totals[v] = active.mul_add(weight, totals[v]);
                active.mul_add(weight, simd.load_or(sums, 0.0)).store_some(sums);
            }
        }
        store_row(simd, totals, &mut self.drive_gradient[first..][..width]);
    }
}

/// One word of a context that has an extreme word among its pairs.
#[inline(always)]
fn add_any_word<S: Simd>(
    simd: S,
    drive: &[f32],
    context_factors: &[f32],
    words: &InputFactors,
    pair: Weighted,
    totals: &mut [f32],
    sums: &mut [f32],
) {
    let row = words.factors.row(pair.index as usize);
    let weight = simd.splat(pair.weight);
    for_vectors!(simd, lanes in drive.len() => {
        let value = simd.load_or(&row[lanes.clone()], 1.0);
        let active = if words.extreme[pair.index as usize] {
            sigmoid_lanes(simd, simd.load_or(&drive[lanes.clone()], 0.0) + value)
        } else {
            value / (simd.load_or(&context_factors[lanes.clone()], 0.0) + value)
        };
        for out in [&mut totals[lanes.clone()], &mut sums[lanes.clone()]] {
            active.mul_add(weight, simd.load_or(out, 0.0)).store_some(out);
        }
    })
}
