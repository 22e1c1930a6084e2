//! The gate's verdicts on recorded times, so that no test depends on this machine's speed.
//!
//! `recorded/` holds real runs of a small multiply-add benchmark on two cores, in ABBA order, in
//! nanoseconds an iteration. In `slower` the head does 10% more work. `busy` ran beside one spinning
//! process and `overloaded` beside three. `shared` are kernels on a cloud machine, where about half of the
//! processes ran 10 to 60% slower than the rest; there `slower` does 3% more work.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use cargo_perf_gate::report::{Outcome, Report, Row};
use cargo_perf_gate::schedule::{Side, measure};
use cargo_perf_gate::verdict::{Times, Verdict, conclude, settled};

const THRESHOLD: f64 = 1.05;

struct Recording {
    base: Vec<f64>,
    head: Vec<f64>,
}

impl Recording {
    fn load(name: &str) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/gate/recorded/{name}.json"));
        let sides: HashMap<String, Vec<f64>> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        Self { base: sides["base"].clone(), head: sides["head"].clone() }
    }

    fn with_head_scaled(mut self, factor: f64) -> Self {
        self.head.iter_mut().for_each(|time| *time *= factor);
        self
    }

    fn first(&self, pairs: usize) -> Times {
        Times { base: self.base[..pairs].to_vec(), head: self.head[..pairs].to_vec() }
    }

    /// Runs the gate on the pairs from `start` on, going round again if it asks for more.
    fn replay(&self, row: Row, start: usize) -> Row {
        let mut base = self.base.iter().cycle().skip(start);
        let mut head = self.head.iter().cycle().skip(start);
        let mut rows = [row];
        measure(&mut rows, Duration::MAX, |_, side| {
            Ok(*if side == Side::Base { base.next() } else { head.next() }.unwrap())
        });
        let [row] = rows;
        row
    }

    /// The verdicts of runs that start at each round.
    fn verdicts(&self) -> Vec<Verdict> {
        (0..self.base.len()).step_by(2).filter_map(|start| self.replay(row(), start).verdict).collect()
    }

    fn always(&self, verdict: Verdict) {
        assert_eq!(self.verdicts(), vec![verdict; self.base.len() / 2]);
    }
}

fn row() -> Row {
    Row::new("kernel", THRESHOLD)
}

fn outcome(rows: &[Row]) -> Outcome {
    let mut report = Report { benchmarks: rows.to_vec(), ..Report::default() };
    report.conclude(&[], &[]);
    report.outcome
}

#[test]
fn equal_code_passes() {
    Recording::load("equal").always(Verdict::Pass);
    Recording::load("equal-busy").always(Verdict::Pass);
}

#[test]
fn ten_percent_more_work_is_a_regression() {
    Recording::load("slower").always(Verdict::Regression);
    Recording::load("slower-busy").always(Verdict::Regression);
}

#[test]
fn a_speed_up_or_a_few_percent_from_code_layout_passes() {
    for factor in [0.5, 0.97, 1.03] {
        Recording::load("equal").with_head_scaled(factor).always(Verdict::Pass);
    }
}

#[test]
fn a_ratio_on_the_limit_is_decided_when_the_machine_is_quiet() {
    assert!(!Recording::load("equal").with_head_scaled(THRESHOLD).verdicts().contains(&Verdict::TooNoisy));
}

#[test]
fn an_overloaded_machine_is_too_noisy_until_there_are_more_pairs() {
    let recording = Recording::load("equal-overloaded");
    assert_eq!(conclude(&recording.first(6), THRESHOLD, THRESHOLD), Verdict::TooNoisy);
    recording.always(Verdict::Pass);
}

#[test]
fn a_suspect_is_measured_again() {
    let Times { mut base, mut head } = Recording::load("slower").first(6);
    let equal = Recording::load("equal");
    base.extend(equal.base);
    head.extend(equal.head);
    let bad_start = Recording { base, head };
    let pairs = bad_start.base.len();
    for count in 0..=pairs {
        assert_ne!(settled(&bad_start.first(count), THRESHOLD), Some(Verdict::Regression));
    }
    assert_eq!(conclude(&bad_start.first(pairs), THRESHOLD, THRESHOLD), Verdict::Pass);
}

#[test]
fn a_shared_core_does_not_hide_a_few_percent() {
    for (name, verdict) in [("equal-shared", Verdict::Pass), ("slower-shared", Verdict::Regression)] {
        let recording = Recording::load(name);
        for start in (0..recording.base.len()).step_by(2) {
            assert_eq!(recording.replay(Row::new("kernel", 1.02), start).verdict, Some(verdict), "{name}");
        }
    }
}

#[test]
fn an_accepted_slowdown_passes_but_a_larger_one_does_not() {
    let accepted = || Row { accepted: Some(1.1), ..row() };
    let verdict = |recording: Recording| recording.replay(accepted(), 0).verdict;
    assert_eq!(verdict(Recording::load("equal")), Some(Verdict::Pass));
    assert_eq!(verdict(Recording::load("slower")), Some(Verdict::Accepted));
    assert_eq!(verdict(Recording::load("slower").with_head_scaled(1.1)), Some(Verdict::Regression));
}

#[test]
fn the_sides_alternate_and_a_clear_pass_stops_early() {
    let mut order = String::new();
    measure(&mut [row()], Duration::MAX, |_, side| {
        order.push(if side == Side::Base { 'A' } else { 'B' });
        Ok(1.0)
    });
    assert_eq!(order, "ABBABAABABBA");
}

#[test]
fn a_suspect_is_confirmed_even_with_no_time_left() {
    let mut rows = [row()];
    measure(&mut rows, Duration::ZERO, |_, side| Ok(if side == Side::Base { 1.0 } else { 2.0 }));
    assert_eq!(outcome(&rows), Outcome::Regression);
}

#[test]
fn a_crash_does_not_stop_the_other_benchmarks() {
    let mut rows = [Row::new("crashes", THRESHOLD), row()];
    measure(
        &mut rows,
        Duration::MAX,
        |index, _| if index == 0 { anyhow::bail!("panicked") } else { Ok(1.0) },
    );
    assert_eq!(outcome(&rows), Outcome::CouldNotMeasure);
    assert_eq!(rows.map(|row| row.verdict), [Some(Verdict::Failed), Some(Verdict::Pass)]);
}

#[test]
fn an_accepted_slowdown_does_not_excuse_more_noise() {
    let unsteady = Times { base: vec![1.0; 12], head: [1.2, 1.6, 2.3, 2.4, 2.5, 2.6].repeat(2) };
    assert_eq!(conclude(&unsteady, 2.0 * THRESHOLD, THRESHOLD), Verdict::TooNoisy);
}
