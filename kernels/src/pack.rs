//! Packs a product's right operand into panels that a tile reads front to back.
//!
//! A panel is `PANEL` columns of every row, row after row. The last panel is padded with zeros to a
//! whole vector.

use bytemuck::{must_cast_slice, must_cast_slice_mut};

use crate::{
    Isa, MatRef, Operand,
    isa::dispatch,
    matrix::{CacheLine, LINE_FLOATS},
    meter::span,
    simd::{MAX_LANES, Vector},
    tile::blocks,
};

/// The rows of a panel that one packing job writes.
const JOB_ROWS: usize = 256;

/// A matrix packed for one instruction level, to be multiplied many times.
#[derive(Clone, Debug, Default)]
pub struct Packed {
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
        (self.isa, self.rows, self.cols) = (isa, rows, cols);
        let len = (rows * cols.next_multiple_of(width)).div_ceil(LINE_FLOATS);
        if len > self.lines.len() {
            self.lines.reserve_exact(len - self.lines.len());
            self.lines.resize(len, CacheLine::ZERO);
        }
        let panels = must_cast_slice_mut(&mut self.lines).chunks_mut((rows * width).max(1));
        panels.zip(blocks(cols, width)).flat_map(move |(panel, cols)| {
            panel.chunks_mut(JOB_ROWS * width).zip(blocks(rows, JOB_ROWS)).map(move |(out, rows)| {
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
    dispatch!(isa, V => V::PANEL)
}

/// Writes `block`, at most a panel wide, as the rows of a panel.
pub(crate) fn pack_panel(isa: Isa, block: Operand<'_>, out: &mut [f32]) {
    if block.transposed {
        dispatch!(isa, V => transpose_rows::<V>(block.stored, out))
    } else {
        dispatch!(isa, V => copy_rows::<V>(block.stored, out))
    }
}

#[inline(always)]
fn copy_rows<V: Vector>(source: MatRef<'_>, out: &mut [f32]) {
    for (row, out) in (0..source.rows()).zip(out.chunks_exact_mut(V::PANEL)) {
        let row = source.row(row);
        for v in 0..V::TILE_VECTORS {
            let at = v * V::LANES;
            if at < row.len() {
                V::load_or(&row[at..], 0.0).store(&mut out[at..]);
            }
        }
    }
}

#[inline(always)]
fn transpose_rows<V: Vector>(source: MatRef<'_>, out: &mut [f32]) {
    for rows in blocks(source.rows(), V::LANES) {
        let mut inputs: [&[f32]; MAX_LANES] = [&[]; MAX_LANES];
        for row in rows.clone() {
            inputs[row - rows.start] = source.row(row);
        }
        for cols in blocks(source.cols(), V::LANES) {
            let mut square = [V::zero(); MAX_LANES];
            for lane in 0..V::LANES {
                if let Some(values) = inputs[lane].get(cols.start..) {
                    square[lane] = V::load_or(values, 0.0);
                }
            }
            let square = transpose(square);
            let out = &mut out[cols.start * V::PANEL + rows.start..];
            for lane in 0..V::LANES {
                if lane < cols.len() {
                    square[lane].store(&mut out[lane * V::PANEL..]);
                }
            }
        }
    }
}

/// Each round rotates the bits of an element's index by one, so log2(LANES) of them swap row and column.
#[inline(always)]
fn transpose<V: Vector>(square: [V; MAX_LANES]) -> [V; MAX_LANES] {
    let square = deinterleave_rows(deinterleave_rows(square));
    let square = if V::LANES >= 8 { deinterleave_rows(square) } else { square };
    if V::LANES >= 16 { deinterleave_rows(square) } else { square }
}

#[inline(always)]
fn deinterleave_rows<V: Vector>(square: [V; MAX_LANES]) -> [V; MAX_LANES] {
    let mut next = square;
    for pair in 0..V::LANES / 2 {
        (next[pair], next[pair + V::LANES / 2]) = square[2 * pair].deinterleave(square[2 * pair + 1]);
    }
    next
}
