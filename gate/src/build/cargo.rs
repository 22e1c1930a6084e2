//! Runs `cargo bench` on a copy, and tells whether an earlier build can stand for a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_config2::{Config as Settings, PathAndArgs};
use cargo_metadata::{Artifact, Message};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::launch::{Launch, Recording};
use super::snapshot;

/// Starts every function on a cache line (2⁶ bytes). Otherwise an edit to one function shifts the loops of all
/// that follow it, and their speed with them.
const ALIGN_FUNCTIONS: &str = "-Cllvm-args=-align-all-functions=6";

/// What a build script leaves for the linker alone.
const LINKER_INPUTS: [&str; 5] = ["o", "obj", "a", "lib", "rlib"];

/// A bench target, built.
#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub target: String,
    pub launch: Launch,
}

/// What is known of a kept build.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub programs: Vec<Program>,
    /// A hash of each environment variable that the build depended on.
    variables: BTreeMap<String, u64>,
    /// A path dependency outside the copy can change at any time.
    has_outside_source: bool,
}

impl Record {
    /// Whether a build with the same [`key`] would give the same programs now.
    pub fn still_holds(&self) -> bool {
        !self.has_outside_source && self.variables.iter().all(|(name, &hash)| hash_variable(name) == hash)
    }
}

/// A name for all that decides a build and is known beforehand.
///
/// `digest` is that of the source. The crate is now in `directory`, and will be built under `place`.
pub fn key(digest: u64, directory: &Path, place: &Path, arguments: &[String]) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    (digest, directory, arguments, ALIGN_FUNCTIONS).hash(&mut hasher);

    let mut rustc = Command::from(Settings::load_with_cwd(directory)?.rustc());
    let version = rustc.arg("-vV").current_dir(directory).output().context("cannot run rustc")?;
    version.stdout.hash(&mut hasher);

    // The source's own settings are in the digest, so those now at `place` must not count.
    for file in cargo_config2::Walk::new(place).filter(|file| !file.starts_with(place)) {
        fs::read(file)?.hash(&mut hasher);
    }
    for file in values_of("--config", arguments) {
        fs::read(directory.join(file)).ok().hash(&mut hasher);
    }
    let is_setting = |name: &OsStr| {
        let name = name.to_string_lossy();
        let is_for_build = ["CARGO_", "RUSTC", "RUSTFLAGS"].iter().any(|start| name.starts_with(start));
        // That one names the pipes of a running cargo.
        is_for_build && name != "CARGO_MAKEFLAGS"
    };
    let settings: BTreeMap<_, _> = env::vars_os().filter(|(name, _)| is_setting(name)).collect();
    settings.hash(&mut hasher);
    Ok(format!("{:016x}", hasher.finish()))
}

/// Refuses arguments that would make cargo build something else, or that the gate would override.
pub fn check_arguments(arguments: &[String]) -> Result<()> {
    for (flag, remedy) in [("--manifest-path", "use --crate"), ("--target-dir", "set CARGO_TARGET_DIR")] {
        ensure!(values_of(flag, arguments).is_empty(), "cannot pass {flag} to cargo; {remedy}");
    }
    for setting in values_of("--config", arguments) {
        if setting.contains("rustflags") || setting.contains("runner") {
            bail!("cannot pass {setting} to cargo; set it in .cargo/config.toml or the environment");
        }
    }
    Ok(())
}

/// The values given as `FLAG VALUE` or `FLAG=VALUE`.
fn values_of<'a>(flag: &str, arguments: &'a [String]) -> Vec<&'a str> {
    let separate = arguments.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
    let joined = arguments.iter().filter_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='));
    separate.chain(joined).collect()
}

/// One `cargo bench`.
pub struct Job<'a> {
    /// The copy of the repository.
    pub source: &'a Path,
    /// The crate, in that copy.
    pub directory: &'a Path,
    pub target: &'a Path,
    /// A directory for the gate's own programs.
    pub tools: &'a Path,
    pub arguments: &'a [String],
}

/// What a [`Job`] made.
#[derive(Default)]
pub struct Built {
    pub record: Record,
    /// The files in the target directory that the programs may use when they run.
    pub needed_files: Vec<PathBuf>,
}

