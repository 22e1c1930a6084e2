//! The models' defining equations, as `docs/models.md` gives them, in plain `f64` and with no thought for
//! speed.

use std::f64::consts::LN_10;

use frbm::{Boundaries, Scorer, Unknown};

use crate::weights::Weights;

/// Stands in a context for a word that is not given.
const ANY: usize = usize::MAX;
/// Stands for the last word of a sentence that is not given.
const LAST: usize = usize::MAX - 1;
/// The embedding of [`LAST`] is a mean over this many of the commonest words.
const LAST_WORD_CANDIDATES: usize = 64;

/// A model at some place in a text.
#[derive(Clone)]
pub struct Oracle<'a> {
    weights: &'a Weights,
    any_embedding: Vec<f64>,
    last_embedding: Vec<f64>,
    /// Oldest first.
    context: Vec<usize>,
    /// The last token's hidden probabilities.
    state: Vec<f64>,
    /// One for each word.
    pub targets: Vec<Target>,
}

/// A word in the predicted slot.
#[derive(Clone)]
pub struct Target {
    /// g_w.
    pub input: Vec<f64>,
    /// a_w.
    pub term: f64,
}

/// What the model made of one token.
pub struct Step {
    pub log10: f64,
    /// The lowest log10 probability of any word in its place.
    pub lowest_log10: f64,
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn cosine(a: &[f64], b: &[f64]) -> f64 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

pub fn sigmoid(x: f64) -> f64 {
    (-softplus(-x)).exp()
}

/// The elementwise sum.
pub fn add(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn add_scaled(sums: &mut [f64], scale: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}

/// The words of a clean text, with `</s>` after each line.
pub fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split_whitespace().chain(["</s>"]))
}

impl<'a> Oracle<'a> {
    /// At the start of a text.
    pub fn new(weights: &'a Weights) -> Self {
        let mut oracle = Self {
            weights,
            any_embedding: Vec::new(),
            last_embedding: Vec::new(),
            context: Vec::new(),
            state: Vec::new(),
            targets: Vec::new(),
        };
        oracle.restart();
        oracle.targets = (0..weights.words.len()).map(|word| oracle.target(word)).collect();
        if weights.has_characters() {
            return oracle;
        }
        oracle.any_embedding = oracle.mean_embedding(&oracle.frequencies());
        if oracle.is_continuous() {
            oracle.last_embedding = oracle.mean_embedding(&oracle.last_words());
            oracle.start_after(&[LAST, oracle.id("</s>")]);
        }
        oracle
    }

    /// For text that starts in the middle of a sentence.
    pub fn in_mid_sentence(weights: &'a Weights) -> Self {
        let mut oracle = Self::new(weights);
        oracle.start_after(&[]);
        oracle
    }

    /// Each ordinary word with exp(b_w), which is in proportion to its frequency.
    pub fn frequencies(&self) -> Vec<(usize, f64)> {
        let biases = self.row("word_bias", 0).unwrap();
        let ordinary = (0..biases.len()).filter(|&word| !self.weights.words[word].starts_with('<'));
        ordinary.map(|word| (word, biases[word].exp())).collect()
    }

    /// The commonest words, each with a weight in proportion to its chance of being the one before `</s>`.
    fn last_words(&self) -> Vec<(usize, f64)> {
        let mut commonest = self.frequencies();
        commonest.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        commonest.truncate(LAST_WORD_CANDIDATES);
        let mut ln_weights = Vec::new();
        for (word, frequency) in commonest {
            let mut after_word = self.clone();
            after_word.start_after(&[word]);
            ln_weights.push((word, frequency.ln() + LN_10 * after_word.step("</s>").log10));
        }
        let highest = ln_weights.iter().map(|&(_, ln)| ln).fold(f64::MIN, f64::max);
        ln_weights.into_iter().map(|(word, ln)| (word, (ln - highest).exp())).collect()
    }

    /// Sets the context to end in `words`, with [`ANY`] before them.
    fn start_after(&mut self, words: &[usize]) {
        self.context.fill(ANY);
        self.context.extend(words);
        self.context.drain(..words.len());
    }

    /// Goes to the start of a sentence.
    fn restart(&mut self) {
        let Weights { tensors, words, .. } = self.weights;
        if self.weights.has_characters() {
            let shape = &tensors["layers.0.input_weights"].shape;
            self.context = vec![self.id(" "); shape[0] - 1];
            self.state = vec![0.0; shape[2]];
        } else {
            let shape = &tensors["context_weights"].shape;
            // The row of `<s>` comes after the words'.
            self.context = vec![words.len(); shape[0]];
            self.state = vec![0.0; shape[2]];
        }
    }

    /// A character has none.
    fn embedding(&self, word: usize) -> Option<Vec<f64>> {
        match word {
            ANY => Some(self.any_embedding.clone()),
            LAST => Some(self.last_embedding.clone()),
            _ => self.row("embeddings", word),
        }
    }

    fn mean_embedding(&self, weights: &[(usize, f64)]) -> Vec<f64> {
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        let mut mean = vec![0.0; self.embedding(0).unwrap().len()];
        for &(word, weight) in weights {
            add_scaled(&mut mean, weight / total, &self.embedding(word).unwrap());
        }
        mean
    }

