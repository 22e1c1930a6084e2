//! The library's errors, as Python's exceptions.

use std::io;

use frbm::{Error, Interface};
use pyo3::{
    exceptions::{PyFileExistsError, PyMemoryError, PyOSError, PyRuntimeError, PyValueError},
    prelude::*,
};

pub fn exception(error: Error) -> PyErr {
    let message = error.worded(Interface::Python);
    match error {
        Error::Io { file, source } => match source.raw_os_error() {
            Some(number) => os_error(number, file),
            None => io::Error::new(source.kind(), message).into(),
        },
        Error::Exists(_) | Error::UnfinishedRun(_) => PyFileExistsError::new_err(message),
        Error::Memory(_) => PyMemoryError::new_err(message),
        Error::Diverged(_) | Error::Interrupted(_) => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// What `open` would raise. Given the system's number, `OSError` picks its own subclass.
fn os_error(number: i32, file: String) -> PyErr {
    if cfg!(windows) {
        // Python works out `errno`, the first argument, from Windows' own number.
        let cause = io::Error::from_raw_os_error(number).to_string();
        return PyOSError::new_err((0, cause, file, number));
    }
    let cause =
        Python::attach(|py| py.import("os")?.call_method1("strerror", (number,))?.extract::<String>());
    match cause {
        Ok(cause) => PyOSError::new_err((number, cause, file)),
        Err(failure) => failure,
    }
}
