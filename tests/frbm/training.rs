//! What training achieves, reports and refuses.

use std::ops::ControlFlow;

use frbm::{Error, Event, Model, Training};

use crate::{
    assert_close, assert_mentions,
    program::{Folder, json_lines, number},
    runs::{SENTENCE_WORDS, chain, finish, flags, perplexity, train, training},
    weights::{KINDS, Weights},
};

fn folder() -> Folder {
    Folder::new().with("text", chain(12, 200, 1)).with("valid", chain(12, 20, 2))
}

#[test]
fn a_run_says_what_to_pass_when_it_has_more_threads_than_shards() {
    let mut notes = Vec::new();
    let run =
        training(&chain(12, 6000, 1), &flags("frbm", "--shards 2 --batch 2000 --epochs 1")).run(|event| {
            if let Event::Started(plan) = event {
                notes.extend([2, 3, 16].map(|threads| plan.notes(threads)));
            }
            ControlFlow::Continue(())
        });
    run.unwrap();
    // Each has one note more than the run without idle threads.
    let [without_idle, few_idle, many_idle] = &notes[..] else { panic!("{notes:?}") };
    assert_mentions(&few_idle[without_idle.len()], &["`shards: 3`"]);
    assert_mentions(&many_idle[without_idle.len()], &["too small"]);
}

#[test]
fn training_approaches_the_entropy_of_the_source() {
    // A context as long as a sentence sees its end coming. That leaves three bits for the first word, and one
    // for each of the others.
    let bits = 8f64.log2() + (SENTENCE_WORDS - 1) as f64;
    let text = chain(8, 1000, 1);
    let test = chain(8, 300, 2);
    let ideal = (bits / (SENTENCE_WORDS + 1) as f64).exp2();
    for (kind, estimator, margin) in [
        ("frbm", "exact", 1.03),
        ("frbm", "sampled", 1.05),
        ("frbm", "cd", 1.1),
        ("frbm", "sampled-cd", 1.1),
        ("temporal", "exact", 1.03),
        ("lbl", "exact", 1.03),
    ] {
        let changes =
            format!("--estimator {estimator} --context 6 --features 12 --epochs 8 --batch 64 --dropout 0");
        let found = perplexity(train(&text, &flags(kind, &changes)), &test);
        assert!(found > 0.99 * ideal && found < margin * ideal, "{kind}, {estimator}: {found} for {ideal}");
    }
}

#[test]
fn a_stalled_run_stops_early_and_keeps_its_best_model() {
    // The text has so few of the source's word pairs that validation soon gets worse.
    let folder = Folder::new();
    let valid = chain(400, 10, 2);
    let run =
        training(&chain(400, 100, 1), &flags("frbm", "--epochs 400 --patience 2 --dropout 0 --batch 16"));
    let (model, report) =
        finish(Training { valid: Some(valid.as_str().into()), output: Some(folder.path("model")), ..run })
            .unwrap();
    let curve: Vec<f64> = report.curve.iter().filter_map(|point| point.validation_perplexity).collect();
    let best = curve.iter().copied().reduce(f64::min).unwrap();
    assert!(report.stopped_early && report.curve.last().unwrap().epoch < 400.0);
    assert!(best < curve[curve.len() - 1] && report.validation_perplexity == Some(best), "{curve:?}");
    assert!(Model::load(folder.path("model")).unwrap() == model);
    assert_close(perplexity(model, &valid), best, 1e-6 * best);
}

#[test]
fn a_run_that_diverges_at_once_writes_nothing() {
    for kind in KINDS {
        for rate in ["1e4", "1e30"] {
            let folder = folder();
            let flags = flags(kind, &format!("--learning-rate {rate} --weight-decay 0"));
            folder
                .fails(&format!("train text -o model {flags}"), &["diverged", "no model", "--learning-rate"]);
            assert!(!folder.has("model") && !folder.has("model.checkpoint"));
        }
    }
}

#[test]
fn a_run_that_diverges_later_keeps_the_last_good_model() {
    // Rounds end within the warm-up, so some rate is sound at first and fails on reaching its peak.
    let mut rates = (0..20).map(|step| 1000.0 * 0.7f64.powi(step));
    let diverged = rates.find_map(|rate| {
        let changes =
            format!("--optimizer sgd --learning-rate {rate} --batch 700 --epochs 500 --weight-decay 0");
        let folder = folder();
        let flags = flags("frbm", &changes);
        let output = folder.run(&format!("train text --valid valid -o model {flags}"), "");
        let kept = String::from_utf8(output.stderr).unwrap().contains("model holds the last good model");
        (kept && output.status.code() == Some(1)).then_some((folder, flags))
    });
    let (folder, flags) = diverged.expect("no rate diverged late");
    let kept = number(&folder.json("eval model valid")["perplexity"]);
    // The rate only just fails, so the kept model is poor. A round passes with up to 1.5 times the perplexity
    // of a guess among the 14 words.
    assert!(kept < 1.5 * 14.0, "{kept}, with {flags}");

    // Without an output file, the error is the only place for it.
    let valid = Some(folder.read_text("valid").into());
    let outcome = finish(Training { valid, ..training(&folder.read_text("text"), &flags) });
    let Err(Error::Diverged(divergence)) = outcome else { panic!("it did not diverge") };
    assert!(divergence.best == Some(Model::load(folder.path("model")).unwrap()));
}

