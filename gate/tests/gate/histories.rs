//! `--history` and `--bisect`, on made-up times.

use cargo_perf_gate::config::Config;
use cargo_perf_gate::lab::Revision;
use cargo_perf_gate::report::{Change, Outcome, Report, Task};
use cargo_perf_gate::verdict::Verdict;
use cargo_perf_gate::{bisect, history};

use crate::made_up::{KERNEL, MadeUp, place, revision};

/// One step of 10% amid five of 1.5%.
const STEPS: [f64; 10] = [0.0, 1.5, 1.5, 0.0, 1.5, 10.0, 1.5, 1.5, 0.0, 0.0];

fn history_of(lab: &mut MadeUp, line: &[Revision], most: usize) -> Report {
    let mut report = Report { task: Task::History, ..Report::default() };
    history::run(&mut lab.gate(""), line, most, &mut report).unwrap();
    report.conclude(&[], &[]);
    report
}

fn history(lab: &mut MadeUp) -> Report {
    history_of(lab, &lab.line(), 21)
}

fn bisect(lab: &mut MadeUp) -> Report {
    let line = lab.line();
    let mut report = Report { task: Task::Bisect, ..Report::default() };
    bisect::run(&mut lab.gate(""), &line, &|_| Ok(Vec::new()), &mut report).unwrap();
    report.conclude(&[], &[]);
    report
}

fn regressions(report: &Report) -> Vec<(Change, usize, usize)> {
    let found = report.findings.iter().filter(|finding| finding.is_regression());
    found.map(|finding| (finding.change, place(&finding.from), place(&finding.to))).collect()
}

#[test]
fn a_history_tells_a_step_from_the_drift_around_it() {
    let report = history(&mut MadeUp::with_steps(&STEPS));
    assert_eq!(report.outcome, Outcome::Regression);
    assert_eq!(regressions(&report), [(Change::Step, 5, 6), (Change::Drift, 1, 8)]);
    let shares: Vec<usize> = report.findings[1].shares.iter().map(|share| place(&share.to)).collect();
    assert_eq!(shares, [2, 3, 5, 7, 8]);
}

#[test]
fn a_flat_improving_or_barely_drifting_history_passes() {
    for steps in [&[0.0; 10][..], &[-10.0, 0.0, -3.0], &[1.5, 1.5, 0.0], &[3.0, -3.0, 3.0, -3.0, 3.0]] {
        assert_eq!(history(&mut MadeUp::with_steps(steps)).outcome, Outcome::Pass, "{steps:?}");
    }
}

#[test]
fn an_accepted_step_is_neither_a_regression_nor_a_drift() {
    let file = "[[accepted]]\nbenchmark = 'kernel'\npercent = 20\nreason = 'exact now'";
    let mut lab = MadeUp::with_steps(&[0.0, 20.0, 0.0, 0.0]);
    for place in 2..=4 {
        lab.commit(place).config = Config::parse(file.as_bytes()).unwrap();
    }
    let report = history(&mut lab);
    assert_eq!(report.outcome, Outcome::Pass);
    assert!(report.text().contains("exact now"));
}

#[test]
fn commits_that_cannot_be_timed_widen_a_step() {
    for command in [history, bisect] {
        let mut lab = MadeUp::with_steps(&[0.0, 0.0, 10.0, 0.0, 0.0, 0.0]);
        lab.commits[2] = None;
        lab.commit(3).times.clear();
        lab.commit(4).times.insert(KERNEL.to_owned(), None);
        let report = command(&mut lab);
        assert_eq!(regressions(&report), [(Change::Step, 1, 5)]);
        let text = report.text();
        for part in ["it does not compile", "it panicked", "    3 (commit 3)"] {
            assert!(text.contains(part), "{text}");
        }
    }
}

#[test]
fn a_history_that_misses_its_last_commit_does_not_pass() {
    let mut lab = MadeUp::with_steps(&[0.0; 3]);
    lab.commits[3] = None;
    assert_eq!(history(&mut lab).outcome, Outcome::CouldNotMeasure);
}

#[test]
fn a_long_history_is_sampled_evenly() {
    let mut steps = [0.0; 100];
    steps[60] = 10.0;
    let mut lab = MadeUp::with_steps(&steps);
    let line = lab.line();
    let report = history_of(&mut lab, &line, 5);
    assert_eq!(Vec::from_iter(lab.built), [0, 25, 50, 75, 100]);
    assert!(report.text().contains("--history 50..75"));
}

