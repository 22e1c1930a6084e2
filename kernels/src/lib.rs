//! SIMD CPU kernels for factored RBM language models: slices in, slices out.
//!
//! | Kernel | Entry points |
//! | --- | --- |
//! | The R·W projection and its backward products | [`project`], [`input_gradient`], [`weight_gradient`] |
//! | The same products in bytes, with a stated error | [`multiply_bytes`], [`multiply_add_bytes`] |
//! | The log1p-exp hidden product and its gradient | [`hidden_product`], [`hidden_gradient`] |
//! | That gradient over the few words that matter | [`sparse_softmax`], [`sparse_hidden_gradient`] |
//! | Log-sum-exp over the vocabulary | [`log_sum_exp`], [`softmax`], [`draw`], [`WordSampler`] |
//! | A few words' gains from 16-bit tables, and a fitted normaliser | [`sum_drives`], [`HiddenUnits`], [`ByteAffine`] |
//!
//! Each is written once and compiled for every instruction level. An [`Isa`] picks the level at run
//! time, so a plain release build gets full speed. Kernels start no threads: split the output with
//! [`MatMut::split_rows`] or [`MatMut::split_cols`] and run the parts on any pool.
//!
//! Every function is safe, and panics if its shapes disagree.
//!
//! ```
//! use frbm_kernels::{Isa, MatMut, MatRef, Packed, log_sum_exp, project};
//!
//! let isa = Isa::best();
//! let embeddings = MatRef::new(&[1.0, 0.0, 0.0, 1.0, 1.0, 1.0], 3, 2);
//! let weights = Packed::new(isa, MatRef::new(&[1.0, 2.0, 3.0, 4.0], 2, 2));
//! let mut out = [0.0; 4];
//! project(embeddings.gather(&[2, 0]), &weights, MatMut::new(&mut out, 2, 2));
//! assert_eq!(out, [4.0, 6.0, 1.0, 2.0]);
//! assert!((log_sum_exp(isa, &[1000.0, 1000.0]) - 1000.693).abs() < 1e-3);
//! ```

#![warn(missing_docs)]

mod bytes;
mod dense;
mod draw;
mod element;
mod elementwise;
mod fixed;
mod hidden;
mod isa;
mod log_sum_exp;
pub mod math;
mod matrix;
#[cfg(feature = "meter")]
pub mod meter;
mod multiply;
mod noise;
mod optimizer;
mod pack;
pub mod peak;
mod projection;
pub mod reference;
mod rows;
mod simd;
mod sparse_softmax;
mod tabulated;
mod tile;

/// Without the feature, a kernel's span is only checked by the compiler.
#[cfg(not(feature = "meter"))]
mod meter {
    macro_rules! span {
        ($name:literal, $operation:ident: $count:expr, bytes: $bytes:expr) => {
            let _ = || -> [usize; 2] { [$count, $bytes] };
        };
    }
    pub(crate) use span;
}

pub use bytes::{
    ByteAffine, ByteColumns, ByteFractions, ByteLeft, ByteRows, PackedBytes, multiply_add_bytes,
    multiply_bytes,
};
pub use dense::dense_product;
pub use draw::{QuantizedWords, WordSampler};
pub use elementwise::{add_scaled, blend, dot, scale, sigmoid_of_sum, through_sigmoid};
pub use fixed::{FixedPoint, FixedSum};
pub use hidden::{
    ContextFactors, InputFactors, WordFactors, hidden_gain, hidden_gradient, hidden_product,
    sparse_hidden_gradient,
};
pub use isa::{Isa, IsaError};
pub use log_sum_exp::{LogSum, draw, log_sum_exp, log_sum_exp_rows, softmax};
#[cfg(feature = "ndarray")]
pub use matrix::LayoutError;
pub use matrix::{MatMut, MatRef, Matrix, Operand};
pub use multiply::{Right, multiply, multiply_add};
pub use noise::{bernoulli, dropout, dropout_rows};
pub use optimizer::{AdamStep, MomentumStep};
pub use pack::Packed;
pub use projection::{input_gradient, project, weight_gradient};
pub use rand_core::{self, Rng};
pub use rows::{add_rows, prefetch, scatter_add, sum_rows};
pub use sparse_softmax::{Weighted, sparse_softmax};
pub use tabulated::{HiddenUnits, TableLine, sum_drives, tabulate_drive, tabulate_input};
pub use tile::{TILE_ROWS, blocks};
