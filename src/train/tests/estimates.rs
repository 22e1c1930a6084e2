//! Each estimator's mean gradient, and each sampler's distribution.

use frbm_kernels::{Isa, Matrix, reference, scale};
use rand::RngExt;
use rand_distr::Zipf;

use super::{
    KINDS, TARGET_ROWS, TEXT, distance, examples, flat, gradient, mean_gradient, relative_error, trainer,
    using,
};
use crate::{
    Estimator, Kind, Options,
    model::{Dense, Parameters},
    random::Key,
    train::{
        Trainer,
        estimator::word_step::{AmongCandidates, Chains, WholeVocabulary, WordStep},
    },
};

/// With every word a candidate, only the rounding to bytes and the thinning of the posterior are left.
#[test]
fn sampled_with_every_word_as_a_candidate_is_nearly_exact() {
    for (kind, isa) in KINDS.into_iter().flat_map(|kind| Isa::available().map(move |isa| (kind, isa))) {
        let mean = |options: Options| mean_gradient(&mut trainer(isa, TEXT, kind, options), 30);
        let sampled = mean(Options { candidates: Some(100), ..using(Estimator::Sampled) });
        let exact = mean(using(Estimator::Exact));
        let error = relative_error(&sampled, &exact);
        assert!(error < 0.03, "{kind}, {isa}: {error}");
    }
}

#[test]
fn sampled_and_exact_drop_the_same_values() {
    let [sampled, exact] = [Estimator::Sampled, Estimator::Exact].map(|estimator| {
        let options = Options { epochs: Some(1), features: Some(8), dropout: Some(0.6), ..using(estimator) };
        mean_gradient(&mut trainer(Isa::best(), TEXT, Kind::Temporal, options), 30)
    });
    let error = relative_error(&sampled, &exact);
    assert!(error < 0.04, "{error}");
}

/// The words' biases lie near their log frequencies, as in a trained model. Without the −ln q correction,
/// rare words would count for a small part of their probability, and the error would be several times as
/// large.
#[test]
fn the_mean_gradient_of_sampled_is_close_to_the_exact_one_with_few_candidates() {
    const CANDIDATES: usize = 50;
    let mut rng = Key::new(3).stream(0);
    let zipf = Zipf::new(1500.0, 1.0).unwrap();
    let text: String = (0..4000).map(|_| format!("w{} ", rng.sample(zipf))).collect();
    let prepared = |options: Options| {
        let mut trainer = trainer(Isa::best(), &text, Kind::Frbm, options);
        let biases = trainer.model.parameters.words.as_mut().unwrap().bias.row_mut(0);
        for (rank, bias) in (1u16..).zip(biases) {
            *bias -= f32::from(rank).ln();
        }
        trainer
    };
    let mut exact = prepared(using(Estimator::Exact));
    assert!(exact.model.shape.words > 15 * CANDIDATES);
    let mut sampled = prepared(Options { candidates: Some(CANDIDATES), ..using(Estimator::Sampled) });
    let error = relative_error(&mean_gradient(&mut sampled, 20), &gradient(&mut exact));
    assert!(error < 0.06, "{error}");
}

#[test]
fn the_mean_gradient_of_cd_approaches_the_exact_one() {
    let text = TEXT.repeat(30);
    let mean = |options: Options, steps: u64| {
        let mut trainer = trainer(Isa::best(), &text, Kind::Frbm, options);
        // Larger target weights slow the chain's mixing, so that CD-1's bias stands out from the noise.
        let layer = &mut trainer.model.parameters.layers[0];
        for row in TARGET_ROWS {
            scale(Isa::best(), layer.weights.row_mut(row), 3.0);
        }
        mean_gradient(&mut trainer, steps)
    };
    let exact = mean(using(Estimator::Exact), 1);
    for (estimator, candidates) in [(Estimator::Cd, None), (Estimator::SampledCd, Some(8))] {
        let error_after = |cd_steps| {
            let options = Options { cd_steps: Some(cd_steps), candidates, ..using(estimator) };
            relative_error(&mean(options, 100), &exact)
        };
        let errors = [1, 3, 30].map(error_after);
        assert!(errors[0] > 1.5 * errors[1], "{estimator:?}: {errors:?}");
        assert!(errors[1] > 1.5 * errors[2], "{estimator:?}: {errors:?}");
        assert!(errors[2] < 0.03, "{estimator:?}: {errors:?}");
    }
}

