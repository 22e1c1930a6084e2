//! Scores are the defining equations' own, however the text arrives.

use std::f64::consts::LN_10;

use frbm::{Boundaries, Isa, Scorer};

use crate::{
    assert_close,
    oracle::{Oracle, Target, by_class, dot, token_scores},
    runs::{bytes, chain, chain_words, flags, on_threads, train},
    weights::{KINDS, Weights},
};

/// A random model with `vocabulary` tokens, which include those of [`chain`].
fn random(kind: &str, vocabulary: usize, sizes: [usize; 3]) -> Weights {
    // `Weights` adds two tokens of its own.
    let count = vocabulary - 2;
    let characters = "w\n0123456789".chars().chain('一'..);
    let tokens = if kind == "char-rbm" {
        characters.take(count).map(String::from).collect()
    } else {
        chain_words(count)
    };
    Weights::random(kind, &tokens, sizes)
}

fn assert_matches_oracle(weights: &Weights, text: &str) {
    assert_matches_oracle_after(0, weights, text, 0.0);
}

/// Checks all but the first `skipped` tokens. Each may be off by 1e-4, and by `relative` of the largest
/// |log10 P| that any word has in its place.
fn assert_matches_oracle_after(skipped: usize, weights: &Weights, text: &str, relative: f64) {
    let model = format!("{}, V {}", weights.header, weights.words.len());
    let steps = Oracle::new(weights).text(text);
    for isa in Isa::available() {
        let scorer = by_class(Scorer::with_isa(weights.load().unwrap(), isa));
        let found = token_scores(&scorer, text);
        assert_eq!(found.len(), steps.len());
        for (at, (found, step)) in found.iter().zip(&steps).enumerate().skip(skipped) {
            let expected = step.log10;
            let tolerance = 1e-4 + relative * step.lowest_log10.abs();
            assert!(
                (found - expected).abs() <= tolerance,
                "{model}, {isa}, token {at}: {found} should be {expected}"
            );
        }
    }
}

/// Models of every kind whose sizes fill no whole vector or tile, each with a text.
fn ragged_models() -> Vec<(Weights, String)> {
    let shapes = [(2, [1, 1, 1]), (17, [2, 5, 15]), (67, [3, 17, 33]), (48, [9, 16, 64]), (531, [2, 9, 131])];
    let mut models = Vec::new();
    for (vocabulary, sizes) in shapes {
        let text = chain(vocabulary, 4, 1) + "\nunseen <unk> w0\n";
        for kind in KINDS {
            for continuous in [false, true] {
                models.push((random(kind, vocabulary, sizes).with("continuous", continuous), text.clone()));
            }
        }
    }
    models
}

#[test]
fn every_kind_matches_the_oracle_at_ragged_sizes() {
    for (weights, text) in ragged_models() {
        assert_matches_oracle(&weights, &text);
    }
}

#[test]
fn weights_scaled_30_times_match_the_oracle() {
    for (weights, text) in ragged_models() {
        // So strong a recurrence over one-hot inputs is chaotic: it multiplies any rounding at each step.
        let recurrence = if weights.has_characters() { 1.0 / 30.0 } else { 1.0 };
        // A continuous model's start is a mean of embeddings that is weighted by scores, so it passes their
        // rounding through the large weights a second time. The test above checks the tokens that see it.
        let context = weights.tensors.get("context_weights").filter(|_| weights.header["continuous"] == true);
        let skipped = context.map_or(0, |tensor| tensor.shape[0]);
        let scaled = weights.scaled("", 30.0).scaled("recurrent", recurrence);
        assert_matches_oracle_after(skipped, &scaled, &text, 2e-6);
    }
}

#[test]
fn trained_models_are_saved_in_the_documented_layout() {
    for kind in KINDS {
        let model = train(&chain(12, 100, 1), &flags(kind, ""));
        let weights = Weights::parse(&bytes(&model));
        let text = chain(14, 5, 2);
        assert_matches_oracle(&weights, &text);
        assert_eq!(token_scores(&Scorer::new(model), &text), token_scores(&weights.scorer(), &text));
    }
}

#[test]
fn probabilities_sum_to_one_and_agree_with_scores() {
    for kind in KINDS {
        let scorer = random(kind, 531, [2, 9, 33]).scorer();
        let (context, next) = if kind == "char-rbm" { ("w1 w", "5") } else { ("w1 w2 ", "w5") };
        let all = scorer.predict(context, usize::MAX).unwrap();
        assert_eq!(all.len(), 531);
        assert_close(all.iter().map(|word| word.probability).sum(), 1.0, 1e-5);
        let scored = scorer.score(&format!("{context}{next}")).unwrap().tokens;
        let predicted = all.iter().find(|word| word.word == next).unwrap();
        assert_close(predicted.log10, scored[scored.len() - 2].log10, 1e-5);

        let best = &all[0];
        let worst = &all[530];
        let raw = scorer.unnormalized_log10(context, &[&best.word, &worst.word]).unwrap();
        assert_close(raw[0] - raw[1], best.log10 - worst.log10, 1e-4);
    }
}

#[test]
fn an_all_zero_model_has_perplexity_v() {
    for kind in KINDS {
        let scorer = by_class(random(kind, 67, [2, 5, 33]).scaled("", 0.0).scorer());
        assert_close(scorer.evaluate(chain(70, 9, 1).into()).unwrap().perplexity, 67.0, 1e-3);
    }
}

