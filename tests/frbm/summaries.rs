//! What the program prints for a person to read.

use crate::{
    program::{Folder, number},
    runs::chain,
};

/// The value on the line of a summary that has this name.
fn value<'a>(summary: &'a str, name: &str) -> Option<&'a str> {
    summary.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("  ")).map(str::trim)
}

#[test]
fn info_lists_only_what_applies() {
    let folder = Folder::new().with("text", chain(12, 40, 1));
    let names = ["features", "hidden", "stride", "stack", "tokenize", "bptt", "cd steps", "candidates"];
    for (flags, expected) in [
        ("--model frbm", &["features", "hidden", "tokenize", "candidates"][..]),
        ("--model lbl --estimator exact", &["features", "tokenize"]),
        ("--model char-rbm --estimator cd", &["hidden", "stride", "stack", "bptt", "cd steps"]),
    ] {
        folder.ok(&format!("train text -o model --overwrite --epochs 1 {flags}"));
        let info = folder.ok("info model");
        let listed: Vec<&str> = names.into_iter().filter(|name| value(&info, name).is_some()).collect();
        assert_eq!(listed, expected, "{info}");
        assert_eq!(folder.json("info model")["stride"], 1);
    }
}

#[test]
fn a_summary_is_rounded_and_json_is_not() {
    let folder = Folder::new().with("text", chain(12, 40, 1));
    folder.ok("train text -o model --epochs 1");
    let summary = folder.ok("eval model text");
    let exact = number(&folder.json("eval model text")["log10"]);
    assert_eq!(value(&summary, "log10"), Some(format!("{exact:.2}").as_str()));
    assert!(exact.to_string().len() > 10);
}
