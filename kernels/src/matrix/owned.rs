//! The matrix that owns its values.

use bytemuck::{must_cast_slice, must_cast_slice_mut};

use super::{CacheLine, LINE_FLOATS, MatMut, MatRef};

/// An owned matrix whose rows each start on a cache line.
#[derive(Clone, Debug, Default)]
pub struct Matrix {
    /// At least `rows · stride` values.
    lines: Vec<CacheLine>,
    rows: usize,
    cols: usize,
    stride: usize,
}

/// The values from the start of one row to the start of the next.
fn stride_for(cols: usize) -> Option<usize> {
    const KIBIBYTE: usize = 1024 / size_of::<f32>();
    let whole_lines = cols.checked_next_multiple_of(LINE_FLOATS)?;
    // Rows a multiple of 1 KiB apart would crowd into a few cache sets.
    let spacing = if whole_lines.is_multiple_of(KIBIBYTE) { LINE_FLOATS } else { 0 };
    whole_lines.checked_add(spacing)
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
            for (col, out) in matrix.row_mut(row).iter_mut().enumerate() {
                *out = value(row, col);
            }
        }
        matrix
    }

    /// The bytes that a matrix of this shape allocates, with its padding. It stops at `u64::MAX`.
    pub fn bytes_for(rows: usize, cols: usize) -> u64 {
        let stride = stride_for(cols).map_or(u64::MAX, |stride| stride as u64);
        stride.saturating_mul(rows as u64).saturating_mul(size_of::<f32>() as u64)
    }

    /// Changes the shape, allocating only to grow.
    ///
    /// If `cols` stays the same, the rows that remain keep their values. Every other value is zero.
    pub fn reshape(&mut self, rows: usize, cols: usize) {
        let kept_rows = if cols == self.cols { rows.min(self.rows) } else { 0 };
        self.lines.truncate(kept_rows * self.stride / LINE_FLOATS);
        self.reshape_for_overwrite(rows, cols);
    }

    /// [`reshape`](Self::reshape) without the zeroing, for a caller that writes each new value before it reads it.
    /// Until then, those values are whatever the matrix once held.
    pub fn reshape_for_overwrite(&mut self, rows: usize, cols: usize) {
        let stride = stride_for(cols).expect("the matrix is too large");
        let lines = rows.checked_mul(stride / LINE_FLOATS).expect("the matrix is too large");
        if lines > self.lines.len() {
            self.lines.reserve_exact(lines - self.lines.len());
            self.lines.resize(lines, CacheLine::ZERO);
        }
        self.rows = rows;
        self.cols = cols;
        self.stride = stride;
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
        assert!(row < self.rows, "no such row");
        &must_cast_slice(&self.lines)[row * self.stride..][..self.cols]
    }

    /// One row, to write.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows, "no such row");
        &mut must_cast_slice_mut(&mut self.lines)[row * self.stride..][..self.cols]
    }

    /// Every value, in row-major order.
    pub fn values(&self) -> impl Iterator<Item = f32> + '_ {
        (0..self.rows).flat_map(|row| self.row(row).iter().copied())
    }

    /// A view of the whole.
    #[inline]
    pub fn view(&self) -> MatRef<'_> {
        MatRef::strided(must_cast_slice(&self.lines), self.rows, self.cols, self.stride)
    }

    /// A view of the whole, to write.
    #[inline]
    pub fn view_mut(&mut self) -> MatMut<'_> {
        MatMut::strided(must_cast_slice_mut(&mut self.lines), self.rows, self.cols, self.stride)
    }
}

impl PartialEq for Matrix {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows && self.cols == other.cols && self.values().eq(other.values())
    }
}
