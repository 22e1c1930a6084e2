//! Matrix products in `f32`.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, Unaligned, assert_close, shapes};

fn assert_product(out: &Unaligned, start: Option<&Unaligned>, left: Operand, right: Operand, isa: Isa) {
    for (row, col) in iproduct!(0..out.rows, 0..out.cols) {
        let expected =
            reference::product_at(left, right, row, col) + start.map_or(0.0, |start| start.at(row, col));
        assert_close(out.at(row, col), expected, 5e-5, (isa, left.shape(), right.shape()));
    }
}

#[test]
fn the_projection_and_its_backward_products_match_f64() {
    let mut random = Random::new(1);
    for [rows, features, hidden] in shapes(&mut random) {
        let table = random.matrix(50, features, 1.0);
        let weights = random.matrix(features, hidden, 1.0);
        let gradient = random.matrix(rows, hidden, 1.0);
        let ids: Vec<u32> = (0..rows).map(|_| random.below(50) as u32).collect();
        let inputs = table.view().gather(&ids);
        let weights = weights.view();
        let gradient = gradient.view();
        for isa in Isa::available() {
            let mut out = random.matrix(rows, hidden, 0.0).poisoned();
            project(inputs, &Packed::new(isa, weights), out.view_mut());
            assert_product(&out, None, inputs.into(), weights.into(), isa);

            let mut out = random.matrix(rows, features, 0.0).poisoned();
            input_gradient(gradient, &Packed::new(isa, weights.t()), out.view_mut());
            assert_product(&out, None, gradient.into(), weights.t(), isa);

            let mut unpacked = out.clone().poisoned();
            multiply(isa, gradient, weights.t(), unpacked.view_mut());
            assert_eq!(unpacked.data, out.data);

            let start = random.matrix(features, hidden, 1.0);
            let mut out = start.clone();
            weight_gradient(isa, inputs, gradient, out.view_mut());
            assert_product(&out, Some(&start), inputs.t(), gradient.into(), isa);
        }
    }
}

#[test]
fn splitting_the_output_changes_no_bit() {
    let mut random = Random::new(2);
    let left = random.matrix(37, 300, 1.0);
    let right = random.matrix(300, 91, 1.0);
    for isa in Isa::available() {
        let mut whole = Matrix::zeros(37, 91);
        let mut parts = Matrix::zeros(37, 91);
        multiply(isa, left.view(), right.view(), whole.view_mut());
        for (rows, cols) in [(0..5, 0..91), (5..37, 0..33), (5..37, 33..91)] {
            let out = parts.view_mut().slice_rows(rows.clone()).slice_cols(cols.clone());
            multiply(isa, left.view().slice_rows(rows), right.view().slice_cols(cols), out);
        }
        assert_eq!(whole, parts);
    }
}

#[test]
#[should_panic(expected = "the shapes do not multiply")]
fn mismatched_shapes_are_refused() {
    let left = Matrix::zeros(2, 3);
    let right = Matrix::zeros(4, 2);
    multiply(Isa::best(), left.view(), right.view(), Matrix::zeros(2, 2).view_mut());
}

#[test]
#[should_panic(expected = "no such row")]
fn a_gather_past_the_table_is_refused() {
    Matrix::zeros(2, 3).view().gather(&[0, 2]);
}

#[cfg(feature = "dense-product")]
#[test]
fn the_dense_product_reads_each_operand_either_way_round() {
    let left = [(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0][..], false), (&[1.0, 4.0, 2.0, 5.0, 3.0, 6.0][..], true)];
    let right = [(&[1.0, 0.0, 2.0, 1.0, 0.0, 3.0][..], false), (&[1.0, 2.0, 0.0, 0.0, 1.0, 3.0][..], true)];
    for (left, right) in itertools::iproduct!(left, right) {
        let mut out = [f32::NAN; 4];
        frbm_kernels::dense_product([2, 3, 2], left, right, &mut out);
        assert_eq!(out, [5.0, 11.0, 14.0, 23.0]);
    }
}
