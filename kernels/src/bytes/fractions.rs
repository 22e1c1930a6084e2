//! An affine map of probabilities, in bytes.
//!
//! A probability is never negative, so it needs no offset, and gets all seven bits for its size.

use super::{ByteRows, PackedBytes, multiply_add_bytes, round::UNSIGNED_LEFT};
use crate::{Isa, MatMut, MatRef, dot, meter::span};

/// Rows of values that are not negative, each rounded to 7 bits. A row's step is its largest value over 127 if
/// most are small, and at worst over 19.
#[derive(Clone, Debug, Default)]
pub struct ByteFractions(ByteRows);

impl ByteFractions {
    /// Rounds `source`, allocating only to grow. A negative value gives a meaningless product.
    pub fn set(&mut self, isa: Isa, source: MatRef<'_>) {
        self.0.set_within(isa, source, UNSIGNED_LEFT);
    }
}

/// y = W·x + b, for [`ByteFractions`] x.
#[derive(Clone, Debug, Default)]
pub struct ByteAffine {
    weights: PackedBytes,
    biases: Vec<f32>,
}

impl ByteAffine {
    /// `weights` has a row for each output, and is rounded as [`multiply_bytes`](crate::multiply_bytes)
    /// says. The biases make up for that rounding at the `typical` input, so the error grows only with the
    /// distance from there.
    pub fn new(isa: Isa, weights: MatRef<'_>, biases: &[f32], typical: &[f32]) -> Self {
        assert_eq!((biases.len(), typical.len()), (weights.rows(), weights.cols()), "the shapes differ");
        let mut map = Self { weights: PackedBytes::default(), biases: vec![0.0; biases.len()] };
        map.weights.set(isa, weights.t());
        map.weights.0.clear_starts();

        // With biases of zero, this is W·typical as the bytes give it.
        let mut input = ByteFractions::default();
        input.set(isa, MatRef::new(typical, 1, typical.len()));
        let mut rounded = vec![0.0; biases.len()];
        map.apply(isa, &input, MatMut::new(&mut rounded, 1, biases.len()));
        for (output, bias) in map.biases.iter_mut().enumerate() {
            *bias = biases[output] + dot(isa, weights.row(output), typical) - rounded[output];
        }
        map
    }

    /// Sets a row of `out` for each row of `inputs`. It never allocates, and a row's result does not
    /// depend on the others.
    pub fn apply(&self, isa: Isa, ByteFractions(inputs): &ByteFractions, mut out: MatMut<'_>) {
        assert_eq!(out.cols(), self.biases.len(), "the shapes do not multiply");
        let cells = out.rows() * out.cols();
        let bytes = (out.rows() + out.cols()) * inputs.depth + 4 * cells;
        span!("ByteAffine::apply", ByteMultiplyAdd: cells * inputs.depth, bytes: bytes);
        (0..out.rows()).for_each(|row| out.row(row).copy_from_slice(&self.biases));
        multiply_add_bytes(isa, inputs, &self.weights, out);
    }
}
