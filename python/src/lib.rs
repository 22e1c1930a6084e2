//! `frbm._native`: the calls into Rust that the Python package is built on.

mod call;
mod convert;
mod kernels;
mod lines;
mod pool;
mod scorer;
mod setup;
mod source;
mod state;
mod stepper;
mod train;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        kernels::{hidden_product, log_sum_exp, project},
        scorer::Scorer,
        state::{FullScoreReturn, State},
        stepper::Stepper,
        train::train,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
