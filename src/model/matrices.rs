//! Small operations on whole matrices, which the passes through a model share.

use frbm_kernels::{MatMut, MatRef, Matrix};

/// Gives `out` the shape and the values of `source`, reusing its memory.
#[inline]
pub(crate) fn copy_matrix(source: MatRef<'_>, out: &mut Matrix) {
    out.reshape(source.rows(), source.cols());
    out.view_mut().copy_from(source);
}

/// Keeps the first `kept` rows of `matrix`, and puts a copy of `rows` after them. Returns that copy.
#[inline]
pub(crate) fn append_rows<'a>(matrix: &'a mut Matrix, kept: usize, rows: MatRef<'_>) -> MatMut<'a> {
    let end = kept + rows.rows();
    matrix.reshape(end, rows.cols());
    let mut copy = matrix.view_mut().slice_rows(kept..end);
    copy.copy_from(rows);
    copy
}

/// Sets every row of `out` to `values`, such as a bias that a product is then added to.
#[inline]
pub(crate) fn repeat_row(values: &[f32], mut out: MatMut<'_>) {
    for row in 0..out.rows() {
        out.row(row).copy_from_slice(values);
    }
}

/// The memory that a [`Matrix`] takes, with its padding.
pub(crate) fn matrix_bytes(rows: usize, cols: usize) -> u64 {
    Matrix::bytes_for(rows, cols)
}
