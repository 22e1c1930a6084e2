//! Splits any job by kernel: what each was asked to do, and its share of the time. It needs the `meter` feature.
//!
//! Many calls take no longer than reading a clock, so no kernel reads one. The job is run twice instead:
//!
//! 1. Under [`count`], each kernel adds up its calls, operations and bytes. Nothing is timed.
//! 2. Under [`sample`], each kernel only posts its name while it runs, and another thread looks now and then.
//!
//! Both see only the thread that calls them. A kernel that another kernel calls is part of its caller.
//! At any other time a kernel pays a load and a branch or two, and without the feature it pays nothing.
//!
//! ```
//! use frbm_kernels::{Isa, meter::{self, Operation}};
//!
//! let tallies = meter::count(|| _ = frbm_kernels::dot(Isa::best(), &[1.0; 100], &[2.0; 100]));
//! assert_eq!(tallies["dot"].calls, 1);
//! assert_eq!(tallies["dot"].operations(Operation::MultiplyAdd), 100);
//! assert_eq!(tallies["dot"].bytes, 800);
//! ```

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ptr,
    sync::{
        Barrier, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicPtr, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

/// The pause between two looks. The system may make it longer.
const SAMPLE_INTERVAL: Duration = Duration::from_micros(50);

/// Opens a kernel's span, which lasts to the end of the block: `span!("dot", MultiplyAdd: n, bytes: 8 * n)`.
///
/// The count is of the one [`Operation`] that the kernel has least room for, in lanes. The bytes are all that
/// the call reads or writes, each counted once. Both are evaluated only under [`count`]. They set the kernel's
/// limit in a profile, so they must never be more than the code really does.
macro_rules! span {
    ($name:literal, $operation:ident: $count:expr, bytes: $bytes:expr) => {
        let _span = $crate::meter::Span::open(&$name, || $crate::meter::Call {
            operation: $crate::meter::Operation::$operation,
            count: $count,
            bytes: $bytes,
        });
    };
}
pub(crate) use span;

/// A kind of operation on one lane. [`peak`](crate::peak) has a loop of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// An `f32` multiply-add, or anything else that takes the multiplier for as long.
    MultiplyAdd,
    /// An `f32` add and a separate multiply.
    AddAndMultiply,
    /// A multiply-add of bytes.
    ByteMultiplyAdd,
    /// An exp, as [`math::exp`](crate::math::exp) takes it.
    Exp,
    /// A division or a square root.
    Divide,
}

impl Operation {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::MultiplyAdd, Self::AddAndMultiply, Self::ByteMultiplyAdd, Self::Exp, Self::Divide];
}

/// The sum of one kernel's calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many there were.
    pub calls: u64,
    /// The bytes that they read or wrote. A call counts each of its bytes once.
    pub bytes: u64,
    operations: [u64; Operation::ALL.len()],
}

impl Tally {
    /// The operations of one kind.
    pub fn operations(&self, kind: Operation) -> u64 {
        self.operations[kind as usize]
    }
}

/// How often each kernel was seen running.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Samples {
    /// The looks that found a kernel, by its name.
    pub kernels: BTreeMap<&'static str, u64>,
    /// The looks that found none.
    pub outside: u64,
}

/// Runs `job`, and returns the tally of each kernel that it called on this thread.
pub fn count(job: impl FnOnce()) -> BTreeMap<&'static str, Tally> {
    TALLIES.take();
    run_in(Mode::Counting, job);
    TALLIES.take()
}

/// Runs `job` on this thread, while a new one notes which kernel it is in, about 10,000 times a second.
///
/// One job is sampled at a time, so `job` must not call this.
pub fn sample(job: impl FnOnce()) -> Samples {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // A new thread may wait milliseconds for a core, and would miss the first kernels of the job.
    let both_ready = &Barrier::new(2);
    thread::scope(|scope| {
        // The sampler stops when this is dropped, even by a panic.
        let (still_running, stopped) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || {
            let mut samples = Samples::default();
            both_ready.wait();
            while stopped.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                match running_kernel() {
                    Some(name) => *samples.kernels.entry(name).or_default() += 1,
                    None => samples.outside += 1,
                }
            }
            samples
        });
        both_ready.wait();
        run_in(Mode::Posting, job);
        drop(still_running);
        sampler.join().expect("the sampler does not panic")
    })
}

