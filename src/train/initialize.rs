//! The parameters that a run starts from: small random weights around the unigram model, or a trained
//! model's.

use frbm_kernels::Matrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::Settings;
use crate::{
    Shape,
    model::{Dense, Parameters},
    parallel::for_blocks,
    random::{Key, Purpose},
};

/// The share of hidden units that are on at the start. Trained units are mostly off or mostly on, and a
/// run that starts at one half spends its first epoch getting there.
const HIDDEN_MEAN: f32 = 0.15;
/// The standard deviation of a character model's first weights.
const CHARACTER_DEVIATION: f32 = 0.1;
/// That of the first embeddings.
const EMBEDDING_DEVIATION: f32 = 0.07;
/// That of a word model's first W_i, times √D, so that the size of a word's input does not depend on D.
const WEIGHT_SCALE: f32 = 0.6;

fn fill_normal(matrix: &mut Matrix, deviation: f32, key: Key) {
    const TASK_ROWS: usize = 64;
    // Each row has its own stream, so the threads change nothing.
    for_blocks(matrix.rows(), TASK_ROWS, matrix.view_mut(), |rows, mut out| {
        for (at, row) in rows.enumerate() {
            let mut rng = key.stream(row);
            out.row(at).fill_with(|| deviation * rng.sample::<f32, _>(StandardNormal));
        }
    });
}

/// Each word's log probability, with half a count added so that none is impossible.
pub(super) fn log_unigram(counts: &[u64]) -> impl Iterator<Item = f64> {
    let total = counts.iter().sum::<u64>() as f64 + 0.5 * counts.len() as f64;
    counts.iter().map(move |&count| ((count as f64 + 0.5) / total).ln())
}

/// The parameters of a new model. Unless it learns its whole visible layer, it starts as nearly the unigram
/// model.
pub(super) fn random_parameters(shape: Shape, settings: &Settings, counts: &[u64]) -> Parameters {
    let key = Key::new(settings.seed).purpose(Purpose::Initialize);
    let mut parameters = Parameters::zeros(shape);
    if settings.learns_whole_layer(shape.kind) {
        for (layer, index) in parameters.layers.iter_mut().zip(0..) {
            fill_normal(&mut layer.weights, CHARACTER_DEVIATION, key.child(2 * index));
            fill_normal(layer.get_mut(Dense::Recurrent), CHARACTER_DEVIATION, key.child(2 * index + 1));
        }
        return parameters;
    }

    let layer = &mut parameters.layers[0];
    let deviation = if shape.kind.has_embeddings() {
        WEIGHT_SCALE / (shape.features as f32).sqrt()
    } else {
        CHARACTER_DEVIATION
    };
    fill_normal(&mut layer.weights, deviation, key.child(1));
    let feature_bias = &mut layer.input_bias.row_mut(0)[shape.target_bias()];
    if let Some(hidden_bias) = &mut layer.hidden_bias {
        let log_odds = (HIDDEN_MEAN / (1.0 - HIDDEN_MEAN)).ln();
        hidden_bias.view_mut().fill(log_odds);
        // On average the hidden units add r_wᵀ·W_n·h to a word's score. This b_r cancels that.
        for (bias, row) in feature_bias.iter_mut().zip(shape.slot(shape.target())) {
            *bias = -HIDDEN_MEAN * layer.weights.row(row).iter().sum::<f32>();
        }
    }
    let word_bias = match &mut parameters.words {
        Some(words) => {
            fill_normal(&mut words.embeddings, EMBEDDING_DEVIATION, key.child(0));
            words.bias.row_mut(0)
        }
        None => feature_bias,
    };
    for (bias, ln) in word_bias.iter_mut().zip(log_unigram(counts)) {
        *bias += ln as f32;
    }
    parameters
}

/// A trained model's parameters, with A = 0 if it had none.
pub(super) fn continued_parameters(shape: Shape, mut parameters: Parameters) -> Parameters {
    if shape.kind.is_recurrent() {
        parameters.layers[0].recurrent.get_or_insert_with(|| Matrix::zeros(shape.hidden, shape.hidden));
    }
    parameters
}

/// Gives the words that `shape` has beyond a trained model's their own rows. The model has read them as the
/// unknown word so far, so each starts as a copy of it and takes a share of its probability by count.
/// Every other word's probability stays as it was.
pub(super) fn add_words(parameters: &mut Parameters, shape: Shape, unknown: u32, counts: &[u64]) {
    let Some(words) = &mut parameters.words else { return };
    let trained_words = words.bias.cols();
    if trained_words == shape.words {
        return;
    }
    let unknown = unknown as usize;
    let source_row = |row: usize| match row {
        _ if row < trained_words => row,
        // `<s>` stays last.
        _ if row == shape.words => trained_words,
        _ => unknown,
    };
    words.embeddings = Matrix::from_fn(shape.words + 1, shape.features, |row, col| {
        words.embeddings.row(source_row(row))[col]
    });

    // The old unknown word's probability is shared by the new one and the added words.
    let mut sharing_counts = vec![counts[unknown]];
    sharing_counts.extend(&counts[trained_words..]);
    let ln_shares: Vec<f64> = log_unigram(&sharing_counts).collect();
    let trained_bias = words.bias.row(0);
    words.bias = Matrix::from_fn(1, shape.words, |_, word| match word {
        _ if word == unknown => trained_bias[unknown] + ln_shares[0] as f32,
        _ if word < trained_words => trained_bias[word],
        _ => trained_bias[unknown] + ln_shares[1 + word - trained_words] as f32,
    });
}
