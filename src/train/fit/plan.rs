//! The sizes of a fit, from the work that it may take.
//!
//! *Work* is a count of operations, as in [`cost`](crate::train::run::cost), so a plan does not depend on the
//! clock. Most of it goes to learning, which alternates between making examples and taking steps on them.

use crate::{
    CacheSettings, Kind, Shape,
    model::{SHORTLIST, matrix_bytes},
    score::Tables,
    train::run::cost::scoring_work,
};

/// The contexts that share their candidates. Projecting a candidate costs as much as scoring it in D
/// contexts.
pub(super) const GROUP_TOKENS: usize = 1536;
/// The examples of a step that one task takes.
pub(super) const SHARD_EXAMPLES: usize = 192;
/// The most memory that one round's examples take.
const ROUND_BYTES: usize = 1 << 25;
/// The work of a fit that is not part of a run, for each hidden unit: some seconds of one core in all.
const OWN_WORK_PER_UNIT: f64 = 2.5e9;
/// A shorter text gets less of that work, since more passes over it would teach nothing new.
const TOKENS_FOR_FULL_WORK: f64 = 1e5;
/// A few milliseconds, which even the shortest run can spare.
const LEAST_WORK: f64 = 5e8;

// The shares of the work: for learning, measuring the error, fitting the cache and counting the shortlists.
const LEARNING_SHARE: f64 = 0.85;
const MEASURING_SHARE: f64 = 0.06;
const CACHE_SHARE: f64 = 0.06;
const COUNTING_SHARE: f64 = 0.03;
/// The share of learning that goes to making examples. The rest goes to steps on them.
const EXAMPLES_SHARE: f64 = 0.62;
/// The work of counting one pair of words for the shortlists.
const PAIR_WORK: f64 = 1500.0;

/// The learnt terms and the shortlist together, in a small fit. They fill whole vectors.
const SUMMANDS: usize = 64;
/// The candidates in a small fit.
const CANDIDATES: usize = 1024;
/// From this much work for each hidden unit, twice the summands and twice the candidates pay.
const LARGE_FIT_PER_UNIT: f64 = 2.5e8;
/// About the steps in a fit. With more work, steps get larger and not more, so that more cores can share
/// them.
const STEPS: usize = 1500;

// Bounds that keep each part of a fit useful with very little work, and stop it where more would gain
// nothing.
const FEWEST_MEASURED_TOKENS: usize = 100;
const MOST_MEASURED_TOKENS: usize = 10_000;
const FEWEST_COUNTED_TOKENS: usize = 10_000;
const FEWEST_CACHE_TOKENS: usize = 1000;
const MOST_CACHE_TOKENS: usize = 20_000;
const FEWEST_EXAMPLES: usize = 64;
const FEWEST_ROUND_STEPS: usize = 10;
const MOST_SHARDS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(in crate::train) struct FitPlan {
    /// The learnt terms.
    pub(super) terms: usize,
    /// The tokens whose pairs are counted for the shortlists.
    pub(super) counted_tokens: usize,
    /// The words from which a context's Z is estimated.
    pub(super) candidates: usize,
    /// Each round makes new examples, and then takes steps on them.
    pub(super) rounds: usize,
    /// The groups of examples in a round, and the examples in a group.
    pub(super) round_groups: usize,
    pub(super) group_tokens: usize,
    /// The steps in a round, and the shards in a step.
    pub(super) round_steps: usize,
    pub(super) shards: usize,
    /// The held-out tokens on which the error is measured, and on which the cache is fitted.
    pub(in crate::train) measured_tokens: usize,
    pub(super) cache_tokens: usize,
}

impl FitPlan {
    /// For a fit that is all that the user is waiting for.
    pub(super) fn on_its_own(shape: Shape, tokens: usize) -> Self {
        let useful_share = (tokens as f64 / TOKENS_FOR_FULL_WORK).min(1.0);
        Self::new(shape, useful_share * OWN_WORK_PER_UNIT * shape.hidden as f64)
    }

