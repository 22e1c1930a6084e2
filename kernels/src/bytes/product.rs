//! Covers the output with tiles of byte products, and scales their sums back to `f32`.

use super::{
    ByteColumns, ByteRows, PackedBytes,
    panel::{BytePanel, ColumnTile, LeftTile},
};
use crate::{
    Isa, MatMut,
    dispatch::dispatch_bytes,
    meter::span,
    simd::{ByteSimd, FloatVector, IntVector, Simd},
    tile::{Tile, blocks, cover, load_row, load_vectors, store_row},
};

/// The rows of the left operand that stay in cache while the panels pass over them: 16 tiles.
const ROW_BLOCK: usize = 96;
/// Each 128 values of the shared dimension add under 2¹⁶ to a sum, so this many stay within 32 bits.
const DEEPEST: usize = 1 << 22;

/// The left operand of a product in bytes.
#[derive(Clone, Copy, Debug)]
pub enum ByteLeft<'a> {
    /// A matrix.
    Rows(&'a ByteRows),
    /// A matrix's transpose.
    Columns(&'a ByteColumns),
}

impl<'a> From<&'a ByteRows> for ByteLeft<'a> {
    fn from(rows: &'a ByteRows) -> Self {
        Self::Rows(rows)
    }
}

impl<'a> From<&'a ByteColumns> for ByteLeft<'a> {
    fn from(columns: &'a ByteColumns) -> Self {
        Self::Columns(columns)
    }
}

/// `out = left · right`, in bytes. It never allocates, and never reads `out`.
///
/// | Product | `left` | `right` |
/// | --- | --- | --- |
/// | The projection R·W | R's rows, as [`ByteRows`] | W |
/// | The gradient of R | the projection's gradient, as [`ByteRows`] | Wᵀ |
/// | The gradient of W | R's rows, as [`ByteColumns`] | the projection's gradient |
///
/// # Error
///
/// Each value of a left row a moves by at most α = max|a| / 36 when it is rounded, and each value of a right
/// column b by at most β = max|b| / 48, where a maximum counts as at least 1e-12. The sums are exact. So
/// with n values in each, a result is within α·Σ|b| + β·Σ|a| + n·α·β of a·b, and the rounding of `f32`. For
/// normally distributed values the error is typically 2% of a typical result.
///
/// A row or a column whose squares do not sum to a finite `f32` gives NaN. The shared dimension is at most 2²².
///
/// ```
/// use frbm_kernels::{ByteRows, Isa, MatMut, MatRef, PackedBytes, multiply_bytes};
///
/// let isa = Isa::best();
/// let mut left = ByteRows::default();
/// left.set(isa, MatRef::new(&[1.0, 0.5], 1, 2));
/// let mut right = PackedBytes::default();
/// right.set(isa, MatRef::new(&[2.0, 4.0], 2, 1));
/// let mut out = [0.0];
/// multiply_bytes(isa, &left, &right, MatMut::new(&mut out, 1, 1));
/// assert!((out[0] - 4.0).abs() < 0.1);
/// ```
pub fn multiply_bytes<'a>(isa: Isa, left: impl Into<ByteLeft<'a>>, right: &PackedBytes, out: MatMut<'_>) {
    multiply_blocks(isa, left.into(), right, out, false);
}

/// `out += left · right`, with the error of [`multiply_bytes`]. It never allocates.
pub fn multiply_add_bytes<'a>(isa: Isa, left: impl Into<ByteLeft<'a>>, right: &PackedBytes, out: MatMut<'_>) {
    multiply_blocks(isa, left.into(), right, out, true);
}

