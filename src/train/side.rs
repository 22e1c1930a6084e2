//! One slot of a batch, grouped by word, so that each distinct word is projected once and its
//! gradients are summed before the backward products.

use frbm_kernels::{Isa, MatMut, MatRef, Matrix, add_scaled, dropout, input_gradient};

use rayon::slice::ParallelSliceMut;

use super::lazy_rows::RowGradient;
use crate::{
    Kind, Model,
    model::Projector,
    parallel::{add_outer_products, for_blocks, row_block},
    random::Key,
};

/// The distinct words in a task.
const BLOCK: usize = 48;

/// Dropout with one mask for each key.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dropout {
    pub rate: f32,
    pub key: Key,
}

impl Dropout {
    pub(super) fn apply(self, isa: Isa, item: usize, values: &mut [f32]) {
        if self.rate > 0.0 {
            dropout(isa, values, self.rate, &mut self.key.stream(item));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Side {
    slot: usize,
    dropout: Dropout,
    /// A word in the high half and its row in the low half, sorted.
    members: Vec<u64>,
    /// Where each distinct word's members start, and where the last end.
    starts: Vec<usize>,
    /// Each row's distinct word.
    group_of: Vec<u32>,
    /// The distinct words' features after dropout.
    dropped: Matrix,
    /// The distinct words' inputs on the way forward, and their gradients on the way back.
    values: Matrix,
    /// The distinct words, and the gradients of their features.
    pub(super) gradient: RowGradient,
}

impl Side {
    pub(crate) fn group(&mut self, slot: usize, dropout: Dropout, words: impl Iterator<Item = u32>) {
        (self.slot, self.dropout) = (slot, dropout);
        self.members.clear();
        self.members.extend(words.zip(0..).map(|(word, row)| u64::from(word) << 32 | row));
        self.members.par_sort_unstable();
        self.group_of.resize(self.members.len(), 0);
        self.starts.clear();
        let distinct = &mut self.gradient.words;
        distinct.clear();
        for (at, &member) in self.members.iter().enumerate() {
            let word = (member >> 32) as u32;
            if distinct.last() != Some(&word) {
                distinct.push(word);
                self.starts.push(at);
            }
            self.group_of[member as u32 as usize] = distinct.len() as u32 - 1;
        }
        self.starts.push(self.members.len());
    }

    /// Projects each distinct word.
    pub(crate) fn forward(&mut self, model: &Model, projector: &Projector) {
        let (words, table) = (&self.gradient.words, model.features(self.slot));
        self.values.reshape(words.len(), model.shape.hidden);
        self.dropped.reshape(words.len(), if self.dropout.rate > 0.0 { table.cols() } else { 0 });
        let outputs = (self.values.view_mut(), self.dropped.view_mut());
        for_blocks(words.len(), row_block(words.len(), BLOCK), outputs, |rows, (out, mut dropped)| {
            let words = &words[rows];
            let mut features = table.gather(words);
            if self.dropout.rate > 0.0 {
                dropped.copy_from(features);
                for (row, &word) in words.iter().enumerate() {
                    self.dropout.apply(projector.isa, word as usize, dropped.row(row));
                }
                features = dropped.view();
            }
            projector.project(model, self.slot, features, out);
        });
    }

    /// A row's input, after [`forward`](Self::forward).
    pub(crate) fn input(&self, row: usize) -> &[f32] {
        self.values.row(self.group_of[row] as usize)
    }

    /// From the gradient of each row's input, finds that of each distinct word's features, and adds
    /// that of the slot's weights to `weights`. For a target slot, `terms` has the gradient of each a_w.
    pub(super) fn backward(
        &mut self,
        model: &Model,
        projector: &Projector,
        inputs: MatRef<'_>,
        terms: Option<&[f32]>,
        mut weights: MatMut<'_>,
    ) {
        let (isa, table, factored) =
            (projector.isa, model.features(self.slot), model.shape.is_factored(self.slot));
        let RowGradient { words, embeddings, biases } = &mut self.gradient;
        self.values.reshape(words.len(), inputs.cols());
        embeddings.reshape(words.len(), table.cols());
        biases.resize(words.len(), 0.0);

        let outputs = (self.values.view_mut(), embeddings.view_mut(), &mut biases[..]);
        for_blocks(
            words.len(),
            row_block(words.len(), BLOCK),
            outputs,
            |groups, (mut sums, mut features, biases)| {
                for (at, group) in groups.clone().enumerate() {
                    let members = &self.members[self.starts[group]..self.starts[group + 1]];
                    let (rows, sum) = (members.iter().map(|&member| member as u32 as usize), sums.row(at));
                    sum.copy_from_slice(inputs.row(members[0] as u32 as usize));
                    rows.clone().skip(1).for_each(|row| add_scaled(isa, sum, 1.0, inputs.row(row)));
                    biases[at] = terms.map_or(0.0, |terms| rows.map(|row| terms[row]).sum());
                }
                if factored {
                    input_gradient(sums.view(), &projector.slots[self.slot].backward, features.reborrow());
                } else {
                    features.copy_from(sums.view());
                }
                for (at, &word) in words[groups].iter().enumerate() {
                    self.dropout.apply(isa, word as usize, features.row(at));
                    if terms.is_some() && model.shape.kind != Kind::CharRbm {
                        add_scaled(isa, features.row(at), biases[at], model.feature_bias());
                    }
                }
            },
        );

        if factored {
            let features = if self.dropout.rate > 0.0 { self.dropped.view() } else { table.gather(words) };
            add_outer_products(isa, features, self.values.view(), weights);
        } else if model.shape.kind == Kind::CharRbm {
            for (at, &word) in words.iter().enumerate() {
                add_scaled(isa, weights.row(word as usize), 1.0, embeddings.row(at));
            }
        }
    }

    /// Adds the gradient of b_r, after a target slot's [`backward`](Self::backward).
    pub(super) fn add_feature_bias_gradient(&self, isa: Isa, model: &Model, out: &mut [f32]) {
        for (&word, &term) in self.gradient.words.iter().zip(&self.gradient.biases) {
            match model.shape.kind {
                Kind::CharRbm => out[word as usize] += term,
                _ => add_scaled(isa, out, term, model.parameters.embeddings.row(word as usize)),
            }
        }
    }
}
