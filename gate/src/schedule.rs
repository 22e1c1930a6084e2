//! Decides what to time next: a few pairs for every benchmark, then more for the undecided.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::interval::{Interval, MIN_RATIOS};
use crate::report::Row;
use crate::verdict::{self, Verdict};

/// Past this many pairs the interval narrows too slowly to be worth the wait.
const MAX_PAIRS: usize = 100;

/// One of the two things compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    Head,
}

/// Gives a verdict to every row that lacks one. `time` runs a benchmark once, in a new process.
///
/// Benchmarks take turns, so a burst of noise spoils a few pairs of each and not all pairs of one.
/// `patience` bounds the time spent after the pairs that every benchmark needs.
pub fn measure(rows: &mut [Row], patience: Duration, mut time: impl FnMut(&str, Side) -> Result<f64>) {
    let mut extra_began: Option<Instant> = None;
    for pairs in (0..MAX_PAIRS).step_by(2) {
        if pairs >= MIN_RATIOS {
            extra_began.get_or_insert_with(Instant::now);
        }
        for row in rows.iter_mut().filter(|row| row.verdict.is_none()) {
            if extra_began.is_some_and(|began| began.elapsed() >= patience) {
                break;
            }
            match add_two_pairs(row, pairs % 4 == 0, &mut time) {
                Ok(()) => row.verdict = verdict::settled(&row.nanoseconds.ratios(), row.limit()),
                Err(error) => (row.verdict, row.note) = (Some(Verdict::Failed), Some(format!("{error:#}"))),
            }
        }
    }
    rows.iter_mut().for_each(finish);
}

/// ABBA cancels a steady drift; swapping A and B each round cancels any cost of going first.
fn add_two_pairs(
    row: &mut Row,
    base_first: bool,
    time: &mut impl FnMut(&str, Side) -> Result<f64>,
) -> Result<()> {
    let (a, b) = if base_first { (Side::Base, Side::Head) } else { (Side::Head, Side::Base) };
    for side in [a, b, b, a] {
        let nanoseconds = time(&row.name, side)?;
        match side {
            Side::Base => row.nanoseconds.base.push(nanoseconds),
            Side::Head => row.nanoseconds.head.push(nanoseconds),
        }
    }
    Ok(())
}

fn finish(row: &mut Row) {
    let ratios = row.nanoseconds.ratios();
    row.ratio = Interval::of(&ratios);
    let verdict = row.verdict.unwrap_or_else(|| verdict::conclude(&ratios, row.limit()));
    let needed_allowance =
        row.accepted.is_some() && row.ratio.is_some_and(|ratio| ratio.estimate > row.threshold);
    row.verdict =
        Some(if verdict == Verdict::Pass && needed_allowance { Verdict::Accepted } else { verdict });
}
