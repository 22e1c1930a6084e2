//! Where a step's time goes. Only the profiler reads it.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Prepare,
    Project,
    Recurrence,
    Estimate,
    Backward,
    Update,
    /// Work on one thread between the parallel phases.
    Serial,
}

impl Phase {
    pub(crate) const ALL: [(Self, &str); 7] = [
        (Self::Prepare, "batch and packing"),
        (Self::Project, "grouping and projection"),
        (Self::Recurrence, "recurrence"),
        (Self::Estimate, "estimator"),
        (Self::Backward, "backward products"),
        (Self::Update, "optimiser"),
        (Self::Serial, "serial"),
    ];
}

#[derive(Debug, Default)]
pub(crate) struct Stopwatch([Duration; Phase::ALL.len()]);

impl Stopwatch {
    pub(super) fn time<T>(&mut self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0[phase as usize] += start.elapsed();
        result
    }

    pub(crate) fn total(&self, phase: Phase) -> Duration {
        self.0[phase as usize]
    }
}
