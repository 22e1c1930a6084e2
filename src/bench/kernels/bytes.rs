//! The projection and its backward products in bytes, against the same in `f32`.

use frbm_kernels::{ByteColumns, ByteRows, Isa, MatRef, Matrix, PackedBytes, multiply_bytes, reference};

use super::{
    bytes_of,
    projection::{self, Operands},
    spread_cells,
};
use crate::bench::{
    Subject,
    inputs::Unaligned,
    workload::{Accuracy, Baseline, Kernel},
};

fn nearer_its_bound(a: &Accuracy, b: &Accuracy) -> std::cmp::Ordering {
    (a.error / a.allowed).abs().total_cmp(&(b.error / b.allowed).abs())
}

fn transposed(matrix: MatRef<'_>) -> Matrix {
    Matrix::from_fn(matrix.cols(), matrix.rows(), |row, col| matrix.row(col)[row])
}

/// How far a dot product with `weights` can move, if each value that they multiply is rounded by at most one.
///
/// The sum of their magnitudes is the worst case, but in a long product that is larger than the result itself, and
/// any answer would pass. Independent roundings grow only as the weights' norm. Four norms are seven deviations.
fn reach_of_roundings(weights: &[f64]) -> f64 {
    let norm = weights.iter().map(|weight| weight * weight).sum::<f64>().sqrt();
    weights.iter().sum::<f64>().min(4.0 * norm)
}

/// Checks `out = left · rightᵀ`. Each cell has its own bound, so this is the one nearest to breaking it.
fn check_product(out: &Matrix, left: MatRef<'_>, right: MatRef<'_>) -> Accuracy {
    let depth = left.cols();
    let magnitudes = |values: &[f32]| values.iter().map(|value| value.abs().into()).collect::<Vec<f64>>();
    let check = |(row, col): (usize, usize)| {
        let a = magnitudes(left.row(row));
        let b = magnitudes(right.row(col));
        // The most that rounding moves a value of each, as `multiply_bytes` promises.
        let alpha = a.iter().copied().fold(1e-12, f64::max) / 36.0;
        let beta = b.iter().copied().fold(1e-12, f64::max) / 48.0;
        let bound =
            alpha * reach_of_roundings(&b) + beta * reach_of_roundings(&a) + depth as f64 * alpha * beta;
        let error = f64::from(out.row(row)[col]) - reference::dot(left.row(row), right.row(col));
        Accuracy::new(error.abs(), bound)
    };
    spread_cells(out.rows(), out.cols()).map(check).max_by(nearer_its_bound).expect("there is a cell")
}

struct Forward {
    isa: Isa,
    operands: Operands,
    weights: PackedBytes,
    rounded: ByteRows,
    out: Matrix,
    in_floats: Box<dyn Kernel>,
}

/// The weights are rounded once a step, so only the rounding of R's rows is timed.
pub(in crate::bench) fn forward(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let operands = Operands::of_distinct_words(subject);
    let mut weights = PackedBytes::default();
    weights.set(isa, operands.weights.view());
    Box::new(Forward {
        isa,
        weights,
        rounded: ByteRows::default(),
        out: Matrix::zeros(operands.inputs().rows(), subject.sizes.hidden),
        operands,
        in_floats: projection::forward(isa, subject),
    })
}

impl Kernel for Forward {
    fn run(&mut self) {
        self.rounded.set(self.isa, self.operands.inputs());
        multiply_bytes(self.isa, &self.rounded, &self.weights, self.out.view_mut());
    }

    fn bytes(&self) -> usize {
        self.operands.bytes_of_product(1)
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("the f32 kernel")
    }

    fn run_baseline(&mut self) -> f64 {
        self.in_floats.run();
        1.0
    }

    fn accuracy(&mut self) -> Accuracy {
        let weights = transposed(self.operands.weights.view());
        check_product(&self.out, self.operands.inputs(), weights.view())
    }
}

struct Backward {
    isa: Isa,
    operands: Operands,
    gradient: Unaligned,
    transposed_weights: PackedBytes,
    gradient_rows: ByteRows,
    gradient_columns: PackedBytes,
    input_columns: ByteColumns,
    of_inputs: Matrix,
    of_weights: Matrix,
    in_floats: Box<dyn Kernel>,
}

pub(in crate::bench) fn backward(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let operands = Operands::of_distinct_words(subject);
    let [words, features, hidden] = operands.shape();
    let mut transposed_weights = PackedBytes::default();
    transposed_weights.set(isa, operands.weights.view().t());
    Box::new(Backward {
        isa,
        gradient: operands.gradient(),
        operands,
        transposed_weights,
        gradient_rows: ByteRows::default(),
        gradient_columns: PackedBytes::default(),
        input_columns: ByteColumns::default(),
        of_inputs: Matrix::zeros(words, features),
        of_weights: Matrix::zeros(features, hidden),
        in_floats: projection::backward(isa, subject),
    })
}

impl Kernel for Backward {
    fn run(&mut self) {
        let isa = self.isa;
        self.gradient_rows.set(isa, self.gradient.view());
        multiply_bytes(isa, &self.gradient_rows, &self.transposed_weights, self.of_inputs.view_mut());
        self.input_columns.set(isa, self.operands.inputs());
        self.gradient_columns.set(isa, self.gradient.view());
        multiply_bytes(isa, &self.input_columns, &self.gradient_columns, self.of_weights.view_mut());
    }

    fn bytes(&self) -> usize {
        self.operands.bytes_of_product(1) + bytes_of([&self.of_inputs, &self.of_weights])
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("the f32 kernels")
    }

    fn run_baseline(&mut self) -> f64 {
        self.in_floats.run();
        1.0
    }

    fn accuracy(&mut self) -> Accuracy {
        let of_inputs = check_product(&self.of_inputs, self.gradient.view(), self.operands.weights.view());
        let inputs = transposed(self.operands.inputs());
        let gradient = transposed(self.gradient.view());
        let of_weights = check_product(&self.of_weights, inputs.view(), gradient.view());
        std::cmp::max_by(of_inputs, of_weights, nearer_its_bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::inputs::normal;

    #[test]
    fn a_long_product_that_was_never_written_fails_the_check() {
        let left = normal(20, 4000, 0.0, 1.0);
        let right = normal(30, 4000, 0.0, 1.0);
        let accuracy = check_product(&Matrix::zeros(20, 30), left.view(), right.view());
        assert!(accuracy.error > accuracy.allowed, "{accuracy:?}");
    }
}
