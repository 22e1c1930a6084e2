//! The sparse softmax and the sparse gradient.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, assert_close, sizes};

#[test]
fn the_sparse_softmax_is_unbiased_and_keeps_its_total() {
    const OFFSETS: usize = 400;
    const FLOOR: f32 = 0.05;
    let mut random = Random::new(1);
    for (isa, len) in iproduct!(Isa::available(), sizes().skip(1)) {
        let scores: Vec<f32> = random.values(len, 4.0).iter().map(|score| score + 500.0).collect();
        let total = reference::log_sum_exp(scores.iter().map(|&score| score.into()));
        let left_out = (len % 2 == 0).then(|| random.below(len));
        let mut expected: Vec<f64> = scores.iter().map(|&score| (f64::from(score) - total).exp()).collect();
        if let Some(index) = left_out {
            expected[index] = 0.0;
        }

        let mut means = vec![0.0; len];
        let mut kept = Vec::new();
        for offset in 0..OFFSETS {
            let uniform = (offset as f32 + 0.5) / OFFSETS as f32;
            assert_close(
                sparse_softmax(isa, &mut scores.clone(), left_out, FLOOR, uniform, &mut kept),
                total,
                1e-4,
                isa,
            );
            assert!(kept.len() <= 21 && kept.is_sorted_by(|a, b| a.index < b.index), "{isa}, {len}");
            let sum: f32 = kept.iter().map(|pair| pair.weight).sum();
            assert_close(sum, expected.iter().sum(), f64::from(FLOOR) + 1e-5, (isa, len));
            for pair in &kept {
                means[pair.index as usize] += f64::from(pair.weight) / OFFSETS as f64;
            }
        }
        for (mean, expected) in means.into_iter().zip(expected) {
            assert_close(mean, expected, 1.1 * f64::from(FLOOR) / OFFSETS as f64, (isa, len));
        }
    }
}

#[test]
fn scores_that_are_no_distribution_keep_nothing() {
    for isa in Isa::available() {
        for mut scores in [vec![], vec![f32::NEG_INFINITY; 3], vec![0.0, f32::NAN], vec![0.0, f32::INFINITY]]
        {
            let mut kept = vec![Weighted { index: 0, weight: 1.0 }];
            assert!(!sparse_softmax(isa, &mut scores, None, 0.1, 0.5, &mut kept).is_finite());
            assert_eq!(kept, []);
        }
    }
}

#[test]
fn the_sparse_gradient_matches_f64_at_any_size_of_value() {
    let mut random = Random::new(2);
    for (isa, hidden) in iproduct!(Isa::available(), sizes().chain([192, 400])) {
        for (drive_size, input_size) in [(3.0, 3.0), (200.0, 39.0), (100.0, 42.0), (1e4, 1e4)] {
            let drives = random.matrix(2, hidden, drive_size);
            let inputs = random.matrix(7, hidden, input_size);
            let pairs =
                [(5, 0.7), (0, -0.2), (6, -0.5), (0, 0.1)].map(|(index, weight)| Weighted { index, weight });
            let mut words = InputFactors::default();
            words.set(isa, inputs.view());
            let start = random.matrix(7, hidden, 1.0);
            let mut of_inputs = start.clone();
            let mut of_drive = vec![f32::NAN; hidden];
            let contexts = ContextFactors::new(isa, drives.view());
            sparse_hidden_gradient(isa, &contexts, 1, &words, &pairs, &mut of_drive, of_inputs.view_mut());

            for unit in 0..hidden {
                let share = |pair: &Weighted| {
                    let sum = drives.at(1, unit) + inputs.at(pair.index as usize, unit);
                    f64::from(pair.weight) * reference::sigmoid(sum)
                };
                let case = (isa, hidden, input_size);
                assert_close(of_drive[unit], pairs.iter().map(share).sum(), 6e-4, case);
                for word in 0..7 {
                    let added: f64 = pairs.iter().filter(|pair| pair.index as usize == word).map(share).sum();
                    assert_close(of_inputs.at(word, unit), start.at(word, unit) + added, 4e-4, case);
                }
            }
        }
    }
}
