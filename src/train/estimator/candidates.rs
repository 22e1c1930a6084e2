//! Draws candidate words in proportion to unigram^0.75, in time that does not grow with the vocabulary.

/// The power of a word's count in its weight. Below one, it gives rare words more than their share of the
/// draws.
const POWER: f64 = 0.75;
/// A word that never occurs must still be a candidate at times, or nothing would hold its score down.
const LEAST_COUNT: f64 = 0.5;

/// The distribution q from which candidates are drawn.
///
/// Picture the words laid end to end on a line, each as long as its weight. A point on the line picks a word.
#[derive(Debug)]
pub(in crate::train) struct Proposal {
    weights: Vec<f32>,
    /// Where each word ends.
    ends: Vec<f64>,
}

fn smoothed(counts: &[u64]) -> Vec<f64> {
    counts.iter().map(|&count| (count as f64).max(LEAST_COUNT).powf(POWER)).collect()
}

impl Proposal {
    fn new(weights: impl Iterator<Item = f64>) -> Self {
        let weights: Vec<f32> = weights.map(|weight| weight as f32).collect();
        let mut ends = Vec::with_capacity(weights.len());
        let mut end = 0.0;
        for &weight in &weights {
            end += f64::from(weight);
            ends.push(end);
        }
        Self { weights, ends }
    }

    /// For independent draws.
    pub(in crate::train) fn unigram(counts: &[u64]) -> Self {
        Self::new(smoothed(counts).into_iter())
    }

    /// For drawing `count` [`distinct`](Self::distinct) words. Each weight is the probability that its word
    /// is among them, so the weights add up to `count` and none is above one.
    pub(in crate::train) fn inclusion(counts: &[u64], count: usize) -> Self {
        if count >= counts.len() {
            return Self::new(counts.iter().map(|_| 1.0));
        }
        let weights = smoothed(counts);
        let mut sorted = weights.clone();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        // A word whose share of the places would be above one is always included, and takes one place. The
        // others share the places that are left.
        let mut places = count as f64;
        let mut rest = sorted.iter().sum::<f64>();
        for weight in sorted {
            if weight * places <= rest {
                break;
            }
            places -= 1.0;
            rest -= weight;
        }
        Self::new(weights.into_iter().map(|weight| (weight * places / rest).min(1.0)))
    }

    pub(in crate::train) fn ln_weight(&self, word: u32) -> f32 {
        self.weights[word as usize].ln()
    }

    fn total(&self) -> f64 {
        self.ends[self.ends.len() - 1]
    }

    fn word_at(&self, position: f64) -> u32 {
        self.ends[..self.ends.len() - 1].partition_point(|&end| end <= position) as u32
    }

    /// One word, given a `uniform` number from 0 to 1.
    pub(in crate::train) fn draw(&self, uniform: f64) -> u32 {
        self.word_at(uniform * self.total())
    }

    /// Sets `words` by systematic sampling: it takes the word at the point `uniform` of the line, and those
    /// at every whole step from there. No word is longer than a step, so none comes twice. They are in
    /// ascending order.
    pub(in crate::train) fn distinct(&self, uniform: f64, words: &mut Vec<u32>) {
        words.clear();
        let last = self.ends.len() - 1;
        let mut word = 0;
        for step in 0..self.total().round() as usize {
            // The next word is usually near, so the search widens from this one.
            let position = uniform + step as f64;
            let mut reach = 1;
            while word + reach < last && self.ends[word + reach] <= position {
                reach *= 4;
            }
            word += self.ends[word..last.min(word + reach)].partition_point(|&end| end <= position);
            words.push(word as u32);
        }
        // Rounding can put two points in a word of weight one.
        words.dedup();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_is_included_as_often_as_its_weight_says() {
        let counts: Vec<u64> = (1..=50).map(|rank| 5000 / (rank * rank)).chain([0]).collect();
        let proposal = Proposal::inclusion(&counts, 12);
        let mut words = Vec::new();
        let mut seen = [0.0; 51];
        for offset in 0..1000 {
            proposal.distinct((f64::from(offset) + 0.5) / 1000.0, &mut words);
            assert_eq!(words.len(), 12);
            for &word in words.iter() {
                seen[word as usize] += 1e-3;
            }
        }
        for (word, share) in (0..).zip(seen) {
            let expected = proposal.ln_weight(word).exp();
            assert!((share - expected).abs() < 2e-3, "word {word}");
        }
        assert!(seen[0] > 0.999 && seen[50] > 0.0);
    }
}
