//! The models' defining equations, in plain f64.

use std::f64::consts::LN_10;

use crate::weights::Weights;

/// A word that is not given.
const ANY: usize = usize::MAX;
/// The last word of a sentence that is not given.
const LAST: usize = usize::MAX - 1;

#[derive(Clone)]
pub struct Oracle<'a> {
    /// The embeddings of [`ANY`] and [`LAST`].
    stand_ins: [Vec<f64>; 2],
    weights: &'a Weights,
    /// Oldest first.
    context: Vec<usize>,
    state: Vec<f64>,
    /// Each word's g_w and a_w.
    pub targets: Vec<(Vec<f64>, f64)>,
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

impl<'a> Oracle<'a> {
    pub fn new(weights: &'a Weights) -> Self {
        let mut oracle = Self {
            stand_ins: Default::default(),
            weights,
            context: Vec::new(),
            state: Vec::new(),
            targets: Vec::new(),
        };
        oracle.restart();
        oracle.targets = (0..weights.words.len()).map(|word| oracle.target(word)).collect();
        if weights.has_characters() {
            return oracle;
        }
        let biases = oracle.row("word_bias", 0).unwrap();
        let ordinary = (0..biases.len()).filter(|&word| !weights.words[word].starts_with('<'));
        let mut frequencies: Vec<_> = ordinary.map(|word| (word, biases[word].exp())).collect();
        oracle.stand_ins[0] = oracle.mean_embedding(&frequencies);
        if weights.header["continuous"] == true {
            frequencies.sort_by(|a, b| b.1.total_cmp(&a.1));
            frequencies.truncate(64);
            for (word, weight) in &mut frequencies {
                let mut after_word = oracle.clone();
                after_word.start_after(&[*word]);
                *weight = weight.ln() + LN_10 * after_word.step("</s>").0;
            }
            let highest = frequencies.iter().map(|&(_, ln)| ln).fold(f64::MIN, f64::max);
            frequencies.iter_mut().for_each(|(_, weight)| *weight = (*weight - highest).exp());
            oracle.stand_ins[1] = oracle.mean_embedding(&frequencies);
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

    fn start_after(&mut self, words: &[usize]) {
        self.context.fill(ANY);
        self.context.extend(words);
        self.context.drain(..words.len());
    }

    fn embedding(&self, word: usize) -> Option<Vec<f64>> {
        match word {
            ANY => Some(self.stand_ins[0].clone()),
            LAST => Some(self.stand_ins[1].clone()),
            _ => self.row("embeddings", word),
        }
    }

    fn mean_embedding(&self, weights: &[(usize, f64)]) -> Vec<f64> {
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        let mut mean = vec![0.0; self.embedding(0).unwrap().len()];
        for &(word, weight) in weights {
            let embedding = self.embedding(word).unwrap();
            mean.iter_mut().zip(embedding).for_each(|(mean, value)| *mean += weight / total * value);
        }
        mean
    }

    /// A row of a tensor seen as a matrix as wide as its last dimension.
    fn row(&self, name: &str, row: usize) -> Option<Vec<f64>> {
        let tensors = &self.weights.tensors;
        let (shape, values) = tensors.get(name).or(tensors.get(&format!("layers.0.{name}")))?;
        Some(values.chunks(*shape.last()?).nth(row)?.iter().map(|&value| value.into()).collect())
    }

    pub fn last_word(&self) -> usize {
        self.context[self.context.len() - 1]
    }

    pub fn id(&self, token: &str) -> usize {
        let find = |token: &str| self.weights.words.iter().position(|word| word == token);
        find(token).or(find("<unk>")).or(find("\u{fffd}")).unwrap()
    }

    fn restart(&mut self) {
        let Weights { tensors, words, .. } = self.weights;
        let (shape, skip, padding) = match tensors.get("context_weights") {
            Some((shape, _)) => (shape, 0, words.len()),
            None => (&tensors["layers.0.input_weights"].0, 1, self.id(" ")),
        };
        (self.context, self.state) = (vec![padding; shape[0] - skip], vec![0.0; shape[2]]);
    }

    /// What `word` adds to the hidden units through block `slot` of the weights `name`.
    fn input(&self, name: &str, slot: usize, word: usize) -> Vec<f64> {
        let Some(embedding) = self.embedding(word) else {
            return self.row("input_weights", slot * self.weights.words.len() + word).unwrap();
        };
        let mut sum = vec![0.0; self.state.len()];
        for (feature, value) in embedding.iter().enumerate() {
            let row = self.row(name, slot * embedding.len() + feature).unwrap();
            sum.iter_mut().zip(row).for_each(|(sum, weight)| *sum += value * weight);
        }
        sum
    }

    fn target(&self, word: usize) -> (Vec<f64>, f64) {
        let Some(embedding) = self.row("embeddings", word) else {
            let slot = self.context.len();
            return (self.input("", slot, word), self.row("input_bias", slot).unwrap()[word]);
        };
        let term =
            dot(&embedding, &self.row("feature_bias", 0).unwrap()) + self.row("word_bias", 0).unwrap()[word];
        (if self.is_lbl() { embedding } else { self.input("target_weights", 0, word) }, term)
    }

    fn is_lbl(&self) -> bool {
        self.weights.header["kind"] == "lbl"
    }

    /// u.
    pub fn drive(&self) -> Vec<f64> {
        let inputs =
            self.context.iter().enumerate().map(|(slot, &word)| self.input("context_weights", slot, word));
        let parts: Vec<_> = inputs.chain(self.row("hidden_bias", 0)).collect();
        let recurrent = |unit| self.row("recurrent_weights", unit).map_or(0.0, |row| dot(&row, &self.state));
        (0..self.state.len())
            .map(|unit| recurrent(unit) + parts.iter().map(|part| part[unit]).sum::<f64>())
            .collect()
    }

    /// Moves past `token`. Returns its log10 probability, and the lowest of any word in its place.
    pub fn step(&mut self, token: &str) -> (f64, f64) {
        let (word, drive) = (self.id(token), self.drive());
        let gain = |input: &[f64]| match self.is_lbl() {
            true => dot(&drive, input),
            false => drive.iter().zip(input).map(|(u, g)| softplus(u + g)).sum(),
        };
        let scores: Vec<f64> = self.targets.iter().map(|(input, term)| term + gain(input)).collect();
        let [max, min] = [f64::max, f64::min].map(|pick| scores.iter().copied().reduce(pick).unwrap());
        let normalizer = max + scores.iter().map(|score| (score - max).exp()).sum::<f64>().ln();

        self.state =
            drive.iter().zip(&self.targets[word].0).map(|(u, g)| (-softplus(-u - g)).exp()).collect();
        self.context.push(word);
        self.context.remove(0);
        if token == "</s>" && self.weights.header["continuous"] != true {
            self.restart();
        }
        ((scores[word] - normalizer) / LN_10, (min - normalizer) / LN_10)
    }

    /// [`step`](Self::step) for each token of a clean text.
    pub fn text(mut self, text: &str) -> Vec<(f64, f64)> {
        if self.weights.has_characters() {
            return text.chars().map(|symbol| self.step(&symbol.to_string())).collect();
        }
        text.lines()
            .flat_map(|line| line.split_whitespace().chain(["</s>"]))
            .map(|word| self.step(word))
            .collect()
    }
}

/// The oracle knows nothing of spelling.
pub fn by_class(mut scorer: frbm::Scorer) -> frbm::Scorer {
    scorer.set_unknown(frbm::Unknown::Class);
    scorer
}

/// Each token's log10 probability.
pub fn token_scores(scorer: &frbm::Scorer, text: &str) -> Vec<f64> {
    let sentences = scorer.stream(frbm::Boundaries::SENTENCE).score(&text.lines().collect::<Vec<_>>());
    sentences.unwrap().into_iter().flat_map(|sentence| sentence.tokens).map(|token| token.log10).collect()
}
