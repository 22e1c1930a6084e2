//! Draws candidate words in proportion to unigram^0.75, in time that does not grow with the vocabulary.

/// Words laid end to end, each as long as its weight.
#[derive(Debug)]
pub(in crate::train) struct Proposal {
    weights: Vec<f32>,
    /// Where each word ends.
    ends: Vec<f64>,
}

fn smoothed(counts: &[u64]) -> Vec<f64> {
    // A word that never occurs must still be a candidate at times, or nothing would hold its score down.
    counts.iter().map(|&count| (count as f64).max(0.5).powf(0.75)).collect()
}

impl Proposal {
    fn new(weights: impl Iterator<Item = f64>) -> Self {
        let (weights, mut end): (Vec<f32>, f64) = (weights.map(|weight| weight as f32).collect(), 0.0);
        let running = |&weight: &f32| {
            end += f64::from(weight);
            end
        };
        Self { ends: weights.iter().map(running).collect(), weights }
    }

    /// For independent draws.
    pub(in crate::train) fn unigram(counts: &[u64]) -> Self {
        Self::new(smoothed(counts).into_iter())
    }

    /// For `count` distinct words: the weights are probabilities of inclusion, capped at one.
    pub(in crate::train) fn inclusion(counts: &[u64], count: usize) -> Self {
        if count >= counts.len() {
            return Self::new(counts.iter().map(|_| 1.0));
        }
        let weights = smoothed(counts);
        let mut sorted = weights.clone();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        // The heaviest words are certain; the others share the places that are left.
        let (mut places, mut rest) = (count as f64, sorted.iter().sum::<f64>());
        for weight in sorted {
            if weight * places <= rest {
                break;
            }
            (places, rest) = (places - 1.0, rest - weight);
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

    pub(in crate::train) fn draw(&self, uniform: f64) -> u32 {
        self.word_at(uniform * self.total())
    }

    /// Systematic sampling: the words at one random offset and every whole step from it, ascending.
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
        words.dedup();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_is_included_as_often_as_its_weight_says() {
        let counts: Vec<u64> = (1..=50).map(|rank| 5000 / (rank * rank)).chain([0]).collect();
        let (proposal, mut words, mut seen) = (Proposal::inclusion(&counts, 12), Vec::new(), [0.0; 51]);
        for offset in 0..1000 {
            proposal.distinct((f64::from(offset) + 0.5) / 1000.0, &mut words);
            assert_eq!(words.len(), 12);
            words.iter().for_each(|&word| seen[word as usize] += 1e-3);
        }
        assert!((0..51).all(|word| (seen[word as usize] - proposal.ln_weight(word).exp()).abs() < 2e-3));
        assert!(seen[0] > 0.999 && seen[50] > 0.0);
    }
}
