//! Arguments and errors, between Python's forms and the library's.

use std::{fmt::Display, io, str::FromStr};

use frbm::{Error, Interface};
use numpy::{Element, PyArray1};
use pyo3::{
    exceptions::{PyFileExistsError, PyMemoryError, PyOSError, PyRuntimeError, PyTypeError, PyValueError},
    prelude::*,
};
use serde::de::DeserializeOwned;

/// An argument that is given by name, such as an instruction level.
pub struct Named<T>(pub T);

impl<T: FromStr<Err: Display>> FromPyObject<'_, '_> for Named<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.extract::<&str>()?.parse().map(Self).map_err(value_error)
    }
}

/// Reads keyword arguments, sent as JSON, into one of the library's types.
pub fn from_json<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    let value: serde_json::Value = serde_json::from_str(json).map_err(value_error)?;
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = error.inner().to_string();
        if cause.starts_with("unknown field") || cause.starts_with("invalid type") {
            PyTypeError::new_err(error.to_string())
        } else {
            value_error(error)
        }
    })
}

pub fn array<T: Element>(py: Python<'_>, values: Vec<T>) -> PyResult<Bound<'_, PyArray1<T>>> {
    // Left to rust-numpy, an import that fails or is interrupted would panic.
    py.import("numpy")?;
    Ok(PyArray1::from_vec(py, values))
}

fn value_error(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub fn exception(error: Error) -> PyErr {
    let message = error.worded(Interface::Python);
    match error {
        Error::Io { file, source } => match source.raw_os_error() {
            // Given a number, `OSError` picks its own subclass.
            Some(number) if cfg!(unix) => {
                let cause = source.to_string().replace(&format!(" (os error {number})"), "");
                PyOSError::new_err((number, cause, file))
            }
            _ => io::Error::new(source.kind(), message).into(),
        },
        Error::Exists(_) | Error::UnfinishedRun(_) => PyFileExistsError::new_err(message),
        Error::Memory(_) => PyMemoryError::new_err(message),
        Error::Diverged(_) | Error::Interrupted(_) => PyRuntimeError::new_err(message),
        _ => value_error(message),
    }
}
