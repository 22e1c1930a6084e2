//! A whole run: from text to a saved model.

mod crew;
mod rounds;

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use frbm_kernels::Isa;
use serde_json::json;

use self::rounds::{Files, Run};
use super::{
    Event, Options, Plan, Report, Trainer,
    batch::Order,
    checkpoint::{self, Identity},
    cost,
    validation::{Sample, held_out_size, plan_rounds},
};
use crate::{
    Alphabet, Encoding, Error, Existing, Model, Result, Text, Vocabulary, check_output,
    error::require,
    limits,
    output::is_stream,
    score::Engine,
    text::{Corpus, VocabularyRule},
};

const DEFAULT_MAX_VOCAB: usize = 1_000_000;
/// The training tokens on which divergence is judged.
const PROBE_TOKENS: usize = 500;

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
    /// Where the best model is kept. Until the run ends, a checkpoint lies beside it.
    pub output: Option<PathBuf>,
    /// What to do if the output or its checkpoint is there already.
    pub existing: Existing,
    /// The encoding of the vocabulary file.
    pub encoding: Encoding,
    /// The instruction level. Runs at different levels round differently.
    pub isa: Isa,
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
    /// [`Error::Interrupted`].
    pub fn run(
        self,
        mut observe: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<(Model, Report)> {
        // On a thread of the pool, a step's joins need not wake the caller.
        rayon::scope(|_| {
            let (run, plan) = self.prepare()?;
            run.finish(&plan, &mut observe)
        })
    }

    /// Finds every fault that needs no text.
    fn check(&self, init: Option<&Model>) -> Result<Files> {
        require!(!self.texts.is_empty(), "there is no text to train on");
        require!(self.valid.is_none() || !self.options.no_valid, "--valid contradicts --no-valid");
        let inputs = self.inputs();
        require!(
            inputs.iter().filter(|&&path| path == Path::new("-")).count() < 2,
            "standard input can be read only once"
        );
        self.options.resolve(init, 1, init.map_or(2, |model| model.shape.words))?;

        let checkpoint = self.output.as_deref().filter(|model| !is_stream(model)).map(Self::checkpoint_path);
        let resumable = checkpoint.as_deref().filter(|path| path.exists());
        match (self.existing, resumable) {
            (Existing::Refuse, Some(path)) => {
                let advice = "pass --resume to carry on, or --overwrite to start again";
                return Err(Error::Invalid(format!("{}: holds an unfinished run; {advice}", path.display())));
            }
            (Existing::Resume, None) => {
                let name = checkpoint.map_or("the checkpoint".into(), |path| path.display().to_string());
                return Err(Error::Invalid(format!(
                    "{name}: does not exist, so there is no unfinished run to resume"
                )));
            }
            _ => {}
        }
        self.output
            .iter()
            .chain(&checkpoint)
            .try_for_each(|path| check_output(path, self.existing, &inputs))?;
        Ok(Files { model: self.output.clone(), checkpoint })
    }

    /// The training text, and the validation text if there is to be any.
    fn read(&mut self, init: Option<&Model>) -> Result<(Corpus, Option<Corpus>)> {
        let (options, settings) = (&self.options, self.options.text_settings(init));
        let rule = match (init, &options.vocab) {
            (Some(model), _) => VocabularyRule::Given(model.vocabulary.clone()),
            (None, Some(path)) => {
                VocabularyRule::Given(Vocabulary::read(Text::open(path)?.encoding(self.encoding), settings)?)
            }
            _ if settings.alphabet == Some(Alphabet::Jayrnn) => VocabularyRule::Given(Vocabulary::jayrnn()?),
            _ => VocabularyRule::Frequent {
                most: options.max_vocab.unwrap_or(DEFAULT_MAX_VOCAB),
                min_count: options.min_count.unwrap_or(1),
            },
        };
        let mut corpus = Corpus::read(&mut self.texts, settings, rule)?;
        let (shape, resolved) =
            options.resolve(init, corpus.tokens.len(), corpus.vocabulary.words().len())?;
        let valid = match self.valid.take() {
            Some(text) => {
                Engine::check(shape)?;
                Some(Corpus::read(&mut [text], settings, VocabularyRule::Given(corpus.vocabulary.clone()))?)
            }
            // The character RBM's CD does not aim at the next character's probability.
            None if options.no_valid || resolved.is_joint(shape.kind) => None,
            None => held_out_size(corpus.tokens.len())
                .map(|size| Corpus { tokens: corpus.hold_out(size), vocabulary: corpus.vocabulary.clone() }),
        };
        Ok((corpus, valid))
    }

    fn prepare(mut self) -> Result<(Run, Plan)> {
        let init = self.options.init.as_ref().map(Model::load).transpose()?;
        let files = self.check(init.as_ref())?;
        let (corpus, valid) = self.read(init.as_ref())?;
        let (tokens, counts) = (corpus.tokens.len(), corpus.counts());
        let (shape, settings) = self.options.resolve(init.as_ref(), tokens, counts.len())?;
        let needed = cost::training_memory(shape, &settings, &Order::new(shape, &settings, tokens));
        limits::check_memory(
            "this run",
            needed,
            "try a smaller --max-vocab, --features, --hidden or --batch",
        )?;

        let probe = (!settings.is_joint(shape.kind)).then(|| Sample::new(&corpus, PROBE_TOKENS));
        let mut trainer = Trainer::new(self.isa, corpus, &self.options, init)?;
        let identity = identity(&trainer, valid.as_ref(), self.options.init.is_some());
        let (round_steps, affordable) = plan_rounds(&trainer);
        let validation = valid.map(|valid| Sample::new(&valid, affordable));
        let record = match &files.checkpoint {
            Some(path) if self.existing == Existing::Resume => {
                checkpoint::restore(path, &identity, &mut trainer)?
            }
            _ => Default::default(),
        };
        let plan = Plan {
            tokens: tokens as u64,
            oovs: counts[trainer.model.vocabulary.unknown() as usize],
            validation_tokens: validation.as_ref().map_or(0, |sample| sample.0.len() as u64),
            memory_bytes: needed + 4 * tokens as u64 + 130 * counts.len() as u64,
            shape,
            settings,
            first_step: trainer.state.step,
            steps: trainer.state.schedule.end(),
        };
        let probe = probe.map(|sample| (sample.failing_perplexity(&counts), sample));
        Ok((Run { isa: self.isa, trainer, round_steps, validation, probe, files, identity, record }, plan))
    }
}

fn identity(trainer: &Trainer, valid: Option<&Corpus>, has_init: bool) -> Identity {
    let Trainer { model, settings, tokens, .. } = trainer;
    let checksum = |tokens: &[u32]| crc32fast::hash(bytemuck::cast_slice(tokens));
    let init = has_init.then(|| {
        let mut hasher = crc32fast::Hasher::new();
        for tensor in model.parameters.tensors() {
            (0..tensor.rows()).for_each(|row| hasher.update(bytemuck::cast_slice(tensor.row(row))));
        }
        hasher.finalize()
    });
    let inputs = json!({
        "continuous": model.continuous,
        "the training text": checksum(tokens),
        "the validation text": valid.map(|valid| checksum(&valid.tokens)),
        "the vocabulary": crc32fast::hash(model.vocabulary.words().join("\n").as_bytes()),
        "the --init model": init,
    });
    let parts = [json!(settings), json!(model.shape), json!(model.text), inputs];
    let mut identity: Identity =
        parts.iter().filter_map(|part| part.as_object().cloned()).flatten().collect();
    // Only CD on characters reads it, and a word model's run has no flag with which to match an old default.
    if !settings.is_joint(model.shape.kind) {
        identity.shift_remove("rao_blackwell");
    }
    identity
}
