//! The hidden product and its dense gradient.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, Unaligned, assert_close, shapes};

fn scores(isa: Isa, drives: MatRef, inputs: MatRef, terms: &[f32]) -> Unaligned {
    let mut out = Random::new(0).matrix(drives.rows(), inputs.rows(), 0.0).poisoned();
    hidden_product(&ContextFactors::new(isa, drives), &WordFactors::new(isa, inputs, terms), out.view_mut());
    out
}

fn check_product(drives: MatRef, inputs: MatRef) {
    let terms = Random::new(3).values(inputs.rows(), 5.0);
    let results: Vec<_> = Isa::available().map(|isa| (isa, scores(isa, drives, inputs, &terms))).collect();
    for (context, word) in iproduct!(0..drives.rows(), 0..inputs.rows()) {
        let u = drives.row(context);
        let g = inputs.row(word);
        let gain = reference::hidden_gain(u, g);
        let tolerance = 2e-5 + 3e-7 * gain.abs() + 1e-6 * reference::dot(g, g).sqrt();
        for (isa, out) in &results {
            let case = (isa, context, word, u.len());
            assert_close(out.at(context, word), gain + f64::from(terms[word]), tolerance, case);
            assert_close(hidden_gain(*isa, u, g), gain, tolerance, case);
        }
    }
}

/// A sum in `f64`, with the sum of its terms' magnitudes, which sets its tolerance.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: f64,
    magnitude: f64,
}

impl Sum {
    fn add(&mut self, term: f64) {
        self.value += term;
        self.magnitude += term.abs();
    }
}

fn assert_added(isa: Isa, out: &Unaligned, start: &Unaligned, sums: &[Vec<Sum>]) {
    for (row, unit) in iproduct!(0..out.rows, 0..out.cols) {
        let sum = sums[row][unit];
        let tolerance = 1e-6 + 4e-4 * sum.magnitude;
        assert_close(out.at(row, unit), start.at(row, unit) + sum.value, tolerance, (isa, row, unit));
    }
}

fn check_gradient(drives: MatRef, inputs: MatRef) {
    let contexts = drives.rows();
    let words = inputs.rows();
    let hidden = drives.cols();
    let mut random = Random::new(4);
    let weights = random.matrix(contexts, words, 1.0);
    let drives_start = random.matrix(contexts, hidden, 1.0);
    let inputs_start = random.matrix(words, hidden, 1.0);

    let mut drive_sums = vec![vec![Sum::default(); hidden]; contexts];
    let mut input_sums = vec![vec![Sum::default(); hidden]; words];
    for (context, word, unit) in iproduct!(0..contexts, 0..words, 0..hidden) {
        let total_input = f64::from(drives.row(context)[unit]) + f64::from(inputs.row(word)[unit]);
        let share = weights.at(context, word) * reference::sigmoid(total_input);
        drive_sums[context][unit].add(share);
        input_sums[word][unit].add(share);
    }
    for isa in Isa::available() {
        let mut of_drives = drives_start.clone();
        let mut of_inputs = inputs_start.clone();
        hidden_gradient(isa, drives, inputs, weights.view(), of_drives.view_mut(), of_inputs.view_mut());
        assert_added(isa, &of_drives, &drives_start, &drive_sums);
        assert_added(isa, &of_inputs, &inputs_start, &input_sums);
    }
}

#[test]
fn ragged_shapes_match_f64() {
    let mut random = Random::new(1);
    for [contexts, words, hidden] in shapes(&mut random) {
        let drives = random.matrix(contexts, hidden, 12.0);
        let inputs = random.matrix(words, hidden, 4.0);
        check_product(drives.view(), inputs.view());
        check_gradient(drives.view(), inputs.view());
    }
}

#[test]
fn extreme_values_match_f64() {
    let mut random = Random::new(2);
    for drive_size in [0.0, 3.0, 30.0, 70.0, 200.0, 1e4] {
        for input_size in [0.0, 1.0, 10.0, 39.9, 41.0, 200.0, 1e4] {
            let drives = random.matrix(7, 300, drive_size);
            let inputs = random.matrix(21, 300, input_size);
            check_product(drives.view(), inputs.view());
            check_gradient(drives.view(), inputs.view());
        }
    }
}

/// With every factor at the same extreme, each run reaches its bound.
#[test]
fn no_run_leaves_the_range_of_f32() {
    for drive in (-90..=90).step_by(3) {
        for input in [0.0, 0.6, 1.3, 2.6, 5.3, 10.7, 21.0, 39.9] {
            let inputs = Matrix::from_fn(2, 70, |word, _| if word == 0 { input } else { -input });
            check_product(Matrix::from_fn(1, 70, |_, _| drive as f32).view(), inputs.view());
        }
    }
}

#[test]
fn one_extreme_word_leaves_its_neighbours_accurate() {
    let mut random = Random::new(5);
    let drives = random.matrix(5, 1000, 3.0);
    let mut inputs = random.matrix(130, 1000, 1.0);
    inputs.view_mut().row(70)[3] = 1e4;
    check_product(drives.view(), inputs.view());
    check_gradient(drives.view(), inputs.view());
}

#[test]
fn a_score_does_not_depend_on_its_batch() {
    let mut random = Random::new(6);
    let mut drives = random.matrix(13, 200, 4.0);
    let inputs = random.matrix(70, 200, 2.0);
    drives.view_mut().row(2).fill(-1e4);
    for isa in Isa::available() {
        let together = scores(isa, drives.view(), inputs.view(), &[0.0; 70]);
        for row in 0..13 {
            let alone = scores(isa, drives.view().slice_rows(row..row + 1), inputs.view(), &[0.0; 70]);
            assert_eq!(alone.view().row(0), together.view().row(row));
        }
    }
}

#[test]
fn a_nan_reaches_exactly_its_own_scores() {
    let mut random = Random::new(7);
    let mut drives = random.matrix(8, 40, 4.0);
    let mut inputs = random.matrix(130, 40, 2.0);
    drives.view_mut().row(3)[39] = f32::NAN;
    inputs.view_mut().row(66)[5] = f32::NAN;
    for isa in Isa::available() {
        let out = scores(isa, drives.view(), inputs.view(), &[0.0; 130]);
        for (context, word) in iproduct!(0..8, 0..130) {
            assert_eq!(out.at(context, word).is_nan(), context == 3 || word == 66, "{isa} {context} {word}");
        }
    }
}
