//! Small conversions between Python's values and the library's.

use std::{fmt::Display, str::FromStr};

use numpy::{Element, PyArray1};
use pyo3::{exceptions::PyValueError, prelude::*};

/// An argument that is given by name, such as an instruction level.
pub struct Named<T>(pub T);

impl<T: FromStr<Err: Display>> FromPyObject<'_, '_> for Named<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let parsed = object.extract::<&str>()?.parse::<T>();
        parsed.map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }
}

pub fn array<T: Element>(py: Python<'_>, values: Vec<T>) -> PyResult<Bound<'_, PyArray1<T>>> {
    // Left to rust-numpy, an import that fails or is interrupted would panic.
    py.import("numpy")?;
    Ok(PyArray1::from_vec(py, values))
}
