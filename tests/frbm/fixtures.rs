//! Format-1 files, which every later release must go on reading.

use std::{fs, path::PathBuf};

use frbm::{Existing, Model, Scorer, Training};

use crate::{
    assert_close,
    oracle::{by_class, token_scores},
    program::{Folder, number},
    resume::interrupt,
    runs::training,
    weights::KINDS,
};

/// The text whose tokens' log10 probabilities each `.scores` file holds, as the oracle gave them.
const SCORED: &str = "w1 w2 w5 w3\n\nw0 unseen w7\n";
/// Every setting of the checkpoint's run. With `--valid`, no default decides what it trains on.
const RUN: &str = "--model temporal --context 2 --features 3 --hidden 5 --max-vocab 100 --min-count 1 \
    --estimator sampled --epochs 150 --batch 16 --cd-steps 1 --candidates 6 --bptt 4 --optimizer adamw \
    --learning-rate 0.02 --momentum 0.9 --weight-decay 0.01 --dropout 0.1 --state-dropout 0.1 --max-norm 0 \
    --singleton-dropout 0 --patience 0 --seed 1";

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "fixtures", "format-1", name].iter().collect()
}

#[test]
fn models_give_their_recorded_scores() {
    for kind in KINDS {
        let model = Model::load(path(&format!("{kind}.safetensors"))).unwrap();
        let found = token_scores(&by_class(Scorer::new(model)), SCORED);
        let expected = fs::read_to_string(path(&format!("{kind}.scores"))).unwrap();
        assert_eq!(found.len(), expected.lines().count());
        for (found, line) in found.into_iter().zip(expected.lines()) {
            assert_close(found, line.parse().unwrap(), 1e-4);
        }
    }
}

#[test]
fn the_checkpoint_resumes_and_finishes() {
    let folder = Folder::new();
    for name in ["train.txt", "valid.txt", "run.checkpoint"] {
        folder.write(name, fs::read(path(name)).unwrap());
    }
    let output = folder.run(&format!("train train.txt --valid valid.txt -o run --resume {RUN}"), "");
    let progress = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && progress.contains("from step 2,500"), "{progress}");
    // A uniform guess scores 10.
    let perplexity = number(&folder.json("eval run valid.txt")["perplexity"]);
    assert!(perplexity < 6.0, "{perplexity}");
}

/// A folder with the runs that the first release interrupted, and each run's name and arguments. Some have
/// flags that it ignored, and a new run refuses.
fn interrupted_runs() -> (Folder, Vec<(String, String)>) {
    let folder = Folder::new().with("valid.txt", fs::read(path("valid.txt")).unwrap());
    for entry in fs::read_dir(path("interrupted")).unwrap().map(Result::unwrap) {
        folder.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    let commands = folder.read_text("commands.txt");
    let runs = commands.lines().filter_map(|line| line.split_once(' '));
    (folder, runs.map(|(name, arguments)| (name.into(), arguments.into())).collect())
}

/// Those of a run's `arguments` that name its input files.
fn only_inputs(arguments: &str) -> String {
    let mut parts = arguments.split(" --");
    let mut inputs = vec![parts.next().unwrap()];
    inputs.extend(parts.filter(|flag| flag.starts_with("init") || flag.starts_with("vocab")));
    inputs.join(" --")
}

#[test]
fn interrupted_runs_resume_with_the_same_command_or_with_only_their_inputs() {
    let (folder, runs) = interrupted_runs();
    assert_eq!(runs.len(), 7);
    for (name, arguments) in runs {
        folder.write("short.checkpoint", folder.read(&format!("{name}.checkpoint")));
        let command = format!("train {arguments} -o {name} --resume");
        assert!(number(&folder.json(&command)["tokens"]) > 0.0);
        assert_eq!(folder.json(&command)["tokens"], 0, "{name} has finished");

        folder.ok(&format!("train {} -o short --resume", only_inputs(&arguments)));
        let [full, short] = [&name, "short"].map(|model| folder.json(&format!("eval {model} text.txt")));
        assert_eq!(full, short, "{name}");
    }
    // The first release cut 11 streams to 6, and hid no singletons in a text with unknown words.
    assert_eq!(folder.json("info streams")["training"]["batch"], 60);
    assert_eq!(folder.json("info cut-vocabulary")["training"]["singleton_dropout"], 0.0);
}

#[test]
fn a_migrated_run_can_be_interrupted_again() {
    let (_, runs) = interrupted_runs();
    for (name, arguments) in runs.into_iter().filter(|(name, _)| name == "held-out" || name == "streams") {
        let (folder, _) = interrupted_runs();
        folder.write("whole.checkpoint", folder.read(&format!("{name}.checkpoint")));
        folder.ok(&format!("train {arguments} -o whole --resume"));
        let run = Training {
            output: Some(folder.path(&name)),
            existing: Existing::Resume,
            ..training(&folder.read_text("text.txt"), arguments.trim_start_matches("text.txt"))
        };
        assert!(interrupt(run, 200) > 0);
        folder.ok(&format!("train {arguments} -o {name} --resume"));
        assert!(folder.read(&name) == folder.read("whole"), "{name}");
    }
}
