//! `frbm._native`: the calls into Rust that the Python package is built on.

mod call;
mod convert;
mod exception;
mod kernels;
mod keywords;
mod lines;
mod loaded;
mod pool;
mod scorer;
mod setup;
mod source;
mod state;
mod stepper;
mod train;
mod warning;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        kernels::{hidden_product, log_sum_exp, project},
        loaded::Scorer,
        state::{FullScoreReturn, State},
        stepper::Stepper,
        train::train,
        warning::FrbmWarning,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `frbm` program, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| frbm::cli::main(arguments))
    }
}
