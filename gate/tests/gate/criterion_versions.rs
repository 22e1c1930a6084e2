//! The whole program, with real releases of criterion: `cargo test -p cargo-perf-gate -- --ignored`.

use crate::scratch::{Run, Scratch};

/// Gates a change that makes two benchmarks three times slower.
fn gate_with(version: &str, choice: &[&str]) -> Run {
    let scratch = Scratch::new();
    let manifest = format!(
        "[package]\nname = 'subject'\nedition = '2021'\n[[bench]]\nname = 'ids'\nharness = false\n\
         [dev-dependencies]\ncriterion = {{ version = '{version}', default-features = false }}\n"
    );
    scratch.write("Cargo.toml", &manifest);
    scratch.write("benches/ids.rs", include_str!("fixtures/awkward_ids.rs"));
    scratch.write("factor", "1");
    scratch.commit("Start");
    scratch.write("factor", "3");
    scratch.gate(&[&["HEAD"], choice].concat())
}

fn check_every_id(version: &str) {
    let run = gate_with(version, &[]);
    run.check(1, &["REGRESSION -a+b (c) slow: 3.000", "éé slow: 3.000", "twin #2"]);
    assert_eq!(run.text.lines().filter(|line| line.starts_with("pass ")).count(), 4, "{}", run.text);
}

#[test]
#[ignore = "it downloads and builds criterion"]
fn version_0_3() {
    // Each process takes seconds here, so one benchmark must do.
    gate_with("0.3", &["--filter=é slow"]).check(1, &["éé slow: 3.000"]);
}

#[test]
#[ignore = "it downloads and builds criterion"]
fn version_0_4() {
    check_every_id("0.4");
}

#[test]
#[ignore = "it downloads and builds criterion"]
fn version_0_5() {
    check_every_id("0.5");
}

#[test]
#[ignore = "it downloads and builds criterion"]
fn version_0_8() {
    check_every_id("0.8");
}
