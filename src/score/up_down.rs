//! The character RBM's original generation: one pass up and down, and the argmax in each slot.

use std::ops::ControlFlow;

use frbm_kernels::{Isa, MatMut, MatRef, add_scaled, dot, math, multiply_add};

use super::{Scorer, generate::bar_unknown, predict::Cursor, top_indices};
use crate::{Alphabet, Model, Result, model::Projector};

/// One pass of greedy character generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceStep {
    /// The window that went up, with a placeholder in each new slot.
    pub input: String,
    /// The likeliest symbol of each slot on the way down.
    pub predicted: String,
}

/// Each layer's hidden probabilities.
type States = Vec<Vec<f32>>;

fn up(model: &Model, projector: &Projector, window: &[u32], previous: &States) -> States {
    let (isa, hidden) = (projector.isa, model.shape.hidden);
    let mut states = States::new();
    for (index, layer) in model.parameters.layers.iter().enumerate() {
        let mut state = layer.hidden_bias.row(0).to_vec();
        let mut drive = MatMut::new(&mut state, 1, hidden);
        match states.last() {
            Some(below) => {
                multiply_add(isa, MatRef::new(below, 1, hidden), layer.weights.view(), drive.reborrow())
            }
            None => {
                for (slot, &symbol) in window.iter().enumerate() {
                    add_scaled(isa, drive.row(0), 1.0, model.features(slot).row(symbol as usize));
                }
            }
        }
        multiply_add(
            isa,
            MatRef::new(&previous[index], 1, hidden),
            &projector.recurrent[index].forward,
            drive,
        );
        math::sigmoid(isa, &mut state);
        states.push(state);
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
        let (model, projector, vocabulary) = (&self.model, &self.engine.projector, &self.model.vocabulary);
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
        let (wanted, mut states) =
            (text.len() + length, vec![vec![0.0; model.shape.hidden]; model.shape.stack]);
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
                    down(model, projector.isa, &up(model, projector, &input, &states)[model.shape.stack - 1]);
                if trace(TraceStep { input: spell(&input), predicted: spell(&predicted) }).is_break() {
                    break;
                }
                text.extend(&predicted[known..]);
                cursor.iter_mut().for_each(|cursor| cursor.advance(&[spell(&predicted[known..])]));
            }
            // The state is taken with the new symbols in place, as it was in training.
            states = up(model, projector, &text[start..][..window], &states);
            start += stride;
        }
        Ok(prompt.concat() + &spell(&text[wanted - length..wanted.min(text.len())]))
    }
}
