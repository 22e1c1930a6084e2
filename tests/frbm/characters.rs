//! The character RBM: the original JayRnn recipe, and its stacked and strided forms.

use frbm::{Generation, Scorer};

use crate::{
    assert_close, assert_mentions,
    program::{Folder, number},
    runs::{bytes, flags, train},
    weights::Weights,
};

const SENTENCE: &str = " HALLO SUPER JENS UND SUPER MAUSI!";

/// Whether greedy generation gives the whole of [`SENTENCE`] from its start.
fn recalls(scorer: &Scorer) -> bool {
    let generation =
        Generation { prompt: " HALL".into(), length: Some(29), greedy: true, ..Generation::default() };
    scorer.generate(&generation).unwrap() == SENTENCE
}

#[test]
fn jayrnn_recalls_its_sentence_through_the_recurrent_context() {
    let mut recalled = 0;
    for seed in 1..=10 {
        let model = train(SENTENCE, &format!("--preset jayrnn --seed {seed}"));
        assert_eq!(model.info().weights, 69_300);
        let forgetful = Weights::parse(&bytes(&model)).scaled("recurrent_weights", 0.0);
        assert!(!recalls(&forgetful.scorer()), "seed {seed}");
        recalled += usize::from(recalls(&Scorer::new(model)));
    }
    assert!(recalled >= 9, "{recalled} seeds in 10");
}

#[test]
fn the_trace_shows_each_window() {
    let folder = Folder::new().with("text", SENTENCE.to_lowercase() + "\n");
    folder.ok("train text -o model --preset jayrnn");
    let output = folder.ok("generate model --greedy --prompt ' HALL' --length 29 --trace");
    let lines: Vec<&str> = output.lines().collect();
    assert_eq!(lines.len(), 30);
    assert_eq!(lines[0], r#""HALL^" -> "HALLO""#);
    assert_eq!(lines[29], SENTENCE);
}

#[test]
fn jayrnn_reports_the_symbols_outside_its_alphabet() {
    let folder = Folder::new().with("text", "Hallo, Jürgen!");
    let output = folder.run("train text -o model --preset jayrnn --iterations 1 --epochs 1", "");
    assert_mentions(String::from_utf8(output.stderr).unwrap(), &["vocabulary 41", "2 outside the alphabet"]);
}

#[test]
fn stacked_and_strided_models_generate_but_have_no_exact_scores() {
    let folder = Folder::new().with("text", " ABCDEFGHIJKL");
    for (shape, name) in [("--stack 2", "stacked"), ("--stride 2", "strided")] {
        folder.ok(&format!("train text -o {name} --preset jayrnn --hidden 60 {shape}"));
        assert_eq!(
            folder.ok(&format!("generate {name} --greedy --prompt ' ABCDE' --length 5")),
            " ABCDEFGHIJ\n"
        );
        for command in ["eval MODEL text", "score MODEL text", "predict MODEL AB", "generate MODEL"] {
            folder.fails(&command.replace("MODEL", name), &[name, "--greedy"]);
        }
    }
}

#[test]
fn real_text_keeps_its_own_alphabet_and_whitespace() {
    let text = "größe\t 語🙂\n\n".repeat(100);
    let folder = Folder::new().with("text", &text);
    folder.ok(&format!("train text -o model {}", flags("char-rbm", "--epochs 15 --learning-rate 0.03")));
    let evaluation = folder.json("eval model text");
    assert!(evaluation["tokens"] == text.chars().count() && evaluation["oovs"] == 0, "{evaluation}");
    assert_close(number(&evaluation["bits_per_character"]), number(&evaluation["perplexity"]).log2(), 1e-9);
    for choice in ["--greedy", "--temperature 0.2"] {
        assert_eq!(
            folder.ok(&format!("generate model --prompt grö --length 9 {choice}")),
            "größe\t 語🙂\n\ng\n"
        );
    }
    folder.fails("export model", &["no word embeddings"]);
}
