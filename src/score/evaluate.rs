//! A text's perplexity.

use std::f64::consts::{LN_2, LN_10};

use serde::Serialize;

use super::{
    Engine, LogProbabilities, Scorer,
    passage::{PART_BYTES, Part, Passage, wave_bytes},
    piece::{Piece, PieceReader},
    stream::perplexity,
};
use crate::{
    CacheSettings, Error, Result, Text, TextSettings,
    text::{Chunk, Chunks},
};

/// How well a model predicts a text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The tokens scored, with each `</s>`.
    pub tokens: u64,
    /// Those outside the vocabulary, and each literal `<unk>`.
    pub oovs: u64,
    /// The log10 probability of the text.
    pub log10: f64,
    /// The perplexity of all tokens.
    pub perplexity: f64,
    /// The perplexity of the known tokens.
    pub perplexity_excluding_oovs: f64,
    /// For a character model, log2 of the perplexity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits_per_character: Option<f64>,
    /// Under a mixture, the n-gram model's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mix_weight: Option<f64>,
    /// The cache's settings, if there was one. Such a figure is not comparable with those without.
    #[serde(flatten)]
    pub cache: Option<CacheSettings>,
}

impl Scorer {
    /// The perplexity of a text, whose blank lines are skipped.
    pub fn evaluate(&self, text: Text) -> Result<Evaluation> {
        let mut tokens = 0;
        let mut oovs = 0;
        let mut known_ln = 0.0;
        let mut oov_ln = 0.0;
        self.for_each_token(text, |token| {
            tokens += 1;
            if token.oov {
                oovs += 1;
                oov_ln += self.mixed(token);
            } else {
                known_ln += self.mixed(token);
            }
        })?;
        let ln = known_ln + oov_ln;
        Ok(Evaluation {
            tokens,
            oovs,
            log10: ln / LN_10,
            perplexity: perplexity(ln, tokens),
            perplexity_excluding_oovs: perplexity(known_ln, tokens - oovs),
            bits_per_character: (!self.model.shape.kind.has_embeddings()).then(|| -ln / LN_2 / tokens as f64),
            mix_weight: self.mix_weight(),
            cache: self.cache(),
        })
    }

    /// Scores a whole text, and gives `visit` each token's probabilities in order.
    pub(super) fn for_each_token(
        &self,
        mut text: Text,
        mut visit: impl FnMut(LogProbabilities) + Send,
    ) -> Result<()> {
        Engine::check(self.model.shape)?;
        let name = text.name().to_string();
        let progress = text.progress();
        let settings = self.model.text;
        let mut chunks = Chunks::new(&mut text, settings, PART_BYTES);
        // Reads the next parts to be scored together, and says what share of the text has then been read.
        let mut next_wave = || {
            let mut wave = Vec::new();
            let mut bytes = 0;
            while bytes < wave_bytes()
                && let Some(chunk) = chunks.next()
            {
                bytes += chunk.as_ref().map_or(0, Chunk::bytes);
                wave.push(chunk.map(|chunk| ChunkPart { chunk, name: &name, settings }));
            }
            (wave, chunks.share_read())
        };

        let mut passage = Passage::new(self, true, false);
        let mut is_empty = true;
        let mut visit_piece = |piece: &Piece| {
            is_empty &= piece.scores.is_empty();
            piece.scores.iter().copied().for_each(&mut visit);
            Ok(())
        };
        let (mut wave, mut share_read) = next_wave();
        while !wave.is_empty() {
            progress.set(share_read);
            let parts = wave.into_iter().collect::<Result<Vec<_>>>()?;
            // One thread fetches the next lines while the others score these.
            let (outcome, next) = rayon::join(|| passage.score(&parts, &mut visit_piece), &mut next_wave);
            outcome?;
            (wave, share_read) = next;
        }
        if is_empty { Err(Error::content(name, "is empty: it has no words")) } else { Ok(()) }
    }
}

/// A chunk of a text, with what is needed to read it.
struct ChunkPart<'a> {
    chunk: Chunk,
    name: &'a str,
    settings: TextSettings,
}

impl Part for ChunkPart<'_> {
    fn bytes(&self) -> usize {
        self.chunk.bytes()
    }

    fn read(&self, reader: &mut PieceReader<'_>) -> Result<()> {
        self.chunk.read(self.name, self.settings, |word| {
            reader.push(word);
            Ok(())
        })
    }
}
