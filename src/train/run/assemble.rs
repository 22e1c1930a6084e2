//! Builds a run from its settled [`Identity`] and its text.

use frbm_kernels::Isa;

use super::{
    Plan,
    checkpoint::{self, Checkpoint},
    curve::Results,
    files::Files,
    identity::{Identity, Sources},
    memory::Memory,
    rounds::Run,
    start::{Start, text_facts},
    text::RunText,
    validation::{Probe, Rounds, Sample, ValidationText},
};
use crate::{
    Model, Options, Result, limits,
    message::{message, option},
    model::Parameters,
    text::Corpus,
    train::{Trainer, initialize, order::Tokens, settings::Setup, singletons::Singletons},
};

/// The steps between validations, and the sample that they score.
pub(super) fn plan_validation(
    identity: &Identity,
    tokens: usize,
    text: Option<&ValidationText>,
    model: &Model,
) -> (u64, Option<Sample>) {
    let rounds = Rounds::plan(&identity.setup, tokens, identity.is_fine_tuning());
    // Held-out lines are all scored, since no more were held out than validation can afford.
    let most = if identity.sources.held_out.is_some() { usize::MAX } else { rounds.affordable_tokens };
    (rounds.steps, text.map(|text| text.sample(model, most)))
}

/// Builds the run, once it is known to fit in memory and on disk.
pub(super) fn assemble(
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
    limits::check_memory_with_advice("this run", memory.still_needed, advice)?;

    let mut trainer = new_trainer(isa, &identity, text.training, init);
    let model_bytes = size_of::<f32>() * shape.parameters() + trainer.model.vocabulary.file_bytes();
    files.check_space(model_bytes as u64, checkpoint::size(&trainer))?;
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
    let run = Run { isa, trainer, round_steps, validation, held_out, probe, files, identity, results };
    Ok(Start::Ready(run, plan))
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
