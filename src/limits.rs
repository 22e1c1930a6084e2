//! The largest inputs that are accepted. Anything larger is refused with a message.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Message, Result, message::message};

/// Words in a vocabulary, V.
pub const WORDS: usize = 1 << 24;
/// Features in an embedding, D.
pub const FEATURES: usize = 8192;
/// Hidden units, H.
pub const HIDDEN: usize = 65_536;
/// Context words, n.
pub const CONTEXT: usize = 64;
/// RBMs in a character model's stack.
pub const STACK: usize = 16;
/// Tokens in a batch.
pub const BATCH: usize = 1 << 20;
/// Shards in a step.
pub const SHARDS: usize = 4096;
/// Bytes in a word.
pub const WORD_BYTES: usize = 1 << 16;
/// Bytes in a line.
pub const LINE_BYTES: usize = 1 << 28;
/// Tokens in a training corpus.
pub const CORPUS_TOKENS: usize = 4_000_000_000;
/// The order of an n-gram model.
pub const NGRAM_ORDER: usize = 32;
/// Tokens in a cache.
pub const CACHE_TOKENS: usize = 100_000;
/// Threads.
pub const THREADS: usize = 1024;

/// A smaller job is not checked, since asking the system could take longer than the job.
const SMALLEST_CHECKED_BYTES: u64 = 1 << 24;

/// Refuses a job whose `bytes` exceed the free memory, a control group's limit or the address space.
pub(crate) fn check_memory(job: &str, bytes: u64) -> Result<()> {
    check_memory_with_advice(job, bytes, "free some memory")
}

/// [`check_memory`] for a job that the user can make smaller, as `advice` says.
pub(crate) fn check_memory_with_advice(job: &str, bytes: u64, advice: impl Into<Message>) -> Result<()> {
    if bytes < SMALLEST_CHECKED_BYTES {
        return Ok(());
    }
    let shortage = if let Some(free) = free_memory().filter(|&free| free < bytes) {
        format!("only {} MB is available", free / 1_000_000)
    } else if !can_reserve(bytes) {
        "this process may not allocate that much".to_string()
    } else {
        return Ok(());
    };
    let megabytes = bytes.div_ceil(1_000_000);
    let advice = advice.into();
    Err(Error::Memory(message!("{job} needs about {megabytes} MB of memory, but {shortage}; {}", advice)))
}

/// `None` on a system that does not say.
fn free_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    Some(system.available_memory().min(room_in_control_group(&mut system).unwrap_or(u64::MAX)))
}

/// What is left under the lowest limit of this process's control group and those above it, as a container,
/// systemd or Slurm sets them. Cached files count as room, since the kernel drops them on demand.
fn room_in_control_group(system: &mut System) -> Option<u64> {
    let process = sysinfo::get_current_pid().ok()?;
    let nothing_more = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, nothing_more);
    let limits = system.process(process)?.cgroup_limits()?;
    Some(limits.total_memory.saturating_sub(limits.rss))
}

/// Reserving touches no page, yet fails under `ulimit -v`.
fn can_reserve(bytes: u64) -> bool {
    let mut probe = Vec::<u8>::new();
    let reserved = usize::try_from(bytes).is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    std::hint::black_box(probe);
    reserved
}
