//! The gate's command line.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use frbm_gate::config::Config;
use frbm_gate::plan::{Selection, plan};
use frbm_gate::project::Project;
use frbm_gate::render;
use frbm_gate::report::{Outcome, Report};
use frbm_gate::schedule::{self, Side};
use regex_lite::Regex;

/// Fails when the working tree's criterion benchmarks are slower than a base commit's.
#[derive(Parser)]
#[command(name = "perf-gate", bin_name = "perf-gate", version)]
#[command(after_help = "Exit status: 0 pass, 1 regression, 2 could not measure, 3 too noisy to tell.")]
struct Options {
    /// The commit, branch or tag to compare with
    base_ref: String,
    /// Gate the benchmarks that match, in place of the default set ('.' for all)
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    filter: Option<Regex>,
    /// Gate the benchmark of exactly this name; may be repeated
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    only: Vec<String>,
    /// The directory of the crate or workspace to gate [default: the current one]
    #[arg(long = "crate", value_name = "DIR")]
    directory: Option<PathBuf>,
    /// The workspace member to gate [default: those that `cargo bench` runs]
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,
    /// The thresholds file [default: perf-gate.toml in the crate or its workspace]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to write summary.md and report.json [default: perf-gate in the target directory]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The most time to spend on undecided benchmarks, after the first six pairs of each
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    patience: u64,
    /// How the user started the gate, for the command that it prints
    #[arg(long, hide = true, env = "PERF_GATE_COMMAND", default_value = "frbm-gate")]
    command: String,
    /// Passed to `cargo bench` on both sides, such as --features or --bench
    #[arg(last = true)]
    cargo_arguments: Vec<String>,
}

impl Options {
    fn for_cargo(&self) -> Vec<String> {
        let package = self.package.iter().map(|name| format!("--package={name}"));
        package.chain(self.cargo_arguments.iter().cloned()).collect()
    }

    /// This run's command without its selection, pinned to a commit because a branch moves.
    fn repeat(&self, commit: &str) -> Vec<String> {
        let mut words = vec![self.command.clone(), commit.to_owned()];
        for (flag, path) in [("--crate", &self.directory), ("--config", &self.config)] {
            words.extend(path.iter().flat_map(|path| [flag.to_owned(), path.display().to_string()]));
        }
        let for_cargo = self.for_cargo();
        if !for_cargo.is_empty() {
            words.push("--".to_owned());
            words.extend(for_cargo);
        }
        words
    }
}

fn compare(options: &Options, project: &Project) -> Result<Report> {
    let config_file = options.config.clone().or_else(|| project.config_file());
    let mut config = config_file.as_deref().map(Config::read).transpose()?.unwrap_or_default();
    let commit = project.commit(&options.base_ref)?;
    let build = |side, what: &str| {
        eprintln!("perf-gate: building {what}");
        project.build(side, &commit, &options.for_cargo()).with_context(|| format!("cannot build {what}"))
    };
    let (base, head) = (build(Side::Base, "the base")?, build(Side::Head, "the working tree")?);
    config.expire(&config_file.and_then(|file| project.base_config(&file)).unwrap_or_default());

    let selection = Selection { filter: options.filter.clone(), exact: options.only.clone() };
    let mut rows = plan(&base.keys().collect(), &head.keys().collect(), &config, &selection)?;
    eprintln!("perf-gate: benchmarks to time: {}", rows.iter().filter(|row| row.verdict.is_none()).count());
    schedule::measure(&mut rows, Duration::from_secs(options.patience), |name, side| {
        let (benchmark, place) = match side {
            Side::Base => (&base[name], "in the base"),
            Side::Head => (&head[name], "in the working tree"),
        };
        benchmark.executable.time(&benchmark.id).context(place)
    });
    let command = options.repeat(&commit);
    Ok(Report::new(commit, rows, command))
}

fn save(report: &Report, out: &Path) -> Result<()> {
    let write = || -> Result<()> {
        fs::create_dir_all(out)?;
        fs::write(out.join("summary.md"), render::markdown(report))?;
        Ok(fs::write(out.join("report.json"), serde_json::to_string_pretty(report)? + "\n")?)
    };
    write().with_context(|| format!("cannot write the report in {}", out.display()))
}

fn run(options: &Options) -> Result<Outcome> {
    let stopped = |error: &anyhow::Error| Report::stopped(options.base_ref.clone(), error);
    let project = match Project::open(options.directory.as_deref().unwrap_or(Path::new("."))) {
        Ok(project) => project,
        Err(error) => {
            options.out.iter().try_for_each(|out| save(&stopped(&error), out))?;
            return Err(error);
        }
    };
    let out = options.out.as_ref().unwrap_or(&project.home);
    // If this run is killed, an earlier run's pass must not be left to stand for it.
    save(&stopped(&anyhow::anyhow!("the run did not finish")), out)?;
    let report = compare(options, &project).unwrap_or_else(|error| {
        eprintln!("perf-gate: {error:#}");
        stopped(&error)
    });
    save(&report, out)?;
    eprintln!("perf-gate: wrote summary.md and report.json in {}", out.display());
    // A closed pipe must not replace the verdict's exit status.
    let _ = io::stdout().write_all(render::text(&report).as_bytes());
    Ok(report.outcome)
}

fn main() -> ExitCode {
    let outcome = run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("perf-gate: {error:#}");
        Outcome::CouldNotMeasure
    });
    ExitCode::from(outcome as u8)
}
