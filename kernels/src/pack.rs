//! Packs a product's right operand into panels that a tile reads front to back.
//!
//! A *panel* is as many columns as a register tile is wide, of every row, row after row. The last panel is padded
//! with zeros to a whole vector.

use bytemuck::{must_cast_slice, must_cast_slice_mut};

use crate::{
    Isa, MatRef, Operand,
    dispatch::dispatch,
    matrix::{CacheLine, LINE_FLOATS},
    meter::span,
    simd::{FloatVector, MAX_LANES, Simd},
    tile::blocks,
};

/// The rows of a panel that one packing job writes: at most 64 KiB.
const JOB_ROWS: usize = 256;

/// A matrix packed for one instruction level, to be multiplied many times.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    /// The panels, one after another. There may be spare lines, from a larger matrix.
    lines: Vec<CacheLine>,
    isa: Isa,
    rows: usize,
    cols: usize,
}

impl Packed {
    /// Packs a matrix or its transpose.
    pub fn new<'a>(isa: Isa, source: impl Into<Operand<'a>>) -> Self {
        let mut packed = Self::default();
        packed.set(isa, source);
        packed
    }

    /// Packs another matrix, allocating only to grow.
    pub fn set<'a>(&mut self, isa: Isa, source: impl Into<Operand<'a>>) {
        self.jobs(isa, source.into()).for_each(|job| job());
    }

    /// [`set`](Self::set) as independent jobs, all of which must be run, in any order or at once.
    pub fn jobs<'a>(
        &'a mut self,
        isa: Isa,
        source: Operand<'a>,
    ) -> impl Iterator<Item = impl FnOnce() + Send> {
        let (rows, cols) = source.shape();
        let width = panel_width(isa);
        self.isa = isa;
        self.rows = rows;
        self.cols = cols;
        let lines = (rows * cols.next_multiple_of(width)).div_ceil(LINE_FLOATS);
        if lines > self.lines.len() {
            self.lines.reserve_exact(lines - self.lines.len());
            self.lines.resize(lines, CacheLine::ZERO);
        }

        // A chunk may not be empty, even if the matrix is.
        let panels = must_cast_slice_mut(&mut self.lines).chunks_mut((rows * width).max(1));
        panels.zip(blocks(cols, width)).flat_map(move |(panel, cols)| {
            let parts = panel.chunks_mut(JOB_ROWS * width).zip(blocks(rows, JOB_ROWS));
            parts.map(move |(out, rows)| {
                let block = source.block(rows, cols.clone());
                move || {
                    let bytes = 8 * block.stored.rows() * block.stored.cols();
                    span!("Packed::set", MultiplyAdd: 0, bytes: bytes);
                    pack_panel(isa, block, out)
                }
            })
        })
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// The level that it is packed for.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    pub(crate) fn panel(&self, index: usize) -> &[f32] {
        let len = self.rows * panel_width(self.isa);
        &must_cast_slice(&self.lines)[index * len..][..len]
    }

    pub(crate) fn panel_mut(&mut self, index: usize) -> &mut [f32] {
        let len = self.rows * panel_width(self.isa);
        &mut must_cast_slice_mut(&mut self.lines)[index * len..][..len]
    }
}

/// The columns of a panel.
pub(crate) fn panel_width(isa: Isa) -> usize {
    #[inline(always)]
    fn width<S: Simd>(_: S) -> usize {
        S::PANEL
    }
    dispatch!(isa, simd => width(simd))
}

/// Writes `block`, at most a panel wide, as the rows of a panel.
pub(crate) fn pack_panel(isa: Isa, block: Operand<'_>, out: &mut [f32]) {
    if block.transposed {
        dispatch!(isa, simd => transpose_rows(simd, block.stored, out))
    } else {
        dispatch!(isa, simd => copy_rows(simd, block.stored, out))
    }
}

#[inline(always)]
fn copy_rows<S: Simd>(simd: S, source: MatRef<'_>, out: &mut [f32]) {
    for (row, out) in (0..source.rows()).zip(out.chunks_exact_mut(S::PANEL)) {
        let row = source.row(row);
        for v in 0..S::TILE_VECTORS {
            let at = v * S::LANES;
            if at < row.len() {
                simd.load_or(&row[at..], 0.0).store(&mut out[at..]);
            }
        }
    }
}

/// A square of `LANES` × `LANES` values, a row to a vector. Narrow levels leave the last vectors unused.
type Square<S> = [<S as Simd>::Floats; MAX_LANES];

/// Writes each column of `source` as a row of the panel, a square at a time.
#[inline(always)]
fn transpose_rows<S: Simd>(simd: S, source: MatRef<'_>, out: &mut [f32]) {
    for rows in blocks(source.rows(), S::LANES) {
        let mut inputs: [&[f32]; MAX_LANES] = [&[]; MAX_LANES];
        for row in rows.clone() {
            inputs[row - rows.start] = source.row(row);
        }
        for cols in blocks(source.cols(), S::LANES) {
            let mut square = [simd.zero(); MAX_LANES];
            for lane in 0..S::LANES {
                if let Some(values) = inputs[lane].get(cols.start..) {
                    square[lane] = simd.load_or(values, 0.0);
                }
            }
            let square = transpose::<S>(square);
            let out = &mut out[cols.start * S::PANEL + rows.start..];
            for lane in 0..S::LANES {
                if lane < cols.len() {
                    square[lane].store(&mut out[lane * S::PANEL..]);
                }
            }
        }
    }
}

/// Write a value's place in binary, the row's bits before the column's. A round of deinterleaving rotates those
/// bits by one, so log2(`LANES`) rounds swap the row and the column.
#[inline(always)]
fn transpose<S: Simd>(mut square: Square<S>) -> Square<S> {
    square = deinterleave_rows::<S>(square);
    square = deinterleave_rows::<S>(square);
    if S::LANES >= 8 {
        square = deinterleave_rows::<S>(square);
    }
    if S::LANES >= 16 {
        square = deinterleave_rows::<S>(square);
    }
    square
}

/// Moves the even lanes of all the rows to the top half of the square, and the odd ones to the bottom half.
#[inline(always)]
fn deinterleave_rows<S: Simd>(square: Square<S>) -> Square<S> {
    let mut next = square;
    for pair in 0..S::LANES / 2 {
        let (even, odd) = square[2 * pair].deinterleave(square[2 * pair + 1]);
        next[pair] = even;
        next[pair + S::LANES / 2] = odd;
    }
    next
}
