//! One-sided Shampoo: a block of weights steps along P·M, where M is its momentum and P = E[M·Mᵀ]^(−1/2).
//!
//! A large step's gradient lies mostly along a few directions of the embeddings, and P evens them out, as
//! Muon does. Muon orthogonalises M itself, at every step and a whole matrix at a time. P changes slowly, so
//! it is refreshed only now and then, and P·M can be taken a strip of columns at a time on any core.

use frbm_kernels::{Isa, MatMut, MatRef, Matrix, MomentumStep, Right, blend, dot, multiply, scale};

use super::blocks::Block;
use crate::{
    model::{Layer, copy_matrix},
    train::phase::{Phase, Task},
};

/// The columns in a tile. Each tile's step is scaled to the same size.
pub(super) const STRIP: usize = 32;
/// The most rows that share a preconditioner. A refresh takes time in proportion to the cube of its rows.
const LARGEST_BLOCK: usize = 192;
/// The steps between refreshes. Before the first such interval has passed, they come at powers of two.
const REFRESH_STEPS: u64 = 16;
/// The share of E[M·Mᵀ] that each refresh keeps.
const COVARIANCE_KEPT: f32 = 0.7;
/// The root mean square of a step, as a multiple of the learning rate.
const STEP_SIZE: f32 = 0.38;
/// Jordan's quintic a·x + b·x³ + c·x⁵. Three rounds of it take any x between 0.02 and 1 to within a third
/// of one. Weaker directions are mostly noise, and stay weak.
const QUINTIC: [f32; 3] = [3.4445, -4.775, 2.0315];
const ROUNDS: usize = 3;
/// Added to the eigenvalues, which sum to one, so that rounding leaves none negative.
const DAMPING: f32 = 1e-6;

/// The rows in each of the equal blocks that `rows` are cut into.
pub(super) fn block_rows(rows: usize) -> usize {
    rows.div_ceil(rows.div_ceil(LARGEST_BLOCK))
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::train) struct Preconditioner {
    block: Block,
    /// The running mean of M·Mᵀ, each scaled to a trace of one.
    pub covariance: Matrix,
    /// P, up to a factor.
    pub inverse_root: Matrix,
}

impl Preconditioner {
    pub(super) fn new(block: Block) -> Self {
        let size = block.rows.len();
        let identity = Matrix::from_fn(size, size, |row, col| f32::from(row == col));
        Self { block, covariance: Matrix::zeros(size, size), inverse_root: identity }
    }

    /// Takes the block's `momentum` into the covariance, and works out P again.
    fn refresh(&mut self, isa: Isa, momentum: MatRef<'_>) {
        let mut square = Matrix::default();
        set_product(isa, momentum, momentum.t(), &mut square);
        let new_trace = trace(&square);
        // A momentum of zero, or one that has overflowed, says nothing of the directions.
        if !new_trace.is_normal() {
            return;
        }
        mix(isa, &mut self.covariance, COVARIANCE_KEPT, (1.0 - COVARIANCE_KEPT) / new_trace, &square);
        self.set_inverse_root(isa);
    }

    /// Sets P from the covariance, by the Newton–Schulz iteration.
    ///
    /// Take any X whose Gram matrix G = X·Xᵀ is the covariance. Each round multiplies X by the factor
    /// F = a + b·G + c·G², which brings it closer to orthogonal. The product of the rounds' factors then
    /// makes X orthogonal, so it is the inverse root of the covariance. X itself is never needed, since the
    /// next G is F·G·F.
    fn set_inverse_root(&mut self, isa: Isa) {
        let mut gram = self.covariance.clone();
        let per_trace = trace(&gram).recip();
        for row in 0..gram.rows() {
            scale(isa, gram.row_mut(row), per_trace);
        }
        add_to_diagonal(&mut gram, DAMPING);

        let [constant, linear, quadratic] = QUINTIC;
        let mut factor = Matrix::default();
        let mut product = Matrix::default();
        for round in 0..ROUNDS {
            set_product(isa, gram.view(), gram.view(), &mut factor);
            mix(isa, &mut factor, quadratic, linear, &gram);
            add_to_diagonal(&mut factor, constant);
            if round == 0 {
                self.inverse_root.view_mut().copy_from(factor.view());
            } else {
                set_product(isa, factor.view(), self.inverse_root.view(), &mut product);
                self.inverse_root.view_mut().copy_from(product.view());
            }
            if round + 1 < ROUNDS {
                set_product(isa, factor.view(), gram.view(), &mut product);
                set_product(isa, product.view(), factor.view(), &mut gram);
            }
        }
    }
}

