//! The continuous cache.

use std::f64::consts::GOLDEN_RATIO;

use frbm::{Boundaries, Isa, Scorer, Text, Training};
use serde_json::json;

use crate::{
    assert_close,
    fitted::{WORD_KINDS, fitted, random_fitted},
    oracle::{Oracle, add, cosine, sigmoid, token_scores, words_of},
    program::{Folder, number},
    runs::{chain, chain_words, finish, flags, on_threads, training},
    weights::Weights,
};

fn cached(mut scorer: Scorer, tokens: usize) -> Scorer {
    scorer.set_cache(Some(tokens)).unwrap();
    scorer
}

/// The next token's key, before it is centred.
fn raw_key(oracle: &Oracle<'_>) -> Vec<f64> {
    let drive = oracle.drive();
    if oracle.is_lbl() { drive } else { drive.into_iter().map(sigmoid).collect() }
}

/// The mean key over a made-up text, whose words come at the multiples of the golden ratio in their
/// frequencies.
fn average_key(weights: &Weights) -> Vec<f64> {
    const CONTEXTS: u32 = 512;
    let mut oracle = Oracle::new(weights);
    let frequencies = oracle.frequencies();
    let total: f64 = frequencies.iter().map(|(_, frequency)| frequency).sum();
    let mut sums = vec![0.0; oracle.drive().len()];
    for index in 1..=CONTEXTS {
        sums = add(&sums, &raw_key(&oracle));
        let mut left = (f64::from(index) * GOLDEN_RATIO).fract() * total;
        for &(word, frequency) in &frequencies {
            left -= frequency;
            if left <= 0.0 {
                oracle.step(&weights.words[word]);
                break;
            }
        }
    }
    sums.into_iter().map(|sum| sum / f64::from(CONTEXTS)).collect()
}

/// Each token's log10 probability with a cache of `size` tokens, from the equations in
/// `docs/using-a-model.md`.
fn by_the_formula(weights: &Weights, text: &str, size: usize) -> Vec<f64> {
    let weight = number(&weights.header["cache"]["cache_weight"]);
    let sharpness = number(&weights.header["cache"]["cache_sharpness"]);
    let center = average_key(weights);
    let mut oracle = Oracle::new(weights);
    let mut seen: Vec<(Vec<f64>, &str)> = Vec::new();
    let mut scores = Vec::new();
    for token in words_of(text) {
        let key: Vec<f64> =
            raw_key(&oracle).iter().zip(&center).map(|(value, center)| value - center).collect();
        let mut total = 0.0;
        let mut of_same_word = 0.0;
        for (other_key, word) in seen.iter().rev().take(size) {
            let likeness = (sharpness * cosine(&key, other_key)).exp();
            total += likeness;
            if *word == token {
                of_same_word += likeness;
            }
        }
        let own = 10f64.powf(oracle.step(token).log10);
        let mixed = if seen.is_empty() { own } else { (1.0 - weight) * own + weight * of_same_word / total };
        scores.push(mixed.log10());
        seen.push((key, token));
    }
    scores
}

#[test]
fn cached_scores_follow_the_documented_formula_at_every_level() {
    let text = chain(20, 80, 1);
    for (kind, size) in WORD_KINDS.into_iter().zip([1, 70, 1000]) {
        let settings = json!({ "cache_tokens": 5, "cache_weight": 0.3, "cache_sharpness": 4.0 });
        let weights = Weights::random(kind, &chain_words(20), [2, 19, 19]).with("cache", settings);
        let expected = by_the_formula(&weights, &text, size);
        for isa in Isa::available() {
            let scorer = cached(Scorer::with_isa(weights.load().unwrap(), isa), size);
            let found = token_scores(&scorer, &text);
            assert_eq!(found.len(), expected.len());
            for (&found, &expected) in found.iter().zip(&expected) {
                assert_close(found, expected, 1e-4);
            }
        }
    }
}

#[test]
fn the_mixture_sums_to_one_and_separate_lines_share_nothing() {
    for kind in WORD_KINDS {
        let plain = Weights::tiny(kind).scorer();
        let scorer = cached(Weights::tiny(kind).scorer(), 3);
        let lines: Vec<String> =
            scorer.model().vocabulary().words().iter().map(|word| format!("a b a c {word}")).collect();
        let sentences = scorer.score_batch(&lines, Boundaries::SENTENCE).unwrap();
        assert_close(sentences.iter().map(|line| 10f64.powf(line.tokens[4].log10)).sum(), 1.0, 1e-5);
        let first = plain.score("a").unwrap().tokens[0].log10;
        assert!(sentences.iter().all(|line| line.tokens[0].log10 == first));
    }
}

#[test]
fn a_cached_score_does_not_depend_on_its_batch_or_the_threads() {
    let text = chain(40, 700, 3);
    let lines: Vec<&str> = text.lines().collect();
    let model = random_fitted("temporal", [2, 5, 20], true);
    for scorer in [Scorer::new(model.clone()), fitted(Scorer::new(model))].map(|scorer| cached(scorer, 100)) {
        let at_once = on_threads(3, || scorer.stream(Boundaries::SENTENCE).totals(&lines).unwrap());
        let mut stream = scorer.stream(Boundaries::SENTENCE);
        let apart: Vec<_> = lines.chunks(7).flat_map(|lines| stream.totals(lines).unwrap()).collect();
        assert!(at_once == apart);
    }
}

#[test]
fn training_gives_the_cache_more_weight_on_text_that_repeats_itself() {
    let weight = |valid: String| {
        let run =
            Training { valid: Some(Text::from(valid)), ..training(&chain(200, 1500, 1), &flags("frbm", "")) };
        let (model, _) = finish(run).unwrap();
        model.info().cache.unwrap().weight
    };
    let fresh = weight(chain(200, 100, 2));
    let repeating = weight(chain(200, 5, 2).repeat(20));
    assert!(repeating > 0.4 && fresh < repeating - 0.1, "{fresh}, {repeating}");
}

#[test]
fn the_program_reports_cached_figures_as_such() {
    let folder = Folder::with_model(&Weights::tiny("frbm")).with("text", "a b c\n".repeat(30));
    let plain = folder.json("eval model text");
    let with_cache = folder.json("eval model --cache text");
    assert!(plain.get("cache_tokens").is_none() && with_cache["cache_tokens"] == 500);
    assert!(number(&with_cache["perplexity"]) < number(&plain["perplexity"]));
    let total: f64 =
        folder.ok("score model text --cache 7").lines().map(|line| line.parse::<f64>().unwrap()).sum();
    assert_close(total, number(&folder.json("eval model text --cache 7")["log10"]), 1e-4);
    folder.fails("eval model text --cache 0", &["between 1 and"]);
    Folder::with_model(&Weights::tiny("char-rbm"))
        .with("text", "a")
        .fails("eval model text --cache", &["word models"]);
}
