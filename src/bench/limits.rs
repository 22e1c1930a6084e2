//! The most that one core can do, and from that the least time that any work can take on it.
//!
//! Every table and picture takes its limits from [`Limits::bound`]. Work can be no faster than:
//!
//! - its operations, at the rate of a loop that does nothing but that kind;
//! - its bytes at the bandwidth of L1, those that L1 cannot hold at that of L2, and so on out to memory.
//!
//! The slowest of these binds it. That holds whatever the caches choose to keep.

use std::time::{Duration, Instant};

use frbm_kernels::{
    Isa, Matrix,
    meter::{Operation, Tally},
    peak,
};
use serde::Serialize;

use super::Cache;

/// Several times any last-level cache that one core can use.
pub(super) const BEYOND_CACHES: usize = 256 << 20;
/// For a system that reports no caches. Sizes that are too large only make a limit more lenient.
const ASSUMED_CACHES: [Cache; 2] = [Cache { level: 1, kib: 128 }, Cache { level: 2, kib: 32 << 10 }];

/// One core's limits, each the highest rate a second that was seen.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Limits {
    /// `f32` multiply-adds.
    pub multiply_adds: f64,
    /// Pairs of an `f32` add and a separate multiply.
    pub adds_and_multiplies: f64,
    /// Byte multiply-adds.
    pub byte_multiply_adds: f64,
    /// Exps, as the kernels take them.
    pub exps: f64,
    /// `f32` divisions.
    pub divisions: f64,
    /// Reading from each cache, nearest first.
    pub caches: Vec<CacheLimit>,
    /// Bytes read from main memory.
    pub memory_bytes: f64,
}

/// How fast a cache is.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CacheLimit {
    /// The cache.
    #[serde(flatten)]
    pub cache: Cache,
    /// Bytes read from it a second.
    pub bytes: f64,
}

/// Something that a core has only so much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    Operations(Operation),
    /// The bandwidth of the cache at this place in [`Limits::caches`].
    Cache(usize),
    Memory,
}

/// What some work asks of a core.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub operation: Operation,
    pub operations: f64,
    /// All that it reads or writes, each byte once.
    pub bytes: f64,
}

/// The least time for a [`Demand`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bound {
    pub seconds: f64,
    /// What binds it.
    pub resource: Resource,
    /// The cache, or memory, that takes longest over the bytes that it must deliver.
    pub level: Resource,
    /// Its place on a roofline: operations for each of those bytes.
    pub intensity: f64,
}

impl Limits {
    /// Probes each resource for about `budget`.
    pub(super) fn measure(isa: Isa, caches: &[Cache], budget: Duration) -> Self {
        let caches = if caches.is_empty() { &ASSUMED_CACHES } else { caches };
        let caches = caches.iter().map(|&cache| CacheLimit { cache, bytes: 0.0 }).collect();
        let mut limits = Self { caches, ..Self::default() };
        for resource in limits.resources() {
            let probe = Probe::new(isa, resource, &limits);
            // This brings its data into the cache.
            limits.raise(&probe);
            let start = Instant::now();
            while start.elapsed() < budget {
                limits.raise(&probe);
            }
        }
        limits
    }

