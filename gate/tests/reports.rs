//! From two lists of benchmarks to the exit status and the printed report.

use std::time::Duration;

use anyhow::Result;
use frbm_gate::config::Config;
use frbm_gate::plan::{Selection, plan};
use frbm_gate::render;
use frbm_gate::report::{Outcome, Report};
use frbm_gate::schedule::{Side, measure};
use frbm_gate::verdict::Verdict;

/// Benchmarks with "slow" in their names take 20% longer in the working tree.
fn gate(base: &[&str], head: &[&str], config: &str, filter: Option<&str>) -> Result<Report> {
    let [base, head] = [base, head].map(|names| names.iter().map(ToString::to_string).collect::<Vec<_>>());
    let selection = Selection { filter: filter.map(str::parse).transpose()?, exact: Vec::new() };
    let mut rows =
        plan(&base.iter().collect(), &head.iter().collect(), &Config::parse(config.as_bytes())?, &selection)?;
    measure(&mut rows, Duration::MAX, |name, side| {
        Ok(if name.contains("slow") && side == Side::Head { 1.2 } else { 1.0 })
    });
    Ok(Report::new("abc".into(), rows, ["gate", "abc", "--", "--offline"].map(String::from).into()))
}

fn outcome(base: &[&str], head: &[&str], config: &str) -> Outcome {
    gate(base, head, config, None).unwrap().outcome
}

#[test]
fn the_file_chooses_benchmarks_and_thresholds() {
    let both = ["a", "slow"];
    assert_eq!(outcome(&both, &both, ""), Outcome::Regression);
    for config in ["benchmarks = ['a']", "skip = ['slow']", "threshold-percent = 30", "thresholds.slow = 30"]
    {
        assert_eq!(outcome(&both, &both, config), Outcome::Pass, "{config}");
    }
    assert_eq!(gate(&both, &both, "benchmarks = ['a']", Some("^s")).unwrap().outcome, Outcome::Regression);
}

#[test]
fn a_vanished_benchmark_fails_until_it_is_skipped() {
    assert_eq!(outcome(&["a", "b"], &["a"], ""), Outcome::CouldNotMeasure);
    assert_eq!(outcome(&["a", "b"], &["a"], "benchmarks = ['a']"), Outcome::CouldNotMeasure);
    assert_eq!(outcome(&["a", "b"], &["a"], "skip = ['b']"), Outcome::Pass);
}

#[test]
fn a_new_benchmark_is_reported_but_proves_nothing() {
    let report = gate(&["a"], &["a", "b"], "", None).unwrap();
    assert_eq!((report.outcome, report.benchmarks[1].verdict), (Outcome::Pass, Some(Verdict::New)));
    assert_eq!(outcome(&[], &["b"], ""), Outcome::CouldNotMeasure);
}

#[test]
fn choosing_nothing_or_an_unknown_name_is_an_error() {
    assert!(gate(&["a"], &["a"], "", Some("z")).is_err());
    for config in ["benchmarks = []", "benchmarks = ['a', 'typo']", "thresholds.typo = 9"] {
        assert!(gate(&["a"], &["a"], config, None).is_err(), "{config}");
    }
}

#[test]
fn names_stay_text() {
    let name = "slow | <b>`x` $(y) 'z'";
    let report = gate(&[name], &[name], "", None).unwrap();
    let words = shell_words::split(report.reproduce.as_ref().unwrap()).unwrap();
    assert_eq!(words, ["gate", "abc", "--only", name, "--", "--offline"]);
    assert!(render::markdown(&report).contains(r"| REGRESSION | slow \| \<b\>\`x\` \$(y) 'z' |"));
    assert!(
        render::text(&report)
            .contains(&format!("{name}: 1.200 times the base's time (95% interval 1.200 to 1.200"))
    );
    assert_eq!(serde_json::to_value(&report).unwrap()["benchmarks"][0]["name"], name);

    let report = gate(&["slow\u{1b}[2J"], &["slow\u{1b}[2J"], "", None).unwrap();
    assert!(!(render::text(&report) + &render::markdown(&report)).contains('\u{1b}'));
}
