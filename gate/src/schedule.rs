//! Decides what to time next: a few pairs for every benchmark, then more for the undecided.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::interval::MIN_RATIOS;
use crate::report::Row;
use crate::verdict::{self, Verdict};

/// Past this many pairs the interval narrows too slowly to be worth the wait.
const MAX_PAIRS: usize = 100;
const PAIRS_IN_A_ROUND: usize = 2;

/// One of the two revisions compared: the earlier, or the later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    Head,
}

/// Each order cancels a steady drift. Taking them in turn cancels any cost of going first.
const ORDERS: [[Side; 2 * PAIRS_IN_A_ROUND]; 2] =
    [[Side::Base, Side::Head, Side::Head, Side::Base], [Side::Head, Side::Base, Side::Base, Side::Head]];

/// Gives a verdict to every row that lacks one. `time` runs the row of that index once, in a new process.
///
/// Benchmarks take turns, so a burst of noise spoils a few pairs of each and not all pairs of one.
/// `patience` bounds the time spent after the pairs that every benchmark needs, and that a suspect needs.
pub fn measure(rows: &mut [Row], patience: Duration, mut time: impl FnMut(usize, Side) -> Result<f64>) {
    let mut extra_began: Option<Instant> = None;
    for round in 0..MAX_PAIRS / PAIRS_IN_A_ROUND {
        if round * PAIRS_IN_A_ROUND >= MIN_RATIOS {
            extra_began.get_or_insert_with(Instant::now);
        }
        for (index, row) in rows.iter_mut().enumerate() {
            let is_out_of_time = extra_began.is_some_and(|began| began.elapsed() >= patience);
            if row.verdict.is_none() && (!is_out_of_time || awaits_confirmation(row)) {
                add_round(row, ORDERS[round % ORDERS.len()], |side| time(index, side));
            }
        }
    }
    rows.iter_mut().for_each(finish);
}

/// Whether the row looks slow, but has too few pairs for any verdict other than "too noisy".
fn awaits_confirmation(row: &Row) -> bool {
    let times = &row.nanoseconds;
    times.pairs() < 2 * MIN_RATIOS && times.ratio().is_some_and(|ratio| ratio.low > row.limit())
}

fn add_round(row: &mut Row, order: [Side; 4], mut time: impl FnMut(Side) -> Result<f64>) {
    for side in order {
        match (time(side), side) {
            (Ok(nanoseconds), Side::Base) => row.nanoseconds.base.push(nanoseconds),
            (Ok(nanoseconds), Side::Head) => row.nanoseconds.head.push(nanoseconds),
            (Err(error), _) => {
                row.verdict = Some(Verdict::Failed);
                row.note = Some(format!("{error:#}"));
                return;
            }
        }
    }
    row.verdict = verdict::settled(&row.nanoseconds, row.limit());
}

fn finish(row: &mut Row) {
    row.ratio = row.nanoseconds.ratio();
    let verdict =
        row.verdict.unwrap_or_else(|| verdict::conclude(&row.nanoseconds, row.limit(), row.threshold));
    let is_over_threshold = row.ratio.is_some_and(|ratio| ratio.estimate > row.threshold);
    let needed_allowance = verdict == Verdict::Pass && row.accepted.is_some() && is_over_threshold;
    row.verdict = Some(if needed_allowance { Verdict::Accepted } else { verdict });
}
