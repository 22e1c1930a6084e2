//! An affine map of probabilities, in bytes.
//!
//! Values between 0 and 1 need no scale of their own, so they keep all seven bits. They break the
//! [`Budget`](super::round::Budget) that lets 16-bit sums wrap, so a CPU without a dot-product instruction
//! widens each product at once.

use super::{ByteRows, PackedBytes, product::multiply_panel};
use crate::{Isa, MatMut, MatRef, dot, isa::dispatch_bytes};

/// Rows of values between 0 and 1, each rounded to the nearest multiple of 1 / [`STEPS`](Self::STEPS).
#[derive(Clone, Debug, Default)]
pub struct ByteFractions(ByteRows);

impl ByteFractions {
    /// The byte that stands for one.
    pub const STEPS: f32 = 127.0;

    /// Makes room for `rows` rows of `cols` values, each of which must then be [set](Self::set_row). It
    /// allocates only to grow.
    pub fn reshape(&mut self, rows: usize, cols: usize) {
        self.0.reshape(rows, cols);
        self.0.scales.fill(1.0 / Self::STEPS);
    }

    /// Rounds one row. A value outside 0 to 1 gives a meaningless product.
    pub fn set_row(&mut self, isa: Isa, row: usize, values: &[f32]) {
        assert!(row < self.0.scales.len() && values.len() == self.0.depth, "the shapes differ");
        self.0.set_unsigned_row(isa, row, values, Self::STEPS);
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

        let round = |value: &f32| (value * ByteFractions::STEPS).round() / ByteFractions::STEPS;
        let typical: Vec<f32> = typical.iter().map(round).collect();
        let mut input = ByteFractions::default();
        input.reshape(1, typical.len());
        input.set_row(isa, 0, &typical);
        // This also takes in the offset that a byte product expects of its left operand.
        let mut rounded = vec![0.0; biases.len()];
        map.apply(isa, &input, MatMut::new(&mut rounded, 1, biases.len()));
        for (output, bias) in map.biases.iter_mut().enumerate() {
            *bias = biases[output] + dot(isa, weights.row(output), &typical) - rounded[output];
        }
        map
    }

    /// Sets a row of `out` for each row of `inputs`. It never allocates, and a row's result does not
    /// depend on the others.
    pub fn apply(&self, isa: Isa, ByteFractions(inputs): &ByteFractions, mut out: MatMut<'_>) {
        let PackedBytes(panels) = &self.weights;
        assert_eq!(
            (out.rows(), inputs.depth, out.cols()),
            (inputs.scales.len(), panels.depth, panels.cols),
            "the shapes do not multiply"
        );
        (0..out.rows()).for_each(|row| out.row(row).copy_from_slice(&self.biases));
        for (panel, cols) in panels.iter() {
            let out = out.reborrow().slice_cols(cols);
            dispatch_bytes!(isa, B or WidenedPairs => multiply_panel::<B>((inputs, 0), panel, out, true));
        }
    }
}
