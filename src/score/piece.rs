//! A stretch of text as ids, with all of its scores that the model's weights have no part in.

use super::{Scorer, Token};
use crate::Result;

/// The most tokens and lines that wait to be scored in one piece.
pub(super) const PIECE_LENGTH: usize = 1 << 17;

/// A token's natural log probabilities, before mixing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parts {
    /// The model's.
    pub own: f64,
    /// The n-gram model's, if there is one.
    pub ngram: f64,
    pub oov: bool,
}

/// Strings in one buffer, so that none needs an allocation.
#[derive(Debug, Default)]
pub(super) struct Words {
    joined: String,
    ends: Vec<usize>,
}

impl Words {
    fn push(&mut self, word: &str) {
        self.joined.push_str(word);
        self.ends.push(self.joined.len());
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.joined[start..self.ends[index]]
    }
}

#[derive(Debug, Default)]
pub(super) struct Piece {
    pub tokens: Vec<Token>,
    /// Until the piece is scored, `own` holds only an unknown word's spelling.
    pub parts: Vec<Parts>,
    /// For each line that ends in it, the tokens up to that end.
    pub line_ends: Vec<usize>,
    /// Each token as it was written, if that was asked for.
    pub words: Option<Words>,
    /// The tokens that the vocabulary lacks.
    pub lacking: Words,
    /// The tokens that are `</s>`.
    pub sentence_ends: usize,
}

impl Piece {
    fn new(keeps_words: bool, expected_tokens: usize) -> Self {
        Self {
            tokens: Vec::with_capacity(expected_tokens),
            parts: Vec::with_capacity(expected_tokens),
            words: keeps_words.then(Words::default),
            ..Self::default()
        }
    }
}

/// Takes a piece that has grown too long to hold more.
pub(super) type Overflow<'a> = &'a mut dyn FnMut(Piece) -> Result<()>;

/// Builds a [`Piece`] that starts at the start of a sentence or a line.
pub(super) struct PieceReader<'a> {
    scorer: &'a Scorer,
    piece: Piece,
    ngram_history: Vec<u32>,
    /// The start that the next token takes, if it begins afresh.
    padding: Option<u32>,
    overflow: Option<Overflow<'a>>,
    /// The first error of `overflow`.
    outcome: Result<()>,
}

impl<'a> PieceReader<'a> {
    pub(super) fn new(
        scorer: &'a Scorer,
        keeps_words: bool,
        bytes: usize,
        overflow: Option<Overflow<'a>>,
    ) -> Self {
        /// A short word and its space.
        const TOKEN_BYTES: usize = 4;
        let piece = Piece::new(keeps_words, PIECE_LENGTH.min(bytes / TOKEN_BYTES + 1));
        Self {
            scorer,
            piece,
            ngram_history: scorer.ngram_start(true),
            padding: None,
            overflow,
            outcome: Ok(()),
        }
    }

    /// `padding` is set if the line does not follow on from the last one.
    pub(super) fn start_line(&mut self, sentence_start: bool, padding: Option<u32>) {
        self.ngram_history = self.scorer.ngram_start(sentence_start);
        self.padding = padding;
    }

    #[inline]
    pub(super) fn push(&mut self, word: &str) {
        let vocabulary = &self.scorer.model.vocabulary;
        let id = vocabulary.id_or_unknown(word);
        let parts = self.scorer.parts_of(word, id, &mut self.ngram_history);
        let piece = &mut self.piece;
        piece.tokens.push(Token { word: id, padding: self.padding.take() });
        piece.parts.push(parts);
        piece.sentence_ends += usize::from(Some(id) == vocabulary.end());
        if vocabulary.lacks(word, id) {
            piece.lacking.push(word);
        }
        if let Some(words) = &mut piece.words {
            words.push(word);
        }
        if piece.tokens.len() >= PIECE_LENGTH {
            self.hand_over();
        }
    }

    pub(super) fn end_line(&mut self) {
        self.piece.line_ends.push(self.piece.tokens.len());
    }

    pub(super) fn finish(self) -> Result<Piece> {
        self.outcome.map(|()| self.piece)
    }

    #[cold]
    fn hand_over(&mut self) {
        let Some(overflow) = &mut self.overflow else { return };
        let empty = Piece::new(self.piece.words.is_some(), PIECE_LENGTH);
        let full = std::mem::replace(&mut self.piece, empty);
        if self.outcome.is_ok() {
            self.outcome = overflow(full);
        }
    }
}

impl Scorer {
    /// All of a token's score but the engine's share. `id` is that of `word`. Moves the n-gram model's
    /// history past it.
    #[inline]
    pub(super) fn parts_of(&self, word: &str, id: u32, ngram_history: &mut Vec<u32>) -> Parts {
        let oov = id == self.model.vocabulary.unknown();
        let spelling = if oov { self.ln_spelling(word, id) } else { 0.0 };
        let Some(mixture) = &self.mixture else { return Parts { own: spelling, ngram: 0.0, oov } };
        let ngram = match self.is_spelt_out(word, id) {
            true => mixture.ln_unknown_word(ngram_history, word, spelling),
            false => mixture.ln_probability(ngram_history, id),
        };
        mixture.advance(ngram_history, word);
        Parts { own: spelling, ngram, oov }
    }
}
