//! Keeps builds, and puts one at a time on the *stage*: the one place where all are built and run.
//!
//! A program has the paths of its build compiled in, and may use them to find its data, a library or another
//! program. So it must run where it was built. Yet all revisions should be built in one place, to share their
//! compiled dependencies. The store meets both needs by moving directories, which is quick and atomic:
//!
//! - The *workshop* has cargo's whole cache, and is on the stage during a build.
//! - A *kept build* has only a revision's source and the files that it needs to run.
//!
//! Each holds its own name in a file, so a run that was killed leaves nothing that the next cannot put away.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::cargo::Record;
use super::snapshot;

/// Cargo's search for a workspace stops at a directory of this name, as it must for `cargo package`. Under any
/// other, a revision without `[workspace]` would be taken for a stray member of the working tree's.
const STAGE: &str = "target/package";
const WORKSHOP: &str = "workshop";
/// Within the workshop or a kept build.
const NAME_FILE: &str = "name";
const RECORD_FILE: &str = "build.json";
const SOURCE: &str = "source";
const TARGET: &str = "target";

/// The room for builds that the current run does not use.
const SPARE_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub struct Store {
    stage: PathBuf,
    /// Where directories wait while they are off the stage.
    shelf: PathBuf,
    /// The name of the one on the stage.
    staged: Option<String>,
    in_use: HashSet<String>,
}

impl Store {
    pub fn open(home: &Path) -> Result<Self> {
        let stage = home.join(STAGE);
        let shelf = home.join("builds");
        fs::create_dir_all(&shelf)?;
        fs::create_dir_all(stage.parent().unwrap_or(home))?;
        let staged = fs::read_to_string(stage.join(NAME_FILE)).ok().filter(|name| !name.is_empty());
        let mut store = Self { stage, shelf, staged, in_use: HashSet::from([WORKSHOP.to_owned()]) };
        store.clear_stage()?;
        Ok(store)
    }

    /// The repository's copy, on the stage.
    pub fn source(&self) -> PathBuf {
        self.stage.join(SOURCE)
    }

    /// Cargo's target directory, on the stage.
    pub fn target(&self) -> PathBuf {
        self.stage.join(TARGET)
    }

    /// The record of the build `key`, if that is kept. From now on this run will not drop it.
    pub fn find(&mut self, key: &str) -> Result<Option<Record>> {
        self.clear_stage()?;
        self.in_use.insert(key.to_owned());
        let path = self.shelf.join(key).join(RECORD_FILE);
        let Ok(json) = fs::read(&path) else { return Ok(None) };
        // The record's date says when the build was last used.
        File::options().write(true).open(path)?.set_modified(SystemTime::now())?;
        Ok(serde_json::from_slice(&json).ok())
    }

    /// Puts a kept build on the stage.
    pub fn stage(&mut self, key: &str) -> Result<()> {
        if self.staged.as_deref() != Some(key) {
            self.clear_stage()?;
            rename(&self.shelf.join(key), &self.stage)?;
            self.staged = Some(key.to_owned());
        }
        Ok(())
    }

    pub fn stage_workshop(&mut self) -> Result<()> {
        self.clear_stage()?;
        let workshop = self.shelf.join(WORKSHOP);
        fs::create_dir_all(&workshop)?;
        fs::write(workshop.join(NAME_FILE), WORKSHOP)?;
        self.stage(WORKSHOP)
    }

    /// Keeps what the workshop has just built: its source, and `needed_files` of its target directory.
    pub fn keep(&self, key: &str, record: &Record, needed_files: &[PathBuf]) -> Result<()> {
        // It takes its name only once it is whole.
        let partial = self.shelf.join("partial");
        snapshot::remove(&partial)?;
        // Cargo promises benchmarks this directory, as CARGO_TARGET_TMPDIR.
        fs::create_dir_all(partial.join(TARGET).join("tmp"))?;
        for file in snapshot::files(&self.source())? {
            snapshot::copy(&self.source().join(&file), &partial.join(SOURCE).join(&file))?;
        }
        for file in needed_files {
            snapshot::copy(file, &partial.join(file.strip_prefix(&self.stage)?))?;
        }
        fs::write(partial.join(NAME_FILE), key)?;
        fs::write(partial.join(RECORD_FILE), serde_json::to_vec(record)?)?;

        self.discard(key)?;
        rename(&partial, &self.shelf.join(key))?;
        self.trim(SPARE_BYTES)
    }

    fn clear_stage(&mut self) -> Result<()> {
        match self.staged.take() {
            Some(name) => {
                self.discard(&name)?;
                rename(&self.stage, &self.shelf.join(name))
            }
            None => snapshot::remove(&self.stage),
        }
    }

    /// Drops the builds that were used longest ago, until those that this run does not use fit in `room`.
    fn trim(&self, room: u64) -> Result<()> {
        let mut spare = Vec::new();
        for entry in fs::read_dir(&self.shelf)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.path().is_dir() && !self.in_use.contains(&name) {
                spare.push(name);
            }
        }
        let last_used =
            |key: &String| self.shelf.join(key).join(RECORD_FILE).metadata().ok()?.modified().ok();
        spare.sort_by_cached_key(last_used);

        let mut bytes = 0;
        for key in spare.iter().rev() {
            bytes += size(&self.shelf.join(key));
            if bytes > room {
                self.discard(key)?;
            }
        }
        Ok(())
    }

    fn discard(&self, key: &str) -> Result<()> {
        let build = self.shelf.join(key);
        // The record goes first, so that half a build is never found. There may be none.
        let _ = fs::remove_file(build.join(RECORD_FILE));
        snapshot::remove(&build)
    }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

fn size(directory: &Path) -> u64 {
    let entries = WalkDir::new(directory).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Keeps a build whose one source file holds its key.
    fn keep(store: &mut Store, key: &str) {
        assert!(store.find(key).unwrap().is_none());
        store.stage_workshop().unwrap();
        fs::create_dir_all(store.source()).unwrap();
        fs::write(store.source().join("file"), key).unwrap();
        store.keep(key, &Record::default(), &[]).unwrap();
    }

    #[test]
    fn a_build_left_on_the_stage_is_put_away_by_the_next_run() {
        let home = tempfile::tempdir().unwrap();
        let mut killed = Store::open(home.path()).unwrap();
        keep(&mut killed, "a");
        keep(&mut killed, "b");
        killed.stage("a").unwrap();

        let mut store = Store::open(home.path()).unwrap();
        for key in ["b", "a"] {
            assert!(store.find(key).unwrap().is_some());
            store.stage(key).unwrap();
            assert_eq!(fs::read_to_string(store.source().join("file")).unwrap(), key);
        }
    }

    #[test]
    fn the_oldest_builds_go_first_but_never_those_in_use() {
        let home = tempfile::tempdir().unwrap();
        let mut earlier = Store::open(home.path()).unwrap();
        for (day, key) in (0..).zip(["a", "b", "c"]) {
            keep(&mut earlier, key);
            let record = File::options().write(true).open(earlier.shelf.join(key).join(RECORD_FILE)).unwrap();
            record.set_modified(SystemTime::UNIX_EPOCH + Duration::from_hours(24 * day)).unwrap();
        }

        let mut store = Store::open(home.path()).unwrap();
        store.find("a").unwrap();
        store.trim(size(&store.shelf.join("c"))).unwrap();
        let is_kept = ["a", "b", "c", WORKSHOP].map(|name| store.shelf.join(name).exists());
        assert_eq!(is_kept, [true, false, true, true]);
    }
}