fn multiply_blocks(isa: Isa, left: ByteLeft<'_>, right: &PackedBytes, mut out: MatMut<'_>, add: bool) {
    let (rows, depth) = match left {
        ByteLeft::Rows(left) => (left.scales.len(), left.depth),
        ByteLeft::Columns(ByteColumns(left)) => (left.cols, left.depth),
    };
    assert_eq!(
        (out.rows(), depth, out.cols()),
        (rows, right.0.depth, right.0.cols),
        "the shapes do not multiply"
    );
    assert!(depth <= DEEPEST, "the shared dimension is too large for 32-bit sums");
    let cells = rows * out.cols();
    span!("multiply_bytes", ByteMultiplyAdd: cells * depth, bytes: (rows + out.cols()) * depth + 4 * cells);
    match left {
        ByteLeft::Rows(left) => {
            for rows in blocks(rows, ROW_BLOCK) {
                let block = RowsFrom { rows: left, first: rows.start };
                multiply_block(isa, block, right, out.reborrow().slice_rows(rows), add);
            }
        }
        ByteLeft::Columns(ByteColumns(left)) => {
            for (panel, rows) in left.iter() {
                multiply_block(isa, panel, right, out.reborrow().slice_rows(rows), add);
            }
        }
    }
}

fn multiply_block(isa: Isa, left: impl LeftBlock, right: &PackedBytes, mut out: MatMut<'_>, add: bool) {
    for (panel, cols) in right.0.iter() {
        let out = out.reborrow().slice_cols(cols);
        dispatch_bytes!(isa, bytes => multiply_panel(bytes, left, panel, out, add));
    }
}

#[inline(always)]
fn multiply_panel<S: Simd, B: ByteSimd<S>>(
    bytes: B,
    left: impl LeftBlock,
    panel: &BytePanel,
    mut out: MatMut<'_>,
    add: bool,
) {
    let rows = out.rows();
    for cols in blocks(out.cols(), S::PANEL) {
        let out = out.reborrow().slice_cols(cols.clone());
        let mut strip = Strip { bytes, left, panel, first: cols.start, out, add };
        cover(bytes.simd(), &mut strip, rows, cols.len());
    }
}

/// Some rows of a left operand.
trait LeftBlock: Copy {
    fn tile<const ROWS: usize>(self, first_row: usize) -> impl LeftTile<ROWS>;
    fn scales(&self) -> &[f32];
}

/// The rows from `first` on.
#[derive(Clone, Copy)]
struct RowsFrom<'a> {
    rows: &'a ByteRows,
    first: usize,
}

impl LeftBlock for RowsFrom<'_> {
    #[inline(always)]
    fn tile<const ROWS: usize>(self, first_row: usize) -> impl LeftTile<ROWS> {
        self.rows.tile(self.first + first_row)
    }

    #[inline(always)]
    fn scales(&self) -> &[f32] {
        &self.rows.scales[self.first..]
    }
}

impl LeftBlock for &BytePanel {
    #[inline(always)]
    fn tile<const ROWS: usize>(self, first_row: usize) -> impl LeftTile<ROWS> {
        ColumnTile { quads: &self.quads, first: first_row }
    }

    #[inline(always)]
    fn scales(&self) -> &[f32] {
        &self.scales.0
    }
}

/// As many of a panel's columns as one tile is wide, from column `first`.
struct Strip<'a, B, L> {
    bytes: B,
    left: L,
    panel: &'a BytePanel,
    first: usize,
    out: MatMut<'a>,
    add: bool,
}

impl<S: Simd, B: ByteSimd<S>, L: LeftBlock> Tile<S> for Strip<'_, B, L> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first_row: usize) {
        let left = self.left.tile(first_row);
        let sums = self.panel.products::<S, B, ROWS, VECTORS>(self.bytes, left, self.first);
        let column_scales: [S::Floats; VECTORS] = load_vectors(simd, &self.panel.scales.0[self.first..]);
        let row_scales = &self.left.scales()[first_row..][..ROWS];
        for r in 0..ROWS {
            let out = self.out.row(first_row + r);
            let mut values = if self.add { load_row(simd, out) } else { [simd.zero(); VECTORS] };
            for v in 0..VECTORS {
                let scale = column_scales[v] * simd.splat(row_scales[r]);
                values[v] = sums[r][v].to_floats().mul_add(scale, values[v]);
            }
            store_row(simd, values, out);
        }
    }
}
