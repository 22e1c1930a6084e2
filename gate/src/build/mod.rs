//! The real [`Lab`]: it copies a revision, builds it with cargo, keeps the result and runs it.

mod cargo;
pub mod launch;
mod project;
mod snapshot;
mod store;
mod suite;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use project::Project;
use store::Store;
use suite::Suite;

use crate::config::Config;
use crate::lab::{Amount, Contents, Lab, Revision, Timing};

/// Builds and times the revisions of one project.
#[derive(Debug)]
pub struct CargoLab<'a> {
    project: &'a Project,
    store: Store,
    cargo_arguments: Vec<String>,
    /// The thresholds file, relative to the repository, if it is in there.
    config_file: Option<PathBuf>,
    built: HashMap<Revision, Built>,
    /// The amounts of work that each benchmark has declared so far.
    amounts: HashMap<String, Vec<Amount>>,
}

#[derive(Debug)]
struct Built {
    /// Its name in the store.
    key: String,
    suite: Suite,
    contents: Contents,
}

impl<'a> CargoLab<'a> {
    /// `cargo_arguments` go to every `cargo bench`.
    pub fn new(
        project: &'a Project,
        cargo_arguments: Vec<String>,
        config_file: Option<&Path>,
    ) -> Result<Self> {
        cargo::check_arguments(&cargo_arguments)?;
        Ok(Self {
            project,
            store: Store::open(&project.home)?,
            cargo_arguments,
            config_file: config_file.and_then(|file| project.relative(file)),
            built: HashMap::new(),
            amounts: HashMap::new(),
        })
    }

    fn build_anew(&mut self, revision: &Revision) -> Result<Built> {
        let copy = self.project.copy(revision)?;
        let crate_in_copy = copy.join(&self.project.crate_path);
        ensure!(crate_in_copy.join("Cargo.toml").is_file(), "it does not have this crate's Cargo.toml");
        let digest = snapshot::digest(&copy)?;
        let key = cargo::key(digest, &crate_in_copy, &self.store.source(), &self.cargo_arguments)?;

        let record = match self.store.find(&key)?.filter(cargo::Record::still_holds) {
            Some(record) => {
                eprintln!("perf-gate: reusing the build of {revision}");
                record
            }
            None => {
                eprintln!("perf-gate: building {revision}");
                self.compile(&copy, &key)?
            }
        };
        snapshot::remove(&copy)?;

        self.store.stage(&key)?;
        let suite = suite::list(record.programs)?;
        let contents = Contents { benchmarks: suite.keys().cloned().collect(), config: self.staged_config() };
        Ok(Built { key, suite, contents })
    }

    /// Builds the source in `copy`, and keeps the result as `key`.
    fn compile(&mut self, copy: &Path, key: &str) -> Result<cargo::Record> {
        self.store.stage_workshop()?;
        let source = self.store.source();
        snapshot::replace(&source, copy)?;
        let job = cargo::Job {
            source: &source,
            directory: &source.join(&self.project.crate_path),
            target: &self.store.target(),
            tools: &self.project.home.join("bin"),
            arguments: &self.cargo_arguments,
        };
        let built = job.run()?;
        self.project.remember_lock_file(&source)?;
        self.store.keep(key, &built.record, &built.needed_files)?;
        Ok(built.record)
    }

    /// The gate cannot tell a changed input from a corrected declaration, so it leaves that to the user.
    fn warn_of_new_amount(&mut self, benchmark: &str, amount: Amount) {
        let seen = self.amounts.entry(benchmark.to_owned()).or_default();
        if seen.contains(&amount) {
            return;
        }
        if let Some(first) = seen.first() {
            eprintln!(
                "perf-gate: warning: {benchmark:?} declares {} {} in one revision and {} {} in another, \
                 but its verdict compares whole iterations",
                first.count, first.unit, amount.count, amount.unit
            );
        }
        seen.push(amount);
    }

    /// An old revision may have no thresholds file, or one that no longer parses.
    fn staged_config(&self) -> Config {
        let file = self.config_file.as_ref().map(|file| self.store.source().join(file));
        file.and_then(|file| Config::read(&file).ok()).unwrap_or_default()
    }
}

impl Lab for CargoLab<'_> {
    fn build(&mut self, revision: &Revision) -> Result<Contents> {
        if !self.built.contains_key(revision) {
            let built = self.build_anew(revision).with_context(|| format!("cannot build {revision}"))?;
            self.built.insert(revision.clone(), built);
        }
        Ok(self.built[revision].contents.clone())
    }

    fn time(&mut self, revision: &Revision, benchmark: &str) -> Result<Timing> {
        let built = &self.built[revision];
        self.store.stage(&built.key)?;
        let timing = built.suite[benchmark].time().with_context(|| format!("in {revision}"))?;
        self.warn_of_new_amount(benchmark, timing.amount);
        Ok(timing)
    }
}
