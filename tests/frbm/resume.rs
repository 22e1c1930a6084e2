//! An interrupted run loses nothing.

use std::ops::ControlFlow;

use frbm::{Error, Event, Existing, Training};

use crate::{
    assert_mentions,
    program::Folder,
    runs::{bytes, chain, finish, flags, on_threads, training},
    weights::KINDS,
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

#[test]
fn a_resumed_run_ends_with_the_same_bytes() {
    for (kind, changes) in [
        ("frbm", ""),
        ("frbm", "--estimator cd --optimizer sgd"),
        ("frbm", "--estimator mean-field"),
        ("frbm", "--estimator sampled-cd --no-valid"),
        ("temporal", "--continuous"),
        ("temporal", "--estimator cd --bptt 1"),
        ("lbl", ""),
        ("char-rbm", "--batch 100"),
        ("char-rbm", "--batch 100 --estimator cd --stack 2"),
        ("char-rbm", "--estimator cd --iterations 3 --epochs 35 --hidden 5"),
    ] {
        let (folder, text, flags) = (Folder::new(), chain(90, 300, 1), flags(kind, changes));
        let run =
            |existing| Training { output: Some(folder.path("model")), existing, ..training(&text, &flags) };
        let (whole, report) = finish(training(&text, &flags)).unwrap();

        on_threads(1, || interrupt(run(Existing::Refuse), 7));
        assert_eq!(on_threads(3, || interrupt(run(Existing::Resume), 101)), 7);
        let (_, resumed) = on_threads(2, || finish(run(Existing::Resume))).unwrap();
        assert!(folder.read("model") == bytes(&whole), "{flags}");
        let [curve, resumed] = [report, resumed].map(|report| {
            report.curve.iter().map(|point| (point.step, point.validation_perplexity)).collect::<Vec<_>>()
        });
        assert!(curve == resumed && !folder.has("model.checkpoint"), "{flags}");
    }
}

#[test]
fn a_run_that_is_winding_down_resumes_with_its_best_model() {
    let (folder, flags) = (Folder::new(), flags("frbm", "--epochs 400 --patience 2 --dropout 0 --batch 16"));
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

#[cfg(unix)]
#[test]
fn a_signal_writes_a_checkpoint() {
    use std::io::{BufRead, BufReader};

    let folder = Folder::new().with("text", chain(20, 300, 1));
    for (kind, signal) in KINDS.into_iter().zip(["INT", "TERM", "TERM", "INT"]) {
        let epochs = if kind == "char-rbm" { "--epochs 4" } else { "--epochs 12" };
        let command = format!("train text --quiet {}", flags(kind, epochs));
        folder.ok(&format!("{command} -o whole --overwrite --threads 1"));

        // Writing to a named pipe waits for a reader, which holds the run at its next round.
        assert!(folder.shell(&format!("mkfifo {kind}.log {kind}.svg")).status.success());
        let child =
            folder.spawn(&format!("{command} -o {kind} --threads 1 --log {kind}.log --plot {kind}.svg"));
        let drain = |end: &str| {
            BufReader::new(std::fs::File::open(folder.path(&format!("{kind}.{end}"))).unwrap())
                .lines()
                .count()
        };
        drain("log");
        assert!(folder.shell(&format!("kill -s {signal} {}", child.id())).status.success());
        drain("svg");
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130), "{kind}");
        assert_mentions(String::from_utf8(output.stderr).unwrap(), &["interrupted", "--resume"]);

        folder.ok(&format!("eval {kind} text"));
        folder.ok(&format!("{command} -o {kind} --resume --threads 2"));
        assert!(folder.read(kind) == folder.read("whole"), "{kind}");
    }
}

/// A folder with a run on `text` and `valid` that stopped at its fifth step.
pub fn unfinished() -> Folder {
    let (text, valid) = (chain(9, 40, 1), chain(9, 5, 2));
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
    let (folder, command) = (unfinished(), format!("train text -o model {}", flags("frbm", "")));
    folder.fails(&command, &["model.checkpoint", "--resume", "--overwrite"]);
    folder.fails("info model.checkpoint", &["is a checkpoint"]);
    folder.ok(&format!("{command} --overwrite"));
    folder.fails(&format!("{command} --resume"), &["model.checkpoint", "does not exist"]);
    folder.write("model.checkpoint", folder.read("model"));
    folder.fails(&format!("{command} --resume"), &["model.checkpoint", "not a checkpoint"]);
}
