//! The character RBM's original, greedy generation. For each new window:
//!
//! 1. Put a placeholder in each slot whose symbol is not known yet.
//! 2. Go *up*, from the window to the top layer's hidden probabilities.
//! 3. Go *down* again, and take the likeliest symbol of each new slot.
//! 4. Go up once more with those symbols in place, to get the state for the next window.

use std::ops::ControlFlow;

use frbm_kernels::{Isa, Matrix, dot, math};

use super::{Scorer, generate::bar_unknown, predict::Cursor};
use crate::{
    Alphabet, Model, Result,
    model::{Forward, Mode, Network, Origin, Windows},
    ranking::top_indices,
};

/// One pass of greedy character generation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceStep {
    /// The window that went up, with a placeholder in each new slot.
    pub input: String,
    /// The likeliest symbol of each slot on the way down.
    pub predicted: String,
}

/// Each layer's hidden probabilities, a row for each, given a whole window. `previous` holds those of the
/// window before.
fn up(network: Network<'_>, window: &[u32], previous: &Matrix) -> Matrix {
    let (context, target) = window.split_at(network.shape.context);
    let mut windows = Windows::default();
    windows.reshape(context.len(), 1);
    windows.set(0, context, Origin::Given(0));
    windows.levels.push(0..1);

    let mut forward = Forward::new(network.shape);
    let mut places = Vec::new();
    forward.targets.add(network, Mode::Scoring, target, &mut places);
    let mut states = Matrix::zeros(previous.rows(), previous.cols());
    for layer in 0..previous.rows() {
        let given = previous.view().slice_rows(layer..layer + 1);
        if layer == 0 {
            forward.run(network, Mode::Scoring, &windows, given);
        } else {
            let below = states.view().slice_rows(layer - 1..layer);
            forward.run_above(network, Mode::Scoring, layer, &windows, given, below);
        }
        forward.hidden(network.isa, layer, 0, places[0], states.row_mut(layer));
    }
    states
}

/// The likeliest symbol of each slot, given the `top` layer's hidden probabilities.
fn down(model: &Model, isa: Isa, top: &[f32]) -> Vec<u32> {
    let mut units = top.to_vec();
    for (index, layer) in model.parameters.layers.iter().enumerate().rev() {
        let biases = layer.input_bias.row(0).iter().enumerate();
        units = biases.map(|(input, bias)| bias + dot(isa, layer.weights.row(input), &units)).collect();
        if index > 0 {
            math::sigmoid(isa, &mut units);
        }
    }
    let mut units: Vec<f64> = units.into_iter().map(f64::from).collect();
    let likeliest = |slot: &mut [f64]| {
        bar_unknown(model, slot);
        top_indices(slot, 1)[0] as u32
    };
    units.chunks_mut(model.shape.words).map(likeliest).collect()
}

impl Scorer {
    /// The prompt and `length` more symbols. `trace` sees each pass, and may stop the generation.
    pub(super) fn up_down(
        &self,
        prompt: &[String],
        length: usize,
        mut trace: impl FnMut(TraceStep) -> ControlFlow<()>,
    ) -> Result<String> {
        let model = &self.model;
        let vocabulary = &model.vocabulary;
        let network = self.engine.network(model);
        let window = model.shape.context + 1;
        let stride = model.shape.stride;
        let spell =
            |symbols: &[u32]| symbols.iter().map(|&symbol| vocabulary.word(symbol)).collect::<String>();
        // The original's placeholder is `^`. A model with a text's own alphabet never learnt to reconstruct
        // from that, so its placeholder is the likeliest symbol under the exact conditional.
        let guesses =
            model.text.alphabet == Some(Alphabet::Text) && super::Engine::check(model.shape).is_ok();
        let mut cursor = guesses.then(|| Cursor::after(self, prompt));

        let mut text = vec![vocabulary.start(); window - stride];
        text.extend(prompt.iter().map(|symbol| vocabulary.id_or_unknown(symbol)));
        let wanted = text.len() + length;
        let mut states = Matrix::zeros(model.shape.stack, model.shape.hidden);
        let mut start = 0;
        while text.len() < wanted {
            let known = text.len() - start;
            if known < window {
                let mut input = text[start..].to_vec();
                let placeholder = match &cursor {
                    Some(cursor) => top_indices(&cursor.distribution()?, 1)[0] as u32,
                    None => vocabulary.unknown(),
                };
                input.resize(window, placeholder);
                let hidden = up(network, &input, &states);
                let predicted = down(model, network.isa, hidden.row(model.shape.stack - 1));
                if trace(TraceStep { input: spell(&input), predicted: spell(&predicted) }).is_break() {
                    break;
                }
                text.extend(&predicted[known..]);
                if let Some(cursor) = &mut cursor {
                    cursor.advance(&[spell(&predicted[known..])]);
                }
            }
            // The state is taken with the new symbols in place, as it was in training.
            states = up(network, &text[start..][..window], &states);
            start += stride;
        }
        // A stride may have gone past the length, and `trace` may have stopped short of it.
        let generated = &text[wanted - length..wanted.min(text.len())];
        Ok(prompt.concat() + &spell(generated))
    }
}
