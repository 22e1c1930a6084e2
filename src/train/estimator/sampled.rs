//! The likelihood gradient with the hidden units summed out, over the observed word and some candidates.
//!
//! 1. The shard draws K distinct candidates. Word w is among them with probability q(w).
//! 2. Each row scores the candidates, and its observed word if that is not one of them. Every score loses ln
//!    q(w). Correcting the observed word too makes the softmax of these scores the posterior of which of the
//!    words was observed, and removes most of the bias.
//! 3. Few candidates carry any of that posterior. So it is *thinned*: small weights are rounded at random,
//!    most of them to zero, in a way that keeps their means.
//! 4. The gradient is taken over the words that remain.

use frbm_kernels::{InputFactors, Matrix, Weighted, sparse_softmax};
use rand::RngExt;

use super::{BLOCK_ROWS, Estimate, Shard, TargetGradient, candidates::Proposal};
use crate::{
    model::{ContextBlock, Forward, Head, SparseWords, WordBlock},
    parallel::{PerCore, blocks},
    random::{Key, Purpose},
    train::{
        Settings,
        diagnostics::{Sums, is_measured},
    },
};

/// Posterior weights under this are rounded to it or to zero, which leaves at most 1 / `THINNING_FLOOR`
/// of them.
pub(crate) const THINNING_FLOOR: f32 = 0.04;

pub(super) struct Sampled {
    proposal: Proposal,
    buffers: PerCore<Buffers>,
}

struct Buffers {
    /// a_w − ln q(w), for each target.
    terms: Vec<f32>,
    candidates: WordBlock,
    factors: InputFactors,
    contexts: ContextBlock,
    /// For each row of a block: each candidate's score, and then the observed word's.
    scores: Matrix,
    /// One row's words that are left after thinning, with the gradients of their scores.
    of_scores: Vec<Weighted>,
}

impl Buffers {
    fn new(head: Head) -> Self {
        Self {
            terms: Vec::new(),
            candidates: WordBlock::new(head),
            factors: InputFactors::default(),
            contexts: ContextBlock::new(head),
            scores: Matrix::default(),
            of_scores: Vec::new(),
        }
    }
}

impl Sampled {
    pub(super) fn new(settings: &Settings, counts: &[u64]) -> Self {
        Self {
            proposal: Proposal::inclusion(counts, settings.candidates),
            buffers: PerCore::new(settings.shards),
        }
    }
}

impl Estimate for Sampled {
    fn draw_candidates(&self, key: Key, words: &mut Vec<u32>) {
        let offset = key.purpose(Purpose::Candidates).stream(0).random();
        self.proposal.distinct(offset, words);
    }

    fn estimate(&self, shard: &Shard<'_>, forward: &mut Forward, gradient: &mut TargetGradient) -> Sums {
        let Shard { network, candidates: count, .. } = *shard;
        let isa = network.isa;
        let head = network.shape.kind.head();
        let mut buffers = self.buffers.take(|| Buffers::new(head));
        let Buffers { terms, candidates, factors, contexts, scores, of_scores } = &mut *buffers;

        let inputs = forward.targets.inputs.view();
        terms.clear();
        let uncorrected = forward.targets.terms(network).zip(&forward.targets.words);
        terms.extend(uncorrected.map(|(term, &word)| term - self.proposal.ln_weight(word)));
        candidates.set(isa, inputs.slice_rows(0..count), &terms[..count]);
        let targets = SparseWords::new(isa, head, inputs, factors);

        let mut sums = Sums::default();
        let mut rng = shard.key.purpose(Purpose::Thinning).stream(0);
        for rows in blocks(shard.observed.len(), BLOCK_ROWS) {
            contexts.set(isa, forward.drives.view().slice_rows(rows.clone()));
            scores.reshape_for_overwrite(rows.len(), count + 1);
            candidates.scores(contexts, scores.view_mut().slice_cols(0..count));

            for (at, row) in rows.enumerate() {
                let observed = shard.observed[row] as usize;
                let mut scores = scores.row_mut(at);
                if observed < count {
                    scores = &mut scores[..count];
                } else {
                    scores[count] =
                        head.gain(isa, forward.drives.row(row), inputs.row(observed)) + terms[observed];
                }
                let own_column = observed.min(count);
                let own_score = scores[own_column];
                let log_sum =
                    sparse_softmax(isa, scores, Some(own_column), THINNING_FLOOR, rng.random(), of_scores);
                if is_measured(row) {
                    let ln_inclusion = self.proposal.ln_weight(forward.targets.words[observed]);
                    sums.loss.add(estimated_loss(log_sum - own_score, ln_inclusion));
                }

                posterior_to_gradient(of_scores, observed as u32, log_sum);
                for word in of_scores.iter() {
                    gradient.terms[word.index as usize] += word.weight;
                }
                let of_drive = forward.drives.row_mut(row);
                contexts.sparse_gradient(isa, at, targets, of_scores, of_drive, gradient.inputs.view_mut());
            }
        }
        sums
    }
}

/// Turns the other words' posterior weights into the gradients of their scores, and appends that of the
/// `observed` word, which gains what the others lose.
#[inline]
fn posterior_to_gradient(words: &mut Vec<Weighted>, observed: u32, log_sum: f32) {
    // This is zero, unless the scores were not finite. Then it is a NaN, which reaches the gradient and stops
    // the run.
    let mut gained = 0.0 * log_sum;
    for other in words.iter_mut() {
        gained += other.weight;
        other.weight = -other.weight;
    }
    words.push(Weighted { index: observed, weight: gained });
}

/// −ln P(w | context), from the observed word's −ln posterior among the candidates. The others' corrected
/// scores estimate their part of the normaliser without bias, so only its own correction must be undone.
fn estimated_loss(posterior_loss: f32, ln_inclusion: f32) -> f64 {
    let odds_against = f64::from(posterior_loss).exp_m1().max(0.0);
    (odds_against / f64::from(ln_inclusion).exp()).ln_1p()
}
