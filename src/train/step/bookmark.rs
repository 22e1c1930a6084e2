//! Going back to an earlier step, so that the profiler can time the same steps on different numbers of
//! threads.

use super::{State, Trainer};
use crate::model::Parameters;

/// A place in a run, to go back to.
pub(crate) struct Bookmark {
    parameters: Parameters,
    state: State,
}

impl Trainer {
    pub(crate) fn bookmark(&self) -> Bookmark {
        Bookmark { parameters: self.model.parameters.clone(), state: self.state.clone() }
    }

    /// The steps that follow are those that followed the bookmark, to the bit.
    pub(crate) fn go_back(&mut self, bookmark: &Bookmark) {
        let saved = bookmark.parameters.tensors();
        for ((_, tensor), (_, saved)) in self.model.parameters.tensors_mut().zip(saved) {
            tensor.view_mut().copy_from(saved.view());
        }
        self.state.clone_from(&bookmark.state);
        // The estimator's own copy of the words is now out of date.
        self.changed_words.fill(true);
    }
}
