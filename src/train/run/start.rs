//! All that comes before a run's first step.

use std::path::{Path, PathBuf};

use frbm_kernels::Isa;

use super::{
    Plan, Report, Training,
    checkpoint::{self, Checkpoint},
    curve::Results,
    files::Files,
    format_1,
    identity::{Checksums, Identity, Sources},
    memory::Memory,
    rounds::Run,
    text::{Reader, RunText},
    validation::{Probe, Rounds, Sample, ValidationText},
};
use crate::{
    Error, Existing, Message, Model, Options, Result,
    error::require,
    limits,
    message::{message, option, overwrite, resume, switch},
    model::Parameters,
    score::Engine,
    text::Corpus,
    train::{
        Trainer, initialize,
        order::Tokens,
        settings::{Setup, TextFacts},
        singletons::{self, Singletons},
    },
};

#[expect(clippy::large_enum_variant, reason = "there is one a run")]
pub(super) enum Start {
    Ready(Run, Plan),
    /// The run that was to be resumed has ended already.
    Finished(Model, Report),
}

/// The run that is to be resumed.
struct EarlierRun {
    /// The file that tells of it.
    path: PathBuf,
    identity: Identity,
    state: EarlierState,
}

enum EarlierState {
    Unfinished(Box<Checkpoint>),
    Finished(Box<Model>),
}

impl Training {
    pub(super) fn start(mut self) -> Result<Start> {
        self.check_inputs()?;
        self.options.settle_epochs()?;
        let init = self.take_init()?;
        let files = Files::claim(self.output.as_deref(), self.existing, &self.inputs())?;
        if self.existing == Existing::Resume {
            return self.resume(init, files);
        }

        let expected = self.options.check(init.as_ref())?;
        let text = self.read(init.as_ref(), &expected, None)?;
        let facts = text_facts(&text.training, &self.options, text.validation.is_some());
        let setup = self.options.resolve(init.as_ref(), &facts)?;
        let init = init.map(|model| initialize::continued_parameters(setup.shape, model.parameters));
        let checksums = checksums(&text, init.as_ref());
        let sources = Sources { checksums, held_out: text.held_out, ..Sources::default() };
        let mut identity = Identity { setup, sources };
        identity.note_asked(&self.options);
        assemble(self.isa, identity, text, init, files, None)
    }

    /// The earlier run's choices stand, whatever the defaults are now. The options may only repeat them.
    fn resume(mut self, init: Option<Model>, files: Files) -> Result<Start> {
        let mut earlier = EarlierRun::find(&files)?;
        self.options = self.options.or(&earlier.identity.asked());
        earlier.refuse(earlier.identity.contradictions(&self.options))?;

        let text = self.read(init.as_ref(), &earlier.identity.setup, Some(&earlier.identity))?;
        let shape = earlier.identity.setup.shape;
        let init = init.map(|model| initialize::continued_parameters(shape, model.parameters));
        earlier.refuse(earlier.identity.sources.checksums.changes(&checksums(&text, init.as_ref())))?;
        if earlier.identity.sources.began_in_format_1 {
            let unknown_tokens = text.training.counts()[text.training.vocabulary.unknown() as usize];
            format_1::correct_settings(&mut earlier.identity, text.training.tokens.len(), unknown_tokens);
        }
        match earlier.state {
            EarlierState::Unfinished(checkpoint) => {
                assemble(self.isa, earlier.identity, text, init, files, Some(*checkpoint))
            }
            EarlierState::Finished(model) => {
                let (_, validation) = plan_validation(
                    &earlier.identity,
                    text.training.tokens.len(),
                    text.validation.as_ref(),
                    &model,
                );
                let perplexity = validation.map(|sample| sample.perplexity(self.isa, &model));
                Ok(Start::Finished(*model, Report::without_training(perplexity)))
            }
        }
    }

