//! Matrices rounded to bytes, in the layouts that a product reads. Each allocates only to grow.

use std::ops::Range;

use super::{
    panel::{BytePanel, COLUMNS},
    round::{Budget, LEFT, RIGHT, measure_row, padded_quads, round_row},
};
use crate::{
    Isa, MatRef, Operand,
    dispatch::dispatch,
    element::Quad,
    meter::span,
    simd::{FloatVector, MAX_LANES, Simd},
    tile::blocks,
};

/// A left operand: a matrix with each row rounded to 7 bits.
#[derive(Clone, Debug, Default)]
pub struct ByteRows {
    /// Each row's quads, padded to whole vectors. There may be spare ones, from a larger matrix.
    quads: Vec<Quad>,
    /// A row is its bytes, less their offset, times its scale.
    pub(crate) scales: Vec<f32>,
    pub(super) depth: usize,
}

impl ByteRows {
    /// Rounds `source`, whose rows may be gathered.
    pub fn set(&mut self, isa: Isa, source: MatRef<'_>) {
        self.set_within(isa, source, LEFT);
    }

    pub(super) fn set_within(&mut self, isa: Isa, source: MatRef<'_>, budget: Budget) {
        let cells = source.rows() * source.cols();
        span!("ByteRows::set", MultiplyAdd: 2 * cells, bytes: 5 * cells);
        self.depth = source.cols();
        self.scales.resize(source.rows(), 0.0);
        let len = source.rows() * padded_quads(self.depth);
        self.quads.resize(len.max(self.quads.len()), Quad::default());
        dispatch!(isa, simd => for rows in blocks(source.rows(), simd.lanes()) {
            self.round_rows(simd, rows.start, source.slice_rows(rows), budget);
        })
    }

    /// Takes a row for each lane, so that one root and one division serve them all.
    #[inline(always)]
    fn round_rows<S: Simd>(&mut self, simd: S, first: usize, source: MatRef<'_>, budget: Budget) {
        let mut largest = [0.0; MAX_LANES];
        let mut squares = [0.0; MAX_LANES];
        for row in 0..source.rows() {
            (largest[row], squares[row]) = measure_row(simd, source.row(row));
        }
        let multipliers = budget.multiplier(simd, simd.load(&largest), simd.load(&squares));
        (simd.splat(1.0) / multipliers).store_some(&mut self.scales[first..]);

        let multipliers = multipliers.to_array();
        let stride = padded_quads(self.depth);
        for row in 0..source.rows() {
            let out = &mut self.quads[(first + row) * stride..][..stride];
            round_row(simd, source.row(row), multipliers[row], budget, out);
        }
    }

    /// The quads of `ROWS` rows, from row `first`.
    #[inline(always)]
    pub(crate) fn tile<const ROWS: usize>(&self, first: usize) -> [&[Quad]; ROWS] {
        let stride = padded_quads(self.depth);
        let mut rows: [&[Quad]; ROWS] = [&[]; ROWS];
        for r in 0..ROWS {
            rows[r] = &self.quads[(first + r) * stride..];
        }
        rows
    }
}

/// A left operand that is the transpose of a matrix: each column rounded to 7 bits.
#[derive(Clone, Debug, Default)]
pub struct ByteColumns(pub(super) Panels);

impl ByteColumns {
    /// Rounds `source`, whose rows may be gathered.
    pub fn set(&mut self, isa: Isa, source: MatRef<'_>) {
        let cells = source.rows() * source.cols();
        span!("ByteColumns::set", MultiplyAdd: 2 * cells, bytes: 5 * cells);
        for (panel, cols) in self.0.reshape(source.rows(), source.cols()) {
            panel.set_columns(isa, source.slice_cols(cols), LEFT);
        }
    }
}

/// A right operand: a matrix with each column rounded to 8 bits.
#[derive(Clone, Debug, Default)]
pub struct PackedBytes(pub(super) Panels);

impl PackedBytes {
    /// Rounds a matrix or its transpose.
    pub fn set<'a>(&mut self, isa: Isa, source: impl Into<Operand<'a>>) {
        self.jobs(isa, source.into()).for_each(|job| job());
    }

    /// [`set`](Self::set) as independent jobs, all of which must be run, in any order or at once.
    pub fn jobs<'a>(
        &'a mut self,
        isa: Isa,
        source: Operand<'a>,
    ) -> impl Iterator<Item = impl FnOnce() + Send> {
        let (depth, cols) = source.shape();
        self.0.reshape(depth, cols).map(move |(panel, cols)| {
            let block = source.block(0..depth, cols).stored;
            move || {
                let cells = block.rows() * block.cols();
                span!("PackedBytes::set", MultiplyAdd: 2 * cells, bytes: 5 * cells);
                if source.transposed {
                    panel.reshape(depth);
                    dispatch!(isa, simd => for column in 0..block.rows() {
                        panel.set_column(simd, column, block.row(column));
                    });
                } else {
                    panel.set_columns(isa, block, RIGHT);
                }
                panel.finish(isa);
            }
        })
    }
}

/// A matrix's columns, 64 to a panel.
#[derive(Clone, Debug, Default)]
pub(super) struct Panels {
    /// It may hold spare panels, from a wider matrix.
    panels: Vec<BytePanel>,
    pub depth: usize,
    pub cols: usize,
}

impl Panels {
    /// Sets the shape, and gives each panel with its columns.
    fn reshape(&mut self, depth: usize, cols: usize) -> impl Iterator<Item = (&mut BytePanel, Range<usize>)> {
        self.depth = depth;
        self.cols = cols;
        self.panels.resize_with(cols.div_ceil(COLUMNS).max(self.panels.len()), BytePanel::default);
        self.panels.iter_mut().zip(blocks(cols, COLUMNS))
    }

    /// As [`BytePanel::clear_starts`].
    pub(super) fn clear_starts(&mut self) {
        self.panels.iter_mut().for_each(BytePanel::clear_starts);
    }

    /// Each panel with its columns.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&BytePanel, Range<usize>)> {
        self.panels.iter().zip(blocks(self.cols, COLUMNS))
    }
}
