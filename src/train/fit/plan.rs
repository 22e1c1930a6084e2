//! The sizes of a fit, from the work that it may take. Work is counted as in [`cost`](crate::train::run::cost).

use super::knob;
use crate::{
    CacheSettings, Shape,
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
/// The work of a fit that is not part of a run, for each of its terms' weights.
const WORK_A_WEIGHT: f64 = 2e7;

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
    pub(super) measured_tokens: usize,
    pub(super) cache_tokens: usize,
}

impl FitPlan {
    /// For a fit that is all that the user is waiting for.
    pub(super) fn on_its_own(shape: Shape, tokens: usize) -> Self {
        // More passes over a short text would teach it nothing new.
        let useful = (tokens as f64 / 1e5).min(1.0);
        Self::new(shape, knob("WORK", useful * WORK_A_WEIGHT * 128.0 * shape.hidden as f64 / 1e9) * 1e9)
    }

    pub(in crate::train) fn new(shape: Shape, work: f64) -> Self {
        let features = shape.features as f64;
        let hidden = shape.hidden as f64;
        let (exact_token, exact_call) = scoring_work(shape);
        let measured_tokens = ((0.06 * work / exact_token) as usize).clamp(100, 10_000);
        let cache_token = 1.5 * CacheSettings::usual(shape).tokens as f64 * (hidden + 200.0);
        let cache_tokens = ((0.06 * work / cache_token) as usize).clamp(1000, 40_000);
        // With a huge vocabulary and a short run, even the smallest exact sample takes much of the work.
        let left = (0.85 * work - exact_call - 100.0 * exact_token).max(0.3 * work);

        // With the shortlist, the terms fill one or two panels of a byte product.
        let terms = knob("K", if left > 3e8 * hidden { 128.0 } else { 64.0 }) as usize - SHORTLIST;
        let candidates = (knob("CAND", if terms > 64 { 2048.0 } else { 1024.0 }) as usize).min(shape.words);
        let forward = (shape.context as f64 / 2.0 * features + 300.0) * hidden;
        let recurrence = if shape.kind.is_recurrent() { hidden * hidden } else { 0.0 };
        let projections = candidates as f64 * (features + 40.0) * hidden / GROUP_TOKENS as f64;
        let example = 1.15 * candidates as f64 * (hidden + 20.0) + forward + recurrence + projections;
        let split = knob("SPLIT", 0.55);
        let examples = ((split * left / example) as usize).max(64);
        let visit = 2.2 * terms as f64 * hidden + 60.0 * hidden;
        let visits = ((1.0 - split) * left / visit) as usize;

        let rounds = (examples * shape.hidden).div_ceil(knob("ROUND", ROUND_BYTES as f64) as usize);
        let round_groups = (examples / rounds).div_ceil(GROUP_TOKENS);
        let shards =
            (visits / SHARD_EXAMPLES / knob("STEPS", 1500.0) as usize).next_multiple_of(2).clamp(2, 32);
        Self {
            terms,
            counted_tokens: ((0.03 * work / 1500.0) as usize).max(10_000),
            candidates,
            rounds,
            round_groups,
            group_tokens: examples / rounds / round_groups,
            round_steps: (visits / (rounds * shards * SHARD_EXAMPLES)).max(10),
            shards,
            measured_tokens,
            cache_tokens,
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
