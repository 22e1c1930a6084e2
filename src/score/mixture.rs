//! Averaging a model's probabilities with an n-gram model's.
//!
//! The mixture is a distribution over the model's vocabulary. The n-gram's words outside it add their
//! probability to `<unk>`, and the n-gram's own `<unk>` probability is shared evenly by `<unk>` and the
//! words that the n-gram lacks. Where unknown words are told apart, each takes its own part of `<unk>`.

use super::{LogProbabilities, Scorer, state::Owner};
use crate::{
    Error, Model, Ngram, Result, Text,
    error::{require, require_support},
    message::message,
    ngram::ClassMass,
    text::{END, START, UnknownWords},
};

/// The shared words must make up this much of running text, by one of the two models' estimates. The
/// commonest words of a language are over half of any text in it, and punctuation and numbers a fifth.
const LEAST_OVERLAP: f64 = 1.0 / 3.0;

#[derive(Debug)]
pub(super) struct Mixture {
    ngram: Ngram,
    /// The n-gram model's share.
    weight: f64,
    /// The n-gram's id for each of the model's words.
    ids: Vec<u32>,
    /// The model's `<unk>`.
    unknown: u32,
    /// One over the number of the model's words that the n-gram reads as unknown.
    unknown_share: f64,
    /// The total probability of the n-gram's words that the model lacks.
    outside: ClassMass,
}

impl Mixture {
    fn start(&self) -> Vec<u32> {
        vec![self.ngram.id(START)]
    }

    /// Moves the n-gram model's `history` past `word`. It keeps only the words that can still matter, so that
    /// more [`State`](super::State)s are equal.
    pub(super) fn advance(&self, history: &mut Vec<u32>, word: &str) {
        if word == END {
            *history = self.start();
        } else {
            history.push(self.ngram.id(word));
            history.drain(..history.len().saturating_sub(self.ngram.order() - 1));
        }
    }

    /// The n-gram's natural log probability for one of the model's words.
    pub(super) fn ln_probability(&self, history: &[u32], word: u32) -> f64 {
        let outside = if word == self.unknown { self.outside.after(&self.ngram, history) } else { 0.0 };
        bounded_ln(self.probability(history, self.ids[word as usize]) + outside)
    }

    /// The n-gram's natural log probability for a word that the model lacks. Its spelling is charged only if
    /// the n-gram lacks it too.
    pub(super) fn ln_unknown_word(&self, history: &[u32], word: &str, ln_spelling: f64) -> f64 {
        let id = self.ngram.id(word);
        let ln = bounded_ln(self.probability(history, id));
        if id == self.ngram.unknown() { ln + ln_spelling } else { ln }
    }

    /// The probability of one of the n-gram's words, or of one share of its unknown word.
    fn probability(&self, history: &[u32], id: u32) -> f64 {
        if id == self.ngram.unknown() {
            self.unknown_share * self.ngram.unknown_probability(history)
        } else {
            self.ngram.probability(history, id)
        }
    }
}

/// The share of the second model that makes a text likeliest, given each token's probability under two.
pub(crate) fn best_weight(pairs: &[(f64, f64)]) -> f64 {
    /// Each halves the interval, which leaves it a billionth wide.
    const BISECTIONS: usize = 30;
    // The log likelihood is concave in the weight, so bisect on its slope.
    let mut low = 0.0;
    let mut high = 1.0;
    for _ in 0..BISECTIONS {
        let weight = f64::midpoint(low, high);
        let slope = |&(first, second): &(f64, f64)| (second - first) / (first + weight * (second - first));
        if pairs.iter().map(slope).sum::<f64>() > 0.0 {
            low = weight;
        } else {
            high = weight;
        }
    }
    f64::midpoint(low, high)
}

/// A finite log of any probability. Back-off weights that stand for zero, or are not normalised, can multiply
/// out of the range of `f64`.
fn bounded_ln(probability: f64) -> f64 {
    probability.clamp(f64::MIN_POSITIVE, f64::MAX).ln()
}

