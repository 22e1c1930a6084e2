//! Thread pools, each lent to one call at a time.
//!
//! So a call never waits behind another, be it a training run whose callback it serves or a job that
//! Ctrl-C left behind. Rayon's global pool is never used, as it cannot be restarted after a fork.

use std::sync::{Mutex, MutexGuard, PoisonError};

use frbm::limits;
use pyo3::{
    exceptions::{PyMemoryError, PyValueError},
    prelude::*,
};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The pools that are kept for later calls.
const MOST_IDLE: usize = 8;

/// A thread count. Zero, from `None`, is every core that the process may use.
#[derive(Clone, Copy, PartialEq)]
pub struct Threads(pub usize);

impl FromPyObject<'_, '_> for Threads {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract::<Option<i64>>()? {
            None => Ok(Self(0)),
            Some(count) if (1..=limits::THREADS as i64).contains(&count) => Ok(Self(count as usize)),
            Some(_) => Err(PyValueError::new_err(format!("threads must be from 1 to {}", limits::THREADS))),
        }
    }
}

pub struct Pool {
    process: u32,
    threads: Threads,
    pub rayon: ThreadPool,
}

/// Locked only under the GIL, which `os.fork` holds, so no child inherits it locked.
fn idle(_: Python<'_>) -> MutexGuard<'static, Vec<Pool>> {
    static IDLE: Mutex<Vec<Pool>> = Mutex::new(Vec::new());
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    // After a fork, the parent's pools have no threads here and may hold locks, so even dropping one could hang.
    idle.extract_if(.., |pool| pool.process != process).for_each(std::mem::forget);
    idle
}

impl Pool {
    pub fn take(py: Python<'_>, threads: Threads) -> PyResult<Self> {
        if let Some(pool) = idle(py).extract_if(.., |pool| pool.threads == threads).next() {
            return Ok(pool);
        }
        let rayon = ThreadPoolBuilder::new().num_threads(threads.0).build();
        let rayon =
            rayon.map_err(|error| PyMemoryError::new_err(format!("cannot start the threads: {error}")))?;
        Ok(Self { process: std::process::id(), threads, rayon })
    }

    /// Keeps it for the next call. A pool that is dropped instead ends once its work is done.
    pub fn give_back(self, py: Python<'_>) {
        let mut idle = idle(py);
        if idle.len() == MOST_IDLE {
            idle.remove(0);
        }
        idle.push(self);
    }
}
