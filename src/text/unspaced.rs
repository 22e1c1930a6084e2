//! Noticing a language that is written without spaces, whose sentences would each be one word.

use super::TokenizedText;
use crate::{
    Kind, Message,
    error::excerpt,
    message::{choice, message, switch},
};

// A token's *weight* measures how much it says, in letters of a South-East Asian script.

/// The weight of one Chinese or Japanese character.
const HAN_WEIGHT: usize = 4;
/// Few words weigh this much, so a token that does is taken for a phrase.
const PHRASE_WEIGHT: usize = 5 * HAN_WEIGHT;

pub(super) fn advice() -> Message {
    message!(
        "there seem to be no spaces between words (split them, or train with {} or {})",
        switch("tokenize"),
        choice("model", Kind::CharRbm)
    )
}

/// Whether `word` is rather a phrase, in a script that is written without spaces.
pub(super) fn is_unspaced(word: &str) -> bool {
    let weight = |character: char| match character {
        // Hiragana and Han.
        '\u{3040}'..='\u{309f}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}' => HAN_WEIGHT,
        // Katakana, which spells long loanwords, then Thai, Lao, Tibetan, Myanmar and Khmer.
        '\u{30a0}'..='\u{30ff}' | '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => 1,
        _ => 0,
    };
    !word.is_ascii() && word.chars().map(weight).sum::<usize>() >= PHRASE_WEIGHT
}

impl TokenizedText {
    /// Refuses a text that is mostly such phrases.
    pub(crate) fn check_spaces(&self) -> Result<(), Message> {
        const SAMPLE_TOKENS: usize = 20_000;
        // An odd step, so that a text in which every other token is `</s>` does not show only those.
        let step = self.tokens.len().div_ceil(SAMPLE_TOKENS) | 1;
        let sample = self.tokens.iter().step_by(step);
        let words = sample.map(|&token| &*self.words[token as usize]).filter(|word| !super::is_marker(word));
        let (phrases, others): (Vec<&str>, Vec<&str>) = words.partition(|word| is_unspaced(word));
        let bytes = |words: &[&str]| words.iter().map(|word| word.len()).sum::<usize>();
        if bytes(&phrases) <= bytes(&others) {
            return Ok(());
        }
        let example = excerpt(phrases[0]);
        Err(message!("whole phrases such as {example} would each be one word: {}", advice()))
    }
}
