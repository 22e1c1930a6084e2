//! Starting a run again from where it stopped.
//!
//! 1. Find the earlier run: its checkpoint, or else its finished model.
//! 2. Refuse any option that contradicts it.
//! 3. Read the text as that run did, and refuse it if its checksums differ.
//! 4. Build the run from the checkpoint, or just return the finished model.

use std::path::PathBuf;

use super::{
    Report, Training,
    assemble::{assemble, plan_validation},
    checkpoint::Checkpoint,
    files::Files,
    format_1,
    identity::Identity,
    start::{Start, checksums},
};
use crate::{
    Error, Message, Model, Result,
    error::require,
    message::{message, overwrite, resume},
    train::initialize,
};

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
    /// The earlier run's choices stand, whatever the defaults are now. The options may only repeat them.
    pub(super) fn resume(mut self, init: Option<Model>, files: Files) -> Result<Start> {
        let mut earlier = EarlierRun::find(&files)?;
        self.options = self.options.or(&earlier.identity.asked());
        earlier.refuse(earlier.identity.contradictions(&self.options))?;

        let text = self.read(init.as_ref(), &earlier.identity.setup, Some(&earlier.identity))?;
        let shape = earlier.identity.setup.shape;
        let init = init.map(|model| initialize::continued_parameters(shape, model.parameters));
        let checksums = checksums(&text, init.as_ref());
        earlier.refuse(earlier.identity.sources.checksums.changes(&checksums))?;
        if earlier.identity.sources.began_in_format_1 {
            let unknown_tokens = text.training.counts()[text.training.vocabulary.unknown() as usize];
            format_1::correct_settings(&mut earlier.identity, text.training.tokens.len(), unknown_tokens);
        }
        match earlier.state {
            EarlierState::Unfinished(checkpoint) => {
                assemble(self.isa, earlier.identity, text, init, files, Some(*checkpoint))
            }
            EarlierState::Finished(model) => {
                let tokens = text.training.tokens.len();
                let (_, validation) =
                    plan_validation(&earlier.identity, tokens, text.validation.as_ref(), &model);
                let perplexity = validation.map(|sample| sample.perplexity(self.isa, &model));
                Ok(Start::Finished(*model, Report::without_training(perplexity)))
            }
        }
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

    /// Fails if there are any `differences` between this run and the one that is asked for.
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
