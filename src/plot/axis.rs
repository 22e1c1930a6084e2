//! An axis: how far it reaches, and what its ticks say.

use std::ops::Range;

use plotters::{
    coord::{combinators::WithKeyPoints, types::RangedCoordf64},
    prelude::*,
};

/// The room beyond the outermost values, as a share of the distance between them.
const MARGIN: f64 = 0.05;
const USUAL_TICKS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub label: String,
    pub is_logarithmic: bool,
    /// A linear axis reaches at least this high.
    pub least_top: f64,
    /// If any, the names of the places 0, 1, 2 and so on.
    pub categories: Vec<String>,
}

impl Axis {
    /// It takes in zero.
    pub(crate) fn linear(label: &str) -> Self {
        Self { label: label.into(), is_logarithmic: false, least_top: 0.0, categories: Vec::new() }
    }

    pub(crate) fn logarithmic(label: &str) -> Self {
        Self { is_logarithmic: true, ..Self::linear(label) }
    }

    pub(super) fn can_show(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.is_logarithmic)
    }

    pub(super) fn linear_range(&self, values: &[f64]) -> Range<f64> {
        if !self.categories.is_empty() {
            return -0.5..self.categories.len() as f64 - 0.5;
        }
        let low = values.iter().copied().fold(0.0, f64::min);
        let high = values.iter().copied().fold(self.least_top, f64::max);
        let margin = if high > low { MARGIN * (high - low) } else { 1.0 };
        (1.0 + MARGIN) * low..high + margin
    }

    pub(super) fn most_ticks(&self) -> usize {
        if self.categories.is_empty() { USUAL_TICKS } else { self.categories.len() }
    }

    pub(super) fn tick_label(&self, value: f64) -> String {
        if self.categories.is_empty() {
            // A multiple of a step such as 0.1 has noise below `f32`'s precision.
            return (value as f32).to_string();
        }
        let category = self.categories.get(value as usize).filter(|_| value.fract() == 0.0);
        category.cloned().unwrap_or_default()
    }
}

/// A logarithmic range around `values`. Left alone, `plotters` would begin its ticks at the first power of
/// ten, and so give perplexities from 110 to 900 none.
pub(super) fn logarithmic_range(values: &[f64]) -> WithKeyPoints<LogCoord<f64>> {
    let low = values.iter().copied().reduce(f64::min).unwrap_or(1.0);
    let high = values.iter().copied().reduce(f64::max).unwrap_or(10.0);
    // Even a single value needs some room.
    let margin = (high / low).powf(MARGIN).max(1.005);
    let range = low / margin..high * margin;
    range.clone().log_scale().with_key_points(round_values(range))
}

fn round_values(range: Range<f64>) -> Vec<f64> {
    let decades = (range.end / range.start).log10();
    if decades <= 1.0 {
        return RangedCoordf64::from(range).key_points(USUAL_TICKS);
    }
    let steps: &[f64] = if decades > 3.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
    let powers = range.start.log10().floor() as i32..=range.end.log10().floor() as i32;
    let values = powers.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    values.filter(|value| range.contains(value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logarithmic_axis_has_round_ticks_however_short_it_is() {
        assert_eq!(round_values(110.0..440.0), [150.0, 200.0, 250.0, 300.0, 350.0, 400.0]);
        assert_eq!(round_values(0.4..30.0), [0.5, 1.0, 2.0, 5.0, 10.0, 20.0]);
        assert_eq!(round_values(2.0..5000.0), [10.0, 100.0, 1000.0]);
    }
}
