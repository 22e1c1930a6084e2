//! Gradients against finite differences, and samplers against their distributions.

use frbm_kernels::{Isa, MatRef, Matrix, reference};
use rand::RngExt;

use super::{
    Estimator, Options, Trainer,
    batch::Batch,
    conditional::Job,
    estimator::word_step::{AmongCandidates, WholeVocabulary, WordStep},
};
use crate::{
    Kind, Model, Text,
    model::Parameters,
    random::Key,
    score::{Engine, History, Token},
    text::{Corpus, VocabularyRule},
};

const TEXT: &str = "a b c a\nd e\nb b f a c\n";

/// A small model with weights far from zero, whose batch is the whole text.
fn trainer(isa: Isa, text: &str, kind: Kind, options: Options) -> Trainer {
    let options = Options {
        model: Some(kind),
        context: Some(2),
        features: (kind != Kind::CharRbm).then_some(3),
        hidden: (kind != Kind::Lbl).then_some(5),
        batch: Some(9_999),
        bptt: kind.is_recurrent().then(|| options.bptt.unwrap_or(9_999)),
        dropout: options.dropout.or(Some(0.0)),
        state_dropout: kind.is_recurrent().then(|| options.state_dropout.unwrap_or(0.0)),
        singleton_dropout: options.singleton_dropout.or(Some(0.0)),
        ..options
    };
    let rule = VocabularyRule::Frequent { most: usize::MAX, min_count: 1 };
    let corpus = Corpus::read(&mut [Text::from(text)], options.text_settings(None), rule).unwrap();
    let (mut trainer, mut rng) =
        (super::bare_trainer(isa, corpus, &options, None).unwrap(), Key::new(5).stream(0));
    for tensor in trainer.model.parameters.tensors_mut() {
        *tensor = Matrix::from_fn(tensor.rows(), tensor.cols(), |_, _| rng.random_range(-0.9..0.9));
    }
    trainer
}

fn using(estimator: Estimator) -> Options {
    Options { estimator: Some(estimator), ..Options::default() }
}