#[test]
fn the_log_and_the_plot_hold_the_curve() {
    let folder = folder();
    let flags = flags("frbm", "--epochs 40");
    let report =
        folder.json(&format!("train text --valid valid -o model --log log --plot curve.svg {flags}"));
    let points = json_lines(&folder.read_text("log"));
    assert!(points.len() > 1 && points.is_sorted_by(|a, b| number(&a["step"]) < number(&b["step"])));
    assert_eq!(points.last().unwrap()["tokens"], 40 * 200 * (SENTENCE_WORDS + 1));
    let best = points.iter().map(|point| number(&point["validation_perplexity"])).reduce(f64::min);
    assert_eq!(best, report["validation_perplexity"].as_f64());
    assert_mentions(folder.read_text("curve.svg"), &["<svg", "<polyline", "</svg>"]);
}

#[test]
fn without_validation_the_log_and_the_plot_show_training() {
    for (estimator, figure, label) in
        [("sampled", "training_loss", "exp(loss)"), ("cd", "reconstruction_error", "Free-energy gap")]
    {
        let folder = folder();
        let flags = flags("frbm", &format!("--epochs 40 --no-valid --estimator {estimator}"));
        folder.ok(&format!("train text -o model --log log --plot curve.svg {flags}"));
        let points = json_lines(&folder.read_text("log"));
        let last = points.last().unwrap();
        assert!(number(&last[figure]) < number(&points[0][figure]), "{points:?}");
        assert!(number(&last["dead_units"]) < 0.5 && last["validation_perplexity"].is_null(), "{last}");
        assert_mentions(
            folder.read_text("curve.svg"),
            &["Learning curve", label, "Learning rate", "saturated"],
        );
    }
}

#[test]
fn progress_goes_to_standard_error_as_plain_lines() {
    let folder = Folder::new().with("text", "a a b c\n".repeat(250));
    let command = format!("train text --valid text -o model --overwrite --max-vocab 4 {}", flags("frbm", ""));
    let progress = String::from_utf8(folder.run(&command, "").stderr).unwrap();
    let parts = [
        "1,250 tokens",
        "vocabulary 4",
        "20.00%",
        "memory",
        "validation perplexity",
        "loss",
        "rate",
        "% stuck",
        "tokens/s",
        "left",
    ];
    assert_mentions(&progress, &parts);
    assert!(
        !progress.contains(['\r', '\x1b']) && folder.run(&format!("{command} --quiet"), "").stderr.is_empty()
    );
}

#[test]
fn a_temporal_model_starts_as_the_frbm_that_it_is_given() {
    let folder = folder();
    folder.ok(&format!("train text -o static --lowercase {}", flags("frbm", "")));
    folder.ok(&format!("train valid -o model --init static {}", flags("temporal", "--learning-rate 1e-9")));
    let [before, after] =
        ["static", "model"].map(|name| number(&folder.json(&format!("eval {name} text"))["perplexity"]));
    assert_close(after, before, 1e-3);
    let info = folder.json("info model");
    assert!(info["kind"] == "temporal" && info["text"]["lowercase"] == true, "{info}");
    folder.fails("train text -o other --init static --hidden 3", &["--init", "sizes"]);
    folder.fails("train text -o other --init static --model lbl", &["lbl", "frbm"]);
}

#[test]
fn flags_override_a_preset_and_info_shows_both() {
    let folder = folder();
    for preset in ["fast", "best", "paper"] {
        folder.ok(&format!(
            "train valid -o {preset} --preset {preset} --hidden 6 --epochs 1 --learning-rate 0.001"
        ));
        let info = folder.json(&format!("info {preset}"));
        assert!(info["hidden"] == 6 && info["training"]["preset"] == preset, "{info}");
        assert!(info["training"]["epochs"] == 1 && info["training"]["learning_rate"] == 0.001, "{info}");
        assert_mentions(folder.ok(&format!("info {preset}")), &[preset, "0.001"]);
    }
    let paper = folder.json("info paper");
    assert!(paper["features"] == 100 && paper["context"] == 2 && paper["continuous"] == true, "{paper}");
    folder.ok("train valid -o temporal --preset paper --model temporal --init paper --epochs 1");
    for (name, estimator) in [("paper", "mean-field"), ("temporal", "cd")] {
        let method = &folder.json(&format!("info {name}"))["training"];
        assert!(method["estimator"] == estimator && method["optimizer"] == "sgd", "{method}");
        assert!(
            method["bptt"] == 1 && method["dropout"] == 0.0 && method["state_dropout"] == 0.0,
            "{method}"
        );
    }
}

