//! Where the crate under test, its thresholds file and the gate's own files are.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::MetadataCommand;

use crate::config::{self, Config};
use crate::schedule::Side;
use crate::suite::{self, Suite};
use crate::{git, snapshot};

/// A crate or workspace, held for one run.
#[derive(Debug)]
pub struct Project {
    directory: PathBuf,
    workspace: PathBuf,
    target: PathBuf,
    /// The gate's directory under `target`.
    pub home: PathBuf,
    _lock: File,
}

impl Project {
    /// Finds the crate at or above `start`, and keeps other runs out of its builds.
    pub fn open(start: &Path) -> Result<Self> {
        let start = start.canonicalize().with_context(|| format!("cannot open {}", start.display()))?;
        ensure!(start.is_dir(), "{} is not a directory", start.display());
        let directory = start.ancestors().find(|directory| directory.join("Cargo.toml").is_file());
        let directory =
            directory.with_context(|| format!("no Cargo.toml in or above {}", start.display()))?;
        let metadata = MetadataCommand::new().current_dir(directory).no_deps().exec()?;
        let home = metadata.target_directory.join("perf-gate");
        fs::create_dir_all(&home).with_context(|| format!("cannot create {home}"))?;
        let lock = File::create(home.join("lock")).with_context(|| format!("cannot write in {home}"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another run of the gate is using {home}");
        }
        Ok(Self {
            directory: directory.to_owned(),
            workspace: metadata.workspace_root.canonicalize()?,
            target: metadata.target_directory.canonicalize()?,
            home: home.canonicalize()?,
            _lock: lock,
        })
    }

    /// The thresholds file of the crate, or else of its workspace.
    pub fn config_file(&self) -> Option<PathBuf> {
        [&self.directory, &self.workspace]
            .map(|at| at.join(config::FILE_NAME))
            .into_iter()
            .find(|file| file.exists())
    }

    /// The full hash of a commit in the project's repository.
    pub fn commit(&self, name: &str) -> Result<String> {
        git::commit(&git::root(&self.directory)?, name)
    }

    /// Copies and builds the commit `base` or the working tree.
    pub fn build(&self, side: Side, base: &str, cargo_arguments: &[String]) -> Result<Suite> {
        let (root, home) = (git::root(&self.directory)?, self.side_home(side));
        let source = snapshot::refresh(&home, |staging| {
            match side {
                Side::Base => git::export(&root, base, staging)?,
                Side::Head => snapshot::copy_working_tree(&root, &self.target, staging)?,
            }
            // A library may ignore its lock file; both sides should still get the same dependencies.
            let lock = self.workspace.join("Cargo.lock");
            let copy =
                staging.join(lock.strip_prefix(&root).context("the workspace is outside the repository")?);
            if lock.exists() && !copy.exists() { snapshot::copy(&lock, &copy) } else { Ok(()) }
        })?;
        suite::build(&source.join(self.directory.strip_prefix(&root)?), &home.join("target"), cargo_arguments)
    }

    /// The base's version of a thresholds file, if it has a readable one. Call it after building the base.
    pub fn base_config(&self, file: &Path) -> Option<Config> {
        let (file, root) = (file.canonicalize().ok()?, git::root(&self.directory).ok()?);
        Config::read(&self.side_home(Side::Base).join(snapshot::SOURCE).join(file.strip_prefix(root).ok()?))
            .ok()
    }

    /// The names are equally long, so that embedded paths do not shift one side's memory layout.
    fn side_home(&self, side: Side) -> PathBuf {
        self.home.join(match side {
            Side::Base => "base",
            Side::Head => "head",
        })
    }
}
