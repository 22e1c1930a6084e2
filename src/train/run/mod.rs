//! A whole run: from text to a saved model.
//!
//! 1. [`start`] claims the [`files`], reads the [`text`], and settles the run's [`identity`]. To [`resume`] a
//!    run, it takes that from the [`checkpoint`].
//! 2. [`assemble`] checks the [`memory`] and builds the trainer.
//! 3. [`rounds`] takes the steps, with [`validation`] and [`saving`] between them.
//! 4. [`ending`] fits the normaliser and writes the model.

mod assemble;
mod checkpoint;
pub(super) mod cost;
mod coverage;
mod curve;
mod ending;
mod events;
mod files;
mod format_1;
mod hold_out;
mod identity;
mod memory;
mod resume;
mod rounds;
mod saving;
mod start;
mod text;
mod validation;

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

pub(crate) use assemble::bare_trainer;
pub use events::{CurvePoint, Event, Plan, Progress, Report};
use frbm_kernels::Isa;
use start::Start;

use crate::{Encoding, Existing, Model, Options, Result, Text, parallel::on_usable_threads};

/// Trains a model, holding out some of the text for validation.
pub fn train(texts: impl IntoIterator<Item = Text>, options: Options) -> Result<Model> {
    let training = Training { texts: texts.into_iter().collect(), options, ..Training::default() };
    let (model, _) = training.run(|_| ControlFlow::Continue(()))?;
    Ok(model)
}

/// A training run.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use frbm::{Event, Options, Text, Training};
///
/// let training = Training {
///     texts: vec![Text::from("a b c\n".repeat(200))],
///     valid: Some(Text::from("a b c")),
///     options: Options { hidden: Some(8), ..Options::default() },
///     ..Training::default()
/// };
/// let (_model, report) = training.run(|event| {
///     if let Event::Round(point) = event {
///         println!("epoch {}: {:?}", point.epoch, point.validation_perplexity);
///     }
///     ControlFlow::Continue(())
/// })?;
/// assert!(report.validation_perplexity.unwrap() < 1.5);
/// # Ok::<(), frbm::Error>(())
/// ```
#[derive(Default)]
pub struct Training {
    /// The training text.
    pub texts: Vec<Text>,
    /// The validation text. Without it, a slice of the training text is held out.
    pub valid: Option<Text>,
    /// The choices.
    pub options: Options,
    /// A model to start from, as `options.init` names one in a file.
    pub init: Option<Model>,
    /// Where the best model is kept. Until the run ends, a checkpoint lies beside it.
    pub output: Option<PathBuf>,
    /// What to do if the output or its checkpoint is there already.
    pub existing: Existing,
    /// The encoding of the vocabulary file.
    pub encoding: Encoding,
    /// The instruction level. Runs at different levels round differently.
    pub isa: Isa,
    #[doc(hidden)]
    pub _more: crate::MoreFields,
}

impl Training {
    /// The checkpoint that goes with a model file.
    pub fn checkpoint_path(model: &Path) -> PathBuf {
        let mut path = model.as_os_str().to_owned();
        path.push(".checkpoint");
        path.into()
    }

    /// The files that it reads.
    pub fn inputs(&self) -> Vec<&Path> {
        let texts = self.texts.iter().chain(&self.valid).filter_map(Text::path);
        let others = [&self.options.vocab, &self.options.init].into_iter().filter_map(Option::as_deref);
        texts.chain(others).collect()
    }

    /// Trains, and returns the best model. If `observe` breaks, it writes a checkpoint and returns
    /// [`Error::Interrupted`](crate::Error::Interrupted). Resuming a run that has finished returns its
    /// model, with no event.
    pub fn run(
        self,
        mut observe: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<(Model, Report)> {
        on_usable_threads(|| match self.start()? {
            Start::Ready(run, plan) => run.finish(&plan, &mut observe),
            Start::Finished(model, report) => Ok((model, report)),
        })
    }
}
