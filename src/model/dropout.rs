//! Dropout in a training pass. A mask is never stored: it follows from a key, so the backward pass draws it
//! again.

use frbm_kernels::{Isa, MatMut, dropout, dropout_rows};

use crate::random::Key;

/// One use of dropout in a pass, with a numbered family of masks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dropout {
    pub rate: f32,
    pub key: Key,
}

impl Dropout {
    /// Applies a mask to `values`. Applying the same mask to their gradient takes that gradient back through
    /// the dropout.
    pub(crate) fn apply(self, isa: Isa, mask_number: usize, values: MatMut<'_>) {
        if self.rate > 0.0 {
            dropout_rows(isa, values, self.rate, &mut self.key.stream(mask_number));
        }
    }

    /// Drops the same columns of every row, so that all the words of a softmax lose the same features.
    pub(crate) fn apply_to_columns(self, isa: Isa, mut values: MatMut<'_>) {
        if self.rate > 0.0 {
            let mask = self.key.stream(0);
            for row in 0..values.rows() {
                dropout(isa, values.row(row), self.rate, &mut mask.clone());
            }
        }
    }
}

/// All that a training pass drops out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dropouts {
    /// Of the context words' features.
    pub context: Dropout,
    /// Of the recurrent state, before it is multiplied by A.
    pub states: Dropout,
    /// Of the features of the words in the predicted word's slot, in both g_w and a_w.
    pub targets: Dropout,
}
