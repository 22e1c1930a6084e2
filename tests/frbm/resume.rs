//! An interrupted run loses nothing.

use std::ops::ControlFlow;

use frbm::{Diagnostics, Error, Event, Existing, Report, Training};

use crate::{
    program::Folder,
    runs::{bytes, chain, finish, flags, on_threads, training},
};

/// Runs until step `last`, and returns the step that it started from.
#[track_caller]
pub fn interrupt(training: Training, last: u64) -> u64 {
    let mut first = 0;
    let result = training.run(|event| match event {
        Event::Step(progress) if progress.step == last => ControlFlow::Break(()),
        Event::Started(plan) => {
            first = plan.first_step;
            ControlFlow::Continue(())
        }
        _ => ControlFlow::Continue(()),
    });
    assert!(matches!(result, Err(Error::Interrupted(_))), "{:?}", result.err());
    first
}

fn curve_without_times(report: &Report) -> Vec<(u64, Option<f64>, Diagnostics)> {
    report.curve.iter().map(|point| (point.step, point.validation_perplexity, point.diagnostics)).collect()
}

#[test]
fn a_resumed_run_ends_with_the_same_bytes() {
    for (kind, changes) in [
        ("frbm", ""),
        ("frbm", "--estimator cd --optimizer sgd"),
        ("frbm", "--estimator mean-field"),
        ("frbm", "--estimator sampled-cd --no-valid"),
        ("temporal", "--continuous --dropout 0.6"),
        ("temporal", "--estimator cd --bptt 1"),
        ("lbl", ""),
        ("char-rbm", "--batch 100"),
        ("char-rbm", "--batch 100 --estimator cd --stack 2"),
        ("char-rbm", "--estimator cd --iterations 3 --epochs 35 --hidden 5"),
    ] {
        let folder = Folder::new();
        let text = chain(90, 300, 1);
        let flags = flags(kind, changes);
        let run =
            |existing| Training { output: Some(folder.path("model")), existing, ..training(&text, &flags) };
        let (whole, report) = finish(training(&text, &flags)).unwrap();

        on_threads(1, || interrupt(run(Existing::Refuse), 7));
        assert_eq!(on_threads(3, || interrupt(run(Existing::Resume), 101)), 7);
        let (_, resumed) = on_threads(2, || finish(run(Existing::Resume))).unwrap();
        assert!(folder.read("model") == bytes(&whole), "{flags}");
        assert_eq!(curve_without_times(&report), curve_without_times(&resumed), "{flags}");
        assert!(!folder.has("model.checkpoint"), "{flags}");
    }
}

#[test]
fn a_run_that_is_winding_down_resumes_with_its_best_model() {
    let folder = Folder::new();
    let flags = flags("frbm", "--epochs 400 --patience 2 --dropout 0 --batch 16");
    let run = |existing| Training {
        valid: Some(chain(400, 10, 2).into()),
        output: Some(folder.path("model")),
        existing,
        ..training(&chain(400, 100, 1), &flags)
    };
    let (whole, report) = finish(run(Existing::Refuse)).unwrap();
    interrupt(run(Existing::Overwrite), report.curve.last().unwrap().step - 3);
    let (model, resumed) = finish(run(Existing::Resume)).unwrap();
    assert!(model == whole && resumed.stopped_early && resumed.tokens == report.tokens);
}

/// A folder with a run on `text` and `valid` that stopped at its fifth step.
pub fn unfinished() -> Folder {
    let text = chain(9, 40, 1);
    let valid = chain(9, 5, 2);
    let folder = Folder::new().with("text", &text).with("valid", &valid);
    let run = training(&text, &flags("frbm", ""));
    interrupt(Training { valid: Some(valid.into()), output: Some(folder.path("model")), ..run }, 5);
    folder
}

