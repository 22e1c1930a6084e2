//! Mixing with an n-gram model whose vocabulary differs.

use std::f64::consts::LN_10;

use frbm::{Ngram, Scorer};

use crate::{
    assert_close,
    oracle::token_scores,
    program::{Folder, number},
    samples::{ARPA, gzip},
    weights::Weights,
};

const TEXT: &str = "a b a x\nc é c c é\nb a y\n";

fn mixed(kind: &str, weight: f64) -> Scorer {
    let mut scorer = Weights::tiny(kind).scorer();
    scorer.mix(Ngram::read_arpa(ARPA.into()).unwrap(), weight).unwrap();
    scorer
}

#[test]
fn the_mixture_sums_to_one_after_every_context() {
    let words = ["", "a", "b", "c", "x", "y", "z"];
    for scorer in [mixed("frbm", 1.0), mixed("temporal", 0.3)] {
        for context in words.iter().flat_map(|first| words.map(|second| format!("{first} {second}"))) {
            let predictions = scorer.predict(&context, usize::MAX).unwrap();
            assert_close(predictions.iter().map(|next| next.probability).sum(), 1.0, 1e-5);
        }
    }
}

#[test]
fn probabilities_are_averaged_and_the_weight_is_the_ngrams_share() {
    let [own, ngram, both] = [0.0, 1.0, 0.25].map(|weight| token_scores(&mixed("lbl", weight), TEXT));
    assert_eq!(own, token_scores(&Weights::tiny("lbl").scorer(), TEXT));
    for ((own, ngram), both) in own.iter().zip(&ngram).zip(both) {
        assert_close(both, (0.75 * 10f64.powf(*own) + 0.25 * 10f64.powf(*ngram)).log10(), 1e-9);
    }
    // `c` shares the n-gram's unknown word with `é` and `<unk>`.
    assert_close(ngram[5], -0.1266452 - 1.1113659 - 3f64.log10(), 1e-6);
}

#[test]
fn a_word_that_only_the_ngram_knows_keeps_its_own_probability() {
    let mut same_words = Weights::random("frbm", &["a", "b", "x", "y"], [1, 1, 1]).scorer();
    same_words.mix(Ngram::read_arpa(ARPA.into()).unwrap(), 1.0).unwrap();
    assert_eq!(token_scores(&mixed("frbm", 1.0), "a x y b"), token_scores(&same_words, "a x y b"));
}

#[test]
fn an_ngram_model_of_other_words_is_refused_with_the_cause() {
    let folder = Folder::new().with("lm", ARPA).with("text", "a");
    for (words, parts) in [
        (["A", "B", "X", "Y"], ["lm:", "0 of its 4 words", "letter case"]),
        (["p", "q", "r", "s"], ["lm:", "0 of its 4 words", "language"]),
    ] {
        folder.write("model", Weights::random("frbm", &words, [1, 1, 1]).bytes());
        folder.fails("score model text --mix lm", &parts);
    }
    // A small n-gram model of a large model's words is no mistake.
    let words = [crate::runs::chain_words(100), ["a", "b", "x"].map(String::from).to_vec()].concat();
    folder.with("model", Weights::random("frbm", &words, [1, 1, 1]).bytes()).ok("score model text --mix lm");
}

#[test]
fn the_fitted_weight_beats_its_neighbours() {
    let weight = mixed("frbm", 0.5).fit_mix_weight(TEXT.into()).unwrap();
    let [below, at, above] =
        [-0.01, 0.0, 0.01].map(|step| mixed("frbm", weight + step).evaluate(TEXT.into()).unwrap().log10);
    assert!(at > below && at > above, "{weight}");
}

#[test]
fn each_command_takes_the_mixture() {
    let folder =
        Folder::with_model(&Weights::tiny("frbm")).with("lm.gz", gzip(ARPA.as_bytes())).with("text", "b a\n");
    let expected = mixed("frbm", 0.5).score("b a").unwrap();
    assert_close(number(&folder.json("eval model text --mix lm.gz")["log10"]), expected.log10, 1e-9);
    let line = serde_json::json!({ "tokens": expected.tokens, "log10": expected.log10, "oovs": 0, "perplexity": expected.perplexity() });
    assert_eq!(folder.json("score model text --mix lm.gz"), line);
    assert_eq!(
        folder.feed("rescore model --mix lm.gz", "u b a"),
        format!("u {:.6}\n", -expected.log10 * LN_10)
    );
    let predictions = serde_json::json!(mixed("frbm", 0.2).predict("b", 10).unwrap());
    assert_eq!(folder.json("predict model b --mix lm.gz --mix-weight 0.2")["predictions"], predictions);
    let fitted = mixed("frbm", 0.5).fit_mix_weight("b a".into()).unwrap();
    assert_eq!(folder.json("eval model text --mix lm.gz --mix-fit text")["mix_weight"], fitted);

    folder.fails("eval model text --mix lm.gz --mix-weight 1.5", &["between 0 and 1"]);
    folder
        .with("model", Weights::tiny("char-rbm").bytes())
        .fails("eval model text --mix lm.gz", &["word models"]);
}
