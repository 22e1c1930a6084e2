//! Updates only the rows of R and b_w that a batch touched, so that a step's cost does not grow with V.
//!
//! A row has one second moment and no first. That moment and the weight decay catch up when the row is
//! next touched. Between touches the stored row *is* the model's, so saving changes nothing.

use std::ops::Range;

use frbm_kernels::{Isa, MatMut, Matrix, add_scaled, blend, dot};

use crate::parallel::Split;

/// The touches in a task.
const TASK_TOUCHES: usize = 128;

/// The gradients of some words' embeddings and biases. The words are distinct and ascending.
#[derive(Debug, Default)]
pub(super) struct RowGradient {
    pub words: Vec<u32>,
    pub embeddings: Matrix,
    pub biases: Vec<f32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct RowState {
    /// The steps taken when it was last updated.
    pub updated: u64,
    /// The log of all the decay that had been due by then.
    decayed: f64,
    /// The second moments of the embedding and of the bias.
    moments: [f32; 2],
}

/// One step's rule for a row.
#[derive(Clone, Copy)]
pub(super) struct RowStep {
    pub isa: Isa,
    /// The steps taken, with this one.
    pub step: u64,
    pub decayed: f64,
    pub rate: f32,
    /// β₂ and ε, if the step is divided by the root of the second moment.
    pub adaptive: Option<(f32, f32)>,
}

/// Rows of R, b_w and their state. b_w has no entry for the last row, `<s>`.
pub(super) struct Rows<'a> {
    pub first: u32,
    pub embeddings: MatMut<'a>,
    pub biases: &'a mut [f32],
    pub states: &'a mut [RowState],
}

impl Split for Rows<'_> {
    fn split(self, at: usize) -> (Self, Self) {
        let (embeddings, biases, states) =
            (self.embeddings.split(at), self.biases.split(at), self.states.split(at));
        (
            Self { first: self.first, embeddings: embeddings.0, biases: biases.0, states: states.0 },
            Self {
                first: self.first + at as u32,
                embeddings: embeddings.1,
                biases: biases.1,
                states: states.1,
            },
        )
    }
}

impl RowStep {
    /// Sums each word's gradients in the order of `sources`, and applies them.
    pub(super) fn apply(self, sources: &[&RowGradient], rows: Rows<'_>) {
        self.halve(sources, sources.iter().map(|source| 0..source.words.len()).collect(), rows);
    }

    fn halve(self, sources: &[&RowGradient], parts: Vec<Range<usize>>, rows: Rows<'_>) {
        let Some((source, part)) = sources.iter().zip(&parts).max_by_key(|(_, part)| part.len()) else {
            return;
        };
        if part.len() < 2 || parts.iter().map(Range::len).sum::<usize>() <= TASK_TOUCHES {
            return self.merge(sources, parts, rows);
        }
        let pivot = source.words[part.start + part.len() / 2];
        let cut = |(source, part): (&&RowGradient, Range<usize>)| {
            let middle = part.start + source.words[part.clone()].partition_point(|&word| word < pivot);
            (part.start..middle, middle..part.end)
        };
        let (low, high) = sources.iter().zip(parts).map(cut).unzip();
        let at = (pivot - rows.first) as usize;
        let (low_rows, high_rows) = rows.split(at);
        rayon::join(|| self.halve(sources, low, low_rows), || self.halve(sources, high, high_rows));
    }

    fn merge(self, sources: &[&RowGradient], mut parts: Vec<Range<usize>>, mut rows: Rows<'_>) {
        let head = |source: &RowGradient, part: &Range<usize>| source.words[part.clone()].first().copied();
        let mut sum = vec![0.0; rows.embeddings.cols()];
        while let Some(word) =
            sources.iter().zip(&parts).filter_map(|(source, part)| head(source, part)).min()
        {
            let (mut first, mut summed, mut bias) = (None, false, 0.0);
            for (source, part) in
                sources.iter().zip(&mut parts).filter(|(source, part)| head(source, part) == Some(word))
            {
                let gradient = source.embeddings.row(part.start);
                bias += source.biases[part.start];
                part.start += 1;
                // Most words come from one source, and need no copy.
                let Some(first) = first.replace(gradient) else { continue };
                if !std::mem::replace(&mut summed, true) {
                    sum.copy_from_slice(first);
                }
                add_scaled(self.isa, &mut sum, 1.0, gradient);
            }
            self.update(&mut rows, word, first.filter(|_| !summed).unwrap_or(&sum), bias);
        }
    }

    fn update(self, rows: &mut Rows<'_>, word: u32, gradient: &[f32], bias: f32) {
        let row = (word - rows.first) as usize;
        let state = &mut rows.states[row];
        let mut rates = [self.rate; 2];
        if let Some((beta, epsilon)) = self.adaptive {
            // Both exponents stop short of a denormal result.
            let kept = ((self.step - state.updated) as f32 * (beta - 1.0)).max(-30.0).exp();
            let squares = [dot(self.isa, gradient, gradient) / gradient.len() as f32, bias * bias];
            for ((moment, square), rate) in state.moments.iter_mut().zip(squares).zip(&mut rates) {
                *moment = kept * *moment + (1.0 - beta) * square + 1e-20;
                *rate /= moment.sqrt() + epsilon;
            }
        }
        let keep = ((self.decayed - state.decayed) as f32).max(-30.0).exp();
        (state.updated, state.decayed) = (self.step, self.decayed);
        blend(self.isa, rows.embeddings.row(row), keep, rates[0], gradient);
        if let Some(value) = rows.biases.get_mut(row) {
            *value += rates[1] * bias;
        }
    }
}
