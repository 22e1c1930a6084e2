//! Counts of allocations and of the heap's peak. Unlike times they are exact, so a test can hold them.
//!
//! This is a test program of its own, because `allocation_counter` replaces the global allocator. That counts
//! one thread, so all work runs in a pool of one. It runs at the portable level, whose buffers are the same on
//! every CPU.

use std::ops::ControlFlow;

use allocation_counter::{AllocationInfo, measure};
use frbm::{
    Event, Isa, Options, Text, Training,
    bench::{Sizes, Subject, WORKLOADS},
};

const SIZES: Sizes = Sizes {
    vocabulary: 500,
    features: 16,
    hidden: 32,
    context: 3,
    batch: 480,
    shards: Some(4),
    candidates: 384,
};

/// Enough to include a refresh of the preconditioners.
const STEPS: usize = 40;

/// A budget fails once it has this much room, since the room could hide a later regression.
const MOST_SLACK: f64 = 0.1;

fn isa() -> Isa {
    "portable-no-dot".parse().unwrap()
}

fn on_one_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(work)
}

/// What `runs` runs of a workload allocate, once as many have let its buffers grow.
fn steady(name: &str, sizes: Sizes, runs: usize) -> AllocationInfo {
    on_one_thread(|| {
        let workload = WORKLOADS.iter().find(|workload| workload.name == name).unwrap();
        let mut work = workload.prepare(isa(), &Subject::new(sizes, None).unwrap()).unwrap();
        let mut run = || (0..runs).for_each(|_| work.run());
        run();
        measure(run)
    })
}

/// Collects every figure that is off its budget, so that one failure shows them all.
#[derive(Default)]
struct Budgets(Vec<String>);

impl Budgets {
    fn hold(&mut self, what: &str, figure: u64, budget: u64) {
        if figure > budget {
            self.0.push(format!("{what}: {figure}, which is over its budget of {budget}"));
        } else if (figure as f64) < (1.0 - MOST_SLACK) * budget as f64 {
            self.0.push(format!("{what}: only {figure}, so lower its budget of {budget}"));
        }
    }

    /// Each row is a workload, and its budgets of allocations and of KiB for `runs` runs.
    fn hold_workloads(&mut self, runs: usize, rows: &[(&str, u64, u64)]) {
        for &(name, allocations, kibibytes) in rows {
            let counted = steady(name, SIZES, runs);
            self.hold(&format!("{name}'s allocations"), counted.count_total, allocations);
            self.hold(&format!("{name}'s KiB"), counted.bytes_total.div_ceil(1024), kibibytes);
        }
    }

    fn check(self) {
        assert!(self.0.is_empty(), "{}", self.0.join("\n"));
    }
}

#[test]
fn steady_steps_keep_to_their_budgets() {
    let mut budgets = Budgets::default();
    budgets.hold_workloads(
        STEPS,
        &[("step-sampled", 2647, 597), ("step-cd", 2686, 373), ("step-temporal", 2881, 400)],
    );
    budgets.check();
}

#[test]
fn fitted_scoring_keeps_to_its_budgets() {
    let mut budgets = Budgets::default();
    budgets.hold_workloads(1, &[("eval-fitted", 464, 7572), ("advance-fitted", 2977, 232)]);
    budgets.check();
}

/// The run is too small to check its memory first. That check reserves the whole estimate, which would be the peak.
#[test]
fn a_runs_peak_heap_keeps_to_its_budget_and_its_estimate() {
    let word = |at: usize| format!("w{}{}", at * at % 4999, if at % 20 == 19 { "\n" } else { " " });
    let text: String = (0..40_000).map(word).collect();
    let options = Options { features: Some(32), hidden: Some(64), epochs: Some(1), ..Options::default() };

    let mut estimate = 0;
    let counted = on_one_thread(|| {
        measure(|| {
            let training =
                Training { texts: vec![Text::from(&*text)], options, isa: isa(), ..Training::default() };
            let note_estimate = |event: Event<'_>| {
                if let Event::Started(plan) = event {
                    estimate = plan.memory_bytes;
                }
                ControlFlow::Continue(())
            };
            training.run(note_estimate).unwrap();
        })
    });
    assert!(
        counted.bytes_max <= estimate,
        "a peak of {} against an estimate of {estimate}",
        counted.bytes_max
    );

    let mut budgets = Budgets::default();
    budgets.hold("the peak in KiB", counted.bytes_max.div_ceil(1024), 3473);
    budgets.check();
}
