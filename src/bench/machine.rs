//! What this machine is, and the most that one of its cores can do.

use std::{fs, path::Path, time::Duration};

use frbm_kernels::{Isa, Matrix, peak};
use serde::Serialize;

use super::{timing::time, workload::Limit};

/// Several times any last-level cache that one core can use.
pub(super) const BEYOND_CACHES: usize = 256 << 20;

/// The machine, and how it is being used.
#[derive(Clone, Debug, Serialize)]
pub struct Machine {
    /// The CPU's name.
    pub cpu: String,
    /// One core's data caches, where the system reports them.
    pub caches: Vec<Cache>,
    /// The threads in use.
    pub threads: usize,
    /// The instruction level in use.
    pub isa: &'static str,
    /// Whether byte products use the CPU's dot-product instruction.
    pub byte_dot: bool,
}

/// A cache.
#[derive(Clone, Debug, Serialize)]
pub struct Cache {
    /// Its level.
    pub level: usize,
    /// Its size in KiB.
    pub kib: usize,
}

/// One core's measured limits, each per second.
#[derive(Clone, Debug, Serialize)]
pub struct Limits {
    /// `f32` multiply-adds.
    pub multiply_adds: f64,
    /// Pairs of an `f32` add and a separate multiply.
    pub adds_and_multiplies: f64,
    /// Byte multiply-adds.
    pub byte_multiply_adds: f64,
    /// Bytes read from main memory.
    pub memory_bytes: f64,
}

impl Machine {
    pub(super) fn detect(isa: Isa, threads: usize) -> Self {
        let cpus = sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing());
        let system = sysinfo::System::new_with_specifics(cpus);
        let cache = |index: usize| {
            let folder = Path::new("/sys/devices/system/cpu/cpu0/cache").join(format!("index{index}"));
            let [kind, level, size] = ["type", "level", "size"]
                .map(|file| fs::read_to_string(folder.join(file)).unwrap_or_default());
            let (level, kib) = (level.trim().parse().ok()?, size.trim().strip_suffix('K')?.parse().ok()?);
            (kind.trim() != "Instruction").then_some(Cache { level, kib })
        };
        Self {
            cpu: system
                .iter()
                .flat_map(sysinfo::System::cpus)
                .next()
                .map_or("unknown", |cpu| cpu.brand().trim())
                .to_string(),
            caches: (0..8).filter_map(cache).collect(),
            threads,
            isa: isa.name(),
            byte_dot: isa.has_byte_dot(),
        }
    }
}

impl Limits {
    pub(super) fn measure(isa: Isa, budget: Duration) -> Self {
        let rate = |limit: Limit| {
            let (probe, mut done) = (limit.probe(isa, BEYOND_CACHES), 0);
            let seconds = time(budget, || done = probe()).median;
            done as f64 / seconds
        };
        Self {
            multiply_adds: rate(Limit::MultiplyAdd),
            adds_and_multiplies: rate(Limit::AddAndMultiply),
            byte_multiply_adds: rate(Limit::ByteMultiplyAdd),
            memory_bytes: rate(Limit::Memory),
        }
    }
}

impl Limit {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::MultiplyAdd => "FMA",
            Self::AddAndMultiply => "add+multiply",
            Self::ByteMultiplyAdd => "byte MAC",
            Self::Memory => "memory",
        }
    }

    /// A loop that runs at this limit and returns how much it did. The memory probe reads `bytes`.
    pub(super) fn probe(self, isa: Isa, bytes: usize) -> impl Fn() -> usize {
        const ROUNDS: usize = 20_000;
        let buffer =
            Matrix::from_fn(1, if self == Self::Memory { (bytes / 4).max(128) } else { 0 }, |_, _| 1.0);
        move || match self {
            Self::MultiplyAdd => peak::multiply_adds(isa, ROUNDS),
            Self::AddAndMultiply => peak::adds_and_multiplies(isa, ROUNDS),
            Self::ByteMultiplyAdd => peak::byte_multiply_adds(isa, ROUNDS),
            Self::Memory => peak::read(isa, buffer.row(0)),
        }
    }
}
