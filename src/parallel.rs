//! Sharing work among rayon's threads.
//!
//! [`for_blocks`] cuts an output among tasks. Each value has one writer, so sums keep their order and results
//! do not depend on the threads. [`PerCore`] lends the tasks their scratch buffers.

use std::{
    ops::{Deref, DerefMut, Range},
    sync::{Mutex, MutexGuard, PoisonError},
};

pub(crate) use frbm_kernels::blocks;
use frbm_kernels::{MatMut, TILE_ROWS};

/// The rows that a kernel takes at a time where the choice is free: eight register tiles.
pub(crate) const TILED_ROWS: usize = 8 * TILE_ROWS;

/// An output that can be cut in two.
pub(crate) trait Split: Send + Sized {
    fn split(self, at: usize) -> (Self, Self);
}

impl Split for MatMut<'_> {
    fn split(self, at: usize) -> (Self, Self) {
        self.split_rows(at)
    }
}

impl<T: Send> Split for &mut [T] {
    fn split(self, at: usize) -> (Self, Self) {
        self.split_at_mut(at)
    }
}

impl<A: Split, B: Split> Split for (A, B) {
    fn split(self, at: usize) -> (Self, Self) {
        let (first_a, second_a) = self.0.split(at);
        let (first_b, second_b) = self.1.split(at);
        ((first_a, first_b), (second_a, second_b))
    }
}

/// Runs `work` on each block of `size` items of `0..len`, with that block's part of `outputs`.
pub(crate) fn for_blocks<T: Split>(
    len: usize,
    size: usize,
    outputs: T,
    work: impl Fn(Range<usize>, T) + Sync,
) {
    fn halve<T: Split>(
        range: Range<usize>,
        size: usize,
        outputs: T,
        work: &(impl Fn(Range<usize>, T) + Sync),
    ) {
        if range.len() <= size {
            return work(range, outputs);
        }
        // The cut falls between two blocks.
        let block_count = range.len().div_ceil(size);
        let half = block_count / 2 * size;
        let middle = range.start + half;
        let (first, second) = outputs.split(half);
        rayon::join(
            || halve(range.start..middle, size, first, work),
            || halve(middle..range.end, size, second, work),
        );
    }
    if len > 0 {
        halve(0..len, size, outputs, &work);
    }
}

/// The rows in a task: whole register tiles, about `most` of them, and fewer when threads would idle.
/// Only for work whose result does not depend on the blocks.
pub(crate) fn row_block(rows: usize, most: usize) -> usize {
    /// A second task lets a thread that finishes early take work from a slower one.
    const TASKS_PER_THREAD: usize = 2;
    let even_share = rows.div_ceil(TASKS_PER_THREAD * rayon::current_num_threads());
    even_share.clamp(TILE_ROWS, most).next_multiple_of(TILE_ROWS)
}

/// A reusable value for each task that runs at once. A thread gets the same one each time if it is free, so
/// that it stays in that core's cache.
///
/// Thread-local storage would make a value for every thread that ever takes a task. This makes no more than
/// there are tasks, which matters when a few shards with large buffers run on many cores.
#[derive(Debug)]
pub(crate) struct PerCore<T>(Vec<CacheLine<Mutex<Option<T>>>>);

/// Keeps a value off its neighbours' cache lines, which CPUs fetch in pairs of 64 bytes.
#[derive(Debug, Default)]
#[repr(align(128))]
struct CacheLine<T>(T);

impl<T> Default for PerCore<T> {
    fn default() -> Self {
        Self::new(usize::MAX)
    }
}

impl<T> PerCore<T> {
    /// For at most `tasks` at a time.
    pub(crate) fn new(tasks: usize) -> Self {
        Self((0..rayon::current_num_threads().min(tasks)).map(|_| CacheLine::default()).collect())
    }

    /// Lends a value, which `make` builds on first use. The borrower must not call rayon: a task that it
    /// stole might wait for this same value.
    pub(crate) fn take(&self, make: impl FnOnce() -> T) -> Lent<'_, T> {
        let own = rayon::current_thread_index().unwrap_or(0) % self.0.len();
        let mut from_own = self.0[own..].iter().chain(&self.0[..own]);
        let free = from_own.find_map(|slot| slot.0.try_lock().ok());
        let mut slot = free.unwrap_or_else(|| self.0[own].0.lock().unwrap_or_else(PoisonError::into_inner));
        slot.get_or_insert_with(make);
        Lent(slot)
    }

    /// The values that have been made.
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().filter_map(|slot| slot.0.get_mut().ok()?.as_mut())
    }
}

/// A value of [`PerCore`], until it is dropped.
pub(crate) struct Lent<'a, T>(MutexGuard<'a, Option<T>>);

impl<T> Deref for Lent<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("made before it was lent")
    }
}

impl<T> DerefMut for Lent<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("made before it was lent")
    }
}

/// The threads that can really run at once, of `asked`. More would only take turns, and hold each other up at
/// every barrier.
pub fn usable_threads(asked: usize) -> usize {
    std::thread::available_parallelism().map_or(asked, |cores| asked.min(cores.get()))
}

/// Runs `work` on a thread of rayon's current pool, or of a smaller one if that has more threads than cores.
pub(crate) fn on_usable_threads<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let threads = usable_threads(rayon::current_num_threads());
    let is_crowded = threads < rayon::current_num_threads();
    match is_crowded.then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build()) {
        Some(Ok(pool)) => pool.install(work),
        // A scope moves `work` onto a thread of the pool, so that its many joins need not each wake the
        // caller.
        _ => rayon::scope(|_| work()),
    }
}
