//! One text on its way through a scorer.
//!
//! 1. The caller cuts the text into [`Part`]s, and hands over a *wave* of them at a time.
//! 2. The parts are read on all cores. Each becomes a [`Piece`], which holds its tokens' ids.
//! 3. The tokens of all the wave's pieces are scored together, on all cores.
//! 4. The caller visits the pieces in order.

use rayon::prelude::*;

use super::{
    History, Scorer, Token,
    cache::Cache,
    piece::{PIECE_LENGTH, Piece, PieceReader},
};
use crate::Result;

/// The text that one task reads.
pub(super) const PART_BYTES: usize = 1 << 15;

/// The text in a wave.
pub(crate) fn wave_bytes() -> usize {
    /// Enough that the threads finish at about the same time.
    const PARTS_PER_THREAD: usize = 8;
    /// About one run of exact scoring, within which tokens share their histories.
    const FEWEST_PARTS: usize = 20;
    PART_BYTES * (PARTS_PER_THREAD * rayon::current_num_threads()).max(FEWEST_PARTS)
}

/// Whole lines or sentences, which can be read without those before them.
pub(super) trait Part: Sync {
    fn bytes(&self) -> usize;
    fn read(&self, reader: &mut PieceReader<'_>) -> Result<()>;
}

/// What is carried from one wave of a text to the next.
#[derive(Debug)]
pub(super) struct Passage<'a> {
    pub scorer: &'a Scorer,
    history: History,
    cache: Option<Cache>,
    /// Whether pieces keep their tokens' spellings.
    pub keeps_words: bool,
}

impl<'a> Passage<'a> {
    /// If `has_separate_lines`, the cache forgets all at each token that begins afresh.
    pub(super) fn new(scorer: &'a Scorer, sentence_start: bool, has_separate_lines: bool) -> Self {
        Self {
            scorer,
            history: History::new(&scorer.model, sentence_start),
            cache: scorer.cache.as_ref().map(|setup| Cache::new(setup.clone(), has_separate_lines)),
            keeps_words: false,
        }
    }

    /// Scores the next parts of the text, and gives `visit` their pieces.
    pub(super) fn score(
        &mut self,
        parts: &[impl Part],
        visit: &mut impl FnMut(&Piece) -> Result<()>,
    ) -> Result<()> {
        // A token takes at least a byte, so a shorter part than this always fits in one piece.
        let is_long = |part: &dyn Part| part.bytes() > PIECE_LENGTH;
        // Each long part makes a group of its own.
        for group in parts.chunk_by(|part, next| !is_long(part) && !is_long(next)) {
            match group {
                [part] => self.score_while_reading(part, visit)?,
                _ => self.score_pieces(&mut self.read_in_parallel(group)?, visit)?,
            }
        }
        Ok(())
    }

    /// Scores each piece of a part as soon as it is full, so that memory does not grow with a line's length.
    fn score_while_reading(
        &mut self,
        part: &impl Part,
        visit: &mut impl FnMut(&Piece) -> Result<()>,
    ) -> Result<()> {
        let Self { scorer, keeps_words, .. } = *self;
        let mut overflow = |piece| self.score_pieces(&mut [piece], visit);
        let mut reader = PieceReader::new(scorer, keeps_words, part.bytes(), Some(&mut overflow));
        part.read(&mut reader)?;
        let rest = reader.finish()?;
        self.score_pieces(&mut [rest], visit)
    }

    fn read_in_parallel<P: Part>(&self, parts: &[P]) -> Result<Vec<Piece>> {
        let Self { scorer, keeps_words, .. } = *self;
        let read = |part: &P| {
            let mut reader = PieceReader::new(scorer, keeps_words, part.bytes(), None);
            part.read(&mut reader)?;
            reader.finish()
        };
        // Collected in two steps, so that the error is always that of the first bad part.
        let pieces: Vec<Result<Piece>> = parts.par_iter().with_max_len(1).map(read).collect();
        pieces.into_iter().collect()
    }

    fn score_pieces(
        &mut self,
        pieces: &mut [Piece],
        visit: &mut impl FnMut(&Piece) -> Result<()>,
    ) -> Result<()> {
        for piece in pieces.iter() {
            self.scorer.count_piece(piece);
        }
        let tokens_of_pieces: Vec<&[Token]> = pieces.iter().map(|piece| piece.tokens.as_slice()).collect();
        let tokens = tokens_of_pieces.concat();
        self.scorer.engine.meter.add_queued(tokens.len());
        let scores = match &mut self.cache {
            Some(cache) => cache.score(self.scorer, &mut self.history, &tokens)?,
            None => self.scorer.score_tokens(&mut self.history, &tokens, None)?,
        };
        let mut scores = scores.into_iter();
        for piece in pieces {
            for (token, score) in piece.scores.iter_mut().zip(&mut scores) {
                token.own += score;
            }
            visit(piece)?;
        }
        Ok(())
    }
}
