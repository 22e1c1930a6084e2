//! Operations on one row: arithmetic, the optimisers and noise.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, assert_close, sizes};

#[test]
fn row_operations_match_f64() {
    let mut random = Random::new(1);
    for (isa, len) in iproduct!(Isa::available(), sizes()) {
        let a = random.values(len, 3.0);
        let b = random.values(len, 3.0);
        let mut added = a.clone();
        let mut blended = a.clone();
        let mut active = vec![f32::NAN; len];
        add_scaled(isa, &mut added, 0.5, &b);
        blend(isa, &mut blended, 0.25, -2.0, &b);
        let mut scaled = a.clone();
        scale(isa, &mut scaled, -0.5);
        sigmoid_of_sum(isa, &a, &b, &mut active);
        assert_close(dot(isa, &a, &b), reference::dot(&a, &b), 1e-4, (isa, len));
        for i in 0..len {
            let a = f64::from(a[i]);
            let b = f64::from(b[i]);
            assert_close(added[i], a + 0.5 * b, 1e-6, (isa, len));
            assert_close(scaled[i], -0.5 * a, 0.0, (isa, len));
            assert_close(blended[i], 0.25 * a - 2.0 * b, 1e-6, (isa, len));
            assert_close(active[i], reference::sigmoid(a + b), 1e-6, (isa, len));
        }
    }
}

#[test]
fn an_adam_step_matches_f64_and_clears_the_gradient() {
    let mut random = Random::new(2);
    let adam = AdamStep { rate: 0.1, beta1: 0.75, beta2: 0.875, epsilon: 0.125, keep: 0.5 };
    for (isa, len) in iproduct!(Isa::available(), sizes()) {
        let mut before = [(); 4].map(|()| random.values(len, 1.0));
        before[3].iter_mut().for_each(|second| *second = second.abs());
        let [mut values, mut gradient, mut first, mut second] = before.clone();
        adam.apply(isa, &mut values, &mut gradient, &mut first, &mut second);
        assert_eq!(gradient, vec![0.0; len]);
        for i in 0..len {
            let [old_value, slope, old_first, old_second] = before.each_ref().map(|old| f64::from(old[i]));
            let mean = 0.75 * old_first + 0.25 * slope;
            let mean_square = 0.875 * old_second + 0.125 * slope * slope;
            let step = 0.1 * mean / (mean_square.sqrt() + 0.125);
            assert_close(first[i], mean, 1e-6, (isa, len));
            assert_close(second[i], mean_square, 1e-6, (isa, len));
            assert_close(values[i], 0.5 * old_value + step, 1e-6, (isa, len));
        }
    }
}

#[test]
fn a_momentum_step_matches_f64_and_clears_the_gradient() {
    let mut random = Random::new(4);
    let momentum = MomentumStep { rate: 0.1, momentum: 0.75, keep: 0.5 };
    for (isa, len) in iproduct!(Isa::available(), sizes()) {
        let before = [(); 3].map(|()| random.values(len, 1.0));
        let [mut values, mut gradient, mut velocity] = before.clone();
        momentum.apply(isa, &mut values, &mut gradient, &mut velocity);
        assert_eq!(gradient, vec![0.0; len]);
        for i in 0..len {
            let [old_value, slope, old_velocity] = before.each_ref().map(|old| f64::from(old[i]));
            let expected = 0.75 * old_velocity + slope;
            assert_close(velocity[i], expected, 1e-6, (isa, len));
            assert_close(values[i], 0.5 * old_value + 0.1 * expected, 1e-6, (isa, len));
        }
    }
}

#[test]
fn decaying_state_never_turns_denormal() {
    let adam = AdamStep { rate: 0.01, beta1: 0.9, beta2: 0.9, epsilon: 1e-8, keep: 0.9 };
    for isa in Isa::available() {
        let [mut values, mut gradient, mut first, mut second] = [[1.0f32; 5]; 4];
        for _ in 0..2000 {
            adam.apply(isa, &mut values, &mut gradient, &mut first, &mut second);
            assert!([values, first, second].as_flattened().iter().all(|x| *x == 0.0 || x.is_normal()));
        }
    }
}

#[test]
fn units_and_masks_are_independent_with_their_probabilities() {
    let probabilities: Vec<f32> = (0..=150).map(|i| i as f32 / 150.0).collect();
    for isa in Isa::available() {
        let mut rng = Random::new(3).0;
        // The joint outcomes of each unit with a near or a far one.
        let mut counts = vec![[[0; 4]; 2]; 151];
        let partner = |i: usize| (i + [1, 4, 8, 16, 128][i % 5]) % 151;
        for _ in 0..5000 {
            let mut units = [f32::NAN; 151];
            let mut masked = [3.0; 151];
            bernoulli(isa, &probabilities, &mut rng, &mut units);
            dropout(isa, &mut masked, 0.25, &mut rng);
            assert!(masked.iter().all(|&x| x == 0.0 || x == 4.0));
            assert_eq!([units[0], units[150]], [0.0, 1.0]);
            for (i, counts) in counts.iter_mut().enumerate() {
                // A pair of outcomes is a two-bit number. A value that is kept has become 4.
                counts[0][(2.0 * units[i] + units[partner(i)]) as usize] += 1;
                counts[1][(masked[i] / 2.0 + masked[partner(i)] / 4.0) as usize] += 1;
            }
        }
        let joint = |p: f64, q: f64| [(1.0 - p) * (1.0 - q), (1.0 - p) * q, p * (1.0 - q), p * q];
        for (i, [units, masks]) in counts.iter().enumerate() {
            let expected = joint(probabilities[i].into(), probabilities[partner(i)].into());
            assert!(reference::misfit(units, &expected) < 4.5, "{isa}: unit {i}");
            assert!(reference::misfit(masks, &joint(0.75, 0.75)) < 4.5, "{isa}: mask {i}");
        }
    }
}