/// With W_n = 0 the word does not depend on h, so mean-field is exact for all that does not touch W_n.
#[test]
fn mean_field_is_exact_when_the_hidden_units_do_not_matter() {
    let [mean_field, exact] = [Estimator::MeanField, Estimator::Exact].map(|estimator| {
        let mut trainer = trainer(Isa::PORTABLE, TEXT, Kind::Frbm, using(estimator));
        trainer.model.parameters.layers[0].weights.view_mut().slice_rows(TARGET_ROWS).fill(0.0);
        gradient(&mut trainer)
    });
    assert!(distance(&mean_field, &exact) < 1e-4 && exact.iter().any(|value| value.abs() > 1.0));
}

/// CD-1's expected gradient for a character RBM of one layer, by summing over every hidden vector.
fn enumerated_cd_gradient(trainer: &Trainer) -> Vec<f64> {
    let shape = trainer.model.shape;
    let layer = &trainer.model.parameters.layers[0];
    let inputs = layer.weights.rows();
    // The visible layer is the inputs followed by the previous state.
    let visible_units = inputs + shape.hidden;
    let weight = |visible: usize, hidden: usize| match visible.checked_sub(inputs) {
        None => f64::from(layer.weights.row(visible)[hidden]),
        Some(state) => f64::from(layer.get(Dense::Recurrent).row(hidden)[state]),
    };
    let visible_biases: Vec<f32> =
        layer.input_bias.values().chain(layer.get(Dense::StateBias).values()).collect();
    let up = |visible: &[f64]| -> Vec<f64> {
        let drive = |j| (0..visible_units).map(|i| visible[i] * weight(i, j)).sum::<f64>();
        let biases = layer.get(Dense::HiddenBias).values().enumerate();
        biases.map(|(j, bias)| reference::sigmoid(f64::from(bias) + drive(j))).collect()
    };
    let down = |hidden: &[f64]| -> Vec<f64> {
        let drive = |i| (0..shape.hidden).map(|j| hidden[j] * weight(i, j)).sum::<f64>();
        (0..visible_units).map(|i| reference::sigmoid(f64::from(visible_biases[i]) + drive(i))).collect()
    };

    let mut expected = Parameters::zeros(shape);
    let sums = &mut expected.layers[0];
    // Adds `share` of the statistics of one visible vector. `i` counts visible units, and `j` hidden ones.
    let mut add = |share: f64, visible: &[f64]| {
        let hidden = up(visible);
        for (j, &h) in hidden.iter().enumerate() {
            sums.get_mut(Dense::HiddenBias).row_mut(0)[j] += (share * h) as f32;
            sums.get_mut(Dense::StateBias).row_mut(0)[j] += (share * visible[inputs + j]) as f32;
            for (i, input) in visible[..inputs].iter().enumerate() {
                sums.weights.row_mut(i)[j] += (share * input * h) as f32;
            }
            let of_recurrent = sums.get_mut(Dense::Recurrent).row_mut(j);
            for (sum, state) in of_recurrent.iter_mut().zip(&visible[inputs..]) {
                *sum += (share * state * h) as f32;
            }
        }
        for (sum, input) in sums.input_bias.row_mut(0).iter_mut().zip(visible) {
            *sum += (share * input) as f32;
        }
    };
    let examples = &examples(trainer, 0)[0];
    for row in 0..examples.targets.len() {
        let mut data = vec![0.0; inputs];
        for (slot, symbols) in examples.slots().enumerate() {
            data[shape.slot(slot).start + symbols[row] as usize] = 1.0;
        }
        data.extend(trainer.state.carried[0].row(row).iter().copied().map(f64::from));
        add(1.0, &data);
        let probabilities = up(&data);
        for bits in 0..1 << shape.hidden {
            let hidden: Vec<f64> = (0..shape.hidden).map(|j| f64::from(bits >> j & 1)).collect();
            let chance: f64 =
                hidden.iter().zip(&probabilities).map(|(h, p)| h * p + (1.0 - h) * (1.0 - p)).product();
            add(-chance, &down(&hidden));
        }
    }
    flat(&expected)
}

