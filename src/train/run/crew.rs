//! Runs very short steps on one thread while that is faster than on all.
//!
//! Such a step can spend longer moving weights between caches than computing, depending on where the
//! system has put the threads. The thread count changes no result, so this choice may go by the clock.

use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;

/// The multiply-adds from which a step always gains from more threads.
const LONG_STEP: f64 = 5e7;
/// The steps between choices.
const SPELL: usize = 8;
/// One spell in this many goes to the slower choice, in case it no longer is.
const RETRY: usize = 24;

pub(super) struct Crew {
    single: Option<ThreadPool>,
    /// The fastest step of the last spell on every thread, and on one.
    pace: [Duration; 2],
    spells: usize,
}

impl Crew {
    pub(super) fn new(step_work: f64) -> Self {
        let worth_trying = step_work < LONG_STEP && rayon::current_num_threads() > 1;
        let single = worth_trying.then(|| ThreadPoolBuilder::new().num_threads(1).build().ok()).flatten();
        Self { single, pace: [Duration::ZERO; 2], spells: 0 }
    }

    /// Calls `step` a few times, or until it returns false.
    pub(super) fn spell(&mut self, mut step: impl FnMut() -> Result<bool> + Send) -> Result<()> {
        let mut fastest = Duration::MAX;
        let mut steps = || {
            for _ in 0..SPELL {
                let (start, more) = (Instant::now(), step()?);
                fastest = fastest.min(start.elapsed());
                if !more {
                    break;
                }
            }
            Ok(())
        };
        self.spells += 1;
        let alone = (self.pace[1] < self.pace[0]) != self.spells.is_multiple_of(RETRY);
        let result = match &self.single {
            Some(pool) if alone => pool.install(steps),
            _ => steps(),
        };
        self.pace[usize::from(alone)] = fastest;
        result
    }
}
