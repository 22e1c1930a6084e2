//! Training, with its events passed to a callback.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use frbm::{
    Encoding, Error, Event, Existing, Interface, Isa, Message, Model, Plan, Report, Training, check_output,
    curve_files::CurveFiles,
};
use pyo3::{prelude::*, types::PyDict};
use pythonize::pythonize;
use serde_json::json;

use crate::{
    call::{self, Caller, OnStop},
    convert::Named,
    exception::exception,
    keywords,
    loaded::Scorer,
    pool::Threads,
    setup::Setup,
    source::Source,
    warning::warn,
};

/// Training waits for the callback, so most steps are not reported.
const STEP_INTERVAL: Duration = Duration::from_millis(250);

/// Returns the model and its report. If training diverged after a good round, that round's model comes
/// with the exception in place of the report, for Python to raise.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn train(
    py: Python<'_>,
    texts: Vec<Source>,
    valid: Option<Source>,
    options: &Bound<'_, PyDict>,
    init: Option<Bound<'_, Scorer>>,
    output: Option<PathBuf>,
    log: Option<PathBuf>,
    plot: Option<PathBuf>,
    overwrite: bool,
    resume: bool,
    encoding: Named<Encoding>,
    threads: Threads,
    isa: Named<Isa>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Scorer, Py<PyAny>)> {
    let Named(isa) = isa;
    let on_stop = if output.is_some() { OnStop::Wait } else { OnStop::Leave };
    let curve_files = CurveFiles { log, plot };
    let mut training = Training {
        options: keywords::read_struct(options)?,
        init: init.map(|scorer| scorer.get().model().clone()),
        output,
        existing: if resume { Existing::Resume } else { Existing::from_overwrite(overwrite) },
        encoding: encoding.0,
        isa,
        ..Training::default()
    };
    let cores = frbm::usable_threads(threads.0);
    if cores < threads.0 {
        warn(py, &format!("there are fewer cores than `threads`, so `threads={cores}` is enough"))?;
    }

    let (scorer, outcome) = call::run(py, threads, on_stop, move |caller| {
        let text_files = texts.iter().chain(&valid).filter_map(|text| text.path.as_deref());
        check_outputs(&training, &curve_files, text_files.collect())?;
        training.texts = texts.into_iter().map(|text| text.open(caller)).collect();
        training.valid = valid.map(|text| text.open(caller));
        let mut observer =
            Observer { caller, threads, progress: progress.map(Arc::new), next_step: Instant::now() };
        let (model, outcome) = with_best_model(curve_files.run(training, |event| observer.observe(event)))?;
        Ok((Setup::default().scorer(model, isa, caller)?, outcome))
    })?;
    let outcome = match outcome {
        Ok(report) => {
            if let Some(note) = report.note() {
                warn(py, note.worded(Interface::Python))?;
            }
            let summary = pythonize(py, &report)?;
            summary.set_item("curve", pythonize(py, &report.curve)?)?;
            summary.unbind()
        }
        Err(divergence) => exception(divergence).into_value(py).into_any(),
    };
    Ok((Scorer::wrap(scorer, threads, isa), outcome))
}

/// The library gets the texts as readers, not files, so it cannot itself keep outputs from replacing them.
fn check_outputs(training: &Training, curve_files: &CurveFiles, text_files: Vec<&Path>) -> frbm::Result<()> {
    let inputs = [text_files, training.inputs()].concat();
    if let Some(model) = &training.output {
        check_output(model, Existing::Overwrite, &inputs)?;
        let checkpoint = Training::checkpoint_path(model);
        if checkpoint.exists() {
            check_output(&checkpoint, Existing::Overwrite, &inputs)?;
        }
    }
    curve_files.check(training, &inputs)
}

/// Takes the best model out of a divergence, so that it can be made ready to score like any other.
fn with_best_model(outcome: frbm::Result<(Model, Report)>) -> frbm::Result<(Model, frbm::Result<Report>)> {
    match outcome {
        Ok((model, report)) => Ok((model, Ok(report))),
        Err(Error::Diverged(mut divergence)) => match divergence.best.take() {
            Some(best) => Ok((best, Err(Error::Diverged(divergence)))),
            None => Err(Error::Diverged(divergence)),
        },
        Err(error) => Err(error),
    }
}

/// Passes a run's events and notes to the thread that called `train`.
struct Observer<'a> {
    caller: &'a Caller,
    /// What the user asked for.
    threads: Threads,
    progress: Option<Arc<Py<PyAny>>>,
    /// When a step is next worth reporting.
    next_step: Instant,
}

impl Observer<'_> {
    fn observe(&mut self, event: Event<'_>) -> ControlFlow<()> {
        match event {
            Event::Started(plan) => {
                for note in plan.notes(self.threads_to_report(plan)) {
                    self.warn(note);
                }
                self.report(event);
            }
            Event::Step(progress) => {
                let is_last = progress.step == progress.steps;
                if is_last || Instant::now() >= self.next_step {
                    self.report(event);
                    self.next_step = Instant::now() + STEP_INTERVAL;
                }
            }
            _ => self.report(event),
        }
        self.caller.go_on()
    }

    /// The thread count for [`Plan::notes`]. A user who chose none should hear of idle threads only if more shards
    /// could put them to work. Otherwise this is one, since a single thread is never idle.
    fn threads_to_report(&self, plan: &Plan) -> usize {
        let running = rayon::current_num_threads();
        let was_chosen = self.threads != Threads(0);
        if was_chosen || plan.could_use(running) { running } else { 1 }
    }

    fn warn(&self, note: Message) {
        self.caller.ask(move |py| warn(py, note.worded(Interface::Python)));
    }

    fn report(&self, event: Event<'_>) {
        let Some(progress) = self.progress.clone() else { return };
        let fields = json!(event);
        self.caller.ask(move |py| progress.call1(py, (pythonize(py, &fields)?,)).map(drop));
    }
}
