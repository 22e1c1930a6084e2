//! A loaded model, and where its calls run. It never changes, so threads and forked processes share it.
//! `scorer.rs` has the methods that Python sees.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use frbm::{Isa, Model, Normalizer};
use pyo3::prelude::*;

use crate::{
    call::{self, Caller, OnStop},
    exception::exception,
    pool::Threads,
    warning::UnknownWords,
};

/// The longest line that is scored on the caller's thread. The library keeps twice as much on one core.
const SHORT_LINE_BYTES: usize = 2048;
/// A single sentence says little about a text, so sentences are judged together once they have this many words.
const WORDS_TO_JUDGE: u64 = 1000;

#[pyclass(frozen, module = "frbm._native")]
pub struct Scorer {
    pub inner: Arc<frbm::Scorer>,
    pub threads: Threads,
    pub isa: Isa,
    unknown_words: UnknownWords,
    /// Whether a sentence has been scored on a pool.
    is_warm: AtomicBool,
    /// The first states, without and with `<s>`.
    starts: [OnceLock<frbm::State>; 2],
}

impl Scorer {
    pub fn wrap(scorer: frbm::Scorer, threads: Threads, isa: Isa) -> Self {
        Self {
            inner: Arc::new(scorer),
            threads,
            isa,
            unknown_words: UnknownWords::default(),
            is_warm: AtomicBool::new(false),
            starts: Default::default(),
        }
    }

    pub fn model(&self) -> &Model {
        self.inner.model()
    }

    /// Runs `job` on a pool, without the GIL.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&frbm::Scorer, &Caller) -> frbm::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let scorer = Arc::clone(&self.inner);
        call::run(py, self.threads, OnStop::Leave, move |caller| job(&scorer, caller))
    }

    /// The scorer, if its short calls may stay on this thread and keep the GIL. Going to a pool and back
    /// takes as long as scoring dozens of words with the fitted normaliser.
    ///
    /// Such a call must not reach rayon, as it would start the global pool, which a fork breaks.
    pub fn on_this_thread(&self, py: Python<'_>) -> PyResult<Option<&frbm::Scorer>> {
        if self.inner.normalizer() == Normalizer::Exact || self.inner.cache().is_some() {
            return Ok(None);
        }
        if !self.is_warm.load(Ordering::Acquire) {
            // A continuous model's first sentence works out its start by exact scoring, on all cores.
            self.run(py, |scorer, _| scorer.score(""))?;
            self.is_warm.store(true, Ordering::Release);
        }
        Ok(Some(&self.inner))
    }

    /// Runs a job on one sentence, on this thread if it is quick.
    pub fn run_on_line<T: Send + 'static>(
        &self,
        py: Python<'_>,
        line: &str,
        job: impl FnOnce(&frbm::Scorer, &str) -> frbm::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let result = if line.len() <= SHORT_LINE_BYTES
            && let Some(scorer) = self.on_this_thread(py)?
        {
            job(scorer, line).map_err(exception)?
        } else {
            let line = line.to_string();
            self.run(py, move |scorer, _| job(scorer, &line))?
        };
        self.unknown_words.judge(py, &self.inner, "the sentences", WORDS_TO_JUDGE)?;
        Ok(result)
    }

    /// Makes the calls that read one whole `input`, and warns if much of it is unknown.
    pub fn reading<T>(
        &self,
        py: Python<'_>,
        input: &str,
        calls: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<T> {
        // The words of earlier calls are no part of this input.
        self.inner.take_unknown_words_note(0);
        let result = calls()?;
        self.judge_input(py, input)?;
        Ok(result)
    }

    /// Warns if many of the words that it has just read are unknown.
    pub fn judge_input(&self, py: Python<'_>, input: &str) -> PyResult<()> {
        self.unknown_words.judge(py, &self.inner, input, 1)
    }

    pub fn start(&self, py: Python<'_>, bos: bool) -> PyResult<frbm::State> {
        let kept = &self.starts[usize::from(bos)];
        if let Some(state) = kept.get() {
            return Ok(state.clone());
        }
        let state = self.run(py, move |scorer, _| scorer.start(bos))?;
        Ok(kept.get_or_init(|| state).clone())
    }
}
