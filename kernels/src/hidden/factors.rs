//! The two sides of the product form, each with bounds on how fast its products can grow.

use std::f32::consts::LOG2_E;

use super::{
    INPUT_LIMIT, context_factor, magnitude,
    scaled::{LaneProducts, Product},
};
use crate::{
    Isa, MatRef, Matrix, Packed,
    dispatch::dispatch,
    math::{EXPONENT_BIAS, MANTISSA_BITS, exp_bounded},
    meter::span,
    pack::panel_width,
    simd::{FloatVector, IntVector, Simd},
    tile::{blocks, for_vectors},
};

/// A run is 2ⁱ factors that are multiplied without moving the exponent, for i below this. At 32 factors, moving it
/// is already a small share of the work.
pub(super) const RUN_LENGTHS: usize = 6;
pub(super) const LONGEST_RUN: usize = 1 << (RUN_LENGTHS - 1);

/// At index i, the most powers of two by which any run of 2ⁱ factors can move a product.
pub(super) type Swing = [f32; RUN_LENGTHS];

/// Collects a [`Swing`] from each unit's own bound.
struct SwingMeter<S: Simd>([S::Floats; RUN_LENGTHS]);

impl<S: Simd> SwingMeter<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([simd.zero(); RUN_LENGTHS])
    }

    /// Takes in the bounds of some whole runs. Neighbouring units are neighbouring lanes if `ALONG_LANES`, and
    /// otherwise neighbouring vectors.
    ///
    /// A run's bound is the sum of its two halves' bounds. So each round notes the largest bound, and then sums
    /// neighbours in place to get those of runs twice as long.
    #[inline(always)]
    fn add<const ALONG_LANES: bool>(&mut self, bounds: &mut [S::Floats; LONGEST_RUN]) {
        for doublings in 0..RUN_LENGTHS {
            let vectors = LONGEST_RUN >> doublings;
            let mut most = self.0[doublings];
            for pair in 0..vectors / 2 {
                let first = bounds[2 * pair];
                let second = bounds[2 * pair + 1];
                let (even, odd) = if ALONG_LANES { first.deinterleave(second) } else { (first, second) };
                most = most.max(even.max(odd));
                bounds[pair] = even + odd;
            }
            self.0[doublings] = if vectors == 1 { most.max(bounds[0]) } else { most };
        }
    }

    /// `scale` turns the bounds into powers of two.
    #[inline(always)]
    fn finish(self, scale: f32) -> Swing {
        let mut swing = [0.0; RUN_LENGTHS];
        for doublings in 0..RUN_LENGTHS {
            swing[doublings] = self.0[doublings].reduce_max() * scale;
        }
        swing
    }
}

/// Words prepared for [`hidden_product`](crate::hidden_product): exp(g), packed in panels.
#[derive(Clone, Debug, Default)]
pub struct WordFactors {
    pub(super) packed: Packed,
    /// `None` marks a panel with an extreme input, which holds g itself for the stable path.
    pub(super) swings: Vec<Option<Swing>>,
    pub(super) terms: Vec<f32>,
}

impl WordFactors {
    /// Prepares words from their inputs g, one a row, and the terms to add to their gains.
    pub fn new(isa: Isa, inputs: MatRef<'_>, terms: &[f32]) -> Self {
        let mut factors = Self::default();
        factors.set(isa, inputs, terms);
        factors
    }

    /// [`new`](Self::new), allocating only to grow.
    pub fn set(&mut self, isa: Isa, inputs: MatRef<'_>, terms: &[f32]) {
        assert_eq!(inputs.rows(), terms.len(), "each word needs one term");
        let cells = inputs.rows() * inputs.cols();
        span!("WordFactors::set", Exp: cells, bytes: 8 * cells);
        self.packed.set(isa, inputs.t());
        terms.clone_into(&mut self.terms);
        self.swings.clear();
        let width = panel_width(isa);
        dispatch!(isa, simd => for (index, words) in blocks(terms.len(), width).enumerate() {
            self.swings.push(exponentiate(simd, self.packed.panel_mut(index), words.len()));
        })
    }

    /// The number of words.
    pub fn words(&self) -> usize {
        self.terms.len()
    }
}

