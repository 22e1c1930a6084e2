//! A lab whose revisions and times are made up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use cargo_perf_gate::compare::Gate;
use cargo_perf_gate::config::Config;
use cargo_perf_gate::lab::{Amount, Contents, Lab, Revision, Timing};
use cargo_perf_gate::plan::Plan;

/// The one benchmark of [`MadeUp::with_steps`].
pub const KERNEL: &str = "kernel";

#[derive(Clone, Default)]
pub struct Commit {
    /// A benchmark without a time crashes.
    pub times: BTreeMap<String, Option<f64>>,
    pub config: Config,
}

#[derive(Default)]
pub struct MadeUp {
    /// `None` does not build.
    pub commits: Vec<Option<Commit>>,
    /// Each time is off by up to this share.
    pub noise: f64,
    pub built: BTreeSet<usize>,
    pub processes: u32,
}

impl MadeUp {
    /// A first commit, and then one that takes each of these percentages longer than the one before.
    pub fn with_steps(percentages: &[f64]) -> Self {
        let mut time = 1000.0;
        let mut commits = Vec::new();
        for percent in [&0.0].into_iter().chain(percentages) {
            time *= 1.0 + percent / 100.0;
            commits
                .push(Some(Commit { times: [(KERNEL.to_owned(), Some(time))].into(), ..Commit::default() }));
        }
        Self { commits, noise: 0.004, ..Self::default() }
    }

    pub fn commit(&mut self, place: usize) -> &mut Commit {
        self.commits[place].as_mut().unwrap()
    }

    pub fn line(&self) -> Vec<Revision> {
        (0..self.commits.len()).map(revision).collect()
    }

    pub fn gate(&mut self, config: &str) -> Gate<'_> {
        let plan = Plan { config: Config::parse(config.as_bytes()).unwrap(), ..Plan::default() };
        Gate { lab: self, plan, patience: Duration::MAX }
    }
}

/// Its hash is its place.
pub fn revision(place: usize) -> Revision {
    Revision { commit: Some(place.to_string()), subject: format!("commit {place}") }
}

pub fn place(revision: &Revision) -> usize {
    revision.commit.as_ref().unwrap().parse().unwrap()
}

impl Lab for MadeUp {
    fn build(&mut self, revision: &Revision) -> Result<Contents> {
        self.built.insert(place(revision));
        let commit = self.commits[place(revision)].as_ref().context("it does not compile")?;
        Ok(Contents { benchmarks: commit.times.keys().cloned().collect(), config: commit.config.clone() })
    }

    fn time(&mut self, revision: &Revision, benchmark: &str) -> Result<Timing> {
        assert!(self.built.contains(&place(revision)));
        self.processes += 1;
        let scatter = f64::from(self.processes).powi(2).sin();
        let time = self.commit(place(revision)).times[benchmark].context("it panicked")?;
        Ok(Timing { nanoseconds: time * (1.0 + self.noise * scatter), amount: Amount::default() })
    }
}
