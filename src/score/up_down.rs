//! The character RBM's original generation: one pass up and down, and the argmax in each slot.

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

/// Each layer's hidden probabilities, a row for each, given a whole window and those of the last one.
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
    pub(super) fn up_down(
        &self,
        prompt: &[String],
        length: usize,
        mut trace: impl FnMut(TraceStep) -> ControlFlow<()>,
    ) -> Result<String> {
        let model = &self.model;
        let vocabulary = &model.vocabulary;
        let network = self.engine.network(model);
        let (window, stride) = (model.shape.context + 1, model.shape.stride);
        let spell =
            |symbols: &[u32]| symbols.iter().map(|&symbol| vocabulary.word(symbol)).collect::<String>();
        // The original leaves a new slot at `^`. A model of real text never learnt to reconstruct from
        // that, so its slot holds the exact conditional's best guess.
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
                let guess = cursor.as_ref().map(Cursor::distribution).transpose()?;
                input.resize(
                    window,
                    guess.map_or(vocabulary.unknown(), |scores| top_indices(&scores, 1)[0] as u32),
                );
                let predicted =
                    down(model, network.isa, up(network, &input, &states).row(model.shape.stack - 1));
                if trace(TraceStep { input: spell(&input), predicted: spell(&predicted) }).is_break() {
                    break;
                }
                text.extend(&predicted[known..]);
                cursor.iter_mut().for_each(|cursor| cursor.advance(&[spell(&predicted[known..])]));
            }
            // The state is taken with the new symbols in place, as it was in training.
            states = up(network, &text[start..][..window], &states);
            start += stride;
        }
        Ok(prompt.concat() + &spell(&text[wanted - length..wanted.min(text.len())]))
    }
}
