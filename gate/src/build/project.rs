//! Where the crate under test, its thresholds file and the gate's own files are.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::MetadataCommand;
// On Windows the standard one gives `\\?\` paths, which git and many build tools cannot use.
use dunce::canonicalize;

use super::snapshot;
use crate::config;
use crate::git::Repository;
use crate::lab::Revision;

const LOCK_FILE: &str = "Cargo.lock";

/// A crate or workspace, held for one run.
#[derive(Debug)]
pub struct Project {
    pub repository: Repository,
    /// The gate's directory, in cargo's target directory.
    pub home: PathBuf,
    /// The crate's directory, relative to the repository.
    pub(super) crate_path: PathBuf,
    /// The workspace's directory, relative to the repository.
    workspace_path: PathBuf,
    target: PathBuf,
    _claim: File,
}

impl Project {
    /// Finds the crate at or above `start`, and keeps other runs out of its builds.
    pub fn open(start: &Path) -> Result<Self> {
        let start = canonicalize(start).with_context(|| format!("cannot open {}", start.display()))?;
        ensure!(start.is_dir(), "{} is not a directory", start.display());
        let directory = start
            .ancestors()
            .find(|directory| directory.join("Cargo.toml").is_file())
            .with_context(|| format!("no Cargo.toml in or above {}", start.display()))?;
        let repository = Repository::around(directory)?;

        let metadata = MetadataCommand::new().current_dir(directory).no_deps().exec()?;
        let workspace = canonicalize(&metadata.workspace_root)?;
        let workspace_path =
            workspace.strip_prefix(&repository.root).context("the workspace is outside the repository")?;

        let home = metadata.target_directory.join("perf-gate");
        fs::create_dir_all(&home).with_context(|| format!("cannot create {home}"))?;
        let claim = File::create(home.join("lock")).with_context(|| format!("cannot write in {home}"))?;
        if let Err(TryLockError::WouldBlock) = claim.try_lock() {
            bail!("another run of the gate is using {home}");
        }
        Ok(Self {
            home: canonicalize(&home)?,
            crate_path: directory.strip_prefix(&repository.root)?.to_owned(),
            workspace_path: workspace_path.to_owned(),
            target: canonicalize(&metadata.target_directory)?,
            repository,
            _claim: claim,
        })
    }

    /// The thresholds file of the crate, or else of its workspace.
    pub fn config_file(&self) -> Option<PathBuf> {
        let file_in = |directory| self.repository.root.join(directory).join(config::FILE_NAME);
        [&self.crate_path, &self.workspace_path].into_iter().map(file_in).find(|file| file.exists())
    }

    /// A file's path within the repository, if it is in there.
    pub(super) fn relative(&self, file: &Path) -> Option<PathBuf> {
        let file = canonicalize(file).ok()?;
        Some(file.strip_prefix(&self.repository.root).ok()?.to_owned())
    }

    /// Copies a revision's files to a scratch directory, and returns that.
    pub(super) fn copy(&self, revision: &Revision) -> Result<PathBuf> {
        let copy = self.home.join("copy");
        snapshot::remove(&copy)?;
        fs::create_dir_all(&copy)?;
        match &revision.commit {
            Some(hash) => {
                self.repository.export(hash, &copy)?;
                self.warn_of_inherited_settings(revision, &copy);
            }
            None => self.copy_working_tree(&copy)?,
        }
        self.supply_lock_file(&copy)?;
        Ok(copy)
    }

    fn copy_working_tree(&self, copy: &Path) -> Result<()> {
        for file in self.repository.working_files()? {
            if !file.starts_with(&self.target) {
                snapshot::copy(&file, &copy.join(file.strip_prefix(&self.repository.root)?))?;
            }
        }
        Ok(())
    }

    /// A library may commit no lock file, but its revisions should still get the same dependencies.
    fn supply_lock_file(&self, copy: &Path) -> Result<()> {
        let wanted = self.lock_file_in(copy);
        let offers = [self.lock_file_in(&self.repository.root), self.home.join(LOCK_FILE)];
        match offers.iter().find(|offer| offer.exists()) {
            Some(offer) if !wanted.exists() => snapshot::copy(offer, &wanted),
            _ => Ok(()),
        }
    }

    /// Keeps the first lock file that a build leaves, for a project whose working tree has none.
    pub(super) fn remember_lock_file(&self, source: &Path) -> Result<()> {
        let made = self.lock_file_in(source);
        let remembered = self.home.join(LOCK_FILE);
        if made.exists() && !remembered.exists() { snapshot::copy(&made, &remembered) } else { Ok(()) }
    }

    fn lock_file_in(&self, root: &Path) -> PathBuf {
        root.join(&self.workspace_path).join(LOCK_FILE)
    }

    /// Cargo reads the settings of every directory above a build, and the working tree may be one of those.
    fn warn_of_inherited_settings(&self, revision: &Revision, copy: &Path) {
        for file in cargo_config2::Walk::with_cargo_home(&self.home, None) {
            if let Ok(path) = file.strip_prefix(&self.repository.root)
                && fs::read(&file).ok() != fs::read(copy.join(path)).ok()
            {
                eprintln!(
                    "perf-gate: warning: {revision} is built with the working tree's {} as well as its own. \
                     To gate a change to that file, set CARGO_TARGET_DIR outside the repository.",
                    path.display()
                );
            }
        }
    }
}