    fn check_inputs(&self) -> Result<()> {
        require!(!self.texts.is_empty(), "there is no text to train on");
        if self.valid.is_some() && self.options.no_valid {
            let cause = message!("{} contradicts {}", option("valid"), switch("no_valid"));
            return Err(Error::conflict("no_valid", cause));
        }
        let standard_inputs = self.inputs().into_iter().filter(|&path| path == Path::new("-")).count();
        require!(standard_inputs < 2, "standard input can be read only once");
        Ok(())
    }

    fn take_init(&mut self) -> Result<Option<Model>> {
        let Some(path) = &self.options.init else { return Ok(self.init.take()) };
        require!(self.init.is_none(), "give the model to start from as a file or in memory, not both");
        Model::load(path).map(Some)
    }

    /// `setup` need only be right in what does not depend on the text.
    fn read(&mut self, init: Option<&Model>, setup: &Setup, earlier: Option<&Identity>) -> Result<RunText> {
        if self.valid.is_some() {
            Engine::check(setup.shape)?;
        }
        let reader = Reader {
            options: &self.options,
            init,
            earlier,
            encoding: self.encoding,
            settings: setup.text,
            takes_text_whole: setup.settings.learns_whole_layer(setup.shape.kind),
        };
        reader.read(std::mem::take(&mut self.texts), self.valid.take())
    }
}

impl EarlierRun {
    fn find(files: &Files) -> Result<Self> {
        let (Some(model_path), Some(checkpoint_path)) = (&files.model, &files.checkpoint) else {
            let cause = message!("{} needs an output file, beside which its checkpoint lies", resume());
            return Err(Error::conflict("existing", cause));
        };
        if checkpoint_path.exists() {
            let checkpoint = Checkpoint::open(checkpoint_path)?;
            let identity = checkpoint.header.identity.clone();
            let state = EarlierState::Unfinished(Box::new(checkpoint));
            return Ok(Self { path: checkpoint_path.clone(), identity, state });
        }
        let missing = format!("{}: does not exist, so there is no run to resume", checkpoint_path.display());
        require!(model_path.exists(), "{missing}");
        let model = Model::load(model_path)?;
        let Some(identity) = Identity::of_finished(&model) else {
            let model = model_path.display();
            let cause = message!(
                "{missing}, and {model} does not say that its run finished; pass {} to start again",
                overwrite()
            );
            return Err(Error::conflict("existing", cause));
        };
        Ok(Self { path: model_path.clone(), identity, state: EarlierState::Finished(Box::new(model)) })
    }

    fn refuse(&self, differences: Vec<Message>) -> Result<()> {
        if differences.is_empty() {
            return Ok(());
        }
        let refusal = match self.state {
            EarlierState::Unfinished(_) => "cannot resume, because",
            EarlierState::Finished(_) => "is the model of another run, since",
        };
        let differences = Message::join(&differences, ", and ");
        Err(Error::content(self.path.display(), message!("{refusal} {}", differences)))
    }
}

fn text_facts(corpus: &Corpus, options: &Options, validates: bool) -> TextFacts {
    let singleton_need = match options.vocab {
        Some(_) => singletons::need_under_given_vocabulary(&corpus.counts(), corpus.vocabulary.unknown()),
        None => 1.0,
    };
    TextFacts {
        tokens: corpus.tokens.len(),
        words: corpus.vocabulary.words().len(),
        singleton_need,
        validates,
    }
}

fn checksums(text: &RunText, init: Option<&Parameters>) -> Checksums {
    Checksums::new(&text.training, text.validation.as_ref().map(|valid| &valid.corpus), init)
}

/// The steps between validations, and the sample that they score.
fn plan_validation(
    identity: &Identity,
    tokens: usize,
    text: Option<&ValidationText>,
    model: &Model,
) -> (u64, Option<Sample>) {
    let rounds = Rounds::plan(&identity.setup, tokens, identity.is_fine_tuning());
    // No more was held out than can be afforded.
    let most = if identity.sources.held_out.is_some() { usize::MAX } else { rounds.affordable_tokens };
    (rounds.steps, text.map(|text| text.sample(model, most)))
}

