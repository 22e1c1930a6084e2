//! Baselines in plain Rust, with the kernels' own mathematics but no intrinsics.
//!
//! The loops are laid out so that the compiler vectorises them, for the instructions that the build may
//! assume: SSE2 or NEON. Unlike the kernels, they do not guard against overflow.

use std::f32::consts::{LN_2, LOG2_E};

use frbm_kernels::{MatRef, Matrix};

/// Independent sums or products, enough to hide an operation's latency.
const LANES: usize = 32;

/// eˣ for x ≤ 88, within about 1e-5 relatively. The standard library's is a call, which cannot be vectorised.
#[inline(always)]
fn exp(x: f32) -> f32 {
    /// Adding this rounds to an integer n, and leaves the exponent field of 2ⁿ in the low bits.
    const ROUNDER: f32 = 12_583_039.0;
    let x = if x > -87.0 { x } else { -87.0 };
    let rounded = x * LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2;
    let taylor =
        [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0].iter().fold(1.0 / 120.0, |sum, term| sum * rest + term);
    taylor * f32::from_bits(rounded.to_bits() << 23)
}

pub(super) fn exps_of(values: MatRef<'_>) -> Matrix {
    let mut exps = Matrix::zeros(values.rows(), values.cols());
    for row in 0..values.rows() {
        exps.row_mut(row).iter_mut().zip(values.row(row)).for_each(|(out, &value)| *out = exp(value));
    }
    exps
}

/// Folds `values` into [`LANES`] results, each of which begins at `start`.
#[inline(always)]
fn fold_lanes(values: &[f32], start: f32, fold: impl Fn(f32, f32) -> f32) -> [f32; LANES] {
    let mut lanes = [start; LANES];
    let mut fold_in = |values: &[f32]| {
        lanes.iter_mut().zip(values).for_each(|(lane, &value)| *lane = fold(*lane, value));
    };
    let (chunks, rest) = values.as_chunks::<LANES>();
    chunks.iter().for_each(|chunk| fold_in(chunk));
    fold_in(rest);
    lanes
}

pub(super) fn log_sum_exp(scores: &[f32]) -> f32 {
    // `f32::max` also handles NaN, which takes more instructions.
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let max = fold_lanes(scores, f32::MIN, larger).into_iter().fold(f32::MIN, larger);
    let sums = fold_lanes(scores, 0.0, |sum, score| sum + exp(score - max));
    max + sums.iter().sum::<f32>().ln()
}

/// A context's p = σ(u) and q = 1 − p. A word's gain is ln Π (q + p·exp(g)), whose factors stay near one.
#[derive(Default)]
pub(super) struct Units {
    on: Vec<f32>,
    off: Vec<f32>,
}

impl Units {
    pub(super) fn set(&mut self, drive: &[f32]) {
        self.on.resize(drive.len(), 0.0);
        self.off.resize(drive.len(), 0.0);
        for ((on, off), &drive) in self.on.iter_mut().zip(&mut self.off).zip(drive) {
            let odds_off = exp(-drive);
            *on = 1.0 / (1.0 + odds_off);
            *off = odds_off * *on;
        }
    }

    /// One word's gain, from its exp(g).
    pub(super) fn gain(&self, factors: &[f32]) -> f32 {
        let mut products = [1.0; LANES / 2];
        let mut multiply_in = |on: &[f32], off: &[f32], factors: &[f32]| {
            for (((product, on), off), factor) in products.iter_mut().zip(on).zip(off).zip(factors) {
                *product *= off + on * factor;
            }
        };
        let [on, off, factors] = [&self.on, &self.off, factors].map(<[f32]>::as_chunks::<{ LANES / 2 }>);
        for ((on, off), factors) in on.0.iter().zip(off.0).zip(factors.0) {
            multiply_in(on, off, factors);
        }
        multiply_in(on.1, off.1, factors.1);
        products.iter().product::<f32>().ln()
    }

    /// The gains of a whole block of words.
    pub(super) fn gains(&self, words: &WordBlock) -> [f32; LANES] {
        let mut products = [1.0; LANES];
        for ((on, off), factors) in self.on.iter().zip(&self.off).zip(&words.0) {
            for word in 0..LANES {
                products[word] *= off + on * factors[word];
            }
        }
        products.map(f32::ln)
    }
}

/// For each hidden unit, the exp(g) of a few words side by side.
pub(super) struct WordBlock(Vec<[f32; LANES]>);

impl WordBlock {
    pub(super) const WORDS: usize = LANES;

    /// From the inputs g of up to [`WORDS`](Self::WORDS) words.
    pub(super) fn new(inputs: MatRef<'_>) -> Self {
        let mut units = vec![[1.0; LANES]; inputs.cols()];
        for word in 0..inputs.rows() {
            units.iter_mut().zip(inputs.row(word)).for_each(|(unit, &input)| unit[word] = exp(input));
        }
        Self(units)
    }
}

/// Adds `weight` · σ(u + g) to both gradients, given a context's exp(u) and a word's exp(g).
pub(super) fn add_hidden_gradient(
    weight: f32,
    context: &[f32],
    word: &[f32],
    of_drive: &mut [f32],
    of_input: &mut [f32],
) {
    for (((context, word), of_drive), of_input) in context.iter().zip(word).zip(of_drive).zip(of_input) {
        let odds = context * word;
        let share = weight * odds / (1.0 + odds);
        *of_drive += share;
        *of_input += share;
    }
}

/// A baseline that skipped part of the job would make its kernel look slow, or fast.
#[cfg(test)]
mod tests {
    use frbm_kernels::reference;

    use super::*;
    use crate::bench::inputs::normal;

    #[track_caller]
    fn assert_near(value: f32, exact: f64) {
        assert!((f64::from(value) - exact).abs() < 1e-3, "{value} is not {exact}");
    }

    #[test]
    fn the_baselines_give_the_results_of_the_kernels() {
        let drives = normal(1, 77, -1.0, 2.0);
        let drive = drives.row(0);
        let inputs = normal(5, 77, 0.0, 0.5);
        assert_near(log_sum_exp(drive), reference::log_sum_exp(drive.iter().map(|&score| score.into())));

        let mut units = Units::default();
        units.set(drive);
        let factors = exps_of(inputs.view());
        let gains = units.gains(&WordBlock::new(inputs.view()));
        for (word, &gain) in gains[..inputs.rows()].iter().enumerate() {
            let exact = reference::hidden_gain(drive, inputs.row(word));
            assert_near(gain, exact);
            assert_near(units.gain(factors.row(word)), exact);
        }

        let mut of_drive = [0.0; 77];
        let mut of_input = [1.0; 77];
        add_hidden_gradient(0.5, exps_of(drives.view()).row(0), factors.row(0), &mut of_drive, &mut of_input);
        let share = 0.5 * reference::sigmoid((drive[76] + inputs.row(0)[76]).into());
        assert_near(of_drive[76], share);
        assert_near(of_input[76], 1.0 + share);
    }
}
