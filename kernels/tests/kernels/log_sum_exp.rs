//! Log-sum-exp, softmax and the categorical draw.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, assert_close, sizes};

#[test]
fn sums_and_probabilities_match_f64() {
    let mut random = Random::new(1);
    for (len, size) in iproduct!(sizes().skip(1).chain([2047, 2048, 2049, 17_964]), [3.0, 200.0]) {
        let scores = random.matrix(1, len, size);
        let scores = scores.view().row(0);
        let expected = reference::log_sum_exp(scores.iter().map(|&score| score.into()));
        for isa in Isa::available() {
            let mut merged = LogSum::of(isa, &scores[..len / 3]);
            merged.merge(LogSum::of(isa, &scores[len / 3..]));
            assert_close(merged.value(), expected, 1e-6, (isa, len));

            let mut probabilities = scores.to_vec();
            assert_close(softmax(isa, &mut probabilities), expected, 1e-6, (isa, len));
            for (&score, probability) in scores.iter().zip(probabilities) {
                let exact = (f64::from(score) - expected).exp();
                assert_close(probability, exact, 1e-25 + 1e-5 * exact, (isa, len));
            }
        }
    }
}

#[test]
fn infinities_and_nan_come_out_right() {
    for isa in Isa::available() {
        assert_close(log_sum_exp(isa, &[1000.0, 1000.0]), 1000.693, 1e-3, isa);
        assert_eq!(log_sum_exp(isa, &[0.0, f32::INFINITY, 1e30]), f32::INFINITY);
        for len in sizes().chain([4100]) {
            assert_eq!(log_sum_exp(isa, &vec![f32::NEG_INFINITY; len]), f32::NEG_INFINITY);
            assert_eq!(draw(isa, &vec![f32::NEG_INFINITY; len], 0.5), None);
            for (lane, rest) in iproduct!(0..len.min(80), [1.0, f32::NEG_INFINITY, f32::INFINITY]) {
                let mut scores = vec![rest; len];
                scores[lane] = f32::NAN;
                assert!(log_sum_exp(isa, &scores).is_nan(), "{isa}: lane {lane} of {len}");
            }
        }
    }
}

#[test]
fn a_draw_inverts_the_cumulative_distribution() {
    let mut random = Random::new(2);
    for (isa, len) in iproduct!(Isa::available(), sizes().skip(1)) {
        let scores = random.values(len, 2.0);
        let total = reference::log_sum_exp(scores.iter().map(|&score| score.into()));
        let mut below = 0.0;
        for (index, &score) in scores.iter().enumerate() {
            let probability = (f64::from(score) - total).exp();
            for share in [0.02, 0.98] {
                assert_eq!(draw(isa, &scores, below + share * probability), Some(index));
            }
            below += probability;
        }
    }
}

#[test]
fn an_impossible_outcome_is_never_drawn() {
    let mut scores = [f32::NEG_INFINITY; 200];
    scores[70..90].fill(0.3);
    for isa in Isa::available() {
        assert_eq!(draw(isa, &scores, 0.0), Some(70));
        assert_eq!(draw(isa, &scores, 1f64.next_down()), Some(89));
    }
}
