//! What has changed since an earlier profile, as a table to read.

use std::io::{self, Write};

use crate::bench::{Change, Comparison};

use super::layout::{
    Column::{Left, Right},
    percent, si, times, write_table,
};

pub(super) fn write(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    writeln!(out, "\nAgainst {}", comparison.against)?;
    if !comparison.differences.is_empty() {
        writeln!(out, "The two are not alike, so a change may not be the code's:")?;
        comparison.differences.iter().try_for_each(|difference| writeln!(out, "  {difference}"))?;
    }
    writeln!(out, "The core's own rate of multiply-adds has moved by {:+.1}%.", 100.0 * comparison.drift)?;

    let moved: Vec<&Change> = comparison.changes.iter().filter(|change| change.beyond_noise).collect();
    writeln!(
        out,
        "{} of {} rows changed beyond their noise. Not compared: {} that only the earlier profile has, and {} that \
         only this one has.",
        moved.len(),
        comparison.changes.len(),
        comparison.only_before.len(),
        comparison.only_now.len()
    )?;
    if moved.is_empty() {
        return Ok(());
    }
    let cells = |change: &Change| {
        let (ratio, direction) = if change.speedup > 1.0 {
            (change.speedup, "faster")
        } else {
            (change.speedup.recip(), "slower")
        };
        let [before, now] = [change.before, change.now].map(si);
        let verdict = format!("{} {direction}", times(ratio));
        vec![change.name.clone(), before, now, change.unit.clone(), verdict, percent(change.noise)]
    };
    let columns = [Left("row"), Right("before"), Right("now"), Left("unit"), Right("change"), Right("noise")];
    write_table(out, &columns, moved.into_iter().map(cells))
}