fn flat(parameters: &Parameters) -> Vec<f64> {
    parameters.tensors().flat_map(Matrix::values).map(f64::from).collect()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

/// The log likelihood of the first batch, by the scorer.
fn log_likelihood(trainer: &Trainer, model: &Model) -> f64 {
    let (isa, target, mut batch) = (Isa::best(), model.shape.target(), Batch::default());
    trainer.order.fill(&mut batch, model, &trainer.tokens, &trainer.singletons, 0);
    let (engine, mut history, mut total) = (Engine::new(isa, model), History::new(model, true), 0.0);
    for row in 0..batch.rows() {
        if batch.fresh[row] {
            history = History::new(model, true);
            history.context = (0..target).map(|slot| batch.word(row, slot)).collect();
        }
        total += engine.score(model, &mut history, &[Token::from(batch.word(row, target))]).unwrap()[0];
    }
    total
}

#[test]
fn exact_gradients_match_finite_differences_for_every_parameter() {
    const STEP: f32 = 0.01;
    for (kind, continuous) in [Kind::Frbm, Kind::Temporal, Kind::Lbl, Kind::CharRbm]
        .into_iter()
        .flat_map(|kind| [(kind, false), (kind, true)])
    {
        let options = Options { continuous, ..using(Estimator::Exact) };
        let base = trainer(Isa::best(), TEXT, kind, options.clone());
        let mut expected = Vec::new();
        for (index, tensor) in base.model.parameters.tensors().enumerate() {
            for cell in 0..tensor.rows() * tensor.cols() {
                let [up, down] = [STEP, -STEP].map(|step| {
                    let mut model = base.model.clone();
                    model.parameters.tensors_mut().nth(index).unwrap().row_mut(cell / tensor.cols())
                        [cell % tensor.cols()] += step;
                    log_likelihood(&base, &model)
                });
                expected.push((up - down) / f64::from(2.0 * STEP));
            }
        }
        for isa in Isa::available() {
            let gradient = flat(&trainer(isa, TEXT, kind, options.clone()).gradient());
            for (at, (actual, expected)) in gradient.iter().zip(&expected).enumerate() {
                assert!(
                    (actual - expected).abs() < 3e-3,
                    "{isa} {kind}: parameter {at} has {actual}, not {expected}"
                );
            }
        }
    }
}

/// Only a true gradient has a symmetric Jacobian, which catches a mask that differs on the way back.
#[test]
fn gradients_under_dropout_are_those_of_one_function() {
    for kind in [Kind::Frbm, Kind::Temporal, Kind::Lbl, Kind::CharRbm] {
        let options = Options { dropout: Some(0.4), state_dropout: Some(0.4), ..using(Estimator::Exact) };
        let direction = |seed| {
            let mut rng = Key::new(seed).stream(0);
            move || rng.random_range(-1.0f32..1.0)
        };
        let curvature = |along: u64, across: u64| {
            let [up, down] = [0.01, -0.01].map(|step| {
                let (mut trainer, mut next) =
                    (trainer(Isa::PORTABLE, TEXT, kind, options.clone()), direction(along));
                for tensor in trainer.model.parameters.tensors_mut() {
                    *tensor = Matrix::from_fn(tensor.rows(), tensor.cols(), |row, col| {
                        tensor.row(row)[col] + step * next()
                    });
                }
                let mut next = direction(across);
                flat(&trainer.gradient()).iter().map(|value| value * f64::from(next())).sum::<f64>()
            });
            (up - down) / 0.02
        };
        let (one_way, other_way) = (curvature(1, 2), curvature(2, 1));
        assert!(
            (one_way - other_way).abs() < 5e-3 * one_way.abs().max(1.0),
            "{kind}: {one_way} and {other_way}"
        );
    }
}

#[test]
fn sampled_with_every_word_as_a_candidate_is_exact() {
    let gradient = |options| trainer(Isa::best(), TEXT, Kind::Frbm, options).gradient();
    let sampled = |count| gradient(Options { candidates: Some(count), ..using(Estimator::Sampled) });
    assert_eq!(sampled(8), gradient(using(Estimator::Exact)));
    assert_ne!(sampled(7), gradient(using(Estimator::Exact)));
}

fn mean_gradient(text: &str, options: Options, steps: u64) -> Vec<f64> {
    let mut trainer = trainer(Isa::best(), text, Kind::Frbm, options);
    // Larger target weights slow the chain's mixing, so that CD-1's bias stands out from the noise.
    let layer = &mut trainer.model.parameters.layers[0];
    (6..9).for_each(|row| layer.weights.row_mut(row).iter_mut().for_each(|weight| *weight *= 3.0));
    let mut mean = vec![0.0; trainer.model.shape.parameters()];
    for step in 0..steps {
        trainer.state.step = step;
        mean.iter_mut()
            .zip(flat(&trainer.gradient()))
            .for_each(|(mean, value)| *mean += value / steps as f64);
    }
    mean
}

#[test]
fn the_mean_gradient_of_cd_approaches_the_exact_one() {
    let text = TEXT.repeat(30);
    let exact = mean_gradient(&text, using(Estimator::Exact), 1);
    let size = distance(&exact, &vec![0.0; exact.len()]);
    for estimator in [Estimator::Cd, Estimator::SampledCd] {
        let error = |k| {
            distance(
                &mean_gradient(
                    &text,
                    Options {
                        cd_steps: Some(k),
                        candidates: (estimator == Estimator::SampledCd).then_some(8),
                        ..using(estimator)
                    },
                    100,
                ),
                &exact,
            ) / size
        };
        let errors = [1, 3, 30].map(error);
        assert!(
            errors[0] > 1.5 * errors[1] && errors[1] > 1.5 * errors[2] && errors[2] < 0.03,
            "{estimator:?}: {errors:?}"
        );
    }
}

/// With W_n = 0 the word does not depend on h, so mean-field is exact for all that does not touch W_n.
#[test]
fn mean_field_is_exact_when_the_hidden_units_do_not_matter() {
    let [mean_field, exact] = [Estimator::MeanField, Estimator::Exact].map(|estimator| {
        let mut trainer = trainer(Isa::PORTABLE, TEXT, Kind::Frbm, using(estimator));
        trainer.model.parameters.layers[0].weights.view_mut().slice_rows(6..9).fill(0.0);
        flat(&trainer.gradient())
    });
    assert!(distance(&mean_field, &exact) < 1e-4 && exact.iter().any(|value| value.abs() > 1.0));
}

#[test]
fn word_steps_leave_the_conditional_invariant() {
    const ROWS: usize = 4;
    let trainer = trainer(
        Isa::best(),
        TEXT,
        Kind::Frbm,
        Options { candidates: Some(2), ..using(Estimator::SampledCd) },
    );
    let (model, query) = (&trainer.model, [1.5, -1.0, 0.7]);
    let score = |word| {
        reference::dot(&query, model.parameters.embeddings.row(word))
            + f64::from(model.parameters.word_bias.row(0)[word])
    };
    let total = reference::log_sum_exp((0..8).map(score));
    let probabilities: Vec<f64> = (0..8).map(|word| (score(word) - total).exp()).collect();
    let scores: Vec<f32> = (0..8).map(|word| score(word) as f32).collect();

    // The proposal is far from the conditional, so a missing correction would show.
    let steps: [Box<dyn WordStep>; 2] =
        [Box::new(AmongCandidates::new(&[900, 1, 40, 5, 300, 0, 9, 70])), Box::<WholeVocabulary>::default()];
    for mut word_step in steps {
        let (mut counts, mut moved, mut rng) = ([0; 8], 0, Key::new(1).stream(0));
        for step in 0..20_000 {
            let (settings, rows) = (&trainer.settings, &trainer.state.optimizer.rows);
            let job = Job {
                isa: Isa::best(),
                model,
                settings,
                batch: &Batch::default(),
                streams: None,
                step,
                rows,
            };
            let before =
                [(); ROWS].map(|()| frbm_kernels::draw(job.isa, &scores, rng.random()).unwrap() as u32);
            let (mut words, mut rngs) =
                (before, std::array::from_fn::<_, ROWS, _>(|row| Key::new(step).stream(row)));
            word_step.prepare(&job);
            word_step.step(&job, 0, MatRef::new(&query, 1, 3).gather(&[0; ROWS]), &mut rngs, &mut words);
            // Rows share their candidates, so only one of them is an independent sample.
            let row = step as usize % ROWS;
            counts[words[row] as usize] += 1;
            moved += u32::from(words[row] != before[row]);
        }
        assert!(
            reference::misfit(&counts, &probabilities) < 4.0 && moved > 2000,
            "{counts:?}, {moved} moved"
        );
    }
}

/// CD keeps its byte copy of R up to date row by row. A resumed run builds it afresh.
#[test]
fn the_quantised_vocabulary_follows_the_updates() {
    let options = Options { learning_rate: Some(0.3), epochs: Some(20), ..using(Estimator::Cd) };
    let mut running = trainer(Isa::best(), TEXT, Kind::Frbm, options.clone());
    (0..5).for_each(|_| running.step());
    let mut fresh = trainer(Isa::best(), TEXT, Kind::Frbm, options);
    (fresh.model, fresh.state) = (running.model.clone(), running.state.clone());
    assert_eq!(running.gradient(), fresh.gradient());
}

#[test]
fn an_epoch_visits_every_token() {
    let text: String = (0..997).map(|word| format!("w{word} ")).collect();
    for kind in [Kind::Frbm, Kind::Temporal] {
        let mut trainer = trainer(Isa::best(), &text, kind, Options { bptt: Some(3), ..Options::default() });
        trainer.settings.batch = 80;
        let order = super::batch::Order::new(trainer.model.shape, &trainer.settings, trainer.tokens.len());
        let (mut batch, mut seen) = (Batch::default(), std::collections::HashSet::new());
        for step in order.epoch_steps()..2 * order.epoch_steps() {
            order.fill(&mut batch, &trainer.model, &trainer.tokens, &trainer.singletons, step);
            seen.extend(batch.slot(2));
        }
        assert_eq!(seen.len(), 998, "{kind}");
    }
}

#[test]
fn singletons_teach_the_unknown_word_whether_or_not_the_text_has_it() {
    let text: String = (0..1000).map(|word| format!("the w{word} ")).collect();
    for (prefix, expected) in [("", 250..350), ("<unk> ", 250..350)] {
        let options = Options { singleton_dropout: Some(0.3), ..Options::default() };
        let (trainer, mut batch) =
            (trainer(Isa::best(), &format!("{prefix}{text}"), Kind::Frbm, options), Batch::default());
        trainer.order.fill(&mut batch, &trainer.model, &trainer.tokens, &trainer.singletons, 0);
        let count =
            |word: &str| batch.slot(2).filter(|&id| Some(id) == trainer.model.vocabulary.id(word)).count();
        assert!(expected.contains(&count("<unk>")) && count("the") == 1000, "{}", count("<unk>"));
    }
}

/// A large batch is cut into bands, each with its own sums.
#[test]
fn the_exact_gradient_of_a_repeated_text_is_a_multiple() {
    for kind in [Kind::Frbm, Kind::Lbl] {
        let [once, repeated] = [1, 70].map(|times| {
            flat(&trainer(Isa::best(), &TEXT.repeat(times), kind, using(Estimator::Exact)).gradient())
        });
        assert!(
            once.iter().zip(repeated).all(|(once, repeated)| (once - repeated / 70.0).abs() < 1e-4),
            "{kind}"
        );
    }
}
