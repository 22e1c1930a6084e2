//! Sums of whole rows, which carry values between a batch's tokens and its distinct words.

use crate::{Isa, MatMut, MatRef, isa::dispatch, meter::span, simd::Vector, tile::for_vectors};

#[inline(always)]
fn add_scaled_lanes<V: Vector>(out: &mut [f32], scale: f32, row: &[f32]) {
    let row = &row[..out.len()];
    let scale = V::splat(scale);
    for_vectors!(V, lanes in out.len() => {
        let addend = V::load_or(&row[lanes.clone()], 0.0);
        let out = &mut out[lanes];
        addend.mul_add(scale, V::load_or(out, 0.0)).store_some(out)
    })
}

/// `out[i] += scale · source[i]`. With [`MatRef::gather`], each token takes its word's row.
pub fn add_rows(isa: Isa, mut out: MatMut<'_>, scale: f32, source: MatRef<'_>) {
    assert_eq!((out.rows(), out.cols()), (source.rows(), source.cols()), "the shapes differ");
    let cells = source.rows() * source.cols();
    span!("add_rows", MultiplyAdd: cells, bytes: 8 * cells);
    dispatch!(isa, V => for row in 0..source.rows() {
        add_scaled_lanes::<V>(out.row(row), scale, source.row(row));
    })
}

/// `out[targets[i]] += scale · source[i]`, in the order of i: each word collects its tokens' rows.
pub fn scatter_add(isa: Isa, mut out: MatMut<'_>, targets: &[u32], scale: f32, source: MatRef<'_>) {
    assert_eq!((targets.len(), out.cols()), (source.rows(), source.cols()), "the shapes differ");
    let cells = source.rows() * source.cols();
    span!("scatter_add", MultiplyAdd: cells, bytes: 8 * cells);
    dispatch!(isa, V => for (row, &target) in targets.iter().enumerate() {
        add_scaled_lanes::<V>(out.row(target as usize), scale, source.row(row));
    })
}

/// `out += scale · Σ_i source[i]`, in the order of i.
pub fn sum_rows(isa: Isa, out: &mut [f32], scale: f32, source: MatRef<'_>) {
    assert_eq!(out.len(), source.cols(), "the lengths differ");
    let cells = source.rows() * source.cols();
    span!("sum_rows", MultiplyAdd: cells, bytes: 4 * (cells + out.len()));
    dispatch!(isa, V => for row in 0..source.rows() {
        add_scaled_lanes::<V>(out, scale, source.row(row));
    })
}

/// Asks the CPU to start loading `values`, so that a later read of rows that lie far apart need not wait.
/// It changes nothing, and does nothing on CPUs other than x86-64.
#[inline]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in values.chunks((64 / size_of::<T>().max(1)).max(1)) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
