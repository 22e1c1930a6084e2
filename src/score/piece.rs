//! Turns words into a [`Piece`]: their ids, with the scores that need no pass through the model. Those are an
//! unknown word's spelling and the n-gram model's probability.

use super::{Scorer, Token};
use crate::Result;

/// The most tokens that wait to be scored in one piece.
pub(super) const PIECE_LENGTH: usize = 1 << 17;

/// A token's natural log probabilities, before mixing.
#[derive(Clone, Copy, Debug)]
pub(super) struct LogProbabilities {
    /// The model's.
    pub own: f64,
    /// The n-gram model's, if there is one.
    pub ngram: f64,
    /// Whether the token is outside the vocabulary, or is a literal `<unk>`.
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

/// Consecutive tokens of a text.
#[derive(Debug, Default)]
pub(super) struct Piece {
    pub tokens: Vec<Token>,
    /// For each token. Until the piece is scored, `own` holds only the cost of an unknown word's spelling.
    pub scores: Vec<LogProbabilities>,
    /// For each line that ends in this piece, how many of the piece's tokens come before that end.
    pub line_ends: Vec<usize>,
    /// Each token as it was written, if that was asked for.
    pub words: Option<Words>,
    /// The tokens that the vocabulary lacks.
    pub lacking: Words,
    /// How many of the tokens are `</s>`.
    pub sentence_ends: usize,
}

impl Piece {
    fn new(keeps_words: bool, expected_tokens: usize) -> Self {
        Self {
            tokens: Vec::with_capacity(expected_tokens),
            scores: Vec::with_capacity(expected_tokens),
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
    /// The next token's [padding](super::start), if it does not follow on from the last.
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
        let score = self.scorer.partial_score(word, id, &mut self.ngram_history);
        let piece = &mut self.piece;
        piece.tokens.push(Token { word: id, padding: self.padding.take() });
        piece.scores.push(score);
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

    /// Gives the full piece to `overflow`, and starts an empty one.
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
    /// A token's log probabilities, without the model's score for its `id`, which the caller adds to `own`.
    /// Moves the n-gram model's history past `word`.
    #[inline]
    pub(super) fn partial_score(
        &self,
        word: &str,
        id: u32,
        ngram_history: &mut Vec<u32>,
    ) -> LogProbabilities {
        let oov = id == self.model.vocabulary.unknown();
        let spelling = if oov { self.ln_spelling(word, id) } else { 0.0 };
        let Some(mixture) = &self.mixture else { return LogProbabilities { own: spelling, ngram: 0.0, oov } };
        let ngram = if self.is_spelt_out(word, id) {
            mixture.ln_unknown_word(ngram_history, word, spelling)
        } else {
            mixture.ln_probability(ngram_history, id)
        };
        mixture.advance(ngram_history, word);
        LogProbabilities { own: spelling, ngram, oov }
    }
}
