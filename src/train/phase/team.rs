//! Runs a phase's tasks on rayon's threads, and keeps those threads awake until the next phase.
//!
//! 1. The *leader* deals the tasks into a queue for each thread.
//! 2. It calls in the other threads, each of which calls in some more.
//! 3. Each thread works through its own queue, and then takes from the far ends of the others.
//!
//! An idle rayon thread falls asleep within microseconds, and waking it takes tens. On many cores a phase
//! lasts only hundreds. So between phases the threads *stand by*: they keep looking for work for a while.

use std::{
    cell::Cell,
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use rayon::{Scope, Yield};

/// A thread that has found no work for this long may sleep: training has paused.
const PATIENCE: Duration = Duration::from_millis(5);
/// A thread stands by for at most this long at a time. It may have been called away from other work in the
/// same pool, which must go on too.
const LONGEST_WATCH: Duration = Duration::from_millis(200);

thread_local! {
    /// Whether this thread is leading a phase or standing by for one, and so must not be called to stand by.
    static IS_ENGAGED: Cell<bool> = const { Cell::new(false) };
}

/// The threads of rayon's current pool. The one that calls [`Team::run`] is their leader.
#[derive(Debug, Default)]
pub(crate) struct Team {
    /// Whether the threads have been asked to stand by. Any thread that stops doing so clears it.
    is_awake: Arc<AtomicBool>,
}

impl Team {
    /// Runs every task, and returns when the last has ended. Tasks must not call rayon.
    pub(crate) fn run<T: FnOnce() + Send>(&self, tasks: Vec<T>) {
        let queues = Queues::deal(tasks, rayon::current_num_threads());
        rayon::scope(|scope| {
            let was_engaged = IS_ENGAGED.replace(true);
            self.wake();
            // Each thread at work holds a clone of this, so its count says when all have finished. A clone is
            // dropped even if a task panics.
            let at_work = Arc::new(());
            queues.work(scope, queues.0.len() - 1, Arc::clone(&at_work));
            // The end of the scope would wait too, but it would put this thread to sleep.
            while Arc::strong_count(&at_work) > 1 {
                if rayon::yield_local() != Some(Yield::Executed) {
                    std::thread::yield_now();
                }
            }
            IS_ENGAGED.set(was_engaged);
        });
    }

    /// Asks the other threads to stand by, unless they are doing so.
    fn wake(&self) {
        if self.is_awake.swap(true, Ordering::Relaxed) {
            return;
        }
        let leader = rayon::current_thread_index();
        let is_awake = Arc::clone(&self.is_awake);
        rayon::spawn_broadcast(move |thread| {
            if Some(thread.index()) != leader && !IS_ENGAGED.replace(true) {
                stand_by();
                IS_ENGAGED.set(false);
                is_awake.store(false, Ordering::Relaxed);
            }
        });
    }
}

/// Runs the pool's jobs as they come.
fn stand_by() {
    let start = Instant::now();
    let mut last_job = start;
    while last_job.elapsed() < PATIENCE && start.elapsed() < LONGEST_WATCH {
        if rayon::yield_now() == Some(Yield::Executed) {
            last_job = Instant::now();
        } else {
            // Another program may need the core.
            std::thread::yield_now();
        }
    }
}

/// A queue of tasks for each thread.
struct Queues<T>(Vec<Mutex<VecDeque<T>>>);

impl<T: FnOnce() + Send> Queues<T> {
    /// Gives each thread consecutive tasks. It gets the same ones in every step, so their data stay in its
    /// cache.
    fn deal(tasks: Vec<T>, threads: usize) -> Self {
        let count = tasks.len();
        let mut tasks = tasks.into_iter();
        let mut queues = Vec::with_capacity(threads);
        for thread in 0..threads {
            let share = dealt(count, threads, thread).len();
            queues.push(Mutex::new(tasks.by_ref().take(share).collect()));
        }
        Self(queues)
    }

    /// Calls in `others` more threads, along a binary tree, and runs tasks until none is left.
    fn work<'a>(&'a self, scope: &Scope<'a>, mut others: usize, at_work: Arc<()>) {
        while others > 0 {
            let called = others.div_ceil(2);
            let at_work = Arc::clone(&at_work);
            scope.spawn(move |scope| self.work(scope, called - 1, at_work));
            others -= called;
        }

        let own = rayon::current_thread_index().unwrap_or(0);
        while let Some(task) = self.take(own, VecDeque::pop_front) {
            task();
        }
        // Help the others from the far ends of their queues, which they would reach last.
        for other in (own + 1..self.0.len()).chain(0..own) {
            while let Some(task) = self.take(other, VecDeque::pop_back) {
                task();
            }
        }
    }

    fn take(&self, thread: usize, pop: fn(&mut VecDeque<T>) -> Option<T>) -> Option<T> {
        pop(&mut self.0[thread].lock().expect("no task runs under the lock"))
    }
}

/// The tasks, of `count`, that start in the queue of `thread`.
pub(crate) fn dealt(count: usize, threads: usize, thread: usize) -> std::ops::Range<usize> {
    (count * thread).div_ceil(threads)..(count * (thread + 1)).div_ceil(threads)
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use rayon::{ThreadPoolBuilder, prelude::*};

    use super::*;

    fn count_to(team: &Team, tasks: usize, phases: u32) -> Vec<u32> {
        let mut counts = vec![0; tasks];
        for _ in 0..phases {
            team.run(counts.iter_mut().map(|count| move || *count += 1).collect());
        }
        counts
    }

    #[test]
    fn each_task_runs_once() {
        for threads in [1, 2, 7] {
            let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            for tasks in [0, 1, 5, 64] {
                assert_eq!(pool.install(|| count_to(&Team::default(), tasks, 20)), vec![20; tasks]);
            }
        }
    }

    #[test]
    fn teams_can_share_a_pool() {
        let pool = ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let count = |_| count_to(&Team::default(), 9, 200);
        let counts: Vec<_> = pool.install(|| (0..6).into_par_iter().map(count).collect());
        assert_eq!(counts, vec![vec![200; 9]; 6]);
    }

    #[test]
    fn a_panic_reaches_the_leader() {
        let pool = ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        for failing in 0..4 {
            let tasks = (0..4).map(|task| move || assert_ne!(task, failing)).collect();
            let run = AssertUnwindSafe(|| pool.install(|| Team::default().run(tasks)));
            assert!(catch_unwind(run).is_err());
        }
    }
}