impl Job<'_> {
    /// Builds the benchmarks, and runs none.
    pub fn run(&self) -> Result<Built> {
        let settings = Settings::load_with_cwd(self.directory)?;
        let triple = self.triple(&settings)?;
        let mut cargo = self.command(&settings, &triple)?;
        let recording = Recording::attach(&mut cargo, &triple, self.tools)?;
        let output = cargo.output().context("cannot run cargo")?;
        ensure!(output.status.success(), "cargo failed ({}); its messages are in the log", output.status);

        let runner = settings.runner(triple.as_str())?;
        let runner: Vec<&OsStr> = runner.iter().flat_map(words).collect();
        let mut built = Built::default();
        for message in Message::parse_stream(output.stdout.as_slice()) {
            match message? {
                Message::CompilerArtifact(artifact) => {
                    built.record.has_outside_source |= self.is_from_outside(&artifact);
                    built.needed_files.extend(files_to_run(&artifact));
                    if let Some(executable) = artifact.executable.filter(|_| artifact.target.is_bench()) {
                        let launch = recording.launch(executable.as_ref(), &runner)?;
                        built.record.programs.push(Program { target: artifact.target.name, launch });
                    }
                }
                Message::BuildScriptExecuted(script) => {
                    built.needed_files.extend(generated_files(script.out_dir.as_ref())?);
                }
                _ => {}
            }
        }
        // A crate that is built both for the host and for the benchmarks is announced twice.
        built.needed_files.sort();
        built.needed_files.dedup();

        // What cargo passes on to a program also depends on what it inherits.
        let passed_on = built.record.programs.iter().flat_map(|program| program.launch.variable_names());
        let names =
            variables_read(self.target).into_iter().chain(passed_on).chain(settings.env.keys().cloned());
        built.record.variables = names.map(|name| (name.clone(), hash_variable(&name))).collect();
        Ok(built)
    }

    /// The platform to build for.
    fn triple(&self, settings: &Settings) -> Result<String> {
        match &settings.build_target_for_cli(values_of("--target", self.arguments))?[..] {
            [] => Ok(settings.host_triple()?.to_owned()),
            [triple] => Ok(triple.clone()),
            _ => bail!("cargo is set to build for several platforms; choose one with `-- --target TRIPLE`"),
        }
    }

    fn command(&self, settings: &Settings, triple: &str) -> Result<Command> {
        // The variable hides every other source of flags, so it must repeat the user's.
        let mut flags = settings.rustflags(triple)?.unwrap_or_default();
        if !flags.flags.iter().any(|flag| flag.contains("align-all-functions")) {
            flags.push(ALIGN_FUNCTIONS);
        }
        let mut cargo = Command::new(settings.cargo());
        cargo
            .args(["bench", "--message-format=json-render-diagnostics"])
            .args(self.arguments)
            // In case a program is started after all.
            .args(["--", "--list"])
            .current_dir(self.directory)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.encode()?)
            .env("CARGO_TARGET_DIR", self.target)
            .env("CARGO_BUILD_BUILD_DIR", self.target)
            .stderr(Stdio::inherit());
        Ok(cargo)
    }

    fn is_from_outside(&self, artifact: &Artifact) -> bool {
        artifact.package_id.repr.starts_with("path+") && !artifact.manifest_path.starts_with(self.source)
    }
}

fn words(runner: &PathAndArgs) -> impl Iterator<Item = &OsStr> {
    [runner.path.as_os_str()].into_iter().chain(runner.args.iter().map(AsRef::as_ref))
}

/// A benchmark, a program that it may start, or a library that it may load.
fn files_to_run(artifact: &Artifact) -> Vec<PathBuf> {
    let target = &artifact.target;
    let is_unit_tests = artifact.profile.test && !target.is_bench();
    let executable = artifact.executable.iter().filter(|_| !is_unit_tests);
    let is_loaded = target.is_dylib() || target.is_cdylib();
    let libraries = artifact
        .filenames
        .iter()
        .filter(|file| is_loaded && file.extension() == Some(env::consts::DLL_EXTENSION));
    executable.chain(libraries).map(PathBuf::from).collect()
}

/// The data and shared libraries that a build script wrote.
fn generated_files(out_dir: &Path) -> Result<Vec<PathBuf>> {
    let is_linked_in = |file: &Path| LINKER_INPUTS.iter().any(|kind| file.extension() == Some(kind.as_ref()));
    let files = snapshot::files(out_dir)?.into_iter().filter(|file| !is_linked_in(file));
    Ok(files.map(|file| out_dir.join(file)).collect())
}

/// The variables that cargo itself watches: those that `env!` read, and those that build scripts named.
fn variables_read(target: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for entry in WalkDir::new(target).into_iter().flatten() {
        let marker = if entry.path().extension().is_some_and(|kind| kind == "d") {
            "# env-dep:"
        } else if entry.file_name() == "output" {
            "rerun-if-env-changed="
        } else {
            continue;
        };
        let text = fs::read(entry.path()).unwrap_or_default();
        for line in String::from_utf8_lossy(&text).lines() {
            if let Some((_, entry)) = line.split_once(marker) {
                names.extend(entry.split('=').next().map(String::from));
            }
        }
    }
    names
}

fn hash_variable(name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    env::var_os(name).hash(&mut hasher);
    hasher.finish()
}
