//! `frbm.State`: what a model remembers of the words so far.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Mutex, MutexGuard, PoisonError},
};

use pyo3::{basic::CompareOp, exceptions::PyTypeError, prelude::*};

/// A state, and the length of the n-gram that led to it, which only `BaseFullScore` reports.
#[derive(Clone)]
pub struct Position {
    pub state: frbm::State,
    pub length: usize,
}

/// What a model remembers of the words so far. Equal states give equal scores to whatever follows.
///
/// Those from `Model.start` and `Model.advance` never change. `State()` makes one that
/// `BeginSentenceWrite`, `NullContextWrite` and `BaseScore` write to, as KenLM's do.
#[pyclass(frozen, module = "frbm")]
pub struct State {
    /// `None` until it is first written. It is locked only under the GIL, so no fork inherits it locked.
    position: Mutex<Option<Position>>,
    is_writable: bool,
}

impl From<Position> for State {
    fn from(position: Position) -> Self {
        Self { position: Mutex::new(Some(position)), is_writable: false }
    }
}

impl State {
    fn lock(&self) -> MutexGuard<'_, Option<Position>> {
        self.position.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn position(&self) -> Option<Position> {
        self.lock().clone()
    }

    pub fn write(&self, position: Position) -> PyResult<()> {
        if !self.is_writable {
            let cause = "a state from start or advance never changes; write to a new frbm.State()";
            return Err(PyTypeError::new_err(cause));
        }
        *self.lock() = Some(position);
        Ok(())
    }

    fn compared(&self) -> Option<frbm::State> {
        self.position().map(|position| position.state)
    }
}

#[pymethods]
impl State {
    #[new]
    fn new() -> Self {
        Self { position: Mutex::new(None), is_writable: true }
    }

    /// The order means nothing, but lets a heap break ties between `(score, state)` pairs.
    fn __richcmp__(&self, other: &Self, operator: CompareOp) -> bool {
        operator.matches(self.compared().cmp(&other.compared()))
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.compared().hash(&mut hasher);
        hasher.finish()
    }

    fn __copy__(&self) -> Self {
        Self { position: Mutex::new(self.position()), is_writable: self.is_writable }
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.__copy__()
    }
}

/// What `Model.BaseFullScore` gives, with the names that KenLM uses.
#[pyclass(frozen, get_all, module = "frbm")]
pub struct FullScoreReturn {
    pub log_prob: f64,
    pub ngram_length: usize,
    pub oov: bool,
}

#[pymethods]
impl FullScoreReturn {
    fn __repr__(&self) -> String {
        let oov = if self.oov { "True" } else { "False" };
        format!("FullScoreReturn({}, {}, {oov})", self.log_prob, self.ngram_length)
    }
}
