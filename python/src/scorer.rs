//! A loaded model. It never changes, so threads and forked processes share it without a lock.

use std::{io, ops::ControlFlow, path::PathBuf, sync::Arc};

use frbm::{Boundaries, Existing, Isa, Model, Ngram, Scored, check_output, write_atomically};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::{prelude::*, pybacked::PyBackedBytes, types::PyBytes};
use pythonize::pythonize;

use crate::{
    call::{self, Caller, OnStop},
    convert::{Named, exception, from_json},
    pool::Threads,
    source::Source,
};

#[pyclass(frozen, module = "frbm._native")]
pub struct Scorer {
    inner: Arc<frbm::Scorer>,
    threads: Threads,
    isa: Isa,
}

#[derive(FromPyObject)]
enum ModelFile {
    Content(PyBackedBytes),
    Path(PathBuf),
}

impl Scorer {
    pub fn wrap(scorer: frbm::Scorer, threads: Threads, isa: Isa) -> Self {
        Self { inner: Arc::new(scorer), threads, isa }
    }

    pub fn model(&self) -> &Model {
        self.inner.model()
    }

    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&frbm::Scorer, &Caller) -> frbm::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let scorer = Arc::clone(&self.inner);
        call::run(py, self.threads, OnStop::Leave, move |caller| job(&scorer, caller))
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
        unknown: &str,
        mix: Option<(Source, f64)>,
    ) -> PyResult<Self> {
        let unknown = from_json(unknown)?;
        call::run(py, threads, OnStop::Leave, move |caller| {
            let model = match file {
                ModelFile::Content(bytes) => Model::from_bytes("<pickle>", &bytes),
                ModelFile::Path(path) => Model::load(path),
            };
            let mut scorer = frbm::Scorer::try_with_isa(model?, isa.0)?;
            scorer.set_unknown(unknown);
            if let Some((arpa, weight)) = mix {
                scorer.mix(Ngram::read_arpa(arpa.open(caller))?, weight)?;
            }
            Ok(Self::wrap(scorer, threads, isa.0))
        })
    }

    /// A copy that is mixed with `arpa` at the weight that best predicts `held_out`, and that weight.
    fn fitted(&self, py: Python<'_>, arpa: Source, held_out: Source) -> PyResult<(Self, f64)> {
        let Self { threads, isa, .. } = *self;
        self.run(py, move |original, caller| {
            let mut scorer = frbm::Scorer::with_isa(original.model().clone(), isa);
            scorer.set_unknown(original.unknown());
            scorer.mix(Ngram::read_arpa(arpa.open(caller))?, 0.5)?;
            let weight = scorer.fit_mix_weight(held_out.open(caller))?;
            Ok((Self::wrap(scorer, threads, isa), weight))
        })
    }

    fn score(&self, py: Python<'_>, lines: Vec<String>, bos: bool, eos: bool) -> PyResult<Vec<f64>> {
        self.run(py, move |scorer, _| {
            let totals = scorer.independent_stream(Boundaries { bos, eos }).totals(&lines)?;
            Ok(totals.iter().map(|line| line.log10).collect())
        })
    }

    fn token_scores(&self, py: Python<'_>, line: String, bos: bool, eos: bool) -> PyResult<Vec<(f64, bool)>> {
        self.run(py, move |scorer, _| {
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

    fn perplexity(&self, py: Python<'_>, line: String) -> PyResult<f64> {
        self.run(py, move |scorer, _| {
            Ok(scorer.independent_stream(Boundaries::SENTENCE).totals(&[line])?[0].perplexity())
        })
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

    fn knows(&self, word: &str) -> bool {
        self.inner.model().knows(word)
    }

    fn vocabulary(&self) -> &[String] {
        self.inner.model().vocabulary().words()
    }

    fn embeddings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f32>>> {
        // Left to rust-numpy, an import that fails or is interrupted would panic.
        py.import("numpy")?;
        let table = self.inner.model().embeddings().map_err(exception)?;
        let rows: Vec<&[f32]> = (0..table.rows()).map(|row| table.row(row)).collect();
        PyArray1::from_vec(py, py.detach(|| rows.concat())).reshape([table.rows(), table.cols()])
    }
}