#[test]
fn resuming_names_what_has_changed() {
    let folder = unfinished().with("other", chain(9, 40, 3));
    for (inputs, changes, named) in [
        ("other --valid valid", "", "the training text has changed"),
        ("text --valid other", "", "the validation text has changed"),
        ("text --valid valid", "--max-vocab 5", "the vocabulary has changed"),
        ("text --valid valid", "--learning-rate 0.02", "learning-rate was 0.01 and is now 0.02"),
        ("text --valid valid", "--hidden 20", "hidden was 19 and is now 20"),
        ("text --valid valid", "--seed 2", "seed was 1"),
        ("text --valid valid", "--continuous", "continuous was false"),
        ("text --valid valid", "--lowercase", "lowercase was false"),
    ] {
        folder.fails(
            &format!("train {inputs} -o model --resume {}", flags("frbm", changes)),
            &["model.checkpoint", named],
        );
    }
    folder.ok(&format!("train text --valid valid -o model --resume {}", flags("frbm", "")));
}

#[test]
fn a_run_is_never_resumed_or_dropped_silently() {
    let folder = unfinished();
    let command = format!("train text -o model {}", flags("frbm", ""));
    folder.fails(&command, &["model.checkpoint", "--resume", "--overwrite"]);
    folder.fails("info model.checkpoint", &["is a checkpoint"]);
    folder.ok(&format!("{command} --overwrite"));
    folder.fails(
        &format!("{command} --resume").replace("-o model", "-o new"),
        &["new.checkpoint", "does not exist"],
    );
    folder.write("model.checkpoint", folder.read("model"));
    folder.fails(&format!("{command} --resume"), &["model.checkpoint", "not a checkpoint"]);
}

#[test]
fn settings_that_are_left_out_come_from_the_checkpoint() {
    let text = crate::validation::marked_lines(200, 1).concat();
    let flags = flags("temporal", "--max-vocab 50 --lowercase --continuous --batch 40000 --epochs 30");
    let folder = Folder::new().with("text", &text);
    interrupt(Training { output: Some(folder.path("model")), ..training(&text, &flags) }, 5);
    folder.write("again.checkpoint", folder.read("model.checkpoint"));
    folder.ok("train text -o model --resume");
    folder.ok(&format!("train text -o again --resume {flags}"));
    let whole = bytes(&finish(training(&text, &flags)).unwrap().0);
    assert!(folder.read("model") == whole && folder.read("again") == whole);
}

#[test]
fn resuming_a_finished_run_succeeds_only_with_its_own_model() {
    let folder = unfinished().with("other", chain(9, 40, 3));
    let command = format!("train text --valid valid -o model --resume {}", flags("frbm", ""));
    let finished = folder.json(&command);
    let model = folder.read("model");
    let again = folder.json(&command);
    assert!(again["tokens"] == 0 && again["validation_perplexity"] == finished["validation_perplexity"]);
    folder.fails(&command.replace("train text", "train other"), &["another run", "the training text"]);
    folder.fails(&command.replace("--seed 1", "--seed 2"), &["another run", "seed was 1"]);
    assert!(folder.read("model") == model);

    // The best model so far is not a finished one.
    let run = training(&folder.read_text("text"), &flags("frbm", "--epochs 500"));
    interrupt(Training { output: Some(folder.path("partial")), ..run }, 4000);
    std::fs::remove_file(folder.path("partial.checkpoint")).unwrap();
    folder.fails("train text -o partial --resume", &["does not say that its run finished"]);
}

#[test]
fn resuming_replaces_only_its_own_log_and_plot() {
    let text = chain(9, 40, 1);
    let folder =
        Folder::new().with("text", &text).with("notes", "my notes\n").with("drawing", "<svg ></svg>");
    let flags = flags("frbm", "--epochs 500");
    let command = format!("train text --valid text {flags}");
    folder.ok(&format!("{command} -o other --log other.log --plot other.svg"));
    let run = Training {
        valid: Some(text.as_str().into()),
        output: Some(folder.path("model")),
        ..training(&text, &flags)
    };
    interrupt(run, 4000);
    let checkpoint = folder.read("model.checkpoint");

    for (flag, name) in [("log", "notes"), ("plot", "drawing"), ("log", "other.log"), ("plot", "other.svg")] {
        let before = folder.read(name);
        folder.fails(&format!("{command} -o model --resume --{flag} {name}"), &[name, "not this run's"]);
        assert!(folder.read(name) == before, "{name}");
    }
    for _ in 0..2 {
        folder.write("model.checkpoint", &checkpoint);
        folder.ok(&format!("{command} -o model --resume --log own.log --plot own.svg"));
    }
}
