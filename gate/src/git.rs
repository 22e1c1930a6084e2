//! Reads a git repository without changing its index, refs or objects.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

fn git(directory: &Path) -> Command {
    let mut command = Command::new("git");
    // Inside a hook these point at the caller's repository, whichever directory git runs in.
    command
        .current_dir(directory)
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    command
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().context("cannot run git")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    String::from_utf8(output.stdout).context("git printed a path that is not UTF-8")
}

/// The top of the working tree that holds `directory`.
pub fn root(directory: &Path) -> Result<PathBuf> {
    let root = output(git(directory).args(["rev-parse", "--show-toplevel"]))?;
    Ok(Path::new(root.trim_end_matches('\n')).canonicalize()?)
}

/// The full hash of the commit that `name` stands for.
pub fn commit(root: &Path, name: &str) -> Result<String> {
    let hash =
        output(git(root).args(["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]))
            .with_context(|| {
                format!("{name:?} is not a commit here (a shallow clone may have to fetch it)")
            })?;
    Ok(hash.trim().to_owned())
}

/// Writes a commit's files, and its checked-out submodules', into `destination`.
pub fn export(root: &Path, commit: &str, destination: &Path) -> Result<()> {
    // A private index, since `git archive` would drop the files marked export-ignore.
    let scratch = tempfile::tempdir()?;
    let run = |arguments: &[&str]| {
        let settings = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
        output(git(root).env("GIT_INDEX_FILE", scratch.path().join("index")).args(settings).args(arguments))
    };
    run(&["read-tree", commit])?;
    run(&["checkout-index", "--all", &format!("--prefix={}/", destination.display())])?;
    for entry in run(&["ls-files", "--stage", "-z"])?.split('\0') {
        if let Some((hash, path)) = entry.strip_prefix("160000 ").and_then(|rest| rest.split_once(" 0\t"))
            && root.join(path).join(".git").exists()
        {
            export(&root.join(path), hash, &destination.join(path))?;
        }
    }
    Ok(())
}

/// The working tree's files that are tracked or not ignored, those of nested repositories included.
pub fn working_files(root: &Path) -> Result<Vec<PathBuf>> {
    let listing = output(git(root).args([
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        "--deduplicate",
    ]))?;
    let mut files = Vec::new();
    for path in listing.split_terminator('\0').map(|path| root.join(path)) {
        if path.is_symlink() || path.is_file() {
            files.push(path);
        } else if path.join(".git").exists() {
            files.extend(working_files(&path)?);
        }
    }
    Ok(files)
}
