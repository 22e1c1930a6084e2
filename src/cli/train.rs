//! `frbm train`.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use frbm::{CurvePoint, Error, Event, Existing, Options, Result, Training, check_output, write_atomically};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{Global, Out, apply::print_object, progress::Display};

#[derive(clap::Args)]
pub struct Train {
    /// Text files, plain or gzipped, or - for standard input
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<PathBuf>,
    /// The model file to write. Until the run ends, MODEL.checkpoint lies beside it
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Validation text [default: a slice held out of the training text]
    #[arg(long, value_name = "FILE", conflicts_with = "no_valid")]
    valid: Option<PathBuf>,
    /// Carry on from the checkpoint, with the same text and options
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replace an existing model, checkpoint, log and plot
    #[arg(long)]
    overwrite: bool,
    /// Write the learning curve as JSON lines
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Draw the learning curve
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Print the closing report as JSON
    #[arg(long)]
    json: bool,
    /// Print no progress
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    options: Options,
}

impl Train {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let training = Training {
            texts: self.texts.iter().map(|path| global.open(path)).collect::<Result<_>>()?,
            valid: self.valid.as_ref().map(|path| global.open(path)).transpose()?,
            options: self.options.clone(),
            output: Some(self.output.clone()),
            existing: match (self.resume, self.overwrite) {
                (true, _) => Existing::Resume,
                (_, true) => Existing::Overwrite,
                _ => Existing::Refuse,
            },
            encoding: global.encoding,
            isa: global.isa,
        };
        self.check_curve_files(&training)?;

        let (stop, mut display) = (Arc::new(AtomicBool::new(false)), Display::new(self.quiet, global.isa));
        let (mut curve, mut failure) = (Vec::new(), None);
        let result = training.run(|event| {
            display.show(event);
            let handled = match event {
                // Until there is something to save, a signal may simply end the process.
                Event::Started(_) => stop_on_signal(&stop),
                Event::Step(_) => Ok(()),
                Event::Round(point) => {
                    curve.push(*point);
                    self.write_curve(&curve)
                }
            };
            failure = failure.take().or(handled.err());
            if stop.load(Ordering::Relaxed) || failure.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        drop(display);
        print_object(out, &failure.map_or(result, Err)?.1, self.json)
    }

    fn check_curve_files(&self, training: &Training) -> Result<()> {
        if self.output == Path::new("-") {
            return Err(Error::Invalid("the model must go to a file, not to -".into()));
        }
        let mut taken = vec![self.output.clone(), Training::checkpoint_path(&self.output)];
        for path in self.log.iter().chain(&self.plot) {
            check_output(path, training.existing, &training.inputs())?;
            if taken.iter().any(|other| location(other) == location(path)) {
                return Err(Error::Invalid(format!("{}: is named for two outputs", path.display())));
            }
            taken.push(path.clone());
        }
        Ok(())
    }

    fn write_curve(&self, curve: &[CurvePoint]) -> Result<()> {
        if let Some(path) = &self.log {
            // A file is replaced whole; a pipe or a terminal has the earlier points already.
            let new = if path.exists() && !path.is_file() { &curve[curve.len() - 1..] } else { curve };
            write_atomically(path, |out| {
                new.iter().try_for_each(|point| writeln!(out, "{}", serde_json::json!(point)))
            })?;
        }
        self.plot.iter().try_for_each(|path| frbm::plot::learning_curves(&[("validation", curve)]).save(path))
    }
}

/// One spelling for each place, whether or not a file is there yet.
fn location(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).ok()?;
    absolute
        .canonicalize()
        .ok()
        .or_else(|| Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?)))
}

/// The first signal asks for a checkpoint. A second Ctrl-C ends the process at once.
fn stop_on_signal(stop: &Arc<AtomicBool>) -> Result<()> {
    let pressed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&pressed))
        .and_then(|_| signal_hook::flag::register(SIGINT, pressed))
        .and_then(|_| signal_hook::flag::register(SIGINT, Arc::clone(stop)))
        .and_then(|_| signal_hook::flag::register(SIGTERM, Arc::clone(stop)))
        .map(drop)
        .map_err(Error::io("signal handler"))
}
