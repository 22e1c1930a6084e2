//! Each kernel's workload, with its baseline and its check against `f64`.

pub(super) mod hidden;
pub(super) mod projection;
pub(super) mod vocabulary;

/// The largest of `error(row, col)` over a few hundred cells spread through a matrix. NaN counts as largest.
fn largest_error(rows: usize, cols: usize, error: impl Fn(usize, usize) -> f64) -> f64 {
    let cells = (0..rows * cols).step_by((rows * cols / 300) | 1).chain([rows * cols - 1]);
    cells.map(|cell| error(cell / cols, cell % cols).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}
