//! Builds one side's benchmarks and lists them.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;

use crate::criterion::Executable;

/// A criterion id and the program that has it.
#[derive(Debug)]
pub struct Benchmark {
    pub executable: Executable,
    pub id: String,
}

/// One side's benchmarks by name: the id, or `TARGET::ID` where several programs share an id.
pub type Suite = BTreeMap<String, Benchmark>;

/// Builds what `cargo bench ARGUMENTS` would in `directory`, into `target`.
pub fn build(directory: &Path, target: &Path, arguments: &[String]) -> Result<Suite> {
    ensure!(directory.join("Cargo.toml").is_file(), "it has no Cargo.toml in {}", directory.display());
    let output = Command::new("cargo")
        .args(["bench", "--no-run", "--message-format=json-render-diagnostics"])
        .args(arguments)
        .current_dir(directory)
        // Both sides' artifacts have the same names, so they must not share either directory.
        .env("CARGO_TARGET_DIR", target)
        .env("CARGO_BUILD_BUILD_DIR", target)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo failed ({}); its messages are in the log above", output.status);

    let mut found = Vec::new();
    for message in Message::parse_stream(output.stdout.as_slice()) {
        if let Message::CompilerArtifact(artifact) = message?
            && artifact.target.is_bench()
            && let (Some(path), Some(package)) = (artifact.executable, artifact.manifest_path.parent())
        {
            let executable = Executable { path: path.into(), package: package.into() };
            if !executable.is_criterion()? {
                eprintln!("perf-gate: skipping {}, which does not use criterion", artifact.target.name);
                continue;
            }
            for id in executable.list()? {
                found.push((artifact.target.name.clone(), Benchmark { executable: executable.clone(), id }));
            }
        }
    }
    by_name(found)
}

fn by_name(found: Vec<(String, Benchmark)>) -> Result<Suite> {
    let mut uses = BTreeMap::<String, usize>::new();
    for (_, benchmark) in &found {
        *uses.entry(benchmark.id.clone()).or_default() += 1;
    }
    let mut suite = Suite::new();
    for (target, benchmark) in found {
        let id = &benchmark.id;
        let name = if uses[id] > 1 { format!("{target}::{id}") } else { id.clone() };
        ensure!(
            !suite.contains_key(&name),
            "two benchmarks are named {name:?}; rename one, or pass --package"
        );
        suite.insert(name, benchmark);
    }
    Ok(suite)
}
