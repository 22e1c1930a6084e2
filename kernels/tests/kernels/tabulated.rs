//! The 16-bit tables, and the kernels of the fitted normaliser.

use frbm_kernels::{
    ByteAffine, ByteFractions, HiddenUnits, Isa, MatRef, Matrix, TableLine, log_sum_exp_rows, reference,
    sum_drives, tabulate_drive, tabulate_input,
};
use itertools::iproduct;

use crate::{Random, assert_close, shapes, sizes};

fn row(isa: Isa, tabulate: fn(Isa, &[f32], &mut [TableLine]), values: &[f32]) -> Vec<TableLine> {
    let mut row = vec![TableLine::default(); values.len().div_ceil(TableLine::UNITS)];
    tabulate(isa, values, &mut row);
    row
}

fn summed(isa: Isa, terms: &[Vec<f32>]) -> Vec<f32> {
    let rows: Vec<_> = terms.iter().map(|values| row(isa, tabulate_drive, values)).collect();
    let rows: Vec<&[TableLine]> = rows.iter().map(Vec::as_slice).collect();
    let mut out = vec![f32::NAN; terms[0].len()];
    sum_drives(isa, &rows, &mut out);
    out
}

#[test]
fn tabulated_drives_sum_to_within_half_a_step_each() {
    let mut random = Random::new(1);
    for isa in Isa::available() {
        for units in sizes() {
            let terms: Vec<_> = (0..1 + random.below(8)).map(|_| random.values(units, 7.0)).collect();
            for (unit, sum) in summed(isa, &terms).into_iter().enumerate() {
                let expected = terms.iter().map(|values| f64::from(values[unit])).sum();
                assert_close(sum, expected, terms.len() as f64 / 1024.0, (isa, units, unit));
            }
        }
    }
}

#[test]
fn huge_drives_saturate_and_keep_their_sign() {
    for isa in Isa::available() {
        let values = [1e30, -1e30, 50.0, -50.0, 0.0].repeat(7);
        let expected = [64.0, -64.0, 64.0, -64.0, 0.0].repeat(7);
        for (sum, expected) in summed(isa, &[values.clone(), values]).into_iter().zip(expected) {
            assert_close(sum, expected, 0.002, isa);
        }
    }
}

#[test]
fn gains_and_probabilities_are_within_the_tables_rounding() {
    let mut random = Random::new(2);
    let mut units = HiddenUnits::default();
    for isa in Isa::available() {
        for (hidden, (drive_size, input_size)) in iproduct!(sizes(), [(6.0, 2.0), (200.0, 20.0)]) {
            let drive = random.values(hidden, drive_size);
            let inputs: Vec<_> =
                (0..1 + random.below(11)).map(|_| random.values(hidden, input_size)).collect();
            let rows: Vec<_> = inputs.iter().map(|input| row(isa, tabulate_input, input)).collect();
            let rows: Vec<&[TableLine]> = rows.iter().map(Vec::as_slice).collect();
            units.set(isa, &drive, &rows);
            for (&probability, &u) in units.probabilities().iter().zip(&drive) {
                assert_close(probability, reference::sigmoid(u.into()), 2.5e-5, (isa, hidden));
            }

            let mut gains = vec![f32::NAN; rows.len()];
            units.gains(isa, &rows, &mut gains, &rows);
            for ((gain, input), row) in gains.into_iter().zip(&inputs).zip(rows) {
                let mut after = vec![f32::NAN; hidden];
                units.after_word(isa, row, &mut after);
                for unit in 0..hidden {
                    let expected = reference::sigmoid(f64::from(drive[unit]) + f64::from(input[unit]));
                    assert_close(after[unit], expected, 1.1e-3, (isa, hidden, unit));
                }
                // Roundings are independent, so they add up as a root, far below their bound.
                let spread = after.iter().map(|&p| f64::from(p * p)).sum::<f64>().sqrt() / 128.0;
                assert_close(gain, reference::hidden_gain(&drive, input), spread + 1e-4, (isa, hidden));
            }
        }
    }
}

#[test]
fn gains_survive_the_largest_input_in_every_unit() {
    for isa in Isa::available() {
        for input in [20.0, -20.0] {
            let mut units = HiddenUnits::default();
            units.set(isa, &[60.0; 1000], &[]);
            let mut gain = [0.0];
            units.gains(isa, &[&row(isa, tabulate_input, &[input; 1000])], &mut gain, &[]);
            assert_close(gain[0], 1000.0 * f64::from(input), 1000.0 / 256.0, isa);
        }
    }
}

fn applied(isa: Isa, map: &ByteAffine, inputs: MatRef<'_>, outputs: usize) -> Matrix {
    let mut bytes = ByteFractions::default();
    bytes.set(isa, inputs);
    let mut out = Matrix::from_fn(inputs.rows(), outputs, |_, _| f32::NAN);
    map.apply(isa, &bytes, out.view_mut());
    out
}

#[test]
fn an_affine_map_of_fractions_is_within_its_rounding_and_needs_no_dot_product() {
    let mut random = Random::new(3);
    for isa in Isa::available() {
        for (case, [rows, depth, outputs]) in shapes(&mut random).into_iter().enumerate() {
            // All ones times equal weights would overflow 16 bits, if the scales did not allow for it.
            let is_extreme = case % 4 == 0;
            let mut value =
                |low: f32| if is_extreme { 1.0 } else { low + (1.0 - low) * random.unit() as f32 };
            let inputs = Matrix::from_fn(rows, depth, |_, _| value(0.0));
            let weights = Matrix::from_fn(outputs, depth, |_, _| value(-1.0));
            let biases = random.values(outputs, 3.0);
            let map = ByteAffine::new(isa, weights.view(), &biases, &vec![0.5; depth]);

            let out = applied(isa, &map, inputs.view(), outputs);
            assert_eq!(out, applied(isa.without_byte_dot(), &map, inputs.view(), outputs));
            for (row, col) in iproduct!(0..rows, 0..outputs) {
                let expected = reference::dot(inputs.row(row), weights.row(col)) + f64::from(biases[col]);
                assert_close(out.row(row)[col], expected, 0.04 * (depth as f64).sqrt() + 1e-5, (isa, case));
            }
        }
    }
}

#[test]
fn short_rows_have_their_log_sum_exp() {
    let mut random = Random::new(4);
    for isa in Isa::available() {
        for cols in sizes().skip(1) {
            let rows = random.below(40);
            let scores = random.matrix(rows, cols, if cols % 2 == 0 { 5.0 } else { 1000.0 });
            let mut out = vec![f32::NAN; rows];
            log_sum_exp_rows(isa, scores.view(), &mut out);
            for (row, actual) in out.into_iter().enumerate() {
                let expected = reference::log_sum_exp((0..cols).map(|col| scores.at(row, col)));
                assert_close(actual, expected, 2e-6 + 1e-7 * expected.abs(), (isa, cols));
            }
        }
    }
}
