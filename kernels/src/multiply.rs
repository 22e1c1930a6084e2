//! The matrix product under the projections.
//!
//! The left operand is read in place, a broadcast at a time, so gathering or transposing it is free.
//! The right one is read as packed panels. Each output value is one chain of multiply-adds in the
//! order of the shared dimension, so no way of splitting the output changes a bit of it.

use crate::{
    Isa, MatMut, MatRef, Operand, Packed,
    element::{Float, accumulate},
    isa::dispatch,
    meter::span,
    pack::{pack_panel, panel_width},
    simd::{MAX_LANES, Vector},
    tile::{Tile, blocks, cover, load_row, store_row},
};

/// The values of a panel that stay in L1 while tiles pass over it: 32 KiB.
const PANEL_BLOCK: usize = 8192;
/// The most of the shared dimension in one pass, for levels whose narrow panels would allow more.
const DEPTH_BLOCK: usize = 256;
/// The rows of the left operand that stay in L2 while the panels pass over them.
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
    assert_eq!((out.rows(), (depth, out.cols())), (rows, right_shape), "the shapes do not multiply");
    let cols = out.cols();
    span!("multiply", MultiplyAdd: rows * depth * cols, bytes: 4 * ((rows + cols) * depth + rows * cols));
    if depth == 0 {
        return if !add {
            out.fill(0.0)
        };
    }

    let width = panel_width(isa);
    // Equal passes, as a short last one would pay a whole tile's loads and stores for little work.
    let pass = depth.div_ceil(depth.div_ceil(DEPTH_BLOCK.min(PANEL_BLOCK / width)));
    let mut scratch = None;
    for rows in blocks(rows, ROW_BLOCK) {
        for shared in blocks(depth, pass) {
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

/// Made only when needed, as clearing it costs as much as a small product.
fn new_scratch() -> [wide::f32x16; PANEL_BLOCK / MAX_LANES] {
    [wide::f32x16::ZERO; PANEL_BLOCK / MAX_LANES]
}

struct PanelProduct<'a, const TRANSPOSED: bool> {
    left: MatRef<'a>,
    panel: &'a [f32],
    out: MatMut<'a>,
    add: bool,
}

impl<const TRANSPOSED: bool> PanelProduct<'_, TRANSPOSED> {
    fn compute(self, isa: Isa) {
        let (rows, cols) = (self.out.rows(), self.out.cols());
        dispatch!(isa, V => cover::<V>(&mut { self }, rows, cols));
    }
}

impl<V: Vector, const TRANSPOSED: bool> Tile<V> for PanelProduct<'_, TRANSPOSED> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, first_row: usize) {
        let mut sums = [[V::zero(); VECTORS]; ROWS];
        if self.add {
            for r in 0..ROWS {
                sums[r] = load_row(self.out.row(first_row + r));
            }
        }

        let depth = self.panel.len() / V::PANEL;
        let right = self.panel.chunks_exact(V::PANEL);
        if TRANSPOSED {
            let left = self.left;
            let column = |k: usize, r: usize| left.row(k)[first_row..][..ROWS][r];
            accumulate::<Float<V>, ROWS, VECTORS>(&mut sums, depth, column, right);
        } else {
            let mut rows: [&[f32]; ROWS] = [&[]; ROWS];
            for r in 0..ROWS {
                rows[r] = &self.left.row(first_row + r)[..depth];
            }
            accumulate::<Float<V>, ROWS, VECTORS>(&mut sums, depth, |k, r| rows[r][k], right);
        }

        for r in 0..ROWS {
            store_row(sums[r], self.out.row(first_row + r));
        }
    }
}
