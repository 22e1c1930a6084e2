//! Private copies of the two sides' sources, kept so that cargo's cache is reused but never stale.
//!
//! Cargo trusts modification times, which a restored backup or a second checkout defeats. So a copy is
//! kept only while its content is the same, and is otherwise replaced by files newer than any build.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::git;

/// The copy's directory within a side's home.
pub const SOURCE: &str = "source";

/// Makes `home/source` hold what `fill` writes into an empty directory, and returns its path.
pub fn refresh(home: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let (staging, source, stamp) = (home.join("staging"), home.join(SOURCE), home.join("digest"));
    remove(&staging)?;
    fs::create_dir_all(&staging)?;
    fill(&staging)?;
    let digest = digest(&staging)?;
    if source.is_dir() && fs::read_to_string(&stamp).is_ok_and(|old| old == digest) {
        remove(&staging)?;
    } else {
        // Cleared first, so that an interrupted swap is never taken for a whole copy.
        fs::write(&stamp, "")?;
        remove(&source)?;
        fs::rename(&staging, &source)?;
        fs::write(&stamp, digest)?;
    }
    Ok(source)
}

/// Copies the working tree at `root`, less ignored files and whatever lies under `target`.
pub fn copy_working_tree(root: &Path, target: &Path, destination: &Path) -> Result<()> {
    for file in git::working_files(root)?.iter().filter(|file| !file.starts_with(target)) {
        copy(file, &destination.join(file.strip_prefix(root)?))?;
    }
    Ok(())
}

/// Copies a file or a link. Unlike `fs::copy`, it dates the copy now on every system.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let attempt = || -> io::Result<()> {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        #[cfg(unix)]
        if from.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(from)?, to);
        }
        io::copy(&mut File::open(from)?, &mut File::create(to)?)?;
        fs::set_permissions(to, from.metadata()?.permissions())
    };
    attempt().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

fn digest(directory: &Path) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    for entry in WalkDir::new(directory).sort_by_file_name() {
        let entry = entry?;
        entry.path().hash(&mut hasher);
        if entry.path_is_symlink() {
            fs::read_link(entry.path())?.hash(&mut hasher);
        } else if entry.file_type().is_file() {
            fs::read(entry.path())?.hash(&mut hasher);
        }
    }
    Ok(format!("{:016x}", hasher.finish()))
}

fn remove(directory: &Path) -> Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory).with_context(|| format!("cannot remove {}", directory.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_copy_is_renewed_exactly_when_its_content_changes() {
        let home = tempfile::tempdir().unwrap();
        let original = home.path().join("lib.rs");
        let backdate =
            |path: &Path| File::options().write(true).open(path)?.set_modified(SystemTime::UNIX_EPOCH);
        let renewed = |content: &str| {
            fs::write(&original, content).unwrap();
            backdate(&original).unwrap();
            let source = refresh(home.path(), |staging| copy(&original, &staging.join("lib.rs"))).unwrap();
            let file = source.join("lib.rs");
            assert_eq!(fs::read_to_string(&file).unwrap(), content);
            let modified = file.metadata().unwrap().modified().unwrap();
            backdate(&file).unwrap();
            modified != SystemTime::UNIX_EPOCH
        };
        assert_eq!(["a", "a", "b", "a"].map(renewed), [true, false, true, true]);
    }
}
