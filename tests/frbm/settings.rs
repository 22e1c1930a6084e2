//! A run uses what was asked or refuses it, and records what ran.

use std::ops::ControlFlow;

use frbm::{Event, Options};

use crate::{
    assert_close,
    program::Folder,
    runs::{bytes, chain, finish, training},
};

#[test]
fn options_keep_their_epochs_through_json() {
    let whole = Options { epochs: Some(2), ..Options::default() };
    let fractional = Options { fractional_epochs: Some(2.0), ..Options::default() };
    for options in [&whole, &fractional] {
        let json = serde_json::to_string(options).unwrap();
        assert_eq!(serde_json::from_str::<Options>(&json).unwrap(), fractional, "{json}");
    }
}

#[test]
fn options_that_would_do_nothing_are_refused() {
    let folder = Folder::new().with("text", chain(12, 40, 1)).with("upper", "W1\nW2\nW3\nW4\nW5\nW6\n");
    for (flags, parts) in [
        ("--cd-steps 2", &["--cd-steps", "--estimator sampled"][..]),
        ("--estimator cd --candidates 9", &["--candidates", "--estimator cd"]),
        ("--estimator exact --candidates 9", &["--candidates", "--estimator exact"]),
        ("--model char-rbm --estimator exact --candidates 9", &["--candidates", "--estimator exact"]),
        ("--no-valid --patience 2", &["--patience", "without validation"]),
        ("--patience 2", &["--patience", "without validation"]),
        ("--preset jayrnn --epochs 1.5", &["--epochs", "whole number"]),
        ("--dropout 0.00001", &["dropout", "0.0001"]),
        ("--min-count 2 --singleton-dropout 0.5", &["--singleton-dropout"]),
        ("--model char-rbm --rao-blackwell false", &["--rao-blackwell", "--estimator sampled"]),
        ("--model char-rbm --estimator cd --state-dropout 0.1", &["--state-dropout"]),
        ("--preset jayrnn --batch 10", &["--batch", "whole text"]),
        ("--preset jayrnn --bptt 10", &["--bptt", "whole text"]),
        ("--preset jayrnn --singleton-dropout 0.1", &["--singleton-dropout"]),
        ("--preset jayrnn --lowercase", &["--lowercase", "jayrnn"]),
        ("--preset jayrnn --max-vocab 9", &["--max-vocab", "jayrnn"]),
        ("--model temporal --batch 105 --bptt 10", &["--batch 100 or 110", "--bptt 7"]),
        ("--model temporal --batch 5 --bptt 10", &["--batch 10,", "--bptt 5"]),
        ("--model temporal --batch 40 --bptt 10 --shards 5", &["--shards 5", "4 streams"]),
        ("--model temporal --batch 101", &["--batch 101", "100 or 110"]),
        ("--shards 0", &["shards", "not 0"]),
        ("--vocab upper", &["text:", "100%", "letter case"]),
        ("--max-vocab 2", &["text:", "100%", "too small"]),
    ] {
        folder.fails(&format!("train text -o model {flags}"), parts);
        assert!(!folder.has("model"), "{flags}");
    }
}

#[test]
fn the_recorded_batch_is_the_one_that_ran() {
    // The text has 770 tokens. `None` is whatever fits the other.
    for (flags, batch, bptt) in [
        ("--model temporal --batch 110 --bptt 10", Some(110), Some(10)),
        ("--model temporal --batch 77", Some(77), None),
        ("--model temporal --bptt 7", None, Some(7)),
        ("--model temporal --batch 1000 --bptt 100", Some(700), Some(100)),
        ("--batch 1000", Some(770), Some(1)),
    ] {
        let mut steps = 0;
        let run = training(&chain(12, 110, 1), &format!("--features 3 --hidden 4 --epochs 1 {flags}"));
        let outcome = run.run(|event| {
            steps += u64::from(matches!(event, Event::Step(_)));
            ControlFlow::Continue(())
        });
        let recorded = outcome.unwrap().0.info().training.unwrap();
        let [ran_batch, ran_bptt] = ["batch", "bptt"].map(|name| recorded[name].as_u64().unwrap());
        assert!(batch.is_none_or(|batch| batch == ran_batch) && bptt.is_none_or(|bptt| bptt == ran_bptt));
        assert!(ran_batch % ran_bptt == 0 && steps == 770u64.div_ceil(ran_batch), "{flags}: {recorded}");
    }
}

#[test]
fn part_of_an_epoch_has_a_schedule_that_ends_there() {
    // The text has 770 tokens, and so 110 steps in an epoch.
    for (epochs, steps) in [(0.5, 55), (1.5, 165), (1e-300, 1)] {
        let flags = format!("--features 3 --hidden 4 --batch 7 --learning-rate 0.01 --epochs {epochs}");
        let (model, report) = finish(training(&chain(12, 110, 1), &flags)).unwrap();
        let last = report.curve.last().unwrap();
        assert_eq!((last.step, report.tokens), (steps, 7 * steps));
        assert_close(last.learning_rate, 0.01 / steps as f64, 1e-9);
        assert_eq!(model.info().training.unwrap()["epochs"], epochs);
    }
}

#[test]
fn whole_epochs_are_the_same_in_either_field() {
    let text = chain(12, 40, 1);
    let train = |epochs, fractional_epochs| {
        let options = Options { epochs, fractional_epochs, hidden: Some(4), ..Options::default() };
        frbm::train([text.as_str().into()], options).map(|model| bytes(&model))
    };
    assert_eq!(train(Some(2), None).unwrap(), train(None, Some(2.0)).unwrap());
    assert!(train(Some(2), Some(0.5)).unwrap_err().to_string().contains("not both"));
}
