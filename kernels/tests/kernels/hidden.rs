use frbm_kernels::*;

use crate::{Random, Unaligned, assert_close, shapes};

fn scores(isa: Isa, drives: MatRef, inputs: MatRef, terms: &[f32]) -> Unaligned {
    let mut out = Random::new(0).matrix(drives.rows(), inputs.rows(), 0.0).poisoned();
    hidden_product(&ContextFactors::new(isa, drives), &WordFactors::new(isa, inputs, terms), out.view_mut());
    out
}

fn check_product(drives: MatRef, inputs: MatRef) {
    let terms = Random::new(3).values(inputs.rows(), 5.0);
    let results: Vec<_> = Isa::available().map(|isa| (isa, scores(isa, drives, inputs, &terms))).collect();
    for (context, word) in (0..drives.rows()).flat_map(|c| (0..inputs.rows()).map(move |w| (c, w))) {
        let (u, g) = (drives.row(context), inputs.row(word));
        let gain = reference::hidden_gain(u, g);
        let tolerance = 2e-5 + 3e-7 * gain.abs() + 1e-6 * reference::dot(g, g).sqrt();
        for (isa, out) in &results {
            let case = (isa, context, word, u.len());
            assert_close(out.at(context, word), gain + f64::from(terms[word]), tolerance, case);
            assert_close(hidden_gain(*isa, u, g), gain, tolerance, case);
        }
    }
}

fn check_gradient(drives: MatRef, inputs: MatRef) {
    let (contexts, words, hidden) = (drives.rows(), inputs.rows(), drives.cols());
    let mut random = Random::new(4);
    let weights = random.matrix(contexts, words, 1.0);
    let starts = [random.matrix(contexts, hidden, 1.0), random.matrix(words, hidden, 1.0)];
    // The sum and the sum of magnitudes, for the drives and then the inputs.
    let mut expected = [vec![(0.0, 0.0); contexts * hidden], vec![(0.0, 0.0); words * hidden]];
    for (c, w, j) in
        (0..contexts * words * hidden).map(|i| (i / hidden / words, i / hidden % words, i % hidden))
    {
        let share =
            weights.at(c, w) * reference::sigmoid(f64::from(drives.row(c)[j]) + f64::from(inputs.row(w)[j]));
        for (side, row) in [(0, c), (1, w)] {
            let (sum, size) = &mut expected[side][row * hidden + j];
            (*sum, *size) = (*sum + share, *size + share.abs());
        }
    }
    for isa in Isa::available() {
        let [mut du, mut dg] = starts.clone();
        hidden_gradient(isa, drives, inputs, weights.view(), du.view_mut(), dg.view_mut());
        for (side, out) in [du, dg].iter().enumerate() {
            for (i, (sum, size)) in expected[side].iter().enumerate() {
                let (row, j) = (i / hidden, i % hidden);
                assert_close(
                    out.at(row, j),
                    starts[side].at(row, j) + sum,
                    1e-6 + 4e-4 * size,
                    (isa, side, row, j),
                );
            }
        }
    }
}

#[test]
fn ragged_shapes_match_f64() {
    let mut random = Random::new(1);
    for [contexts, words, hidden] in shapes(&mut random) {
        let (drives, inputs) = (random.matrix(contexts, hidden, 12.0), random.matrix(words, hidden, 4.0));
        check_product(drives.view(), inputs.view());
        check_gradient(drives.view(), inputs.view());
    }
}

#[test]
fn extreme_values_match_f64() {
    let mut random = Random::new(2);
    for drive_size in [0.0, 3.0, 30.0, 70.0, 200.0, 1e4] {
        for input_size in [0.0, 1.0, 10.0, 39.9, 41.0, 200.0, 1e4] {
            let (drives, inputs) = (random.matrix(7, 300, drive_size), random.matrix(21, 300, input_size));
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
    let (drives, mut inputs) = (random.matrix(5, 1000, 3.0), random.matrix(130, 1000, 1.0));
    inputs.view_mut().row(70)[3] = 1e4;
    check_product(drives.view(), inputs.view());
    check_gradient(drives.view(), inputs.view());
}

#[test]
fn a_score_does_not_depend_on_its_batch() {
    let mut random = Random::new(6);
    let (mut drives, inputs) = (random.matrix(13, 200, 4.0), random.matrix(70, 200, 2.0));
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
    let (mut drives, mut inputs) = (random.matrix(8, 40, 4.0), random.matrix(130, 40, 2.0));
    drives.view_mut().row(3)[39] = f32::NAN;
    inputs.view_mut().row(66)[5] = f32::NAN;
    for isa in Isa::available() {
        let out = scores(isa, drives.view(), inputs.view(), &[0.0; 130]);
        for (context, word) in (0..8 * 130).map(|i| (i / 130, i % 130)) {
            assert_eq!(out.at(context, word).is_nan(), context == 3 || word == 66, "{isa} {context} {word}");
        }
    }
}
