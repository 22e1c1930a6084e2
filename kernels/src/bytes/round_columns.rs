//! Rounds the columns of a row-major matrix into a panel, without transposing it.
//!
//! Lanes run along the columns, so four rows make one vector of quads.
//!
//! 1. One pass down a strip of columns finds each column's multiplier.
//! 2. A second pass rounds each row, and shifts it into its byte of the lanes.

use super::{
    panel::BytePanel,
    round::{BLOCK, Budget},
};
use crate::{
    Isa, MatRef,
    dispatch::dispatch,
    simd::{FloatVector, IntVector, Simd},
    tile::{Tile, blocks, cover, load_row},
};

impl BytePanel {
    /// Rounds each column of `source`.
    pub(super) fn set_columns(&mut self, isa: Isa, source: MatRef<'_>, budget: Budget) {
        self.reshape(source.rows());
        dispatch!(isa, simd => round_strips(simd, self, source, budget))
    }
}

#[inline(always)]
fn round_strips<S: Simd>(simd: S, panel: &mut BytePanel, source: MatRef<'_>, budget: Budget) {
    for cols in blocks(source.cols(), S::PANEL) {
        let source = source.slice_cols(cols.clone());
        let mut strip = RoundColumns { source, budget, panel, first: cols.start };
        // A single row of tiles, since one tile takes the whole depth.
        cover(simd, &mut strip, 1, cols.len());
    }
}

/// A strip of columns, which become the panel's from column `first`.
struct RoundColumns<'a> {
    source: MatRef<'a>,
    budget: Budget,
    panel: &'a mut BytePanel,
    first: usize,
}

impl RoundColumns<'_> {
    /// A row of the strip, or zeros past the last.
    #[inline(always)]
    fn row<S: Simd, const VECTORS: usize>(&self, simd: S, row: usize) -> [S::Floats; VECTORS] {
        if row < self.source.rows() { load_row(simd, self.source.row(row)) } else { [simd.zero(); VECTORS] }
    }

    #[inline(always)]
    fn multipliers<S: Simd, const VECTORS: usize>(&self, simd: S) -> [S::Floats; VECTORS] {
        let mut largest = [simd.zero(); VECTORS];
        // The largest sum of squares in any half of any block.
        let mut most = [simd.zero(); VECTORS];
        for block in blocks(self.source.rows(), BLOCK) {
            let mut squares = [[simd.zero(); VECTORS]; 2];
            for quad in block.step_by(4) {
                for half in 0..2 {
                    let a: [S::Floats; VECTORS] = self.row(simd, quad + 2 * half);
                    let b: [S::Floats; VECTORS] = self.row(simd, quad + 2 * half + 1);
                    for v in 0..VECTORS {
                        largest[v] = largest[v].max(a[v].abs().max(b[v].abs()));
                        squares[half][v] = a[v].mul_add(a[v], b[v].mul_add(b[v], squares[half][v]));
                    }
                }
            }
            for v in 0..VECTORS {
                let low = squares[0][v];
                let high = squares[1][v];
                // A maximum ignores a NaN on its right, so the last term carries it.
                most[v] = most[v].max(low.max(high)) + (low + high) * simd.zero();
            }
        }
        let mut multipliers = [simd.zero(); VECTORS];
        for v in 0..VECTORS {
            multipliers[v] = self.budget.multiplier(simd, largest[v], most[v]);
        }
        multipliers
    }
}

impl<S: Simd> Tile<S> for RoundColumns<'_> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, _: usize) {
        let multipliers: [S::Floats; VECTORS] = self.multipliers(simd);
        for v in 0..VECTORS {
            (simd.splat(1.0) / multipliers[v]).store(&mut self.panel.scales.0[self.first + v * S::LANES..]);
        }

        // Bytes are added up with 128 added to each, so that none borrows from its neighbour. Flipping
        // their top bits then takes the 128 away again.
        let top_bits = simd.splat_int(0x8080_8080_u32 as i32);
        let start = top_bits + simd.splat_int(self.budget.offset * 0x0101_0101);
        for index in 0..self.panel.quads.len() {
            let mut quads = [start; VECTORS];
            for byte in 0..4 {
                let row: [S::Floats; VECTORS] = self.row(simd, 4 * index + byte);
                for v in 0..VECTORS {
                    quads[v] = quads[v] + (row[v] * multipliers[v]).round().shift_left(8 * byte as i32);
                }
            }
            let out = &mut self.panel.quads[index].0[self.first..][..VECTORS * S::LANES];
            for v in 0..VECTORS {
                (quads[v] ^ top_bits).store_ints(&mut out[v * S::LANES..]);
            }
        }
    }
}
