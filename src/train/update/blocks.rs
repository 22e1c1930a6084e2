//! Cuts the dense tensors into blocks of rows that follow one rule. The cuts follow from the model's shape
//! alone.

use std::ops::Range;

use super::shampoo;
use crate::{
    Shape,
    model::{Dense, TensorName},
    parallel,
    train::Optimizer,
};

/// The multiples of the learning rate for W_n and for b_h, tuned on validation text. b_h ends far from where
/// it starts, so it needs large steps.
const TARGET_RATE: f64 = 0.5;
const HIDDEN_BIAS_RATE: f64 = 5.0;
/// About the values in a block that has no preconditioner. Such a block is one task.
const BLOCK_VALUES: usize = 8192;

/// Rows of one tensor that follow one rule.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::train) struct Block {
    pub layer: usize,
    pub tensor: Dense,
    pub rows: Range<usize>,
    pub is_preconditioned: bool,
    /// Its multiple of the learning rate.
    pub(super) rate: f64,
    /// The biases that centring moves, if its rows multiply the hidden units.
    pub(super) biases: Option<RowBiases>,
}

/// Where the biases of a block's rows lie: one for each row, side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RowBiases {
    pub tensor: Dense,
    /// The entry of the first row's.
    pub first: usize,
}

/// Every block, in the order of the tensors and their rows.
pub(super) fn blocks(shape: Shape, optimizer: Optimizer) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (name, (rows, cols)) in shape.tensors() {
        let TensorName::Layer(layer, tensor) = name else { continue };
        let is_preconditioned = optimizer == Optimizer::Shampoo && !tensor.is_bias();
        let mut whole = Block { layer, tensor, rows: 0..rows, is_preconditioned, rate: 1.0, biases: None };
        match tensor {
            Dense::Weights if layer == 0 => {
                for slot in 0..shape.weighted_slots() {
                    whole.slot(shape, slot).cut(cols, &mut blocks);
                }
                continue;
            }
            Dense::Recurrent => whole.biases = Some(RowBiases { tensor: Dense::HiddenBias, first: 0 }),
            Dense::HiddenBias => whole.rate = HIDDEN_BIAS_RATE,
            _ => {}
        }
        whole.cut(cols, &mut blocks);
    }
    blocks
}

impl Block {
    /// One slot's part of this block, which is all of the first layer's weights.
    fn slot(&self, shape: Shape, slot: usize) -> Self {
        // A preconditioner mixes rows. In a character model each row is the embedding of another character.
        let is_preconditioned = self.is_preconditioned && shape.kind.has_embeddings();
        let mut block = Self { rows: shape.slot(slot), is_preconditioned, ..self.clone() };
        if slot == shape.target() {
            block.rate = TARGET_RATE;
            block.biases = Some(RowBiases { tensor: Dense::InputBias, first: shape.target_bias().start });
        }
        block
    }

    /// Appends this block to `blocks`, cut into parts that are small enough. Its rows have `cols` values.
    fn cut(&self, cols: usize, blocks: &mut Vec<Self>) {
        let part_rows = if self.is_preconditioned {
            shampoo::block_rows(self.rows.len())
        } else {
            BLOCK_VALUES.div_ceil(cols)
        };
        for part in parallel::blocks(self.rows.len(), part_rows) {
            let rows = self.rows.start + part.start..self.rows.start + part.end;
            let biases = self.biases.map(|biases| RowBiases { first: biases.first + part.start, ..biases });
            blocks.push(Self { rows, biases, ..self.clone() });
        }
    }
}
