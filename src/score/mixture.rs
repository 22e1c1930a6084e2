//! Averaging a model's probabilities with an n-gram model's.
//!
//! The mixture is a distribution over the model's vocabulary. The n-gram's words outside it add their
//! probability to `<unk>`, and the n-gram's own `<unk>` probability is shared evenly by `<unk>` and the
//! words that the n-gram lacks.

use super::{Parts, Scorer};
use crate::{
    Kind, Ngram, Result, Text,
    error::require,
    ngram::ClassMass,
    text::{END, START},
};

#[derive(Debug)]
pub(super) struct Mixture {
    ngram: Ngram,
    weight: f64,
    /// The n-gram's id for each of the model's words.
    ids: Vec<u32>,
    /// The model's `<unk>`.
    unknown: u32,
    /// One over the number of the model's words that the n-gram reads as unknown.
    unknown_share: f64,
    outside: ClassMass,
}

impl Mixture {
    pub(super) fn start(&self, sentence_start: bool) -> Vec<u32> {
        if sentence_start { vec![self.ngram.id(START)] } else { Vec::new() }
    }

    pub(super) fn advance(&self, history: &mut Vec<u32>, word: &str) {
        if word == END {
            *history = self.start(true);
        } else {
            history.push(self.ngram.id(word));
            history.drain(..history.len().saturating_sub(self.ngram.order()));
        }
    }

    /// The n-gram's probability for one of the model's words.
    pub(super) fn probability(&self, history: &[u32], word: u32) -> f64 {
        let id = self.ids[word as usize];
        let share = if id == Ngram::UNKNOWN { self.unknown_share } else { 1.0 };
        let outside = if word == self.unknown { self.outside.after(&self.ngram, history) } else { 0.0 };
        // Back-offs that stand for zero, or are not normalised, can multiply out of range.
        (share * self.ngram.probability(history, id) + outside).clamp(f64::MIN_POSITIVE, f64::MAX)
    }
}

impl Scorer {
    /// From now on, averages probabilities with `ngram`, whose share is `weight`.
    pub fn mix(&mut self, ngram: Ngram, weight: f64) -> Result<()> {
        require!(
            self.model.shape.kind != Kind::CharRbm,
            "only word models can be mixed with an n-gram model"
        );
        require!((0.0..=1.0).contains(&weight), "the mix weight must be between 0 and 1, not {weight}");
        let vocabulary = &self.model.vocabulary;
        let ids: Vec<u32> = vocabulary.words().iter().map(|word| ngram.id(word)).collect();
        let unknown_share = 1.0 / ids.iter().filter(|&&id| id == Ngram::UNKNOWN).count() as f64;
        let outside = ClassMass::new(&ngram, |word| word != START && vocabulary.id(word).is_none());
        self.mixture =
            Some(Mixture { ngram, weight, ids, unknown: vocabulary.unknown(), unknown_share, outside });
        Ok(())
    }

    /// The n-gram model's share, if there is one.
    pub fn mix_weight(&self) -> Option<f64> {
        self.mixture.as_ref().map(|mixture| mixture.weight)
    }

    /// Sets the n-gram model's share to the one that best predicts `held_out`, and returns it.
    pub fn fit_mix_weight(&mut self, held_out: Text) -> Result<f64> {
        require!(self.mixture.is_some(), "there is no n-gram model to fit a weight for");
        let mut pairs = Vec::new();
        self.for_each_token(held_out, |parts| pairs.push((parts.ln.exp(), parts.ngram)))?;
        // The log likelihood is concave in the weight, so bisect on its slope.
        let (mut low, mut high) = (0.0, 1.0);
        for _ in 0..30 {
            let weight = f64::midpoint(low, high);
            let slope =
                |&(own, ngram): &(f64, f64)| (ngram - own) / (own + weight * (ngram - own)).max(1e-300);
            *(if pairs.iter().map(slope).sum::<f64>() > 0.0 { &mut low } else { &mut high }) = weight;
        }
        let weight = f64::midpoint(low, high);
        self.mixture.iter_mut().for_each(|mixture| mixture.weight = weight);
        Ok(weight)
    }

    /// A token's natural log probability.
    pub(super) fn mixed(&self, Parts { ln, ngram, .. }: Parts) -> f64 {
        let Some(weight) = self.mix_weight() else { return ln };
        let (own, other) = (ln + (-weight).ln_1p(), (weight * ngram).ln());
        own.max(other) + (-(own - other).abs()).exp().ln_1p()
    }
}
