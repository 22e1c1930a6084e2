//! Views to write.

use std::{marker::PhantomData, ops::Range};

use super::{MatRef, check_dense, check_strided};

/// An exclusive view of a block.
#[derive(Debug)]
pub struct MatMut<'a> {
    // Invariant: what `from_raw_parts` asks of its caller.
    start: *mut f32,
    rows: usize,
    cols: usize,
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: by the invariant, a view is a set of disjoint `&mut [f32]`, which are `Send`.
unsafe impl Send for MatMut<'_> {}

impl<'a> MatMut<'a> {
    /// Views exactly `rows · cols` values.
    #[inline]
    pub fn new(data: &'a mut [f32], rows: usize, cols: usize) -> Self {
        check_dense(data.len(), rows, cols);
        Self::strided(data, rows, cols, cols)
    }

    /// Views rows that start `stride` values apart, as [`MatRef::strided`] does. No kernel touches the values
    /// between them.
    #[inline]
    pub fn strided(data: &'a mut [f32], rows: usize, cols: usize, stride: usize) -> Self {
        check_strided(data.len(), rows, cols, stride);
        // SAFETY: the rows are separate and lie within `data`, which is borrowed exclusively for 'a.
        unsafe { Self::from_raw_parts(data.as_mut_ptr(), rows, cols, stride) }
    }

    /// # Safety
    ///
    /// For each `row < rows`, the `cols` values at `start + row · stride` overlap no other row, and only the
    /// view may touch them for as long as 'a.
    #[inline(always)]
    pub(super) unsafe fn from_raw_parts(start: *mut f32, rows: usize, cols: usize, stride: usize) -> Self {
        Self { start, rows, cols, stride, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// One row.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows, "no such row");
        // SAFETY: the invariant covers this row, and `&mut self` lends one row at a time.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.stride), self.cols) }
    }

    /// The same block, to read.
    #[inline(always)]
    pub fn view(&self) -> MatRef<'_> {
        // SAFETY: the rows are this view's own, and nothing can write them while `self` is borrowed.
        unsafe { MatRef::from_raw_parts(self.start, self.rows, self.cols, self.stride) }
    }

    /// The same block, borrowed for a shorter time.
    #[inline(always)]
    pub fn reborrow(&mut self) -> MatMut<'_> {
        MatMut { borrow: PhantomData, ..*self }
    }

    /// The rows before `at`, and the rest.
    #[inline(always)]
    pub fn split_rows(self, at: usize) -> (Self, Self) {
        assert!(at <= self.rows, "no such row");
        // A view without rows may point outside the data. It never reads its pointer.
        let start = self.start.wrapping_add(at * self.stride);
        (Self { rows: at, ..self }, Self { start, rows: self.rows - at, ..self })
    }

    /// The columns before `at`, and the rest.
    #[inline(always)]
    pub fn split_cols(self, at: usize) -> (Self, Self) {
        assert!(at <= self.cols, "no such column");
        let start = self.start.wrapping_add(at);
        (Self { cols: at, ..self }, Self { start, cols: self.cols - at, ..self })
    }

    /// A range of the rows.
    #[inline(always)]
    pub fn slice_rows(self, range: Range<usize>) -> Self {
        let (up_to_end, _) = self.split_rows(range.end);
        let (_, from_start) = up_to_end.split_rows(range.start);
        from_start
    }

    /// A range of the columns.
    #[inline(always)]
    pub fn slice_cols(self, range: Range<usize>) -> Self {
        let (up_to_end, _) = self.split_cols(range.end);
        let (_, from_start) = up_to_end.split_cols(range.start);
        from_start
    }

    /// Sets every value.
    pub fn fill(&mut self, value: f32) {
        // A constant zero lets the compiler call `memset`, which has the CPU's widest stores.
        if value.to_bits() == 0 {
            (0..self.rows).for_each(|row| self.row(row).fill(0.0));
        } else {
            (0..self.rows).for_each(|row| self.row(row).fill(value));
        }
    }

    /// Copies a matrix of the same shape.
    pub fn copy_from(&mut self, source: MatRef<'_>) {
        assert_eq!((self.rows, self.cols), (source.rows(), source.cols()), "the shapes differ");
        (0..self.rows).for_each(|row| self.row(row).copy_from_slice(source.row(row)));
    }
}