/// Turns a panel of g into exp(g), unless it has an extreme input. y + E lies within a factor of
/// exp(|g|) of y + 1, so |g| is a word's share of the swing.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, panel: &mut [f32], words: usize) -> Option<Swing> {
    let mut meter = SwingMeter::new(simd);
    for run in panel.chunks(LONGEST_RUN * S::PANEL) {
        for at in (0..words).step_by(S::LANES) {
            let mut bounds = [simd.zero(); LONGEST_RUN];
            for (bound, unit) in bounds.iter_mut().zip(run.chunks_exact(S::PANEL)) {
                *bound = magnitude(simd, simd.load(&unit[at..]));
            }
            meter.add::<false>(&mut bounds);
        }
    }
    let swing = meter.finish(LOG2_E);
    if swing[0] > INPUT_LIMIT * LOG2_E {
        return None;
    }
    for unit in panel.chunks_exact_mut(S::PANEL) {
        for lanes in unit[..words.next_multiple_of(S::LANES)].chunks_exact_mut(S::LANES) {
            exp_bounded(simd, simd.load(lanes)).store(lanes);
        }
    }
    Some(swing)
}

/// Contexts prepared for [`hidden_product`](crate::hidden_product): exp(−u).
#[derive(Clone, Debug, Default)]
pub struct ContextFactors {
    /// u, for the stable path.
    pub(super) drives: Matrix,
    pub(super) factors: Matrix,
    pub(super) summaries: Vec<ContextSummary>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ContextSummary {
    /// Of the factors y + 1.
    pub(super) swing: Swing,
    /// Π (y + 1).
    pub(super) product: Product,
}

impl ContextFactors {
    /// Prepares contexts from their drives u, one a row.
    pub fn new(isa: Isa, drives: MatRef<'_>) -> Self {
        let mut factors = Self::default();
        factors.set(isa, drives);
        factors
    }

    /// [`new`](Self::new), allocating only to grow.
    pub fn set(&mut self, isa: Isa, drives: MatRef<'_>) {
        let cells = drives.rows() * drives.cols();
        span!("ContextFactors::set", Exp: cells, bytes: 12 * cells);
        self.drives.reshape_for_overwrite(drives.rows(), drives.cols());
        self.drives.view_mut().copy_from(drives);
        self.factors.reshape_for_overwrite(drives.rows(), drives.cols());
        self.summaries.clear();
        dispatch!(isa, simd => for row in 0..drives.rows() {
            self.summaries.push(summarize(simd, drives.row(row), self.factors.row_mut(row)));
        })
    }

    /// The number of contexts.
    pub fn contexts(&self) -> usize {
        self.summaries.len()
    }
}

/// An upper bound on log2 x, for a positive, normal x.
///
/// The bits of 2ⁿ · (1 + f), read as an integer, are 2²³ · (n + bias + f). That gives n + f, where the log is
/// n + log2(1 + f).
#[inline(always)]
fn log2_at_most<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    /// log2(1 + f) − f is largest at f = 1 / ln 2 − 1, where it is 0.0861.
    const SHORTFALL: f32 = 0.087;
    let per_bit = simd.splat(0.5f32.powi(MANTISSA_BITS));
    x.to_bits().to_floats().mul_add(per_bit, simd.splat(SHORTFALL - EXPONENT_BIAS as f32))
}

/// Writes y = exp(−u) to `factors`, and measures the factors y + 1.
#[inline(always)]
fn summarize<S: Simd>(simd: S, drive: &[f32], factors: &mut [f32]) -> ContextSummary {
    let mut meter = SwingMeter::new(simd);
    let mut product = LaneProducts::one(simd);
    let mut sum = simd.zero();
    let block = LONGEST_RUN * S::LANES;
    for (drive, factors) in drive.chunks(block).zip(factors.chunks_mut(block)) {
        let mut bounds = [simd.zero(); LONGEST_RUN];
        for_vectors!(simd, lanes in drive.len() => {
            // An infinite drive's factor is one.
            let y = context_factor(simd, simd.load_or(&drive[lanes.clone()], f32::INFINITY));
            let factor = y + simd.splat(1.0);
            bounds[lanes.start / S::LANES] = log2_at_most(simd, factor);
            product.multiply(factor);
            sum = sum + y;
            y.store_some(&mut factors[lanes])
        });
        meter.add::<true>(&mut bounds);
    }
    let mut product = product.reduce();
    // Moving exponents loses a NaN. The sum keeps it, and this passes it on to the scores.
    product.ln_mantissa += 0.0 * sum.reduce_add();
    ContextSummary { swing: meter.finish(1.0), product }
}
