//! Exact draws from softmax_w(q · r_w + b_w) that score the vocabulary in bytes.
//!
//! Byte products are four times as fast as `f32`, but inexact. Rejection sampling turns them into an exact draw:
//!
//! 1. Give each word a *proposal weight* that is never below exp(score), from its bytes ([`envelope`]). Store only
//!    the sum for each group of 64 words.
//! 2. Propose a word: pick a group by its sum, weigh that group's words again, and pick one by its weight.
//! 3. Score that word alone in `f32`, and accept it with probability exp(score) / weight. Otherwise go back to 2.
//!
//! A word is proposed in proportion to its weight and kept in inverse proportion, so the weight cancels. A loose
//! bound costs more proposals, but biases nothing.
//!
//! Groups whose bounds would be too loose are scored in `f32` instead ([`exact`]). In step 2 they compete with the
//! rest by their true mass, and their word is always accepted. So an extreme word slows only its group.

mod envelope;
mod exact;
mod quantize;

pub use quantize::QuantizedWords;

use self::{envelope::Query, exact::ExactDraws};
use crate::{Isa, MatRef, Matrix, Rng, dot, log_sum_exp::Search, meter::span};

const GROUP: usize = QuantizedWords::WORDS;
/// The error bound, in nats, up to which a group is scored in bytes. Real errors are far below their bound, so a
/// weight is then about e³ times too large, and one proposal in 20 still passes.
const LOOSEST_BOUND: f32 = 3.0;
/// After this many rejections, the whole draw is made in `f32`. At one pass in 20, that is one draw in 30,000.
const PROPOSALS: usize = 200;

/// A uniform draw from [0, 1), with the 53 bits that an `f64` holds.
fn uniform(rng: &mut impl Rng) -> f64 {
    const BITS: u32 = f64::MANTISSA_DIGITS;
    (rng.next_u64() >> (u64::BITS - BITS)) as f64 / (1u64 << BITS) as f64
}

/// Reusable buffers for drawing words. It is fastest on a few dozen queries at a time.
///
/// ```
/// use frbm_kernels::{Isa, MatRef, QuantizedWords, WordSampler, rand_core::SeedableRng};
/// use rand_xoshiro::Xoshiro256PlusPlus;
///
/// let isa = Isa::best();
/// let embeddings = MatRef::new(&[1.0, 0.0, 0.0, 1.0, -1.0, 0.0], 3, 2);
/// let groups = QuantizedWords::groups(isa, embeddings, &[0.0; 3]);
///
/// let queries = MatRef::new(&[0.0, 30.0, -30.0, 0.0], 2, 2);
/// let mut rngs = [1, 2].map(Xoshiro256PlusPlus::seed_from_u64);
/// let mut words = [0; 2];
/// WordSampler::default().draw(isa, &groups, queries, &mut rngs, &mut words);
/// assert_eq!(words, [1, 2]);
/// ```
#[derive(Debug, Default)]
pub struct WordSampler {
    /// It may hold spare queries, from a larger call.
    queries: Vec<Query>,
    /// Whether each group is scored in bytes.
    in_bytes: Vec<bool>,
    /// For each query and group, the sum of the proposal weights. Zero for a group that is not in bytes.
    sums: Matrix,
    exact: ExactDraws,
}

impl WordSampler {
    /// For each row q of `queries`, draws a word from softmax_w(q · r_w + b_w) with that row's generator.
    ///
    /// The embeddings r and the biases b are those that `groups` hold. Words are numbered through the groups in
    /// order, and every group but the last must be full.
    ///
    /// A row whose scores are no distribution (a NaN, say) leaves its entry of `out` unchanged.
    pub fn draw(
        &mut self,
        isa: Isa,
        groups: &[QuantizedWords],
        queries: MatRef<'_>,
        rngs: &mut [impl Rng],
        out: &mut [u32],
    ) {
        let rows = queries.rows();
        assert_eq!([rngs.len(), out.len()], [rows; 2], "each query needs one generator and one output");
        for (index, group) in groups.iter().enumerate() {
            assert_eq!(group.embeddings.cols(), queries.cols(), "the feature counts differ");
            assert!(group.words() == GROUP || index + 1 == groups.len(), "only the last group may be short");
        }
        let cells = || groups.iter().map(QuantizedWords::words).sum::<usize>() * queries.cols();
        span!("WordSampler::draw", ByteMultiplyAdd: rows * cells(), bytes: cells());

        self.sum_proposal_weights(isa, groups, queries);
        let loose_groups = (0..groups.len()).filter(|&group| !self.in_bytes[group]);
        self.exact.draw(isa, groups, loose_groups, queries, rngs);

        let mut unlucky_rows = Vec::new();
        for (row, rng) in rngs.iter_mut().enumerate() {
            match self.propose_until_accepted(isa, groups, row, queries.row(row), rng) {
                Some(word) => out[row] = word,
                None => unlucky_rows.push(row),
            }
        }
        for row in unlucky_rows {
            let query = queries.slice_rows(row..row + 1);
            self.exact.draw(isa, groups, 0..groups.len(), query, &mut rngs[row..=row]);
            if let Some(word) = self.exact.draws[0].word() {
                out[row] = word;
            }
        }
    }

