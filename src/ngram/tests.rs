//! Random pruned models, large enough for tables to grow, against the definition of backing off.

use std::{collections::BTreeMap, fmt::Write};

use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use super::{ClassMass, Ngram};

const WORDS: u32 = 30;
const ORDER: usize = 4;

/// The log10 probability and back-off of each n-gram.
struct Entries(BTreeMap<Vec<u32>, (f32, f32)>);

fn spelling(word: u32) -> String {
    if word == 0 { "</s>".into() } else { format!("w{word}") }
}

impl Entries {
    /// Every n-gram has its context, as the toolkits see to, but many lack their shorter ends.
    fn random(rng: &mut Generator) -> Self {
        let mut entries = BTreeMap::new();
        let unigrams = (0..WORDS).map(|word| vec![word]);
        let longest: Vec<_> = (0..6000).map(|_| random_words(rng, ORDER)).collect();
        for words in unigrams.chain(longest) {
            for length in 1..=words.len() {
                let weights = (rng.random_range(-3.0..-1.0), rng.random_range(-1.0..0.2));
                entries.insert(words[..length].to_vec(), weights);
            }
        }
        Self(entries)
    }

    fn arpa(&self, rng: &mut Generator) -> String {
        let mut header = String::from("\\data\\\n");
        let mut sections = String::new();
        for order in 1..=ORDER {
            let mut entries: Vec<_> = self.0.iter().filter(|(words, _)| words.len() == order).collect();
            entries.shuffle(rng);
            writeln!(header, "ngram {order}={}", entries.len()).unwrap();
            writeln!(sections, "\\{order}-grams:").unwrap();
            for (words, (log10, backoff)) in entries {
                let words: Vec<_> = words.iter().copied().map(spelling).collect();
                writeln!(sections, "{log10}\t{}\t{backoff}", words.join(" ")).unwrap();
            }
        }
        format!("{header}{sections}\\end\\\n")
    }

    fn probability(&self, history: &[u32], word: u32) -> f64 {
        if let Some(&(log10, _)) = self.0.get(&[history, &[word]].concat()) {
            return 10f64.powf(log10.into());
        }
        let backoff = self.0.get(history).map_or(0.0, |&(_, backoff)| backoff);
        10f64.powf(backoff.into()) * self.probability(&history[1..], word)
    }
}

fn random_words(rng: &mut Generator, count: usize) -> Vec<u32> {
    (0..count).map(|_| rng.random_range(0..WORDS)).collect()
}

#[test]
fn probabilities_and_class_masses_follow_the_definition() {
    let mut rng = Generator::seed_from_u64(1);
    let entries = Entries::random(&mut rng);
    let ngram = Ngram::read_arpa(entries.arpa(&mut rng).into()).unwrap();
    let id = |word: u32| ngram.id(&spelling(word));
    let is_member = |word: &str| word.starts_with("w1");
    let class = ClassMass::new(&ngram, is_member);

    for trial in 0..2000 {
        let history = random_words(&mut rng, trial % ORDER);
        let ids: Vec<u32> = history.iter().copied().map(id).collect();
        let mut mass = 0.0;
        for word in 0..WORDS {
            let expected = entries.probability(&history, word);
            let found = ngram.probability(&ids, id(word));
            assert!((found / expected - 1.0).abs() < 1e-12, "{history:?} {word}");
            mass += if is_member(&spelling(word)) { expected } else { 0.0 };
        }
        assert!((class.after(&ngram, &ids) / mass - 1.0).abs() < 1e-5, "{history:?}");
    }
}

#[test]
fn of_words_that_differ_only_in_their_accents_the_first_is_the_word() {
    for [first, second] in [["é", "e\u{301}"], ["e\u{301}", "é"]] {
        let arpa = format!("\\data\\\nngram 1=3\n\\1-grams:\n-3 </s>\n-1 {first}\n-2 {second}\n\\end\\\n");
        let ngram = Ngram::read_arpa(arpa.into()).unwrap();
        assert!((ngram.probability(&[], ngram.id("é")) - 0.1).abs() < 1e-9);
        let others = ClassMass::new(&ngram, |word| !matches!(word, "é" | "</s>"));
        assert!((others.after(&ngram, &[]) - 0.01).abs() < 1e-9);
    }
}
