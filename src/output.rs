//! Writing files without losing any.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use atomic_write_file::AtomicWriteFile;
use same_file::Handle;

use crate::{Error, Result, error::require};

/// What to do about an output that is already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Existing {
    /// Stop with an error.
    #[default]
    Refuse,
    /// Replace it.
    Overwrite,
    /// Carry on the interrupted run that wrote it.
    Resume,
}

impl Existing {
    /// What the program's `--overwrite`, or Python's keyword of that name, asks for.
    #[doc(hidden)]
    pub fn from_overwrite(overwrite: bool) -> Self {
        if overwrite { Self::Overwrite } else { Self::Refuse }
    }
}

/// Where `path` leads, so that a link is written through and not replaced.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_path_buf())
}

/// One spelling for each place, by whatever links `path` takes and whether or not a file is there yet.
pub(crate) fn place_of(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_real_folder).unwrap_or(path)
}

/// A device or a pipe, which must be written to and never replaced.
pub(crate) fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Checks, before any work is done, that `path` can be written and is none of `inputs`.
pub fn check_output(path: &Path, existing: Existing, inputs: &[&Path]) -> Result<()> {
    let name = path.display();
    let is_folder = path.is_dir() || name.to_string().ends_with(std::path::is_separator);
    require!(!is_folder, "{name}: is a folder; give a file's name");
    if is_stream(path) {
        return Ok(());
    }
    let is_input = inputs.iter().any(|input| is_same_file(input, path));
    require!(!is_input, "{name}: is an input too, and is never written over");
    if existing == Existing::Refuse && path.exists() {
        return Err(Error::Exists(path.into()));
    }
    AtomicWriteFile::open(resolve(path)).and_then(AtomicWriteFile::discard).map_err(unwritable(path))
}

/// Whether `output` is the file that `input` reads, under any name or as standard input.
fn is_same_file(input: &Path, output: &Path) -> bool {
    // Opening a pipe would wait for its writer.
    if is_stream(input) {
        return false;
    }
    let input = if input == Path::new("-") { Handle::stdin() } else { Handle::from_path(input) };
    input.is_ok_and(|input| Handle::from_path(output).is_ok_and(|output| output == input))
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
