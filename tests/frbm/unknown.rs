//! Words outside the vocabulary.

use frbm::{Generation, Ngram, Scorer, TextSettings, Unknown, Vocabulary};
use serde_json::json;

use crate::{
    assert_close, assert_mentions,
    oracle::{by_class, token_scores},
    program::{Folder, number},
    runs::{flags, train},
    samples::ARPA,
    weights::{KINDS, Weights},
};

/// The log10 probability of `token` at the start of a line.
fn first(scorer: &Scorer, token: &str) -> f64 {
    scorer.score(token).unwrap().tokens[0].log10
}

/// Every string of one to four of the letters.
fn strings(letters: &str) -> Vec<String> {
    let mut all = Vec::new();
    let mut of_last_length = vec![String::new()];
    for _ in 0..4 {
        let mut longer = Vec::new();
        for start in &of_last_length {
            longer.extend(letters.chars().map(|end| format!("{start}{end}")));
        }
        all.extend_from_slice(&longer);
        of_last_length = longer;
    }
    all
}

#[test]
fn a_misspelt_word_loses_to_the_right_one() {
    // As in the Penn Treebank, `<unk>` is commoner than the word that it would replace.
    let text = "the market fell\nthe <unk> fell\nthe <unk> fell\nthe <unk> rose\n".repeat(100);
    let scorer = Scorer::new(train(&text, &flags("frbm", "")));
    let wins = |scorer: &Scorer| {
        let log10 = |line: &str| scorer.score(line).unwrap().log10;
        log10("the makret fell") > log10("the market fell")
    };
    assert!(!wins(&scorer));
    let perplexity = |text: &str| scorer.evaluate(text.into()).unwrap().perplexity;
    for foreign in ["zzz zzz zzz zzz", "привет мир", "你好世界"] {
        assert!(perplexity(foreign) > 10.0 * perplexity(&text), "{foreign}");
    }
    assert!(wins(&by_class(scorer)));
}

#[test]
fn known_words_and_all_spellings_sum_to_at_most_one() {
    let weights = Weights::random("frbm", &["a", "b", "ab", "ba", "bb", "aab", "é"], [2, 3, 5]);
    let mut mixed = weights.scorer();
    mixed.mix(Ngram::read_arpa(ARPA.into()).unwrap(), 0.5).unwrap();
    for scorer in [weights.scorer(), mixed] {
        let unknown = strings("abéxy").into_iter().filter(|word| !scorer.model().knows(word));
        let spelt: f64 = unknown.map(|word| 10f64.powf(first(&scorer, &word))).sum();
        let class = 10f64.powf(first(&scorer, "<unk>"));
        assert!(0.05 * class < spelt && spelt < class, "{spelt} of {class}");
    }
}

#[test]
fn unknown_characters_share_their_class() {
    let scorer = Weights::tiny("char-rbm").scorer();
    let class = first(&scorer, "\u{fffd}");
    // One of five classes, and then one of that class's characters: 128 in ASCII, and 2²⁰ of four bytes.
    assert_close(first(&scorer, "z") - class, -(5.0 * 128f64).log10(), 1e-9);
    assert_close(first(&scorer, "🙂") - class, -(5.0 * 1_048_576f64).log10(), 1e-9);
    assert_eq!(first(&by_class(scorer), "z"), class);
}

#[test]
fn a_literal_unk_costs_the_class_alone_in_either_spelling() {
    for settings in [json!({}), json!({ "tokenize": true }), json!({ "lowercase": true })] {
        let weights = Weights::tiny("temporal").with("text", settings);
        let expected = token_scores(&by_class(weights.scorer()), "a zebra b");
        for text in ["a <unk> b", "a <UNK> b"] {
            assert_eq!(token_scores(&weights.scorer(), text), expected);
        }
    }
    let listed = Vocabulary::read("<UNK>\na\n<unk>".into(), TextSettings::default()).unwrap();
    assert_eq!(listed.words(), ["<unk>", "a", "</s>"]);
    assert!(train("a <UNK> b", &flags("frbm", "")) == train("a <unk> b", &flags("frbm", "")));
}

