//! The methods of `frbm.Model` that take a word at a time. A method in Python around them would cost as
//! much as the scoring, so they are in its base class.

use std::sync::{Mutex, MutexGuard, PoisonError};

use frbm::Word;
use pyo3::{
    exceptions::{PyAttributeError, PyIndexError, PyTypeError, PyValueError},
    prelude::*,
    types::{PyBytes, PyDict, PyString, PyTuple},
};

use crate::{
    exception::exception,
    loaded::Scorer,
    state::{FullScoreReturn, Position, State},
};

#[pyclass(frozen, subclass, module = "frbm._native")]
pub struct Stepper {
    /// Locked only under the GIL, so no fork inherits it locked.
    scorer: Mutex<Option<Py<Scorer>>>,
}

impl Stepper {
    fn lock(&self) -> MutexGuard<'_, Option<Py<Scorer>>> {
        self.scorer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn step(&self, state: &State, word: &Bound<'_, PyAny>) -> PyResult<(f64, Position)> {
        let py = word.py();
        let scorer = self.scorer(py)?;
        let scorer = scorer.get();
        let before = position_of(py, scorer, state)?;
        let word = word_of(scorer, word)?;
        let (log10, state) = match (scorer.on_this_thread(py)?, word) {
            (Some(inner), Word::Text(text)) => inner.advance(&before.state, text).map_err(exception)?,
            (Some(inner), Word::Id(id)) => inner.advance_id(&before.state, id).map_err(exception)?,
            (None, _) => advance_all(py, scorer, &[(&before.state, word)])?.remove(0),
        };
        Ok((log10, after(scorer, &before, state)))
    }
}

#[pymethods]
impl Stepper {
    /// The arguments are for the subclass's `__init__`.
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self { scorer: Mutex::new(None) }
    }

    #[getter(_scorer)]
    fn scorer(&self, py: Python<'_>) -> PyResult<Py<Scorer>> {
        let scorer = self.lock().as_ref().map(|scorer| scorer.clone_ref(py));
        scorer.ok_or_else(|| PyAttributeError::new_err("the model has not been loaded"))
    }

    #[setter(_scorer)]
    fn set_scorer(&self, scorer: Py<Scorer>) {
        *self.lock() = Some(scorer);
    }

    /// The state before a sentence's first word. Without `bos`, the words before it are taken to be
    /// average ones.
    #[pyo3(signature = (bos = true))]
    fn start(&self, py: Python<'_>, bos: bool) -> PyResult<State> {
        Ok(start(py, self.scorer(py)?.get(), bos)?.into())
    }

    /// The log10 probability of `word` after `state`, and the state after it. `word` is a string, or a
    /// position in `vocabulary`. A sentence ends with the word `</s>`.
    fn advance(&self, state: &State, word: &Bound<'_, PyAny>) -> PyResult<(f64, State)> {
        let (log10, position) = self.step(state, word)?;
        Ok((log10, position.into()))
    }

    /// `advance` for each state and the word at its place. The exact normaliser takes one pass over the
    /// vocabulary for them all.
    fn advance_batch(
        &self,
        states: &Bound<'_, PyAny>,
        words: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<(f64, State)>> {
        if words.is_instance_of::<PyString>() || words.is_instance_of::<PyBytes>() {
            return Err(PyTypeError::new_err("words must be a list of words or ids, not a string"));
        }
        let py = words.py();
        let scorer = self.scorer(py)?;
        let scorer = scorer.get();
        let position =
            |state: PyResult<Bound<'_, PyAny>>| position_of(py, scorer, state?.cast::<State>()?.get());
        let positions: Vec<Position> = states.try_iter()?.map(position).collect::<PyResult<_>>()?;
        let words: Vec<Bound<'_, PyAny>> = words.try_iter()?.collect::<PyResult<_>>()?;
        if positions.len() != words.len() {
            let cause = format!("there are {} states, but {} words", positions.len(), words.len());
            return Err(PyValueError::new_err(cause));
        }

        let mut steps = Vec::with_capacity(words.len());
        for (position, word) in positions.iter().zip(&words) {
            steps.push((&position.state, word_of(scorer, word)?));
        }
        let results = advance_all(py, scorer, &steps)?.into_iter().zip(&positions);
        Ok(results.map(|((log10, state), before)| (log10, after(scorer, before, state).into())).collect())
    }

    /// Writes `start(bos=True)` to a `State()`.
    #[pyo3(name = "BeginSentenceWrite")]
    fn begin_sentence_write(&self, py: Python<'_>, state: &State) -> PyResult<()> {
        state.write(start(py, self.scorer(py)?.get(), true)?)
    }

    /// Writes `start(bos=False)` to a `State()`.
    #[pyo3(name = "NullContextWrite")]
    fn null_context_write(&self, py: Python<'_>, state: &State) -> PyResult<()> {
        state.write(start(py, self.scorer(py)?.get(), false)?)
    }

    /// `advance`, which writes the state after `word` to `out_state` and gives the log10 probability.
    #[pyo3(name = "BaseScore")]
    fn base_score(&self, in_state: &State, word: &Bound<'_, PyAny>, out_state: &State) -> PyResult<f64> {
        let (log10, position) = self.step(in_state, word)?;
        out_state.write(position)?;
        Ok(log10)
    }

    /// `BaseScore`, with the n-gram's length and whether the word is unknown, as in `full_scores`.
    #[pyo3(name = "BaseFullScore")]
    fn base_full_score(
        &self,
        in_state: &State,
        word: &Bound<'_, PyString>,
        out_state: &State,
    ) -> PyResult<FullScoreReturn> {
        let (log_prob, position) = self.step(in_state, word)?;
        let ngram_length = position.length;
        out_state.write(position)?;
        let oov = !self.scorer(word.py())?.get().knows(word.to_str()?);
        Ok(FullScoreReturn { log_prob, ngram_length, oov })
    }
}

