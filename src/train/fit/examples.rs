//! Makes the examples that the normaliser learns from: contexts, each with its x and an estimate of its ln Z.
//!
//! The exact Z would take a pass over the vocabulary. Here only a context's *certain* words are always
//! scored: its shortlist, and the word that really followed. The rest of the sum comes from candidates that a
//! group of contexts shares. A word that is a candidate with probability q counts 1 / q times, so the
//! estimate of Z is unbiased, and its noise averages out in the regression.

use frbm_kernels::{LogSum, Matrix, add_scaled};
use rand::RngExt;
use rayon::prelude::*;

use super::{FitPlan, sample::Sampler};
use crate::{
    Result,
    model::{ContextBlock, FittedNormalizer, Network, WordBlock},
    parallel::{TILED_ROWS, blocks},
    random::{Key, Purpose},
    ranking::top_indices,
    score::{ContextScorer, Engine, History, MOST_WORDS, ScoredWords, Tables, Token, Upcoming},
    train::estimator::Proposal,
};

/// The contexts scored at a time.
const CONTEXT_BLOCK: usize = TILED_ROWS;
/// The candidates that stay in L2 while the contexts pass over them.
const WORD_BLOCK: usize = 256;

/// Examples that were made together.
pub(super) struct Group {
    /// Each example's x, rounded to multiples of `step`. Scoring rounds hidden probabilities about as much.
    pub inputs: Vec<i8>,
    pub step: f32,
    /// For each example, ln Σ exp(score) over its shortlist.
    pub ln_shortlists: Vec<f32>,
    /// For each example, the estimate of ln Z.
    pub ln_totals: Vec<f32>,
}

/// Starting values for up to half of the normaliser's terms.
pub(super) struct FirstTerms {
    pub weights: Matrix,
    pub biases: Vec<f32>,
}

pub(super) struct ExampleMaker<'a> {
    network: Network<'a>,
    engine: &'a Engine,
    /// The normaliser in the making. Only its shift and its shortlists are set so far.
    fit: &'a FittedNormalizer,
    sampler: &'a Sampler<'a>,
    plan: &'a FitPlan,
    counts: Vec<u64>,
    proposal: Proposal,
    tables: Tables,
}

impl<'a> ExampleMaker<'a> {
    pub(super) fn new(
        network: Network<'a>,
        engine: &'a Engine,
        fit: &'a FittedNormalizer,
        sampler: &'a Sampler<'a>,
        plan: &'a FitPlan,
    ) -> Result<Self> {
        let counts = sampler.counts();
        let proposal = Proposal::inclusion(&counts, plan.candidates);
        let tables = Tables::new(network.shape)?;
        Ok(Self { network, engine, fit, sampler, plan, counts, proposal, tables })
    }

    /// Terms that copy the commonest words' scores. A score is exactly linear in x if each unit is fully on
    /// or off.
    pub(super) fn first_terms(&self) -> FirstTerms {
        let counts: Vec<f64> = self.counts.iter().map(|&count| count as f64).collect();
        let commonest = top_indices(&counts, self.plan.terms / 2).into_iter().map(|word| word as u32);
        let words: Vec<u32> = commonest.collect();
        let mut weights = Matrix::default();
        self.fit.shifted_inputs(self.network, &words, &mut weights);
        FirstTerms { weights, biases: words.iter().map(|&word| self.network.word_term(word)).collect() }
    }

    /// The examples of one round of learning.
    pub(super) fn make(&self, round: usize) -> Vec<Group> {
        let groups = round * self.plan.round_groups..(round + 1) * self.plan.round_groups;
        groups.into_par_iter().with_max_len(1).map(|group| self.make_group(group)).collect()
    }

