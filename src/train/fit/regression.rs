//! Learns the normaliser's terms by least squares, with Adam.
//!
//! For an example, the prediction is the log-sum-exp of the terms and the shortlist, and the target is ln Z.
//!
//! 1. Each x is centred and scaled, and gets one more input that is constant, whose weight stands for the
//!    bias.
//! 2. The biases are moved together until the mean error is about zero.
//! 3. Each step draws examples at random. They are cut into shards, whose gradients are added in order.
//! 4. At the end the centring and the scaling are folded into the terms, so that they apply to x itself.

use frbm_kernels::{AdamStep, Isa, Matrix, Packed, add_rows, dot, multiply, scale, softmax};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::{
    Branch, FitPlan,
    examples::{FirstTerms, Group},
    plan::SHARD_EXAMPLES,
};
use crate::{model::FittedNormalizer, random::Key};

/// Adam's highest learning rate. It rises to this in a warm-up, and then falls in a line to zero.
const RATE: f32 = 0.003;
/// The last input of every example. Being above one, it lets the biases move faster than the weights.
const CONSTANT_INPUT: f32 = 6.0;
/// The spread of the weights that do not start from a word.
const RANDOM_WEIGHTS: f32 = 0.03;
/// A larger error counts as this, as in Huber's loss: most of those are the noise of sampling.
const LARGEST_ERROR: f32 = 0.5;
const WARM_UP_STEPS: f32 = 20.0;
/// The examples from which the inputs' mean and spread are taken.
const MEASURED_EXAMPLES: usize = 8192;
/// An untrained model's x hardly varies. This keeps the scaling from blowing it up into noise.
const LEAST_VARIANCE: f64 = 1e-4;
/// How many examples ahead a shard asks for an x, since they lie all over the round's examples.
const PREFETCH_DISTANCE: usize = 4;

/// How x becomes an input of the regression.
struct Scaling {
    center: Vec<f32>,
    /// One over the spread of x, averaged over its units.
    factor: f32,
}

pub(super) struct Regression {
    isa: Isa,
    scaling: Scaling,
    /// A row for each term, whose last value times the constant input is its bias.
    weights: Matrix,
    packed: Packed,
    first_moments: Matrix,
    second_moments: Matrix,
    shards: Vec<Shard>,
    step: usize,
    plan: FitPlan,
    key: Key,
}

/// One task's part of a step.
#[derive(Default)]
struct Shard {
    inputs: Matrix,
    /// Each example's terms and then its shortlist, which become their gradients.
    summands: Matrix,
    targets: Vec<f32>,
    gradient: Matrix,
}

impl Regression {
    pub(super) fn new(isa: Isa, first: FirstTerms, examples: &[Group], plan: &FitPlan, key: Key) -> Self {
        let terms = plan.terms;
        let hidden = first.weights.cols();
        let scaling = Scaling::of(examples, hidden);
        let weights = first_weights(isa, &first, &scaling, &examples[0], terms, key);
        let mut regression = Self {
            isa,
            scaling,
            packed: Packed::default(),
            first_moments: Matrix::zeros(terms, hidden + 1),
            second_moments: Matrix::zeros(terms, hidden + 1),
            weights,
            shards: (0..plan.shards).map(|_| Shard::default()).collect(),
            step: 0,
            plan: *plan,
            key: Branch::Steps.of(key),
        };
        regression.level(examples);
        regression
    }

    /// Moves all the biases together until the mean error is about zero. Adam would need all the steps of a
    /// short fit to get there.
    fn level(&mut self, examples: &[Group]) {
        /// The terms are only a part of the sum, so one move falls short.
        const MOVES: usize = 4;
        let shard = &mut self.shards[0];
        for index in 0..MOVES {
            self.packed.set(self.isa, self.weights.view().t());
            shard.draw(examples, &self.scaling, self.plan.terms, self.key, index);
            let error = shard.find_gradient(self.isa, &self.packed);
            for term in 0..self.plan.terms {
                self.weights.row_mut(term)[self.scaling.center.len()] += error / CONSTANT_INPUT;
            }
        }
    }

    /// Takes one round's steps.
    pub(super) fn learn(&mut self, examples: &[Group]) {
        for _ in 0..self.plan.round_steps {
            let Self { isa, scaling, packed, .. } = self;
            packed.set(*isa, self.weights.view().t());
            let key = self.key.child(self.step as u64);
            self.shards.par_iter_mut().enumerate().for_each(|(index, shard)| {
                shard.draw(examples, scaling, packed.shape().1, key, index);
                shard.find_gradient(*isa, packed);
            });
            self.update();
        }
    }

    fn update(&mut self) {
        const BETA_1: f32 = 0.9;
        const BETA_2: f32 = 0.99;
        let (total, others) = self.shards.split_first_mut().expect("there is a shard");
        for shard in others.iter() {
            add_rows(self.isa, total.gradient.view_mut(), 1.0, shard.gradient.view());
        }

        let total_steps = self.plan.rounds * self.plan.round_steps;
        let share_left = 1.0 - self.step as f32 / total_steps as f32;
        self.step += 1;
        let schedule = share_left.min(self.step as f32 / WARM_UP_STEPS);
        // Adam's correction for moments that started at zero.
        let correction = (1.0 - BETA_2.powi(self.step as i32)).sqrt() / (1.0 - BETA_1.powi(self.step as i32));
        let rate = RATE * schedule * correction;
        let step = AdamStep { rate, beta1: BETA_1, beta2: BETA_2, epsilon: 1e-8, keep: 1.0 };
        for term in 0..self.weights.rows() {
            step.apply(
                self.isa,
                self.weights.row_mut(term),
                total.gradient.row_mut(term),
                self.first_moments.row_mut(term),
                self.second_moments.row_mut(term),
            );
        }
    }

