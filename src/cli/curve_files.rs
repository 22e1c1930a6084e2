//! The files of `--log` and `--plot`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use frbm::{CurvePoint, Error, Existing, Result, Training, check_output, plot, write_atomically};

/// A log's first line and a plot's title come within this many bytes.
const HEAD_BYTES: u64 = 1 << 16;

#[derive(clap::Args)]
pub struct CurveFiles {
    /// Write the learning curve as JSON lines
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Draw the learning curve, the learning rate and the hidden units' health
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl CurveFiles {
    /// Finds the faults that need no text.
    pub fn check(&self, training: &Training) -> Result<()> {
        let mut taken: Vec<PathBuf> = training
            .output
            .iter()
            .flat_map(|model| [model.clone(), Training::checkpoint_path(model)])
            .collect();
        for path in self.log.iter().chain(&self.plot) {
            check_output(path, training.existing, &training.inputs())?;
            if taken.iter().any(|other| location(other) == location(path)) {
                return Err(Error::Invalid(format!("{}: is named for two outputs", path.display())));
            }
            taken.push(path.clone());
        }
        if training.existing == Existing::Resume {
            return self.check_ownership(None);
        }
        Ok(())
    }

    /// Refuses to replace a file that a resumed run did not write. `first` is the first point of its curve.
    /// Without that, any run's log or plot passes.
    pub fn check_ownership(&self, first: Option<&CurvePoint>) -> Result<()> {
        check_head(self.log.as_deref(), "log", |head| {
            let logged = serde_json::from_str::<CurvePoint>(head.lines().next().unwrap_or_default());
            logged.is_ok_and(|logged| first.is_none_or(|first| *first == logged))
        })?;
        check_head(self.plot.as_deref(), "plot", |head| {
            let is_signed = head.starts_with(SIGNATURE);
            plot::is_learning_curve(head)
                && (!is_signed || first.is_none_or(|first| head.starts_with(&signature(first))))
        })
    }

    /// Brings the files up to date with a curve that has just gained a point.
    pub fn write(&self, curve: &[CurvePoint]) -> Result<()> {
        if let Some(path) = &self.log {
            // A file is replaced whole; a pipe or a terminal has the earlier points already.
            let new = if path.exists() && !path.is_file() { &curve[curve.len() - 1..] } else { curve };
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
fn check_head(path: Option<&Path>, what: &str, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(()) };
    let mut head = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(Error::io(path))?;
    if head.is_empty() || is_ours(&String::from_utf8_lossy(&head)) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{}: already exists, and is not this run's {what}; remove it, or give --{what} another name",
        path.display()
    )))
}

/// One spelling for each place, whether or not a file is there yet.
fn location(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).ok()?;
    absolute
        .canonicalize()
        .ok()
        .or_else(|| Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?)))
}
