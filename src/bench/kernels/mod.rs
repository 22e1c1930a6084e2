//! Each kernel's workload, with its baseline and its check against `f64`.

pub(super) mod bytes;
pub(super) mod fixed;
pub(super) mod hidden;
mod plain;
pub(super) mod projection;
pub(super) mod sparse;
pub(super) mod tabulated;
pub(super) mod vocabulary;

use frbm_kernels::Matrix;

/// The bytes of these matrices' values.
fn bytes_of<const N: usize>(matrices: [&Matrix; N]) -> usize {
    matrices.iter().map(|matrix| size_of::<f32>() * matrix.rows() * matrix.cols()).sum()
}

/// A few hundred cells spread through a matrix, each as its row and column.
fn spread_cells(rows: usize, cols: usize) -> impl Iterator<Item = (usize, usize)> {
    let cells = (0..rows * cols).step_by((rows * cols / 300) | 1).chain([rows * cols - 1]);
    cells.map(move |cell| (cell / cols, cell % cols))
}

/// The largest of `error(row, col)` over [`spread_cells`]. NaN counts as largest.
fn largest_error(rows: usize, cols: usize, error: impl Fn(usize, usize) -> f64) -> f64 {
    spread_cells(rows, cols).map(|(row, col)| error(row, col).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}
