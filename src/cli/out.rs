//! Standard output and standard error.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use crate::{Error, Result};

/// Standard output, with errors that name it.
pub struct Out(BufWriter<io::Stdout>);

impl Out {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(1 << 16, io::stdout()))
    }

    /// For a job that reports its own errors.
    pub fn writer(&mut self) -> &mut dyn Write {
        &mut self.0
    }

    pub fn with(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        write(&mut self.0).map_err(Error::io("<stdout>"))
    }

    pub fn line(&mut self, line: impl Display) -> Result<()> {
        self.with(|out| writeln!(out, "{line}"))
    }

    pub fn json(&mut self, value: &impl serde::Serialize) -> Result<()> {
        self.with(|out| {
            serde_json::to_writer(&mut *out, value)?;
            writeln!(out)
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.with(|out| out.flush())
    }
}

/// Writes a line to standard error. Losing it must not lose a run, so a failure is ignored.
pub fn note(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}
