//! Makes `batch`, `bptt` and `shards` what will run. A recurrent model's batch is whole streams of `bptt`
//! tokens, and each shard has at least one stream.

use super::{Options, Settings};
use crate::{
    Error, Result, limits,
    message::{message, number},
};

/// Below this many tokens, a shard spends as much on its candidates and on its sums as on its tokens.
pub(in crate::train) const SMALLEST_SHARD: usize = 240;
/// Even so, a second core is worth having from this many tokens in a step.
const SMALLEST_SHARED_BATCH: usize = 160;

/// The shards that suit a batch: a power of two, so that they fall evenly on most machines' cores.
pub(in crate::train) fn shards_for(batch: usize, bptt: usize) -> usize {
    let fewest = if batch >= SMALLEST_SHARED_BATCH { 2 } else { 1 };
    let worthwhile = (batch / SMALLEST_SHARD).max(fewest);
    let streams = batch / bptt;
    let most = worthwhile.min(streams).clamp(1, limits::SHARDS);
    1 << most.ilog2()
}

/// Makes `batch` a multiple of `bptt`, by moving whichever was left to its default.
/// If both were given, they must fit already.
pub(super) fn fit_streams(settings: &mut Settings, given: &Options) -> Result<()> {
    let Settings { batch, bptt, .. } = *settings;
    if batch.is_multiple_of(bptt) {
        return Ok(());
    }
    match (given.batch, given.bptt) {
        (Some(_), Some(_)) => return Err(misfit(batch, bptt)),
        (Some(_), None) => {
            settings.bptt = nearest_divisor(batch, bptt);
            // With streams of one token, nothing would be learnt through time.
            if settings.bptt == 1 && batch > 1 {
                return Err(misfit(batch, bptt));
            }
        }
        (None, _) => {
            let nearest_streams = (batch + bptt / 2) / bptt;
            settings.batch = nearest_streams.max(1) * bptt;
        }
    }
    Ok(())
}

/// Shrinks a batch that is longer than the text's `windows`, and cuts it into shards.
pub(super) fn fit_text(settings: &mut Settings, given: &Options, windows: usize) -> Result<()> {
    let planned_batch = settings.batch;
    if settings.takes_whole_text() {
        settings.bptt = 1;
        settings.batch = windows;
    } else {
        settings.bptt = settings.bptt.min(windows);
        settings.batch = settings.batch.min(windows / settings.bptt * settings.bptt);
    }

    let streams = settings.batch / settings.bptt;
    if let Some(shards) = given.shards {
        let items = if settings.bptt > 1 { "streams" } else { "tokens" };
        if shards > streams {
            let cause = message!("{} is more than the {streams} {items} in a step", number("shards", shards));
            return Err(Error::conflict("shards", cause));
        }
    } else if given.batch.is_some() || settings.batch != planned_batch || settings.shards > streams {
        settings.shards = shards_for(settings.batch, settings.bptt);
    }
    Ok(())
}

/// The divisor of `number` that differs from `wanted` by the smallest factor.
fn nearest_divisor(number: usize, wanted: usize) -> usize {
    let factor = |divisor: usize| divisor.max(wanted) as f64 / divisor.min(wanted) as f64;
    let divisors = (1..=number).filter(|&divisor| number.is_multiple_of(divisor));
    divisors.min_by(|&a, &b| factor(a).total_cmp(&factor(b))).unwrap_or(1)
}

/// Names the nearest values that would fit.
fn misfit(batch: usize, bptt: usize) -> Error {
    let above = batch.next_multiple_of(bptt);
    let batches = match above - bptt {
        0 => number("batch", above),
        below => message!("{} or {above}", number("batch", below)),
    };
    let cause = message!(
        "{} is not whole streams of {}; use {}, or {}",
        number("batch", batch),
        number("bptt", bptt),
        batches,
        number("bptt", nearest_divisor(batch, bptt))
    );
    Error::conflict("batch", cause)
}
