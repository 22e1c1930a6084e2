//! The half of a Gibbs step that moves the word, given the hidden units.
//!
//! P(w | h) = softmax_w(r_w · q + b_w), where the *query* q is W_n·h + b_r.

use frbm_kernels::{Isa, MatRef, Matrix, Packed, QuantizedWords, WordSampler, dot, draw, multiply_add};
use rand::RngExt;

use super::candidates::Proposal;
pub(in crate::train) use super::contrastive::Chains;
use crate::{
    Model,
    model::{PackingJob, repeat_row},
    random::{Key, Purpose},
    train::Settings,
};

/// The fewest groups of words that one job rounds to bytes.
const FEWEST_JOB_GROUPS: usize = 4;
/// A large vocabulary makes the jobs longer, so that there are about this many.
const MOST_JOBS: usize = 256;

pub(in crate::train) trait WordStep: Send + Sync {
    /// What each core keeps for itself.
    type Buffers: Default + Send;

    /// See [`Estimate::prepare`](super::Estimate::prepare).
    fn prepare<'a>(
        &'a mut self,
        _isa: Isa,
        _model: &'a Model,
        _changed: &'a mut [bool],
    ) -> Vec<PackingJob<'a>> {
        Vec::new()
    }

    /// Called once for each shard, before its first step.
    fn start_shard(&self, _isa: Isa, _model: &Model, _key: Key, _buffers: &mut Self::Buffers) {}

    /// Moves each chain's word by a step that leaves P(w | h) invariant. `round` counts the Gibbs steps.
    fn step(
        &self,
        isa: Isa,
        model: &Model,
        round: usize,
        chains: &mut Chains,
        words: &mut [u32],
        buffers: &mut Self::Buffers,
    );
}

/// R without `<s>`, and b_w.
pub(super) fn predicted_words(model: &Model) -> (MatRef<'_>, &[f32]) {
    let words = model.parameters.word_tensors();
    (words.embeddings.view().slice_rows(0..model.shape.words), words.bias.row(0))
}

/// An exact draw among all the words. It reads a copy of R in bytes, which is kept from step to step.
#[derive(Default)]
pub(in crate::train) struct WholeVocabulary {
    groups: Vec<QuantizedWords>,
}

impl WordStep for WholeVocabulary {
    type Buffers = WordSampler;

    /// Rounds the words that the last step changed, and at first all of them.
    fn prepare<'a>(&'a mut self, isa: Isa, model: &'a Model, changed: &'a mut [bool]) -> Vec<PackingJob<'a>> {
        const WORDS: usize = QuantizedWords::WORDS;
        let (embeddings, biases) = predicted_words(model);
        self.groups.resize_with(biases.len().div_ceil(WORDS), QuantizedWords::default);
        let job_groups = FEWEST_JOB_GROUPS.max(self.groups.len() / MOST_JOBS);
        let job_words = job_groups * WORDS;
        let parts = self.groups.chunks_mut(job_groups).zip(changed[..biases.len()].chunks_mut(job_words));

        let mut jobs: Vec<PackingJob<'a>> = Vec::with_capacity(parts.len());
        for (part, (groups, changed)) in parts.enumerate() {
            jobs.push(Box::new(move || {
                let mut first = part * job_words;
                for (group, changed) in groups.iter_mut().zip(changed.chunks_mut(WORDS)) {
                    let words = first..first + changed.len();
                    group.update(isa, embeddings.slice_rows(words.clone()), &biases[words], |word| {
                        changed[word]
                    });
                    changed.fill(false);
                    first += WORDS;
                }
            }));
        }
        jobs
    }

    fn step(
        &self,
        isa: Isa,
        _model: &Model,
        _round: usize,
        chains: &mut Chains,
        words: &mut [u32],
        sampler: &mut WordSampler,
    ) {
        sampler.draw(isa, &self.groups, chains.queries.view(), &mut chains.rngs, words);
    }
}

/// A draw among K independent candidates and the current word, each weighted by P(w | h) / q(w).
pub(in crate::train) struct AmongCandidates {
    proposal: Proposal,
    candidates: usize,
    rounds: usize,
}

#[derive(Default)]
pub(in crate::train) struct CandidateBuffers {
    /// New candidates for each Gibbs step. A step leaves P(w | h) invariant only if they are independent of
    /// the chain's word, which an earlier step may have drawn from its own.
    rounds: Vec<Candidates>,
    scores: Matrix,
}

#[derive(Default)]
struct Candidates {
    words: Vec<u32>,
    embeddings: Packed,
    /// b_w − ln q(w).
    biases: Vec<f32>,
}

impl AmongCandidates {
    pub(in crate::train) fn new(settings: &Settings, counts: &[u64]) -> Self {
        Self {
            proposal: Proposal::unigram(counts),
            candidates: settings.candidates,
            rounds: settings.cd_steps,
        }
    }
}

impl WordStep for AmongCandidates {
    type Buffers = CandidateBuffers;

    fn start_shard(&self, isa: Isa, model: &Model, key: Key, buffers: &mut CandidateBuffers) {
        let (embeddings, biases) = predicted_words(model);
        let corrected_bias = |&word: &u32| biases[word as usize] - self.proposal.ln_weight(word);
        buffers.rounds.resize_with(self.rounds, Candidates::default);
        for (round, candidates) in buffers.rounds.iter_mut().enumerate() {
            let mut rng = key.purpose(Purpose::Candidates).stream(round);
            candidates.words.clear();
            candidates.words.extend((0..self.candidates).map(|_| self.proposal.draw(rng.random())));
            candidates.biases.clear();
            candidates.biases.extend(candidates.words.iter().map(corrected_bias));
            candidates.embeddings.set(isa, embeddings.gather(&candidates.words).t());
        }
    }

    fn step(
        &self,
        isa: Isa,
        model: &Model,
        round: usize,
        chains: &mut Chains,
        words: &mut [u32],
        buffers: &mut CandidateBuffers,
    ) {
        let (embeddings, biases) = predicted_words(model);
        let candidates = &buffers.rounds[round];
        let count = candidates.words.len();
        buffers.scores.reshape(words.len(), count + 1);
        let mut shared = buffers.scores.view_mut().slice_cols(0..count);
        repeat_row(&candidates.biases, shared.reborrow());
        multiply_add(isa, chains.queries.view(), &candidates.embeddings, shared);

        for (row, (word, rng)) in words.iter_mut().zip(&mut chains.rngs).enumerate() {
            let current = *word as usize;
            let scores = buffers.scores.row_mut(row);
            let own_score = dot(isa, chains.queries.row(row), embeddings.row(current)) + biases[current];
            scores[count] = own_score - self.proposal.ln_weight(*word);
            // The last column is not a candidate: drawing it keeps the current word.
            let drawn = draw(isa, scores, rng.random()).and_then(|at| candidates.words.get(at));
            *word = drawn.copied().unwrap_or(*word);
        }
    }
}
