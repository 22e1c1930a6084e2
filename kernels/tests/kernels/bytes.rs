//! Matrix products in bytes.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, Unaligned, assert_close, shapes};

/// `left · right` with each operand stored as asked, which must not matter.
fn product(isa: Isa, left: MatRef, right: MatRef, transposed: [bool; 2]) -> Matrix {
    let transpose = |m: MatRef| Matrix::from_fn(m.cols(), m.rows(), |row, col| m.row(col)[row]);
    let mut packed = PackedBytes::default();
    if transposed[1] {
        packed.set(isa, transpose(right).view().t())
    } else {
        packed.set(isa, right)
    }
    let mut out = Matrix::from_fn(left.rows(), right.cols(), |_, _| f32::NAN);
    if transposed[0] {
        let mut columns = ByteColumns::default();
        columns.set(isa, transpose(left).view());
        multiply_bytes(isa, &columns, &packed, out.view_mut());
    } else {
        let mut rows = ByteRows::default();
        rows.set(isa, left);
        multiply_bytes(isa, &rows, &packed, out.view_mut());
    }
    out
}

/// Whether the left and the right operand are stored as their transposes.
const LAYOUTS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

/// Checks the documented bound, and that the dot-product instruction changes no bit.
fn assert_within_bound(left: &Unaligned, right: &Unaligned, layouts: &[[bool; 2]]) {
    let depth = left.cols;
    for (isa, &layout) in iproduct!(Isa::available(), layouts) {
        let case = (isa, layout, left.rows, depth, right.cols);
        let out = product(isa, left.view(), right.view(), layout);
        assert!(out == product(isa.without_byte_dot(), left.view(), right.view(), layout), "{case:?}");
        for (row, col) in iproduct!(0..left.rows, 0..right.cols) {
            let a = (0..depth).map(|k| left.at(row, k).abs());
            let b = (0..depth).map(|k| right.at(k, col).abs());
            let alpha = a.clone().fold(1e-12, f64::max) / 36.0;
            let beta = b.clone().fold(1e-12, f64::max) / 48.0;
            let bound = alpha * b.sum::<f64>() + beta * a.sum::<f64>() + depth as f64 * alpha * beta;
            let exact = reference::product_at(left.view().into(), right.view().into(), row, col);
            assert_close(out.row(row)[col], exact, bound, case);
        }
    }
}

#[test]
fn ragged_products_stay_within_the_bound() {
    let mut random = Random::new(1);
    for (index, [rows, depth, cols]) in shapes(&mut random).into_iter().enumerate() {
        let left = random.matrix(rows, depth, 2.0);
        let right = random.matrix(depth, cols, 0.5);
        assert_within_bound(&left, &right, &[LAYOUTS[index % 4]]);
    }
}

/// Equal values of one sign give the largest sums, which would wrap in 16 bits if the scales were careless.
#[test]
fn aligned_spiky_and_extreme_values_stay_within_the_bound() {
    let mut random = Random::new(2);
    let patterns: [fn(usize) -> f32; 7] = [
        |_| 1.0,
        |_| -3.0,
        |k| if k % 4 < 2 { 1.0 } else { 0.0 },
        |k| if k == 130 { 100.0 } else { 0.9 },
        |k| 1e15 * (k % 3) as f32,
        |_| 1e-30,
        |_| 0.0,
    ];
    for depth in [1, 64, 128, 131, 1000] {
        let mut left = random.matrix(patterns.len(), depth, 0.0);
        let mut right = random.matrix(depth, patterns.len(), 0.0);
        for (index, k) in iproduct!(0..patterns.len(), 0..depth) {
            left.view_mut().row(index)[k] = patterns[index](k);
            right.view_mut().row(k)[index] = patterns[index](k);
        }
        assert_within_bound(&left, &right, &LAYOUTS);
    }
}

#[test]
fn the_typical_error_is_two_percent_and_adding_keeps_the_output() {
    let mut random = Random::new(3);
    let left = random.matrix(30, 300, 1.0);
    let right = random.matrix(300, 70, 1.0);
    for (isa, layout) in iproduct!(Isa::available(), LAYOUTS) {
        let out = product(isa, left.view(), right.view(), layout);
        let exact =
            |at: usize| reference::product_at(left.view().into(), right.view().into(), at / 70, at % 70);
        let error: f64 = out.values().enumerate().map(|(at, x)| (f64::from(x) - exact(at)).powi(2)).sum();
        let size: f64 = (0..30 * 70).map(|at| exact(at).powi(2)).sum();
        assert!((error / size).sqrt() < 0.023, "{isa}, {layout:?}: {}", (error / size).sqrt());
    }
    for isa in Isa::available() {
        let mut rows = ByteRows::default();
        rows.set(isa, left.view());
        let mut packed = PackedBytes::default();
        packed.set(isa, right.view());
        let mut out = Matrix::from_fn(30, 70, |_, _| 5.0);
        multiply_add_bytes(isa, &rows, &packed, out.view_mut());
        for (added, alone) in out.values().zip(product(isa, left.view(), right.view(), LAYOUTS[0]).values()) {
            assert_close(added, 5.0 + f64::from(alone), 1e-5, isa);
        }
    }
}

#[test]
fn zeros_and_ones_are_not_rounded() {
    let mut random = Random::new(4);
    let left = Matrix::from_fn(9, 333, |row, _| f32::from(random.below(9) <= row));
    let right = Matrix::from_fn(333, 1, |_, _| 1.0);
    for isa in Isa::available() {
        let out = product(isa, left.view(), right.view(), LAYOUTS[0]);
        for row in 0..9 {
            assert_close(out.row(row)[0], left.row(row).iter().sum::<f32>().into(), 1e-3, isa);
        }
    }
}

#[test]
fn a_value_that_is_not_finite_spoils_only_its_row_or_column() {
    let mut random = Random::new(5);
    for (isa, layout) in iproduct!(Isa::available(), LAYOUTS) {
        for (bad, k) in [(f32::NAN, 0), (f32::NAN, 299), (f32::INFINITY, 2), (-3e38, 130)] {
            let mut left = random.matrix(3, 300, 1.0);
            let mut right = random.matrix(300, 3, 1.0);
            left.view_mut().row(1)[k] = bad;
            right.view_mut().row(k)[2] = bad;
            let spoilt: Vec<bool> =
                product(isa, left.view(), right.view(), layout).values().map(f32::is_nan).collect();
            assert_eq!(
                spoilt,
                [false, false, true, true, true, true, false, false, true],
                "{isa} {layout:?} {bad}"
            );
        }
    }
}
