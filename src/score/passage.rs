//! One text on its way through a scorer: read on all cores, scored on all cores, and passed on in order.

use rayon::prelude::*;

use super::{
    History, Scorer, Token,
    cache::Cache,
    piece::{PIECE_LENGTH, Piece, PieceReader},
};
use crate::Result;

/// The text that one task reads.
pub(super) const PART_BYTES: usize = 1 << 15;

/// The text that is scored at a time. Exact scoring shares histories within it, and every core needs
/// several tasks.
pub(crate) fn wave_bytes() -> usize {
    PART_BYTES * (8 * rayon::current_num_threads()).max(20)
}

/// Whole lines or sentences, which can be read without those before them.
pub(super) trait Part: Sync {
    fn bytes(&self) -> usize;
    fn read(&self, reader: &mut PieceReader<'_>) -> Result<()>;
}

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
        let scorer = self.scorer;
        let keeps_words = self.keeps_words;
        // A token takes at least a byte, so only such a part can overflow a piece.
        let is_long = |part: &dyn Part| part.bytes() > PIECE_LENGTH;
        for parts in parts.chunk_by(|part, next| !is_long(part) && !is_long(next)) {
            if let [part] = parts {
                // It is scored as it is read, so that memory does not grow with a line's length.
                let mut overflow = |piece| self.score_pieces(&mut [piece], visit);
                let mut reader = PieceReader::new(scorer, keeps_words, part.bytes(), Some(&mut overflow));
                part.read(&mut reader)?;
                let rest = reader.finish()?;
                self.score_pieces(&mut [rest], visit)?;
                continue;
            }
            let read = |part: &dyn Part| {
                let mut reader = PieceReader::new(scorer, keeps_words, part.bytes(), None);
                part.read(&mut reader).and_then(|()| reader.finish())
            };
            let pieces: Vec<Result<Piece>> =
                parts.par_iter().with_max_len(1).map(|part| read(part)).collect();
            self.score_pieces(&mut pieces.into_iter().collect::<Result<Vec<_>>>()?, visit)?;
        }
        Ok(())
    }

    fn score_pieces(
        &mut self,
        pieces: &mut [Piece],
        visit: &mut impl FnMut(&Piece) -> Result<()>,
    ) -> Result<()> {
        pieces.iter().for_each(|piece| self.scorer.count_piece(piece));
        let tokens = pieces.iter().map(|piece| piece.tokens.as_slice()).collect::<Vec<&[Token]>>().concat();
        self.scorer.engine.meter.add_queued(tokens.len());
        let scores = match &mut self.cache {
            Some(cache) => cache.score(self.scorer, &mut self.history, &tokens)?,
            None => self.scorer.score_tokens(&mut self.history, &tokens, None)?,
        };
        let mut scores = scores.into_iter();
        for piece in pieces {
            piece.parts.iter_mut().zip(&mut scores).for_each(|(parts, score)| parts.own += score);
            visit(piece)?;
        }
        Ok(())
    }
}
