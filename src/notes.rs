//! What a user should be told about a run that is no error. The program prints these, and Python warns.

use crate::{
    Message, Plan, Report,
    message::{message, option},
};

impl Plan {
    /// What a user would not expect of this run on `threads` threads: idle ones, or text that is left out.
    pub fn notes(&self, threads: usize) -> Vec<Message> {
        let copies = self.repeated_tokens;
        let repeats = (copies > 0).then(|| {
            message!("the text is heavily repeated: {copies} tokens that copy earlier lines are left out")
        });
        repeats.into_iter().chain(self.idle_threads_note(threads)).collect()
    }
}

impl Report {
    /// What to say if the run's model is not a newly trained one.
    pub fn note(&self) -> Option<Message> {
        let Some(first) = self.curve.first() else {
            return Some(message!("the run has finished already, so there is nothing to resume"));
        };
        // Only a run that starts from a model has a step 0.
        let kept_start = first.step == 0 && first.validation_perplexity == self.validation_perplexity;
        kept_start.then(|| {
            message!("no round did clearly better than the {} model, so that was kept", option("init"))
        })
    }
}
