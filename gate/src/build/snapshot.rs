//! Copies of a revision's files, dated so that cargo's cache is reused but never stale.
//!
//! Cargo trusts modification times, which a restored backup or a second checkout defeats. So here a file's
//! date follows from its content: it is newer than any build exactly when it has changed.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// Moves the new copy `fresh` to `source`. Files that `source` already had keep their dates.
pub fn replace(source: &Path, fresh: &Path) -> Result<()> {
    let old_files = files(source)?;
    // A build script may notice a lost file only if the others look new.
    let lost_a_file = old_files.iter().any(|file| !fresh.join(file).exists());
    if !lost_a_file {
        for file in &old_files {
            // On failure the file keeps today's date, which only costs a rebuild.
            let _ = keep_date_if_equal(&source.join(file), &fresh.join(file));
        }
    }
    remove(source)?;
    fs::rename(fresh, source).with_context(|| format!("cannot create {}", source.display()))
}

fn keep_date_if_equal(old: &Path, new: &Path) -> io::Result<()> {
    // Dating a link would date the file that it points to.
    let is_link = old.is_symlink() || new.is_symlink();
    if !is_link && fs::read(old)? == fs::read(new)? {
        File::options().write(true).open(new)?.set_modified(old.metadata()?.modified()?)?;
    }
    Ok(())
}

/// Copies a file or a link. Unlike `fs::copy`, it dates the copy now on every system.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let attempt = || -> io::Result<()> {
        if let Some(directory) = to.parent() {
            fs::create_dir_all(directory)?;
        }
        #[cfg(unix)]
        if from.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(from)?, to);
        }
        io::copy(&mut File::open(from)?, &mut File::create(to)?)?;
        fs::set_permissions(to, from.metadata()?.permissions())
    };
    attempt().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

/// A hash of the names, contents and modes of a directory's files.
pub fn digest(directory: &Path) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    for file in files(directory)? {
        file.hash(&mut hasher);
        let path = directory.join(file);
        if path.is_symlink() {
            fs::read_link(path)?.hash(&mut hasher);
        } else {
            fs::read(&path)?.hash(&mut hasher);
            #[cfg(unix)]
            is_executable(&path)?.hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}

/// The one permission that git records.
#[cfg(unix)]
fn is_executable(file: &Path) -> io::Result<bool> {
    use std::os::unix::fs::PermissionsExt;
    Ok(file.metadata()?.permissions().mode() & 0o100 != 0)
}

/// The files and links under `directory`, relative to it and in order. A missing directory has none.
pub fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if directory.exists() {
        for entry in WalkDir::new(directory).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() || entry.file_type().is_symlink() {
                files.push(entry.path().strip_prefix(directory)?.to_owned());
            }
        }
    }
    Ok(files)
}

/// Removes a directory, if it is there.
pub fn remove(directory: &Path) -> Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory).with_context(|| format!("cannot remove {}", directory.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    /// Replaces `home/source` by these files, and returns the names of those that look new to cargo.
    fn renewed(home: &Path, contents: &[(&'static str, &str)]) -> Vec<&'static str> {
        let source = home.join("source");
        let fresh = home.join("fresh");
        fs::create_dir(&fresh).unwrap();
        for (name, content) in contents {
            fs::write(fresh.join(name), content).unwrap();
        }
        replace(&source, &fresh).unwrap();

        let mut renewed = Vec::new();
        for &(name, content) in contents {
            assert_eq!(fs::read_to_string(source.join(name)).unwrap(), content);
            let file = File::options().write(true).open(source.join(name)).unwrap();
            if file.metadata().unwrap().modified().unwrap() != SystemTime::UNIX_EPOCH {
                renewed.push(name);
            }
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        renewed
    }

    #[test]
    fn a_file_looks_new_when_it_changes_or_another_is_lost() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        assert_eq!(renewed(home, &[("a", "1"), ("b", "1")]), ["a", "b"]);
        assert!(renewed(home, &[("a", "1"), ("b", "1")]).is_empty());
        assert_eq!(renewed(home, &[("a", "1"), ("b", "2")]), ["b"]);
        assert_eq!(renewed(home, &[("a", "1"), ("b", "1")]), ["b"]);
        assert_eq!(renewed(home, &[("a", "1")]), ["a"]);
    }
}
