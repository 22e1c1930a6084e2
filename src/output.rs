//! Writing files without losing any.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result, error::require};

/// What to do about an output that is already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// Stop with an error.
    #[default]
    Refuse,
    /// Replace it.
    Overwrite,
    /// Carry on the interrupted run that wrote it.
    Resume,
}

/// Where `path` leads, so that a link is written through and not replaced.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_path_buf())
}

/// A device or a pipe, which must be written to and never replaced.
pub(crate) fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Checks, before any work is done, that `path` can be written and is none of `inputs`.
pub fn check_output(path: &Path, existing: Existing, inputs: &[&Path]) -> Result<()> {
    let name = path.display();
    require!(!path.is_dir() && !name.to_string().ends_with('/'), "{name}: is a folder; give a file's name");
    if is_stream(path) {
        return Ok(());
    }
    for &input in inputs.iter().filter(|input| !is_stream(input)) {
        let handle = if input == Path::new("-") {
            same_file::Handle::stdin()
        } else {
            same_file::Handle::from_path(input)
        };
        let same =
            handle.is_ok_and(|input| same_file::Handle::from_path(path).is_ok_and(|output| output == input));
        require!(!same, "{name}: is an input too, and is never written over");
    }
    if existing == Existing::Refuse && path.exists() {
        return Err(Error::Exists(path.into()));
    }
    AtomicWriteFile::open(resolve(path)).and_then(AtomicWriteFile::discard).map_err(unwritable(path))
}

/// For `map_err`: the place of `path` does not take files.
pub(crate) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::io(path)(io::Error::new(source.kind(), format!("cannot be written: {source}")))
}

/// Replaces `path` with what `write` produces, synced to disk, or leaves it as it was.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if !is_stream(path) {
        return StagedFile::write(path, write)?.commit();
    }
    let written = fs::File::create(path).and_then(|mut stream| write_buffered(&mut stream, write));
    // Wrapped, as a closed pipe is a failure here and not the quiet end that it is under `| head`.
    written.map_err(io::Error::other).map_err(Error::io(path))
}

fn write_buffered(
    file: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 18, file);
    write(&mut out)?;
    out.flush()
}

/// A file that has been handed to the system, but has not yet taken the place of the old one. Only
/// committing waits for the disk.
pub(crate) struct StagedFile {
    path: PathBuf,
    file: AtomicWriteFile,
}

impl StagedFile {
    pub(crate) fn write(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let mut file = AtomicWriteFile::open(resolve(path)).map_err(Error::io(path))?;
        write_buffered(&mut file, write).map_err(Error::io(path))?;
        Ok(Self { path: path.to_path_buf(), file })
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.file.commit().map_err(Error::io(self.path))
    }
}
