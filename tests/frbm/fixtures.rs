//! Format-1 files, which every later release must go on reading.

use std::{fs, path::PathBuf};

use frbm::{Model, Scorer, Text, Training};

use crate::{
    assert_close,
    oracle::{Oracle, by_class, token_scores},
    program::{Folder, number},
    resume::interrupt,
    runs::{bytes, chain, flags, options, train},
    weights::{KINDS, Weights},
};

const SCORED: &str = "w1 w2 w5 w3\n\nw0 unseen w7\n";
/// Every setting of the checkpoint's run. With `--valid`, no default decides what it trains on.
const RUN: &str = "--model temporal --context 2 --features 3 --hidden 5 --max-vocab 100 --min-count 1 \
    --estimator sampled --epochs 150 --batch 16 --cd-steps 1 --candidates 6 --bptt 4 --optimizer adamw \
    --learning-rate 0.02 --momentum 0.9 --weight-decay 0.01 --dropout 0.1 --state-dropout 0.1 --max-norm 0 \
    --singleton-dropout 0 --patience 0 --seed 1";
const STOPPED_AT: u64 = 2500;

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "fixtures", "format-1", name].iter().collect()
}

#[test]
fn models_give_their_recorded_scores() {
    for kind in KINDS {
        let found = token_scores(
            &by_class(Scorer::new(Model::load(path(&format!("{kind}.safetensors"))).unwrap())),
            SCORED,
        );
        let expected = fs::read_to_string(path(&format!("{kind}.scores"))).unwrap();
        assert_eq!(found.len(), expected.lines().count());
        found
            .into_iter()
            .zip(expected.lines())
            .for_each(|(found, line)| assert_close(found, line.parse().unwrap(), 1e-4));
    }
}

#[test]
fn the_checkpoint_resumes_and_finishes() {
    let copy = |folder: Folder, name| folder.with(name, fs::read(path(name)).unwrap());
    let folder = ["train.txt", "valid.txt", "run.checkpoint"].into_iter().fold(Folder::new(), copy);
    let output = folder.run(&format!("train train.txt --valid valid.txt -o run --resume {RUN}"), "");
    let progress = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && progress.contains("from step 2,500"), "{progress}");
    // A uniform guess scores 10.
    let perplexity = number(&folder.json("eval run valid.txt")["perplexity"]);
    assert!(perplexity < 6.0, "{perplexity}");
}

/// `cargo test --test frbm -- --ignored`. Files that a release has shipped must stay as they are.
#[test]
#[ignore = "writes the fixtures"]
fn write_missing_fixtures() {
    let write = |name: &str, bytes: &[u8]| {
        if !path(name).exists() {
            fs::write(path(name), bytes).unwrap();
        }
    };
    let text = chain(8, 40, 1);
    write("train.txt", text.as_bytes());
    write("valid.txt", chain(8, 10, 2).as_bytes());
    for kind in KINDS {
        let file = bytes(&train(
            &text,
            &flags(kind, if kind == "lbl" { "--epochs 20" } else { "--epochs 20 --hidden 5" }),
        ));
        let scores = Oracle::new(&Weights::parse(&file)).text(SCORED);
        write(&format!("{kind}.safetensors"), &file);
        write(
            &format!("{kind}.scores"),
            scores.iter().map(|(log10, _)| format!("{log10:.7}\n")).collect::<String>().as_bytes(),
        );
    }
    let (folder, [text, valid]) =
        (Folder::new(), ["train.txt", "valid.txt"].map(|name| Text::open(path(name)).unwrap()));
    let (texts, valid, output) = (vec![text], Some(valid), Some(folder.path("run")));
    interrupt(Training { texts, valid, output, options: options(RUN), ..Training::default() }, STOPPED_AT);
    write("run.checkpoint", &folder.read("run.checkpoint"));
}