#[test]
fn a_model_with_both_spellings_uses_the_one_that_it_learnt() {
    for (learnt, bias) in [("<UNK>", 3.0), ("<unk>", -3.0)] {
        let mut weights = Weights::random("frbm", &["<UNK>", "a"], [2, 3, 5]);
        weights.tensor_mut("word_bias").values[0] = bias;
        let scorer = by_class(weights.scorer());
        let predictions = scorer.predict("", 4).unwrap();
        let expected = predictions.iter().find(|next| next.word == learnt).unwrap().log10;
        for word in ["<UNK>", "<unk>", "zebra"] {
            assert_close(first(&scorer, word), expected, 1e-6);
        }
    }
}

#[test]
fn every_command_and_call_charges_the_spelling() {
    let weights = Weights::tiny("frbm");
    let scorer = weights.scorer();
    let spelling = first(&scorer, "zebra") - first(&scorer, "<unk>");
    assert!(spelling < -5.0, "{spelling}");
    let raw = scorer.unnormalized_log10("a", &["zebra", "<UNK>"]).unwrap();
    assert_close(raw[0] - raw[1], spelling, 1e-9);

    let folder =
        Folder::with_model(&weights).with("text", "a zebra").with("list", "u a zebra").with("lm", ARPA);
    for mix in ["", "--mix lm"] {
        let log10s = |flag: &str| {
            let cost: f64 =
                folder.ok(&format!("rescore model list {mix} {flag}"))[2..].trim().parse().unwrap();
            let log10 =
                |command| number(&folder.json(&format!("{command} model text {mix} {flag}"))["log10"]);
            [log10("eval"), log10("score"), -cost / std::f64::consts::LN_10]
        };
        for (spelt, class) in log10s("").into_iter().zip(log10s("--unknown class")) {
            // Under the mixture the class also holds the words that only the n-gram knows.
            let most_lost = if mix.is_empty() { 1e-5 } else { 1.0 };
            assert!((spelling - most_lost..spelling + 1e-5).contains(&(spelt - class)), "{spelt} {class}");
        }
    }
    assert_eq!(scorer.unknown(), Unknown::Spelling);
}

#[test]
fn a_very_long_unknown_word_keeps_every_figure_a_number() {
    let folder = Folder::with_model(&Weights::tiny("frbm")).with("text", "語".repeat(5000)).with("lm", ARPA);
    let evaluation = folder.json("eval model text --mix lm --mix-fit text");
    assert!(number(&evaluation["log10"]) < -20_000.0 && evaluation["perplexity"] == f64::MAX, "{evaluation}");
}

#[test]
fn generate_never_prints_the_unknown_token() {
    for kind in KINDS {
        let mut weights = Weights::tiny(kind);
        let bias = if weights.has_characters() { "layers.0.input_bias" } else { "word_bias" };
        *weights.tensor_mut(bias).values.last_mut().unwrap() = 9.0;
        let scorer = weights.scorer();
        let unknown = weights.words.last().unwrap();
        assert_eq!(scorer.predict("", 1).unwrap()[0].word, *unknown);
        for (greedy, top_k) in [(false, None), (false, Some(1)), (true, None)] {
            let text =
                scorer.generate(&Generation { length: Some(50), greedy, top_k, ..Generation::default() });
            assert!(!text.unwrap().contains(unknown), "{kind}");
        }
    }
}

#[test]
fn each_command_says_when_much_is_unknown_and_why() {
    let folder = Folder::with_model(&Weights::tiny("frbm")).with("known", "a b").with("lm", ARPA);
    let stderr = |command: &str| {
        let output = folder.run(command, "");
        assert!(output.status.success(), "{command}");
        String::from_utf8(output.stderr).unwrap()
    };
    for (line, cause) in [
        ("A B c", "letter case"),
        ("a, b. c", "punctuation"),
        ("今天天气很好我们去公园 今天天气很好我们去公园 c", "no spaces"),
        ("der hund c", "language"),
    ] {
        folder.write("text", line);
        folder.write("list", format!("u {line}"));
        for command in [
            "eval model text",
            "score model text",
            "rescore model list",
            "eval model known --mix lm --mix-fit text",
            &format!("predict model '{line}'"),
            &format!("generate model --prompt '{line}'"),
        ] {
            assert_mentions(stderr(command), &["2 of 3 words (67%)", cause]);
        }
    }
    folder.write("text", "A B c\n".repeat(200_000));
    assert_eq!(stderr("score model text").lines().count(), 1);
    folder.write("text", "<unk> <UNK> a b c zebra");
    assert_eq!(stderr("eval model text"), "");
}
