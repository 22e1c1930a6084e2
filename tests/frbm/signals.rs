//! A signal stops a run without losing it. These tests need Unix's signals and named pipes.

use std::{fs::File, io};

use crate::{
    assert_mentions,
    program::{Folder, stderr},
    runs::{chain, flags},
    weights::KINDS,
};

/// Reads a named pipe until its writer closes it.
fn drain(folder: &Folder, name: &str) {
    let mut pipe = File::open(folder.path(name)).unwrap();
    io::copy(&mut pipe, &mut io::sink()).unwrap();
}

#[test]
fn a_signal_writes_a_checkpoint() {
    // Outside Linux, the program takes a run without a terminal to be under `nohup`, and leaves hangups
    // alone.
    let hangup = if cfg!(target_os = "linux") { "HUP" } else { "TERM" };
    let folder = Folder::new().with("text", chain(20, 300, 1));
    for (kind, signal) in KINDS.into_iter().zip(["INT", "TERM", hangup, "INT"]) {
        let epochs = if kind == "char-rbm" { "--epochs 4" } else { "--epochs 12" };
        let command = format!("train text --quiet {}", flags(kind, epochs));
        folder.ok(&format!("{command} -o whole --overwrite --threads 1"));

        // Writing to a named pipe waits for a reader. So the run is held between its log and its plot, at the
        // end of its first round, until the signal has been sent.
        let log = format!("{kind}.log");
        let plot = format!("{kind}.svg");
        assert!(folder.shell(&format!("mkfifo {log} {plot}")).status.success());
        let child = folder.spawn(&format!("{command} -o {kind} --threads 1 --log {log} --plot {plot}"));
        drain(&folder, &log);
        assert!(folder.shell(&format!("kill -s {signal} {}", child.id())).status.success());
        drain(&folder, &plot);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130), "{kind}");
        assert_mentions(stderr(&output), &["interrupted", "--resume"]);

        folder.ok(&format!("eval {kind} text"));
        folder.ok(&format!("{command} -o {kind} --resume --threads 2"));
        assert!(folder.read(kind) == folder.read("whole"), "{kind}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let folder = Folder::new().with("text", chain(20, 300, 1));
    // The first round waits until both pipes are open, so the signal comes while there are rounds to go.
    let script = format!(
        "mkfifo log svg; trap '' HUP; \"$0\" train text --valid text -o model --log log --plot svg {} & run=$!; \
         cat log >/dev/null; kill -HUP $run; exec 3<>log 4<>svg; cat svg >/dev/null 2>&1 3>&- 4>&- & wait $run",
        flags("frbm", "--epochs 12")
    );
    assert!(folder.shell(&script).status.success() && !folder.has("model.checkpoint"));
}
