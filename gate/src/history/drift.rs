//! Finds the stretches of a series that rise the most. A *rise* is the log of one step's ratio of times.

use std::ops::Range;

/// A stretch is shortened while it keeps this much of its rise, since noise lengthens it by flat steps.
const KEPT_SHARE: f64 = 0.9;
/// Nor is it shortened to under this many thresholds, where the next measurement might let it pass.
const KEPT_THRESHOLDS: f64 = 1.2;

/// The stretches of two or more steps that rise by more than half of `threshold`, in order and not overlapping.
///
/// Half, because the rises are rough, and a stretch that seems to fall short may prove to be over it.
pub fn stretches(rises: &[f64], threshold: f64) -> Vec<Range<usize>> {
    let total = |stretch: &Range<usize>| rises[stretch.clone()].iter().sum::<f64>();
    let mut found = Vec::new();
    #[expect(clippy::single_range_in_vec_init, reason = "it is a list of ranges")]
    let mut unsearched = vec![0..rises.len()];
    while let Some(part) = unsearched.pop() {
        let Some(steepest) = all_within(&part).max_by(|a, b| total(a).total_cmp(&total(b))) else { continue };
        if total(&steepest) <= threshold / 2.0 {
            continue;
        }
        unsearched.push(part.start..steepest.start);
        unsearched.push(steepest.end..part.end);

        let enough = (KEPT_SHARE * total(&steepest)).max(KEPT_THRESHOLDS * threshold);
        let shortest =
            all_within(&steepest).filter(|stretch| total(stretch) >= enough).min_by_key(Range::len);
        found.push(shortest.unwrap_or(steepest));
    }
    found.sort_by_key(|stretch| stretch.start);
    found
}

/// Every stretch of two or more steps.
fn all_within(part: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    let last_end = part.end;
    part.clone().flat_map(move |start| (start + 2..=last_end).map(move |end| start..end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(rises: &[f64]) -> Vec<(usize, usize)> {
        stretches(rises, 2.0).into_iter().map(|stretch| (stretch.start, stretch.end)).collect()
    }

    #[test]
    fn a_drift_is_found_without_its_flat_ends() {
        assert_eq!(ends(&[0.1, 0.0, 1.5, 1.5, 0.0, 1.5, 0.1, -0.1]), [(2, 6)]);
    }

    #[test]
    fn a_small_drift_loses_its_flat_ends_too() {
        assert_eq!(ends(&[0.6, 0.6, 0.6, 0.6, 0.6, 0.02, 0.02]), [(0, 5)]);
    }

    #[test]
    fn a_speed_up_hides_neither_the_drift_before_it_nor_the_one_after() {
        assert_eq!(ends(&[1.5, 1.5, -20.0, 1.0, 1.0, 1.0]), [(0, 2), (3, 6)]);
    }

    #[test]
    fn noise_and_short_series_have_none() {
        for rises in [&[0.3, -0.2, 0.4, -0.5][..], &[9.0], &[]] {
            assert!(ends(rises).is_empty());
        }
    }
}
