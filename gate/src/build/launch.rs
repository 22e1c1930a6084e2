//! Starts a program just as cargo would: with its library path, `[env]` table, package variables and runner.
//!
//! Going through cargo for each of a thousand processes would be slow, and its rules are too many to copy. So
//! during a build, cargo is given the gate itself as its runner. That *recorder* runs nothing. It writes down
//! what cargo handed it, which the gate can then repeat.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::snapshot;

/// The first argument that makes the gate a recorder.
pub const RECORD_FLAG: &str = "--record-launch";
/// Tells the recorder where to write.
const RECORDS_VARIABLE: &str = "PERF_GATE_RECORDS";
const RECORDER: &str = "perf-gate-recorder";

/// How to start one program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub executable: PathBuf,
    /// The user's runner and its arguments, or nothing.
    runner: Vec<OsString>,
    directory: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Launch {
    pub fn command(&self) -> Command {
        let mut command =
            Command::new(self.runner.first().map_or(self.executable.as_os_str(), OsString::as_os_str));
        if let [_, runner_arguments @ ..] = &self.runner[..] {
            command.args(runner_arguments).arg(&self.executable);
        }
        command.current_dir(&self.directory).envs(self.variables.iter().cloned());
        command
    }

    /// The names of the variables that cargo sets.
    pub(super) fn variable_names(&self) -> impl Iterator<Item = String> {
        self.variables.iter().map(|(name, _)| name.to_string_lossy().into_owned())
    }
}

/// The recorder's whole job. Cargo wanted it to run `executable`.
pub fn record(executable: &Path) -> Result<()> {
    let records = env::var_os(RECORDS_VARIABLE).context("only the gate may start its recorder")?;
    let launch = Launch {
        executable: executable.to_owned(),
        runner: Vec::new(),
        directory: env::current_dir()?,
        variables: env::vars_os().collect(),
    };
    Ok(fs::write(record_file(records.as_ref(), executable), serde_json::to_vec(&launch)?)?)
}

fn record_file(records: &Path, executable: &Path) -> PathBuf {
    // Cargo puts a hash in each program's name, so no two are alike.
    records.join(executable.file_name().unwrap_or_default())
}

/// The launches of one `cargo bench`.
pub(super) struct Recording {
    records: TempDir,
    /// The variables that cargo started with. They may hold secrets, so they are not kept.
    inherited: BTreeMap<OsString, OsString>,
}

impl Recording {
    /// Makes `cargo` record the programs for the platform `triple`. The recorder is put in `tools`.
    pub fn attach(cargo: &mut Command, triple: &str, tools: &Path) -> Result<Self> {
        // Cargo splits a runner at spaces, which a path may have. So the recorder is found through PATH.
        let recorder = tools.join(RECORDER).with_extension(env::consts::EXE_EXTENSION);
        snapshot::remove(tools)?;
        snapshot::copy(&env::current_exe()?, &recorder)?;
        let path = env::var_os("PATH").unwrap_or_default();
        cargo.env("PATH", env::join_paths(env::split_paths(&path).chain([tools.to_owned()]))?);

        let platform = triple.to_uppercase().replace(['-', '.'], "_");
        cargo.env(format!("CARGO_TARGET_{platform}_RUNNER"), format!("{RECORDER} {RECORD_FLAG}"));
        let records = tempfile::tempdir().context("cannot make a temporary directory")?;
        cargo.env(RECORDS_VARIABLE, records.path());

        let mut inherited: BTreeMap<_, _> = env::vars_os().collect();
        let added = cargo.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
        inherited.extend(added);
        Ok(Self { records, inherited })
    }

    /// How cargo would have started `executable`, had the user's `runner` not been displaced.
    pub fn launch(&self, executable: &Path, runner: &[&OsStr]) -> Result<Launch> {
        let json = fs::read(record_file(self.records.path(), executable))
            .with_context(|| format!("cargo did not start {} through the gate", executable.display()))?;
        let mut launch: Launch = serde_json::from_slice(&json)?;
        launch.executable = executable.to_owned();
        launch.runner = runner.iter().map(OsString::from).collect();
        launch.variables.retain(|(name, value)| self.inherited.get(name) != Some(value));
        Ok(launch)
    }
}
