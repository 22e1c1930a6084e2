//! The continuous cache.

use std::f64::consts::GOLDEN_RATIO;

use frbm::{Boundaries, Isa, Scorer, Text, Training};
use serde_json::json;

use crate::{
    assert_close,
    fitted::{WORD_KINDS, fitted, random_fitted},
    oracle::{Oracle, dot, softplus, token_scores},
    program::{Folder, number},
    runs::{chain, chain_words, finish, flags, on_threads, training},
    weights::Weights,
};

fn cached(mut scorer: Scorer, tokens: usize) -> Scorer {
    scorer.set_cache(Some(tokens)).unwrap();
    scorer
}

/// Each token's log10 probability, from the equations in `docs/using-a-model.md`.
fn by_the_formula(weights: &Weights, text: &str, size: usize) -> Vec<f64> {
    let mut oracle = Oracle::new(weights);
    let key = |drive: Vec<f64>| -> Vec<f64> {
        let squash = |u: f64| if weights.header["kind"] == "lbl" { u } else { (-softplus(-u)).exp() };
        drive.into_iter().map(squash).collect()
    };
    let mut center = vec![0.0; oracle.drive().len()];
    let mut made_up = oracle.clone();
    let biases =
        weights.words.iter().zip(&weights.tensors["word_bias"].1).filter(|(word, _)| !word.starts_with('<'));
    let shares: Vec<_> = biases.map(|(word, &bias)| (word, f64::from(bias).exp())).collect();
    for index in 1..=512 {
        center.iter_mut().zip(key(made_up.drive())).for_each(|(center, key)| *center += key / 512.0);
        let mut left =
            (f64::from(index) * GOLDEN_RATIO).fract() * shares.iter().map(|(_, share)| share).sum::<f64>();
        let reaches = |(_, share): &&(_, f64)| {
            left -= share;
            left <= 0.0
        };
        made_up.step(shares.iter().find(reaches).unwrap().0);
    }
    let weight = number(&weights.header["cache"]["cache_weight"]);
    let sharpness = number(&weights.header["cache"]["cache_sharpness"]);
    let mut seen: Vec<(Vec<f64>, &str)> = Vec::new();
    let mut scores = Vec::new();
    for token in text.lines().flat_map(|line| line.split(' ').chain(["</s>"])) {
        let own: Vec<f64> = key(oracle.drive()).iter().zip(&center).map(|(k, c)| k - c).collect();
        let likeness = |other: &[f64]| {
            (sharpness * dot(&own, other) / (dot(&own, &own) * dot(other, other)).sqrt()).exp()
        };
        let window = &seen[seen.len().saturating_sub(size)..];
        let total: f64 = window.iter().map(|(other, _)| likeness(other)).sum();
        let same: f64 =
            window.iter().filter(|(_, word)| *word == token).map(|(other, _)| likeness(other)).sum();
        let model = 10f64.powf(oracle.step(token).0);
        scores.push(
            if window.is_empty() { model } else { (1.0 - weight) * model + weight * same / total }.log10(),
        );
        seen.push((own, token));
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
            let found = token_scores(&cached(Scorer::with_isa(weights.load().unwrap(), isa), size), &text);
            assert_eq!(found.len(), expected.len());
            found.iter().zip(&expected).for_each(|(&found, &expected)| assert_close(found, expected, 1e-4));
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
        finish(run).unwrap().0.info().cache.unwrap().weight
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
