//! Row-major matrices: an aligned owner, a view that can gather rows, and a view that splits either way.

use std::{marker::PhantomData, ops::Range};

use crate::simd::MAX_LANES;

/// Floats that start on a cache line, so that no vector load straddles two.
#[derive(Clone, Debug, Default)]
pub(crate) struct Aligned(Vec<wide::f32x16>);

impl Aligned {
    /// Makes room for at least `len` values. It never shrinks, so reuse does not allocate.
    pub(crate) fn grow(&mut self, len: usize) {
        let lines = len.div_ceil(MAX_LANES);
        if lines > self.0.len() {
            self.0.reserve_exact(lines - self.0.len());
            self.0.resize(lines, wide::f32x16::ZERO);
        }
    }

    #[inline(always)]
    pub(crate) fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline(always)]
    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// An owned matrix whose rows each start on a cache line.
#[derive(Clone, Debug, Default)]
pub struct Matrix {
    data: Aligned,
    rows: usize,
    cols: usize,
    stride: usize,
}

impl Matrix {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Self {
        let mut matrix = Self::default();
        matrix.reshape(rows, cols);
        matrix
    }

    /// A matrix of `value(row, col)`, called in row-major order.
    pub fn from_fn(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        let mut matrix = Self::zeros(rows, cols);
        for row in 0..rows {
            matrix.row_mut(row).iter_mut().enumerate().for_each(|(col, out)| *out = value(row, col));
        }
        matrix
    }

    /// Changes the shape, allocating only to grow. Rows keep their values if `cols` stays the same.
    pub fn reshape(&mut self, rows: usize, cols: usize) {
        let padded = cols.checked_next_multiple_of(MAX_LANES).expect("the matrix is too large");
        // Rows a multiple of 1 KiB apart would crowd into a few cache sets.
        let stride = if padded.is_multiple_of(256) { padded + MAX_LANES } else { padded };
        self.data.grow(rows.checked_mul(stride).expect("the matrix is too large"));
        (self.rows, self.cols, self.stride) = (rows, cols, stride);
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// One row.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        self.view().row(row)
    }

    /// One row, to write.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows, "no such row");
        &mut self.data.values_mut()[row * self.stride..][..self.cols]
    }

    /// Every value, in row-major order.
    pub fn values(&self) -> impl Iterator<Item = f32> + '_ {
        (0..self.rows).flat_map(|row| self.row(row).iter().copied())
    }

    /// A view of the whole.
    #[inline]
    pub fn view(&self) -> MatRef<'_> {
        MatRef::strided(self.data.values(), self.rows, self.cols, self.stride)
    }

    /// A view of the whole, to write.
    #[inline]
    pub fn view_mut(&mut self) -> MatMut<'_> {
        MatMut::strided(self.data.values_mut(), self.rows, self.cols, self.stride)
    }
}

impl PartialEq for Matrix {
    fn eq(&self, other: &Self) -> bool {
        (self.rows, self.cols) == (other.rows, other.cols) && self.values().eq(other.values())
    }
}

/// A view of rows, either consecutive or gathered by index.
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
        assert_eq!(Some(data.len()), rows.checked_mul(cols), "the data does not fill the shape");
        Self::strided(data, rows, cols, cols)
    }

    #[inline]
    fn strided(data: &'a [f32], rows: usize, cols: usize, stride: usize) -> Self {
        assert!(cols <= stride && rows * stride <= data.len());
        Self { start: data.as_ptr(), ids: None, rows, cols, stride }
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

    #[inline(always)]
    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (rows, cols) = if self.transposed { (cols, rows) } else { (rows, cols) };
        Self { stored: self.stored.slice_rows(rows).slice_cols(cols), ..self }
    }
}

impl<'a> From<MatRef<'a>> for Operand<'a> {
    fn from(stored: MatRef<'a>) -> Self {
        Self { stored, transposed: false }
    }
}

/// An exclusive view of a block. It holds a pointer since blocks side by side interleave in memory.
#[derive(Debug)]
pub struct MatMut<'a> {
    // Invariant: `cols <= stride`, and for each `row < rows` this view alone may touch the `cols`
    // values at `start + row · stride`, for as long as 'a.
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
        assert_eq!(Some(data.len()), rows.checked_mul(cols), "the data does not fill the shape");
        Self::strided(data, rows, cols, cols)
    }

    #[inline]
    fn strided(data: &'a mut [f32], rows: usize, cols: usize, stride: usize) -> Self {
        assert!(cols <= stride && rows * stride <= data.len());
        Self { start: data.as_mut_ptr(), rows, cols, stride, borrow: PhantomData }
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
        MatRef { start: self.start, ids: None, rows: self.rows, cols: self.cols, stride: self.stride }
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
        let start = self.start.wrapping_add(at * self.stride);
        (Self { rows: at, ..self }, Self { start, rows: self.rows - at, ..self })
    }

    /// The columns before `at`, and the rest.
    #[inline(always)]
    pub fn split_cols(self, at: usize) -> (Self, Self) {
        assert!(at <= self.cols, "no such column");
        // A view without rows may dangle, and never reads its pointer.
        let start = self.start.wrapping_add(at);
        (Self { cols: at, ..self }, Self { start, cols: self.cols - at, ..self })
    }

    /// A range of the rows.
    #[inline(always)]
    pub fn slice_rows(self, range: Range<usize>) -> Self {
        self.split_rows(range.end).0.split_rows(range.start).1
    }

    /// A range of the columns.
    #[inline(always)]
    pub fn slice_cols(self, range: Range<usize>) -> Self {
        self.split_cols(range.end).0.split_cols(range.start).1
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
        assert_eq!((self.rows, self.cols), (source.rows, source.cols), "the shapes differ");
        (0..self.rows).for_each(|row| self.row(row).copy_from_slice(source.row(row)));
    }
}
