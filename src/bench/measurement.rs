//! One workload's speed, and for a kernel how that compares with its limit and its baseline.

use std::time::Duration;

use frbm_kernels::{
    Isa,
    meter::{self, Operation},
};
use serde::Serialize;

use super::{
    Limits, Sizes, Workload,
    limits::{Demand, Probe, Resource},
    timing::{Timing, median, time_together},
    workload::Kernel,
};
use crate::{Result, error::require};

/// A kernel that was timed while its core ran at less than this share of its best is flagged as noisy.
pub const SLOWED_CORE: f64 = 0.85;

/// One workload's speed. The optional fields are for kernels.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Measurement {
    /// The workload.
    pub name: &'static str,
    /// The instruction level.
    pub isa: &'static str,
    /// The threads.
    pub threads: usize,
    /// V.
    pub vocabulary: usize,
    /// The median time of one run.
    pub seconds: f64,
    /// The interquartile range of that time over the rounds, as a share of it.
    pub spread: f64,
    /// What `per_second` counts.
    pub unit: &'static str,
    /// The throughput.
    pub per_second: f64,
    /// Billions of operations executed a second. A multiply-add counts two, and an exp twenty.
    pub gflops: Option<f64>,
    /// The bytes that one run reads or writes, each counted once.
    pub bytes: Option<usize>,
    /// The limit that binds it: a kind of operation, a cache or memory.
    pub limit: Option<&'static str>,
    /// The least time that this limit allows, over the time that it took.
    pub percent_of_limit: Option<f64>,
    /// How many times faster than its baseline it is.
    pub speedup: Option<f64>,
    /// Its largest error against `f64`.
    pub max_error: Option<f64>,
    /// Whether the spread is above [`NOISY_SPREAD`](super::NOISY_SPREAD), or `core_speed` below [`SLOWED_CORE`].
    pub noisy: bool,
    /// What the baseline is.
    pub baseline: Option<&'static str>,
    /// The error above which the profiler stops.
    pub allowed_error: Option<f64>,
    /// What the error means, if it is not that of a value.
    pub error_note: Option<&'static str>,
    /// The kind of operation that it spends most on.
    pub operation: Option<&'static str>,
    /// Those operations a second: its height on the roofline.
    pub operations_per_second: Option<f64>,
    /// Those operations for each byte from `level`: its place along the roofline.
    pub operations_per_byte: Option<f64>,
    /// The cache, or memory, that takes longest over the bytes that it must deliver.
    pub level: Option<&'static str>,
    /// The core's speed between this kernel's rounds, as a share of its best. Work on a core's other hardware
    /// thread, or a lower clock, can slow every round alike, which the spread would not show.
    pub core_speed: Option<f64>,
}

impl Measurement {
    /// For a workload that ran on rayon's current pool.
    pub(super) fn new(workload: &Workload, isa: Isa, sizes: Sizes, timing: Timing) -> Self {
        Self {
            name: workload.name,
            isa: isa.name(),
            threads: rayon::current_num_threads(),
            vocabulary: sizes.vocabulary,
            seconds: timing.median,
            spread: timing.spread,
            unit: workload.unit,
            per_second: (workload.items)(sizes) as f64 / timing.median,
            noisy: timing.is_noisy(),
            ..Self::default()
        }
    }
}

/// A kernel that has been timed. It is [judged](Self::judge) once the limits have stopped rising, so that
/// all of a profile's rows, and its picture, rest on the same ones.
pub(super) struct TimedKernel {
    measurement: Measurement,
    demand: Demand,
    /// The median rate of exps between its rounds. Of the probes, that one is most like a kernel.
    exps_meanwhile: f64,
}

/// What takes a turn in each round of a kernel's timing.
#[derive(Clone, Copy)]
enum Turn {
    Kernel,
    Baseline,
    /// For a baseline that cannot leave out the packing of the weights.
    PackingAndKernel,
}

impl TimedKernel {
    /// Fails if the kernel's result is wrong. It may raise `limits`.
    pub(super) fn measure(
        workload: &Workload,
        isa: Isa,
        sizes: Sizes,
        kernel: &mut dyn Kernel,
        limits: &mut Limits,
        budget: Duration,
    ) -> Result<Self> {
        let tallies = meter::count(|| kernel.run());
        let demand = limits.demand(tallies.values(), kernel.bytes() as f64);
        let accuracy = kernel.accuracy();
        require!(
            accuracy.error <= accuracy.allowed,
            "{} is wrong at level {isa}: its error is {:.1e}, above {:.1e}",
            workload.name,
            accuracy.error,
            accuracy.allowed
        );

        let baseline = kernel.baseline();
        let probes = [limits.bound(demand).resource, Resource::Operations(Operation::Exp)];
        let [limit_probe, exp_probe] = probes.map(|resource| Probe::new(isa, resource, limits));
        let mut turns = vec![Turn::Kernel, Turn::Baseline];
        turns.extend(baseline.packs_weights.then_some(Turn::PackingAndKernel));
        let mut baseline_share = 1.0;
        let take_turn = |turn| match turn {
            Turn::Kernel => kernel.run(),
            Turn::Baseline => baseline_share = kernel.run_baseline(),
            Turn::PackingAndKernel => {
                kernel.pack_weights();
                kernel.run();
            }
        };
        let mut exp_rates = Vec::new();
        let timings = time_together(budget, &turns, take_turn, || {
            exp_rates.push(limits.raise(&exp_probe));
            // The machine may have sped up since the limits were measured.
            limits.raise(&limit_probe);
        });

        let own = timings[Turn::Kernel as usize];
        let like_baseline = timings.get(Turn::PackingAndKernel as usize).unwrap_or(&own);
        let baseline_seconds = timings[Turn::Baseline as usize].median / baseline_share;
        let measurement = Measurement {
            bytes: Some(kernel.bytes()),
            speedup: Some(baseline_seconds / like_baseline.median),
            baseline: Some(baseline.name),
            max_error: Some(accuracy.error),
            allowed_error: Some(accuracy.allowed),
            error_note: accuracy.note,
            ..Measurement::new(workload, isa, sizes, own)
        };
        Ok(Self { measurement, demand, exps_meanwhile: median(exp_rates.into_iter()) })
    }

    pub(super) fn judge(self, limits: &Limits) -> Measurement {
        let Self { measurement, demand, exps_meanwhile } = self;
        let core_speed = exps_meanwhile / limits.exps;
        let bound = limits.bound(demand);
        let operations_per_second = demand.operations / measurement.seconds;
        Measurement {
            gflops: Some(1e-9 * flops(demand.operation) * operations_per_second),
            limit: Some(limits.name(bound.resource)),
            percent_of_limit: Some(100.0 * bound.seconds / measurement.seconds),
            operation: Some(limits.name(Resource::Operations(demand.operation))),
            operations_per_second: Some(operations_per_second),
            operations_per_byte: Some(bound.intensity),
            level: Some(limits.name(bound.level)),
            core_speed: Some(core_speed),
            noisy: measurement.noisy || core_speed < SLOWED_CORE,
            ..measurement
        }
    }
}

fn flops(operation: Operation) -> f64 {
    match operation {
        Operation::MultiplyAdd | Operation::AddAndMultiply | Operation::ByteMultiplyAdd => 2.0,
        // About ten multiply-adds.
        Operation::Exp => 20.0,
        Operation::Divide => 1.0,
    }
}
