//! A git repository to run the real program in.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub struct Scratch(TempDir);

/// What a run of the gate did.
pub struct Run {
    pub status: i32,
    /// Its log, and then its report.
    pub text: String,
}

impl Scratch {
    pub fn new() -> Self {
        // A space in the path catches any command that is split at spaces.
        let scratch = Self(TempDir::with_prefix("perf gate").unwrap());
        scratch.git(&["init", "--initial-branch=main"]);
        scratch.write(".gitignore", "/target\n");
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn git(&self, arguments: &[&str]) {
        let settings =
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
        let output = self.command("git").args(settings).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub fn commit(&self, subject: &str) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", subject]);
    }

    pub fn gate(&self, arguments: &[&str]) -> Run {
        self.gate_with(&[], arguments)
    }

    /// Starts the gate as cargo does, with more environment variables.
    pub fn gate_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Run {
        let mut gate = self.command(env!("CARGO_BIN_EXE_cargo-perf-gate"));
        gate.env("CARGO_TARGET_DIR", self.path("target")).envs(variables.iter().copied());
        // The times are made up, so optimising would only slow the test.
        gate.env("CARGO_PROFILE_BENCH_OPT_LEVEL", "0");
        let output = gate.arg("perf-gate").args(arguments).output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        Run { status: output.status.code().unwrap(), text }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        // These would reach past the scratch repository, or hide its settings.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"] {
            command.env_remove(name);
        }
        command
    }
}

impl Run {
    #[track_caller]
    pub fn check(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, status, "{}", self.text);
        for part in parts {
            assert!(self.text.contains(part), "no {part:?} in:\n{}", self.text);
        }
    }
}
