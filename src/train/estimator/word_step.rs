//! The half of a Gibbs step that moves the word, given the hidden units.
//!
//! P(w | h) = softmax_w(r_w · q + b_w), where the *query* q is W_n·h + b_r.

use frbm_kernels::{MatMut, MatRef, Matrix, Packed, QuantizedWords, WordSampler, dot, draw, multiply_add};
use rand::RngExt;
use rayon::prelude::*;

use super::candidates::Proposal;
use crate::{
    parallel::Scratch,
    random::{Purpose, Stream},
    train::conditional::Job,
};

pub(in crate::train) trait WordStep: Send + Sync {
    fn prepare(&mut self, job: &Job<'_>);

    /// Moves each of `words` by a step that leaves P(w | h) invariant. `round` counts the Gibbs steps.
    fn step(&self, job: &Job<'_>, round: usize, queries: MatRef<'_>, rngs: &mut [Stream], words: &mut [u32]);
}

/// R without `<s>`, and b_w.
pub(super) fn targets<'a>(job: &Job<'a>) -> (MatRef<'a>, &'a [f32]) {
    let parameters = &job.model.parameters;
    (parameters.embeddings.view().slice_rows(0..job.model.shape.words), parameters.word_bias.row(0))
}

/// An exact draw.
#[derive(Default)]
pub(in crate::train) struct WholeVocabulary {
    groups: Vec<QuantizedWords>,
    samplers: Scratch<WordSampler>,
}

impl WordStep for WholeVocabulary {
    /// Quantises the words that the last step changed, and at first all of them.
    fn prepare(&mut self, job: &Job<'_>) {
        let (embeddings, biases) = targets(job);
        self.groups.resize_with(biases.len().div_ceil(QuantizedWords::WORDS), QuantizedWords::default);
        let groups = self.groups.par_iter_mut().zip(biases.par_chunks(QuantizedWords::WORDS)).enumerate();
        groups.with_max_len(8).for_each(|(index, (group, biases))| {
            let first = index * QuantizedWords::WORDS;
            let changed = |word: usize| job.rows[first + word].updated == job.step;
            group.update(job.isa, embeddings.slice_rows(first..first + biases.len()), biases, changed);
        });
    }

    fn step(
        &self,
        job: &Job<'_>,
        _round: usize,
        queries: MatRef<'_>,
        rngs: &mut [Stream],
        words: &mut [u32],
    ) {
        let (embeddings, biases) = targets(job);
        self.samplers
            .with(|sampler| sampler.draw(job.isa, (&self.groups, embeddings, biases), queries, rngs, words));
    }
}

/// A draw among K independent candidates and the current word, each weighted by P(w | h) / q(w).
pub(in crate::train) struct AmongCandidates {
    proposal: Proposal,
    /// Fresh ones for each Gibbs step: the invariance needs them independent of the current word.
    rounds: Vec<Candidates>,
    scores: Scratch<Matrix>,
}

#[derive(Default)]
struct Candidates {
    words: Vec<u32>,
    embeddings: Packed,
    /// b_w − ln q(w).
    biases: Vec<f32>,
}

impl AmongCandidates {
    pub(in crate::train) fn new(counts: &[u64]) -> Self {
        Self { proposal: Proposal::unigram(counts), rounds: Vec::new(), scores: Scratch::default() }
    }
}

impl WordStep for AmongCandidates {
    fn prepare(&mut self, job: &Job<'_>) {
        let (embeddings, biases) = targets(job);
        self.rounds.resize_with(job.settings.cd_steps, Candidates::default);
        self.rounds.par_iter_mut().enumerate().for_each(|(round, candidates)| {
            let mut rng = job.key(Purpose::Candidates).stream(round);
            candidates.words.clear();
            candidates.words.extend((0..job.settings.candidates).map(|_| self.proposal.draw(rng.random())));
            candidates.biases.clear();
            candidates.biases.extend(
                candidates.words.iter().map(|&word| biases[word as usize] - self.proposal.ln_weight(word)),
            );
            candidates.embeddings.set(job.isa, embeddings.gather(&candidates.words).t());
        });
    }

    fn step(&self, job: &Job<'_>, round: usize, queries: MatRef<'_>, rngs: &mut [Stream], words: &mut [u32]) {
        let ((embeddings, biases), candidates) = (targets(job), &self.rounds[round]);
        let count = candidates.words.len();
        self.scores.with(|scores| {
            scores.reshape(words.len(), count + 1);
            let mut shared: MatMut<'_> = scores.view_mut().slice_cols(0..count);
            (0..words.len()).for_each(|row| shared.row(row).copy_from_slice(&candidates.biases));
            multiply_add(job.isa, queries, &candidates.embeddings, shared);
            for (row, (word, rng)) in words.iter_mut().zip(rngs).enumerate() {
                let (scores, current) = (scores.row_mut(row), *word as usize);
                scores[count] = dot(job.isa, queries.row(row), embeddings.row(current)) + biases[current]
                    - self.proposal.ln_weight(*word);
                *word = draw(job.isa, scores, rng.random())
                    .and_then(|at| candidates.words.get(at).copied())
                    .unwrap_or(*word);
            }
        });
    }
}
