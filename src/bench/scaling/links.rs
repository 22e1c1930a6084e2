//! What it costs this machine's cores to work together.
//!
//! Threads that take turns on one core would show a slow barrier and free traffic. So a sample counts only if
//! its threads were seen to run at the same time.

use std::{
    hint::{black_box, spin_loop},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use frbm_kernels::{Isa, Matrix, peak};
use rayon::ThreadPool;
use serde::Serialize;

use crate::{bench::timing::median, train::Team};

const SAMPLES: usize = 15;
/// The tries at a sample that counts.
const ATTEMPTS: usize = 5 * SAMPLES;
/// A spinning thread that is later than this has lost its core for a while.
const ON_TIME: Duration = Duration::from_micros(20);
/// About as long as a thread is idle while a phase's last task runs.
const PAUSE: Duration = Duration::from_micros(300);
/// It fits any core's own cache.
const HANDED_BYTES: usize = 128 << 10;

/// The measured costs of working together.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Links {
    /// The cores that they were measured on.
    pub cores: usize,
    /// Starting those cores on a phase, and telling the first once the last has finished.
    pub barrier_seconds: f64,
    /// How much longer a byte takes to read if another core wrote it.
    pub read_seconds_per_byte: f64,
    /// How much longer a byte takes to write if another core has read it.
    pub write_seconds_per_byte: f64,
}

impl Links {
    /// `pool` has at least two threads. `None` if other work kept them from running at once.
    pub(super) fn measure(isa: Isa, pool: &ThreadPool) -> Option<Self> {
        let cores = pool.current_num_threads();
        let team = Team::default();
        let barriers =
            pool.install(|| (0..ATTEMPTS).filter_map(|_| barrier(&team, cores)).take(SAMPLES).collect());
        let barrier_seconds = median_if_enough(barriers)?;
        let near = hand_over(isa, pool, 0)?;
        let far = hand_over(isa, pool, cores - 1)?;
        Some(Self {
            cores,
            barrier_seconds,
            read_seconds_per_byte: (far.read - near.read).max(0.0) / HANDED_BYTES as f64,
            write_seconds_per_byte: (far.write - near.write).max(0.0) / HANDED_BYTES as f64,
        })
    }

    /// The median of each cost. The host may move the cores between `rounds`.
    pub(super) fn typical(rounds: &[Self]) -> Option<Self> {
        Some(Self {
            cores: rounds.first()?.cores,
            barrier_seconds: median(rounds.iter().map(|round| round.barrier_seconds)),
            read_seconds_per_byte: median(rounds.iter().map(|round| round.read_seconds_per_byte)),
            write_seconds_per_byte: median(rounds.iter().map(|round| round.write_seconds_per_byte)),
        })
    }

    /// Cores call each other in along a binary tree, so the cost grows with its depth.
    pub(super) fn barrier_on(&self, cores: usize) -> f64 {
        let depth = |cores: usize| f64::from(cores.next_power_of_two().ilog2());
        self.barrier_seconds * depth(cores) / depth(self.cores)
    }
}

fn median_if_enough(samples: Vec<f64>) -> Option<f64> {
    (samples.len() >= SAMPLES / 3).then(|| median(samples.into_iter()))
}

/// Returns whether it ended on time.
fn spin_for(time: Duration) -> bool {
    let start = Instant::now();
    while start.elapsed() < time {
        spin_loop();
    }
    start.elapsed() < time + ON_TIME
}

/// What a phase takes beyond its longest task.
fn barrier(team: &Team, cores: usize) -> Option<f64> {
    // The leader's own task ends early, so it has to wait too.
    let leader = rayon::current_thread_index();
    let longest_task = 2 * PAUSE;
    let together = AtomicUsize::new(0);
    spin_for(PAUSE);
    let start = Instant::now();
    let task = || {
        let began_in_time = start.elapsed() < PAUSE;
        let ended_on_time =
            spin_for(if rayon::current_thread_index() == leader { PAUSE } else { longest_task });
        together.fetch_add(usize::from(began_in_time && ended_on_time), Ordering::Relaxed);
    };
    team.run(vec![task; cores]);
    let beyond = start.elapsed().saturating_sub(longest_task);
    (together.into_inner() == cores).then_some(beyond.as_secs_f64())
}

/// The median seconds of each half of a hand-over.
struct HandOver {
    write: f64,
    read: f64,
}

/// The first thread writes a buffer and thread `reader` reads it, over and over.
fn hand_over(isa: Isa, pool: &ThreadPool, reader: usize) -> Option<HandOver> {
    // The buffer, and when it was last handed over.
    let shared = Mutex::new((Matrix::zeros(1, HANDED_BYTES / size_of::<f32>()), Instant::now()));
    let current_turn = AtomicUsize::new(0);
    let is_write = |turn: usize| turn.is_multiple_of(2);
    let take_turn = |turn: usize| {
        // Threads that slept here might be woken on one core.
        while current_turn.load(Ordering::Acquire) != turn {
            spin_loop();
        }
        let mut shared = shared.lock().expect("no turn panics");
        let (buffer, handed) = &mut *shared;
        let is_prompt = handed.elapsed() < ON_TIME;
        let start = Instant::now();
        if is_write(turn) {
            frbm_kernels::scale(isa, buffer.row_mut(0), black_box(1.0));
        } else {
            peak::read(isa, buffer.row(0));
        }
        let seconds = start.elapsed().as_secs_f64();
        *handed = Instant::now();
        drop(shared);
        current_turn.store(turn + 1, Ordering::Release);
        is_prompt.then_some((turn, seconds))
    };
    let times = pool.broadcast(|thread| {
        let is_own = |&turn: &usize| thread.index() == if is_write(turn) { 0 } else { reader };
        (0..2 * SAMPLES).filter(is_own).filter_map(take_turn).collect::<Vec<_>>()
    });
    let half = |writes: bool| {
        let turns = times.iter().flatten().filter(|(turn, _)| is_write(*turn) == writes);
        median_if_enough(turns.map(|&(_, seconds)| seconds).collect())
    };
    Some(HandOver { write: half(true)?, read: half(false)? })
}