    /// Step 1, for the groups whose bounds are tight enough.
    fn sum_proposal_weights(&mut self, isa: Isa, groups: &[QuantizedWords], queries: MatRef<'_>) {
        let rows = queries.rows();
        self.queries.resize_with(self.queries.len().max(rows), Query::default);
        let prepared = &mut self.queries[..rows];
        for (row, query) in prepared.iter_mut().enumerate() {
            query.set(isa, queries.row(row));
        }
        envelope::choose(groups, prepared, LOOSEST_BOUND, &mut self.in_bytes);

        self.sums.reshape_for_overwrite(rows, groups.len());
        self.sums.view_mut().fill(0.0);
        for (index, group) in groups.iter().enumerate() {
            if self.in_bytes[index] {
                envelope::group_sums(isa, group, prepared, self.sums.view_mut().slice_cols(index..index + 1));
            }
        }
    }

    /// Steps 2 and 3, for the query of `row`, whose `f32` values are `features`.
    fn propose_until_accepted(
        &self,
        isa: Isa,
        groups: &[QuantizedWords],
        row: usize,
        features: &[f32],
        rng: &mut impl Rng,
    ) -> Option<u32> {
        let query = &self.queries[row];
        let sums = self.sums.row(row);
        let total: f64 = sums.iter().copied().map(f64::from).sum();
        let exact = self.exact.draws[row];
        let exact_mass = exact.ln_mass();
        if total == 0.0 || exact_mass.is_nan() {
            return exact.word();
        }
        let exact_share = 1.0 / (1.0 + total / query.weight_of(exact_mass));
        for _ in 0..PROPOSALS {
            if uniform(rng) < exact_share {
                return exact.word();
            }
            let group_index = Search::through(sums, uniform(rng) * total)?;
            let group = &groups[group_index];
            let (weights, sum) = envelope::word_weights(isa, group, query);
            let member = Search::through(&weights, uniform(rng) * f64::from(sum))?;
            // The padding of the last group keeps the smallest weight, and is always rejected.
            if member >= group.words() {
                continue;
            }

            let score = dot(isa, features, group.embeddings.row(member)) + group.biases[member];
            let true_weight = query.weight_of(f64::from(score));
            let bound = f64::from(weights[member]);
            #[cfg(test)]
            assert!(true_weight <= bound, "a word has weight {true_weight}, above its bound {bound}");
            if uniform(rng) * bound < true_weight {
                return Some((group_index * GROUP + member) as u32);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;
    use rand_xoshiro::{Xoshiro256PlusPlus, rand_core::SeedableRng};

    use super::*;

    /// In this build, the draw itself asserts the bound of each word that it proposes.
    #[test]
    fn no_accepted_word_outweighs_its_bound_and_wide_embeddings_stay_in_bytes() {
        const QUERIES: usize = 40;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
        for (isa, features) in iproduct!(Isa::available(), [5, 100, 129, 512]) {
            let mut random = |rows: usize, size: f32| {
                Matrix::from_fn(rows, features, |_, _| size * (2.0 * uniform(&mut rng) as f32 - 1.0))
            };
            // Norms of 2 and up to 33, as in a trained model.
            let words = random(300, 3.5 / (features as f32).sqrt());
            let queries = random(QUERIES, 2.5);
            let biases: Vec<f32> = (0..300).map(|word| -(word as f32).ln_1p()).collect();
            let groups = QuantizedWords::groups(isa, words.view(), &biases);

            let mut sampler = WordSampler::default();
            let mut rngs: Vec<_> = (0..QUERIES as u64).map(Xoshiro256PlusPlus::seed_from_u64).collect();
            for _ in 0..20 {
                let mut out = [u32::MAX; QUERIES];
                sampler.draw(isa, &groups, queries.view(), &mut rngs, &mut out);
                assert!(out.iter().all(|&word| word < 300));
                assert_eq!(sampler.in_bytes, [true; 5], "{isa}, {features} features");
            }
        }
    }
}
