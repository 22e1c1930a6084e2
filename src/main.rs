//! The `frbm` program. Its code is in the library, so that the Python package can run it too.

use std::process::ExitCode;

fn main() -> ExitCode {
    if let Some(commit) = commit_of_this_build() {
        frbm::cli::record_commit(commit);
    }
    frbm::cli::main(std::env::args_os().collect()).into()
}

/// It ends in `-modified` if tracked files had been changed.
///
/// Git is asked here, and not in the library or a build script, so that a new commit recompiles only this file.
fn commit_of_this_build() -> Option<&'static str> {
    // Packaging takes this section out. If a package is built inside a repository, that is somebody else's.
    let is_checkout = include_str!("../Cargo.toml").contains("[workspace]");
    let commit = git_version::git_version!(
        args = ["--always", "--abbrev=12", "--exclude=*", "--dirty=-modified"],
        fallback = ""
    );
    (is_checkout && !commit.is_empty()).then_some(commit)
}