#[test]
fn bad_requests_are_refused_before_training() {
    let folder =
        folder().with("empty", "").with("blank", " \n\n\t\n").with("init", Weights::tiny("frbm").bytes());
    for (arguments, parts) in [
        ("empty -o model", &["empty", "no words"][..]),
        ("blank -o model", &["blank", "no words"]),
        ("text --valid empty -o model", &["empty", "no words"]),
        ("missing -o model", &["missing"]),
        ("text -o nowhere/model", &["nowhere/model", "cannot be written"]),
        ("text -o model --log nowhere/log", &["nowhere/log", "cannot be written"]),
        ("text -o .", &["folder"]),
        ("- --valid - -o model", &["standard input"]),
        ("text -o model --features 0", &["features", "not 0"]),
        ("text -o model --hidden 0", &["hidden", "not 0"]),
        ("text -o model --context 0", &["context", "not 0"]),
        ("text -o model --batch 0", &["batch", "not 0"]),
        ("text -o model --epochs 0", &["epochs", "not 0"]),
        ("text -o model --epochs nan", &["epochs", "not NaN"]),
        ("text -o model --threads 0", &["--threads"]),
        ("text -o model --hidden 99999999999", &["hidden", "65536"]),
        ("text -o model --learning-rate nan", &["learning-rate"]),
        ("text -o model --dropout 1", &["dropout"]),
        ("text -o model --model lbl --estimator cd", &["lbl", "--estimator"]),
        ("text -o model --stack 2", &["--stack", "does not apply"]),
        ("text -o model --init init --max-vocab 5", &["--init", "vocabulary"]),
        ("text -o model --encoding nonsense", &["nonsense", "WHATWG"]),
        ("text -o model --features 8192 --hidden 65536 --context 64", &["MB of memory"]),
    ] {
        let message = folder.fails(&format!("train {arguments}"), parts);
        assert!(!message.contains("training:") && !folder.has("model"), "{arguments}: {message}");
    }
}

/// With these settings glibc gives every large block fresh pages, so page faults count allocations.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_steady_state_step_makes_no_large_allocation() {
    use std::ops::ControlFlow::Continue;

    const CHILD: &str = "MALLOC_MMAP_THRESHOLD_";
    // glibc reads its settings at the start of a process, so the test runs itself again with them.
    if std::env::var_os(CHILD).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        alone.arg("a_steady_state_step_makes_no_large_allocation");
        let output = alone.envs([(CHILD, "32768"), ("MALLOC_TOP_PAD_", "0")]).output().unwrap();
        return assert_mentions(String::from_utf8_lossy(&output.stdout), &["1 passed"]);
    }
    let faults = || -> u64 {
        /// Where the count of minor page faults lies, among the fields that follow the program's name.
        const FAULTS_FIELD: usize = 7;
        let status = std::fs::read_to_string("/proc/self/stat").unwrap();
        let (_, fields) = status.rsplit_once(')').unwrap();
        fields.split_whitespace().nth(FAULTS_FIELD).unwrap().parse().unwrap()
    };
    let estimators =
        ["cd", "mean-field", "sampled-cd", "sampled", "exact"].map(|estimator| ("frbm", estimator));
    let others = [("temporal", "sampled"), ("lbl", "exact"), ("char-rbm", "exact"), ("char-rbm", "cd")];
    for (kind, estimator) in estimators.into_iter().chain(others) {
        let features = if kind == "char-rbm" { "" } else { "--features 64" };
        let hidden = if kind == "lbl" { "" } else { "--hidden 128" };
        let changes =
            format!("{features} {hidden} --estimator {estimator} --batch 512 --candidates 256 --epochs 3");
        let mut counts = Vec::new();
        let text = chain(500, if kind == "char-rbm" { 500 } else { 2000 }, 1);
        let run = training(&text, &flags(kind, &format!("{changes} --learning-rate 1e-4"))).run(|_| {
            counts.push(faults());
            Continue(())
        });
        run.unwrap();
        // Buffers grow until they have seen the shard with the most distinct words.
        let settled = &counts[counts.len() / 2..];
        let mut steps: Vec<u64> = settled.windows(2).map(|pair| pair[1] - pair[0]).collect();
        steps.sort_unstable();
        assert!(steps[steps.len() / 2] < 8, "{kind}, {estimator}: page faults in each step: {steps:?}");
    }
}
