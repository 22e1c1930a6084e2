//! From two lists of benchmarks to the exit status and the printed report.

use std::path::Path;

use anyhow::Result;
use cargo_perf_gate::config::{self, Config};
use cargo_perf_gate::report::{Outcome, Report};
use cargo_perf_gate::verdict::Verdict;

use crate::made_up::{Commit, MadeUp, revision};

/// Benchmarks with "slow" in their names take 20% longer in the head.
fn gate(base: &[&str], head: &[&str], config: &str, filter: Option<&str>) -> Result<Report> {
    let commit = |names: &[&str], slow_time: f64| {
        let timed =
            |name: &&str| (name.to_string(), Some(if name.contains("slow") { slow_time } else { 1.0 }));
        Some(Commit { times: names.iter().map(timed).collect(), ..Commit::default() })
    };
    let mut lab = MadeUp { commits: vec![commit(base, 1.0), commit(head, 1.2)], ..MadeUp::default() };
    let mut gate = lab.gate(config);
    gate.plan.filter = filter.map(str::parse).transpose()?;
    let mut report = Report { benchmarks: gate.compare(&revision(0), &revision(1))?, ..Report::default() };
    report.conclude(&["gate", "abc"].map(String::from), &["--", "--offline"].map(String::from));
    Ok(report)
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
    assert_eq!(report.outcome, Outcome::Pass);
    assert_eq!(report.benchmarks[1].verdict, Some(Verdict::New));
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
    assert!(report.markdown().contains(r"| REGRESSION | slow \| \<b\>\`x\` \$(y) 'z' |"));
    assert!(
        report.text().contains(&format!("{name}: 1.200 times the base's time (95% interval 1.200 to 1.200"))
    );
    assert_eq!(serde_json::to_value(&report).unwrap()["benchmarks"][0]["name"], name);

    let report = gate(&["slow\u{1b}[2J"], &["slow\u{1b}[2J"], "", None).unwrap();
    assert!(!(report.text() + &report.markdown()).contains('\u{1b}'));
}

#[test]
fn the_repositorys_own_file_parses() {
    Config::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(config::FILE_NAME)).unwrap();
}
