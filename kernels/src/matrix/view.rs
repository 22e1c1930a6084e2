//! Views to read.

use std::ops::Range;

use super::{check_dense, check_strided};

/// A view of rows, either evenly spaced or gathered by index.
#[derive(Clone, Copy, Debug)]
pub struct MatRef<'a> {
    // Invariant: for each stored row (`ids[row]`, or else `row`, for `row < rows`), the `cols` values at
    // `start + stored · stride` may be read for as long as 'a.
    start: *const f32,
    ids: Option<&'a [u32]>,
    rows: usize,
    cols: usize,
    stride: usize,
}

// SAFETY: by the invariant, a view is a set of `&[f32]`, which are `Send`.
unsafe impl Send for MatRef<'_> {}
// SAFETY: they are `Sync` too.
unsafe impl Sync for MatRef<'_> {}

impl<'a> MatRef<'a> {
    /// Views exactly `rows · cols` values.
    #[inline]
    pub fn new(data: &'a [f32], rows: usize, cols: usize) -> Self {
        check_dense(data.len(), rows, cols);
        Self::strided(data, rows, cols, cols)
    }

    /// Views rows that start `stride` values apart, which BLAS calls the leading dimension. `data` must reach
    /// the end of the last row. For column-major data, view the columns as rows and call [`t`](Self::t).
    ///
    /// ```
    /// let padded = [1.0, 2.0, f32::NAN, 3.0, 4.0];
    /// assert_eq!(frbm_kernels::MatRef::strided(&padded, 2, 2, 3).row(1), [3.0, 4.0]);
    /// ```
    #[inline]
    pub fn strided(data: &'a [f32], rows: usize, cols: usize, stride: usize) -> Self {
        check_strided(data.len(), rows, cols, stride);
        // SAFETY: every row lies within `data`, which is borrowed for 'a.
        unsafe { Self::from_raw_parts(data.as_ptr(), rows, cols, stride) }
    }

    /// # Safety
    ///
    /// For each `row < rows`, the `cols` values at `start + row · stride` may be read for as long as 'a.
    #[inline(always)]
    pub(super) unsafe fn from_raw_parts(start: *const f32, rows: usize, cols: usize, stride: usize) -> Self {
        Self { start, ids: None, rows, cols, stride }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(self) -> usize {
        self.cols
    }

    /// One row.
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        assert!(row < self.rows, "no such row");
        let stored = self.ids.map_or(row, |ids| ids[row] as usize);
        // SAFETY: the invariant covers this row.
        unsafe { std::slice::from_raw_parts(self.start.add(stored * self.stride), self.cols) }
    }

    /// The rows that `ids` names, in its order and without a copy. A view can be gathered once.
    #[inline]
    pub fn gather(self, ids: &'a [u32]) -> Self {
        assert!(self.ids.is_none(), "the view is already gathered");
        assert!(ids.iter().max().is_none_or(|&id| (id as usize) < self.rows), "no such row");
        Self { ids: Some(ids), rows: ids.len(), ..self }
    }

    /// A range of the rows.
    #[inline(always)]
    pub fn slice_rows(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.rows, "no such rows");
        let rows = range.len();
        match self.ids {
            Some(ids) => Self { ids: Some(&ids[range]), rows, ..self },
            // A view without rows may point outside the data. It never reads its pointer.
            None => Self { start: self.start.wrapping_add(range.start * self.stride), rows, ..self },
        }
    }

    /// A range of the columns.
    #[inline(always)]
    pub fn slice_cols(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.cols, "no such columns");
        Self { start: self.start.wrapping_add(range.start), cols: range.len(), ..self }
    }

    /// The transpose, as an operand of a product.
    #[inline]
    pub fn t(self) -> Operand<'a> {
        Operand { stored: self, transposed: true }
    }
}

/// A matrix or its transpose.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub(crate) stored: MatRef<'a>,
    pub(crate) transposed: bool,
}

impl Operand<'_> {
    /// Rows and columns.
    #[inline(always)]
    pub fn shape(self) -> (usize, usize) {
        let MatRef { rows, cols, .. } = self.stored;
        if self.transposed { (cols, rows) } else { (rows, cols) }
    }

    /// A range of the rows and of the columns.
    #[inline(always)]
    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (stored_rows, stored_cols) = if self.transposed { (cols, rows) } else { (rows, cols) };
        Self { stored: self.stored.slice_rows(stored_rows).slice_cols(stored_cols), ..self }
    }
}

impl<'a> From<MatRef<'a>> for Operand<'a> {
    fn from(stored: MatRef<'a>) -> Self {
        Self { stored, transposed: false }
    }
}