/// Refuses an n-gram model of other words than the model's. Nearly all of its probability would go to
/// `<unk>`, and the mixture would favour unknown words.
fn check_overlap(model: &Model, ngram: &Ngram) -> Result<()> {
    let vocabulary = &model.vocabulary;
    let is_in_ngram = |&(word, _): &(u32, f64)| ngram.id(vocabulary.word(word)) != ngram.unknown();
    let of_model: f64 = model.word_frequencies().filter(is_in_ngram).map(|(_, share)| share).sum();

    let mut words = ngram.word_frequencies();
    let is_in_model = |&&(word, _): &&(&str, f64)| vocabulary.id(word).is_some();
    let of_ngram: f64 = words.iter().filter(is_in_model).map(|(_, share)| share).sum();
    if of_model.max(of_ngram) >= LEAST_OVERLAP {
        return Ok(());
    }

    // Sorted with the commonest words first, since those show best why the two vocabularies differ.
    words.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
    let mut count = UnknownWords::default();
    for (word, _) in words.iter() {
        count.add(vocabulary, word, vocabulary.id_or_unknown(word));
    }
    let listed = count.words;
    let shared = listed - count.unknown;
    let percent = 100.0 * of_model.abs();
    let cause = message!(
        "cannot be mixed, as it shares only {shared} of its {listed} words with the model, which make up \
         about {percent:.0}% of the model's text; {}",
        count.likely_cause(vocabulary),
    );
    Err(Error::content(ngram.name(), cause))
}

impl Scorer {
    /// From now on, averages probabilities with `ngram`, whose share is `weight`. It is refused if it has
    /// almost none of the model's words.
    pub fn mix(&mut self, ngram: Ngram, weight: f64) -> Result<()> {
        require_support!(
            self.model.shape.kind.has_embeddings(),
            "only word models can be mixed with an n-gram model"
        );
        if !(0.0..=1.0).contains(&weight) {
            let cause = message!("the mix weight must be between 0 and 1, not {weight}");
            return Err(Error::out_of_range("weight", cause));
        }
        check_overlap(&self.model, &ngram)?;
        let vocabulary = &self.model.vocabulary;
        let ids: Vec<u32> = vocabulary.words().iter().map(|word| ngram.id(word)).collect();
        let unknown_share = 1.0 / ids.iter().filter(|&&id| id == ngram.unknown()).count() as f64;
        let outside = ClassMass::new(&ngram, |word| word != START && vocabulary.id(word).is_none());
        self.mixture =
            Some(Mixture { ngram, weight, ids, unknown: vocabulary.unknown(), unknown_share, outside });
        self.owner = Owner::new();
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
        self.for_each_token(held_out, |LogProbabilities { own, ngram, .. }| {
            // Only their ratio matters, and a long spelling would take both below the range of `f64`.
            let larger = own.max(ngram);
            pairs.push(((own - larger).exp(), (ngram - larger).exp()));
        })?;
        let weight = best_weight(&pairs);
        if let Some(mixture) = &mut self.mixture {
            mixture.weight = weight;
        }
        Ok(weight)
    }

    /// The n-gram model's history at the start of a line.
    pub(super) fn ngram_start(&self, sentence_start: bool) -> Vec<u32> {
        self.mixture.as_ref().filter(|_| sentence_start).map_or(Vec::new(), Mixture::start)
    }

    /// A token's natural log probability: the model's own, mixed with the n-gram model's if there is one.
    #[inline]
    pub(super) fn mixed(&self, token: LogProbabilities) -> f64 {
        let Some(weight) = self.mix_weight() else { return token.own };
        let own = token.own + (-weight).ln_1p();
        let other = token.ngram + weight.ln();
        // ln(exp(own) + exp(other)), in a form that cannot underflow.
        let gap = (own - other).abs();
        own.max(other) + (-gap).exp().ln_1p()
    }
}