    /// Each limit's name and rate: first the operations, then the bytes.
    pub fn named(&self) -> [Vec<(&'static str, f64)>; 2] {
        let named = |resource| (self.name(resource), self.rate(resource));
        [Operation::ALL.map(Resource::Operations).map(named).to_vec(), self.levels().map(named).collect()]
    }

    /// Runs `probe` and returns its rate, which becomes the limit if it is the highest so far.
    pub(super) fn raise(&mut self, probe: &Probe) -> f64 {
        let limit = match probe.resource {
            Resource::Operations(Operation::MultiplyAdd) => &mut self.multiply_adds,
            Resource::Operations(Operation::AddAndMultiply) => &mut self.adds_and_multiplies,
            Resource::Operations(Operation::ByteMultiplyAdd) => &mut self.byte_multiply_adds,
            Resource::Operations(Operation::Exp) => &mut self.exps,
            Resource::Operations(Operation::Divide) => &mut self.divisions,
            Resource::Cache(place) => &mut self.caches[place].bytes,
            Resource::Memory => &mut self.memory_bytes,
        };
        let rate = probe.rate();
        *limit = limit.max(rate);
        rate
    }

    pub(super) fn rate(&self, resource: Resource) -> f64 {
        match resource {
            Resource::Operations(Operation::MultiplyAdd) => self.multiply_adds,
            Resource::Operations(Operation::AddAndMultiply) => self.adds_and_multiplies,
            Resource::Operations(Operation::ByteMultiplyAdd) => self.byte_multiply_adds,
            Resource::Operations(Operation::Exp) => self.exps,
            Resource::Operations(Operation::Divide) => self.divisions,
            Resource::Cache(place) => self.caches[place].bytes,
            Resource::Memory => self.memory_bytes,
        }
    }

    pub(super) fn name(&self, resource: Resource) -> &'static str {
        match resource {
            Resource::Operations(Operation::MultiplyAdd) => "FMA",
            Resource::Operations(Operation::AddAndMultiply) => "add+multiply",
            Resource::Operations(Operation::ByteMultiplyAdd) => "byte MAC",
            Resource::Operations(Operation::Exp) => "exp",
            Resource::Operations(Operation::Divide) => "divide",
            Resource::Cache(place) => match self.caches[place].cache.level {
                1 => "L1",
                2 => "L2",
                3 => "L3",
                _ => "L4",
            },
            Resource::Memory => "memory",
        }
    }

    /// The demand of the kernels in `tallies`, by the kind of operation that takes them longest.
    pub(super) fn demand<'a>(&self, tallies: impl Iterator<Item = &'a Tally> + Clone, bytes: f64) -> Demand {
        let of_kind = |operation| {
            let operations = tallies.clone().map(|tally| tally.operations(operation) as f64).sum();
            Demand { operation, operations, bytes }
        };
        let longer =
            |a: &Demand, b: &Demand| self.operating_seconds(*a).total_cmp(&self.operating_seconds(*b));
        Operation::ALL.into_iter().map(of_kind).max_by(longer).expect("there are kinds of operation")
    }

    pub(super) fn bound(&self, demand: Demand) -> Bound {
        let from_level = |level| {
            let bytes = (demand.bytes - self.held_before(level) as f64).max(0.0);
            Bound {
                seconds: bytes / self.rate(level),
                resource: level,
                level,
                intensity: demand.operations / bytes,
            }
        };
        let slowest_level = self.levels().map(from_level).max_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let moving = slowest_level.expect("memory is a level");
        let seconds = self.operating_seconds(demand);
        if seconds > moving.seconds {
            Bound { seconds, resource: Resource::Operations(demand.operation), ..moving }
        } else {
            moving
        }
    }

    fn operating_seconds(&self, demand: Demand) -> f64 {
        demand.operations / self.rate(Resource::Operations(demand.operation))
    }

    /// The bytes that the caches nearer than `level` can hold between them.
    pub(super) fn held_before(&self, level: Resource) -> usize {
        let nearer = if let Resource::Cache(place) = level { &self.caches[..place] } else { &self.caches };
        nearer.iter().map(|limit| limit.cache.kib << 10).sum()
    }

    fn levels(&self) -> impl Iterator<Item = Resource> + use<> {
        (0..self.caches.len()).map(Resource::Cache).chain([Resource::Memory])
    }

    fn resources(&self) -> impl Iterator<Item = Resource> + use<> {
        Operation::ALL.map(Resource::Operations).into_iter().chain(self.levels())
    }
}

/// A loop that uses one resource as fast as it can.
pub(super) struct Probe {
    isa: Isa,
    resource: Resource,
    /// What it reads, if the resource is a bandwidth.
    buffer: Matrix,
}