#[test]
fn the_marginal_equals_the_enumeration_of_words_and_hidden_states() {
    const HIDDEN: usize = 7;
    let weights = Weights::random("frbm", &["a", "b", "c"], [2, 3, HIDDEN]).scaled("", 4.0);
    let mut oracle = Oracle::new(&weights);
    oracle.step("b");
    let drive = oracle.drive();
    // The sum of exp(−E(w, h)) over every state h of the hidden units.
    let mass = |target: &Target| {
        let mut mass = 0.0;
        for bits in 0..1 << HIDDEN {
            let hidden: [f64; HIDDEN] = std::array::from_fn(|unit| f64::from(bits >> unit & 1));
            mass += (dot(&drive, &hidden) + dot(&target.input, &hidden) + target.term).exp();
        }
        mass
    };
    let total: f64 = oracle.targets.iter().map(mass).sum();
    for next in weights.scorer().predict("b", 5).unwrap() {
        let word = weights.words.iter().position(|word| *word == next.word).unwrap();
        assert_close(next.probability, mass(&oracle.targets[word]) / total, 1e-5);
    }
}

/// Over 2¹⁷ tokens, which is more than any of the scorer's chunks holds.
#[test]
fn a_score_does_not_depend_on_its_batch_or_the_threads() {
    for (kind, continuous) in
        [("frbm", false), ("lbl", true), ("temporal", false), ("temporal", true), ("char-rbm", true)]
    {
        let weights = random(kind, 40, [3, 5, 17]).with("continuous", continuous);
        let text = chain(40, if kind == "char-rbm" { 6500 } else { 19_000 }, 1);
        let scorer = weights.scorer();
        let lines = text.lines().collect::<Vec<_>>();
        let whole = on_threads(3, || scorer.stream(Boundaries::SENTENCE).score(&lines).unwrap());

        let mut stream = scorer.stream(Boundaries::SENTENCE);
        let mut done = 0;
        let first_sizes = [1, 1, 2, 13, 100, 1500, 1];
        let rest = lines.len() - first_sizes.iter().sum::<usize>();
        for size in first_sizes.into_iter().chain([rest]) {
            let part = on_threads(1, || stream.score(&lines[done..][..size]).unwrap());
            assert!(part == whole[done..][..size], "{kind}: {size} lines from line {done}");
            done += size;
        }

        let tokens = whole.iter().flat_map(|sentence| &sentence.tokens);
        let evaluation = scorer.evaluate(text.as_str().into()).unwrap();
        assert!(evaluation.tokens > 1 << 17 && evaluation.tokens == tokens.clone().count() as u64);
        assert_close(evaluation.log10, tokens.map(|token| token.log10).sum(), 1e-6);
    }
}

#[test]
fn a_fragment_starts_after_average_words_and_never_after_unk() {
    for kind in ["frbm", "temporal", "lbl"] {
        let weights = random(kind, 17, [3, 5, 15]);
        let expected = Oracle::in_mid_sentence(&weights).text("w1 w2 w3 w4");
        let fragment = Boundaries { bos: false, eos: true };
        let found = weights.scorer().score_batch(&["w5", "w1 w2 w3 w4"], fragment).unwrap();
        assert_eq!(found[1].tokens.len(), expected.len());
        for (found, expected) in found[1].tokens.iter().zip(expected) {
            assert_close(found.log10, expected.log10, 1e-5);
        }
    }
}

#[test]
fn a_continuous_model_scores_lone_sentences_as_a_sentence_model_does() {
    // Each sentence starts with the same word, which only a model that knows where it is can foresee.
    let marked =
        |seed| chain(12, 300, seed).lines().map(|line| format!("first {line}\n")).collect::<String>();
    let test = marked(2);
    let lines: Vec<&str> = test.lines().collect();
    for kind in ["frbm", "temporal", "lbl"] {
        // The sum of the test lines' perplexities, over three seeds.
        let total_perplexity = |flag: &str| {
            let mut total = 0.0;
            for seed in 1..=3 {
                let flags = flags(kind, &format!("--epochs 10 --seed {seed} {flag}"));
                let scorer = Scorer::new(train(&marked(1), &flags));
                assert_eq!(scorer.predict("", 1).unwrap()[0].word, "first");
                let scores = scorer.independent_stream(Boundaries::SENTENCE).totals(&lines).unwrap();
                total += scores.iter().map(|line| line.perplexity()).sum::<f64>();
            }
            total
        };
        let sentence = total_perplexity("");
        let continuous = total_perplexity("--continuous");
        assert!(continuous < 1.03 * sentence, "{kind}: {continuous} against {sentence}");
    }
}

#[test]
fn hypotheses_score_as_they_do_alone() {
    for kind in KINDS {
        let scorer = random(kind, 9, [2, 5, 17]).with("continuous", true).scorer();
        let text = chain(4, 1500, 1);
        let lines: Vec<&str> = text.lines().collect();
        let batch = scorer.score_batch(&lines, Boundaries::SENTENCE).unwrap();
        for at in (0..lines.len()).step_by(29) {
            assert_eq!(batch[at], scorer.score(lines[at]).unwrap());
        }

        let list = lines.iter().map(|line| format!("u {line}\n")).collect::<String>();
        let mut costs = Vec::new();
        scorer.rescore(list.into(), None, &mut costs).unwrap();
        let expected: String = batch.iter().map(|alone| format!("u {:.6}\n", -alone.log10 * LN_10)).collect();
        assert!(costs == expected.as_bytes(), "{kind}");
    }
}
