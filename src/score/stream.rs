//! From lines of text to scored tokens, in memory that does not grow with a line's length.

use std::f64::consts::LN_10;

use super::{Boundaries, History, Scorer, Sentence, Token, TokenScore};
use crate::Result;

/// The most tokens and lines that wait to be scored.
const QUEUE_LENGTH: usize = 1 << 17;

/// A piece of a scored text. Each line gives its tokens, and then itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scored<'a> {
    /// A token, with the fields of [`TokenScore`].
    Token {
        /// The token, after the model's normalisation.
        word: &'a str,
        /// Its log10 probability.
        log10: f64,
        /// Whether it is outside the vocabulary.
        oov: bool,
    },
    /// The end of a line.
    Line(LineScore),
}

/// A scored line, without its tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LineScore {
    /// The log10 probability of the whole.
    pub log10: f64,
    /// The number of its tokens.
    pub tokens: usize,
}

impl LineScore {
    /// The perplexity of its tokens.
    pub fn perplexity(self) -> f64 {
        perplexity(self.log10 * LN_10, self.tokens.max(1) as u64)
    }
}

/// A very long unknown word can take it beyond `f64`. It then stays at the largest number, which JSON can hold.
pub(super) fn perplexity(ln: f64, tokens: u64) -> f64 {
    (-ln / tokens as f64).exp().clamp(0.0, f64::MAX)
}

/// A token's natural log probabilities, before mixing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parts {
    /// The model's.
    pub own: f64,
    /// The n-gram model's, if there is one.
    pub ngram: f64,
    pub oov: bool,
}

/// Tokens that wait for the engine, which scores many faster than one.
#[derive(Debug)]
pub(super) struct Queue<'a> {
    scorer: &'a Scorer,
    history: History,
    ngram_history: Vec<u32>,
    /// The start that the next token takes, if it begins afresh.
    padding: Option<u32>,
    tokens: Vec<Token>,
    /// All of each token's score but the engine's share.
    parts: Vec<Parts>,
}

impl<'a> Queue<'a> {
    pub(super) fn new(scorer: &'a Scorer, sentence_start: bool) -> Self {
        Self {
            scorer,
            history: History::new(&scorer.model, sentence_start),
            ngram_history: scorer.ngram_start(sentence_start),
            padding: None,
            tokens: Vec::new(),
            parts: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, word: &str) {
        let id = self.scorer.model.vocabulary.id_or_unknown(word);
        self.scorer.count(word, id);
        let spelling = self.scorer.ln_spelling(word, id);
        let mut parts =
            Parts { own: spelling, ngram: 0.0, oov: id == self.scorer.model.vocabulary.unknown() };
        if let Some(mixture) = &self.scorer.mixture {
            parts.ngram = match self.scorer.is_spelt_out(word, id) {
                true => mixture.ln_unknown_word(&self.ngram_history, word, spelling),
                false => mixture.ln_probability(&self.ngram_history, id),
            };
            mixture.advance(&mut self.ngram_history, word);
        }
        self.tokens.push(Token { word: id, padding: self.padding.take() });
        self.parts.push(parts);
    }

    pub(super) fn is_full(&self) -> bool {
        self.tokens.len() >= QUEUE_LENGTH
    }

    /// Scores the tokens, and empties the queue.
    pub(super) fn flush(&mut self) -> Result<Vec<Parts>> {
        let Scorer { model, engine, .. } = self.scorer;
        let scores = engine.score(model, &mut self.history, &self.tokens);
        self.tokens.clear();
        let mut parts = std::mem::take(&mut self.parts);
        parts.iter_mut().zip(scores?).for_each(|(parts, score)| parts.own += score);
        Ok(parts)
    }
}

/// What has been read and not yet passed on.
#[derive(Clone, Copy, Debug)]
enum Waiting {
    Token { bytes: usize },
    LineEnd,
}

/// Scores the lines of one text, a batch at a time.
#[derive(Debug)]
pub struct ScoreStream<'a> {
    queue: Queue<'a>,
    boundaries: Boundaries,
    independent: bool,
    waiting: Vec<Waiting>,
    /// The waiting tokens, one after another.
    words: String,
    /// The part of the current line that has been passed on.
    line: LineScore,
}

