//! The sparse softmax and the sparse hidden gradient, against their dense forms.

use std::hint::black_box;

use frbm_kernels::{
    ContextFactors, InputFactors, Isa, Matrix, Weighted, reference, softmax, sparse_hidden_gradient,
    sparse_softmax,
};

use super::{bytes_of, hidden, largest_error};
use crate::{
    bench::{
        Subject,
        workload::{Accuracy, Baseline, Kernel},
    },
    train::THINNING_FLOOR,
};

/// Each row has another offset, as if it were drawn.
fn offset(row: usize) -> f32 {
    (row as f32 * 0.618).fract()
}

struct Softmax {
    isa: Isa,
    scores: Matrix,
    scratch: Vec<f32>,
    kept: Vec<Vec<Weighted>>,
}

impl Softmax {
    fn new(isa: Isa, subject: &Subject) -> Self {
        let scores = hidden::candidate_scores(subject.sizes);
        Self { isa, scratch: vec![0.0; scores.cols()], kept: vec![Vec::new(); scores.rows()], scores }
    }
}

pub(in crate::bench) fn thinned_softmax(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    Box::new(Softmax::new(isa, subject))
}

impl Kernel for Softmax {
    fn run(&mut self) {
        for (row, kept) in self.kept.iter_mut().enumerate() {
            self.scratch.copy_from_slice(self.scores.row(row));
            sparse_softmax(self.isa, &mut self.scratch, None, THINNING_FLOOR, offset(row), kept);
        }
    }

    fn bytes(&self) -> usize {
        bytes_of([&self.scores])
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("the dense softmax")
    }

    fn run_baseline(&mut self) -> f64 {
        for row in 0..self.scores.rows() {
            self.scratch.copy_from_slice(self.scores.row(row));
            black_box(softmax(self.isa, &mut self.scratch));
        }
        1.0
    }

    /// A kept weight is its probability or the floor, and together they are within one floor of one.
    fn accuracy(&mut self) -> Accuracy {
        let floor = f64::from(THINNING_FLOOR);
        let row_error = |row: usize, _| {
            let scores = self.scores.row(row);
            let log_sum = reference::log_sum_exp(scores.iter().map(|&score| score.into()));
            let weight_error = |pair: &Weighted| {
                let probability = (f64::from(scores[pair.index as usize]) - log_sum).exp();
                (f64::from(pair.weight) - probability.max(floor)).abs()
            };
            let total: f64 = self.kept[row].iter().map(|pair| f64::from(pair.weight)).sum();
            let excess = ((total - 1.0).abs() - floor).max(0.0);
            self.kept[row].iter().map(weight_error).chain([excess]).max_by(f64::total_cmp).unwrap_or(0.0)
        };
        Accuracy::new(largest_error(self.scores.rows(), 1, row_error), 1e-5)
    }
}

struct Gradient {
    isa: Isa,
    drives: Matrix,
    inputs: Matrix,
    /// The trainer has these already, from scoring the candidates.
    contexts: ContextFactors,
    words: InputFactors,
    pairs: Vec<Vec<Weighted>>,
    of_drives: Matrix,
    of_inputs: Matrix,
    dense: Box<dyn Kernel>,
}

pub(in crate::bench) fn gradient(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let mut thinning = Softmax::new(isa, subject);
    thinning.run();
    let drives = subject.drives(isa, thinning.scores.rows());
    let inputs = subject.inputs(isa, thinning.scores.cols());
    Box::new(Gradient {
        isa,
        contexts: ContextFactors::new(isa, drives.view()),
        words: InputFactors::default(),
        pairs: thinning.kept,
        of_drives: drives.clone(),
        of_inputs: inputs.clone(),
        drives,
        inputs,
        dense: hidden::gradient(isa, subject),
    })
}

impl Kernel for Gradient {
    fn run(&mut self) {
        self.words.set(self.isa, self.inputs.view());
        self.of_inputs.view_mut().fill(0.0);
        for (row, pairs) in self.pairs.iter().enumerate() {
            let of_drive = self.of_drives.row_mut(row);
            let of_inputs = self.of_inputs.view_mut();
            sparse_hidden_gradient(self.isa, &self.contexts, row, &self.words, pairs, of_drive, of_inputs);
        }
    }

    fn bytes(&self) -> usize {
        let pairs: usize = self.pairs.iter().map(Vec::len).sum();
        bytes_of([&self.drives, &self.inputs, &self.of_drives, &self.of_inputs])
            + size_of::<Weighted>() * pairs
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("the dense gradient")
    }

    fn run_baseline(&mut self) -> f64 {
        self.dense.run();
        1.0
    }

    fn accuracy(&mut self) -> Accuracy {
        let error = |row: usize, unit: usize| {
            let share = |pair: &Weighted| {
                let sum = self.drives.row(row)[unit] + self.inputs.row(pair.index as usize)[unit];
                f64::from(pair.weight) * reference::sigmoid(sum.into())
            };
            f64::from(self.of_drives.row(row)[unit]) - self.pairs[row].iter().map(share).sum::<f64>()
        };
        // Each σ is within 4e-4, and the weights sum to at most one and a floor.
        Accuracy::new(
            largest_error(self.drives.rows(), self.drives.cols(), error),
            4e-4 * f64::from(1.0 + THINNING_FLOOR),
        )
    }
}
