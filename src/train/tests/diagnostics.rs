//! Each of the diagnostics against its definition, by the scorer or in `f64`.

use frbm_kernels::{Isa, reference};
use rand::RngExt;
use rand_distr::Zipf;

use super::{KINDS, TARGET_ROWS, TEXT, examples, trainer, using};
use crate::{
    Diagnostics, Estimator, Kind, Options,
    model::Dense,
    random::Key,
    score::{Engine, History, Token},
    train::{Trainer, diagnostics::is_measured},
};

/// The diagnostics of `steps` steps that leave the model as it is.
fn diagnose(trainer: &mut Trainer, steps: u64) -> Diagnostics {
    trainer.settings.learning_rate = 0.0;
    for _ in 0..steps {
        assert!(trainer.step());
    }
    trainer.state.tally.diagnostics()
}

/// Each measured row of the first `steps` steps, as its context and its word.
fn measured_windows(trainer: &Trainer, steps: u64) -> Vec<(Vec<u32>, u32)> {
    let mut windows = Vec::new();
    for shard in (0..steps).flat_map(|step| examples(trainer, step)) {
        for row in (0..shard.targets.len()).filter(|&row| is_measured(row)) {
            let context = shard.windows.slots.iter().map(|words| words[row]).collect();
            windows.push((context, shard.targets[row]));
        }
    }
    windows
}

/// ln P(word | context), in a model without state.
fn ln_probability(trainer: &Trainer, context: &[u32], word: u32) -> f64 {
    let model = &trainer.model;
    let mut history = History::new(model, true);
    history.context = context.to_vec();
    Engine::new(Isa::best(), model).score(model, &mut history, &[Token::from(word)]).unwrap()[0]
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

#[test]
fn the_training_loss_is_the_negative_log_likelihood() {
    let mut rng = Key::new(3).stream(0);
    let zipf = Zipf::new(300.0, 1.0).unwrap();
    let text: String = (0..1000).map(|_| format!("w{} ", rng.sample(zipf))).collect();
    // The log of an unbiased estimate of the normaliser is a little low.
    for (estimator, candidates, tolerance) in
        [(Estimator::Exact, None, 1e-4), (Estimator::Sampled, Some(100), 0.1)]
    {
        let options = Options { candidates, shards: Some(3), ..using(estimator) };
        let mut trainer = trainer(Isa::best(), &text, Kind::Frbm, options);
        let windows = measured_windows(&trainer, 4);
        let expected = -mean(windows.iter().map(|(context, word)| ln_probability(&trainer, context, *word)));
        let found = diagnose(&mut trainer, 4).training_loss.unwrap();
        assert!((found - expected).abs() < tolerance, "{estimator}: {found}, not {expected}");
    }
}

/// With W_n = 0, one Gibbs step draws the word from the model's own conditional.
#[test]
fn the_reconstruction_error_and_the_gap_are_those_of_a_chain_that_has_mixed() {
    const STEPS: u64 = 40;
    for estimator in [Estimator::Cd, Estimator::MeanField] {
        let mut trainer = trainer(Isa::best(), &TEXT.repeat(100), Kind::Frbm, using(estimator));
        trainer.model.parameters.layers[0].weights.view_mut().slice_rows(TARGET_ROWS).fill(0.0);
        let words = 0..trainer.model.shape.words as u32;
        let ln: Vec<f64> = words.map(|word| ln_probability(&trainer, &[0, 0], word)).collect();
        let entropy: f64 = ln.iter().map(|ln| -ln.exp() * ln).sum();
        let windows = measured_windows(&trainer, STEPS);
        let error = mean(windows.iter().map(|&(_, word)| 1.0 - ln[word as usize].exp()));
        let gap = mean(windows.iter().map(|&(_, word)| ln[word as usize] + entropy));

        let found = diagnose(&mut trainer, STEPS);
        assert_eq!(found.training_loss, None);
        assert!((found.reconstruction_error.unwrap() - error).abs() < 0.02, "{found:?}, not {error}");
        assert!(
            gap.abs() > 0.1 && (found.free_energy_gap.unwrap() - gap).abs() < 0.04,
            "{found:?}, not {gap}"
        );
    }
}

/// Hidden units that are always on make the reconstruction certain, and the free energy linear.
#[test]
fn the_character_rbms_reconstruction_error_and_gap_match_their_definitions() {
    let options = Options { iterations: Some(1), ..using(Estimator::Cd) };
    let mut trainer = trainer(Isa::best(), "abba cab abc cba ab ba ca ac b", Kind::CharRbm, options);
    let shape = trainer.model.shape;
    trainer.model.parameters.layers[0].get_mut(Dense::HiddenBias).view_mut().fill(30.0);
    let layer = &trainer.model.parameters.layers[0];
    let input_field =
        |unit: usize| f64::from(layer.input_bias.row(0)[unit] + layer.weights.row(unit).iter().sum::<f32>());
    let state_field = |unit: usize| {
        let from_hidden: f32 =
            (0..shape.hidden).map(|hidden| layer.get(Dense::Recurrent).row(hidden)[unit]).sum();
        f64::from(layer.get(Dense::StateBias).row(0)[unit] + from_hidden)
    };
    let inputs = 0..layer.weights.rows();
    let fields = inputs.clone().map(input_field).chain((0..shape.hidden).map(state_field));
    let reconstructed_score: f64 = fields.map(|field| field * reference::sigmoid(field)).sum();

    let mut errors = Vec::new();
    let mut gaps = Vec::new();
    for (mut symbols, word) in measured_windows(&trainer, 1) {
        symbols.push(word);
        let on: Vec<usize> = symbols
            .iter()
            .enumerate()
            .map(|(slot, &symbol)| shape.slot(slot).start + symbol as usize)
            .collect();
        let error =
            |unit: usize| (reference::sigmoid(input_field(unit)) - f64::from(on.contains(&unit))).powi(2);
        errors.push(mean(inputs.clone().map(error)));
        // The first step's states are zero.
        gaps.push(on.iter().map(|&unit| input_field(unit)).sum::<f64>() - reconstructed_score);
    }
    let found = diagnose(&mut trainer, 1);
    assert!((found.reconstruction_error.unwrap() - mean(errors.into_iter())).abs() < 1e-4, "{found:?}");
    assert!((found.free_energy_gap.unwrap() - mean(gaps.into_iter())).abs() < 1e-3, "{found:?}");
}

#[test]
fn dead_and_saturated_units_are_counted() {
    let runs = KINDS.map(|kind| (kind, Estimator::Exact)).into_iter().chain([(Kind::CharRbm, Estimator::Cd)]);
    for (kind, estimator) in runs {
        let mut trainer = trainer(Isa::best(), TEXT, kind, using(estimator));
        if let Some(bias) = &mut trainer.model.parameters.layers[0].hidden_bias {
            bias.row_mut(0).copy_from_slice(&[-20.0, 0.0, 20.0, -20.0, 0.0]);
        }
        let found = diagnose(&mut trainer, 2);
        assert_eq!(found.dead_units, kind.has_hidden_units().then_some(0.4), "{kind}");
        assert_eq!(found.saturated_units, kind.has_hidden_units().then_some(0.2), "{kind}");
    }
}
