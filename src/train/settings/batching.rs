//! Makes `batch` and `bptt` what will run: a recurrent model's batch is whole streams of `bptt` tokens.

use super::{Options, Settings};
use crate::{Error, Result};

/// Moves whichever of the two was left to its default. If both were given, they must fit already.
pub(super) fn fit_streams(settings: &mut Settings, given: &Options) -> Result<()> {
    let Settings { batch, bptt, .. } = *settings;
    if batch.is_multiple_of(bptt) {
        return Ok(());
    }
    match (given.batch, given.bptt) {
        (Some(_), Some(_)) => return Err(misfit(batch, bptt)),
        (Some(_), None) => settings.bptt = nearest_divisor(batch, bptt),
        (None, _) => settings.batch = ((batch + bptt / 2) / bptt).max(1) * bptt,
    }
    Ok(())
}

/// Shrinks a batch that is longer than the text's `windows`.
pub(super) fn fit_text(settings: &mut Settings, windows: usize) {
    if settings.iterations.is_some() {
        settings.bptt = 1;
        settings.batch = windows;
        return;
    }
    settings.bptt = settings.bptt.min(windows);
    settings.batch = settings.batch.min(windows / settings.bptt * settings.bptt);
}

/// The divisor of `number` that differs from `wanted` by the smallest factor.
fn nearest_divisor(number: usize, wanted: usize) -> usize {
    let factor = |divisor: usize| divisor.max(wanted) as f64 / divisor.min(wanted) as f64;
    let divisors = (1..=number).filter(|&divisor| number.is_multiple_of(divisor));
    divisors.min_by(|&a, &b| factor(a).total_cmp(&factor(b))).unwrap_or(1)
}

fn misfit(batch: usize, bptt: usize) -> Error {
    let above = batch.next_multiple_of(bptt);
    let batches = match above - bptt {
        0 => above.to_string(),
        below => format!("{below} or {above}"),
    };
    Error::Invalid(format!(
        "--batch {batch} is not whole streams of --bptt {bptt}; use --batch {batches}, or --bptt {}",
        nearest_divisor(batch, bptt)
    ))
}
