//! Runs the task that the command line names, and saves its report.

mod options;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use cargo_perf_gate::build::{CargoLab, Project, launch};
use cargo_perf_gate::compare::Gate;
use cargo_perf_gate::config::Config;
use cargo_perf_gate::git::Repository;
use cargo_perf_gate::lab::Revision;
use cargo_perf_gate::plan::Plan;
use cargo_perf_gate::report::{Outcome, Report, Task};
use cargo_perf_gate::{bisect, history};
use options::Options;

const PICTURE: &str = "history.svg";

fn main() -> ExitCode {
    let words: Vec<_> = env::args_os().collect();
    let outcome = match &words[..] {
        [_, flag, executable, ..] if flag == launch::RECORD_FLAG => {
            launch::record(executable.as_ref()).map(|()| Outcome::Pass)
        }
        _ => run(&Options::from_command_line()),
    };
    let outcome = outcome.unwrap_or_else(|error| {
        eprintln!("perf-gate: {error:#}");
        Outcome::CouldNotMeasure
    });
    ExitCode::from(outcome as u8)
}

fn run(options: &Options) -> Result<Outcome> {
    let (task, base) = options.task();
    let begun = || Report { task, base: base.to_owned(), ..Report::default() };
    let stopped = |error: String| Report { error: Some(error), ..begun() };

    let project = match Project::open(options.directory.as_deref().unwrap_or(Path::new("."))) {
        Ok(project) => project,
        Err(error) => {
            if let Some(out) = &options.out {
                save(&stopped(format!("{error:#}")), out)?;
            }
            return Err(error);
        }
    };
    let out = options.out.clone().unwrap_or_else(|| default_out(&project, task));
    // If this run is killed, an earlier run's pass must not be left to stand for it.
    save(&stopped("the run did not finish".to_owned()), &out)?;

    let mut report = begun();
    if let Err(error) = investigate(options, &project, &mut report) {
        eprintln!("perf-gate: {error:#}");
        report.error = Some(format!("{error:#}"));
    }
    report.conclude(&options.start_of_command(&report.base), &options.end_of_command());
    save(&report, &out)?;
    let files = if report.history.is_some() {
        "summary.md, report.json and history.svg"
    } else {
        "summary.md and report.json"
    };
    eprintln!("perf-gate: wrote {files} in {}", out.display());
    // A closed pipe must not replace the verdict's exit status.
    let _ = io::stdout().write_all(report.text().as_bytes());
    Ok(report.outcome)
}

/// Does the task, and puts what it finds in `report`.
fn investigate(options: &Options, project: &Project, report: &mut Report) -> Result<()> {
    let config_file = options.config.clone().or_else(|| project.config_file());
    let config = config_file.as_deref().map(Config::read).transpose()?.unwrap_or_default();
    let mut gate = Gate {
        lab: &mut CargoLab::new(project, options.for_cargo(), config_file.as_deref())?,
        plan: Plan { config, filter: options.filter.clone(), only: options.only.clone() },
        patience: Duration::from_secs(options.patience),
    };
    let repository = &project.repository;
    match options.task() {
        (Task::Compare, base) => {
            report.base = repository.hash(base)?;
            report.benchmarks = gate.compare(&repository.commit(&report.base)?, &Revision::working_tree())?;
            Ok(())
        }
        (Task::History, range) => {
            let (from, to) = range.split_once("..").context("a range needs two dots")?;
            let line = line(repository, from, if to.is_empty() { "HEAD" } else { to })?;
            report.base = format!("{}..{}", line[0], line[line.len() - 1]);
            history::run(&mut gate, &line, options.max_commits, report)
        }
        (Task::Bisect, good) => {
            let mut line = line(repository, good, "HEAD")?;
            report.base = line[0].to_string();
            if repository.is_dirty()? {
                line.push(Revision::working_tree());
            }
            bisect::run(&mut gate, &line, &|revision| repository.merged_branch(revision), report)
        }
    }
}

fn line(repository: &Repository, from: &str, to: &str) -> Result<Vec<Revision>> {
    let line = repository.line(from, to)?;
    if line[0] != repository.commit(from)? {
        eprintln!("perf-gate: {from} is not an ancestor of {to}; starting at {}, where they parted", line[0]);
    }
    Ok(line)
}

/// A history takes long to make, so each gets a directory of its own.
fn default_out(project: &Project, task: Task) -> PathBuf {
    if task != Task::History {
        return project.home.clone();
    }
    let histories = project.home.join("history");
    let entries = fs::read_dir(&histories).into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    histories.join((u64::from(numbers.max().unwrap_or(0)) + 1).to_string())
}

fn save(report: &Report, out: &Path) -> Result<()> {
    let write = || -> Result<()> {
        fs::create_dir_all(out)?;
        fs::write(out.join("summary.md"), report.markdown())?;
        fs::write(out.join("report.json"), serde_json::to_string_pretty(report)? + "\n")?;
        let picture = out.join(PICTURE);
        match &report.history {
            Some(survey) => fs::write(picture, history::plot::svg(survey, report)?)?,
            // An earlier history's picture must not pass for this one's.
            None if report.task == Task::History && picture.exists() => fs::remove_file(picture)?,
            None => {}
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write the report in {}", out.display()))
}
