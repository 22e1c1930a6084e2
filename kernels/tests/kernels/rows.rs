use frbm_kernels::*;

use crate::{Random, assert_close, sizes};

#[test]
fn row_operations_match_f64() {
    let mut random = Random::new(1);
    for (isa, len) in Isa::available().flat_map(|isa| sizes().map(move |len| (isa, len))) {
        let (a, b) = (random.values(len, 3.0), random.values(len, 3.0));
        let (mut added, mut blended, mut active) = (a.clone(), a.clone(), vec![f32::NAN; len]);
        add_scaled(isa, &mut added, 0.5, &b);
        blend(isa, &mut blended, 0.25, -2.0, &b);
        let mut scaled = a.clone();
        scale(isa, &mut scaled, -0.5);
        sigmoid_of_sum(isa, &a, &b, &mut active);
        assert_close(dot(isa, &a, &b), reference::dot(&a, &b), 1e-4, (isa, len));
        for (i, (a, b)) in a.iter().zip(&b).map(|(&a, &b)| (f64::from(a), f64::from(b))).enumerate() {
            assert_close(added[i], a + 0.5 * b, 1e-6, (isa, len));
            assert_close(scaled[i], -0.5 * a, 0.0, (isa, len));
            assert_close(blended[i], 0.25 * a - 2.0 * b, 1e-6, (isa, len));
            assert_close(active[i], reference::sigmoid(a + b), 1e-6, (isa, len));
        }
    }
}

#[test]
fn optimiser_steps_match_f64_and_clear_the_gradient() {
    let mut random = Random::new(2);
    let adam = AdamStep { rate: 0.1, beta1: 0.75, beta2: 0.875, epsilon: 0.125, keep: 0.5 };
    for (isa, len) in Isa::available().flat_map(|isa| sizes().map(move |len| (isa, len))) {
        let mut start = [(); 4].map(|()| random.values(len, 1.0));
        start[3].iter_mut().for_each(|second| *second = second.abs());
        let ([mut w, mut g, mut m, mut v], [mut sgd, mut sgd_g, mut velocity, _]) =
            (start.clone(), start.clone());
        adam.apply(isa, &mut w, &mut g, &mut m, &mut v);
        MomentumStep { rate: 0.1, momentum: 0.75, keep: 0.5 }.apply(isa, &mut sgd, &mut sgd_g, &mut velocity);
        assert!(g.iter().chain(&sgd_g).all(|&g| g == 0.0));
        for i in 0..len {
            let [w0, g0, m0, v0] = [0, 1, 2, 3].map(|tensor| f64::from(start[tensor][i]));
            let (m1, v1) = (0.75 * m0 + 0.25 * g0, 0.875 * v0 + 0.125 * g0 * g0);
            for (actual, expected) in [
                (m[i], m1),
                (v[i], v1),
                (w[i], 0.5 * w0 + 0.1 * m1 / (v1.sqrt() + 0.125)),
                (velocity[i], 0.75 * m0 + g0),
                (sgd[i], 0.5 * w0 + 0.1 * (0.75 * m0 + g0)),
            ] {
                assert_close(actual, expected, 1e-6, (isa, len));
            }
        }
    }
}

#[test]
fn decaying_state_never_turns_denormal() {
    let adam = AdamStep { rate: 0.01, beta1: 0.9, beta2: 0.9, epsilon: 1e-8, keep: 0.9 };
    for isa in Isa::available() {
        let [mut w, mut g, mut m, mut v] = [[1.0f32; 5]; 4];
        for _ in 0..2000 {
            adam.apply(isa, &mut w, &mut g, &mut m, &mut v);
            assert!([w, m, v].as_flattened().iter().all(|x| *x == 0.0 || x.is_normal()));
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
            let (mut units, mut masked) = ([f32::NAN; 151], [3.0; 151]);
            bernoulli(isa, &probabilities, &mut rng, &mut units);
            dropout(isa, &mut masked, 0.25, &mut rng);
            assert!(masked.iter().all(|&x| x == 0.0 || x == 4.0) && units[0] == 0.0 && units[150] == 1.0);
            for (i, counts) in counts.iter_mut().enumerate() {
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
