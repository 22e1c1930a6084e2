//! `frbm bench`: what it measures and reports, never how fast.

use crate::program::{Folder, number};

const QUICK: &str = "bench --no-sweeps --millis 1";

fn text() -> String {
    (0..400).map(|line| format!("a{} b{} c{} once{line}\n", line % 7, line % 11, line % 13)).collect()
}

#[test]
fn the_kernels_that_round_stay_within_their_bounds_at_ragged_sizes() {
    let kernels = "byte-projection,byte-backward,sparse-softmax,sparse-gradient,fixed-sum";
    let sizes = "--vocabulary 70 --features 9 --hidden 21 --batch 33";
    let profile = Folder::new().json(&format!("{QUICK} --only {kernels} {sizes} --isa auto-no-dot"));
    assert_eq!(profile["machine"]["byte_dot"], false);
    let rows = profile["kernels"].as_array().unwrap();
    assert_eq!(rows.len(), 5);
    assert!(rows.iter().all(|row| number(&row["max_error"]) > 0.0), "{rows:?}");
}

#[test]
fn a_text_gets_the_step_that_training_would_take() {
    let folder = Folder::new().with("text", text());
    let options = "--min-count 2 --shards 3 --hidden 8 --features 4";
    folder.ok(&format!("train text -o model --epochs 1 --quiet {options}"));
    let trained = folder.json("info model");
    let of_text = folder.json(&format!("{QUICK} --text text {options} --threads 1000"));
    let of_model = folder.json(&format!("{QUICK} --model model --only step-sampled"));
    let cores = frbm::usable_threads(1000);
    assert_eq!(of_text["machine"]["threads"], cores);
    for profile in [of_text, of_model] {
        let step = &profile["scaling"][0];
        assert_eq!(step["shape"]["vocabulary"], trained["vocabulary"]);
        assert_eq!(step["settings"]["batch"], trained["training"]["batch"]);
        assert_eq!(step["settings"]["shards"], 3);
        assert_eq!(step["barriers"], 3);
        let rows = step["cores"].as_array().unwrap();
        assert_eq!(
            rows.iter().any(|row| row["cores"] == 64 && row["predicted"].is_object()),
            step["links"].is_object()
        );
        assert_eq!(rows.is_empty(), cores == 1);
        assert!(rows.iter().all(|row| row["measured"].is_null() == (number(&row["cores"]) > cores as f64)));
    }
}

#[test]
fn what_cannot_be_timed_is_refused() {
    let folder = Folder::new().with("text", text());
    folder.fails(&format!("{QUICK} --text text --only eval"), &["eval", "step-cd"]);
    folder.fails(&format!("{QUICK} --text missing"), &["missing"]);
    folder.fails(&format!("{QUICK} --shards 0"), &["shards"]);
    folder.fails(&format!("{QUICK} --batch 4 --shards 5"), &["shards"]);
}
