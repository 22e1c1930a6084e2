//! The hidden product and its gradient, against the same product form in plain Rust.

use std::hint::black_box;

use frbm_kernels::{ContextFactors, Isa, Matrix, WordFactors, hidden_gradient, hidden_product, reference};

use super::{bytes_of, largest_error, plain};
use crate::{
    bench::{
        Sizes, Subject,
        inputs::normal,
        workload::{Accuracy, Baseline, Kernel},
    },
    parallel::blocks,
};

/// Enough that each panel's trip from memory is paid for, as in evaluation.
pub(in crate::bench) const CONTEXTS: usize = 192;
/// The words that are scored at a time.
const BLOCK_WORDS: usize = 256;
/// The pairs of a context and a word after which the product's baseline stops, unless there is one context.
const BASELINE_PAIRS: usize = 400_000;
/// The candidates of a kernel's workload, whatever a step's are.
const MOST_CANDIDATES: usize = 256;
const BASELINE: Baseline = Baseline::named("the product form in plain Rust");

pub(in crate::bench) fn candidates(sizes: Sizes) -> usize {
    sizes.vocabulary.min(MOST_CANDIDATES)
}

/// Each row's scores of the candidates, of which a few carry most of the probability.
pub(super) fn candidate_scores(sizes: Sizes) -> Matrix {
    normal(sizes.kernel_rows(), candidates(sizes), 0.0, 3.0)
}

struct Product {
    isa: Isa,
    drives: Matrix,
    inputs: Matrix,
    contexts: ContextFactors,
    words: Vec<WordFactors>,
    /// Each block of words' scores in turn.
    out: Matrix,
    /// The baseline's table, made when it first runs.
    plain_words: Vec<plain::WordBlock>,
}

pub(in crate::bench) fn product(isa: Isa, subject: &Subject, contexts: usize) -> Box<dyn Kernel> {
    let inputs = subject.inputs(isa, subject.sizes.vocabulary);
    let block = |words: std::ops::Range<usize>| {
        WordFactors::new(isa, inputs.view().slice_rows(words.clone()), &vec![0.0; words.len()])
    };
    Box::new(Product {
        isa,
        drives: subject.drives(isa, contexts),
        words: blocks(inputs.rows(), BLOCK_WORDS).map(block).collect(),
        inputs,
        contexts: ContextFactors::default(),
        out: Matrix::default(),
        plain_words: Vec::new(),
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

    fn bytes(&self) -> usize {
        bytes_of([&self.drives, &self.inputs, &self.out])
    }

    fn accuracy(&mut self) -> Accuracy {
        let exact = |context, word| reference::hidden_gain(self.drives.row(context), self.inputs.row(word));
        let error =
            |context: usize, word: usize| f64::from(self.out.row(context)[word]) - exact(context, word);
        let largest_score = largest_error(self.out.rows(), self.out.cols(), exact);
        Accuracy::new(largest_error(self.out.rows(), self.out.cols(), error), 1e-4 + 1e-6 * largest_score)
    }

    fn baseline(&self) -> Baseline {
        BASELINE
    }

    fn run_baseline(&mut self) -> f64 {
        let contexts = self.drives.rows();
        // One context waits for memory, so a part of the table would be unfairly fast.
        let most_words = if contexts == 1 { usize::MAX } else { BASELINE_PAIRS / contexts };
        let words = self.inputs.rows().min(most_words);
        if self.plain_words.is_empty() {
            let block = |words| plain::WordBlock::new(self.inputs.view().slice_rows(words));
            self.plain_words = blocks(words, plain::WordBlock::WORDS).map(block).collect();
        }
        let mut units: Vec<plain::Units> = (0..contexts).map(|_| plain::Units::default()).collect();
        units.iter_mut().enumerate().for_each(|(context, units)| units.set(self.drives.row(context)));
        for block in &self.plain_words {
            units.iter().for_each(|units| _ = black_box(units.gains(block)));
        }
        words as f64 / self.inputs.rows() as f64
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
    let drives = subject.drives(isa, subject.sizes.kernel_rows());
    let inputs = subject.inputs(isa, candidates(subject.sizes));
    let mut weights = candidate_scores(subject.sizes);
    (0..weights.rows()).for_each(|row| _ = frbm_kernels::softmax(isa, weights.row_mut(row)));
    Box::new(Gradient { isa, of_drives: drives.clone(), of_inputs: inputs.clone(), drives, inputs, weights })
}

impl Gradient {
    fn clear(&mut self) {
        self.of_drives.view_mut().fill(0.0);
        self.of_inputs.view_mut().fill(0.0);
    }
}

impl Kernel for Gradient {
    fn run(&mut self) {
        self.clear();
        hidden_gradient(
            self.isa,
            self.drives.view(),
            self.inputs.view(),
            self.weights.view(),
            self.of_drives.view_mut(),
            self.of_inputs.view_mut(),
        );
    }

    fn bytes(&self) -> usize {
        bytes_of([&self.drives, &self.inputs, &self.weights, &self.of_drives, &self.of_inputs])
    }

    fn accuracy(&mut self) -> Accuracy {
        let error = |context: usize, unit: usize| {
            let share = |(word, &weight): (usize, &f32)| {
                let sum = self.drives.row(context)[unit] + self.inputs.row(word)[unit];
                f64::from(weight) * reference::sigmoid(sum.into())
            };
            let exact: f64 = self.weights.row(context).iter().enumerate().map(share).sum();
            f64::from(self.of_drives.row(context)[unit]) - exact
        };
        Accuracy::new(largest_error(self.drives.rows(), self.drives.cols(), error), 4e-4)
    }

    fn baseline(&self) -> Baseline {
        BASELINE
    }

    fn run_baseline(&mut self) -> f64 {
        self.clear();
        let contexts = plain::exps_of(self.drives.view());
        let words = plain::exps_of(self.inputs.view());
        for context in 0..contexts.rows() {
            for (word, &weight) in self.weights.row(context).iter().enumerate() {
                let of_drive = self.of_drives.row_mut(context);
                let of_input = self.of_inputs.row_mut(word);
                plain::add_hidden_gradient(
                    weight,
                    contexts.row(context),
                    words.row(word),
                    of_drive,
                    of_input,
                );
            }
        }
        1.0
    }
}
