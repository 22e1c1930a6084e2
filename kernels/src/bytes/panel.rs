//! Up to 64 columns as bytes, and their exact integer products with a tile of rows.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::round::{BLOCK, BLOCK_QUADS, Budget, LEFT, RIGHT, padded_quads, round_row, row_multiplier};
use crate::{
    Isa, MatRef,
    element::{ByteElement, Bytes, Ints, Quad, accumulate},
    isa::dispatch,
    simd::{IntVector, Vector},
    tile::{Tile, blocks, cover, load_row},
};

/// The columns of a panel, at every level.
pub(crate) const COLUMNS: usize = 64;

/// A lane for each column, on whole cache lines.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(crate) struct Lanes<T>(pub [T; COLUMNS]);

impl<T: Pod> Default for Lanes<T> {
    fn default() -> Self {
        Self([Zeroable::zeroed(); COLUMNS])
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BytePanel {
    /// For each four rows, each column's quad.
    pub quads: Vec<Lanes<Quad>>,
    /// A column is its bytes times its scale.
    pub scales: Lanes<f32>,
    /// Sums start at minus what the left operand's offset will add to them. These are for each block's
    /// two 16-bit halves.
    half_starts: Vec<Lanes<i32>>,
    /// The same for one 32-bit sum over every block.
    whole_start: Lanes<i32>,
}

impl BytePanel {
    /// Makes room for columns of `depth` values, allocating only to grow.
    pub(crate) fn reshape(&mut self, depth: usize) {
        self.quads.resize_with(depth.div_ceil(4), Lanes::default);
        self.half_starts.resize_with(depth.div_ceil(BLOCK), Lanes::default);
    }

    /// Rounds each column of `source`.
    pub(super) fn set_columns(&mut self, isa: Isa, source: MatRef<'_>, budget: Budget) {
        self.reshape(source.rows());
        dispatch!(isa, V => for cols in blocks(source.cols(), V::PANEL) {
            let source = source.slice_cols(cols.clone());
            cover::<V>(&mut RoundColumns { source, budget, panel: self, first: cols.start }, 1, cols.len());
        })
    }

    /// Rounds `values` into one column of a right operand, and returns what they were multiplied by.
    #[inline(always)]
    pub(crate) fn set_column<V: Vector>(&mut self, column: usize, values: &[f32]) -> f32 {
        let multiplier = row_multiplier::<V>(values, RIGHT);
        let mut quads = [Quad::default(); BLOCK_QUADS];
        for (block, rows) in values.chunks(BLOCK).zip(self.quads.chunks_mut(BLOCK_QUADS)) {
            round_row::<V>(block, multiplier, RIGHT, &mut quads[..padded_quads(block.len())]);
            for (row, quad) in rows.iter_mut().zip(quads) {
                row.0[column] = quad;
            }
        }
        self.scales.0[column] = multiplier.recip();
        multiplier
    }

    /// Brings the sums' starting values up to date with the bytes of a right operand.
    pub(crate) fn finish(&mut self, isa: Isa) {
        dispatch!(isa, V => for first in (0..COLUMNS).step_by(V::LANES) {
            self.set_starts::<V>(first);
        })
    }

    /// In place of [`finish`](Self::finish), for a left operand that has no offset.
    pub(super) fn clear_starts(&mut self) {
        self.half_starts.fill(Lanes::default());
        self.whole_start = Lanes::default();
    }

    #[inline(always)]
    fn set_starts<V: Vector>(&mut self, first: usize) {
        let zero = V::Ints::splat(0);
        let ones = V::Ints::splat(0x0101_0101);
        let minus_offset = V::Ints::splat(-LEFT.offset);
        let mut whole = zero;
        for (block, start) in self.quads.chunks(BLOCK_QUADS).zip(&mut self.half_starts) {
            let mut sums = zero;
            for row in block {
                sums = sums.add_byte_products(ones, V::load_ints(&row.0[first..]));
            }
            let low = sums.shift_left(16).shift_right(16) * minus_offset;
            let high = sums.shift_right(16) * minus_offset;
            V::store_ints(low & V::Ints::splat(0xffff) | high.shift_left(16), &mut start.0[first..]);
            whole = whole + low + high;
        }
        V::store_ints(whole, &mut self.whole_start.0[first..]);
    }

    /// The products of `ROWS` rows with `VECTORS` vectors of columns, from column `first`.
    #[inline(always)]
    pub(crate) fn products<B: ByteElement, const ROWS: usize, const VECTORS: usize>(
        &self,
        left: impl LeftTile<ROWS>,
        first: usize,
    ) -> [[Ints<B>; VECTORS]; ROWS] {
        assert!(first <= COLUMNS - VECTORS * B::Vector::LANES);
        if !B::WRAPS {
            return self.sum_from::<B, ROWS, VECTORS>(&self.whole_start, left, 0..self.quads.len(), first);
        }
        let mut totals = [[IntVector::splat(0); VECTORS]; ROWS];
        for (quads, start) in blocks(self.quads.len(), BLOCK_QUADS).zip(&self.half_starts) {
            let sums = self.sum_from::<B, ROWS, VECTORS>(start, left, quads, first);
            // The totals are touched once a block, so they must not take the sums' registers.
            let totals: &mut [[Ints<B>; VECTORS]; ROWS] = std::hint::black_box(&mut totals);
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    totals[r][v] = totals[r][v] + sums[r][v].add_halves();
                }
            }
        }
        totals
    }

