//! From a user's [`Training`] to a run that is ready for its first step.
//!
//! 1. Check the inputs and the options, and claim the output files, so that a mistake costs no time.
//! 2. Read the text.
//! 3. Complete the options, now that the text's size is known.
//! 4. [Assemble](assemble) the run.

use std::path::Path;

use super::{
    Plan, Report, Training,
    assemble::assemble,
    files::Files,
    identity::{Checksums, Identity, Sources},
    rounds::Run,
    text::{Reader, RunText},
};
use crate::{
    Error, Existing, Model, Options, Result,
    error::require,
    message::{message, option, switch},
    model::Parameters,
    score::Engine,
    text::Corpus,
    train::{
        initialize,
        settings::{Setup, TextFacts},
        singletons,
    },
};

#[expect(clippy::large_enum_variant, reason = "there is one a run")]
pub(super) enum Start {
    Ready(Run, Plan),
    /// The run that was to be resumed has ended already.
    Finished(Model, Report),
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

    /// Reads the texts. Of `setup` it uses only what does not depend on them, so that may be a provisional
    /// one.
    pub(super) fn read(
        &mut self,
        init: Option<&Model>,
        setup: &Setup,
        earlier: Option<&Identity>,
    ) -> Result<RunText> {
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

pub(super) fn text_facts(corpus: &Corpus, options: &Options, validates: bool) -> TextFacts {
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

pub(super) fn checksums(text: &RunText, init: Option<&Parameters>) -> Checksums {
    Checksums::new(&text.training, text.validation.as_ref().map(|valid| &valid.corpus), init)
}
