//! The backward pass: from the gradients of the drives and of the targets' inputs to those of the parameters.
//!
//! 1. In a recurrent model, pass the drives' gradients back through time, and take the gradient of A.
//! 2. List the words whose rows of R the shard has used.
//! 3. Go through the predicted word's slot, to W_n, b_r, and the targets' embeddings and biases.
//! 4. For each context slot, sum the rows' gradients by word. Two products then give the gradients of W_i and
//!    of those words' embeddings.
//! 5. Sum the drives' gradients for b_h.

use frbm_kernels::{MatRef, Matrix, add_rows, add_scaled, scatter_add, sum_rows, through_sigmoid};

use crate::{
    Shape,
    model::{Dense, Dropouts, Forward, KeptRows, Network, Precision, Windows, WordIndex},
    train::{
        estimator::{ExpectedGradient, TargetGradient},
        gradient::{DenseSum, WordGradient},
    },
};

/// What the backward pass reads. The drives of `forward` hold their gradients.
pub(super) struct Pass<'a> {
    pub network: Network<'a>,
    pub windows: &'a Windows,
    /// Each row's observed word, as a row of the forward pass's targets.
    pub observed: &'a [u32],
    pub dropouts: Dropouts,
}

/// The backward pass's buffers.
pub(super) struct Backward {
    /// The gradients of one slot's distinct words: of their inputs, and then of their features.
    of_inputs: Matrix,
    of_features: Matrix,
    of_weights: Matrix,
    of_bias: Vec<f32>,
    /// The left operand of the product that gives `of_weights`.
    kept: KeptRows,
    /// Numbers the words of the shard's [`WordGradient`].
    index: WordIndex,
    /// The rows of that gradient which the words in hand belong to.
    places: Vec<u32>,
    /// The shard's distinct words, while they are being listed.
    unsorted: Vec<u32>,
}

impl Backward {
    pub(super) fn new(shape: Shape, precision: Precision) -> Self {
        Self {
            of_inputs: Matrix::default(),
            of_features: Matrix::default(),
            of_weights: Matrix::default(),
            of_bias: Vec::new(),
            kept: KeptRows::new(precision),
            index: WordIndex::new(shape.words),
            places: Vec::new(),
            unsorted: Vec::new(),
        }
    }

    /// Adds the shard's gradient to `dense`, and sets `words` to it.
    pub(super) fn run(
        &mut self,
        pass: &Pass<'_>,
        forward: &mut Forward,
        targets: &mut TargetGradient,
        dense: &mut DenseSum,
        words: &mut WordGradient,
    ) {
        let Network { isa, shape, .. } = pass.network;
        if shape.kind.is_recurrent() {
            self.through_time(pass, forward, targets);
            self.kept.set(isa, forward.drives.view());
            self.of_weights.reshape_for_overwrite(shape.hidden, shape.hidden);
            self.kept.outer_products(isa, forward.dropped_states(), self.of_weights.view_mut());
            dense.add(0, Dense::Recurrent, 0, self.of_weights.view());
        }
        if shape.kind.has_embeddings() {
            self.list_words(pass.network, forward, targets, words);
        }
        self.through_targets(pass, forward, targets, dense, words);
        if let Some(expected) = &targets.expected {
            add_expected_gradient(pass.network, expected, dense, words);
        }
        for slot in 0..shape.context {
            self.through_slot(pass, forward, slot, dense, words);
        }
        if shape.kind.has_hidden_units() {
            // `of_inputs` still has the drives' gradients summed by the last slot's words. It has the same
            // total as they do, in fewer rows.
            zero(&mut self.of_bias, shape.hidden);
            sum_rows(isa, &mut self.of_bias, 1.0, self.of_inputs.view());
            dense.add_bias(0, Dense::HiddenBias, &self.of_bias);
        }
    }

