//! The sizes of a fit, from the work that it may take. Work is counted as in [`cost`](crate::train::run::cost).

use crate::{
    CacheSettings, Kind, Shape,
    model::{SHORTLIST, matrix_bytes},
    score::Tables,
    train::run::cost::scoring_work,
};

/// The contexts that share their candidates. Projecting a candidate costs as much as scoring it in D contexts.
pub(super) const GROUP_TOKENS: usize = 1536;
/// The examples of a step that one task takes.
pub(super) const SHARD_EXAMPLES: usize = 192;
/// The most memory that one round's examples take.
const ROUND_BYTES: usize = 1 << 25;
/// The work of a fit that is not part of a run, for each hidden unit: some seconds of one core in all.
const OWN_WORK_A_UNIT: f64 = 2.5e9;
/// A few milliseconds, which even the shortest run can spare.
const LEAST_WORK: f64 = 5e8;
/// How the work is divided.
const LEARNING_SHARE: f64 = 0.85;
const MEASURING_SHARE: f64 = 0.06;
const CACHE_SHARE: f64 = 0.06;
const COUNTING_SHARE: f64 = 0.03;
/// Counting a pair of words for the shortlists.
const PAIR_WORK: f64 = 1500.0;
const FEWEST_MEASURED_TOKENS: usize = 100;
/// From this much work for each hidden unit, twice the terms and twice the candidates pay.
const LARGE_FIT_A_UNIT: f64 = 2.5e8;
/// The share of learning that goes to making examples. The rest goes to steps on them.
const EXAMPLES_SHARE: f64 = 0.62;
/// With more work, steps get larger and not more, so that more cores can share them.
const STEPS: usize = 1500;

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
    pub(super) round_groups: usize,
    pub(super) group_tokens: usize,
    pub(super) round_steps: usize,
    pub(super) shards: usize,
    /// The held-out tokens on which the error is measured, and on which the cache is fitted.
    pub(in crate::train) measured_tokens: usize,
    pub(super) cache_tokens: usize,
}

impl FitPlan {
    /// For a fit that is all that the user is waiting for.
    pub(super) fn on_its_own(shape: Shape, tokens: usize) -> Self {
        // More passes over a short text would teach it nothing new.
        let useful = (tokens as f64 / 1e5).min(1.0);
        Self::new(shape, useful * OWN_WORK_A_UNIT * shape.hidden as f64)
    }

    pub(in crate::train) fn new(shape: Shape, work: f64) -> Self {
        let work = work.max(LEAST_WORK);
        let (exact_token, exact_call) = scoring_work(shape);
        let measured_tokens = (MEASURING_SHARE * work / exact_token) as usize;
        let measured_tokens = measured_tokens.clamp(FEWEST_MEASURED_TOKENS, 10_000);
        // With a huge vocabulary and a short run, even the smallest exact sample takes much of the work.
        let least_measuring = exact_call + FEWEST_MEASURED_TOKENS as f64 * exact_token;
        let learning = (LEARNING_SHARE * work - least_measuring).max(work / 3.0);

        let size = if learning > LARGE_FIT_A_UNIT * shape.hidden as f64 { 2 } else { 1 };
        // With the shortlist, the terms fill whole vectors.
        let terms = 64 * size - SHORTLIST;
        let candidates = (1024 * size).min(shape.words);
        let examples = ((EXAMPLES_SHARE * learning / example_work(shape, candidates)) as usize).max(64);
        let visits = ((1.0 - EXAMPLES_SHARE) * learning / visit_work(shape, terms)) as usize;

        let rounds = (examples * shape.hidden).div_ceil(ROUND_BYTES);
        let round_groups = (examples / rounds).div_ceil(GROUP_TOKENS);
        let shards = (visits / SHARD_EXAMPLES / STEPS).next_multiple_of(2).clamp(2, 32);
        Self {
            terms,
            counted_tokens: ((COUNTING_SHARE * work / PAIR_WORK) as usize).max(10_000),
            candidates,
            rounds,
            round_groups,
            group_tokens: examples / rounds / round_groups,
            round_steps: (visits / (rounds * shards * SHARD_EXAMPLES)).max(10),
            shards,
            measured_tokens,
            cache_tokens: ((CACHE_SHARE * work / cache_work(shape)) as usize).clamp(1000, 20_000),
        }
    }

    /// The most memory that it takes beyond the model, not counting the exact scores of the measured tokens.
    pub(in crate::train) fn bytes(&self, shape: Shape) -> u64 {
        let hidden_rows = |rows: usize| matrix_bytes(rows, shape.hidden);
        let threads = rayon::current_num_threads().min(self.round_groups) as u64;
        let examples = (self.round_groups * self.group_tokens * (shape.hidden + 8)) as u64;
        // Words grow as the 0.7th power of a text's length, or a little slower.
        let words_in = |tokens: usize| ((3.0 * (tokens as f64).powf(0.7)) as usize).min(shape.words) as u64;
        let target_bytes = (Tables::word_bytes(shape) / shape.weighted_slots()) as u64;
        let targets = target_bytes * words_in(self.rounds * self.round_groups * self.group_tokens);
        let shards = self.shards as u64 * hidden_rows(SHARD_EXAMPLES + self.terms);
        let learning = examples + targets + shards + threads * hidden_rows(6 * self.group_tokens);

        let held_out = self.cache_tokens.max(self.measured_tokens);
        let checking =
            Tables::word_bytes(shape) as u64 * words_in(held_out) + hidden_rows(2 * self.cache_tokens);
        /// A word's count, its chance as a candidate, its shortlist and its places in the tables.
        const WORD: u64 = 100;
        WORD * shape.words as u64 + learning.max(checking)
    }
}

/// Making one example: its drive, its certain words, and its part in its group's candidates.
fn example_work(shape: Shape, candidates: usize) -> f64 {
    let hidden = shape.hidden as f64;
    // About half of a slot's words are distinct.
    let projections = (shape.context * shape.features) as f64 / 2.0 * hidden;
    let recurrence = if shape.kind.is_recurrent() { hidden * hidden } else { 0.0 };
    let certain_words = 300.0 * hidden;
    let (each_token, each_call) =
        scoring_work(Shape { kind: Kind::Frbm, words: candidates, context: 0, ..shape });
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