/// What a span does on this thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Nothing is being recorded, or a span is open already.
    Off,
    Counting,
    Posting,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Off) };
    static TALLIES: RefCell<BTreeMap<&'static str, Tally>> = RefCell::default();
}

/// Whether any job was ever recorded. In a shared library, to read [`MODE`] would take a call.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// The name of the kernel that the sampled thread is in, or null.
static RUNNING: AtomicPtr<&'static str> = AtomicPtr::new(ptr::null_mut());

fn running_kernel() -> Option<&'static str> {
    // SAFETY: all that is ever stored is null or a `&'static` reference to a constant.
    unsafe { RUNNING.load(Ordering::Relaxed).as_ref() }.copied()
}

fn run_in(mode: Mode, job: impl FnOnce()) {
    struct Restore(Mode);
    impl Drop for Restore {
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }
    IS_IN_USE.store(true, Ordering::Relaxed);
    let _restore = Restore(MODE.replace(mode));
    job();
}

/// What one call of a kernel does.
pub(crate) struct Call {
    pub operation: Operation,
    pub count: usize,
    pub bytes: usize,
}

/// A kernel's call, from [`span!`] until it is dropped.
pub(crate) struct Span {
    mode: Mode,
}

impl Span {
    #[inline(always)]
    pub(crate) fn open(name: &'static &'static str, call: impl FnOnce() -> Call) -> Self {
        let mode = if IS_IN_USE.load(Ordering::Relaxed) { MODE.get() } else { Mode::Off };
        if mode != Mode::Off {
            // The kernels that this one calls then record nothing.
            MODE.set(Mode::Off);
            if mode == Mode::Posting {
                RUNNING.store(ptr::from_ref(name).cast_mut(), Ordering::Relaxed);
            } else {
                add_to_tally(name, call());
            }
        }
        Self { mode }
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if self.mode != Mode::Off {
            if self.mode == Mode::Posting {
                RUNNING.store(ptr::null_mut(), Ordering::Relaxed);
            }
            MODE.set(self.mode);
        }
    }
}

#[cold]
fn add_to_tally(name: &'static str, call: Call) {
    TALLIES.with_borrow_mut(|tallies| {
        let tally = tallies.entry(name).or_default();
        tally.calls += 1;
        tally.bytes += call.bytes as u64;
        tally.operations[call.operation as usize] += call.count as u64;
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outer(inside: impl FnOnce()) {
        span!("outer", Exp: 3, bytes: 12);
        inner();
        inside();
    }

    fn inner() {
        span!("inner", MultiplyAdd: 5, bytes: 20);
    }

    #[test]
    fn only_the_outermost_kernels_of_the_job_and_its_thread_count() {
        inner();
        let tallies = count(|| {
            outer(|| {});
            outer(|| {});
            inner();
            thread::spawn(inner).join().unwrap();
        });
        assert_eq!(tallies["outer"], Tally { calls: 2, bytes: 24, operations: [0, 0, 0, 6, 0] });
        assert_eq!(tallies["inner"], Tally { calls: 1, bytes: 20, operations: [5, 0, 0, 0, 0] });
        assert!(count(|| {}).is_empty());
    }

    #[test]
    fn a_kernel_is_posted_until_it_returns() {
        sample(|| {
            assert_eq!(running_kernel(), None);
            outer(|| assert_eq!(running_kernel(), Some("outer")));
            assert_eq!(running_kernel(), None);
        });
    }

    #[test]
    fn a_panic_ends_the_recording() {
        assert!(std::panic::catch_unwind(|| sample(|| outer(|| panic!("the shapes differ")))).is_err());
        assert!(MODE.get() == Mode::Off);
        sample(|| assert_eq!(running_kernel(), None));
    }
}
