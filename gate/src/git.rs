//! Reads a git repository without changing its index, refs or objects.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::lab::Revision;

/// The mode of a submodule's entry in the index.
const SUBMODULE_MODE: &str = "160000 ";

/// A repository with a working tree.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The top of the working tree.
    pub root: PathBuf,
}

impl Repository {
    /// The one that holds `directory`.
    pub fn around(directory: &Path) -> Result<Self> {
        let root = output(git(directory).args(["rev-parse", "--show-toplevel"]))?;
        Ok(Self { root: dunce::canonicalize(root.trim_end_matches('\n'))? })
    }

    /// The full hash of the commit that `name` stands for.
    pub fn hash(&self, name: &str) -> Result<String> {
        let commit = format!("{name}^{{commit}}");
        let hash = self.read(&["rev-parse", "--verify", "--end-of-options", &commit]).with_context(|| {
            format!("{name:?} is not a commit here (a shallow clone may have to fetch it)")
        })?;
        Ok(hash.trim().to_owned())
    }

    /// The commit that `name` stands for.
    pub fn commit(&self, name: &str) -> Result<Revision> {
        let hash = self.hash(name)?;
        self.list(&["--max-count=1", &hash])?.pop().with_context(|| format!("git cannot list {name}"))
    }

    /// A line of commits from `from` to `to`, both included, each an ancestor of the next.
    ///
    /// It follows first parents, so a merged branch is one step. If `from` is not an ancestor of `to`, the
    /// line starts where the two parted.
    pub fn line(&self, from: &str, to: &str) -> Result<Vec<Revision>> {
        let last = self.hash(to)?;
        let first = self.read(&["merge-base", &self.hash(from)?, &last]).with_context(|| {
            format!("{from} and {to} share no history (a shallow clone may have to fetch it)")
        })?;
        let first = first.trim();

        let range = format!("{first}..{last}");
        let descendants: HashSet<Revision> = self.list(&["--ancestry-path", &range])?.into_iter().collect();
        let mut line = self.list(&["--first-parent", "--reverse", &range])?;
        // If `first` came in by a merge, the first parents before that merge do not contain it.
        line.retain(|commit| descendants.contains(commit));
        line.insert(0, self.commit(first)?);
        Ok(line)
    }

    /// The line of the branch that `revision` merged. It is empty if `revision` is no merge.
    pub fn merged_branch(&self, revision: &Revision) -> Result<Vec<Revision>> {
        let Some(hash) = &revision.commit else { return Ok(Vec::new()) };
        let parents = self.read(&["rev-parse", &format!("{hash}^@")])?;
        match parents.lines().collect::<Vec<_>>()[..] {
            [mainline, branch] => self.line(mainline, branch),
            _ => Ok(Vec::new()),
        }
    }

    /// Whether the working tree differs from `HEAD`.
    pub fn is_dirty(&self) -> Result<bool> {
        let changes =
            self.read(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=normal"])?;
        Ok(!changes.is_empty())
    }

    /// Writes a commit's files, and its checked-out submodules', into `destination`.
    pub fn export(&self, commit: &str, destination: &Path) -> Result<()> {
        // A private index, since `git archive` would drop the files marked export-ignore.
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        let with_index = |arguments: &[&str]| {
            let settings = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
            output(git(&self.root).env("GIT_INDEX_FILE", &index).args(settings).args(arguments))
        };
        with_index(&["read-tree", commit])?;
        with_index(&["checkout-index", "--all", &format!("--prefix={}/", destination.display())])?;

        let entries = with_index(&["ls-files", "--stage", "-z"])?;
        let submodules =
            entries.split('\0').filter_map(|entry| entry.strip_prefix(SUBMODULE_MODE)?.split_once(" 0\t"));
        for (hash, path) in submodules {
            if let Some(submodule) = self.nested(path) {
                submodule.export(hash, &destination.join(path))?;
            }
        }
        Ok(())
    }

    /// The working tree's files that are tracked or not ignored, those of nested repositories included.
    pub fn working_files(&self) -> Result<Vec<PathBuf>> {
        let listing =
            self.read(&["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate"])?;
        let mut files = Vec::new();
        for name in listing.split_terminator('\0') {
            let path = self.root.join(name);
            if path.is_symlink() || path.is_file() {
                files.push(path);
            } else if let Some(nested) = self.nested(name) {
                files.extend(nested.working_files()?);
            }
        }
        Ok(files)
    }

    fn nested(&self, path: &str) -> Option<Self> {
        let root = self.root.join(path);
        root.join(".git").exists().then_some(Self { root })
    }

    /// The commits that `git rev-list ARGUMENTS` names.
    fn list(&self, arguments: &[&str]) -> Result<Vec<Revision>> {
        let format = ["rev-list", "--format=%H %s"];
        let listing = bytes(git(&self.root).args(format).args(arguments).arg("--"))?;
        // An old subject may be in any encoding.
        let listing = String::from_utf8_lossy(&listing);
        // Git puts a line of its own before each formatted one.
        let formatted = listing.lines().filter(|line| !line.starts_with("commit "));
        let commits = formatted.filter_map(|line| line.split_once(' '));
        Ok(commits
            .map(|(hash, subject)| Revision { commit: Some(hash.into()), subject: subject.into() })
            .collect())
    }

    fn read(&self, arguments: &[&str]) -> Result<String> {
        output(git(&self.root).args(arguments))
    }
}

fn git(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(directory);
    // Inside a hook these point at the caller's repository, whichever directory git runs in.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command
}

fn bytes(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

fn output(command: &mut Command) -> Result<String> {
    String::from_utf8(bytes(command)?).context("git printed a path that is not UTF-8")
}