/// `out = left · right`, which must be square.
fn set_product<'a>(isa: Isa, left: MatRef<'a>, right: impl Into<Right<'a>>, out: &mut Matrix) {
    out.reshape(left.rows(), left.rows());
    multiply(isa, left, right, out.view_mut());
}

/// `out = keep · out + share · other`.
fn mix(isa: Isa, out: &mut Matrix, keep: f32, share: f32, other: &Matrix) {
    for row in 0..out.rows() {
        blend(isa, out.row_mut(row), keep, share, other.row(row));
    }
}

fn trace(matrix: &Matrix) -> f32 {
    (0..matrix.rows()).map(|row| matrix.row(row)[row]).sum()
}

fn add_to_diagonal(matrix: &mut Matrix, value: f32) {
    for row in 0..matrix.rows() {
        matrix.row_mut(row)[row] += value;
    }
}

/// Adds a task for each preconditioner, if they are due once `steps` steps have been taken.
pub(super) fn refresh<'a>(
    isa: Isa,
    steps: u64,
    preconditioners: &'a mut [Preconditioner],
    momenta: &'a [Layer],
    phase: &mut Phase<'a>,
) {
    let is_due =
        if steps < REFRESH_STEPS { steps.is_power_of_two() } else { steps.is_multiple_of(REFRESH_STEPS) };
    if !is_due {
        return;
    }
    for preconditioner in preconditioners {
        let Block { layer, tensor, ref rows, .. } = preconditioner.block;
        let momentum = momenta[layer].get(tensor).view().slice_rows(rows.clone());
        phase.add(Task::Precondition, move || preconditioner.refresh(isa, momentum));
    }
}

/// A core's buffers.
#[derive(Default)]
pub(super) struct Buffers {
    /// M: the gradient with Nesterov's look-ahead.
    ahead: Matrix,
    /// P·M.
    direction: Matrix,
}

/// One step's rule for a tile.
pub(super) struct ShampooStep {
    pub rate: f32,
    pub momentum: f32,
    /// The share of each weight that decay leaves.
    pub keep: f32,
    pub epsilon: f32,
}

impl ShampooStep {
    pub(super) fn apply(
        &self,
        isa: Isa,
        preconditioner: &Preconditioner,
        values: &mut MatMut<'_>,
        gradient: &mut Matrix,
        velocity: &mut MatMut<'_>,
        Buffers { ahead, direction }: &mut Buffers,
    ) {
        let rows = gradient.rows();
        // Nesterov's momentum: the gradient, plus where the new velocity is about to lead.
        copy_matrix(gradient.view(), ahead);
        let nesterov = MomentumStep { rate: self.momentum, momentum: self.momentum, keep: 1.0 };
        for row in 0..rows {
            nesterov.apply(isa, ahead.row_mut(row), gradient.row_mut(row), velocity.row(row))
        }

        direction.reshape(rows, gradient.cols());
        multiply(isa, preconditioner.inverse_root.view(), ahead.view(), direction.view_mut());
        let squares: f32 = (0..rows).map(|row| dot(isa, direction.row(row), direction.row(row))).sum();
        let root_mean_square = (squares / (rows * gradient.cols()) as f32).sqrt();
        let rate = self.rate * STEP_SIZE / (root_mean_square + self.epsilon);
        for row in 0..rows {
            blend(isa, values.row(row), self.keep, rate, direction.row(row));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::{Kind, Optimizer, Shape, random::Key, train::update::preconditioned_blocks};

    #[test]
    fn the_preconditioner_evens_out_the_momentums_directions() {
        const ROWS: usize = 9;
        let shape = Shape {
            kind: Kind::Frbm,
            words: 5,
            features: ROWS,
            hidden: 200,
            context: 1,
            stride: 1,
            stack: 1,
        };
        // The rows share one direction, which is twenty times as strong as what tells them apart.
        let mut rng = Key::new(1).stream(0);
        let shared: Vec<f32> = (0..200).map(|_| rng.random_range(-20.0..20.0)).collect();
        let momentum = Matrix::from_fn(ROWS, 200, |_, col| shared[col] + rng.random_range(-1.0..1.0));
        for isa in Isa::available() {
            let block = preconditioned_blocks(shape, Optimizer::Shampoo).next().unwrap();
            let mut preconditioner = Preconditioner::new(block);
            preconditioner.refresh(isa, momentum.view());
            let mut step = Matrix::zeros(ROWS, 200);
            multiply(isa, preconditioner.inverse_root.view(), momentum.view(), step.view_mut());
            for (a, b) in (0..ROWS).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let product = |a, b| dot(isa, step.row(a), step.row(b));
                let cosine = product(a, b) / (product(a, a) * product(b, b)).sqrt();
                assert!(cosine.abs() < 0.3, "{isa}: rows {a} and {b} have cosine {cosine}");
            }
        }
    }
}