    /// A row of a tensor, which is seen as a matrix as wide as its last dimension. `None` if the model lacks
    /// it.
    fn row(&self, name: &str, row: usize) -> Option<Vec<f64>> {
        let tensors = &self.weights.tensors;
        let tensor = tensors.get(name).or(tensors.get(&format!("layers.0.{name}")))?;
        let width = *tensor.shape.last()?;
        let values = tensor.values.chunks(width).nth(row)?;
        Some(values.iter().copied().map(f64::from).collect())
    }

    pub fn last_word(&self) -> usize {
        self.context[self.context.len() - 1]
    }

    /// The id of `token`, or else that of the unknown word or character.
    pub fn id(&self, token: &str) -> usize {
        let find = |token: &str| self.weights.words.iter().position(|word| word == token);
        find(token).or(find("<unk>")).or(find("\u{fffd}")).unwrap()
    }

    /// What a character in `slot` adds to the hidden units.
    fn character_input(&self, slot: usize, character: usize) -> Vec<f64> {
        self.row("input_weights", slot * self.weights.words.len() + character).unwrap()
    }

    /// What a word adds to the hidden units, through block `slot` of the weights `name`.
    fn word_input(&self, name: &str, slot: usize, embedding: &[f64]) -> Vec<f64> {
        let mut input = vec![0.0; self.state.len()];
        for (feature, &value) in embedding.iter().enumerate() {
            let row = self.row(name, slot * embedding.len() + feature).unwrap();
            add_scaled(&mut input, value, &row);
        }
        input
    }

    fn target(&self, word: usize) -> Target {
        let Some(embedding) = self.embedding(word) else {
            let slot = self.context.len();
            let term = self.row("input_bias", slot).unwrap()[word];
            return Target { input: self.character_input(slot, word), term };
        };
        let feature_bias = self.row("feature_bias", 0).unwrap();
        let term = dot(&embedding, &feature_bias) + self.row("word_bias", 0).unwrap()[word];
        let input = if self.is_lbl() { embedding } else { self.word_input("target_weights", 0, &embedding) };
        Target { input, term }
    }

    pub fn is_lbl(&self) -> bool {
        self.weights.header["kind"] == "lbl"
    }

    fn is_continuous(&self) -> bool {
        self.weights.header["continuous"] == true
    }

    /// u = b_h + Σ_i W_iᵀ r_{c_i} + A·p, without the parts that the model lacks.
    pub fn drive(&self) -> Vec<f64> {
        let mut drive = self.row("hidden_bias", 0).unwrap_or(vec![0.0; self.state.len()]);
        for (slot, &word) in self.context.iter().enumerate() {
            let input = match self.embedding(word) {
                Some(embedding) => self.word_input("context_weights", slot, &embedding),
                None => self.character_input(slot, word),
            };
            add_scaled(&mut drive, 1.0, &input);
        }
        for (unit, value) in drive.iter_mut().enumerate() {
            if let Some(row) = self.row("recurrent_weights", unit) {
                *value += dot(&row, &self.state);
            }
        }
        drive
    }

    /// A word's unnormalised log probability.
    pub fn score(&self, drive: &[f64], target: &Target) -> f64 {
        if self.is_lbl() {
            return target.term + dot(drive, &target.input);
        }
        let fields = add(drive, &target.input);
        target.term + fields.into_iter().map(softplus).sum::<f64>()
    }

    /// Scores `token`, and moves past it.
    pub fn step(&mut self, token: &str) -> Step {
        let word = self.id(token);
        let drive = self.drive();
        let scores: Vec<f64> = self.targets.iter().map(|target| self.score(&drive, target)).collect();
        let highest = scores.iter().copied().fold(f64::MIN, f64::max);
        let lowest = scores.iter().copied().fold(f64::MAX, f64::min);
        let scaled_total: f64 = scores.iter().map(|score| (score - highest).exp()).sum();
        let ln_total = highest + scaled_total.ln();

        self.state = add(&drive, &self.targets[word].input).into_iter().map(sigmoid).collect();
        self.context.push(word);
        self.context.remove(0);
        if token == "</s>" && !self.is_continuous() {
            self.restart();
        }
        Step { log10: (scores[word] - ln_total) / LN_10, lowest_log10: (lowest - ln_total) / LN_10 }
    }

    /// [`step`](Self::step) for each token of a clean text.
    pub fn text(mut self, text: &str) -> Vec<Step> {
        if self.weights.has_characters() {
            return text.chars().map(|symbol| self.step(&symbol.to_string())).collect();
        }
        words_of(text).map(|word| self.step(word)).collect()
    }
}

/// Makes `scorer` charge nothing for an unknown word's spelling, as the oracle does not.
pub fn by_class(mut scorer: Scorer) -> Scorer {
    scorer.set_unknown(Unknown::Class);
    scorer
}

/// Each token's log10 probability.
pub fn token_scores(scorer: &Scorer, text: &str) -> Vec<f64> {
    let lines: Vec<&str> = text.lines().collect();
    let sentences = scorer.stream(Boundaries::SENTENCE).score(&lines).unwrap();
    sentences.into_iter().flat_map(|sentence| sentence.tokens).map(|token| token.log10).collect()
}