    #[inline(always)]
    fn sum_from<B: ByteElement, const ROWS: usize, const VECTORS: usize>(
        &self,
        start: &Lanes<i32>,
        left: impl LeftTile<ROWS>,
        quads: Range<usize>,
        first: usize,
    ) -> [[Ints<B>; VECTORS]; ROWS] {
        let mut starts = [IntVector::splat(0); VECTORS];
        for v in 0..VECTORS {
            starts[v] = B::Vector::load_ints(&start.0[first + v * B::Vector::LANES..]);
        }
        let mut sums = [starts; ROWS];
        let depth = quads.end - quads.start;
        let left = left.part(quads.start, depth);
        let right = self.quads[quads].iter().map(|row| &row.0[first..]);
        accumulate::<Bytes<B>, ROWS, VECTORS>(&mut sums, depth, |k, r| left.quad(k, r), right);
        sums
    }
}

/// The quads of `ROWS` rows of a left operand.
pub(crate) trait LeftTile<const ROWS: usize>: Copy {
    /// `len` quads of each row, from `start`. Cutting first spares the inner loop its bounds checks.
    fn part(self, start: usize, len: usize) -> Self;
    fn quad(&self, k: usize, row: usize) -> Quad;
}

impl<const ROWS: usize> LeftTile<ROWS> for [&[Quad]; ROWS] {
    #[inline(always)]
    fn part(mut self, start: usize, len: usize) -> Self {
        for r in 0..ROWS {
            self[r] = &self[r][start..][..len];
        }
        self
    }

    #[inline(always)]
    fn quad(&self, k: usize, row: usize) -> Quad {
        self[row][k]
    }
}

/// Neighbouring columns of a panel, read as rows.
#[derive(Clone, Copy)]
pub(super) struct ColumnTile<'a> {
    pub quads: &'a [Lanes<Quad>],
    pub first: usize,
}

impl<const ROWS: usize> LeftTile<ROWS> for ColumnTile<'_> {
    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        assert!(self.first <= COLUMNS - ROWS);
        Self { quads: &self.quads[start..][..len], ..self }
    }

    #[inline(always)]
    fn quad(&self, k: usize, row: usize) -> Quad {
        self.quads[k].0[self.first + row]
    }
}

/// Rounds a strip of columns. Lanes run along the columns, so four rows make one vector of quads.
struct RoundColumns<'a> {
    source: MatRef<'a>,
    budget: Budget,
    panel: &'a mut BytePanel,
    first: usize,
}

impl RoundColumns<'_> {
    /// A row of the strip, or zeros past the last.
    #[inline(always)]
    fn row<V: Vector, const VECTORS: usize>(&self, row: usize) -> [V; VECTORS] {
        if row < self.source.rows() { load_row(self.source.row(row)) } else { [V::zero(); VECTORS] }
    }

    #[inline(always)]
    fn multipliers<V: Vector, const VECTORS: usize>(&self) -> [V; VECTORS] {
        let mut largest = [V::zero(); VECTORS];
        let mut most = [V::zero(); VECTORS];
        for block in blocks(self.source.rows(), BLOCK) {
            let mut squares = [[V::zero(); VECTORS]; 2];
            for quad in block.step_by(4) {
                for half in 0..2 {
                    let a: [V; VECTORS] = self.row(quad + 2 * half);
                    let b: [V; VECTORS] = self.row(quad + 2 * half + 1);
                    for v in 0..VECTORS {
                        largest[v] = largest[v].max(a[v].abs().max(b[v].abs()));
                        squares[half][v] = a[v].mul_add(a[v], b[v].mul_add(b[v], squares[half][v]));
                    }
                }
            }
            for v in 0..VECTORS {
                let [low, high] = [squares[0][v], squares[1][v]];
                // A maximum ignores a NaN on its right, so the last term carries it.
                most[v] = most[v].max(low.max(high)) + (low + high) * V::zero();
            }
        }
        for v in 0..VECTORS {
            most[v] = self.budget.multiplier(largest[v], most[v]);
        }
        most
    }
}

impl<V: Vector> Tile<V> for RoundColumns<'_> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, _: usize) {
        let multipliers: [V; VECTORS] = self.multipliers();
        for v in 0..VECTORS {
            (V::splat(1.0) / multipliers[v]).store(&mut self.panel.scales.0[self.first + v * V::LANES..]);
        }

        // Bytes are added up with 128 added to each, so that none borrows from its neighbour. Flipping
        // their top bits then takes the 128 away again.
        let top_bits = V::Ints::splat(0x8080_8080_u32 as i32);
        let start = top_bits + V::Ints::splat(self.budget.offset * 0x0101_0101);
        for index in 0..self.panel.quads.len() {
            let mut quads = [start; VECTORS];
            for byte in 0..4 {
                let row: [V; VECTORS] = self.row(4 * index + byte);
                for v in 0..VECTORS {
                    quads[v] = quads[v] + (row[v] * multipliers[v]).round().shift_left(8 * byte as i32);
                }
            }
            let out = &mut self.panel.quads[index].0[self.first..][..VECTORS * V::LANES];
            for v in 0..VECTORS {
                V::store_ints(quads[v] ^ top_bits, &mut out[v * V::LANES..]);
            }
        }
    }
}
