//! Running a job on a pool while the calling thread, without the GIL, answers signals and requests.

use std::{
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Sender},
    },
    time::Duration,
};

use pyo3::prelude::*;

use crate::{
    exception::exception,
    pool::{Pool, Threads},
};

/// How often signals are looked for. A message ends the wait at once.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Request = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

enum Message {
    Run(Request),
    Done,
}

/// What an exception on the calling thread does about the job, besides telling it to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum OnStop {
    /// It is raised at once, and the job winds down in the background.
    Leave,
    /// It is raised when the job has ended, or on a second Ctrl-C.
    Wait,
}

/// A job's line to the thread that called it.
#[derive(Clone)]
pub struct Caller {
    messages: Sender<Message>,
    stopped: Arc<AtomicBool>,
}

impl Caller {
    /// Whether the call has met an exception, so that the job should end.
    pub fn has_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// [`has_stopped`](Self::has_stopped), as an error that ends the job.
    pub fn check(&self) -> frbm::Result<()> {
        if self.has_stopped() { Err(frbm::Error::Interrupted("the call has stopped".into())) } else { Ok(()) }
    }

    /// [`has_stopped`](Self::has_stopped), as an observer's answer.
    pub fn go_on(&self) -> ControlFlow<()> {
        if self.has_stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Runs Python code on the calling thread, to which iterators and callbacks may be tied. `None` if
    /// the call has stopped, or does so now because `request` raised.
    pub fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        let request: Request = Box::new(move |py| request(py).map(|value| drop(reply.send(value))));
        self.messages.send(Message::Run(request)).ok()?;
        answer.recv().inspect_err(|_| self.stopped.store(true, Ordering::Relaxed)).ok()
    }
}

/// Runs `job` on a pool of `threads`, and serves its requests until it ends.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    threads: Threads,
    on_stop: OnStop,
    job: impl FnOnce(&Caller) -> frbm::Result<T> + Send + 'static,
) -> PyResult<T> {
    let pool = Pool::take(py, threads)?;
    let stopped = Arc::new(AtomicBool::new(false));
    let (messages, mut inbox) = mpsc::channel();
    let (finish, outcome) = mpsc::channel();
    let caller = Caller { messages, stopped: Arc::clone(&stopped) };
    pool.rayon.spawn(move || {
        // Rayon would abort the interpreter on a panic.
        finish.send(catch_unwind(AssertUnwindSafe(|| job(&caller)))).ok();
        caller.messages.send(Message::Done).ok();
    });

    let mut failure = None;
    loop {
        // A receiver is not `Sync`, so only a unique borrow may cross into `detach`.
        let inbox = &mut inbox;
        let served = match py.detach(move || inbox.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(Message::Done) => break,
            Ok(Message::Run(request)) if failure.is_none() => request(py),
            _ => Ok(()),
        };
        if let Err(error) = served.and_then(|()| py.check_signals()) {
            stopped.store(true, Ordering::Relaxed);
            if on_stop == OnStop::Leave || failure.is_some() {
                return Err(error);
            }
            failure = Some(error);
        }
    }
    pool.give_back(py);
    let result = outcome.recv().expect("sent before `Done`").unwrap_or_else(|panic| resume_unwind(panic));
    match (failure, result) {
        (None, result) => result.map_err(exception),
        // A checkpoint that could not be written matters more than the Ctrl-C that asked for it.
        (Some(failure), Err(error)) if is_from_system(&error) => {
            let error = exception(error);
            error.set_cause(py, Some(failure));
            Err(error)
        }
        (Some(failure), _) => Err(failure),
    }
}

fn is_from_system(error: &frbm::Error) -> bool {
    matches!(error, frbm::Error::Io { source, .. } if source.raw_os_error().is_some())
}