fn start(py: Python<'_>, scorer: &Scorer, bos: bool) -> PyResult<Position> {
    Ok(Position { state: scorer.start(py, bos)?, length: usize::from(bos) })
}

/// A state that was never written has no context, as in KenLM.
fn position_of(py: Python<'_>, scorer: &Scorer, state: &State) -> PyResult<Position> {
    state.position().map_or_else(|| start(py, scorer, false), Ok)
}

/// The position one word on from `before`. Its n-gram grows until it fills the context.
fn after(scorer: &Scorer, before: &Position, state: frbm::State) -> Position {
    Position { state, length: before.length.min(scorer.model().shape().context) + 1 }
}

fn word_of<'a>(scorer: &Scorer, word: &'a Bound<'_, PyAny>) -> PyResult<Word<'a>> {
    if let Ok(text) = word.cast::<PyString>() {
        return Ok(Word::Text(text.to_str()?));
    }
    if let Ok(bytes) = word.cast::<PyBytes>() {
        let text = str::from_utf8(bytes.as_bytes());
        return text.map(Word::Text).map_err(|error| PyValueError::new_err(error.to_string()));
    }
    let id: i64 = word.extract()?;
    let words = scorer.model().vocabulary().words().len();
    if !(0..words as i64).contains(&id) {
        return Err(PyIndexError::new_err(format!("no word has the id {id}: the vocabulary has {words}")));
    }
    Ok(Word::Id(id as u32))
}

fn advance_all(
    py: Python<'_>,
    scorer: &Scorer,
    steps: &[(&frbm::State, Word<'_>)],
) -> PyResult<Vec<(f64, frbm::State)>> {
    if let Some(inner) = scorer.on_this_thread(py)? {
        return inner.advance_batch(steps).map_err(exception);
    }
    // After Ctrl-C the job outlives this call, so it can borrow nothing.
    let own = |&(state, word): &(&frbm::State, Word<'_>)| (state.clone(), OwnedWord::from(word));
    let steps: Vec<_> = steps.iter().map(own).collect();
    scorer.run(py, move |inner, _| {
        let steps: Vec<_> = steps.iter().map(|(state, word)| (state, word.borrowed())).collect();
        inner.advance_batch(&steps)
    })
}

enum OwnedWord {
    Text(String),
    Id(u32),
}

impl From<Word<'_>> for OwnedWord {
    fn from(word: Word<'_>) -> Self {
        match word {
            Word::Text(text) => Self::Text(text.into()),
            Word::Id(id) => Self::Id(id),
        }
    }
}

impl OwnedWord {
    fn borrowed(&self) -> Word<'_> {
        match self {
            Self::Text(text) => Word::Text(text),
            Self::Id(id) => Word::Id(*id),
        }
    }
}
