//! Exact draws from softmax_w(q · r_w + b_w) that score the vocabulary in bytes.
//!
//! Byte products give each word an upper bound on its score, four times as fast as `f32` gives the
//! score. A word is proposed in proportion to exp(bound) and accepted with probability
//! exp(score − bound), which needs the `f32` score of that word alone. That is rejection sampling, so
//! the draw is exact however loose the bounds are. Only a sum for each 64 words is stored; a proposal
//! picks a group and scores it again.
//!
//! Groups whose bounds would be too loose are scored in `f32` instead, and compete with the rest by
//! their exact mass. So an extreme word slows only its group.

mod envelope;
mod exact;
mod quantize;

pub use quantize::QuantizedWords;

use self::{envelope::Query, exact::ExactDraws};
use crate::{Isa, MatRef, Matrix, Rng, dot, log_sum_exp::Search, meter::span};

const GROUP: usize = QuantizedWords::WORDS;
/// The error bound, in nats, up to which a group is scored in bytes: one proposal in 20 still passes.
const LOOSEST_BOUND: f32 = 3.0;
/// After this many rejections, the whole draw is made in `f32`.
const PROPOSALS: usize = 200;

/// A uniform draw from [0, 1).
fn uniform(rng: &mut impl Rng) -> f64 {
    (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64
}

/// Reusable buffers for drawing words. It is fastest on a few dozen queries at a time.
#[derive(Debug, Default)]
pub struct WordSampler {
    queries: Vec<Query>,
    /// Whether each group is scored in bytes.
    bounded: Vec<bool>,
    /// For each query and group, the sum of the proposal weights.
    sums: Matrix,
    exact: ExactDraws,
}

impl WordSampler {
    /// For each row q of `queries`, draws a word from softmax_w(q · `embeddings[w]` + `biases[w]`) with
    /// that row's generator. `groups` must be up to date with the embeddings and biases.
    ///
    /// A row whose scores are no distribution (a NaN, say) leaves its entry of `out` unchanged.
    pub fn draw(
        &mut self,
        isa: Isa,
        (groups, embeddings, biases): (&[QuantizedWords], MatRef<'_>, &[f32]),
        queries: MatRef<'_>,
        rngs: &mut [impl Rng],
        out: &mut [u32],
    ) {
        let (rows, words) = (queries.rows(), embeddings.rows());
        assert_eq!((biases.len(), groups.len()), (words, words.div_ceil(GROUP)), "the word counts differ");
        assert_eq!([rngs.len(), out.len()], [rows; 2], "each query needs one generator and one output");
        assert_eq!(queries.cols(), embeddings.cols(), "the feature counts differ");
        assert!(
            groups
                .iter()
                .zip(biases.chunks(GROUP))
                .all(|(group, biases)| group.shape == (biases.len(), queries.cols())),
            "a group was quantised from other words"
        );

        let bytes = words * queries.cols();
        span!("WordSampler::draw", ByteMultiplyAdd: rows * words * queries.cols(), bytes: bytes);
        self.bound(isa, groups, queries);
        let loose = (0..groups.len()).filter(|&group| !self.bounded[group]);
        self.exact.draw(isa, (embeddings, biases), loose, queries, rngs);

        let mut unlucky = Vec::new();
        for (row, rng) in rngs.iter_mut().enumerate() {
            let score = |word: usize| dot(isa, queries.row(row), embeddings.row(word)) + biases[word];
            match self.propose_until_accepted(isa, groups, row, score, rng) {
                Some(word) => out[row] = word,
                None => unlucky.push(row),
            }
        }
        for row in unlucky {
            let query = queries.slice_rows(row..row + 1);
            self.exact.draw(isa, (embeddings, biases), 0..groups.len(), query, &mut rngs[row..=row]);
            out[row] = self.exact.result(0).1.unwrap_or(out[row]);
        }
    }

    /// Chooses the groups to score in bytes, and sums their proposal weights.
    fn bound(&mut self, isa: Isa, groups: &[QuantizedWords], queries: MatRef<'_>) {
        let rows = queries.rows();
        self.queries.resize_with(self.queries.len().max(rows), Query::default);
        let prepared = &mut self.queries[..rows];
        prepared.iter_mut().enumerate().for_each(|(row, query)| query.set(isa, queries.row(row)));
        envelope::choose(groups, prepared, LOOSEST_BOUND, &mut self.bounded);

        self.sums.reshape(rows, groups.len());
        self.sums.view_mut().fill(0.0);
        for (index, group) in groups.iter().enumerate().filter(|&(index, _)| self.bounded[index]) {
            envelope::group_sums(isa, group, prepared, self.sums.view_mut().slice_cols(index..index + 1));
        }
    }

    fn propose_until_accepted(
        &self,
        isa: Isa,
        groups: &[QuantizedWords],
        row: usize,
        score: impl Fn(usize) -> f32,
        rng: &mut impl Rng,
    ) -> Option<u32> {
        let (query, sums) = (&self.queries[row], self.sums.row(row));
        let total: f64 = sums.iter().copied().map(f64::from).sum();
        let (exact_mass, exact_word) = self.exact.result(row);
        if total == 0.0 || exact_mass.is_nan() {
            return exact_word;
        }
        let exact_share = 1.0 / (1.0 + total / query.weight_of(exact_mass));
        for _ in 0..PROPOSALS {
            if uniform(rng) < exact_share {
                return exact_word;
            }
            let group = Search::through(sums, uniform(rng) * total)?;
            let (weights, sum) = envelope::word_weights(isa, &groups[group], query);
            let member = Search::through(&weights, uniform(rng) * f64::from(sum))?;
            let word = group * GROUP + member;
            // The padding of the last group keeps the smallest weight, and is always rejected.
            if member >= groups[group].shape.0 {
                continue;
            }
            let bound = f64::from(weights[member]);
            let weight = query.weight_of(f64::from(score(word)));
            #[cfg(test)]
            assert!(weight <= bound, "word {word} has weight {weight}, above its bound {bound}");
            if uniform(rng) * bound < weight {
                return Some(word as u32);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::{Xoshiro256PlusPlus, rand_core::SeedableRng};

    use super::*;

    /// In this build, the draw itself asserts the bound of each word that it proposes.
    #[test]
    fn no_accepted_word_outweighs_its_bound_and_wide_embeddings_stay_in_bytes() {
        const QUERIES: usize = 40;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
        for (isa, features) in Isa::available().flat_map(|isa| [5, 100, 129, 512].map(|d| (isa, d))) {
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
                sampler.draw(isa, (&groups, words.view(), &biases), queries.view(), &mut rngs, &mut out);
                assert!(out.iter().all(|&word| word < 300));
                assert_eq!(sampler.bounded, [true; 5], "{isa}, {features} features");
            }
        }
    }
}
