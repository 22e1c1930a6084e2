//! The learning rate of each step.

use serde::{Deserialize, Serialize};

use crate::Settings;

const WARM_UP_STEPS: u64 = 30;

/// A warm-up, then a linear fall to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::train) struct Schedule {
    planned: u64,
    /// The steps over which a stalled run takes its rate to zero. Most of the gain of a falling rate
    /// comes at its end, so stopping dead would waste it.
    wind_down: Option<(u64, u64)>,
}

impl Schedule {
    pub(in crate::train) fn new(planned: u64) -> Self {
        Self { planned, wind_down: None }
    }

    pub(in crate::train) fn end(&self) -> u64 {
        self.wind_down.map_or(self.planned, |(_, end)| end)
    }

    /// The share of the planned steps that have been taken once `step` has. It is never zero.
    pub(in crate::train) fn progress(&self, step: u64) -> f64 {
        ((step + 1) as f64 / self.planned as f64).min(1.0)
    }

    pub(in crate::train) fn stops_early(&self) -> bool {
        self.wind_down.is_some()
    }

    pub(in crate::train) fn wind_down(&mut self, from: u64, steps: u64) {
        if !self.stops_early() && from + steps < self.planned {
            self.wind_down = Some((from, from + steps));
        }
    }

    pub(in crate::train) fn rate(&self, settings: &Settings, step: u64) -> f64 {
        if settings.has_constant_rate() {
            return settings.learning_rate;
        }
        let left = |from: u64, end: u64| 1.0 - step.saturating_sub(from) as f64 / (end - from) as f64;
        let warm_up = ((step + 1) as f64 / WARM_UP_STEPS.min(self.planned / 10).max(1) as f64).min(1.0);
        settings.learning_rate
            * warm_up
            * left(0, self.planned)
            * self.wind_down.map_or(1.0, |(from, end)| left(from, end))
    }
}
