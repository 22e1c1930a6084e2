//! Contexts with estimates of their ln Z, at a cost that does not grow with the vocabulary.
//!
//! The shortlist and the word that really followed are scored for certain. So are the commonest words. The
//! others are sampled, and each stands for as many as it is unlikely to be drawn. That estimate of Z is
//! unbiased, and its noise averages out in the regression.

use frbm_kernels::{LogSum, Matrix, add_scaled};
use rand::RngExt;
use rayon::prelude::*;

use super::{FitPlan, sample::Sampler};
use crate::{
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
    /// Each example's x, as multiples of `step`. Scoring rounds hidden probabilities about as much.
    pub inputs: Vec<i8>,
    pub step: f32,
    /// ln Σ exp(score) over each example's shortlist, and over all words.
    pub ln_shortlists: Vec<f32>,
    pub ln_totals: Vec<f32>,
}

/// Up to half of the terms that learning starts from.
pub(super) struct FirstTerms {
    pub weights: Matrix,
    pub biases: Vec<f32>,
}

pub(super) struct ExampleMaker<'a> {
    network: Network<'a>,
    engine: &'a Engine,
    /// It has its shift and its shortlists so far.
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
    ) -> Self {
        let counts = sampler.counts();
        let proposal = Proposal::inclusion(&counts, plan.candidates);
        Self { network, engine, fit, sampler, plan, counts, proposal, tables: Tables::new(network.shape) }
    }

    /// The commonest words' scores, which are exactly linear in x wherever each unit is fully on or off.
    pub(super) fn first_terms(&self) -> FirstTerms {
        let counts: Vec<f64> = self.counts.iter().map(|&count| count as f64).collect();
        let commonest = top_indices(&counts, self.plan.terms / 2).into_iter().map(|word| word as u32);
        let words: Vec<u32> = commonest.collect();
        let mut weights = Matrix::default();
        self.fit.shifted_inputs(self.network, &words, &mut weights);
        FirstTerms { weights, biases: words.iter().map(|&word| self.network.word_term(word)).collect() }
    }

    pub(super) fn make(&self, round: usize) -> Vec<Group> {
        let groups = round * self.plan.round_groups..(round + 1) * self.plan.round_groups;
        groups.into_par_iter().with_max_len(1).map(|group| self.make_group(group)).collect()
    }

    fn make_group(&self, index: usize) -> Group {
        let Network { isa, model, .. } = self.network;
        let tokens = self.sampler.varied(index, self.plan.group_tokens);
        let mut drives = self.engine.drives(model, &mut History::new(model, true), &tokens);
        (0..drives.rows()).for_each(|row| add_scaled(isa, drives.row_mut(row), 1.0, self.fit.shift.row(0)));
        let certain = self.certain_words(&tokens);

        let largest = drives.values().map(f32::abs);
        let largest = if model.shape.kind.has_hidden_units() { 1.0 } else { largest.fold(1e-10, f32::max) };
        let step = largest / f32::from(i8::MAX);
        let mut group = Group { inputs: Vec::new(), step, ln_shortlists: Vec::new(), ln_totals: Vec::new() };
        group.inputs.reserve_exact(drives.rows() * drives.cols());
        let mut sums = self.sampled_sums(index, &drives, &certain);
        let mut scorer = ContextScorer::default();
        for (row, (words, sum)) in certain.iter().zip(&mut sums).enumerate() {
            let words = words.as_slice();
            let mut scores = [f32::NEG_INFINITY; MOST_WORDS];
            let x = scorer.score(
                self.network,
                &self.tables,
                drives.row(row),
                words,
                &mut scores,
                Upcoming::default(),
            );
            group.inputs.extend(x.iter().map(|&value| nearest_byte(value * step.recip())));

            let shortlist = LogSum::of(isa, &scores[1..]);
            sum.merge(shortlist);
            if !words[1..].contains(&words[0]) {
                sum.add(isa, &scores[..1]);
            }
            group.ln_shortlists.push(shortlist.value() as f32);
            group.ln_totals.push(sum.value() as f32);
        }
        group
    }

    /// Each token's word and shortlist, which it puts in the tables.
    fn certain_words(&self, tokens: &[Token]) -> Vec<ScoredWords> {
        let model = self.network.model;
        let mut last = model.vocabulary.start();
        let of_token = |token: &Token| {
            let words = ScoredWords::new(token.word, self.fit.shortlist(token.padding.unwrap_or(last)));
            last = if model.restarts_after(token.word) { model.vocabulary.start() } else { token.word };
            words
        };
        let certain: Vec<ScoredWords> = tokens.iter().map(of_token).collect();
        self.tables.fill_targets(
            self.network,
            self.fit,
            certain.iter().flat_map(ScoredWords::as_slice).copied(),
        );
        certain
    }

    /// For each drive, the estimate of Σ exp(score) over all the words but its `certain` ones.
    fn sampled_sums(&self, group: usize, drives: &Matrix, certain: &[ScoredWords]) -> Vec<LogSum> {
        let isa = self.network.isa;
        let head = self.network.shape.kind.head();
        let mut candidates = Vec::new();
        let offset = Key::new(0).purpose(Purpose::Candidates).stream(group).random();
        self.proposal.distinct(offset, &mut candidates);
        let columns = |words: &ScoredWords| -> [usize; MOST_WORDS] {
            let column = |word| candidates.binary_search(word).ok();
            std::array::from_fn(|at| words.as_slice().get(at).and_then(column).unwrap_or(usize::MAX))
        };
        let left_out: Vec<_> = certain.iter().map(columns).collect();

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
            block.set(isa, inputs.view(), &words.iter().map(weighted_term).collect::<Vec<_>>());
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

/// For a value that fits. Adding 1.5·2²³ leaves the nearest integer in the low bits, and unlike `round` it
/// vectorises on every CPU.
fn nearest_byte(value: f32) -> i8 {
    (value + (3 << 22) as f32).to_bits() as i8
}
