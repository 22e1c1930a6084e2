//! Text that Python supplies in blocks of bytes.

use std::{
    io::{self, Cursor, Read},
    path::PathBuf,
    sync::Arc,
};

use frbm::{Encoding, Text};
use pyo3::{prelude::*, types::PyBytes};

use crate::{call::Caller, convert::Named};

/// `frbm._text.Source`.
pub struct Source {
    name: PathBuf,
    pub path: Option<PathBuf>,
    encoding: Encoding,
    read: Py<PyAny>,
}

// Not derived, as that would turn the `ValueError` for an unknown encoding into a `TypeError`.
impl FromPyObject<'_, '_> for Source {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, path, Named(encoding), read) = object.extract()?;
        Ok(Self { name, path, encoding, read })
    }
}

impl Source {
    pub fn open(self, caller: &Caller) -> Text {
        let reader = Reader { caller: caller.clone(), read: Arc::new(self.read), block: Cursor::default() };
        Text::from_reader(self.name.display(), reader).encoding(self.encoding)
    }
}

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
