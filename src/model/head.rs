//! From drives and word inputs to scores: the hidden product, or the log-bilinear dot product.

use frbm_kernels::{
    ContextFactors, Isa, MatMut, MatRef, Matrix, Packed, WordFactors, dot, hidden_gain, hidden_product,
    multiply_add,
};

use super::Kind;

impl Kind {
    /// What a context adds to one word's term.
    pub(crate) fn gain(self, isa: Isa, drive: &[f32], input: &[f32]) -> f32 {
        if self == Self::Lbl { dot(isa, drive, input) } else { hidden_gain(isa, drive, input) }
    }
}

/// Contexts that are ready to be scored. A kind uses one of the fields.
#[derive(Debug, Default)]
pub(crate) struct ContextBlock {
    factors: ContextFactors,
    linear: Matrix,
}

impl ContextBlock {
    pub(crate) fn set(&mut self, isa: Isa, kind: Kind, drives: MatRef<'_>) {
        if kind == Kind::Lbl {
            self.linear.reshape(drives.rows(), drives.cols());
            self.linear.view_mut().copy_from(drives);
        } else {
            self.factors.set(isa, drives);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.factors.contexts().max(self.linear.rows())
    }
}

/// Words that are ready to be scored.
#[derive(Debug, Default)]
pub(crate) struct WordBlock {
    factors: WordFactors,
    linear: Option<(Packed, Vec<f32>)>,
}

impl WordBlock {
    pub(crate) fn set(&mut self, isa: Isa, kind: Kind, inputs: MatRef<'_>, terms: &[f32]) {
        if kind == Kind::Lbl {
            let (packed, own_terms) = self.linear.get_or_insert_default();
            packed.set(isa, inputs.t());
            terms.clone_into(own_terms);
        } else {
            self.factors.set(isa, inputs, terms);
        }
    }

    /// Each word's unnormalised log probability in each context.
    pub(crate) fn scores(&self, contexts: &ContextBlock, mut out: MatMut<'_>) {
        let Some((packed, terms)) = &self.linear else {
            return hidden_product(&contexts.factors, &self.factors, out);
        };
        (0..out.rows()).for_each(|row| out.row(row).copy_from_slice(terms));
        multiply_add(packed.isa(), contexts.linear.view(), packed, out);
    }
}
