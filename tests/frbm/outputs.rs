//! Writing never loses a file.

use crate::{
    assert_mentions,
    program::{Folder, stderr},
    runs::{chain, flags},
};

/// A folder with a `text` and a `model` of it, and the command that trained that, without its output.
fn trained() -> (Folder, String) {
    let folder = Folder::new().with("text", chain(40, 40, 1));
    let command = format!("train text {}", flags("frbm", ""));
    folder.ok(&format!("{command} -o model"));
    (folder, command)
}

#[test]
fn nothing_is_written_over_unasked_and_no_input_ever() {
    let (folder, command) = trained();
    std::fs::hard_link(folder.path("text"), folder.path("link")).unwrap();
    folder.write("words", "w1\n");
    let contents = || ["text", "model", "words"].map(|name| folder.read(name));
    let before = contents();
    for (outputs, cause) in [
        ("-o model", "--overwrite"),
        ("-o new --log words", "--overwrite"),
        ("-o ./text --overwrite", "input"),
        ("-o link --overwrite", "input"),
        ("-o new --log text --overwrite", "input"),
        ("-o words --vocab words --overwrite", "input"),
        ("-o words --valid words --overwrite", "input"),
        ("-o model --init model --overwrite", "input"),
        ("-o new --plot ./new", "two outputs"),
    ] {
        folder.fails(&format!("{command} {outputs}"), &[cause]);
    }
    folder.fails("export model -o words", &["--overwrite"]);
    folder.fails("export model -o model --overwrite", &["input"]);
    assert!(contents() == before && !folder.has("new"));
}

#[cfg(unix)]
#[test]
fn files_get_ordinary_permissions_and_links_stay_links() {
    use std::os::unix::fs::PermissionsExt;

    let (folder, command) = trained();
    let script = format!(
        "umask 027; ln -s model link; \"$0\" {command} -o new --log log && \"$0\" {command} -o link --overwrite"
    );
    assert!(folder.shell(&script).status.success());
    for name in ["new", "log"] {
        assert_eq!(folder.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
    assert!(folder.path("link").is_symlink());
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_write_is_an_error_that_keeps_the_old_file() {
    let (folder, command) = trained();
    let before = folder.read("model");
    for (script, named) in [
        (format!("trap '' XFSZ; ulimit -f 1; \"$0\" {command} -o model --overwrite"), "error: model"),
        ("\"$0\" score model text > /dev/full".into(), "<stdout>"),
        ("\"$0\" export model -o /dev/full".into(), "/dev/full"),
    ] {
        let output = folder.shell(&script);
        assert_eq!(output.status.code(), Some(1), "{script}");
        assert_mentions(stderr(&output), &[named]);
    }
    assert!(folder.read("model") == before);
    assert_eq!(folder.path("").read_dir().unwrap().count(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_that_loses_its_log_does_not_pass_for_finished() {
    let (folder, command) = trained();
    let mut child =
        folder.spawn(&format!("{} -o new --log /dev/stdout", command.replace("train text", "train -")));
    drop(child.stdout.take());
    std::io::Write::write_all(&mut child.stdin.take().unwrap(), &folder.read("text")).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_second_run_on_one_output_is_refused_and_a_killed_one_blocks_nothing() {
    use std::io::{BufRead, BufReader};

    let (folder, command) = trained();
    let mut first = folder.spawn(&format!("train text -o new {}", flags("frbm", "--epochs 1000000")));
    // It holds the lock before it prints its plan.
    BufReader::new(first.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let refusals =
        ["", "--overwrite", "--resume"].map(|flag| folder.run(&format!("{command} -o ./new {flag}"), ""));
    first.kill().unwrap();
    first.wait().unwrap();
    for refusal in refusals {
        assert_eq!(refusal.status.code(), Some(1));
        assert_mentions(stderr(&refusal), &["new", "another run"]);
    }
    folder.ok(&format!("{command} -o new --overwrite"));
    assert!(!folder.has("new.lock"));
}