    /// Gives `fit` the terms, as they apply to x itself.
    pub(super) fn finish(self, fit: &mut FittedNormalizer) {
        let Scaling { center, factor } = self.scaling;
        let terms = self.weights.rows();
        let hidden = center.len();
        fit.weights = Matrix::from_fn(terms, hidden, |term, unit| factor * self.weights.row(term)[unit]);
        fit.biases = Matrix::from_fn(1, terms, |_, term| {
            CONSTANT_INPUT * self.weights.row(term)[hidden] - dot(self.isa, fit.weights.row(term), &center)
        });
        fit.center = Matrix::from_fn(1, hidden, |_, unit| center[unit]);
    }
}

/// The weights that learning starts from. The `first` terms copy words. The others start small and at random,
/// with about half of the sum between them, and go on to learn the rarer words.
fn first_weights(
    isa: Isa,
    first: &FirstTerms,
    scaling: &Scaling,
    sample: &Group,
    terms: usize,
    key: Key,
) -> Matrix {
    let mean_total = sample.ln_totals.iter().sum::<f32>() / sample.ln_totals.len() as f32;
    let mut random = Branch::FirstWeights.of(key).stream(0);
    let mut weights = Matrix::zeros(terms, scaling.center.len() + 1);
    for term in 0..terms {
        let (bias, row) = weights.row_mut(term).split_last_mut().expect("it has the constant input");
        if term < first.weights.rows() {
            row.copy_from_slice(first.weights.row(term));
            *bias = first.biases[term] + dot(isa, row, &scaling.center);
            scale(isa, row, scaling.factor.recip());
        } else {
            row.fill_with(|| RANDOM_WEIGHTS * random.sample::<f32, _>(StandardNormal));
            *bias = mean_total - (terms as f32).ln();
        }
        *bias /= CONSTANT_INPUT;
    }
    weights
}

impl Scaling {
    fn of(examples: &[Group], hidden: usize) -> Self {
        let mut sums = vec![0.0; hidden];
        let mut squares = 0.0;
        let mut count = 0.0;
        let rows = examples.iter().flat_map(|group| group.inputs.chunks(hidden).map(|row| (row, group.step)));
        for (row, step) in rows.take(MEASURED_EXAMPLES) {
            for (sum, &byte) in sums.iter_mut().zip(row) {
                let value = f64::from(step * f32::from(byte));
                *sum += value;
                squares += value * value;
            }
            count += 1.0;
        }
        let squared_sums: f64 = sums.iter().map(|sum| sum * sum).sum();
        let variance = (squares - squared_sums / count) / count / hidden as f64;
        Self {
            center: sums.iter().map(|sum| (sum / count) as f32).collect(),
            factor: variance.max(LEAST_VARIANCE).sqrt().recip() as f32,
        }
    }
}

impl Shard {
    /// Fills the shard with random examples. `index` is its number within the step that `key` belongs to.
    fn draw(&mut self, examples: &[Group], scaling: &Scaling, terms: usize, key: Key, index: usize) {
        let hidden = scaling.center.len();
        let mut random = key.stream(index);
        self.inputs.reshape(SHARD_EXAMPLES, hidden + 1);
        self.summands.reshape(SHARD_EXAMPLES, terms + 1);
        self.targets.clear();
        let picks: [(&Group, usize); SHARD_EXAMPLES] = std::array::from_fn(|_| {
            let group = &examples[random.random_range(0..examples.len())];
            (group, random.random_range(0..group.ln_totals.len()))
        });
        for (row, &(group, example)) in picks.iter().enumerate() {
            self.summands.row_mut(row)[terms] = group.ln_shortlists[example];
            self.targets.push(group.ln_totals[example]);
        }
        for (row, &(group, example)) in picks.iter().enumerate() {
            if let Some((later, example)) = picks.get(row + PREFETCH_DISTANCE) {
                frbm_kernels::prefetch(&later.inputs[example * hidden..][..hidden]);
            }
            let bytes = &group.inputs[example * hidden..][..hidden];
            let inputs = self.inputs.row_mut(row);
            for ((input, &byte), center) in inputs.iter_mut().zip(bytes).zip(&scaling.center) {
                *input = (f32::from(byte) * group.step - center) * scaling.factor;
            }
            inputs[hidden] = CONSTANT_INPUT;
        }
    }

    /// Sets `gradient` to the direction in which the squared error falls. Returns the mean error.
    fn find_gradient(&mut self, isa: Isa, weights: &Packed) -> f32 {
        let mut total_error = 0.0;
        let terms = weights.shape().1;
        multiply(isa, self.inputs.view(), weights, self.summands.view_mut().slice_cols(0..terms));
        for (row, target) in self.targets.iter().enumerate() {
            // The gradient of a log-sum-exp is the softmax.
            let summands = self.summands.row_mut(row);
            let error = target - softmax(isa, summands) as f32;
            total_error += error;
            scale(isa, summands, error.clamp(-LARGEST_ERROR, LARGEST_ERROR));
        }
        self.gradient.reshape(terms, self.inputs.cols());
        let of_terms = self.summands.view().slice_cols(0..terms);
        multiply(isa, of_terms.t(), self.inputs.view(), self.gradient.view_mut());
        total_error / SHARD_EXAMPLES as f32
    }
}