    /// Adds what each state passes back to the gradients of the drive and the input that made it.
    ///
    /// Each row follows the one in the same place of the level before. A fresh state is zero, so its
    /// sigmoid passes nothing back.
    fn through_time(&mut self, pass: &Pass<'_>, forward: &mut Forward, targets: &mut TargetGradient) {
        let isa = pass.network.isa;
        let levels = &pass.windows.levels;
        let passed = &mut self.of_inputs;
        for index in (1..levels.len()).rev() {
            let level = levels[index].clone();
            passed.reshape_for_overwrite(level.len(), forward.drives.cols());
            let of_drives = forward.drives.view().slice_rows(level.clone());
            pass.network.recurrent(0).backward.multiply(isa, of_drives, passed.view_mut());
            pass.dropouts.states.apply(isa, index, passed.view_mut());
            for (at, row) in level.enumerate() {
                through_sigmoid(isa, passed.row_mut(at), forward.states.row(row));
            }

            let before = levels[index - 1].clone();
            scatter_add(isa, targets.inputs.view_mut(), &pass.observed[before.clone()], 1.0, passed.view());
            add_rows(isa, forward.drives.view_mut().slice_rows(before), 1.0, passed.view());
        }
    }

    /// Gives `out` a row of zeros for each word that the shard has met, in ascending order. Mean-field's
    /// gradient reaches every word.
    fn list_words(
        &mut self,
        network: Network<'_>,
        forward: &Forward,
        targets: &TargetGradient,
        out: &mut WordGradient,
    ) {
        self.unsorted.clear();
        if targets.expected.is_some() {
            self.unsorted.extend(0..=network.shape.words as u32);
        } else {
            for words in forward.slots.iter().map(|slot| &slot.distinct).chain([&forward.targets.words]) {
                self.places.clear();
                self.index.add(&mut self.unsorted, words, &mut self.places);
            }
            self.unsorted.sort_unstable();
        }
        out.words.clear();
        self.index.add(&mut out.words, &self.unsorted, &mut self.places);
        out.embeddings.reshape_for_overwrite(out.words.len(), network.shape.features);
        out.embeddings.view_mut().fill(0.0);
        zero(&mut out.biases, out.words.len());
    }

    /// Adds `of_features`, which has a row for each of `words`, to the table that they came from.
    fn add_feature_gradients(
        &mut self,
        network: Network<'_>,
        slot: usize,
        words: &[u32],
        dense: &mut DenseSum,
        out: &mut WordGradient,
    ) {
        let of_features = self.of_features.view();
        if network.shape.kind.has_embeddings() {
            self.places.clear();
            self.index.add(&mut out.words, words, &mut self.places);
            scatter_add(network.isa, out.embeddings.view_mut(), &self.places, 1.0, of_features);
        } else {
            for (at, &word) in words.iter().enumerate() {
                let row = network.shape.slot(slot).start + word as usize;
                dense.add(0, Dense::Weights, row, of_features.slice_rows(at..at + 1));
            }
        }
    }

    /// From the drives' gradients to those of one context slot's weights and words.
    fn through_slot(
        &mut self,
        pass: &Pass<'_>,
        forward: &Forward,
        index: usize,
        dense: &mut DenseSum,
        out: &mut WordGradient,
    ) {
        let network = pass.network;
        let slot = &forward.slots[index];
        self.of_inputs.reshape_for_overwrite(slot.distinct.len(), network.shape.hidden);
        self.of_inputs.view_mut().fill(0.0);
        scatter_add(network.isa, self.of_inputs.view_mut(), &slot.places, 1.0, forward.drives.view());

        let of_inputs = self.of_inputs.view();
        if let Some(features) = &slot.features {
            add_weight_gradient(network, index, features, of_inputs, &mut self.of_weights, dense);
        }
        through_projection(network, index, of_inputs, &mut self.of_features);
        pass.dropouts.context.apply(network.isa, index, self.of_features.view_mut());
        self.add_feature_gradients(network, index, &slot.distinct, dense, out);
    }

