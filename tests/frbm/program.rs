//! Runs the `frbm` program in a scratch folder.

use std::{
    fs,
    io::{BufRead, BufReader, Seek, Write},
    path::PathBuf,
    process::{Child, ChildStdin, Command, Output, Stdio},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use serde_json::Value;

use crate::{assert_mentions, weights::Weights};

/// A folder that is removed when it is dropped. Commands run in it, so they name its files without a path.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder whose file `model` holds `weights`.
    pub fn with_model(weights: &Weights) -> Self {
        Self::new().with("model", weights.bytes())
    }

    pub fn with(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.write(name, bytes);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Runs `script` in a shell, where `$0` is the program.
    #[cfg(unix)]
    pub fn shell(&self, script: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_frbm")]).current_dir(&self.0).output().unwrap()
    }

    /// Arguments are split at spaces, except between single quotes.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_frbm"));
        for (index, piece) in arguments.split('\'').enumerate() {
            let is_quoted = index % 2 == 1;
            if is_quoted {
                command.arg(piece);
            } else {
                command.args(piece.split_whitespace());
            }
        }
        command.current_dir(&self.0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Starts a command, with pipes for all three of its streams.
    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).stdin(Stdio::piped()).spawn().unwrap()
    }

    /// Starts a command that answers each line of its input.
    pub fn converse(&self, arguments: &str) -> Conversation {
        let mut child = self.spawn(arguments);
        let input = child.stdin.take().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        Conversation { child, input, answers }
    }

    /// Runs a command to its end, with `input` as its standard input.
    pub fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Output {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        stdin.rewind().unwrap();
        self.command(arguments).stdin(stdin).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> String {
        let output = self.run(arguments, input);
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// [`feed`](Self::feed), with no input.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.feed(arguments, "")
    }

    /// The output of a command that must succeed, with `--json` added.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    /// The standard error of a command that must fail, without a panic, and mention `parts`.
    #[track_caller]
    pub fn fails(&self, arguments: &str, parts: &[&str]) -> String {
        let output = self.run(arguments, "");
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{arguments}: {}: {message}", output.status);
        assert_mentions(&message, parts);
        message
    }
}

/// A running command, which must answer each line before it gets the next.
pub struct Conversation {
    child: Child,
    input: ChildStdin,
    answers: Receiver<String>,
}

impl Conversation {
    /// Sends `line`, which has its own ending, and waits for one line in return.
    pub fn ask(&mut self, line: &str) -> String {
        /// It only turns a hang into a failure.
        const PATIENCE: Duration = Duration::from_secs(120);
        self.input.write_all(line.as_bytes()).unwrap();
        self.answers.recv_timeout(PATIENCE).unwrap()
    }

    /// Ends the input. The command must then succeed, with nothing more to say.
    pub fn finish(mut self) {
        drop(self.input);
        assert!(self.child.wait().unwrap().success());
        assert!(self.answers.recv().is_err());
    }
}

pub fn stderr(output: &Output) -> &str {
    str::from_utf8(&output.stderr).unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
