//! Which lines to validate on, of a text that comes without validation text.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::Repeats;

/// A text with fewer tokens than this in unique lines holds none out.
const SMALLEST_TEXT: usize = 2000;
/// Any other holds out one token in this many, up to [`MOST_TOKENS`].
const ONE_IN: usize = 25;
const MOST_TOKENS: usize = 50_000;
// Fine-tuning could make a good model worse, so it validates even a very small text. It also holds out a
// larger share of a small one, until that gives enough tokens.
const SMALLEST_FINE_TUNING_TEXT: usize = 100;
const FINE_TUNING_ONE_IN: usize = 10;
const ENOUGH_FINE_TUNING_TOKENS: usize = 2000;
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
    /// The largest gain, in nats a token, that these lines could show although the model is no better on
    /// other text: about two standard errors. It may come from luck, or from their sharing a subject with the
    /// lines beside them.
    pub(super) fn margin(self) -> f64 {
        2.0 / (self.tokens as f64).sqrt()
    }
}

/// The tokens that the text can spare, if any.
pub(super) fn spare_tokens(repeats: &Repeats, fine_tuning: bool) -> Option<usize> {
    let unique: usize = repeats.unique_lines().map(|line| line.len()).sum();
    let usual = (unique / ONE_IN).min(MOST_TOKENS);
    if !fine_tuning {
        return (unique >= SMALLEST_TEXT).then_some(usual);
    }
    let of_small_text = (unique / FINE_TUNING_ONE_IN).min(ENOUGH_FINE_TUNING_TOKENS);
    (unique >= SMALLEST_FINE_TUNING_TEXT).then_some(usual.max(of_small_text))
}

/// Lines of about `total` tokens from all over a text of `text_tokens`, in order. None of them occurs
/// anywhere else in it.
pub(super) fn choose_lines(repeats: &Repeats, text_tokens: usize, total: usize) -> Vec<Range<usize>> {
    let spans = (total / SPAN_TOKENS).clamp(1, MOST_SPANS);
    let mut chosen = Vec::new();
    let mut tokens = 0;
    // Picture the text as `spans` equal parts, and go through it backwards. Each part that is reached allows
    // one more share of the total, so each gives the lines at its end.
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