#[test]
fn subjects_stay_text() {
    let mut lab = MadeUp::with_steps(&[10.0]);
    let mut line = lab.line();
    line[1].subject = "Use <b>&amp; [x](y)\u{1b}[2J\u{ffff}".to_owned();
    let report = history_of(&mut lab, &line, 2);
    let picture = history::plot::svg(report.history.as_ref().unwrap(), &report).unwrap();
    assert!(picture.contains("Use &lt;b&gt;&amp;amp; [x](y)"));
    assert!(report.markdown().contains(r"Use \<b\>\&amp; \[x\](y)"));
    for written in [picture, report.markdown(), report.text()] {
        assert!(!written.contains(['\u{1b}', '\u{ffff}']));
    }
}

#[test]
fn bisection_finds_a_step_anywhere_with_few_builds() {
    for culprit in 1..=32 {
        let mut steps = [0.0; 32];
        steps[culprit - 1] = 10.0;
        let mut lab = MadeUp::with_steps(&steps);
        assert_eq!(regressions(&bisect(&mut lab)), [(Change::Step, culprit - 1, culprit)]);
        assert_eq!(lab.built.len(), 2 + 5);
    }
}

#[test]
fn bisection_is_not_misled_by_a_drift() {
    assert_eq!(regressions(&bisect(&mut MadeUp::with_steps(&STEPS))), [(Change::Step, 5, 6)]);

    let report = bisect(&mut MadeUp::with_steps(&[1.5; 8]));
    assert_eq!(report.outcome, Outcome::Regression);
    assert_eq!(regressions(&report), []);
    assert!(report.text().contains("try --history"));
}

#[test]
fn bisection_follows_a_merge_into_its_branch() {
    // Commit 4 merges the branch 1, 2, 3 into commit 0.
    let mut lab = MadeUp::with_steps(&[0.0, 10.0, 0.0, 0.0, 0.0]);
    let branches =
        |merge: &Revision| Ok(if place(merge) == 4 { (0..=3).map(revision).collect() } else { vec![] });
    let mut report = Report::default();
    bisect::run(&mut lab.gate(""), &[0, 4, 5].map(revision), &branches, &mut report).unwrap();
    assert_eq!(regressions(&report), [(Change::Step, 1, 2)]);
}

#[test]
fn slowdowns_accepted_one_after_another_add_up() {
    let file = ["first", "second"]
        .map(|reason| format!("[[accepted]]\nbenchmark = 'kernel'\npercent = 20\nreason = '{reason}'\n"));
    let mut lab = MadeUp::with_steps(&[20.0, 20.0]);
    let rows = lab.gate(&file.concat()).compare(&revision(0), &revision(2)).unwrap();
    assert_eq!(rows[0].verdict, Some(Verdict::Accepted));
}

#[test]
fn bisection_does_not_blame_an_accepted_slowdown() {
    let file = "[[accepted]]\nbenchmark = 'kernel'\npercent = 20\nreason = 'exact now'";
    for (accepted, culprit) in [(1, 4), (4, 1), (2, 3)] {
        let mut steps = [0.0; 5];
        steps[accepted - 1] = 20.0;
        steps[culprit - 1] = 10.0;
        let mut lab = MadeUp::with_steps(&steps);
        for place in accepted..=steps.len() {
            lab.commit(place).config = Config::parse(file.as_bytes()).unwrap();
        }
        let line = lab.line();
        let mut report = Report::default();
        bisect::run(&mut lab.gate(file), &line, &|_| Ok(Vec::new()), &mut report).unwrap();
        assert_eq!(regressions(&report), [(Change::Step, culprit - 1, culprit)]);
    }
}

#[test]
fn a_history_does_not_pass_a_benchmark_that_was_renamed_and_slowed() {
    let mut lab = MadeUp::with_steps(&[0.0; 3]);
    lab.commit(3).times = [("renamed".to_owned(), Some(3000.0))].into();
    let report = history(&mut lab);
    assert_eq!(report.outcome, Outcome::CouldNotMeasure);
    assert!(report.text().contains("kernel at 3 (commit 3): it has vanished"));
}
