//! The matrix product under the projections.
//!
//! 1. Cut the left operand into blocks of rows, and the shared dimension into passes.
//! 2. For each block and pass, take the right operand's [panels](crate::pack) in turn.
//! 3. Cover the block's rows with register tiles, each as wide as the panel. A tile is 6 rows × 4 vectors with 32
//!    registers, 6 × 2 with 16, and 4 × 2 on SSE2.
//!
//! A tile reads the left operand in place, a broadcast at a time, so gathering or transposing it is free.
//!
//! Each output value is one chain of multiply-adds in the order of the shared dimension. So no way of splitting the
//! output changes a bit of it.

use crate::{
    Isa, MatMut, MatRef, Operand, Packed,
    dispatch::dispatch,
    element::{Float, accumulate},
    matrix::{CacheLine, LINE_FLOATS},
    meter::span,
    pack::{pack_panel, panel_width},
    simd::Simd,
    tile::{Tile, blocks, cover, load_row, store_row},
};

/// The values of a panel that stay in L1 while tiles pass over it: 32 KiB.
const PANEL_BLOCK: usize = 8192;
/// The most of the shared dimension in one pass, for levels whose narrow panels would allow more.
const DEPTH_BLOCK: usize = 256;
/// The rows of the left operand that stay in L2 while the panels pass over them: 40 tiles, and at most 240 KiB.
const ROW_BLOCK: usize = 240;

/// The right operand of a product.
#[derive(Clone, Copy, Debug)]
pub enum Right<'a> {
    /// Packed ahead of time, for a matrix that is used more than once.
    Packed(&'a Packed),
    /// Packed on the stack, a block at a time.
    Plain(Operand<'a>),
}

impl<'a> From<&'a Packed> for Right<'a> {
    fn from(packed: &'a Packed) -> Self {
        Self::Packed(packed)
    }
}

impl<'a, T: Into<Operand<'a>>> From<T> for Right<'a> {
    fn from(operand: T) -> Self {
        Self::Plain(operand.into())
    }
}

/// `out = left · right`. It never allocates, and never reads `out`.
pub fn multiply<'a>(isa: Isa, left: impl Into<Operand<'a>>, right: impl Into<Right<'a>>, out: MatMut<'_>) {
    multiply_blocks(isa, left.into(), right.into(), out, false);
}

/// `out += left · right`. It never allocates.
pub fn multiply_add<'a>(
    isa: Isa,
    left: impl Into<Operand<'a>>,
    right: impl Into<Right<'a>>,
    out: MatMut<'_>,
) {
    multiply_blocks(isa, left.into(), right.into(), out, true);
}

fn multiply_blocks(isa: Isa, left: Operand<'_>, right: Right<'_>, mut out: MatMut<'_>, add: bool) {
    let (rows, depth) = left.shape();
    let right_shape = match right {
        Right::Packed(packed) => {
            assert_eq!(packed.isa(), isa, "packed for another instruction level");
            packed.shape()
        }
        Right::Plain(operand) => operand.shape(),
    };
    assert_eq!(out.rows(), rows, "the shapes do not multiply");
    assert_eq!(right_shape, (depth, out.cols()), "the shapes do not multiply");
    let cols = out.cols();
    span!("multiply", MultiplyAdd: rows * depth * cols, bytes: 4 * ((rows + cols) * depth + rows * cols));
    if depth == 0 {
        if !add {
            out.fill(0.0);
        }
        return;
    }

    let width = panel_width(isa);
    // Equal passes, as a short last one would pay a whole tile's loads and stores for little work.
    let passes = depth.div_ceil(DEPTH_BLOCK.min(PANEL_BLOCK / width));
    let pass_depth = depth.div_ceil(passes);
    // Made only when needed, as clearing it costs as much as a small product.
    let mut scratch = None;
    for rows in blocks(rows, ROW_BLOCK) {
        for shared in blocks(depth, pass_depth) {
            let left = left.block(rows.clone(), shared.clone());
            for (index, cols) in blocks(out.cols(), width).enumerate() {
                let panel: &[f32] = match right {
                    Right::Packed(packed) => &packed.panel(index)[shared.start * width..],
                    Right::Plain(operand) => {
                        let panel = bytemuck::cast_slice_mut(scratch.get_or_insert_with(new_scratch));
                        pack_panel(isa, operand.block(shared.clone(), cols.clone()), panel);
                        panel
                    }
                };
                let panel = &panel[..shared.len() * width];
                let out = out.reborrow().slice_rows(rows.clone()).slice_cols(cols);
                let add = add || shared.start > 0;
                if left.transposed {
                    PanelProduct::<true> { left: left.stored, panel, out, add }.compute(isa);
                } else {
                    PanelProduct::<false> { left: left.stored, panel, out, add }.compute(isa);
                }
            }
        }
    }
}

/// Room for one pass of one panel.
fn new_scratch() -> [CacheLine; PANEL_BLOCK / LINE_FLOATS] {
    [CacheLine::ZERO; PANEL_BLOCK / LINE_FLOATS]
}

/// One pass of one panel, for a block of rows. `left` is stored as the transpose if `TRANSPOSED`.
struct PanelProduct<'a, const TRANSPOSED: bool> {
    left: MatRef<'a>,
    panel: &'a [f32],
    out: MatMut<'a>,
    add: bool,
}

impl<const TRANSPOSED: bool> PanelProduct<'_, TRANSPOSED> {
    fn compute(self, isa: Isa) {
        let rows = self.out.rows();
        let cols = self.out.cols();
        dispatch!(isa, simd => {
            // Behind the closure's pointer, the fields would be read again after each store.
            let mut product = self;
            cover(simd, &mut product, rows, cols)
        });
    }
}

impl<S: Simd, const TRANSPOSED: bool> Tile<S> for PanelProduct<'_, TRANSPOSED> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first_row: usize) {
        let mut sums = [[simd.zero(); VECTORS]; ROWS];
        if self.add {
            for r in 0..ROWS {
                sums[r] = load_row(simd, self.out.row(first_row + r));
            }
        }

        let depth = self.panel.len() / S::PANEL;
        let right = self.panel.chunks_exact(S::PANEL);
        if TRANSPOSED {
            let left = self.left;
            let column = |k: usize, r: usize| left.row(k)[first_row..][..ROWS][r];
            accumulate::<S, _, ROWS, VECTORS>(Float(simd), &mut sums, depth, column, right);
        } else {
            // Cutting the rows first spares the loop its bounds checks.
            let mut rows: [&[f32]; ROWS] = [&[]; ROWS];
            for r in 0..ROWS {
                rows[r] = &self.left.row(first_row + r)[..depth];
            }
            accumulate::<S, _, ROWS, VECTORS>(Float(simd), &mut sums, depth, |k, r| rows[r][k], right);
        }

        for r in 0..ROWS {
            store_row(simd, sums[r], self.out.row(first_row + r));
        }
    }
}
