//! Judges one benchmark from its paired times. Nothing here reads a clock or a file.

use std::ops::Range;

use serde::Serialize;

use crate::interval::{Interval, MIN_RATIOS};

/// What became of one benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    /// Over its threshold, but within an accepted slowdown.
    Accepted,
    Regression,
    TooNoisy,
    /// Only the working tree has it.
    New,
    /// The working tree lacks it.
    Vanished,
    /// It crashed, hung or left no result.
    Failed,
}

/// Nanoseconds an iteration in each process. Equal indices ran back to back.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Times {
    pub base: Vec<f64>,
    pub head: Vec<f64>,
}

impl Times {
    /// A crash may leave a time without its partner.
    pub fn pairs(&self) -> usize {
        self.base.len().min(self.head.len())
    }

    /// The head's time over the base's, if there are enough pairs to tell.
    pub fn ratio(&self) -> Option<Interval> {
        self.ratio_within(0..self.pairs())
    }

    fn ratio_within(&self, pairs: Range<usize>) -> Option<Interval> {
        Interval::between(&self.base[pairs.clone()], &self.head[pairs])
    }
}

/// The verdict if the times settle it, or `None` if more are needed. `limit` is the largest ratio allowed.
///
/// The pairs that first raise suspicion were picked for looking bad, so later ones must convict alone.
pub fn settled(times: &Times, limit: f64) -> Option<Verdict> {
    let whole = times.ratio()?;
    if whole.high <= limit {
        return Some(Verdict::Pass);
    }
    if whole.low <= limit {
        return None;
    }
    let is_slow = |pairs| times.ratio_within(pairs).is_some_and(|ratio| ratio.low > limit);
    let suspected_after = (MIN_RATIOS..times.pairs()).find(|&count| is_slow(0..count))?;
    is_slow(suspected_after..times.pairs()).then_some(Verdict::Regression)
}

/// The verdict once no more times will come.
///
/// No amount of measuring separates the limit from a ratio that sits on it. So the estimate decides,
/// provided that the interval reaches no more than half a threshold past the limit. The `limit` is
/// the `threshold` times any known slowdown.
pub fn conclude(times: &Times, limit: f64, threshold: f64) -> Verdict {
    settled(times, limit).or_else(|| by_estimate(times, limit, threshold)).unwrap_or(Verdict::TooNoisy)
}

fn by_estimate(times: &Times, limit: f64, threshold: f64) -> Option<Verdict> {
    let whole = times.ratio()?;
    let middle = times.pairs() / 2;
    let halves = [times.ratio_within(0..middle)?, times.ratio_within(middle..times.pairs())?];
    let half_a_threshold = threshold.sqrt();
    if halves.iter().all(|half| half.estimate > limit) {
        (whole.low > limit / half_a_threshold).then_some(Verdict::Regression)
    } else {
        (whole.high <= limit * half_a_threshold).then_some(Verdict::Pass)
    }
}
