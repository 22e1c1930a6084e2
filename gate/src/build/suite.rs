//! Lists a build's benchmarks, and gives each a name of its own.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::cargo::Program;
use crate::criterion::{Benchmark, Harness};

/// A build's benchmarks by name: the id, or `TARGET::ID` where several programs share an id.
pub type Suite = BTreeMap<String, Benchmark>;

/// Asks each program what it has. The build must be on the stage.
pub fn list(programs: Vec<Program>) -> Result<Suite> {
    let mut found = Vec::new();
    for Program { target, launch } in programs {
        let cannot_list =
            || format!("cannot list the benchmarks of {target} (`-- --bench NAME` picks other targets)");
        let Some(harness) = Harness::detect(launch).with_context(cannot_list)? else {
            eprintln!("perf-gate: skipping {target}, which does not use criterion");
            continue;
        };
        let benchmarks = harness.list().with_context(cannot_list)?;
        if benchmarks.is_empty() {
            eprintln!("perf-gate: warning: {target} uses criterion, but lists no benchmark");
        }
        found.extend(benchmarks.into_iter().map(|benchmark| (target.clone(), benchmark)));
    }
    by_name(found)
}

fn by_name(found: Vec<(String, Benchmark)>) -> Result<Suite> {
    let mut uses = BTreeMap::<String, usize>::new();
    for (_, benchmark) in &found {
        *uses.entry(benchmark.name()).or_default() += 1;
    }
    let mut suite = Suite::new();
    for (target, benchmark) in found {
        let mut name = benchmark.name();
        if uses[&name] > 1 {
            name = format!("{target}::{name}");
        }
        ensure!(
            !suite.contains_key(&name),
            "two benchmarks are named {name:?}; rename one, or pass --package"
        );
        suite.insert(name, benchmark);
    }
    Ok(suite)
}
