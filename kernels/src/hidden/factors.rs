//! The two sides of the product form, each with bounds on how fast its products can grow.

use std::f32::consts::LOG2_E;

use super::{
    INPUT_LIMIT, context_factor, magnitude,
    scaled::{LaneProducts, Product},
};
use crate::{
    Isa, MatRef, Matrix, Packed,
    isa::dispatch,
    math::{EXPONENT_BIAS, MANTISSA_BITS, exp_bounded},
    meter::span,
    simd::Vector,
    tile::{blocks, for_vectors},
};

/// A run is 2ⁱ factors that are multiplied without moving the exponent, for i below this.
pub(super) const RUN_LENGTHS: usize = 6;
pub(super) const LONGEST_RUN: usize = 1 << (RUN_LENGTHS - 1);

/// For each run length, the most powers of two by which any run can move a product.
pub(super) type Swing = [f32; RUN_LENGTHS];

/// Collects a [`Swing`] from each unit's own bound.
struct SwingMeter<V>([V; RUN_LENGTHS]);

impl<V: Vector> SwingMeter<V> {
    /// Sums neighbouring units level by level. They are neighbouring lanes if `ALONG_LANES`, and else
    /// neighbouring vectors.
    #[inline(always)]
    fn add<const ALONG_LANES: bool>(&mut self, bounds: &mut [V; LONGEST_RUN]) {
        for level in 0..RUN_LENGTHS {
            let (sums, mut most) = (LONGEST_RUN >> level, self.0[level]);
            for pair in 0..sums / 2 {
                let (a, b) = (bounds[2 * pair], bounds[2 * pair + 1]);
                let (a, b) = if ALONG_LANES { a.deinterleave(b) } else { (a, b) };
                most = most.max(a.max(b));
                bounds[pair] = a + b;
            }
            self.0[level] = if sums == 1 { most.max(bounds[0]) } else { most };
        }
    }

    #[inline(always)]
    fn finish(self, scale: f32) -> Swing {
        let mut swing = [0.0; RUN_LENGTHS];
        for level in 0..RUN_LENGTHS {
            swing[level] = self.0[level].reduce_max() * scale;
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
        dispatch!(isa, V => for (index, words) in blocks(terms.len(), V::PANEL).enumerate() {
            self.swings.push(exponentiate::<V>(self.packed.panel_mut(index), words.len()));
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
fn exponentiate<V: Vector>(panel: &mut [f32], words: usize) -> Option<Swing> {
    let mut meter = SwingMeter([V::zero(); RUN_LENGTHS]);
    for run in panel.chunks(LONGEST_RUN * V::PANEL) {
        for at in (0..words).step_by(V::LANES) {
            let mut bounds = [V::zero(); LONGEST_RUN];
            for (bound, unit) in bounds.iter_mut().zip(run.chunks_exact(V::PANEL)) {
                *bound = magnitude(V::load(&unit[at..]));
            }
            meter.add::<false>(&mut bounds);
        }
    }
    let swing = meter.finish(LOG2_E);
    if swing[0] > INPUT_LIMIT * LOG2_E {
        return None;
    }
    for unit in panel.chunks_exact_mut(V::PANEL) {
        for lanes in unit[..words.next_multiple_of(V::LANES)].chunks_exact_mut(V::LANES) {
            exp_bounded(V::load(lanes)).store(lanes);
        }
    }
    Some(swing)
}

/// Contexts prepared for [`hidden_product`](crate::hidden_product): exp(−u).
#[derive(Clone, Debug, Default)]
pub struct ContextFactors {
    pub(super) drives: Matrix,
    pub(super) factors: Matrix,
    pub(super) summaries: Vec<ContextSummary>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ContextSummary {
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
        self.drives.reshape(drives.rows(), drives.cols());
        self.drives.view_mut().copy_from(drives);
        self.factors.reshape(drives.rows(), drives.cols());
        self.summaries.clear();
        dispatch!(isa, V => for row in 0..drives.rows() {
            self.summaries.push(summarize::<V>(drives.row(row), self.factors.row_mut(row)));
        })
    }

    /// The number of contexts.
    pub fn contexts(&self) -> usize {
        self.summaries.len()
    }
}

#[inline(always)]
fn summarize<V: Vector>(drive: &[f32], factors: &mut [f32]) -> ContextSummary {
    // A float's bits, read as an integer, are its log2 to within this.
    const LOG2_ERROR: f32 = 0.087;
    let (unit, offset) = (V::splat(0.5f32.powi(MANTISSA_BITS)), V::splat(LOG2_ERROR - EXPONENT_BIAS as f32));

    let (mut meter, mut product) = (SwingMeter([V::zero(); RUN_LENGTHS]), LaneProducts::one());
    let mut sum = V::zero();
    let block = LONGEST_RUN * V::LANES;
    for (drive, factors) in drive.chunks(block).zip(factors.chunks_mut(block)) {
        let mut bounds = [V::zero(); LONGEST_RUN];
        for_vectors!(V, lanes in drive.len() => {
            let y = context_factor(V::load_or(&drive[lanes.clone()], f32::INFINITY));
            let factor = y + V::splat(1.0);
            bounds[lanes.start / V::LANES] = V::from_ints(factor.to_bits()).mul_add(unit, offset);
            product.multiply(factor);
            sum = sum + y;
            y.store_some(&mut factors[lanes])
        });
        meter.add::<true>(&mut bounds);
    }
    let mut product = product.reduce();
    // Moving exponents loses a NaN, so it is carried to the scores from here.
    product.ln_mantissa += 0.0 * sum.reduce_add();
    ContextSummary { swing: meter.finish(1.0), product }
}
