//! Matrix products in bytes, at about four times the speed of `f32`.
//!
//! 1. Each row of the left operand is scaled and rounded to 7 bits, and each column of the right one to 8
//!    ([`round`]).
//! 2. The bytes are multiplied and summed exactly, in integers ([`panel`]).
//! 3. Each sum is multiplied by its row's scale and its column's ([`product`]).
//!
//! So all the error is that of step 1, and the instruction that does step 2 changes no bit.

mod fractions;
mod operands;
pub(crate) mod panel;
mod product;
pub(crate) mod round;
mod round_columns;

pub use fractions::{ByteAffine, ByteFractions};
pub use operands::{ByteColumns, ByteRows, PackedBytes};
pub use product::{ByteLeft, multiply_add_bytes, multiply_bytes};