#[test]
fn the_character_rbms_cd_gradient_matches_its_enumeration() {
    for (isa, rao_blackwell) in Isa::available().flat_map(|isa| [(isa, true), (isa, false)]) {
        let options =
            Options { iterations: Some(1), rao_blackwell: Some(rao_blackwell), ..using(Estimator::Cd) };
        let mut trainer = trainer(isa, "abba cab", Kind::CharRbm, options);
        let mut rng = Key::new(9).stream(0);
        let windows = trainer.order.windows;
        trainer.state.carried[0] =
            Matrix::from_fn(windows, 5, |row, _| if row == 0 { 0.0 } else { rng.random() });

        let expected = enumerated_cd_gradient(&trainer);
        let error = relative_error(&mean_gradient(&mut trainer, 1500), &expected);
        assert!(error < 0.03, "{isa}, {rao_blackwell}: {error}");
    }
}

/// Draws words from P(w | h), steps each once, and checks that they still follow it although many have moved.
fn assert_invariant<W: WordStep>(trainer: &Trainer, mut word_step: W) {
    const ROWS: usize = 4;
    const QUERY: [f32; 3] = [1.5, -1.0, 0.7];
    let isa = Isa::best();
    let model = &trainer.model;
    let tensors = model.parameters.word_tensors();
    let score =
        |word| reference::dot(&QUERY, tensors.embeddings.row(word)) + f64::from(tensors.bias.row(0)[word]);
    let total = reference::log_sum_exp((0..8).map(score));
    let probabilities: Vec<f64> = (0..8).map(|word| (score(word) - total).exp()).collect();
    let scores: Vec<f32> = (0..8).map(|word| score(word) as f32).collect();

    for job in word_step.prepare(isa, model, &mut [true; 9]) {
        job();
    }
    let mut chains = Chains::default();
    chains.queries = Matrix::from_fn(ROWS, 3, |_, col| QUERY[col]);
    let mut buffers = W::Buffers::default();
    let mut counts = [0; 8];
    let mut moved = 0;
    let mut rng = Key::new(1).stream(0);
    for step in 0..20_000 {
        let before = [(); ROWS].map(|()| frbm_kernels::draw(isa, &scores, rng.random()).unwrap() as u32);
        let mut words = before;
        chains.rngs = (0..ROWS).map(|row| Key::new(step).stream(row)).collect();
        word_step.start_shard(isa, model, Key::new(step), &mut buffers);
        word_step.step(isa, model, 0, &mut chains, &mut words, &mut buffers);
        // Rows share their candidates, so only one of them is an independent sample.
        let row = step as usize % ROWS;
        counts[words[row] as usize] += 1;
        moved += u32::from(words[row] != before[row]);
    }
    assert!(reference::misfit(&counts, &probabilities) < 4.0 && moved > 2000, "{counts:?}, {moved} moved");
}

#[test]
fn word_steps_leave_the_conditional_invariant() {
    let options = Options { candidates: Some(2), ..using(Estimator::SampledCd) };
    let trainer = trainer(Isa::best(), TEXT, Kind::Frbm, options);
    // The proposal is far from the conditional, so a missing correction would show.
    assert_invariant(&trainer, AmongCandidates::new(&trainer.settings, &[900, 1, 40, 5, 300, 0, 9, 70]));
    assert_invariant(&trainer, WholeVocabulary::default());
}

/// CD keeps its byte copy of R up to date row by row. A resumed run builds it afresh.
#[test]
fn the_quantised_vocabulary_follows_the_updates() {
    let options = Options { learning_rate: Some(0.3), epochs: Some(20), ..using(Estimator::Cd) };
    let mut running = trainer(Isa::best(), TEXT, Kind::Frbm, options.clone());
    for _ in 0..5 {
        assert!(running.step());
    }
    let mut fresh = trainer(Isa::best(), TEXT, Kind::Frbm, options);
    fresh.model = running.model.clone();
    fresh.state = running.state.clone();
    assert_eq!(gradient(&mut running), gradient(&mut fresh));
}
