//! Up to 64 columns as bytes, and their exact integer products with a tile of rows.
//!
//! The left operand's bytes are a + offset, so that they are unsigned. That adds offset · Σb to the product with a
//! column b. Each sum therefore starts from minus that amount, which is worked out once for the panel.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::round::{BLOCK, BLOCK_QUADS, LEFT, RIGHT, padded_quads, round_row, row_multiplier};
use crate::{
    Isa,
    dispatch::dispatch,
    element::{Bytes, Quad, accumulate},
    simd::{ByteSimd, IntVector, PANEL_COLS, Simd},
    tile::blocks,
};

/// The columns of a panel, at every level.
pub(crate) const COLUMNS: usize = PANEL_COLS;

/// A lane for each column, on whole cache lines.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(crate) struct Lanes<T>(pub [T; COLUMNS]);

impl<T: Pod> Default for Lanes<T> {
    fn default() -> Self {
        Self([Zeroable::zeroed(); COLUMNS])
    }
}

/// Up to [`COLUMNS`] columns, each rounded to bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct BytePanel {
    /// For each four rows, each column's quad.
    pub quads: Vec<Lanes<Quad>>,
    /// A column is its bytes times its scale.
    pub scales: Lanes<f32>,
    /// For each block, what its two 16-bit sums start from.
    half_starts: Vec<Lanes<i32>>,
    /// What one 32-bit sum over every block starts from.
    whole_start: Lanes<i32>,
}

impl BytePanel {
    /// Makes room for columns of `depth` values, allocating only to grow.
    pub(crate) fn reshape(&mut self, depth: usize) {
        self.quads.resize_with(depth.div_ceil(4), Lanes::default);
        self.half_starts.resize_with(depth.div_ceil(BLOCK), Lanes::default);
    }

    /// Rounds `values` into one column of a right operand, and returns what they were multiplied by.
    #[inline(always)]
    pub(crate) fn set_column<S: Simd>(&mut self, simd: S, column: usize, values: &[f32]) -> f32 {
        let multiplier = row_multiplier(simd, values, RIGHT);
        let mut quads = [Quad::default(); BLOCK_QUADS];
        for (block, rows) in values.chunks(BLOCK).zip(self.quads.chunks_mut(BLOCK_QUADS)) {
            round_row(simd, block, multiplier, RIGHT, &mut quads[..padded_quads(block.len())]);
            for (row, quad) in rows.iter_mut().zip(quads) {
                row.0[column] = quad;
            }
        }
        self.scales.0[column] = multiplier.recip();
        multiplier
    }

    /// Brings the sums' starting values up to date with the bytes of a right operand.
    pub(crate) fn finish(&mut self, isa: Isa) {
        dispatch!(isa, simd => for first in (0..COLUMNS).step_by(simd.lanes()) {
            self.set_starts(simd, first);
        })
    }

    /// In place of [`finish`](Self::finish), for a left operand that has no offset.
    pub(super) fn clear_starts(&mut self) {
        self.half_starts.fill(Lanes::default());
        self.whole_start = Lanes::default();
    }

    /// The starts of one vector of columns. A product with bytes of one gives Σb.
    #[inline(always)]
    fn set_starts<S: Simd>(&mut self, simd: S, first: usize) {
        let zero = simd.splat_int(0);
        let ones = simd.splat_int(0x0101_0101);
        let minus_offset = simd.splat_int(-LEFT.offset);
        let mut whole = zero;
        for (block, start) in self.quads.chunks(BLOCK_QUADS).zip(&mut self.half_starts) {
            let mut sums = zero;
            for row in block {
                sums = sums.add_byte_products(ones, simd.load_ints(&row.0[first..]));
            }
            let low = sums.shift_left(16).shift_right(16) * minus_offset;
            let high = sums.shift_right(16) * minus_offset;
            simd.join_halves(low, high).store_ints(&mut start.0[first..]);
            whole = whole + low + high;
        }
        whole.store_ints(&mut self.whole_start.0[first..]);
    }

    /// The products of `ROWS` rows with `VECTORS` vectors of columns, from column `first`.
    #[inline(always)]
    pub(crate) fn products<S: Simd, B: ByteSimd<S>, const ROWS: usize, const VECTORS: usize>(
        &self,
        bytes: B,
        left: impl LeftTile<ROWS>,
        first: usize,
    ) -> [[S::Ints; VECTORS]; ROWS] {
        // Checking once here spares the inner loop its bounds checks.
        assert!(first <= COLUMNS - VECTORS * S::LANES);
        if !B::WRAPS {
            return self.sum_from::<S, B, ROWS, VECTORS>(
                bytes,
                &self.whole_start,
                left,
                0..self.quads.len(),
                first,
            );
        }
        let mut totals = [[bytes.simd().splat_int(0); VECTORS]; ROWS];
        for (quads, start) in blocks(self.quads.len(), BLOCK_QUADS).zip(&self.half_starts) {
            let sums = self.sum_from::<S, B, ROWS, VECTORS>(bytes, start, left, quads, first);
            // The totals are touched once a block. This keeps them in memory, out of the sums' registers.
            let totals: &mut [[S::Ints; VECTORS]; ROWS] = std::hint::black_box(&mut totals);
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    totals[r][v] = totals[r][v] + sums[r][v].add_halves();
                }
            }
        }
        totals
    }

    /// `start` plus the products over a range of the quads.
    #[inline(always)]
    fn sum_from<S: Simd, B: ByteSimd<S>, const ROWS: usize, const VECTORS: usize>(
        &self,
        bytes: B,
        start: &Lanes<i32>,
        left: impl LeftTile<ROWS>,
        quads: Range<usize>,
        first: usize,
    ) -> [[S::Ints; VECTORS]; ROWS] {
        let mut starts = [bytes.simd().splat_int(0); VECTORS];
        for v in 0..VECTORS {
            starts[v] = bytes.simd().load_ints(&start.0[first + v * S::LANES..]);
        }
        let mut sums = [starts; ROWS];
        let depth = quads.end - quads.start;
        let left = left.part(quads.start, depth);
        let right = self.quads[quads].iter().map(|row| &row.0[first..]);
        accumulate::<S, _, ROWS, VECTORS>(Bytes(bytes), &mut sums, depth, |k, r| left.quad(k, r), right);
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