impl<'a> ScoreStream<'a> {
    pub(super) fn new(scorer: &'a Scorer, boundaries: Boundaries, independent: bool) -> Self {
        Self {
            queue: Queue::new(scorer, boundaries.bos),
            boundaries,
            independent,
            waiting: Vec::new(),
            words: String::new(),
            line: LineScore::default(),
        }
    }

    /// Scores the next lines. A blank one is an empty sentence.
    pub fn score(&mut self, lines: &[impl AsRef<str>]) -> Result<Vec<Sentence>> {
        let mut sentences = Vec::with_capacity(lines.len());
        let mut tokens = Vec::new();
        self.score_each(lines, |scored| {
            match scored {
                Scored::Token { word, log10, oov } => {
                    tokens.push(TokenScore { word: word.into(), log10, oov })
                }
                Scored::Line(line) => {
                    sentences.push(Sentence { log10: line.log10, tokens: std::mem::take(&mut tokens) })
                }
            }
            Ok(())
        })?;
        Ok(sentences)
    }

    /// [`score`](Self::score), without keeping the tokens.
    pub fn totals(&mut self, lines: &[impl AsRef<str>]) -> Result<Vec<LineScore>> {
        let mut totals = Vec::with_capacity(lines.len());
        self.score_each(lines, |scored| {
            if let Scored::Line(line) = scored {
                totals.push(line);
            }
            Ok(())
        })?;
        Ok(totals)
    }

    /// [`score`](Self::score), passing each token and each line to `visit` and keeping nothing.
    pub fn score_each(
        &mut self,
        lines: &[impl AsRef<str>],
        mut visit: impl FnMut(Scored<'_>) -> Result<()>,
    ) -> Result<()> {
        let read = lines.iter().try_for_each(|line| self.read_line(line.as_ref(), &mut visit));
        let result = read.and_then(|()| self.pass_on(&mut visit));
        // After an error, the rest of its line must not be added to the next call's first.
        self.line = LineScore::default();
        result
    }

    fn read_line(&mut self, line: &str, visit: &mut impl FnMut(Scored<'_>) -> Result<()>) -> Result<()> {
        let scorer = self.queue.scorer;
        let settings = scorer.model.text;
        let sentence_start = self.boundaries.bos || settings.opens_sentence(line);
        self.queue.ngram_history = scorer.ngram_start(sentence_start);
        if self.independent {
            self.queue.padding = Some(History::padding(&scorer.model, sentence_start));
        }

        let mut result = Ok(());
        let has_written_end = settings.split(line, |word| {
            if result.is_ok() {
                result = self.read_token(word, visit);
            }
        });
        result?;
        if self.boundaries.eos || has_written_end {
            self.read_token(settings.line_end(), visit)?;
        }
        self.wait(Waiting::LineEnd, visit)
    }

    fn read_token(&mut self, word: &str, visit: &mut impl FnMut(Scored<'_>) -> Result<()>) -> Result<()> {
        self.queue.push(word);
        self.words.push_str(word);
        self.wait(Waiting::Token { bytes: word.len() }, visit)
    }

    fn wait(&mut self, waiting: Waiting, visit: &mut impl FnMut(Scored<'_>) -> Result<()>) -> Result<()> {
        self.waiting.push(waiting);
        if self.waiting.len() >= QUEUE_LENGTH { self.pass_on(visit) } else { Ok(()) }
    }

    /// Scores all that waits.
    fn pass_on(&mut self, visit: &mut impl FnMut(Scored<'_>) -> Result<()>) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let words = std::mem::take(&mut self.words);
        let mut words = words.as_str();
        let mut scores = self.queue.flush()?.into_iter();
        for waiting in waiting {
            let Waiting::Token { bytes } = waiting else {
                visit(Scored::Line(std::mem::take(&mut self.line)))?;
                continue;
            };
            let (word, later_words) = words.split_at(bytes);
            words = later_words;
            let parts = scores.next().expect("each waiting token is in the queue");
            let log10 = self.queue.scorer.mixed(parts) / LN_10;
            self.line.log10 += log10;
            self.line.tokens += 1;
            visit(Scored::Token { word, log10, oov: parts.oov })?;
        }
        Ok(())
    }
}
