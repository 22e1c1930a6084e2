//! The last part of a model: from drives and word inputs to scores, and from the scores' gradient back again.
//!
//! A word's *score* in a context is its unnormalised log probability: its term a_w plus its gain. To score
//! many words in many contexts, set a [`WordBlock`] and a [`ContextBlock`] once each, and call
//! [`WordBlock::scores`].
//!
//! Here and in training, a name such as `of_drives` means the gradient with respect to the drives.

use frbm_kernels::{
    ContextFactors, InputFactors, Isa, MatMut, MatRef, Matrix, Packed, Weighted, WordFactors, add_scaled,
    dot, hidden_gain, hidden_gradient, hidden_product, multiply, multiply_add, sparse_hidden_gradient,
};

use super::{copy_matrix, repeat_row};

/// How a context's drive u and a word's input g make the word's *gain*, which is added to its term a_w.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Head {
    /// Binary hidden units, summed out: Σ_j softplus(u_j + g_j) − softplus(u_j).
    HiddenUnits,
    /// u·g.
    DotProduct,
}

impl Head {
    /// One word's gain in one context.
    pub(crate) fn gain(self, isa: Isa, drive: &[f32], input: &[f32]) -> f32 {
        match self {
            Self::HiddenUnits => hidden_gain(isa, drive, input),
            Self::DotProduct => dot(isa, drive, input),
        }
    }

    /// Given the gradient of every word's score in every context, sets that of the drives and adds to that
    /// of the inputs.
    pub(crate) fn gradient(
        self,
        isa: Isa,
        drives: MatRef<'_>,
        inputs: MatRef<'_>,
        of_scores: MatRef<'_>,
        mut of_drives: MatMut<'_>,
        of_inputs: MatMut<'_>,
    ) {
        match self {
            Self::HiddenUnits => {
                of_drives.fill(0.0);
                hidden_gradient(isa, drives, inputs, of_scores, of_drives, of_inputs);
            }
            Self::DotProduct => {
                multiply(isa, of_scores, inputs, of_drives);
                multiply_add(isa, of_scores.t(), drives, of_inputs);
            }
        }
    }
}

/// Contexts that are ready to be scored.
#[derive(Debug)]
pub(crate) enum ContextBlock {
    HiddenUnits(ContextFactors),
    DotProduct(Matrix),
}

impl ContextBlock {
    pub(crate) fn new(head: Head) -> Self {
        match head {
            Head::HiddenUnits => Self::HiddenUnits(ContextFactors::default()),
            Head::DotProduct => Self::DotProduct(Matrix::default()),
        }
    }

    pub(crate) fn set(&mut self, isa: Isa, drives: MatRef<'_>) {
        match self {
            Self::HiddenUnits(factors) => factors.set(isa, drives),
            Self::DotProduct(copy) => copy_matrix(drives, copy),
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::HiddenUnits(factors) => factors.contexts(),
            Self::DotProduct(drives) => drives.rows(),
        }
    }

    /// [`Head::gradient`] for one context, given the gradient of only a few words' scores.
    pub(crate) fn sparse_gradient(
        &self,
        isa: Isa,
        context: usize,
        words: SparseWords<'_>,
        of_scores: &[Weighted],
        of_drive: &mut [f32],
        mut of_inputs: MatMut<'_>,
    ) {
        match self {
            Self::HiddenUnits(contexts) => {
                sparse_hidden_gradient(isa, contexts, context, words.factors, of_scores, of_drive, of_inputs);
            }
            Self::DotProduct(drives) => {
                of_drive.fill(0.0);
                for &Weighted { index, weight } in of_scores {
                    add_scaled(isa, of_drive, weight, words.inputs.row(index as usize));
                    add_scaled(isa, of_inputs.row(index as usize), weight, drives.row(context));
                }
            }
        }
    }
}

/// Words that are ready for [`ContextBlock::sparse_gradient`].
#[derive(Clone, Copy)]
pub(crate) struct SparseWords<'a> {
    inputs: MatRef<'a>,
    factors: &'a InputFactors,
}

impl<'a> SparseWords<'a> {
    pub(crate) fn new(isa: Isa, head: Head, inputs: MatRef<'a>, buffer: &'a mut InputFactors) -> Self {
        if head == Head::HiddenUnits {
            buffer.set(isa, inputs);
        }
        Self { inputs, factors: buffer }
    }
}

/// Words that are ready to be scored.
#[derive(Debug)]
pub(crate) enum WordBlock {
    HiddenUnits(WordFactors),
    DotProduct { inputs: Packed, terms: Vec<f32> },
}

impl WordBlock {
    pub(crate) fn new(head: Head) -> Self {
        match head {
            Head::HiddenUnits => Self::HiddenUnits(WordFactors::default()),
            Head::DotProduct => Self::DotProduct { inputs: Packed::default(), terms: Vec::new() },
        }
    }

    pub(crate) fn set(&mut self, isa: Isa, inputs: MatRef<'_>, terms: &[f32]) {
        match self {
            Self::HiddenUnits(factors) => factors.set(isa, inputs, terms),
            Self::DotProduct { inputs: packed, terms: own_terms } => {
                packed.set(isa, inputs.t());
                terms.clone_into(own_terms);
            }
        }
    }

    /// Each word's unnormalised log probability in each context.
    pub(crate) fn scores(&self, contexts: &ContextBlock, mut out: MatMut<'_>) {
        match (self, contexts) {
            (Self::HiddenUnits(words), ContextBlock::HiddenUnits(contexts)) => {
                hidden_product(contexts, words, out)
            }
            (Self::DotProduct { inputs, terms }, ContextBlock::DotProduct(drives)) => {
                repeat_row(terms, out.reborrow());
                multiply_add(inputs.isa(), drives.view(), inputs, out);
            }
            _ => unreachable!("words and contexts are prepared for the same head"),
        }
    }
}
