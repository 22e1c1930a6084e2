//! One word at a time. A decoder tries many words after one history, so the last history's normaliser is
//! kept, and each further word costs only its own score.

use std::cell::RefCell;

use super::{Fitted, Outputs, Shared, fit_of, tile::Buffers};
use crate::{
    Model, Result,
    score::{Engine, History, Owner},
};

thread_local! {
    static LAST: RefCell<Last> = RefCell::default();
}

/// What this thread scored last.
#[derive(Default)]
struct Last {
    owner: Option<Owner>,
    history: History,
    buffers: Buffers,
}

impl Fitted {
    /// [`score`](Self::score) for one word, after a history whose stand-ins are prepared. `owner` must differ
    /// for each [`Fitted`].
    pub(in crate::score) fn score_next(
        &self,
        engine: &Engine,
        model: &Model,
        owner: Owner,
        history: &mut History,
        word: u32,
    ) -> Result<f64> {
        let shared = Shared { network: engine.network(model), fit: fit_of(model), fitted: self };
        LAST.with_borrow_mut(|last| {
            if last.owner == Some(owner) && last.history == *history {
                return last.buffers.score_another(shared, history, word);
            }
            // Until this call succeeds, the buffers belong to no history.
            last.owner = None;
            last.history.context.clone_from(&history.context);
            last.history.state.clone_from(&history.state);
            let mut score = [0.0];
            last.buffers.score(
                shared,
                history,
                &[word.into()],
                Outputs { scores: &mut score, drives: None },
            )?;
            last.owner = Some(owner);
            Ok(score[0])
        })
    }
}
