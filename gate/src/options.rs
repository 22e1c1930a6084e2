//! The gate's command line.

use std::env;
use std::path::PathBuf;

use cargo_perf_gate::report::Task;
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Parser};
use regex_lite::Regex;

const SUBCOMMAND: &str = "perf-gate";

/// Fails when the working tree's criterion benchmarks are slower than a base commit's.
#[derive(Parser)]
#[command(name = "cargo-perf-gate", bin_name = "cargo perf-gate", version)]
#[command(group = ArgGroup::new("task").required(true).args(["base_ref", "history", "bisect"]))]
#[command(after_help = "Exit status: 0 pass, 1 regression, 2 could not measure, 3 too noisy to tell.")]
pub struct Options {
    /// The commit, branch or tag to compare with
    base_ref: Option<String>,
    /// Time the commits from A to B (or HEAD) against each other, find steps and drifts, and draw them
    #[arg(long, value_name = "A..B", value_parser = check_range)]
    history: Option<String>,
    /// Find the commit since GOOD that made the working tree slower
    #[arg(long, value_name = "GOOD")]
    bisect: Option<String>,
    /// The most commits that --history builds; of a longer range it takes them evenly
    #[arg(long, value_name = "N", default_value_t = 21, conflicts_with_all = ["base_ref", "bisect"])]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    pub max_commits: usize,
    /// Gate the benchmarks that match, in place of the default set ('.' for all)
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub filter: Option<Regex>,
    /// Gate the benchmark of exactly this name; may be repeated
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    pub only: Vec<String>,
    /// The directory of the crate or workspace to gate [default: the current one]
    #[arg(long = "crate", value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// The workspace member to gate [default: those that `cargo bench` runs]
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,
    /// The thresholds file [default: perf-gate.toml in the crate or its workspace]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to write the results [default: perf-gate in the target directory]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The most time to spend on undecided benchmarks, after the first six pairs of each
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pub patience: u64,
    /// How a script started the gate, for the command that it prints
    #[arg(long, hide = true, env = "PERF_GATE_COMMAND")]
    command: Option<String>,
    /// Passed to every `cargo bench`, such as --features or --bench
    #[arg(last = true)]
    cargo_arguments: Vec<String>,
}

fn check_range(range: &str) -> Result<String, &'static str> {
    match range.split_once("..") {
        Some((from, to)) if !from.is_empty() && !to.starts_with('.') => Ok(range.to_owned()),
        _ => Err("expected a range such as v1.0..main or HEAD~10.."),
    }
}

impl Options {
    /// Cargo puts a subcommand's name before its arguments.
    pub fn from_command_line() -> Self {
        let mut words: Vec<_> = env::args_os().collect();
        // A script does not, so there the word is the name of a branch.
        let is_from_script = env::var_os("PERF_GATE_COMMAND").is_some();
        if !is_from_script && words.get(1).is_some_and(|word| word == SUBCOMMAND) {
            words.remove(1);
        }
        Self::parse_from(words)
    }

    /// What to do, and the commit or range to do it with.
    pub fn task(&self) -> (Task, &str) {
        match (&self.history, &self.bisect) {
            (Some(range), _) => (Task::History, range),
            (_, Some(good)) => (Task::Bisect, good),
            _ => (Task::Compare, self.base_ref.as_deref().expect("clap requires one of the three")),
        }
    }

    pub fn for_cargo(&self) -> Vec<String> {
        let package = self.package.iter().map(|name| format!("--package={name}"));
        package.chain(self.cargo_arguments.iter().cloned()).collect()
    }

    /// This run's command up to its choice of benchmarks. `base` is in hashes, because a branch moves.
    pub fn start_of_command(&self, base: &str) -> Vec<String> {
        let mut words = match &self.command {
            Some(script) => vec![script.clone()],
            None => vec!["cargo".to_owned(), SUBCOMMAND.to_owned()],
        };
        match self.task().0 {
            Task::Compare => {}
            Task::Bisect => words.push("--bisect".to_owned()),
            Task::History => words.extend([
                "--max-commits".to_owned(),
                self.max_commits.to_string(),
                "--history".to_owned(),
            ]),
        }
        words.push(base.to_owned());
        for (flag, path) in [("--crate", &self.directory), ("--config", &self.config)] {
            if let Some(path) = path {
                words.extend([flag.to_owned(), path.display().to_string()]);
            }
        }
        words
    }

    /// This run's command after its choice of benchmarks.
    pub fn end_of_command(&self) -> Vec<String> {
        let mut words = self.for_cargo();
        if !words.is_empty() {
            words.insert(0, "--".to_owned());
        }
        words
    }
}