    fn make_group(&self, index: usize) -> Group {
        let Network { isa, model, .. } = self.network;
        let tokens = self.sampler.varied(index, self.plan.group_tokens);
        let mut drives = self.engine.drives(model, &mut History::new(model, true), &tokens);
        for row in 0..drives.rows() {
            add_scaled(isa, drives.row_mut(row), 1.0, self.fit.shift.row(0));
        }
        let certain = self.certain_words(&tokens);

        let step = if model.shape.kind.has_hidden_units() {
            // x is then a probability.
            1.0 / f32::from(i8::MAX)
        } else {
            /// Keeps the step above zero if every drive is zero.
            const LEAST_RANGE: f32 = 1e-10;
            let largest = drives.values().map(f32::abs).fold(LEAST_RANGE, f32::max);
            largest / f32::from(i8::MAX)
        };
        let mut group = Group { inputs: Vec::new(), step, ln_shortlists: Vec::new(), ln_totals: Vec::new() };
        group.inputs.reserve_exact(drives.rows() * drives.cols());
        let mut sums = self.sampled_sums(index, &drives, &certain);
        let mut scorer = ContextScorer::default();
        for (row, (words, sum)) in certain.iter().zip(&mut sums).enumerate() {
            let words = words.as_slice();
            let mut scores = [f32::NEG_INFINITY; MOST_WORDS];
            let drive = drives.row(row);
            let inputs =
                scorer.score(self.network, &self.tables, drive, words, &mut scores, Upcoming::default());
            group.inputs.extend(inputs.iter().map(|&value| nearest_byte(value * step.recip())));

            let shortlist = LogSum::of(isa, &scores[1..]);
            sum.merge(shortlist);
            // The token's own word is counted once, even if it is in the shortlist too.
            if !words[1..].contains(&words[0]) {
                sum.add(isa, &scores[..1]);
            }
            group.ln_shortlists.push(shortlist.value() as f32);
            group.ln_totals.push(sum.value() as f32);
        }
        group
    }

    /// Each token's certain words, which it also adds to the tables.
    fn certain_words(&self, tokens: &[Token]) -> Vec<ScoredWords> {
        let model = self.network.model;
        let mut last_word = model.vocabulary.start();
        let mut certain = Vec::with_capacity(tokens.len());
        for token in tokens {
            let shortlist = self.fit.shortlist(token.padding.unwrap_or(last_word));
            certain.push(ScoredWords::new(token.word, shortlist));
            last_word = if model.restarts_after(token.word) { model.vocabulary.start() } else { token.word };
        }
        let words = certain.iter().flat_map(ScoredWords::as_slice).copied();
        self.tables.fill_targets(self.network, self.fit, words);
        certain
    }

    /// For each drive, the estimate of Σ exp(score) over all the words but its `certain` ones.
    fn sampled_sums(&self, group: usize, drives: &Matrix, certain: &[ScoredWords]) -> Vec<LogSum> {
        let isa = self.network.isa;
        let head = self.network.shape.kind.head();
        let mut candidates = Vec::new();
        let offset = Key::new(0).purpose(Purpose::Candidates).stream(group).random();
        self.proposal.distinct(offset, &mut candidates);
        let left_out: Vec<_> = certain.iter().map(|words| places_among(&candidates, words)).collect();

        let prepare = |rows: std::ops::Range<usize>| {
            let mut contexts = ContextBlock::new(head);
            contexts.set(isa, drives.view().slice_rows(rows.clone()));
            (rows, contexts)
        };
        let contexts: Vec<_> = blocks(drives.rows(), CONTEXT_BLOCK).map(prepare).collect();

        let mut sums = vec![LogSum::EMPTY; drives.rows()];
        let mut block = WordBlock::new(head);
        let mut inputs = Matrix::default();
        let mut scores = Matrix::default();
        for columns in blocks(candidates.len(), WORD_BLOCK) {
            let words = &candidates[columns.clone()];
            self.fit.shifted_inputs(self.network, words, &mut inputs);
            let weighted_term = |&word: &u32| self.network.word_term(word) - self.proposal.ln_weight(word);
            let terms: Vec<f32> = words.iter().map(weighted_term).collect();
            block.set(isa, inputs.view(), &terms);
            for (rows, contexts) in &contexts {
                scores.reshape(rows.len(), words.len());
                block.scores(contexts, scores.view_mut());
                for (index, row) in rows.clone().enumerate() {
                    let scores = scores.row_mut(index);
                    for column in left_out[row].iter().filter(|column| columns.contains(column)) {
                        scores[column - columns.start] = f32::NEG_INFINITY;
                    }
                    sums[row].add(isa, scores);
                }
            }
        }
        sums
    }
}

/// The place of each of `words` among the sorted `candidates`. Any other entry is `usize::MAX`.
fn places_among(candidates: &[u32], words: &ScoredWords) -> [usize; MOST_WORDS] {
    let mut places = [usize::MAX; MOST_WORDS];
    for (place, word) in places.iter_mut().zip(words.as_slice()) {
        *place = candidates.binary_search(word).unwrap_or(usize::MAX);
    }
    places
}

/// Rounds a value that is within the range of `i8`. Unlike `round`, it vectorises on every CPU.
fn nearest_byte(value: f32) -> i8 {
    /// 1.5·2²³. Floats of this size are whole numbers, so adding it leaves the nearest integer in the low
    /// bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    (value + ROUNDER).to_bits() as i8
}
