//! The product form's register tile: an add and a multiply an element.

use super::{
    ContextFactors, WordFactors,
    factors::{ContextSummary, RUN_LENGTHS, Swing},
    scaled::move_exponent,
    stable,
};
use crate::{
    MatMut,
    dispatch::dispatch,
    math::{EXPONENT_BIAS, MANTISSA_BITS},
    meter::span,
    pack::panel_width,
    simd::{IntVector, Simd},
    tile::{Tile, blocks, cover, load_row, load_vectors, store_row},
};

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
        let terms = &words.terms[cols.clone()];
        let out = out.reborrow().slice_cols(cols);
        match &words.swings[index] {
            Some(swing) => dispatch!(isa, simd => {
                let mut product = PanelProduct { contexts, panel, swing, terms, out };
                cover(simd, &mut product, contexts.contexts(), terms.len())
            }),
            None => {
                dispatch!(isa, simd => stable::panel_scores(simd, contexts.drives.view(), panel, terms, out))
            }
        }
    }
}

/// The scores of one panel of words, for every context.
struct PanelProduct<'a> {
    contexts: &'a ContextFactors,
    panel: &'a [f32],
    swing: &'a Swing,
    terms: &'a [f32],
    out: MatMut<'a>,
}

/// How a tile keeps its products in range.
struct RunPlan {
    /// The factors that are multiplied before the exponent is moved out.
    length: usize,
    /// The exponent field that a product is then reset to.
    start_field: i32,
}

/// The longest run over which no product of these contexts and words can leave the normal numbers, whose exponent
/// fields are 1 to 254.
///
/// A factor y + E is y + 1, which is at least one, times something between e^−|g| and e^|g|. For one length of run,
/// let C be the swing of the contexts' y + 1, and W that of the words' e^|g|. Both are in powers of two.
///
/// 1. A run can lower a product by at most W. So it starts from the field ⌊W⌋ + `HEADROOM`, and stays normal.
/// 2. A run can raise a product by at most C + W. It starts under W + `HEADROOM` + 1, since its mantissa is under
///    two. So it stays under the field C + 2W + 4, which is finite if C + 2W ≤ 251.
/// 3. Take the longest run for which C + 2W ≤ `RANGE`.
///
/// A run of one always fits. A drive counts as at most ±64 and an input is at most ±40, so C + 2W is about
/// (64 + 2 · 40) · log2 e = 208.
#[inline(always)]
fn plan_runs(contexts: &[ContextSummary], words: &Swing) -> RunPlan {
    /// One because the lowest normal field is 1, one for what ⌊W⌋ drops, and one to spare for rounding.
    const HEADROOM: i32 = 3;
    /// The 251 of step 2, less three to spare for rounding.
    const RANGE: f32 = 248.0;

    let fits = |&doublings: &usize| {
        contexts.iter().all(|context| context.swing[doublings] + 2.0 * words[doublings] <= RANGE)
    };
    let doublings = (1..RUN_LENGTHS).rev().find(fits).unwrap_or(0);
    RunPlan { length: 1 << doublings, start_field: words[doublings] as i32 + HEADROOM }
}

impl<S: Simd> Tile<S> for PanelProduct<'_> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first_row: usize) {
        let summaries = &self.contexts.summaries[first_row..][..ROWS];
        let RunPlan { length, start_field } = plan_runs(summaries, self.swing);
        let start = simd.splat_int(start_field << MANTISSA_BITS).reinterpret_as_floats();

        let hidden = self.panel.len() / S::PANEL;
        let mut factors: [&[f32]; ROWS] = [&[]; ROWS];
        for r in 0..ROWS {
            factors[r] = &self.contexts.factors.row(first_row + r)[..hidden];
        }
        let mut products = [[start; VECTORS]; ROWS];
        let mut fields = [[simd.splat_int(0); VECTORS]; ROWS];
        for units in blocks(hidden, length) {
            let panel = self.panel[units.start * S::PANEL..].chunks_exact(S::PANEL);
            // The `min` changes nothing, but shows the compiler that `factors` needs no bounds check.
            for (j, unit) in (units.start..units.end.min(hidden)).zip(panel) {
                let words: [S::Floats; VECTORS] = load_vectors(simd, unit);
                for r in 0..ROWS {
                    let context = simd.splat(factors[r][j]);
                    for v in 0..VECTORS {
                        products[r][v] = products[r][v] * (context + words[v]);
                    }
                }
            }
            // The exponents are touched once a run. This keeps them in memory, out of the products' registers.
            let fields = std::hint::black_box(&mut fields);
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    products[r][v] = move_exponent(simd, products[r][v], &mut fields[r][v], start);
                }
            }
        }

        // The loop below is too large to unroll. Indexing a copy lets the original live in registers.
        let products = std::hint::black_box(products);
        // Each run began from 2^(`start_field` − bias) and added a biased field, which overcounts by `start_field`.
        // The mantissa that is left carries one more such start.
        let runs = hidden.div_ceil(length) as i32;
        let overcount = simd.splat_int(runs * start_field + (start_field - EXPONENT_BIAS));
        let terms: [S::Floats; VECTORS] = load_row(simd, self.terms);
        for r in 0..ROWS {
            let mut scores = products[r];
            for v in 0..VECTORS {
                let gains = summaries[r].product.ln_of_ratio(simd, scores[v], fields[r][v] - overcount);
                scores[v] = gains + terms[v];
            }
            store_row(simd, scores, self.out.row(first_row + r));
        }
    }
}
