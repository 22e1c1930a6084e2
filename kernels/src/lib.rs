#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
// Only the modules that are marked below, and the `dispatch!` macros, hold `unsafe` code.
#![deny(unsafe_code)]

mod bytes;
#[cfg(feature = "dense-product")]
#[allow(unsafe_code)]
mod dense;
mod dispatch;
mod draw;
mod element;
mod elementwise;
mod fixed;
mod hidden;
mod isa;
mod log_sum_exp;
pub mod math;
#[allow(unsafe_code)]
mod matrix;
#[cfg(feature = "meter")]
#[allow(unsafe_code)]
pub mod meter;
mod multiply;
mod noise;
mod optimizer;
mod pack;
pub mod peak;
#[allow(unsafe_code)]
mod prefetch;
mod projection;
pub mod reference;
mod rows;
#[allow(unsafe_code)]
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
#[cfg(feature = "dense-product")]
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
pub use prefetch::prefetch;
pub use projection::{input_gradient, project, weight_gradient};
pub use rand_core::{self, Rng};
pub use rows::{add_rows, scatter_add, sum_rows};
pub use simd::{PANEL_COLS, TILE_ROWS};
pub use sparse_softmax::{Weighted, sparse_softmax};
pub use tabulated::{HiddenUnits, TableLine, sum_drives, tabulate_drive, tabulate_input};
pub use tile::blocks;
