//! The learning rate of each step.

use serde::{Deserialize, Serialize};

use crate::Settings;

/// The steps over which the rate rises from zero. A short run takes a tenth of its steps instead.
const WARM_UP_STEPS: u64 = 30;

/// A warm-up, then a linear fall to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::train) struct Schedule {
    /// The steps that the run takes unless it stalls.
    planned: u64,
    /// The first step and the end of the span over which a stalled run takes its rate to zero. Most of the
    /// gain of a falling rate comes at its end, so stopping dead would waste it.
    wind_down: Option<(u64, u64)>,
}

impl Schedule {
    pub(in crate::train) fn new(planned: u64) -> Self {
        Self { planned, wind_down: None }
    }

    /// The steps that the run will have taken when it ends.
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

    /// Ends the run `steps` steps after step `from`, unless it would end by then anyway or is already winding
    /// down.
    pub(in crate::train) fn wind_down(&mut self, from: u64, steps: u64) {
        if !self.stops_early() && from + steps < self.planned {
            self.wind_down = Some((from, from + steps));
        }
    }

    pub(in crate::train) fn rate(&self, settings: &Settings, step: u64) -> f64 {
        if settings.has_constant_rate() {
            return settings.learning_rate;
        }
        // From one at step `from`, in a line to zero at `end`.
        let share_left = |from: u64, end: u64| 1.0 - step.saturating_sub(from) as f64 / (end - from) as f64;
        let warm_up_steps = (self.planned / 10).clamp(1, WARM_UP_STEPS);
        let warm_up = ((step + 1) as f64 / warm_up_steps as f64).min(1.0);
        let wind_down = self.wind_down.map_or(1.0, |(from, end)| share_left(from, end));
        settings.learning_rate * warm_up * share_left(0, self.planned) * wind_down
    }
}
