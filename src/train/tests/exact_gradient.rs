//! The exact gradient against finite differences of the scorer's log likelihood.

use frbm_kernels::{Isa, Matrix};
use rand::RngExt;

use super::{KINDS, TEXT, examples, gradient, trainer, using};
use crate::{
    Estimator, Kind, Model, Options,
    model::{Dense, Origin},
    random::Key,
    score::{Engine, History, Token},
    train::Trainer,
};

/// The log likelihood of the first step's examples, by the scorer.
fn log_likelihood(trainer: &Trainer, model: &Model) -> f64 {
    let engine = Engine::new(Isa::best(), model);
    let mut total = 0.0;
    for examples in examples(trainer, 0) {
        // The history that follows each row.
        let mut histories: Vec<History> = Vec::new();
        for (row, &target) in examples.targets.iter().enumerate() {
            let mut history = match examples.windows.origins[row] {
                Origin::After { row, .. } => histories[row as usize].clone(),
                _ => {
                    let mut fresh = History::new(model, true);
                    fresh.context = examples.windows.slots.iter().map(|words| words[row]).collect();
                    fresh
                }
            };
            total += engine.score(model, &mut history, &[Token::from(target)]).unwrap()[0];
            histories.push(history);
        }
    }
    total
}

#[test]
fn exact_gradients_match_finite_differences_for_every_parameter() {
    const STEP: f32 = 0.01;
    for (kind, continuous) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        // Three streams of four tokens, shared unevenly by two shards.
        let options = Options {
            continuous,
            batch: Some(12),
            bptt: Some(4),
            shards: Some(2),
            ..using(Estimator::Exact)
        };
        let base = trainer(Isa::best(), TEXT, kind, options.clone());
        let mut expected = Vec::new();
        for (index, (_, tensor)) in base.model.parameters.tensors().enumerate() {
            for cell in 0..tensor.rows() * tensor.cols() {
                let [up, down] = [STEP, -STEP].map(|step| {
                    let mut model = base.model.clone();
                    let (_, moved) = model.parameters.tensors_mut().nth(index).unwrap();
                    moved.row_mut(cell / tensor.cols())[cell % tensor.cols()] += step;
                    log_likelihood(&base, &model)
                });
                expected.push((up - down) / f64::from(2.0 * STEP));
            }
        }
        for isa in Isa::available() {
            let found = gradient(&mut trainer(isa, TEXT, kind, options.clone()));
            for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert!(
                    (found - expected).abs() < 3e-3,
                    "{isa} {kind}: parameter {at} has {found}, not {expected}"
                );
            }
        }
    }
}

/// Only a true gradient has a symmetric Jacobian, which catches a mask that differs on the way back.
#[test]
fn gradients_under_dropout_are_those_of_one_function() {
    for kind in KINDS {
        // The run's only step is its last, so it has the whole of each rate, the predicted words' too.
        let options = Options {
            epochs: Some(1),
            features: Some(12),
            dropout: Some(0.6),
            state_dropout: Some(0.4),
            ..using(Estimator::Exact)
        };
        // The values of a random direction in the space of the parameters, one a call.
        let direction = |seed| {
            let mut rng = Key::new(seed).stream(0);
            move || rng.random_range(-1.0f32..1.0)
        };
        // How the gradient's part in one direction changes with a move in another.
        let curvature = |along: u64, across: u64| {
            let [up, down] = [0.002, -0.002].map(|step| {
                let mut trainer = trainer(Isa::PORTABLE, TEXT, kind, options.clone());
                let mut next = direction(along);
                for (_, tensor) in trainer.model.parameters.tensors_mut() {
                    *tensor = Matrix::from_fn(tensor.rows(), tensor.cols(), |row, col| {
                        tensor.row(row)[col] + step * next()
                    });
                }
                let mut next = direction(across);
                gradient(&mut trainer).iter().map(|value| value * f64::from(next())).sum::<f64>()
            });
            (up - down) / 0.004
        };
        let one_way = curvature(1, 2);
        let other_way = curvature(2, 1);
        assert!(
            (one_way - other_way).abs() < 5e-3 * one_way.abs().max(1.0),
            "{kind}: {one_way} and {other_way}"
        );
    }
}

#[test]
fn the_exact_gradient_of_a_repeated_text_is_a_multiple_however_it_is_cut() {
    for (kind, shards) in [(Kind::Frbm, 1), (Kind::Frbm, 7), (Kind::Lbl, 64)] {
        let once = gradient(&mut trainer(Isa::best(), TEXT, kind, using(Estimator::Exact)));
        let options = Options { shards: Some(shards), ..using(Estimator::Exact) };
        let repeated = gradient(&mut trainer(Isa::best(), &TEXT.repeat(70), kind, options));
        assert!(
            once.iter().zip(repeated).all(|(once, repeated)| (once - repeated / 70.0).abs() < 1e-4),
            "{kind}"
        );
    }
}

/// A feature that the predicted words lose passes no gradient to b_r, which nothing else reaches.
#[test]
fn the_predicted_words_lose_a_share_of_their_features_that_rises_over_the_run() {
    const FEATURES: usize = 1000;
    for (estimator, dropout, step, expected) in [
        (Estimator::Exact, 0.7, 3, 0.4),
        (Estimator::Sampled, 0.7, 3, 0.4),
        (Estimator::Sampled, 0.7, 0, 0.1),
        (Estimator::Sampled, 0.3, 3, 0.0),
        (Estimator::Cd, 0.7, 3, 0.0),
    ] {
        let options =
            Options { epochs: Some(4), features: Some(FEATURES), dropout: Some(dropout), ..using(estimator) };
        let mut trainer = trainer(Isa::best(), TEXT, Kind::Frbm, options);
        trainer.state.step = step;
        trainer.find_gradient();
        let mut of_bias = Matrix::zeros(1, FEATURES);
        let totals = trainer.gradient.totals();
        totals.dense(Isa::best(), 0, Dense::InputBias, 0..1, 0..FEATURES, of_bias.view_mut());
        let lost = of_bias.values().filter(|&value| value == 0.0).count() as f64 / FEATURES as f64;
        assert!((lost - expected).abs() < 0.05, "{estimator} at step {step}: {lost}");
    }
}
