//! A seed fixes a model's bytes.

use crate::runs::{bytes, chain, flags, on_threads, train};

/// Batches and layers are large enough to be split among tasks.
fn assert_threads_change_nothing(kind: &str, sizes: &str, variants: &[&str]) {
    let text = chain(600, if kind == "char-rbm" { 40 } else { 150 }, 1);
    for variant in variants {
        for optimizer in ["shampoo", "adamw", "sgd"] {
            let changes =
                format!("{sizes} {variant} --optimizer {optimizer} --batch 400 --candidates 70 --epochs 1");
            let flags = flags(kind, &changes);
            let file_on = |threads| on_threads(threads, || bytes(&train(&text, &flags)));
            let expected = file_on(1);
            for threads in [2, 7, 64] {
                assert!(file_on(threads) == expected, "{flags}, {threads} threads");
            }
        }
    }
}

const ESTIMATORS: [&str; 5] = [
    "--estimator cd --cd-steps 2",
    "--estimator mean-field",
    "--estimator sampled-cd",
    "--estimator sampled --dropout 0.6",
    "--estimator exact --continuous",
];

#[test]
fn frbm_is_the_same_at_any_thread_count() {
    assert_threads_change_nothing("frbm", "--features 35 --hidden 140", &ESTIMATORS);
}

#[test]
fn temporal_is_the_same_at_any_thread_count() {
    assert_threads_change_nothing("temporal", "--features 35 --hidden 140", &ESTIMATORS);
}

#[test]
fn lbl_is_the_same_at_any_thread_count() {
    assert_threads_change_nothing("lbl", "--features 70", &ESTIMATORS[3..]);
}

#[test]
fn char_rbm_is_the_same_at_any_thread_count() {
    let joint =
        ["--estimator cd --stack 2 --stride 2", "--estimator cd --iterations 2 --rao-blackwell false"];
    assert_threads_change_nothing("char-rbm", "--hidden 140", &[&ESTIMATORS[3..], &joint].concat());
}

#[test]
fn another_seed_gives_other_weights() {
    let [first, second] = ["--seed 1", "--seed 2"].map(|seed| train(&chain(9, 30, 1), &flags("frbm", seed)));
    assert_ne!(first.embeddings().unwrap().row(0), second.embeddings().unwrap().row(0));
}
