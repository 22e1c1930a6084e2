//! `frbm bench`: what it measures and reports, never how fast.

use serde_json::Value;

use crate::program::{Folder, number};

const QUICK: &str = "bench --no-sweeps --millis 1";
/// Sizes at which everything is quick.
const TINY: &str = "--vocabulary 300 --features 16 --hidden 32 --context 2 --batch 64 --shards 2";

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
        assert_eq!(profile["splits"][0]["name"], "step-sampled");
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
fn the_default_shape_is_what_training_chooses_for_the_penn_treebank() {
    // Ten tokens a line, and 930,000 in all. No two lines are the same, since training would drop the copies.
    const WORDS: usize = 9998;
    let word = |line: usize, at: usize| format!("w{} ", (line + at * (1 + line / WORDS)) % WORDS);
    let line = |line: usize| (0..9).map(|at| word(line, at)).collect::<String>() + "\n";
    let folder = Folder::new().with("text", (0..93_000).map(line).collect::<String>());
    folder.ok("train text -o model --no-valid --epochs 0.001 --quiet");
    let shape = |options: &str| folder.json(&format!("{QUICK} --only fixed-sum {options}"))["shape"].take();
    assert_eq!(shape(""), shape("--model model"));
}

fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {rows}"))
}

#[test]
fn a_split_counts_each_kernel_and_adds_up() {
    let profile = Folder::new().json(&format!("{QUICK} {TINY} --only step-exact,eval-fitted"));
    // Each of a step's 64 tokens is scored against all 300 words.
    let gradient = named(&named(&profile["splits"], "step-exact")["kernels"], "hidden_gradient");
    assert_eq!(number(&gradient["operations"]).round() % (64.0 * 300.0 * 32.0), 0.0, "{gradient}");
    assert!(number(&gradient["operations"]) > 0.0);
    let drives = named(&named(&profile["splits"], "eval-fitted")["kernels"], "sum_drives");
    assert_eq!(number(&drives["calls"]), 100_000.0);

    for split in profile["splits"].as_array().unwrap() {
        let kernels = split["kernels"].as_array().unwrap();
        let inside: f64 = kernels.iter().map(|kernel| number(&kernel["seconds"])).sum();
        let total = inside + number(&split["outside_seconds"]);
        assert!((total / number(&split["seconds"]) - 1.0).abs() < 1e-9, "{split}");
        assert!(kernels.iter().map(|kernel| number(&kernel["saving_seconds"])).rev().is_sorted());
    }
}

#[test]
fn the_tables_the_csv_and_the_picture_say_what_was_measured() {
    let folder = Folder::new();
    let command = format!("{QUICK} {TINY} --only draw,projection,eval");
    let tables = folder.ok(&format!("{command} --plot plot.svg"));
    for part in
        ["matrixmultiply", "interquartile", "The draw is exact", "eval by kernel", "outside the kernels"]
    {
        assert!(tables.contains(part), "no {part:?} in {tables}");
    }
    let picture = folder.read_text("plot.svg");
    assert!(["V 300, D 16, H 32", "Roofline", "eval by kernel"].iter().all(|part| picture.contains(part)));

    let csv = folder.ok(&format!("{command} --csv"));
    let first_columns = "section,name,isa,threads,vocabulary,seconds,spread,unit,per_second,gflops,bytes,limit,\
        percent_of_limit,speedup,max_error,";
    assert!(csv.starts_with(first_columns) && csv.contains("eval by kernel,outside the kernels,"), "{csv}");
}

#[test]
fn a_comparison_names_what_slowed_and_what_is_not_alike() {
    let folder = Folder::new();
    let command = format!("{QUICK} {TINY} --only fixed-sum");
    let mut earlier = folder.json(&command);
    assert_eq!(earlier["version"], env!("CARGO_PKG_VERSION"));
    earlier["kernels"][0]["per_second"] = 1e30.into();
    earlier["machine"]["cpu"] = "an abacus".into();
    earlier["shape"]["hidden"] = 31.into();
    // As PowerShell saves it.
    let utf16 = format!("\u{feff}{earlier:#}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    folder.write("old.json", utf16);

    let tables = folder.ok(&format!("{command} --compare old.json"));
    let date = earlier["date"].as_str().unwrap();
    for part in [date, "cpu was \"an abacus\"", "hidden was 31, and is 32", "1 of 1 rows", "× slower"] {
        assert!(tables.contains(part), "no {part:?} in {tables}");
    }
    let comparison = &folder.json(&format!("{command} --compare old.json"))["comparison"];
    assert_eq!(named(&comparison["changes"], "fixed-sum")["beyond_noise"], true);
}

#[test]
fn what_cannot_be_timed_is_refused() {
    let folder = Folder::new().with("text", text());
    folder.fails(&format!("{QUICK} --text text --only eval"), &["eval", "step-cd"]);
    folder.fails(&format!("{QUICK} --text missing"), &["missing"]);
    folder.fails(&format!("{QUICK} --compare text"), &["text", "frbm bench --json", "line 1"]);
    folder.fails(&format!("{QUICK} --shards 0"), &["shards"]);
    folder.fails(&format!("{QUICK} --batch 4 --shards 5"), &["shards"]);
}
