//! The native half of each method of `frbm.Model`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use frbm::{Boundaries, Existing, Isa, Model, Normalizer, Scored, check_output, write_atomically};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::{
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyBytes, PyDict},
};
use pythonize::pythonize;

use crate::{
    call::{self, OnStop},
    convert::{Named, array},
    exception::exception,
    keywords,
    lines::Lines,
    loaded::Scorer,
    pool::Threads,
    setup::Setup,
    source::Source,
};

/// The text that `score_batch` reads at a time. After Ctrl-C a batch still has to finish, so the slow
/// normaliser's is smaller.
const EXACT_BATCH_BYTES: usize = 1 << 19;
const FITTED_BATCH_BYTES: usize = 1 << 22;

#[derive(FromPyObject)]
enum ModelFile {
    Content(PyBackedBytes),
    Path(PathBuf),
}

/// [`write_atomically`] for a job with errors of its own, which leave the file as it was.
fn write_or_leave(path: &Path, job: impl FnOnce(&mut dyn Write) -> frbm::Result<()>) -> frbm::Result<()> {
    let mut outcome = Ok(());
    let written = write_atomically(path, |out| {
        outcome = job(out);
        if outcome.is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
    });
    outcome.and(written)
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
        let input = held_out.name();
        let (mixed, weight) = self.run(py, move |original, caller| {
            let mut scorer = setup.scorer(original.model().clone(), isa, caller)?;
            let weight = scorer.fit_mix_weight(held_out.open(caller))?;
            Ok((Self::wrap(scorer, threads, isa), weight))
        })?;
        mixed.judge_input(py, &input)?;
        Ok((mixed, weight))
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
            Normalizer::Fitted => FITTED_BATCH_BYTES,
            _ => EXACT_BATCH_BYTES,
        };
        let mut sentences = sentences.try_iter()?;
        let mut scores = Vec::new();
        self.reading(py, "the batch", || {
            loop {
                // A quick batch ends before `run` has looked for Ctrl-C.
                py.check_signals()?;
                let lines = Lines::take(&mut sentences, eos, batch_bytes)?;
                if lines.is_empty() {
                    return Ok(());
                }
                let totals = self.run(py, move |scorer, _| {
                    scorer.independent_stream(Boundaries { bos, eos }).totals(&lines.to_vec())
                })?;
                scores.extend(totals.iter().map(|line| line.log10));
            }
        })?;
        array(py, scores)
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
                frbm::Error::Memory(format!("the features of {tokens} tokens do not fit in memory").into())
            })?;
            features.for_each_block(|block, _| {
                for row in 0..block.rows() {
                    values.extend_from_slice(block.row(row));
                }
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
        let evaluation = self.reading(py, &text.name(), || {
            self.run(py, |scorer, caller| scorer.evaluate(text.open(caller)))
        })?;
        Ok(pythonize(py, &evaluation)?)
    }

    fn predict(&self, py: Python<'_>, context: String, count: usize) -> PyResult<Vec<(String, f64)>> {
        let predictions = self
            .reading(py, "the context", || self.run(py, move |scorer, _| scorer.predict(&context, count)))?;
        Ok(predictions.into_iter().map(|next| (next.word, next.probability)).collect())
    }

    fn unnormalized_log10(&self, py: Python<'_>, context: String, words: Vec<String>) -> PyResult<Vec<f64>> {
        self.run(py, move |scorer, _| scorer.unnormalized_log10(&context, &words))
    }

    fn generate(&self, py: Python<'_>, generation: &Bound<'_, PyDict>) -> PyResult<String> {
        let generation = keywords::read_struct(generation)?;
        self.reading(py, "the prompt", || {
            self.run(py, move |scorer, caller| scorer.generate_observed(&generation, |_| caller.go_on()))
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
        format: Bound<'_, PyAny>,
        output: Option<PathBuf>,
        overwrite: bool,
    ) -> PyResult<Vec<u8>> {
        let format = keywords::read("format", format)?;
        self.reading(py, &nbest.name(), || {
            self.run(py, move |scorer, caller| {
                let mut lines = Vec::new();
                match output {
                    None => scorer.rescore(nbest.open(caller), format, &mut lines)?,
                    Some(path) => {
                        check_output(
                            &path,
                            Existing::from_overwrite(overwrite),
                            nbest.path.as_deref().as_slice(),
                        )?;
                        write_or_leave(&path, |out| scorer.rescore(nbest.open(caller), format, out))?;
                    }
                }
                Ok(lines)
            })
        })
    }

    fn export(&self, py: Python<'_>, path: PathBuf, overwrite: bool) -> PyResult<()> {
        self.run(py, move |scorer, _| {
            // A model without embeddings is refused before any file is touched.
            scorer.model().embeddings()?;
            check_output(&path, Existing::from_overwrite(overwrite), &[])?;
            write_atomically(&path, |out| scorer.model().write_word2vec(out))
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.run(py, |scorer, _| scorer.model().save(path))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = self.run(py, |scorer, _| {
            let mut bytes = Vec::new();
            scorer.model().write(&mut bytes).map_err(frbm::Error::io("<pickle>"))?;
            Ok(bytes)
        })?;
        Ok(PyBytes::new(py, &bytes))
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
