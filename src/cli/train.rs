//! `frbm train`.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{Global, Out, note, progress::Display, signals, summary};
use crate::{Error, Event, Existing, Interface, Options, Report, Result, Training, curve_files::CurveFiles};

#[derive(clap::Args)]
pub struct Train {
    /// Text files or JSON lines, plain or compressed, or - for standard input
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<PathBuf>,
    /// The model file to write. Until the run ends, MODEL.checkpoint lies beside it
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Validation text [default: a slice held out of the training text]
    #[arg(long, value_name = "FILE", conflicts_with = "no_valid")]
    valid: Option<PathBuf>,
    /// Carry on from the checkpoint, with the same text. Options that are left out come from it
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replace an existing model, checkpoint, log and plot
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    curve_files: CurveFiles,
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
        if self.output == Path::new("-") {
            return Err(Error::Invalid("the model must go to a file, not to -".into()));
        }
        let training = Training {
            texts: self.texts.iter().map(|path| global.open(path)).collect::<Result<_>>()?,
            valid: self.valid.as_ref().map(|path| global.open(path)).transpose()?,
            options: self.options.clone(),
            output: Some(self.output.clone()),
            existing: if self.resume { Existing::Resume } else { Existing::from_overwrite(self.overwrite) },
            encoding: global.encoding,
            isa: global.isa,
            ..Training::default()
        };
        self.curve_files.check(&training, &training.inputs())?;
        let cores = rayon::current_num_threads();
        if !self.quiet && global.threads.is_some_and(|asked| usize::from(asked) > cores) {
            note(format_args!("there are fewer cores than --threads, so --threads {cores} is enough"));
        }
        let report = self.watch(training, Display::new(self.quiet, global.isa))?;
        if !self.quiet
            && let Some(text) = report.note()
        {
            note(format_args!("{}: {}", self.output.display(), text.worded(Interface::CommandLine)));
        }
        summary::print(out, &report, self.json)
    }

    /// Runs the training, shows its progress, and stops it on a signal.
    fn watch(&self, training: Training, mut display: Display) -> Result<Report> {
        let stop = Arc::new(AtomicBool::new(false));
        let (_model, report) = self.curve_files.run(training, |event| {
            display.show(event);
            // Until there is something to save, a signal may simply end the process.
            if let Event::Started(_) = event
                && let Err(error) = signals::set_on_signal(&stop)
            {
                note(format_args!("note: a signal will end this run without a new checkpoint: {error}"));
            }
            if stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(report)
    }
}
