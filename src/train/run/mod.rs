//! A whole run: from text to a saved model.
//!
//! [`start`] claims the [`files`], reads the [`text`] and builds the trainer, from a [`checkpoint`] if the
//! run's [`identity`] is the same. [`rounds`] then takes steps, with [`validation`] and saving between them.

mod checkpoint;
pub(super) mod cost;
mod curve;
mod events;
mod files;
mod format_1;
mod hold_out;
mod identity;
mod memory;
mod rounds;
mod start;
mod text;
mod validation;

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

pub use events::{CurvePoint, Event, Plan, Progress, Report};
use frbm_kernels::Isa;
use start::Start;
pub(crate) use start::bare_trainer;

use crate::{Encoding, Existing, Model, Options, Result, Text, parallel::on_usable_threads};

/// Trains a model, holding out some of the text for validation.
pub fn train(texts: impl IntoIterator<Item = Text>, options: Options) -> Result<Model> {
    let training = Training { texts: texts.into_iter().collect(), options, ..Training::default() };
    Ok(training.run(|_| ControlFlow::Continue(()))?.0)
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
        texts
            .chain([&self.options.vocab, &self.options.init].into_iter().filter_map(Option::as_deref))
            .collect()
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
