//! Views of `ndarray`'s views, without a copy.

use std::fmt;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::{MatMut, MatRef, Operand};

/// An `ndarray` view whose rows run backwards, or whose values are not side by side within a row.
///
/// [`MatRef`] and [`MatMut`] take any other view by `try_from`. [`Operand`] also takes a column-major one.
///
/// ```
/// use frbm_kernels::{Isa, MatMut, Operand, multiply};
/// use ndarray::{Array2, array, s};
///
/// let a = array![[1.0, 2.0, 9.0], [3.0, 4.0, 9.0]];
/// let block = a.slice(s![.., ..2]);
/// let mut out = Array2::zeros((2, 2));
/// let left = Operand::try_from(block)?;
/// let right = Operand::try_from(block.t())?;
/// multiply(Isa::best(), left, right, MatMut::try_from(out.view_mut())?);
/// assert_eq!(out, array![[5.0, 11.0], [11.0, 25.0]]);
/// # Ok::<(), frbm_kernels::LayoutError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LayoutError {
    strides: [isize; 2],
}

impl fmt::Display for LayoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "an array with strides {:?} is not row-major; copy it with `as_standard_layout`",
            self.strides
        )
    }
}

impl std::error::Error for LayoutError {}

/// The values from one row to the next, if the array is row-major.
fn row_stride(array: ArrayView2<'_, f32>) -> Result<usize, LayoutError> {
    let strides = [array.strides()[0], array.strides()[1]];
    let [between_rows, within_row] = strides;
    // A stride that is never stepped along may be anything.
    if array.is_empty() {
        return Ok(0);
    }
    if array.ncols() > 1 && within_row != 1 {
        return Err(LayoutError { strides });
    }
    if array.nrows() == 1 {
        return Ok(0);
    }
    usize::try_from(between_rows).map_err(|_| LayoutError { strides })
}

impl<'a> TryFrom<ArrayView2<'a, f32>> for MatRef<'a> {
    type Error = LayoutError;

    fn try_from(array: ArrayView2<'a, f32>) -> Result<Self, LayoutError> {
        let stride = row_stride(array)?;
        // SAFETY: these rows are exactly the array's elements, which it lends for 'a.
        Ok(unsafe { Self::from_raw_parts(array.as_ptr(), array.nrows(), array.ncols(), stride) })
    }
}

impl<'a> TryFrom<ArrayViewMut2<'a, f32>> for MatMut<'a> {
    type Error = LayoutError;

    fn try_from(mut array: ArrayViewMut2<'a, f32>) -> Result<Self, LayoutError> {
        let stride = row_stride(array.view())?;
        // SAFETY: these rows are exactly the array's elements. A mutable view's elements never overlap, and it
        // gives them up for 'a.
        Ok(unsafe { Self::from_raw_parts(array.as_mut_ptr(), array.nrows(), array.ncols(), stride) })
    }
}

impl<'a> TryFrom<ArrayView2<'a, f32>> for Operand<'a> {
    type Error = LayoutError;

    fn try_from(array: ArrayView2<'a, f32>) -> Result<Self, LayoutError> {
        match MatRef::try_from(array) {
            Ok(row_major) => Ok(row_major.into()),
            Err(error) => MatRef::try_from(array.reversed_axes()).map(MatRef::t).map_err(|_| error),
        }
    }
}
