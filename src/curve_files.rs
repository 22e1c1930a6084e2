//! The log and the plot of a training run, for the program and for Python.

use std::{
    fs::File,
    io::Read,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use crate::{
    CurvePoint, Error, Event, Existing, Model, Report, Result, Training, check_output,
    message::{message, option},
    output::{is_stream, place_of},
    plot, write_atomically,
};

/// A log's first line and a plot's title come within this many bytes.
const HEAD_BYTES: u64 = 1 << 16;

/// The files that follow a run's learning curve.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct CurveFiles {
    /// Write the learning curve as JSON lines
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Draw the learning curve, the learning rate and the hidden units' health
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
}

impl CurveFiles {
    /// Finds the faults that need no text. `inputs` are the files that the run reads.
    pub fn check(&self, training: &Training, inputs: &[&Path]) -> Result<()> {
        let mut taken = Vec::new();
        if let Some(model) = &training.output {
            taken.push(place_of(model));
            taken.push(place_of(&Training::checkpoint_path(model)));
        }
        for path in self.log.iter().chain(&self.plot) {
            check_output(path, training.existing, inputs)?;
            let place = place_of(path);
            if taken.contains(&place) {
                return Err(Error::Invalid(format!("{}: is named for two outputs", path.display())));
            }
            taken.push(place);
        }
        if training.existing == Existing::Resume {
            self.check_ownership(None)?;
        }
        Ok(())
    }

    /// [`Training::run`], which also keeps the files up to date. If one cannot be written, the run stops with
    /// a checkpoint and that error.
    pub fn run(
        &self,
        training: Training,
        mut observe: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<(Model, Report)> {
        let mut curve = Vec::new();
        let mut recorded = Ok(());
        let outcome = training.run(|event| {
            if recorded.is_ok() {
                recorded = self.record(event, &mut curve);
            }
            let verdict = observe(event);
            if recorded.is_ok() { verdict } else { ControlFlow::Break(()) }
        });
        recorded.and(outcome)
    }

    fn record(&self, event: Event<'_>, curve: &mut Vec<CurvePoint>) -> Result<()> {
        match event {
            Event::Started(plan) if !plan.earlier_curve.is_empty() => {
                self.check_ownership(plan.earlier_curve.first())
            }
            Event::Round(point) => {
                curve.push(*point);
                self.write(curve)
            }
            _ => Ok(()),
        }
    }

    /// Refuses to replace a file that a resumed run did not write. `first` is the first point of its curve.
    /// Without that, any run's log or plot passes.
    fn check_ownership(&self, first: Option<&CurvePoint>) -> Result<()> {
        check_head(self.log.as_deref(), "log", |head| {
            let logged = serde_json::from_str::<CurvePoint>(head.lines().next().unwrap_or_default());
            logged.is_ok_and(|logged| first.is_none_or(|first| *first == logged))
        })?;
        check_head(self.plot.as_deref(), "plot", |head| {
            let is_signed = head.starts_with(SIGNATURE);
            let is_of_another_run =
                is_signed && first.is_some_and(|first| !head.starts_with(&signature(first)));
            plot::is_learning_curve(head) && !is_of_another_run
        })
    }

    /// Brings the files up to date with a curve that has just gained a point.
    fn write(&self, curve: &[CurvePoint]) -> Result<()> {
        if let Some(path) = &self.log {
            // A file is replaced whole; a pipe or a terminal has the earlier points already.
            let new = if is_stream(path) { &curve[curve.len() - 1..] } else { curve };
            write_atomically(path, |out| {
                new.iter().try_for_each(|point| writeln!(out, "{}", serde_json::json!(point)))
            })?;
        }
        if let Some(path) = &self.plot {
            plot::training_run(curve).save_after(&signature(&curve[0]), path)?;
        }
        Ok(())
    }
}

const SIGNATURE: &str = "<!-- The first round ended after ";

/// A comment that tells a run's plot from those of other runs.
fn signature(first: &CurvePoint) -> String {
    format!("{SIGNATURE}{} seconds. -->\n", first.seconds)
}

/// Refuses a file at `path` whose start is not empty and not `is_ours`.
fn check_head(path: Option<&Path>, what: &'static str, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(()) };
    let mut head = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(Error::io(path))?;
    if head.is_empty() || is_ours(&String::from_utf8_lossy(&head)) {
        return Ok(());
    }
    let file = path.display();
    let cause = message!(
        "{file}: already exists, and is not this run's {what}; remove it, or give {} another name",
        option(what)
    );
    Err(Error::conflict(what, cause))
}
