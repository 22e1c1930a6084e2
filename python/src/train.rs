//! Training, with its events passed to a callback.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use frbm::{Encoding, Error, Event, Existing, Isa, Training, check_output};
use pyo3::prelude::*;
use pythonize::pythonize;
use serde_json::json;

use crate::{
    call::{self, Caller, OnStop},
    convert::{Named, exception, from_json},
    pool::Threads,
    scorer::Scorer,
    source::Source,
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
    options: &str,
    init: Option<Bound<'_, Scorer>>,
    output: Option<PathBuf>,
    overwrite: bool,
    resume: bool,
    encoding: Named<Encoding>,
    threads: Threads,
    isa: Named<Isa>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Scorer, Py<PyAny>)> {
    let (options, Named(encoding), Named(isa)) = (from_json(options)?, encoding, isa);
    let existing = match (resume, overwrite) {
        (true, _) => Existing::Resume,
        (_, true) => Existing::Overwrite,
        _ => Existing::Refuse,
    };
    let init = init.map(|scorer| scorer.get().model().clone());
    let on_stop = if output.is_some() { OnStop::Wait } else { OnStop::Leave };
    let (scorer, outcome) = call::run(py, threads, on_stop, move |caller| {
        // The library sees readers, not files, so it cannot guard these itself.
        let inputs: Vec<&Path> = texts.iter().chain(&valid).filter_map(|text| text.path.as_deref()).collect();
        if let Some(model) = &output {
            check_output(model, Existing::Overwrite, &inputs)?;
            let checkpoint = Training::checkpoint_path(model);
            if checkpoint.exists() {
                check_output(&checkpoint, Existing::Overwrite, &inputs)?;
            }
        }
        let texts = texts.into_iter().map(|text| text.open(caller)).collect();
        let valid = valid.map(|text| text.open(caller));
        let training = Training { texts, valid, options, init, output, existing, encoding, isa };
        let (model, outcome) = match training.run(observer(caller, progress.map(Arc::new))) {
            Ok((model, report)) => (model, Ok(report)),
            Err(Error::Diverged(mut divergence)) => match divergence.best.take() {
                Some(best) => (best, Err(Error::Diverged(divergence))),
                None => return Err(Error::Diverged(divergence)),
            },
            Err(error) => return Err(error),
        };
        Ok((frbm::Scorer::with_isa(model, isa), outcome))
    })?;
    let outcome = match outcome {
        Ok(report) => {
            let summary = pythonize(py, &report)?;
            summary.set_item("curve", pythonize(py, &report.curve)?)?;
            summary.unbind()
        }
        Err(divergence) => exception(divergence).into_value(py).into_any(),
    };
    Ok((Scorer::wrap(scorer, threads, isa), outcome))
}

fn observer(caller: &Caller, progress: Option<Arc<Py<PyAny>>>) -> impl FnMut(Event<'_>) -> ControlFlow<()> {
    let mut next_step = Instant::now();
    move |event| {
        let due = |_: &_| match event {
            Event::Step(at) => at.step == at.steps || Instant::now() >= next_step,
            _ => true,
        };
        if let Some(progress) = progress.as_ref().filter(due).cloned() {
            let fields = json!(event);
            caller.ask(move |py| progress.call1(py, (pythonize(py, &fields)?,)).map(drop));
            if matches!(event, Event::Step(_)) {
                next_step = Instant::now() + STEP_INTERVAL;
            }
        }
        if caller.has_stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
