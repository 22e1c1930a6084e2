//! Drives a criterion program of any version from 0.3.3 on, through its command line.
//!
//! Criterion knows a benchmark by two strings. Filters match its *id*. Listings show its *title*, which is the
//! id cut to 100 bytes and "...", and then " #2" or the like if an earlier benchmark has that title.

mod results;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use results::Saved;
use tempfile::TempDir;
use wait_timeout::ChildExt;

use crate::build::launch::Launch;
use crate::lab::Timing;

/// In the help text of every version.
const SIGNATURE: &str = "is a Criterion.rs benchmark";
/// Where to write results. Versions before 0.3.3 lack it.
const HOME_VARIABLE: &str = "CRITERION_HOME";
/// What follows a title in a listing: from 0.5 on, and before.
const LIST_SUFFIXES: [&str; 2] = [": benchmark", ": bench"];
/// A title that was cut keeps 100 bytes, less a part of a character.
const SHORTEST_CUT: usize = 97;

/// Ends a hung benchmark; far beyond any that is worth gating.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Times vary more between processes than within one, so many short runs beat a few long ones.
const SHORT_TIMES: [&str; 2] = ["--warm-up-time=0.01", "--measurement-time=0.05"];
/// The shortest that 0.3 accepts.
const WHOLE_SECONDS: [&str; 2] = ["--warm-up-time=1", "--measurement-time=1"];
const LEAST_ANALYSIS: [&str; 3] = ["--sample-size=10", "--nresamples=10", "--noplot"];

/// A bench target that uses criterion.
#[derive(Clone, Debug)]
pub struct Harness {
    launch: Launch,
    times: [&'static str; 2],
}

/// One of a harness's benchmarks.
#[derive(Debug)]
pub struct Benchmark {
    harness: Harness,
    id: String,
    title: String,
}

impl Benchmark {
    /// The whole id. Where several benchmarks have it, the later ones are numbered as in criterion's titles.
    pub fn name(&self) -> String {
        let is_numbered_twin = self.title != self.id && without_number(&self.title) == self.id;
        if is_numbered_twin { self.title.clone() } else { self.id.clone() }
    }

    /// Runs it in a new process.
    pub fn time(&self) -> Result<Timing> {
        // `--exact` came only with 0.5.
        let results = self.harness.measure(&format!("^{}$", regex_lite::escape(&self.id)))?;
        let result = results.iter().find(|result| result.title == self.title);
        result.context("criterion left no result")?.timing()
    }
}

impl Harness {
    /// `None` if the program has another harness.
    pub fn detect(launch: Launch) -> Result<Option<Self>> {
        // It looks in the file, since another harness might answer any flag by running all its benchmarks.
        let path = &launch.executable;
        let program = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let contains = |text: &str| memmem::find(&program, text.as_bytes()).is_some();
        match (contains(SIGNATURE), contains(HOME_VARIABLE)) {
            (false, false) => return Ok(None),
            (true, false) => bail!("its criterion is older than 0.3.3, the first that the gate can drive"),
            (false, true) => {
                bail!("it ignores criterion's command line; call `configure_from_args` in its main")
            }
            (true, true) => {}
        }
        // Fractions of a second came with 0.4, as did this flag. Version 0.5 refuses to print its help.
        let is_before_0_4 = printed(&launch, "--help").is_ok_and(|help| !help.contains("--quick"));
        Ok(Some(Self { launch, times: if is_before_0_4 { WHOLE_SECONDS } else { SHORT_TIMES } }))
    }

