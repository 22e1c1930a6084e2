//! `frbm train`.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use frbm::{Error, Event, Existing, Options, Report, Result, Training};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{Global, Out, apply::print_object, curve_files::CurveFiles, note, progress::Display};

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
            init: None,
            output: Some(self.output.clone()),
            existing: match (self.resume, self.overwrite) {
                (true, _) => Existing::Resume,
                (_, true) => Existing::Overwrite,
                _ => Existing::Refuse,
            },
            encoding: global.encoding,
            isa: global.isa,
        };
        self.curve_files.check(&training)?;
        let cores = rayon::current_num_threads();
        if !self.quiet && global.threads.is_some_and(|asked| usize::from(asked) > cores) {
            note(format_args!("there are fewer cores than --threads, so --threads {cores} is enough"));
        }
        let report = self.watch(training, Display::new(self.quiet, global.isa))?;
        if !self.quiet {
            self.explain(&report);
        }
        print_object(out, &report, self.json)
    }

    /// Runs the training, shows its progress, and stops it on a signal or if its curve cannot be written.
    fn watch(&self, training: Training, mut display: Display) -> Result<Report> {
        let stop = Arc::new(AtomicBool::new(false));
        let mut curve = Vec::new();
        let mut failure = None;
        let result = training.run(|event| {
            display.show(event);
            if failure.is_none() {
                let handled = match event {
                    // Until there is something to save, a signal may simply end the process.
                    Event::Started(plan) => {
                        stop_on_signal(&stop).and_then(|()| match plan.earlier_curve.first() {
                            Some(first) => self.curve_files.check_ownership(Some(first)),
                            None => Ok(()),
                        })
                    }
                    Event::Step(_) => Ok(()),
                    Event::Round(point) => {
                        curve.push(*point);
                        self.curve_files.write(&curve)
                    }
                };
                failure = handled.err();
            }
            if stop.load(Ordering::Relaxed) || failure.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        match failure {
            Some(error) => Err(error),
            None => result.map(|(_, report)| report),
        }
    }

    /// Says so if the model is not a newly trained one.
    fn explain(&self, report: &Report) {
        let model = self.output.display();
        match report.curve.first() {
            None => {
                note(format_args!("{model}: its run has finished already, so there is nothing to resume"))
            }
            Some(start) if start.step == 0 && start.validation_perplexity == report.validation_perplexity => {
                note(format_args!(
                    "{model}: no round did clearly better than the --init model, so that was kept"
                ));
            }
            Some(_) => {}
        }
    }
}

/// The first signal asks for a checkpoint. A second Ctrl-C ends the process at once.
fn stop_on_signal(stop: &Arc<AtomicBool>) -> Result<()> {
    let pressed = Arc::new(AtomicBool::new(false));
    let register = || {
        signal_hook::flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&pressed))?;
        signal_hook::flag::register(SIGINT, pressed)?;
        signal_hook::flag::register(SIGINT, Arc::clone(stop))?;
        signal_hook::flag::register(SIGTERM, Arc::clone(stop))?;
        #[cfg(unix)]
        if !ignores_hangups() {
            signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::clone(stop))?;
        }
        Ok(())
    };
    register().map_err(Error::io("signal handler"))
}

/// Whether the run is meant to outlive its terminal, as under `nohup`. A handler would undo that.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    use std::io::IsTerminal;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        Some(ignored) => ignored >> (signal_hook::consts::SIGHUP - 1) & 1 == 1,
        // Only Linux tells. Elsewhere `nohup` shows in that it takes standard error off the terminal.
        None => !std::io::stderr().is_terminal(),
    }
}
