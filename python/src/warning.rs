//! The notes that the program prints, as Python's warnings.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use frbm::Interface;
use pyo3::{exceptions::PyUserWarning, prelude::*};

pyo3::create_exception!(
    frbm,
    FrbmWarning,
    PyUserWarning,
    "A call worked, but perhaps not as was meant: much of a text is unknown, say, or threads are idle."
);

/// Warns from the user's line, which is the one that called the package's Python code.
pub fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    const STACK_LEVEL: u32 = 2;
    let category = py.get_type::<FrbmWarning>();
    py.import("warnings")?.call_method1("warn", (text, category, STACK_LEVEL))?;
    Ok(())
}

/// Warns that much of an input is unknown to a model, once for each input's name.
#[derive(Default)]
pub struct UnknownWords {
    /// Locked only under the GIL, so no fork inherits it locked.
    warned: Mutex<HashSet<String>>,
}

impl UnknownWords {
    fn warned(&self) -> MutexGuard<'_, HashSet<String>> {
        self.warned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Judges the words that `scorer` has counted since it was last judged, if there are `least_words`.
    pub fn judge(
        &self,
        py: Python<'_>,
        scorer: &frbm::Scorer,
        input: &str,
        least_words: u64,
    ) -> PyResult<()> {
        if self.warned().contains(input) {
            return Ok(());
        }
        let Some(note) = scorer.take_unknown_words_note(least_words) else { return Ok(()) };
        self.warned().insert(input.to_string());
        warn(py, &format!("{input}: {}", note.worded(Interface::Python)))
    }
}