    /// Its benchmarks.
    pub fn list(&self) -> Result<Vec<Benchmark>> {
        let listing = printed(&self.launch, "--list")?;
        let titles: Vec<&str> = listing.lines().filter_map(title_in).collect();

        let mut benchmarks = Vec::new();
        let mut unclear = BTreeSet::new();
        for &title in &BTreeSet::from_iter(titles.clone()) {
            match filter_for_unclear(title, &titles) {
                Some(filter) => _ = unclear.insert(filter),
                None => benchmarks.push(self.benchmark(title, title)),
            }
        }
        // Only a result tells a benchmark's id.
        for filter in unclear {
            let results = self.measure(&filter)?;
            benchmarks.extend(results.iter().map(|result| self.benchmark(&result.id, &result.title)));
        }
        benchmarks.sort_by_key(Benchmark::name);
        benchmarks.dedup_by_key(|benchmark| benchmark.name());

        if benchmarks.len() < titles.len() {
            eprintln!(
                "perf-gate: warning: {} of the benchmarks in {} cannot be timed, as a later criterion_group \
                 overwrites their results; give them distinct ids",
                titles.len() - benchmarks.len(),
                self.launch.executable.display()
            );
        }
        Ok(benchmarks)
    }

    fn benchmark(&self, id: &str, title: &str) -> Benchmark {
        Benchmark { harness: self.clone(), id: id.to_owned(), title: title.to_owned() }
    }

    /// Briefly runs the benchmarks whose ids match `filter`.
    fn measure(&self, filter: &str) -> Result<Vec<Saved>> {
        let scratch = run(&self.launch, &[&self.times[..], &LEAST_ANALYSIS, &[filter]].concat())?;
        results::read_all(scratch.path())
    }
}

fn title_in(line: &str) -> Option<&str> {
    LIST_SUFFIXES.iter().find_map(|suffix| line.strip_suffix(suffix))
}

/// If `title` may differ from its id, a filter that matches any id that it can stand for.
fn filter_for_unclear(title: &str, titles: &[&str]) -> Option<String> {
    let bare = without_number(title);
    if let Some(start) = bare.strip_suffix("...").filter(|start| start.len() >= SHORTEST_CUT) {
        return Some(format!("^{}", regex_lite::escape(start)));
    }
    let may_be_twin = bare != title && titles.contains(&bare);
    may_be_twin.then(|| format!("^{}( #[0-9]+)?$", regex_lite::escape(bare)))
}

fn without_number(title: &str) -> &str {
    match title.rsplit_once(" #") {
        Some((bare, number)) if number.parse::<u32>().is_ok() => bare,
        _ => title,
    }
}

/// What the program prints in answer to `flag`.
fn printed(launch: &Launch, flag: &str) -> Result<String> {
    let scratch = run(launch, &[flag])?;
    Ok(String::from_utf8_lossy(&fs::read(scratch.path().join("stdout"))?).into_owned())
}

/// Returns a new directory with the run's output and results: no earlier result can be in it.
fn run(launch: &Launch, arguments: &[&str]) -> Result<TempDir> {
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let errors = scratch.path().join("stderr");
    let mut command = launch.command();
    command
        .arg("--bench")
        .args(arguments)
        .env(HOME_VARIABLE, scratch.path().join("criterion"))
        .stdin(Stdio::null())
        .stdout(File::create(scratch.path().join("stdout"))?)
        .stderr(File::create(&errors)?);
    let mut child =
        command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let Some(status) = child.wait_timeout(TIMEOUT)? else {
        child.kill()?;
        child.wait()?;
        bail!("it was still running after {} s", TIMEOUT.as_secs());
    };
    ensure!(status.success(), "{status}: {}", String::from_utf8_lossy(&fs::read(errors)?).trim());
    Ok(scratch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_listings_are_read() {
        assert_eq!(title_in("a/b: bench"), Some("a/b"));
        assert_eq!(title_in("a: bench: benchmark"), Some("a: bench"));
        assert_eq!(title_in("Gnuplot not found"), None);
    }

    #[test]
    fn only_cut_or_numbered_titles_are_unclear() {
        let start = "x".repeat(100);
        for title in [format!("{start}..."), format!("{start}... #2")] {
            assert_eq!(filter_for_unclear(&title, &[]), Some(format!("^{start}")));
        }
        assert_eq!(filter_for_unclear("a.b #2", &["a.b"]).unwrap(), r"^a\.b( #[0-9]+)?$");
        for title in ["a.b", "and so on...", "issue #2"] {
            assert_eq!(filter_for_unclear(title, &["a.b"]), None);
        }
    }
}
