//! Runs a criterion program and reads what it measured.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use wait_timeout::ChildExt;
use walkdir::WalkDir;

const HOME_VARIABLE: &str = "CRITERION_HOME";

/// Ends a hung benchmark; far beyond any that is worth gating.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Times vary more between processes than within one, so many short runs beat a few long ones.
const SHORT_RUN: [&str; 5] =
    ["--warm-up-time=0.01", "--measurement-time=0.05", "--sample-size=10", "--nresamples=10", "--noplot"];

/// A built bench target.
#[derive(Clone, Debug)]
pub struct Executable {
    pub path: PathBuf,
    /// Its package's directory, where cargo would run it.
    pub package: PathBuf,
}

impl Executable {
    /// Looks in the file, since another harness might answer any flag by running all its benchmarks.
    pub fn is_criterion(&self) -> Result<bool> {
        let program = fs::read(&self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok(memchr::memmem::find(&program, HOME_VARIABLE.as_bytes()).is_some())
    }

    /// Its benchmark ids.
    pub fn list(&self) -> Result<Vec<String>> {
        let scratch =
            self.run(&["--list"]).with_context(|| format!("cannot list {}", self.path.display()))?;
        let listing = fs::read(scratch.path().join("stdout"))?;
        let listing = String::from_utf8_lossy(&listing);
        Ok(listing.lines().filter_map(|line| line.strip_suffix(": benchmark")).map(String::from).collect())
    }

    /// Runs one benchmark in a new process and returns its nanoseconds an iteration.
    pub fn time(&self, id: &str) -> Result<f64> {
        let scratch = self.run(&[&SHORT_RUN[..], &["--exact", "--", id]].concat())?;
        read_time(scratch.path())
    }

    /// Returns a new directory with the run's output and results: no earlier result can be in it.
    fn run(&self, arguments: &[&str]) -> Result<tempfile::TempDir> {
        let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
        let errors = scratch.path().join("stderr");
        let mut child = Command::new(&self.path)
            .arg("--bench")
            .args(arguments)
            .current_dir(&self.package)
            .env("CARGO_MANIFEST_DIR", &self.package)
            .env(HOME_VARIABLE, scratch.path().join("criterion"))
            .stdin(Stdio::null())
            .stdout(File::create(scratch.path().join("stdout"))?)
            .stderr(File::create(&errors)?)
            .spawn()
            .with_context(|| format!("cannot start {}", self.path.display()))?;
        let Some(status) = child.wait_timeout(TIMEOUT)? else {
            child.kill()?;
            child.wait()?;
            bail!("it was still running after {} s", TIMEOUT.as_secs());
        };
        ensure!(status.success(), "{status}: {}", String::from_utf8_lossy(&fs::read(errors)?).trim());
        Ok(scratch)
    }
}

/// Criterion's `sample.json`.
#[derive(Deserialize)]
struct Samples {
    iters: Vec<f64>,
    times: Vec<f64>,
}

/// The time in the one result under `directory`.
fn read_time(directory: &Path) -> Result<f64> {
    let files = WalkDir::new(directory).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let results: Vec<_> = files.filter(|path| path.ends_with("new/sample.json")).collect();
    let [result] = &results[..] else { bail!("criterion left {} results, not one", results.len()) };
    let samples: Samples =
        serde_json::from_slice(&fs::read(result)?).context("cannot parse criterion's samples")?;
    let mut times: Vec<f64> =
        samples.times.iter().zip(&samples.iters).map(|(time, iters)| time / iters).collect();
    ensure!(
        !times.is_empty() && times.iter().all(|time| time.is_finite() && *time > 0.0),
        "criterion's samples hold no usable time"
    );
    times.sort_by(f64::total_cmp);
    // Other work only ever adds time, so a fast sample says most about the code. The very fastest may
    // be one lucky iteration.
    Ok(times[times.len() / 10])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time_of(samples: &str) -> Result<f64> {
        let home = tempfile::tempdir()?;
        fs::create_dir_all(home.path().join("a/new"))?;
        fs::write(home.path().join("a/new/sample.json"), samples)?;
        read_time(home.path())
    }

    #[test]
    fn disturbed_samples_do_not_count() {
        let samples = r#"{"iters": [1,2,3,4,5,6,7,8,9,10], "times": [9,20,30,400,500,600,700,80,900,1000]}"#;
        assert_eq!(time_of(samples).unwrap(), 10.0);
    }

    #[test]
    fn missing_or_unusable_results_are_errors() {
        assert!(read_time(tempfile::tempdir().unwrap().path()).is_err());
        for samples in ["{", r#"{"iters": [], "times": []}"#, r#"{"iters": [0], "times": [1]}"#] {
            assert!(time_of(samples).is_err(), "{samples}");
        }
    }
}
