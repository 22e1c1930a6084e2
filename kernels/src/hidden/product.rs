//! The product form's register tile: an add and a multiply an element.

use super::{
    ContextFactors, WordFactors,
    factors::{ContextSummary, RUN_LENGTHS, Swing},
    scaled::move_exponent,
    stable,
};
use crate::{
    MatMut,
    isa::dispatch,
    math::{EXPONENT_BIAS, MANTISSA_BITS},
    meter::span,
    pack::panel_width,
    simd::{IntVector, Vector},
    tile::{Tile, blocks, cover, load_row, load_vectors, store_row},
};

/// The powers of two that a run may span: the 254 of a normal `f32`, less a margin for the mantissa
/// and for rounding.
const RANGE: f32 = 248.0;

/// `out[c][w] = term_w + Σ_j softplus(u_cj + g_wj) − softplus(u_cj)`, for any finite u and g.
///
/// A score does not depend on the other contexts, to the bit. A word with an input beyond ±40 sends
/// its own panel of at most 64 words down the stable path, which takes an exp for each element.
pub fn hidden_product(contexts: &ContextFactors, words: &WordFactors, mut out: MatMut<'_>) {
    assert_eq!(contexts.factors.cols(), words.packed.shape().0, "the hidden sizes differ");
    assert_eq!((out.rows(), out.cols()), (contexts.contexts(), words.words()), "the output's shape is wrong");
    let hidden = contexts.factors.cols();
    let bytes = 4 * ((out.rows() + out.cols()) * hidden + out.rows() * out.cols());
    span!("hidden_product", AddAndMultiply: out.rows() * out.cols() * hidden, bytes: bytes);
    let isa = words.packed.isa();
    for (index, cols) in blocks(words.words(), panel_width(isa)).enumerate() {
        let panel = words.packed.panel(index);
        let (terms, out) = (&words.terms[cols.clone()], out.reborrow().slice_cols(cols));
        match &words.swings[index] {
            Some(swing) => dispatch!(isa, V => {
                cover::<V>(&mut PanelProduct { contexts, panel, swing, terms, out }, contexts.contexts(), terms.len())
            }),
            None => dispatch!(isa, V => stable::panel_scores::<V>(contexts.drives.view(), panel, terms, out)),
        }
    }
}

struct PanelProduct<'a> {
    contexts: &'a ContextFactors,
    panel: &'a [f32],
    swing: &'a Swing,
    terms: &'a [f32],
    out: MatMut<'a>,
}

/// The longest run that stays in range, and the exponent field that it starts from.
///
/// A context's factors only raise a product. A word's can move it either way, so the run starts just
/// high enough above the smallest normal number. A run of one always fits.
#[inline(always)]
fn plan_runs(contexts: &[ContextSummary], words: &Swing) -> (usize, i32) {
    let fits =
        |&level: &usize| contexts.iter().all(|context| context.swing[level] + 2.0 * words[level] <= RANGE);
    let level = (1..RUN_LENGTHS).rev().find(fits).unwrap_or(0);
    (1 << level, words[level] as i32 + 3)
}

impl<V: Vector> Tile<V> for PanelProduct<'_> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, first_row: usize) {
        let summaries = &self.contexts.summaries[first_row..][..ROWS];
        let (run, start_field) = plan_runs(summaries, self.swing);
        let start = V::from_bits(V::Ints::splat(start_field << MANTISSA_BITS));

        let hidden = self.panel.len() / V::PANEL;
        let mut factors: [&[f32]; ROWS] = [&[]; ROWS];
        for r in 0..ROWS {
            factors[r] = &self.contexts.factors.row(first_row + r)[..hidden];
        }
        let mut products = [[start; VECTORS]; ROWS];
        let mut fields = [[V::Ints::splat(0); VECTORS]; ROWS];
        for units in blocks(hidden, run) {
            let panel = self.panel[units.start * V::PANEL..].chunks_exact(V::PANEL);
            for (j, unit) in (units.start..units.end.min(hidden)).zip(panel) {
                let words: [V; VECTORS] = load_vectors(unit);
                for r in 0..ROWS {
                    let context = V::splat(factors[r][j]);
                    for v in 0..VECTORS {
                        products[r][v] = products[r][v] * (context + words[v]);
                    }
                }
            }
            // The exponents are touched once a run, so they must not take the products' registers.
            let fields = std::hint::black_box(&mut fields);
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    products[r][v] = move_exponent(products[r][v], &mut fields[r][v], start);
                }
            }
        }

        // The loop below is too large to unroll. Indexing a copy lets the original live in registers.
        let products = std::hint::black_box(products);
        let starts = V::Ints::splat((hidden.div_ceil(run) + 1) as i32 * start_field - EXPONENT_BIAS);
        let terms: [V; VECTORS] = load_row(self.terms);
        for r in 0..ROWS {
            let mut scores = products[r];
            for v in 0..VECTORS {
                scores[v] = summaries[r].product.ln_of_ratio(scores[v], fields[r][v] - starts) + terms[v];
            }
            store_row(scores, self.out.row(first_row + r));
        }
    }
}
