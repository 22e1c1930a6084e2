//! What this machine is.

use std::{fs, path::Path};

use frbm_kernels::Isa;
use serde::Serialize;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// The machine, and how it is being used.
#[derive(Clone, Debug, Serialize)]
pub struct Machine {
    /// The CPU's name.
    pub cpu: String,
    /// One core's data caches, nearest first, where the system reports them.
    pub caches: Vec<Cache>,
    /// The threads in use.
    pub threads: usize,
    /// The instruction level in use.
    pub isa: &'static str,
    /// Whether byte products use the CPU's dot-product instruction.
    pub byte_dot: bool,
}

/// A cache.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cache {
    /// Its level.
    pub level: usize,
    /// Its size in KiB.
    pub kib: usize,
}

impl Machine {
    pub(super) fn detect(isa: Isa, threads: usize) -> Self {
        let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let first_cpu = system.iter().flat_map(System::cpus).next();
        Self {
            cpu: first_cpu.map_or("unknown", |cpu| cpu.brand().trim()).to_string(),
            caches: (0..8).filter_map(Cache::read_from_linux).collect(),
            threads,
            isa: isa.name(),
            byte_dot: isa.has_byte_dot(),
        }
    }
}

impl Cache {
    /// The first core's cache of this index, if there is one and it holds data.
    fn read_from_linux(index: usize) -> Option<Self> {
        let folder = Path::new("/sys/devices/system/cpu/cpu0/cache").join(format!("index{index}"));
        let read = |file: &str| fs::read_to_string(folder.join(file)).ok();
        let level = read("level")?.trim().parse().ok()?;
        let kib = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        (read("type")?.trim() != "Instruction").then_some(Self { level, kib })
    }
}