    /// From the gradients of the targets' g_w and a_w to those of W_n, b_r and the targets' own parameters.
    fn through_targets(
        &mut self,
        pass: &Pass<'_>,
        forward: &Forward,
        targets: &TargetGradient,
        dense: &mut DenseSum,
        out: &mut WordGradient,
    ) {
        let network = pass.network;
        let Network { isa, shape, model, .. } = network;
        let slot = shape.target();
        let words = &forward.targets.words;
        let features = forward.targets.features(network);
        if network.slot(slot).is_some() {
            self.kept.set(isa, features);
            let of_inputs = targets.inputs.view();
            add_weight_gradient(network, slot, &self.kept, of_inputs, &mut self.of_weights, dense);
        }
        through_projection(network, slot, targets.inputs.view(), &mut self.of_features);

        // A word's term is b_r·r_w + b_w, and a character's is its own entry of the input bias.
        zero(&mut self.of_bias, model.layer().input_bias.cols());
        let of_feature_bias = &mut self.of_bias[shape.target_bias()];
        for (at, (&word, &of_term)) in words.iter().zip(&targets.terms).enumerate() {
            if shape.kind.has_embeddings() {
                add_scaled(isa, self.of_features.row_mut(at), of_term, network.feature_bias());
                add_scaled(isa, of_feature_bias, of_term, features.row(at));
            } else {
                of_feature_bias[word as usize] = of_term;
            }
        }
        dense.add_bias(0, Dense::InputBias, &self.of_bias);
        pass.dropouts.targets.apply_to_columns(isa, self.of_features.view_mut());
        self.add_feature_gradients(network, slot, words, dense, out);
        if shape.kind.has_embeddings() {
            // `add_feature_gradients` has left each target's row of `out` in `places`.
            for (&place, &term) in self.places.iter().zip(&targets.terms) {
                out.biases[place as usize] = term;
            }
        }
    }
}

/// Adds the part of mean-field's gradient that every word has a share in.
fn add_expected_gradient(
    network: Network<'_>,
    expected: &ExpectedGradient,
    dense: &mut DenseSum,
    out: &mut WordGradient,
) {
    let Network { isa, shape, .. } = network;
    let first_row = shape.slot(shape.target()).start;
    dense.add(0, Dense::Weights, first_row, expected.target_weights.view());
    dense.add_bias(0, Dense::InputBias, &expected.feature_bias);
    let of_embeddings = out.embeddings.view_mut().slice_rows(0..shape.words);
    add_rows(isa, of_embeddings, 1.0, expected.embeddings.view());
    add_scaled(isa, &mut out.biases[..shape.words], 1.0, &expected.word_bias);
}

fn zero(values: &mut Vec<f32>, len: usize) {
    values.clear();
    values.resize(len, 0.0);
}

/// From the gradients of some words' inputs to those of their features.
fn through_projection(network: Network<'_>, slot: usize, of_inputs: MatRef<'_>, of_features: &mut Matrix) {
    of_features.reshape_for_overwrite(of_inputs.rows(), network.features(slot).cols());
    match network.slot(slot) {
        Some(weights) => weights.backward.multiply(network.isa, of_inputs, of_features.view_mut()),
        None => of_features.view_mut().copy_from(of_inputs),
    }
}

/// Adds the gradient of a slot's W, given some words' features and the gradients of their inputs.
fn add_weight_gradient(
    network: Network<'_>,
    slot: usize,
    features: &KeptRows,
    of_inputs: MatRef<'_>,
    buffer: &mut Matrix,
    dense: &mut DenseSum,
) {
    buffer.reshape_for_overwrite(network.shape.features, network.shape.hidden);
    features.outer_products(network.isa, of_inputs, buffer.view_mut());
    dense.add(0, Dense::Weights, network.shape.slot(slot).start, buffer.view());
}
