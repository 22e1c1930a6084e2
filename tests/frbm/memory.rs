//! A job that does not fit in memory is refused, and never aborts. These tests need Linux's `ulimit -v`.

use std::process::Output;

use frbm::Isa;

use crate::{
    assert_mentions,
    program::{Folder, stderr},
    runs::{bytes, chain, chain_words},
    weights::Weights,
};

/// Runs the program on one thread, with an address space of `megabytes`.
fn run_within(folder: &Folder, megabytes: usize, arguments: &str) -> Output {
    folder.shell(&format!("ulimit -v {megabytes}000; \"$0\" {arguments} --threads 1"))
}

#[track_caller]
fn assert_refused(output: &Output, job: &str) {
    assert_eq!(output.status.code(), Some(1), "{}", stderr(output));
    assert_mentions(stderr(output), &[job, "needs about", "MB of memory"]);
}

/// A text that has each of `words` once.
fn each_once(words: &[String]) -> String {
    words.chunks(20).map(|line| line.join(" ") + "\n").collect()
}

#[test]
fn a_run_beyond_the_address_space_is_refused_with_its_estimate() {
    let folder = Folder::new().with("text", chain(40, 40, 1));
    let output = run_within(&folder, 500, "train text -o new --features 1000 --hidden 9000 --context 2");
    assert_refused(&output, "this run");
}

#[test]
fn a_model_loads_or_is_refused_under_any_limit_on_memory() {
    let folder = Folder::with_model(&Weights::random("frbm", &chain_words(150_000), [1, 1, 1]));
    for megabytes in [35, 50, 70, 100, 150] {
        let output = run_within(&folder, megabytes, "info model");
        assert!(matches!(output.status.code(), Some(0 | 1)), "{megabytes} MB: {}", stderr(&output));
    }
    assert!(run_within(&folder, 1000, "info model").status.success());
}

/// With 64 context slots, each word's rows take 4 kB, and all of them 400 MB.
#[test]
fn fitted_scoring_is_refused_once_its_tables_outgrow_the_memory() {
    let words = chain_words(100_000);
    let mut model = Weights::random("frbm", &words, [64, 1, 2]).load().unwrap();
    model.fit_normalizer("w1 w2".into(), Isa::best()).unwrap();
    let folder =
        Folder::new().with("model", bytes(&model)).with("few", "w1 w2\n").with("all", each_once(&words));

    assert!(run_within(&folder, 300, "eval model few --normalizer fitted").status.success());
    assert_refused(&run_within(&folder, 300, "eval model all --normalizer fitted"), "fitted scoring");
}

/// With 65,536 hidden units, each matrix of a full pass takes 134 MB.
#[test]
fn exact_scoring_and_the_cache_are_refused_if_their_buffers_do_not_fit() {
    let words = chain_words(600);
    let weights = Weights::random("frbm", &words, [1, 1, 65_536]);
    let folder = Folder::with_model(&weights).with("all", each_once(&words));
    assert_refused(&run_within(&folder, 300, "eval model all"), "exact scoring");
    assert_refused(&run_within(&folder, 300, "eval model all --cache 5000"), "the cache");
}
