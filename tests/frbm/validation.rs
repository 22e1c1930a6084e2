//! Validation tells the truth: about held-out lines, repeated text and unknown words.

use std::ops::ControlFlow;

use frbm::{Event, Model, Plan, Report, Scorer, Training};

use crate::{
    assert_close, assert_mentions,
    program::Folder,
    runs::{chain, flags, perplexity, train, training},
};

/// Lines of 14 tokens that each have a word of their own, by which a model shows whether it was trained
/// on them.
pub fn marked_lines(count: usize, seed: u64) -> Vec<String> {
    let halves = chain(12, 2 * count, seed);
    let halves: Vec<&str> = halves.lines().collect();
    halves
        .chunks(2)
        .enumerate()
        .map(|(at, pair)| format!("{} mark{seed}x{at} {}\n", pair[0], pair[1]))
        .collect()
}

fn was_trained_on(model: &Model, line: &str) -> bool {
    line.split_whitespace().all(|word| model.knows(word))
}

fn run(training: Training) -> (Plan, Model, Report) {
    let mut plan = None;
    let outcome = training.run(|event| {
        if let Event::Started(started) = event {
            plan = Some(started.clone());
        }
        ControlFlow::Continue(())
    });
    let (model, report) = outcome.unwrap();
    (plan.unwrap(), model, report)
}

#[test]
fn the_reported_perplexity_is_that_of_the_held_out_lines() {
    let lines = marked_lines(2000, 1);
    for (kind, changes) in [("frbm", ""), ("temporal", "--continuous"), ("lbl", "")] {
        let (plan, model, report) = run(training(&lines.concat(), &flags(kind, changes)));
        let held_out: String = lines.iter().filter(|line| !was_trained_on(&model, line)).cloned().collect();
        assert!(plan.validation_oovs > 30 && plan.validation_oovs == held_out.lines().count() as u64);
        assert_eq!(plan.tokens + plan.validation_tokens, 14 * 2000);
        let expected = perplexity(model, &held_out);
        assert_close(report.validation_perplexity.unwrap(), expected, 1e-6 * expected);
    }
}

#[test]
fn a_text_without_line_breaks_is_validated_too() {
    let text = marked_lines(300, 1).concat().replace('\n', " ");
    let (plan, ..) = run(training(&text, &flags("frbm", "")));
    assert!((100..400).contains(&plan.validation_tokens), "{}", plan.validation_tokens);
}

#[test]
fn a_text_written_out_several_times_trains_as_the_text() {
    let mut lines = marked_lines(300, 1);
    for at in 0..30 {
        lines.insert(10 * at, "w1 w2\n".into());
    }
    let once = train(&lines.concat(), &flags("frbm", ""));
    let (plan, thrice, _) = run(training(&lines.concat().repeat(3), &flags("frbm", "")));
    assert!(thrice == once && plan.repeated_tokens == 2 * (300 * 14 + 30 * 3));

    let most_of_it_again = lines.concat() + &lines[1..200].concat();
    assert!(train(&most_of_it_again, &flags("frbm", "")) == once);
}

#[test]
fn natural_repeats_stay_in_training_and_out_of_validation() {
    let mut lines = marked_lines(300, 1);
    // The end of the text is where lines are held out.
    let twice = lines[299].clone();
    lines.insert(0, twice.clone());
    let text = lines.iter().map(|line| format!("{line}{}", "w1 w2\n".repeat(3))).collect::<String>();
    let (plan, model, _) = run(training(&text, &flags("frbm", "")));
    let held_out = lines.iter().filter(|line| !was_trained_on(&model, line)).count() as u64;
    assert!(plan.repeated_tokens == 0 && was_trained_on(&model, &twice));
    assert!(held_out > 0 && plan.validation_tokens == 14 * held_out);
}

#[test]
fn a_few_unknown_words_in_the_text_do_not_change_what_a_new_word_costs() {
    let text = marked_lines(400, 1).concat();
    let new_word = |text: &str, changes: &str| {
        let model = train(text, &flags("frbm", &format!("--no-valid --context 6 --epochs 4 {changes}")));
        let scorer = Scorer::new(model);
        let tokens = scorer.score("w1 w2 w4 w8 w4 w8 <unk>").unwrap().tokens;
        tokens[6].log10
    };
    let usual = new_word(&text, "");
    assert!(usual > new_word(&text, "--singleton-dropout 0") + 1.0);
    assert_close(new_word(&format!("<unk>\n{text}"), ""), usual, 0.3);
    assert_close(new_word(&text, "--max-vocab 410"), usual, 0.3);
}

#[test]
fn validation_text_shows_its_unknown_words_and_is_refused_if_they_are_nearly_all() {
    let valid = chain(12, 20, 2);
    let folder = Folder::new()
        .with("text", chain(12, 200, 1))
        .with("valid", format!("{valid}{}", "w1 new w2 w3 w4\n".repeat(10)))
        .with("upper", valid.to_uppercase());
    let command = format!("train text {}", flags("frbm", ""));
    let progress = folder.run(&format!("{command} --valid valid -o model"), "").stderr;
    assert_mentions(String::from_utf8(progress).unwrap(), &["validation: 200 tokens, 10 OOVs (5.00%)"]);
    folder.fails(&format!("{command} --valid upper -o other"), &["upper:", "100%", "letter case"]);
    folder.ok(&format!("{command} --valid upper --lowercase -o other"));
}