impl Probe {
    /// Either takes tens of microseconds: long beside reading the clock, and short enough to find a moment
    /// when no other work shares the core.
    const ROUNDS: usize = 5000;
    const FEWEST_BYTES: usize = 8 << 20;
    /// It fits any L1.
    const SMALLEST_BUFFER: usize = 16 << 10;

    pub(super) fn new(isa: Isa, resource: Resource, limits: &Limits) -> Self {
        let bytes = match resource {
            Resource::Operations(_) => 0,
            // Well past the nearer caches, and well within this one.
            Resource::Cache(place) => {
                let half = (limits.caches[place].cache.kib << 10) / 2;
                (3 * limits.held_before(resource)).min(half).max(Self::SMALLEST_BUFFER)
            }
            Resource::Memory => BEYOND_CACHES,
        };
        // Pages that were never written would all be the system's one page of zeros.
        Self { isa, resource, buffer: Matrix::from_fn(1, bytes / size_of::<f32>(), |_, _| 1.0) }
    }

    fn rate(&self) -> f64 {
        let Resource::Operations(operation) = self.resource else {
            return self.bandwidth(peak::read).max(self.bandwidth(peak::read_side_by_side));
        };
        let run = match operation {
            Operation::MultiplyAdd => peak::multiply_adds,
            Operation::AddAndMultiply => peak::adds_and_multiplies,
            Operation::ByteMultiplyAdd => peak::byte_multiply_adds,
            Operation::Exp => peak::exps,
            Operation::Divide => peak::divisions,
        };
        per_second(|| run(self.isa, Self::ROUNDS))
    }

    fn bandwidth(&self, read: fn(Isa, &[f32]) -> usize) -> f64 {
        let values = self.buffer.row(0);
        let passes = Self::FEWEST_BYTES.div_ceil(size_of_val(values));
        per_second(|| (0..passes).map(|_| read(self.isa, values)).sum())
    }
}

/// `work` returns how much it did.
fn per_second(work: impl FnOnce() -> usize) -> f64 {
    let start = Instant::now();
    let done = work();
    done as f64 / start.elapsed().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 100 multiply-adds a second, and 1 KiB at 1024 bytes a second, 3 KiB at 512 and memory at 128.
    fn limits() -> Limits {
        let cache = |level, kib, bytes| CacheLimit { cache: Cache { level, kib }, bytes };
        Limits {
            multiply_adds: 100.0,
            caches: vec![cache(1, 1, 1024.0), cache(2, 3, 512.0)],
            memory_bytes: 128.0,
            ..Limits::default()
        }
    }

    fn bound(operations: f64, bytes: f64) -> Bound {
        limits().bound(Demand { operation: Operation::MultiplyAdd, operations, bytes })
    }

    #[test]
    fn a_level_is_charged_only_for_what_the_nearer_ones_cannot_hold() {
        let bound_by = |resource, seconds, bytes: f64| Bound {
            resource,
            level: resource,
            seconds,
            intensity: 1.0 / bytes,
        };
        assert_eq!(bound(1.0, 512.0), bound_by(Resource::Cache(0), 0.5, 512.0));
        assert_eq!(bound(1.0, 1536.0), bound_by(Resource::Cache(0), 1.5, 1536.0));
        assert_eq!(bound(1.0, 4096.0), bound_by(Resource::Cache(1), 6.0, 3072.0));
        assert_eq!(bound(1.0, 8192.0), bound_by(Resource::Memory, 32.0, 4096.0));
    }

    #[test]
    fn enough_operations_bind_whatever_the_level() {
        let resource = Resource::Operations(Operation::MultiplyAdd);
        assert_eq!(
            bound(4096.0, 8192.0),
            Bound { resource, level: Resource::Memory, seconds: 40.96, intensity: 1.0 }
        );
    }
}
