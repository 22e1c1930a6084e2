//! ARPA files as the toolkits write them.

use std::f64::consts::LOG10_2;

use frbm::{Ngram, Result, Scorer};

use crate::{
    assert_close, assert_mentions,
    oracle::{by_class, token_scores},
    samples::ARPA,
    weights::Weights,
};

/// Token scores under the n-gram model alone, through a model with the same words.
fn scores(arpa: &str, text: &str) -> Result<Vec<f64>> {
    let mut scorer: Scorer = Weights::random("frbm", &["a", "b", "x", "y"], [1, 1, 1]).scorer();
    scorer.mix(Ngram::read_arpa(arpa.into())?, 1.0)?;
    Ok(token_scores(&by_class(scorer), text))
}

const TEXT: &str = "a b b x z";

#[test]
fn a_missing_ngram_backs_off() {
    // Worked out from the file: each is an n-gram's probability, after the back-offs of any longer contexts.
    let expected = [
        -0.6630164,
        -0.22287007,
        -LOG10_2 - 0.65849066,
        -LOG10_2 - 0.1165056 - 0.8273693,
        -0.27620643 - 1.1113659,
        -0.59184086,
    ];
    let found = scores(ARPA, TEXT).unwrap();
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.into_iter().zip(expected) {
        assert_close(found, expected, 1e-6);
    }
}

#[test]
fn every_dialect_reads_the_same() {
    let srilm = format!("\n{}", ARPA.replace("\t0\n", "\n").replace("\n0\t<s>", "\n-99\t<s>"));
    let irstlm = srilm.replace("ngram ", "ngram  ").replace('=', "=        ").replace("\n\n\\end", "\n\\end");
    for dialect in [
        format!("# Input file: text\n{ARPA}"),
        ARPA.replace('\t', " ").replace('\n', " \r\n"),
        ARPA.replace("-0.30103", "-3.0103e-01").replace("<unk>", "<UNK>"),
        ARPA.replace("=15\n", "=15\nngram 4=0\n"),
        srilm,
        irstlm,
    ] {
        assert_eq!(scores(&dialect, TEXT).unwrap(), scores(ARPA, TEXT).unwrap(), "{dialect}");
    }
}

#[test]
fn a_word_may_hold_any_space_but_the_separators() {
    for word in ["\u{a0}", "y\u{3000}", "\u{c}y"] {
        assert_eq!(scores(&ARPA.replace('y', word), "a b").unwrap(), scores(ARPA, "a b").unwrap());
    }
}

#[test]
fn a_pruned_model_may_lack_the_end_of_a_longer_ngram() {
    let pruned = ARPA.replace("-0.7051341\ta b\t-0.30103\n", "").replace("2=14", "2=13");
    assert_close(scores(&pruned, "a b").unwrap()[1], -0.22287007, 1e-6);
    assert_close(scores(&pruned, "y a b").unwrap()[2], -0.19501922 - 0.7339476, 1e-6);
}

#[test]
fn an_impossible_word_gets_a_finite_score() {
    let closed = ARPA.replace("-1.1113659\t<unk>\t0\n", "").replace("1=7", "1=6");
    assert_close(scores(&closed, "z").unwrap()[0], -100.1266452, 1e-5);
    let deep =
        closed.replace("=15\n", "=15\nngram 4=0\n").replace("-0.22287007\t<s> a b", "-1\t<s> a b\t-inf");
    let deep = deep.replace("-0.30103", "-inf").replace("-0.1165056", "-inf");
    assert!((-400.0..-300.0).contains(&scores(&deep, "a b z").unwrap()[2]));
}

#[test]
fn both_spellings_of_the_unknown_word_are_one_word() {
    let arpa = |unigrams: &str| {
        format!(
            "\\data\\\nngram 1=7\nngram 2=1\n\\1-grams:\n{unigrams}-1 </s>\n-1 a\n-1 b\n-1 x\n-1 y\n\
             \\2-grams:\n-0.25 <UNK> a\n\\end\\\n"
        )
    };
    for unigrams in ["-3 <unk>\n-1 <UNK>\n", "-1 <UNK>\n-3 <unk>\n"] {
        for text in ["<unk> a", "<UNK> a", "z a"] {
            let found = scores(&arpa(unigrams), text).unwrap();
            assert_close(found[0], 0.101f64.log10(), 1e-6);
            assert_close(found[1], -0.25, 1e-6);
        }
    }
}

#[test]
fn a_second_sentence_end_or_unknown_word_is_passed_over() {
    let real = ARPA.lines().find(|line| line.contains("\t</s>")).unwrap();
    let copy = "0\t</s>\t-0.5";
    let with = |lines: &[&str]| {
        ARPA.replace(real, &lines.join("\n")).replace("1=7", &format!("1={}", 6 + lines.len()))
    };
    let never = "-99\t</s>";
    for lines in [&[real, copy][..], &[copy, real], &[never, real], &[copy, copy, real], &[real, "-3\t<unk>"]]
    {
        assert_eq!(scores(&with(lines), TEXT).unwrap(), scores(ARPA, TEXT).unwrap());
    }
    for lines in [&[real, real][..], &[real, "0\t<s>"]] {
        assert_mentions(scores(&with(lines), TEXT).unwrap_err(), &["repeats"]);
    }
}

#[test]
fn the_first_of_two_faults_is_the_one_reported() {
    let broken = ARPA.replace("\tb </s>", "\ta </s>").replace("2=14", "2=15");
    assert_mentions(scores(&broken, TEXT).unwrap_err(), &[":17:", "repeats", "a </s>"]);
}

#[test]
fn a_broken_file_is_refused_at_its_line() {
    for (from, to, parts) in [
        ("\\data\\", "data", ["<text>:", "not an ARPA file"]),
        ("\\data\\", "iARPA\n\\data\\", [":1:", "compile-lm"]),
        ("\\end\\", "", [":48:", "truncated"]),
        ("</s>", "end", ["<text>:", "no </s>"]),
        ("2=14", "2=15", [":31:", "15 2-grams"]),
        ("2=14", "2=0", [":31:", "but 14 precede"]),
        ("2=14", "2=3000000000", [":31:", "but 14 precede"]),
        ("2=14", "2=18446744073709551615", [":31:", "but 14 precede"]),
        ("2=14", "2=many", [":3:", "ngram 2=COUNT"]),
        ("-0.58926415", "nan", [":16:", "log10 probability"]),
        ("-0.58926415", "0.5", [":16:", "above zero"]),
        ("\ta </s>", "\tq </s>", [":16:", "\"q\""]),
        ("\tb </s>", "\ta </s>", [":17:", "repeats"]),
    ] {
        assert_mentions(scores(&ARPA.replace(from, to), TEXT).unwrap_err(), &parts);
    }
}
