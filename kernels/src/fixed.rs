//! Sums of matrices in fixed point.
//!
//! Integer addition gives the same bits in any order. So each thread can keep one running sum of whatever
//! work falls to it, and the total still does not depend on how the work was shared out.
//!
//! 1. Divide each term by the format's unit, clip it, and round it to an integer.
//! 2. Add it to the thread's sum.
//! 3. Add up the threads' sums, and multiply by the unit.

use std::ops::Range;

use crate::{
    Isa, MatMut, MatRef,
    dispatch::dispatch,
    meter::span,
    simd::{FloatVector, IntVector, MAX_LANES, Simd},
    tile::for_vectors,
};

/// How floats are rounded for a sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FixedPoint {
    /// The value of one integer.
    unit: f32,
    /// The most integers that one term may add, so that no sum overflows.
    limit: f32,
}

impl FixedPoint {
    /// For a sum of up to `terms` terms, each of which is clipped to ±`largest`. A term is rounded to a
    /// multiple of `terms · largest / 2³⁰`.
    pub fn new(terms: usize, largest: f32) -> Self {
        assert!(terms > 0 && largest.is_normal() && largest > 0.0, "the range must be positive");
        // The terms share 2³⁰. That is half of what an `i32` holds, so rounding the limit up does no harm.
        let limit = ((1 << 30) / terms).max(1) as f32;
        Self { unit: largest / limit, limit }
    }
}

/// A running sum of matrices.
#[derive(Clone, Debug, Default)]
pub struct FixedSum {
    /// Each row starts on a cache line.
    lines: Vec<wide::i32x16>,
    cols: usize,
    /// Whether each row has had a term since it was cleared. The others hold stale values.
    started: Vec<bool>,
}

impl FixedSum {
    /// A sum of no terms.
    pub fn new(rows: usize, cols: usize) -> Self {
        let lines = rows.checked_mul(cols.div_ceil(MAX_LANES)).expect("the matrix is too large");
        Self { lines: vec![wide::i32x16::ZERO; lines], cols, started: vec![false; rows] }
    }

    /// Starts again from zero, without touching the values.
    pub fn clear(&mut self) {
        self.started.fill(false);
    }

    /// Adds `term` to the rows from `first_row`. False if it held a NaN or an infinity.
    #[must_use]
    pub fn add(&mut self, isa: Isa, format: FixedPoint, first_row: usize, term: MatRef<'_>) -> bool {
        assert_eq!(term.cols(), self.cols, "the lengths differ");
        span!("FixedSum::add", MultiplyAdd: 2 * term.rows() * self.cols, bytes: 8 * term.rows() * self.cols);
        let stride = self.stride();
        let started = &mut self.started[first_row..][..term.rows()];
        let sums: &mut [i32] = bytemuck::must_cast_slice_mut(&mut self.lines);
        dispatch!(isa, simd => {
            let mut nan_unless_finite = simd.zero();
            for row in 0..term.rows() {
                let sums = &mut sums[(first_row + row) * stride..][..stride];
                if !started[row] {
                    sums.fill(0);
                    started[row] = true;
                }
                let of_row = add_row(simd, sums, format, term.row(row));
                nan_unless_finite = nan_unless_finite + of_row;
            }
            nan_unless_finite.reduce_add() == 0.0
        })
    }

    /// Writes the total of `sums` over a block of `rows` and `cols`, which start at a multiple of 16.
    pub fn total(
        isa: Isa,
        format: FixedPoint,
        sums: &[&Self],
        rows: Range<usize>,
        cols: Range<usize>,
        mut out: MatMut<'_>,
    ) {
        assert_eq!((out.rows(), out.cols()), (rows.len(), cols.len()), "the output's shape is wrong");
        assert!(cols.start.is_multiple_of(MAX_LANES), "the columns must start at a multiple of 16");
        assert!(
            sums.iter().all(|sum| cols.end <= sum.cols && rows.end <= sum.started.len()),
            "no such block"
        );
        let cells = rows.len() * cols.len();
        span!("FixedSum::total", MultiplyAdd: cells, bytes: 8 * cells);
        dispatch!(isa, simd => for row in rows.clone() {
            total_row(simd, sums, format, row, cols.start, out.row(row - rows.start));
        })
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        self.cols.next_multiple_of(MAX_LANES)
    }
}

/// Adds `values` to `sums`. Returns zeros, or NaN in a lane where a value was not finite.
#[inline(always)]
fn add_row<S: Simd>(simd: S, sums: &mut [i32], format: FixedPoint, values: &[f32]) -> S::Floats {
    let per_unit = simd.splat(format.unit.recip());
    let highest = simd.splat(format.limit);
    let lowest = simd.splat(-format.limit);
    let mut nan_unless_finite = simd.zero();
    for_vectors!(simd, lanes in values.len() => {
        let sums = &mut sums[lanes.start..];
        let value = simd.load_or(&values[lanes], 0.0);
        // Zero times an infinity or a NaN is NaN.
        nan_unless_finite = nan_unless_finite + value * simd.zero();
        let units = highest.min(lowest.max(value * per_unit)).round();
        (simd.load_ints(sums) + units).store_ints(sums)
    });
    nan_unless_finite
}

#[inline(always)]
fn total_row<S: Simd>(
    simd: S,
    sums: &[&FixedSum],
    format: FixedPoint,
    row: usize,
    first_col: usize,
    out: &mut [f32],
) {
    for_vectors!(simd, lanes in out.len() => {
        let mut total = simd.splat_int(0);
        for sum in sums {
            if sum.started[row] {
                let values: &[i32] = bytemuck::must_cast_slice(&sum.lines);
                total = total + simd.load_ints(&values[row * sum.stride() + first_col + lanes.start..]);
            }
        }
        (total.to_floats() * simd.splat(format.unit)).store_some(&mut out[lanes])
    })
}
