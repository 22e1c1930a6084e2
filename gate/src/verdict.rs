//! Judges one benchmark from its paired times. Nothing here reads a clock or a file.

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
    /// The working tree's time over the base's, for each pair.
    pub fn ratios(&self) -> Vec<f64> {
        self.head.iter().zip(&self.base).map(|(head, base)| head / base).collect()
    }
}

/// The verdict if the ratios settle it, or `None` if more are needed. `limit` is the largest ratio allowed.
///
/// The ratios that first raise suspicion were picked for looking bad, so later ones must convict alone.
pub fn settled(ratios: &[f64], limit: f64) -> Option<Verdict> {
    if Interval::of(ratios)?.high <= limit {
        return Some(Verdict::Pass);
    }
    let slow = |ratios: &[f64]| Interval::of(ratios).is_some_and(|interval| interval.low > limit);
    let suspected = (MIN_RATIOS..ratios.len()).find(|&count| slow(&ratios[..count]))?;
    (slow(&ratios[suspected..]) && slow(ratios)).then_some(Verdict::Regression)
}

/// The verdict once no more ratios will come.
///
/// No amount of measuring separates the limit from a ratio that sits on it. So the estimate decides,
/// provided that the interval reaches no more than half a threshold past the limit.
pub fn conclude(ratios: &[f64], limit: f64) -> Verdict {
    let by_estimate = || {
        let (early, late) = ratios.split_at(ratios.len() / 2);
        let (all, early, late) = (Interval::of(ratios)?, Interval::of(early)?, Interval::of(late)?);
        let slack = limit.sqrt();
        if early.estimate > limit && late.estimate > limit {
            (all.low > limit / slack).then_some(Verdict::Regression)
        } else {
            (all.high <= limit * slack).then_some(Verdict::Pass)
        }
    };
    settled(ratios, limit).or_else(by_estimate).unwrap_or(Verdict::TooNoisy)
}
