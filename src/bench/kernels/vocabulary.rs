//! The kernels that pass over the whole vocabulary: log-sum-exp, and drawing a word.

use std::hint::black_box;

use frbm_kernels::{Isa, LogSum, Matrix, Packed, QuantizedWords, WordSampler, multiply_add, reference};
use rand::RngExt;

use super::plain;
use crate::{
    bench::{
        Subject,
        inputs::{Unaligned, normal, stream},
        workload::{Accuracy, Baseline, Kernel},
    },
    random::Stream,
};

/// As many as the trainer draws at a time.
pub(in crate::bench) const QUERIES: usize = 42;

struct Sum {
    isa: Isa,
    scores: Unaligned,
}

pub(in crate::bench) fn log_sum_exp(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    Box::new(Sum { isa, scores: Unaligned::new(normal(1, subject.sizes.vocabulary, -10.0, 3.0).view()) })
}

impl Kernel for Sum {
    fn run(&mut self) {
        black_box(frbm_kernels::log_sum_exp(self.isa, black_box(self.scores.values())));
    }

    fn bytes(&self) -> usize {
        size_of_val(self.scores.values())
    }

    fn accuracy(&mut self) -> Accuracy {
        let exact = reference::log_sum_exp(self.scores.values().iter().map(|&score| score.into()));
        Accuracy::new((LogSum::of(self.isa, self.scores.values()).value() - exact).abs(), 1e-6)
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("a polynomial exp in plain Rust")
    }

    fn run_baseline(&mut self) -> f64 {
        black_box(plain::log_sum_exp(black_box(self.scores.values())));
        1.0
    }
}

struct Draw {
    isa: Isa,
    groups: Vec<QuantizedWords>,
    embeddings: Unaligned,
    biases: Vec<f32>,
    queries: Unaligned,
    sampler: WordSampler,
    rngs: Vec<Stream>,
    /// The baseline's table, made when it first runs, and its scores.
    packed: Option<Packed>,
    scores: Matrix,
}

/// What contrastive divergence draws from: b_r + W_n·h, for hidden units h that are drawn in random contexts.
fn queries(isa: Isa, subject: &Subject) -> Matrix {
    let mut hidden = subject.drives(isa, QUERIES);
    let mut rng = stream(0);
    for row in 0..QUERIES {
        for unit in hidden.row_mut(row) {
            *unit = rng.random_bool(reference::sigmoid((*unit).into())).into();
        }
    }
    let model = &subject.model;
    let weights = model.layer().slot(model.shape, model.shape.target());
    let biases = model.layer().input_bias.row(0);
    Matrix::from_fn(QUERIES, weights.rows(), |row, feature| {
        biases[feature] + frbm_kernels::dot(isa, hidden.row(row), weights.row(feature))
    })
}

pub(in crate::bench) fn draw(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let embeddings = subject.embeddings().slice_rows(0..subject.sizes.vocabulary);
    let biases = subject.model.parameters.word_tensors().bias.row(0).to_vec();
    Box::new(Draw {
        isa,
        groups: QuantizedWords::groups(isa, embeddings, &biases),
        embeddings: Unaligned::new(embeddings),
        biases,
        queries: Unaligned::new(queries(isa, subject).view()),
        sampler: WordSampler::default(),
        rngs: (0..QUERIES).map(stream).collect(),
        packed: None,
        scores: Matrix::default(),
    })
}

impl Draw {
    /// A word for each of these rows of the queries.
    fn draw(&mut self, rows: &[u32; QUERIES]) -> [u32; QUERIES] {
        let mut out = [0; QUERIES];
        self.sampler.draw(self.isa, &self.groups, self.queries.view().gather(rows), &mut self.rngs, &mut out);
        out
    }

    /// Each word's probability under the first query.
    fn exact_probabilities(&self) -> Vec<f64> {
        let score = |(word, &bias): (usize, &f32)| {
            reference::dot(self.queries.view().row(0), self.embeddings.view().row(word)) + f64::from(bias)
        };
        let scores: Vec<f64> = self.biases.iter().enumerate().map(score).collect();
        let total = reference::log_sum_exp(scores.iter().copied());
        scores.iter().map(|score| (score - total).exp()).collect()
    }
}

impl Kernel for Draw {
    fn run(&mut self) {
        black_box(self.draw(&std::array::from_fn(|row| row as u32)));
    }

    fn bytes(&self) -> usize {
        // A value of the table takes one byte.
        self.embeddings.values().len()
    }

    /// The Kolmogorov–Smirnov test. Of n exact draws, the gap is 0.87 / √n on average, and passes
    /// 2.7 / √n once in a million times.
    fn accuracy(&mut self) -> Accuracy {
        const ROUNDS: usize = 240;
        const NOTE: &str = "The draw is exact. Its error is the largest gap between the cumulative distribution of \
            10,080 draws and the true one, which chance alone makes about 9e-3, or less if a few words dominate.";
        let draws = (ROUNDS * QUERIES) as f64;
        let mut counts = vec![0.0; self.biases.len()];
        for _ in 0..ROUNDS {
            self.draw(&[0; QUERIES]).iter().for_each(|&word| counts[word as usize] += 1.0);
        }
        let mut gap = 0.0;
        let gaps = counts.iter().zip(self.exact_probabilities()).map(|(count, probability)| {
            gap += count / draws - probability;
            f64::abs(gap)
        });
        Accuracy { error: gaps.fold(0.0, f64::max), allowed: 2.7 / draws.sqrt(), note: Some(NOTE) }
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("the f32 product and draw")
    }

    fn run_baseline(&mut self) -> f64 {
        let packed = self.packed.get_or_insert_with(|| Packed::new(self.isa, self.embeddings.view().t()));
        self.scores.reshape(QUERIES, self.biases.len());
        (0..QUERIES).for_each(|row| self.scores.row_mut(row).copy_from_slice(&self.biases));
        multiply_add(self.isa, self.queries.view(), &*packed, self.scores.view_mut());
        for (row, rng) in self.rngs.iter_mut().enumerate() {
            black_box(frbm_kernels::draw(self.isa, self.scores.row(row), rng.random()));
        }
        1.0
    }
}