    pub(in crate::train) fn new(shape: Shape, work: f64) -> Self {
        let work = work.max(LEAST_WORK);
        let (exact_token, exact_call) = scoring_work(shape);
        let measured_tokens = (MEASURING_SHARE * work / exact_token) as usize;
        let measured_tokens = measured_tokens.clamp(FEWEST_MEASURED_TOKENS, MOST_MEASURED_TOKENS);
        // With a huge vocabulary and a short run, even the smallest exact sample takes much of the work.
        let least_measuring = exact_call + FEWEST_MEASURED_TOKENS as f64 * exact_token;
        let learning = (LEARNING_SHARE * work - least_measuring).max(work / 3.0);

        let scale = if learning > LARGE_FIT_PER_UNIT * shape.hidden as f64 { 2 } else { 1 };
        let terms = scale * SUMMANDS - SHORTLIST;
        let candidates = (scale * CANDIDATES).min(shape.words);
        let examples = (EXAMPLES_SHARE * learning / example_work(shape, candidates)) as usize;
        let examples = examples.max(FEWEST_EXAMPLES);
        // A visit is one example in one step.
        let visits = ((1.0 - EXAMPLES_SHARE) * learning / visit_work(shape, terms)) as usize;

        // An example takes a byte for each hidden unit.
        let rounds = (examples * shape.hidden).div_ceil(ROUND_BYTES);
        let round_groups = (examples / rounds).div_ceil(GROUP_TOKENS);
        let shards = (visits / SHARD_EXAMPLES / STEPS).next_multiple_of(2).clamp(2, MOST_SHARDS);
        let round_steps = visits / (rounds * shards * SHARD_EXAMPLES);
        let counted_tokens = (COUNTING_SHARE * work / PAIR_WORK) as usize;
        let cache_tokens = (CACHE_SHARE * work / cache_work(shape)) as usize;
        Self {
            terms,
            counted_tokens: counted_tokens.max(FEWEST_COUNTED_TOKENS),
            candidates,
            rounds,
            round_groups,
            group_tokens: examples / rounds / round_groups,
            round_steps: round_steps.max(FEWEST_ROUND_STEPS),
            shards,
            measured_tokens,
            cache_tokens: cache_tokens.clamp(FEWEST_CACHE_TOKENS, MOST_CACHE_TOKENS),
        }
    }

    /// The most memory that it takes beyond the model, not counting the exact scores of the measured tokens.
    pub(in crate::train) fn bytes(&self, shape: Shape) -> u64 {
        /// A word's count, its chance as a candidate, its shortlist and its places in the tables.
        const WORD_BYTES: u64 = 100;
        // Learning has freed its memory before the checking starts.
        WORD_BYTES * shape.words as u64 + self.learning_bytes(shape).max(self.checking_bytes(shape))
    }

    fn learning_bytes(&self, shape: Shape) -> u64 {
        /// The matrices that a thread holds while it makes a group, each with a row for each example.
        const GROUP_MATRICES: usize = 6;
        let round_examples = self.round_groups * self.group_tokens;
        // An example has its x in bytes, and two floats.
        let examples = (round_examples * (shape.hidden + 2 * size_of::<f32>())) as u64;
        let target_bytes = (Tables::word_bytes(shape) / shape.weighted_slots()) as u64;
        let targets = target_bytes * distinct_words(shape, self.rounds * round_examples);
        let shards = self.shards as u64 * matrix_bytes(SHARD_EXAMPLES + self.terms, shape.hidden);
        let threads = rayon::current_num_threads().min(self.round_groups) as u64;
        let groups = threads * matrix_bytes(GROUP_MATRICES * self.group_tokens, shape.hidden);
        examples + targets + shards + groups
    }

    /// Measuring the error and fitting the cache.
    fn checking_bytes(&self, shape: Shape) -> u64 {
        let held_out = self.cache_tokens.max(self.measured_tokens);
        let tables = Tables::word_bytes(shape) as u64 * distinct_words(shape, held_out);
        // The cache's keys, and their packed copy.
        tables + matrix_bytes(2 * self.cache_tokens, shape.hidden)
    }
}

/// At most about how many distinct words are among `tokens` tokens. By Heaps's law they grow as the 0.7th
/// power of a text's length, or a little slower.
fn distinct_words(shape: Shape, tokens: usize) -> u64 {
    let words = (3.0 * (tokens as f64).powf(0.7)) as usize;
    words.min(shape.words) as u64
}

/// Making one example: its drive, its certain words, and its part in its group's candidates.
fn example_work(shape: Shape, candidates: usize) -> f64 {
    let hidden = shape.hidden as f64;
    // About half of a slot's words are distinct.
    let projections = (shape.context * shape.features) as f64 / 2.0 * hidden;
    let recurrence = if shape.kind.is_recurrent() { hidden * hidden } else { 0.0 };
    let certain_words = 300.0 * hidden;
    let of_candidates = Shape { kind: Kind::Frbm, words: candidates, context: 0, ..shape };
    let (each_token, each_call) = scoring_work(of_candidates);
    projections + recurrence + certain_words + each_token + each_call / GROUP_TOKENS as f64
}

/// Taking one example through a step: the product, its gradient, and the softmax between them.
fn visit_work(shape: Shape, terms: usize) -> f64 {
    (2.2 * terms as f64 + 60.0) * (shape.hidden + 16) as f64
}

/// One token's cosines with the cache, and their softmax at each sharpness.
fn cache_work(shape: Shape) -> f64 {
    1.5 * (CacheSettings::usual(shape).tokens * (shape.hidden + 200)) as f64
}
