//! Says on standard error, once, that much of an input is unknown to the model.

use super::note;
use crate::{Interface, Scorer};

pub struct UnknownNote {
    input: String,
    is_said: bool,
}

impl UnknownNote {
    pub fn watch(scorer: &mut Scorer, input: &str) -> Self {
        scorer.count_unknown_words();
        Self { input: input.to_string(), is_said: false }
    }

    /// A pipe may stay open for days, so the note comes as soon as there are words enough to judge by.
    pub fn on_the_way(&mut self, scorer: &Scorer) {
        self.say(scorer, 1000);
    }

    pub fn at_the_end(&mut self, scorer: &Scorer) {
        self.say(scorer, 1);
    }

    fn say(&mut self, scorer: &Scorer, least_words: u64) {
        if !self.is_said
            && let Some(text) = scorer.unknown_words_note(least_words)
        {
            note(format_args!("note: {}: {}", self.input, text.worded(Interface::CommandLine)));
            self.is_said = true;
        }
    }
}