/// Builds the run, once it is known to fit in memory and on disk.
fn assemble(
    isa: Isa,
    identity: Identity,
    text: RunText,
    init: Option<Parameters>,
    files: Files,
    checkpoint: Option<Checkpoint>,
) -> Result<Start> {
    let Setup { shape, ref settings, .. } = identity.setup;
    let tokens = text.training.tokens.len();
    let counts = text.training.counts();
    let memory = Memory::of_run(&identity, &text, &counts);
    let advice = message!(
        "try a smaller {}, {}, {} or {}",
        option("max_vocab"),
        option("features"),
        option("hidden"),
        option("batch")
    );
    limits::check_memory("this run", memory.still_needed, advice)?;

    let mut trainer = new_trainer(isa, &identity, text.training, init);
    let vocabulary_bytes: usize = trainer.model.vocabulary.words().iter().map(|word| word.len() + 1).sum();
    files.check_space((4 * shape.parameters() + vocabulary_bytes) as u64, checkpoint::size(&trainer))?;
    let probe = (!settings.learns_whole_layer(shape.kind))
        .then(|| Probe::new(isa, &trainer.model, &trainer.tokens.ids, &counts, identity.is_fine_tuning()));
    let results = match checkpoint {
        Some(checkpoint) => checkpoint.restore(&mut trainer)?,
        None => Results::default(),
    };

    let model = &trainer.model;
    let (round_steps, validation) = plan_validation(&identity, tokens, text.validation.as_ref(), model);
    let plan = Plan {
        tokens: tokens as u64,
        oovs: counts[model.vocabulary.unknown() as usize],
        repeated_tokens: text.repeated_tokens as u64,
        validation_tokens: validation.as_ref().map_or(0, |sample| sample.tokens.len() as u64),
        validation_oovs: validation.as_ref().map_or(0, |sample| sample.unknown_tokens(model) as u64),
        memory_bytes: memory.peak,
        shape,
        settings: settings.clone(),
        first_step: trainer.state.step,
        steps: trainer.state.schedule.end(),
        earlier_curve: results.curve.points.clone(),
    };
    let held_out = text.validation.map(|valid| valid.corpus.tokens);
    Ok(Start::Ready(
        Run { isa, trainer, round_steps, validation, held_out, probe, files, identity, results },
        plan,
    ))
}

/// A trainer at step 0, with `init`'s parameters or random ones.
fn new_trainer(isa: Isa, identity: &Identity, corpus: Corpus, init: Option<Parameters>) -> Trainer {
    let Setup { shape, continuous, text, settings } = identity.setup.clone();
    let mut counts = corpus.counts();
    let Corpus { vocabulary, tokens } = corpus;
    let trained_words = match &init {
        // Format 1 hid any word that the new text has once.
        _ if identity.sources.began_in_format_1 => 0,
        Some(parameters) => parameters.words.as_ref().map_or(shape.words, |words| words.bias.cols()),
        None => 0,
    };
    let singletons =
        Singletons::new(&mut counts, vocabulary.unknown(), settings.singleton_dropout, trained_words);
    let parameters = match init {
        Some(mut parameters) => {
            initialize::add_words(&mut parameters, shape, vocabulary.unknown(), &counts);
            parameters
        }
        None => initialize::random_parameters(shape, &settings, &counts),
    };
    let training = serde_json::to_value(&settings).ok();
    let model = Model { shape, continuous, text, vocabulary, parameters, training, fits: Default::default() };
    Trainer::new(isa, model, settings, Tokens { ids: tokens, singletons }, &counts)
}

/// A trainer with no run around it, for benchmarks and tests.
pub(crate) fn bare_trainer(
    isa: Isa,
    corpus: Corpus,
    options: &Options,
    init: Option<Model>,
) -> Result<Trainer> {
    let mut options = options.clone();
    options.settle_epochs()?;
    let setup = options.resolve(init.as_ref(), &text_facts(&corpus, &options, false))?;
    let init = init.map(|model| initialize::continued_parameters(setup.shape, model.parameters));
    Ok(new_trainer(isa, &Identity { setup, sources: Sources::default() }, corpus, init))
}
