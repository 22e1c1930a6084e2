//! Sums of whole rows, which carry values between a batch's tokens and its distinct words.

use crate::{Isa, MatMut, MatRef, dispatch::dispatch, elementwise::add_scaled_lanes, meter::span};

/// `out[i] += scale · source[i]`. With [`MatRef::gather`], each token takes its word's row.
pub fn add_rows(isa: Isa, mut out: MatMut<'_>, scale: f32, source: MatRef<'_>) {
    assert_eq!((out.rows(), out.cols()), (source.rows(), source.cols()), "the shapes differ");
    let cells = source.rows() * source.cols();
    span!("add_rows", MultiplyAdd: cells, bytes: 8 * cells);
    dispatch!(isa, simd => for row in 0..source.rows() {
        add_scaled_lanes(simd, out.row(row), scale, source.row(row));
    })
}

/// `out[targets[i]] += scale · source[i]`, in the order of i: each word collects its tokens' rows.
pub fn scatter_add(isa: Isa, mut out: MatMut<'_>, targets: &[u32], scale: f32, source: MatRef<'_>) {
    assert_eq!((targets.len(), out.cols()), (source.rows(), source.cols()), "the shapes differ");
    let cells = source.rows() * source.cols();
    span!("scatter_add", MultiplyAdd: cells, bytes: 8 * cells);
    dispatch!(isa, simd => for (row, &target) in targets.iter().enumerate() {
        add_scaled_lanes(simd, out.row(target as usize), scale, source.row(row));
    })
}

/// `out += scale · Σ_i source[i]`, in the order of i.
pub fn sum_rows(isa: Isa, out: &mut [f32], scale: f32, source: MatRef<'_>) {
    assert_eq!(out.len(), source.cols(), "the lengths differ");
    let cells = source.rows() * source.cols();
    span!("sum_rows", MultiplyAdd: cells, bytes: 4 * (cells + out.len()));
    dispatch!(isa, simd => for row in 0..source.rows() {
        add_scaled_lanes(simd, out, scale, source.row(row));
    })
}
