//! Text that Python supplies in blocks of bytes.

use std::{
    io::{self, Cursor, Read},
    path::PathBuf,
    sync::Arc,
};

use frbm::{Encoding, Layout, Text};
use pyo3::{prelude::*, types::PyBytes};

use crate::{call::Caller, convert::Named};

/// `frbm._text.Source`.
pub struct Source {
    name: PathBuf,
    pub path: Option<PathBuf>,
    encoding: Encoding,
    read: Py<PyAny>,
    field: Option<String>,
    layout: Layout,
}

// Not derived, as that would turn the `ValueError` for an unknown encoding into a `TypeError`.
impl FromPyObject<'_, '_> for Source {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            name: object.getattr("name")?.extract()?,
            path: object.getattr("path")?.extract()?,
            encoding: object.getattr("encoding")?.extract::<Named<Encoding>>()?.0,
            read: object.getattr("read")?.unbind(),
            field: object.getattr("field")?.extract()?,
            layout: Layout {
                keep_blank_lines: object.getattr("keep_blank_lines")?.extract()?,
                sentence_per_line: object.getattr("sentence_per_line")?.extract()?,
                ..Layout::default()
            },
        })
    }
}

impl Source {
    /// What messages call it.
    pub fn name(&self) -> String {
        self.name.display().to_string()
    }

    pub fn open(self, caller: &Caller) -> Text {
        let reader = Reader { caller: caller.clone(), read: Arc::new(self.read), block: Cursor::default() };
        let text = Text::from_reader(self.name.display(), reader).encoding(self.encoding).layout(self.layout);
        match self.field {
            Some(name) => text.field(&name),
            None => text,
        }
    }
}

/// Asks the calling thread for each block.
struct Reader {
    caller: Caller,
    read: Arc<Py<PyAny>>,
    block: Cursor<Vec<u8>>,
}

impl Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let stopped = || io::Error::other("the call has stopped");
        if self.caller.has_stopped() {
            return Err(stopped());
        }
        if self.block.position() == self.block.get_ref().len() as u64 {
            let read = Arc::clone(&self.read);
            let next =
                move |py: Python<'_>| Ok(read.bind(py).call0()?.cast::<PyBytes>()?.as_bytes().to_vec());
            self.block = Cursor::new(self.caller.ask(next).ok_or_else(stopped)?);
        }
        self.block.read(out)
    }
}
