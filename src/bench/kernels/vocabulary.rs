use std::hint::black_box;

use frbm_kernels::{Isa, LogSum, Matrix, QuantizedWords, WordSampler, dense_product, reference};
use rand::RngExt;

use crate::{
    bench::{
        Subject,
        inputs::{Unaligned, normal, stream},
        workload::{Cost, Kernel, Limit},
    },
    random::Stream,
};

/// As many as the trainer draws at a time.
pub(in crate::bench) const QUERIES: usize = 42;

/// Each score's exp after subtracting the largest, in plain Rust.
fn plain_weights(scores: &[f32]) -> impl Iterator<Item = f32> {
    let max = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    scores.iter().map(move |score| (score - max).exp())
}

struct Sum(Isa, Unaligned);

pub(in crate::bench) fn log_sum_exp(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    Box::new(Sum(isa, Unaligned::new(normal(1, subject.sizes.vocabulary, -10.0, 3.0).view())))
}

impl Kernel for Sum {
    fn run(&mut self) {
        black_box(frbm_kernels::log_sum_exp(self.0, black_box(self.1.values())));
    }

    fn cost(&self) -> Cost {
        // An exp is nine multiply-adds and a multiply.
        Cost {
            limit: Limit::MultiplyAdd,
            operations: 10 * self.1.values().len(),
            bytes: size_of_val(self.1.values()),
        }
    }

    fn baseline(&mut self) -> f64 {
        black_box(plain_weights(black_box(self.1.values())).sum::<f32>().ln());
        1.0
    }

    fn error(&mut self) -> (f64, f64) {
        let exact = reference::log_sum_exp(self.1.values().iter().map(|&score| score.into()));
        ((LogSum::of(self.0, self.1.values()).value() - exact).abs(), 1e-6)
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
    scores: Vec<f32>,
}

pub(in crate::bench) fn draw(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let (model, words) = (&subject.model, subject.sizes.vocabulary);
    let (embeddings, biases) =
        (subject.embeddings().slice_rows(0..words), model.parameters.word_tensors().bias.row(0).to_vec());
    let (mut hidden, mut rng) = (subject.drives(isa, QUERIES), stream(0));
    for row in 0..QUERIES {
        hidden
            .row_mut(row)
            .iter_mut()
            .for_each(|unit| *unit = rng.random_bool(reference::sigmoid((*unit).into())).into());
    }
    let weights = model.layer().slot(model.shape, model.shape.target());
    let query =
        |row, d| model.layer().input_bias.row(0)[d] + frbm_kernels::dot(isa, hidden.row(row), weights.row(d));
    Box::new(Draw {
        isa,
        groups: QuantizedWords::groups(isa, embeddings, &biases),
        embeddings: Unaligned::new(embeddings),
        biases,
        queries: Unaligned::new(Matrix::from_fn(QUERIES, weights.rows(), query).view()),
        sampler: WordSampler::default(),
        rngs: (0..QUERIES).map(stream).collect(),
        scores: vec![0.0; QUERIES * words],
    })
}

impl Draw {
    fn draw(&mut self, queries: &[u32; QUERIES]) -> [u32; QUERIES] {
        let mut out = [0; QUERIES];
        self.sampler.draw(
            self.isa,
            &self.groups,
            self.queries.view().gather(queries),
            &mut self.rngs,
            &mut out,
        );
        out
    }
}

impl Kernel for Draw {
    fn run(&mut self) {
        black_box(self.draw(&std::array::from_fn(|row| row as u32)));
    }

    fn cost(&self) -> Cost {
        let table = self.embeddings.values().len();
        Cost { limit: Limit::ByteMultiplyAdd, operations: QUERIES * table, bytes: table }
    }

    fn baseline(&mut self) -> f64 {
        let (words, features) = (self.biases.len(), self.queries.view().cols());
        dense_product(
            [QUERIES, features, words],
            (self.queries.values(), false),
            (self.embeddings.values(), true),
            &mut self.scores,
        );
        for (scores, rng) in self.scores.chunks_mut(words).zip(&mut self.rngs) {
            scores.iter_mut().zip(&self.biases).for_each(|(score, bias)| *score += bias);
            let sums: Vec<f32> = plain_weights(scores)
                .scan(0.0, |sum, weight| Some(*sum + weight).inspect(|&next| *sum = next))
                .collect();
            let target = rng.random::<f32>() * sums[words - 1];
            black_box(sums.partition_point(|&sum| sum < target));
        }
        1.0
    }

    /// The largest gap between the draws' cumulative distribution and the exact one, and the bound that
    /// exact draws break once in a million times.
    fn error(&mut self) -> (f64, f64) {
        const ROUNDS: usize = 240;
        let (mut counts, draws) = (vec![0.0; self.biases.len()], (ROUNDS * QUERIES) as f64);
        (0..ROUNDS)
            .for_each(|_| self.draw(&[0; QUERIES]).iter().for_each(|&word| counts[word as usize] += 1.0));
        let score = |(word, &bias): (usize, &f32)| {
            reference::dot(self.queries.view().row(0), self.embeddings.view().row(word)) + f64::from(bias)
        };
        let scores: Vec<f64> = self.biases.iter().enumerate().map(score).collect();
        let (total, mut gap) = (reference::log_sum_exp(scores.iter().copied()), 0.0);
        let gaps = counts.iter().zip(scores).map(|(count, score)| {
            gap += count / draws - (score - total).exp();
            f64::abs(gap)
        });
        (gaps.fold(0.0, f64::max), 2.7 / draws.sqrt())
    }
}
