//! Row-major matrices: an aligned owner, a view that can gather rows, and a view that splits either way.
//!
//! The views hold pointers, not slices. Two blocks side by side interleave in memory, so a slice over one
//! would also cover the other, which another thread may be writing.

#[cfg(feature = "ndarray")]
mod from_ndarray;
mod owned;
mod view;
mod view_mut;

#[cfg(feature = "ndarray")]
pub use from_ndarray::LayoutError;
pub use owned::Matrix;
pub use view::{MatRef, Operand};
pub use view_mut::MatMut;

/// Floats that fill a cache line and start on one. No vector load from a list of them straddles two lines.
pub(crate) type CacheLine = wide::f32x16;
const _: () = assert!(align_of::<CacheLine>() == 64);

/// The floats in a [`CacheLine`].
pub(crate) const LINE_FLOATS: usize = size_of::<CacheLine>() / size_of::<f32>();

/// Panics unless `len` values fill the shape exactly.
#[inline]
fn check_dense(len: usize, rows: usize, cols: usize) {
    assert_eq!(Some(len), rows.checked_mul(cols), "the data does not fill the shape");
}

/// Panics unless `len` values hold `rows` separate rows that start `stride` apart.
#[inline]
fn check_strided(len: usize, rows: usize, cols: usize, stride: usize) {
    assert!(cols <= stride, "the stride is shorter than a row");
    if let Some(last_row) = rows.checked_sub(1) {
        let end = last_row.checked_mul(stride).and_then(|start| start.checked_add(cols));
        assert!(end.is_some_and(|end| end <= len), "the data ends before the last row does");
    }
}
