//! Which lines to validate on, of a text that comes without validation text.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::Repeats;

/// A text with fewer tokens in unique lines needs them all.
const SMALLEST_TEXT: usize = 2000;
/// Fine-tuning has a model to lose, so it validates even a very small text, and on more of it.
const SMALLEST_FINE_TUNING_TEXT: usize = 100;
const FINE_TUNING_TOKENS: usize = 2000;
const MOST_TOKENS: usize = 50_000;
/// Neighbouring lines are held out together, since they share a subject and a continuous model's context.
const SPAN_TOKENS: usize = 500;
const MOST_SPANS: usize = 50;

/// How a run held out its lines, so that the same text can be split in the same way again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct HeldOut {
    #[serde(rename = "held_out_tokens")]
    pub tokens: usize,
    /// Of the text before it was split.
    pub whole_text_crc: u32,
}

impl HeldOut {
    /// The gain, in nats a token, that these lines can show by luck, or by sharing their subject with the
    /// lines beside them, while the model gets worse on other text: about two standard errors.
    pub(super) fn margin(self) -> f64 {
        2.0 / (self.tokens as f64).sqrt()
    }
}

/// The tokens that the text can spare, if any.
pub(super) fn spare_tokens(repeats: &Repeats, fine_tuning: bool) -> Option<usize> {
    let unique: usize = repeats.unique_lines().map(|line| line.len()).sum();
    let share = (unique / 25).min(MOST_TOKENS);
    if fine_tuning {
        return (unique >= SMALLEST_FINE_TUNING_TEXT)
            .then(|| share.max((unique / 10).min(FINE_TUNING_TOKENS)));
    }
    (unique >= SMALLEST_TEXT).then_some(share)
}

/// Lines of about `total` tokens from all over a text of `text_tokens`, in order. None of them occurs
/// anywhere else in it.
pub(super) fn choose_lines(repeats: &Repeats, text_tokens: usize, total: usize) -> Vec<Range<usize>> {
    let spans = (total / SPAN_TOKENS).clamp(1, MOST_SPANS);
    let mut chosen = Vec::new();
    let mut tokens = 0;
    // The text is `spans` equal parts, and each gives its share from its end.
    for line in repeats.unique_lines().flat_map(|line| pieces(line, total)).rev() {
        let parts_reached = (text_tokens - line.end) * spans / text_tokens + 1;
        if tokens < total * parts_reached / spans {
            tokens += line.len();
            chosen.push(line);
        }
    }
    chosen.reverse();
    chosen
}

/// The line, or its pieces if it is longer than all that is to be held out, as in a text without line breaks.
fn pieces(line: Range<usize>, total: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let size = if line.len() > total { total.clamp(1, SPAN_TOKENS) } else { line.len() };
    line.clone().step_by(size).map(move |start| start..line.end.min(start + size))
}
