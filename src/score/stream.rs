//! From lines of text to scored tokens, in memory that does not grow with a line's length.

use std::f64::consts::LN_10;

use super::{
    Boundaries, History, Scorer, Sentence, TokenScore,
    passage::{PART_BYTES, Part, Passage, wave_bytes},
    piece::{Piece, PieceReader},
};
use crate::Result;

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
#[non_exhaustive]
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

/// The perplexity of `tokens` tokens whose natural log probability is `ln`. A very long unknown word can take
/// it beyond `f64`. It then stays at the largest finite number, since JSON cannot hold infinity.
pub(super) fn perplexity(ln: f64, tokens: u64) -> f64 {
    (-ln / tokens as f64).exp().clamp(0.0, f64::MAX)
}

/// Scores the lines of one text, a batch at a time.
#[derive(Debug)]
pub struct ScoreStream<'a> {
    passage: Passage<'a>,
    boundaries: Boundaries,
    /// Whether each line starts with a context of its own.
    restarts_lines: bool,
}

/// Lines that one task reads.
struct Lines<'a> {
    scorer: &'a Scorer,
    lines: &'a [&'a str],
    bytes: usize,
    boundaries: Boundaries,
    restarts_lines: bool,
}

impl Part for Lines<'_> {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn read(&self, reader: &mut PieceReader<'_>) -> Result<()> {
        let model = &self.scorer.model;
        for line in self.lines {
            // A caller that reads a file by itself may have left its byte-order mark in.
            let line = line.trim_start_matches('\u{feff}');
            let sentence_start = self.boundaries.bos || model.text.opens_sentence(line);
            let padding = self.restarts_lines.then(|| History::padding(model, sentence_start));
            reader.start_line(sentence_start, padding);
            let has_written_end = model.text.split(line, |word| reader.push(word));
            if self.boundaries.eos || has_written_end {
                reader.push(model.text.line_end());
            }
            reader.end_line();
        }
        Ok(())
    }
}

impl<'a> ScoreStream<'a> {
    /// If `independent`, a line shares nothing with those before it. Otherwise it shares the cache, and
    /// under a continuous model its context.
    pub(super) fn new(scorer: &'a Scorer, boundaries: Boundaries, independent: bool) -> Self {
        Self {
            passage: Passage::new(scorer, boundaries.bos, independent),
            boundaries,
            restarts_lines: independent || !scorer.model.continuous,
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
        self.run(lines, false, |scored| {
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
        visit: impl FnMut(Scored<'_>) -> Result<()>,
    ) -> Result<()> {
        self.run(lines, true, visit)
    }

    fn run(
        &mut self,
        lines: &[impl AsRef<str>],
        with_tokens: bool,
        mut visit: impl FnMut(Scored<'_>) -> Result<()>,
    ) -> Result<()> {
        let scorer = self.passage.scorer;
        self.passage.keeps_words = with_tokens;
        let mut line = LineScore::default();
        let mut visit_piece = |piece: &Piece| pass_on(scorer, piece, &mut line, &mut visit);

        let lines: Vec<&str> = lines.iter().map(AsRef::as_ref).collect();
        let mut rest = lines.as_slice();
        while !rest.is_empty() {
            let mut wave = Vec::new();
            let mut bytes = 0;
            // Asking for the size of a wave would start rayon's threads, which a short call does not need.
            while !rest.is_empty() && (wave.is_empty() || bytes < wave_bytes()) {
                let part = self.first_part(rest);
                rest = &rest[part.lines.len()..];
                bytes += part.bytes;
                wave.push(part);
            }
            self.passage.score(&wave, &mut visit_piece)?;
        }
        Ok(())
    }

    /// As many of the first `lines` as make one part.
    fn first_part<'b>(&self, lines: &'b [&'b str]) -> Lines<'b>
    where
        'a: 'b,
    {
        let mut count = 0;
        let mut bytes = 0;
        while count < lines.len() && bytes < PART_BYTES {
            bytes += lines[count].len() + 1;
            count += 1;
        }
        let Self { boundaries, restarts_lines, .. } = *self;
        Lines { scorer: self.passage.scorer, lines: &lines[..count], bytes, boundaries, restarts_lines }
    }
}

/// Visits a scored piece. `line` is the part of the current line that has been passed on.
fn pass_on(
    scorer: &Scorer,
    piece: &Piece,
    line: &mut LineScore,
    visit: &mut impl FnMut(Scored<'_>) -> Result<()>,
) -> Result<()> {
    let mut start = 0;
    // The tokens after the last line's end belong to a line that goes on in the next piece.
    for line_end in piece.line_ends.iter().copied().map(Some).chain([None]) {
        let end = line_end.unwrap_or(piece.scores.len());
        for (at, &token) in (start..).zip(&piece.scores[start..end]) {
            let log10 = scorer.mixed(token) / LN_10;
            line.log10 += log10;
            if let Some(words) = &piece.words {
                visit(Scored::Token { word: words.get(at), log10, oov: token.oov })?;
            }
        }
        line.tokens += end - start;
        start = end;
        if line_end.is_some() {
            visit(Scored::Line(std::mem::take(line)))?;
        }
    }
    Ok(())
}
