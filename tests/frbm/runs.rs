//! Small training runs, with every setting that matters given, and seeded text for them.

use std::{collections::BTreeMap, ops::ControlFlow};

use clap::{Args, FromArgMatches};
use frbm::{Model, Options, Report, Scorer, Training};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Given in full, so that retuning a default changes no test.
const COMMON: &str = "--context 2 --epochs 2 --batch 32 --learning-rate 0.01 --momentum 0.9 --weight-decay 0.01 \
    --dropout 0.1 --singleton-dropout 0.3 --estimator sampled --optimizer adamw \
    --patience 0 --seed 1";

/// The flags of a small run of `kind`, with `changes` in place of any of the same name.
pub fn flags(kind: &str, changes: &str) -> String {
    let own = match kind {
        "frbm" => "--features 7 --hidden 19",
        "temporal" => "--features 7 --hidden 19 --bptt 4 --state-dropout 0.1",
        "lbl" => "--features 7",
        _ => "--hidden 19 --bptt 4 --state-dropout 0 --dropout 0 --estimator exact",
    };
    let all = format!("--model {kind} {COMMON} {own} {changes}");
    let name_and_value = |flag| str::split_once(flag, ' ').unwrap_or((flag, ""));
    let mut by_name: BTreeMap<&str, &str> = all.split("--").skip(1).map(name_and_value).collect();
    // A run refuses the flags that it would ignore.
    if by_name["estimator"].starts_with("sampled") {
        by_name.entry("candidates").or_insert("8");
    } else {
        by_name.remove("candidates");
    }
    if by_name.contains_key("min-count") {
        by_name.remove("singleton-dropout");
    }
    if by_name.contains_key("iterations") {
        by_name.retain(|name, _| !["batch", "bptt", "singleton-dropout"].contains(name));
    }
    by_name.iter().map(|(name, value)| format!("--{name} {value} ")).collect()
}

/// Parses `flags` as the program does.
pub fn options(flags: &str) -> Options {
    let parser = Options::augment_args(clap::Command::new("train").no_binary_name(true));
    Options::from_arg_matches(&parser.try_get_matches_from(flags.split_whitespace()).unwrap()).unwrap()
}

pub fn training(text: &str, flags: &str) -> Training {
    Training { texts: vec![text.into()], options: options(flags), ..Training::default() }
}

/// Runs `training` to its end, unobserved.
pub fn finish(training: Training) -> frbm::Result<(Model, Report)> {
    training.run(|_| ControlFlow::Continue(()))
}

#[track_caller]
pub fn train(text: &str, flags: &str) -> Model {
    finish(training(text, flags)).expect(flags).0
}

pub fn perplexity(model: Model, text: &str) -> f64 {
    Scorer::new(model).evaluate(text.into()).unwrap().perplexity
}

/// The model's file.
pub fn bytes(model: &Model) -> Vec<u8> {
    let mut bytes = Vec::new();
    model.write(&mut bytes).unwrap();
    bytes
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

pub const SENTENCE_WORDS: usize = 6;

/// Sentences over `w0`, `w1`, …, in which each word has two equally likely successors.
pub fn chain(words: usize, sentences: usize, seed: u64) -> String {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut text = String::new();
    for _ in 0..sentences {
        let mut word = rng.random_range(0..words);
        let mut sentence = Vec::new();
        for _ in 0..SENTENCE_WORDS {
            sentence.push(format!("w{word}"));
            word = (2 * word + rng.random_range(0..2)) % words;
        }
        text += &sentence.join(" ");
        text.push('\n');
    }
    text
}

/// The words of [`chain`].
pub fn chain_words(count: usize) -> Vec<String> {
    (0..count).map(|id| format!("w{id}")).collect()
}
