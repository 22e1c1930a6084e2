//! Training on from a model.

use frbm::{Model, Options, Scorer, Training};

use crate::{
    assert_close,
    program::Folder,
    runs::{bytes, chain, finish, flags, options, perplexity, train, training},
    validation::marked_lines,
};

fn base() -> Model {
    train(&chain(40, 1000, 1), &flags("frbm", "--epochs 6 --no-valid"))
}

fn fine_tune(model: &Model, text: &str, valid: Option<&str>, flags: &str) -> (Model, frbm::Report) {
    finish(Training { init: Some(model.clone()), valid: valid.map(Into::into), ..training(text, flags) })
        .unwrap()
}

fn reversed(text: &str) -> String {
    text.lines().map(|line| line.split(' ').rev().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn the_result_is_never_worse_than_the_start() {
    let base = base();
    let valid = chain(40, 50, 2);
    let before = perplexity(base.clone(), &valid);
    let (model, report) =
        fine_tune(&base, &reversed(&chain(40, 300, 3)), Some(&valid), "--learning-rate 0.02");
    assert!(report.curve[0].step == 0 && report.curve[1].validation_perplexity.unwrap() > 1.2 * before);
    assert_close(report.validation_perplexity.unwrap(), before, 1e-6 * before);
    assert_eq!(perplexity(model, &valid), before);
}

#[test]
fn a_gain_that_a_few_held_out_lines_could_show_by_luck_does_not_replace_the_start() {
    let base = train(&chain(40, 1000, 1), &flags("frbm", "--epochs 1 --no-valid"));
    let (model, report) = fine_tune(&base, &chain(40, 300, 3), None, "--learning-rate 0.0001");
    let start = report.curve.first().unwrap().validation_perplexity;
    let end = report.curve.last().unwrap().validation_perplexity;
    assert!(end < start && report.validation_perplexity == start, "{start:?}, {end:?}");
    assert_eq!(model.embeddings().unwrap().row(0), base.embeddings().unwrap().row(0));
}

#[test]
fn the_default_recipe_learns_another_kind_of_text() {
    let base = base();
    let test = reversed(&chain(40, 50, 2));
    let (model, _) = fine_tune(&base, &reversed(&chain(40, 1500, 3)), None, "");
    assert!(perplexity(model, &test) < 0.5 * perplexity(base, &test));
}

#[test]
fn a_model_in_memory_is_as_good_as_its_file() {
    let base = base();
    let text = chain(40, 200, 3);
    let folder = Folder::new().with("base", bytes(&base));
    let from_file = || Training {
        options: Options { init: Some(folder.path("base")), ..options("") },
        ..training(&text, "")
    };
    assert!(finish(from_file()).unwrap().0 == fine_tune(&base, &text, None, "").0);
    assert!(finish(Training { init: Some(base), ..from_file() }).is_err());
}

#[test]
fn new_words_share_the_unknown_word_and_leave_the_others_alone() {
    let base = base();
    let text = chain(40, 100, 3) + &"w1 often\n".repeat(5) + &"w1 seldom\n".repeat(2) + "w1 once\n";
    let folder =
        Folder::new().with("base", bytes(&base)).with("text", text).with("words", "w1\nlisted\nonce\n");
    let known = base.vocabulary().words().to_vec();
    let base = Scorer::new(base);
    for (flags, added) in [
        ("", &[][..]),
        ("--min-count 2", &["often", "seldom"]),
        ("--max-vocab 43", &["often"]),
        ("--vocab words", &["listed", "once"]),
    ] {
        folder.ok(&format!(
            "train text -o model --overwrite --init base --no-valid --learning-rate 1e-9 {flags}"
        ));
        let model = Model::load(folder.path("model")).unwrap();
        assert_eq!(model.vocabulary().words()[..known.len()], known);
        assert_eq!(model.vocabulary().words()[known.len()..], *added);
        let model = Scorer::new(model);
        assert_close(model.score("w1 w2 w5").unwrap().log10, base.score("w1 w2 w5").unwrap().log10, 1e-4);
        let first = |scorer: &Scorer, word: &str| 10f64.powf(scorer.score(word).unwrap().tokens[0].log10);
        let shared: f64 = added.iter().chain(&["<unk>"]).map(|word| first(&model, word)).sum();
        assert_close(shared / first(&base, "<unk>"), 1.0, 1e-3);
    }
}

#[test]
fn training_on_with_the_same_text_validates_on_the_lines_that_the_model_has_not_seen() {
    let text = marked_lines(400, 1).concat();
    let (first, report) = finish(training(&text, &flags("frbm", ""))).unwrap();
    let (_, continued) = fine_tune(&first, &text, None, "--epochs 1");
    assert_eq!(continued.curve[0].validation_perplexity, report.validation_perplexity);
}

#[test]
fn a_text_too_small_to_validate_on_needs_a_decision() {
    let folder = Folder::new().with("base", bytes(&base())).with("text", chain(40, 5, 3));
    folder.fails("train text -o model --init base", &["--valid", "--no-valid"]);
    folder.ok("train text -o model --init base --no-valid");
}
