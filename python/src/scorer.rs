//! A loaded model. It never changes, so threads and forked processes share it without a lock.

use std::{
    io,
    ops::ControlFlow,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use frbm::{Boundaries, Existing, Isa, Model, Normalizer, Scored, check_output, write_atomically};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::{prelude::*, pybacked::PyBackedBytes, types::PyBytes};
use pythonize::pythonize;

use crate::{
    call::{self, Caller, OnStop},
    convert::{Named, array, exception, from_json},
    lines::Lines,
    pool::Threads,
    setup::Setup,
    source::Source,
};

/// The text that `score_batch` reads at a time. After Ctrl-C a batch still has to finish, so the slow
/// normaliser's is smaller.
const EXACT_BATCH_BYTES: usize = 1 << 19;
const FITTED_BATCH_BYTES: usize = 1 << 22;
/// The longest line that is scored on the caller's thread. The library keeps twice as much on one core.
const SHORT_LINE_BYTES: usize = 2048;

#[pyclass(frozen, module = "frbm._native")]
pub struct Scorer {
    inner: Arc<frbm::Scorer>,
    threads: Threads,
    isa: Isa,
    /// Whether a sentence has been scored on a pool.
    is_warm: AtomicBool,
    /// The first states, without and with `<s>`.
    starts: [OnceLock<frbm::State>; 2],
}

#[derive(FromPyObject)]
enum ModelFile {
    Content(PyBackedBytes),
    Path(PathBuf),
}

impl Scorer {
    pub fn wrap(scorer: frbm::Scorer, threads: Threads, isa: Isa) -> Self {
        Self {
            inner: Arc::new(scorer),
            threads,
            isa,
            is_warm: AtomicBool::new(false),
            starts: Default::default(),
        }
    }

    pub fn model(&self) -> &Model {
        self.inner.model()
    }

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

    fn run_on_line<T: Send + 'static>(
        &self,
        py: Python<'_>,
        line: &str,
        job: impl FnOnce(&frbm::Scorer, &str) -> frbm::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        if line.len() <= SHORT_LINE_BYTES
            && let Some(scorer) = self.on_this_thread(py)?
        {
            return job(scorer, line).map_err(exception);
        }
        let line = line.to_string();
        self.run(py, move |scorer, _| job(scorer, &line))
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

fn existing(overwrite: bool) -> Existing {
    if overwrite { Existing::Overwrite } else { Existing::Refuse }
}

#[pymethods]
impl Scorer {
    #[staticmethod]
    fn load(
        py: Python<'_>,
        file: ModelFile,
        threads: Threads,
        isa: Named<Isa>,
        setup: Setup,
    ) -> PyResult<Self> {
        call::run(py, threads, OnStop::Leave, move |caller| {
            let model = match file {
                ModelFile::Content(bytes) => Model::from_bytes("<pickle>", &bytes),
                ModelFile::Path(path) => Model::load(path),
            };
            Ok(Self::wrap(setup.scorer(model?, isa.0, caller)?, threads, isa.0))
        })
    }

    /// A copy that is mixed at the weight that best predicts `held_out`, and that weight.
    fn with_fitted_mix_weight(
        &self,
        py: Python<'_>,
        setup: Setup,
        held_out: Source,
    ) -> PyResult<(Self, f64)> {
        let Self { threads, isa, .. } = *self;
        self.run(py, move |original, caller| {
            let mut scorer = setup.scorer(original.model().clone(), isa, caller)?;
            let weight = scorer.fit_mix_weight(held_out.open(caller))?;
            Ok((Self::wrap(scorer, threads, isa), weight))
        })
    }

    /// A copy whose normaliser is fitted on `text`.
    fn with_fitted_normalizer(&self, py: Python<'_>, setup: Setup, text: Source) -> PyResult<Self> {
        let Self { threads, isa, .. } = *self;
        self.run(py, move |original, caller| {
            let mut model = original.model().clone();
            model.fit_normalizer(text.open(caller), isa)?;
            Ok(Self::wrap(setup.scorer(model, isa, caller)?, threads, isa))
        })
    }

    fn score(&self, py: Python<'_>, line: &str, bos: bool, eos: bool) -> PyResult<f64> {
        self.run_on_line(py, line, move |scorer, line| {
            Ok(scorer.independent_stream(Boundaries { bos, eos }).totals(&[line])?[0].log10)
        })
    }

    fn score_batch<'py>(
        &self,
        sentences: &Bound<'py, PyAny>,
        bos: bool,
        eos: bool,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let py = sentences.py();
        let batch_bytes = match self.inner.normalizer() {
            Normalizer::Exact => EXACT_BATCH_BYTES,
            Normalizer::Fitted => FITTED_BATCH_BYTES,
        };
        let mut sentences = sentences.try_iter()?;
        let mut scores = Vec::new();
        loop {
            // A quick batch ends before `run` has looked for Ctrl-C.
            py.check_signals()?;
            let lines = Lines::take(&mut sentences, eos, batch_bytes)?;
            if lines.is_empty() {
                return array(py, scores);
            }
            let totals = self.run(py, move |scorer, _| {
                scorer.independent_stream(Boundaries { bos, eos }).totals(&lines.to_vec())
            })?;
            scores.extend(totals.iter().map(|line| line.log10));
        }
    }

    fn token_scores(&self, py: Python<'_>, line: &str, bos: bool, eos: bool) -> PyResult<Vec<(f64, bool)>> {
        self.run_on_line(py, line, move |scorer, line| {
            let mut tokens = Vec::new();
            scorer.independent_stream(Boundaries { bos, eos }).score_each(&[line], |scored| {
                if let Scored::Token { log10, oov, .. } = scored {
                    tokens.push((log10, oov));
                }
                Ok(())
            })?;
            Ok(tokens)
        })
    }

    fn perplexity(&self, py: Python<'_>, line: &str) -> PyResult<f64> {
        self.run_on_line(py, line, |scorer, line| {
            Ok(scorer.independent_stream(Boundaries::SENTENCE).totals(&[line])?[0].perplexity())
        })
    }

    fn features<'py>(&self, py: Python<'py>, text: Source) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let hidden = self.model().shape().hidden;
        let values = self.run(py, move |scorer, caller| {
            let features = scorer.features(text.open(caller))?;
            let tokens = features.tokens().len();
            let mut values = Vec::new();
            values.try_reserve_exact(tokens * hidden).map_err(|_| {
                frbm::Error::Memory(format!("the features of {tokens} tokens do not fit in memory"))
            })?;
            features.for_each_block(|block, _| {
                (0..block.rows()).for_each(|row| values.extend_from_slice(block.row(row)));
                caller.check()
            })?;
            Ok(values)
        })?;
        let tokens = values.len() / hidden;
        array(py, values)?.reshape([tokens, hidden])
    }

    fn free_energies<'py>(&self, py: Python<'py>, text: Source) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let energies = self.run(py, |scorer, caller| {
            let mut energies = Vec::new();
            scorer.features(text.open(caller))?.for_each_block(|_, block| {
                energies.extend_from_slice(block);
                caller.check()
            })?;
            Ok(energies)
        })?;
        array(py, energies)
    }

    fn evaluate<'py>(&self, py: Python<'py>, text: Source) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.run(py, |scorer, caller| scorer.evaluate(text.open(caller)))?)?)
    }

    fn predict(&self, py: Python<'_>, context: String, count: usize) -> PyResult<Vec<(String, f64)>> {
        let predictions = self.run(py, move |scorer, _| scorer.predict(&context, count))?;
        Ok(predictions.into_iter().map(|next| (next.word, next.probability)).collect())
    }

    fn unnormalized_log10(&self, py: Python<'_>, context: String, words: Vec<String>) -> PyResult<Vec<f64>> {
        self.run(py, move |scorer, _| scorer.unnormalized_log10(&context, &words))
    }

    fn generate(&self, py: Python<'_>, generation: &str) -> PyResult<String> {
        let generation = from_json(generation)?;
        self.run(py, move |scorer, caller| {
            scorer.generate_observed(&generation, |_| {
                if caller.has_stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        })
    }

    fn neighbors(&self, py: Python<'_>, word: String, count: usize) -> PyResult<Vec<(String, f32)>> {
        let neighbors = self.run(py, move |scorer, _| scorer.model().neighbors(&word, count))?;
        Ok(neighbors.into_iter().map(|near| (near.word, near.cosine)).collect())
    }

    /// The rescored list, unless it goes to `output`.
    fn rescore(
        &self,
        py: Python<'_>,
        nbest: Source,
        format: &str,
        output: Option<PathBuf>,
        overwrite: bool,
    ) -> PyResult<Vec<u8>> {
        let format = from_json(format)?;
        self.run(py, move |scorer, caller| {
            let mut lines = Vec::new();
            let Some(path) = output else {
                return scorer.rescore(nbest.open(caller), format, &mut lines).map(|()| lines);
            };
            check_output(&path, existing(overwrite), nbest.path.as_deref().as_slice())?;
            let mut scored = Ok(());
            let written = write_atomically(&path, |out| {
                scored = scorer.rescore(nbest.open(caller), format, out);
                if scored.is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
            });
            scored.and(written).map(|()| lines)
        })
    }

    fn export(&self, py: Python<'_>, path: PathBuf, overwrite: bool) -> PyResult<()> {
        self.run(py, move |scorer, _| {
            scorer.model().embeddings()?;
            check_output(&path, existing(overwrite), &[])?;
            write_atomically(&path, |out| scorer.model().write_word2vec(out))
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.run(py, |scorer, _| scorer.model().save(path))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let mut bytes = Vec::new();
        let write = |scorer: &frbm::Scorer, _: &_| {
            scorer.model().write(&mut bytes).map(|()| bytes).map_err(frbm::Error::io("<pickle>"))
        };
        Ok(PyBytes::new(py, &self.run(py, write)?))
    }

    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.inner.model().info())?)
    }

    /// As in KenLM, a word model knows `<s>`, though it never predicts it.
    pub fn knows(&self, word: &str) -> bool {
        let model = self.model();
        model.knows(word) || (word == "<s>" && model.knows("</s>"))
    }

    fn vocabulary(&self) -> &[String] {
        self.inner.model().vocabulary().words()
    }

    fn embeddings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let table = self.inner.model().embeddings().map_err(exception)?;
        let rows: Vec<&[f32]> = (0..table.rows()).map(|row| table.row(row)).collect();
        array(py, py.detach(|| rows.concat()))?.reshape([table.rows(), table.cols()])
    }
}
