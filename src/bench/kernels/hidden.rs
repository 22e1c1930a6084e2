use std::hint::black_box;

use frbm_kernels::{ContextFactors, Isa, Matrix, WordFactors, hidden_gradient, hidden_product, reference};

use super::largest_error;
use crate::{
    bench::{
        Sizes, Subject,
        inputs::normal,
        workload::{Cost, Kernel, Limit},
    },
    parallel::blocks,
};

/// Enough that each panel's trip from memory is paid for, as in evaluation.
pub(in crate::bench) const CONTEXTS: usize = 192;
/// The words, or contexts, that a baseline covers.
const BASELINE_ROWS: usize = 64;

pub(in crate::bench) fn candidates(sizes: Sizes) -> usize {
    sizes.vocabulary.min(256)
}

/// Each row's scores of the candidates, of which a few carry most of the probability.
pub(super) fn candidate_scores(sizes: Sizes) -> Matrix {
    normal(sizes.kernel_rows(), candidates(sizes), 0.0, 3.0)
}

struct Product {
    drives: Matrix,
    inputs: Matrix,
    contexts: ContextFactors,
    words: Vec<WordFactors>,
    isa: Isa,
    /// Each block of words' scores in turn.
    out: Matrix,
}

pub(in crate::bench) fn product(isa: Isa, subject: &Subject, contexts: usize) -> Box<dyn Kernel> {
    let (drives, inputs) = (subject.drives(isa, contexts), subject.inputs(isa, subject.sizes.vocabulary));
    let block = |words: std::ops::Range<usize>| {
        WordFactors::new(isa, inputs.view().slice_rows(words.clone()), &vec![0.0; words.len()])
    };
    let words = blocks(inputs.rows(), 256).map(block).collect();
    Box::new(Product {
        drives,
        inputs,
        contexts: ContextFactors::default(),
        words,
        isa,
        out: Matrix::default(),
    })
}

impl Kernel for Product {
    fn run(&mut self) {
        self.contexts.set(self.isa, self.drives.view());
        // Backwards, so that the first block's scores are left for the check.
        for words in self.words.iter().rev() {
            self.out.reshape(self.drives.rows(), words.words());
            hidden_product(&self.contexts, words, self.out.view_mut());
        }
    }

    fn cost(&self) -> Cost {
        let (contexts, table) = (self.drives.rows(), self.inputs.rows() * self.inputs.cols());
        Cost {
            limit: if contexts == 1 { Limit::Memory } else { Limit::AddAndMultiply },
            operations: contexts * table,
            bytes: 4 * table,
        }
    }

    fn baseline(&mut self) -> f64 {
        let words = self.inputs.rows().min(BASELINE_ROWS);
        let softplus = |(u, g): (&f32, &f32)| (u + g).max(0.0) + (-(u + g).abs()).exp().ln_1p();
        (0..words).for_each(|word| {
            _ = black_box(self.drives.row(0).iter().zip(self.inputs.row(word)).map(softplus).sum::<f32>())
        });
        words as f64 / (self.drives.rows() * self.inputs.rows()) as f64
    }

    fn error(&mut self) -> (f64, f64) {
        let exact = |context, word| reference::hidden_gain(self.drives.row(context), self.inputs.row(word));
        let size = largest_error(self.out.rows(), self.out.cols(), exact);
        (
            largest_error(self.out.rows(), self.out.cols(), |c, w| {
                f64::from(self.out.row(c)[w]) - exact(c, w)
            }),
            1e-4 + 1e-6 * size,
        )
    }
}

struct Gradient {
    isa: Isa,
    drives: Matrix,
    inputs: Matrix,
    weights: Matrix,
    of_drives: Matrix,
    of_inputs: Matrix,
}

pub(in crate::bench) fn gradient(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let (drives, inputs) =
        (subject.drives(isa, subject.sizes.kernel_rows()), subject.inputs(isa, candidates(subject.sizes)));
    let mut weights = candidate_scores(subject.sizes);
    (0..weights.rows()).for_each(|row| _ = frbm_kernels::softmax(isa, weights.row_mut(row)));
    Box::new(Gradient { isa, of_drives: drives.clone(), of_inputs: inputs.clone(), drives, inputs, weights })
}

impl Kernel for Gradient {
    fn run(&mut self) {
        let (mut of_drives, mut of_inputs) = (self.of_drives.view_mut(), self.of_inputs.view_mut());
        of_drives.fill(0.0);
        of_inputs.fill(0.0);
        hidden_gradient(
            self.isa,
            self.drives.view(),
            self.inputs.view(),
            self.weights.view(),
            of_drives,
            of_inputs,
        );
    }

    fn cost(&self) -> Cost {
        let (contexts, words, hidden) = (self.drives.rows(), self.inputs.rows(), self.drives.cols());
        // The reciprocal, the weighting and the multiply-add all take the multiplier's pipes.
        Cost {
            limit: Limit::MultiplyAdd,
            operations: 3 * contexts * words * hidden,
            bytes: 4 * (2 * (contexts + words) * hidden + contexts * words),
        }
    }

    fn baseline(&mut self) -> f64 {
        for (word, weight) in self.weights.row(0).iter().enumerate() {
            let values = self.drives.row(0).iter().zip(self.inputs.row(word));
            for ((u, g), (du, dg)) in
                values.zip(self.of_drives.row_mut(0).iter_mut().zip(self.of_inputs.row_mut(word)))
            {
                let share = weight / (1.0 + (-(u + g)).exp());
                (*du, *dg) = (*du + share, *dg + share);
            }
        }
        1.0 / self.drives.rows() as f64
    }

    fn error(&mut self) -> (f64, f64) {
        let active = |context: usize, word: usize, j: usize| {
            reference::sigmoid((self.drives.row(context)[j] + self.inputs.row(word)[j]).into())
        };
        let exact = |c: usize, j| {
            self.weights
                .row(c)
                .iter()
                .enumerate()
                .map(|(w, &weight)| f64::from(weight) * active(c, w, j))
                .sum::<f64>()
        };
        (
            largest_error(self.drives.rows(), self.drives.cols(), |c, j| {
                f64::from(self.of_drives.row(c)[j]) - exact(c, j)
            }),
            4e-4,
        )
    }
}
