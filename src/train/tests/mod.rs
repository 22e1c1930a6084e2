//! Tests of a step that need its insides: gradients, samplers and shards.

mod diagnostics;
mod estimates;
mod exact_gradient;
mod shards;

use frbm_kernels::{Isa, Matrix, add_scaled};
use rand::RngExt;

use super::{Estimator, Options, Trainer, bare_trainer, order::Examples};
use crate::{
    Kind, Text,
    model::{Parameters, TensorName},
    random::Key,
    text::{Corpus, VocabularyRule},
};

const TEXT: &str = "a b c a\nd e\nb b f a c\n";
const KINDS: [Kind; 4] = [Kind::Frbm, Kind::Temporal, Kind::Lbl, Kind::CharRbm];
/// W_n's rows in a [`trainer`]'s word model: it comes after two context slots of three features each.
const TARGET_ROWS: std::ops::Range<usize> = 6..9;

/// A small model with weights far from zero. Unless `options` say otherwise, a step takes the whole text.
fn trainer(isa: Isa, text: &str, kind: Kind, options: Options) -> Trainer {
    let has_batches = options.iterations.is_none();
    let has_streams = kind.is_recurrent() && has_batches;
    let options = Options {
        model: Some(kind),
        context: Some(2),
        features: kind.has_embeddings().then(|| options.features.unwrap_or(3)),
        hidden: kind.has_hidden_units().then(|| options.hidden.unwrap_or(5)),
        batch: has_batches.then(|| options.batch.unwrap_or(9_999)),
        bptt: has_streams.then(|| options.bptt.unwrap_or(9_999)),
        dropout: options.dropout.or(Some(0.0)),
        state_dropout: kind.is_recurrent().then(|| options.state_dropout.unwrap_or(0.0)),
        singleton_dropout: options.singleton_dropout.or(Some(0.0)),
        ..options
    };
    let rule = VocabularyRule::Frequent { most: usize::MAX, min_count: 1 };
    let corpus = Corpus::read(&mut [Text::from(text)], options.text_settings(None), rule).unwrap();
    let mut trainer = bare_trainer(isa, corpus, &options, None).unwrap();
    let mut rng = Key::new(5).stream(0);
    for (_, tensor) in trainer.model.parameters.tensors_mut() {
        *tensor = Matrix::from_fn(tensor.rows(), tensor.cols(), |_, _| rng.random_range(-0.9..0.9));
    }
    trainer
}

fn using(estimator: Estimator) -> Options {
    Options { estimator: Some(estimator), ..Options::default() }
}

/// Every value of every tensor, in order.
fn flat(parameters: &Parameters) -> Vec<f64> {
    parameters.tensors().flat_map(|(_, tensor)| tensor.values()).map(f64::from).collect()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

/// The distance from `exact`, as a share of its length.
fn relative_error(found: &[f64], exact: &[f64]) -> f64 {
    distance(found, exact) / distance(exact, &vec![0.0; exact.len()])
}

/// The next step's gradient, laid out like the parameters.
fn gradient(trainer: &mut Trainer) -> Vec<f64> {
    trainer.find_gradient();
    let isa = Isa::best();
    let totals = trainer.gradient.totals();
    let mut gradient = Parameters::zeros(trainer.model.shape);
    for (name, tensor) in gradient.tensors_mut() {
        if let TensorName::Layer(layer, name) = name {
            totals.dense(isa, layer, name, 0..tensor.rows(), 0..tensor.cols(), tensor.view_mut());
        }
    }
    if let Some(tensors) = &mut gradient.words {
        for shard in totals.words {
            for (at, &word) in shard.words.iter().enumerate() {
                let word = word as usize;
                add_scaled(isa, tensors.embeddings.row_mut(word), 1.0, shard.embeddings.row(at));
                // `<s>` has no bias.
                if let Some(bias) = tensors.bias.row_mut(0).get_mut(word) {
                    *bias += shard.biases[at];
                }
            }
        }
    }
    flat(&gradient)
}

/// The mean gradient over the random choices of `steps` steps, each from the same states.
fn mean_gradient(trainer: &mut Trainer, steps: u64) -> Vec<f64> {
    let states = trainer.state.carried.clone();
    let mut mean = vec![0.0; trainer.model.shape.parameters()];
    for step in 0..steps {
        trainer.state.step = step;
        trainer.state.carried.clone_from(&states);
        for (mean, value) in mean.iter_mut().zip(gradient(trainer)) {
            *mean += value / steps as f64;
        }
    }
    mean
}

/// Each shard's examples in a step.
fn examples(trainer: &Trainer, step: u64) -> Vec<Examples> {
    let of_shard = |shard| {
        let mut examples = Examples::default();
        trainer.order.fill(&mut examples, &trainer.model, &trainer.tokens, step, shard);
        examples
    };
    (0..trainer.order.shards).map(of_shard).collect()
}
