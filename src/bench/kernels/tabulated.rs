//! The two kernels of fitted scoring, against the same work from `f32` rows.

use frbm_kernels::{
    ByteAffine, ByteFractions, HiddenUnits, Isa, Matrix, Packed, TableLine, math, multiply, reference,
    sum_drives, tabulate_drive, tabulate_input,
};

use super::{bytes_of, largest_error, plain};
use crate::{
    bench::{
        Sizes, Subject,
        inputs::{FITTED_TERMS, normal},
        workload::{Accuracy, Baseline, Kernel},
    },
    score::MOST_WORDS,
};

/// The tokens of a run, as in a tile of scoring.
pub(in crate::bench) const TOKENS: usize = 48;

/// Each token has rows of its own, which all stay in L2.
struct Gains {
    isa: Isa,
    context: usize,
    shares: Matrix,
    inputs: Matrix,
    /// The baseline's table of exp(g), and its p and q.
    input_factors: Matrix,
    plain_units: plain::Units,
    share_rows: Vec<TableLine>,
    input_rows: Vec<TableLine>,
    drive: Vec<f32>,
    units: HiddenUnits,
    out: Matrix,
}

fn table(isa: Isa, values: &Matrix, tabulate: fn(Isa, &[f32], &mut [TableLine])) -> Vec<TableLine> {
    let lines = values.cols().div_ceil(TableLine::UNITS);
    let mut table = vec![TableLine::default(); values.rows() * lines];
    table.chunks_mut(lines).enumerate().for_each(|(row, out)| tabulate(isa, values.row(row), out));
    table
}

pub(in crate::bench) fn gains(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let Sizes { context, hidden, .. } = subject.sizes;
    let shares = normal(TOKENS * context, hidden, -3.0 / context as f32, 2.0 / (context as f32).sqrt());
    let inputs = normal(TOKENS * MOST_WORDS, hidden, 0.0, 0.5);
    Box::new(Gains {
        isa,
        context,
        share_rows: table(isa, &shares, tabulate_drive),
        input_rows: table(isa, &inputs, tabulate_input),
        input_factors: plain::exps_of(inputs.view()),
        plain_units: plain::Units::default(),
        shares,
        inputs,
        drive: vec![0.0; hidden],
        units: HiddenUnits::default(),
        out: Matrix::zeros(TOKENS, MOST_WORDS),
    })
}

impl Gains {
    fn float_drive(&self, token: usize, drive: &mut [f32]) {
        drive.fill(0.0);
        for slot in 0..self.context {
            let shares = self.shares.row(token * self.context + slot);
            drive.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
        }
    }
}

impl Kernel for Gains {
    fn run(&mut self) {
        let lines = self.drive.len().div_ceil(TableLine::UNITS);
        let shares: Vec<&[TableLine]> = self.share_rows.chunks(lines).collect();
        let inputs: Vec<&[TableLine]> = self.input_rows.chunks(lines).collect();
        for (token, (shares, inputs)) in
            shares.chunks(self.context).zip(inputs.chunks(MOST_WORDS)).enumerate()
        {
            sum_drives(self.isa, shares, &mut self.drive);
            self.units.set(self.isa, &self.drive, &[]);
            self.units.gains(self.isa, inputs, self.out.row_mut(token), &[]);
        }
    }

    fn bytes(&self) -> usize {
        size_of_val(&*self.share_rows) + size_of_val(&*self.input_rows)
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("f32 tables in plain Rust")
    }

    fn run_baseline(&mut self) -> f64 {
        let mut drive = std::mem::take(&mut self.drive);
        for token in 0..TOKENS {
            self.float_drive(token, &mut drive);
            self.plain_units.set(&drive);
            for word in 0..MOST_WORDS {
                let factors = self.input_factors.row(token * MOST_WORDS + word);
                self.out.row_mut(token)[word] = self.plain_units.gain(factors);
            }
        }
        self.drive = drive;
        1.0
    }

    /// The units' roundings are independent, so they grow as the root of their number.
    fn accuracy(&mut self) -> Accuracy {
        let error = |token: usize, word: usize| {
            let mut drive = vec![0.0; self.drive.len()];
            self.float_drive(token, &mut drive);
            f64::from(self.out.row(token)[word])
                - reference::hidden_gain(&drive, self.inputs.row(token * MOST_WORDS + word))
        };
        let roundings = (self.drive.len() * (1 + self.context / 8)) as f64;
        Accuracy::new(largest_error(TOKENS, MOST_WORDS, error), (4.0 + roundings.sqrt()) / 512.0)
    }
}

struct Affine {
    isa: Isa,
    probabilities: Matrix,
    weights: Matrix,
    packed: Packed,
    map: ByteAffine,
    bytes: ByteFractions,
    out: Matrix,
}

pub(in crate::bench) fn multiply_adds(sizes: Sizes) -> usize {
    TOKENS * sizes.hidden * FITTED_TERMS
}

pub(in crate::bench) fn affine(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let hidden = subject.sizes.hidden;
    let mut probabilities = normal(TOKENS, hidden, -3.0, 2.0);
    (0..TOKENS).for_each(|row| math::sigmoid(isa, probabilities.row_mut(row)));
    let weights = normal(FITTED_TERMS, hidden, 0.0, 0.5);
    Box::new(Affine {
        isa,
        probabilities,
        packed: Packed::new(isa, weights.view().t()),
        map: ByteAffine::new(isa, weights.view(), &[0.0; FITTED_TERMS], &vec![0.1; hidden]),
        weights,
        bytes: ByteFractions::default(),
        out: Matrix::zeros(TOKENS, FITTED_TERMS),
    })
}

impl Kernel for Affine {
    fn run(&mut self) {
        self.bytes.set(self.isa, self.probabilities.view());
        self.map.apply(self.isa, &self.bytes, self.out.view_mut());
    }

    fn bytes(&self) -> usize {
        // A weight takes one byte.
        bytes_of([&self.probabilities, &self.out]) + self.weights.rows() * self.weights.cols()
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("the f32 product")
    }

    fn run_baseline(&mut self) -> f64 {
        multiply(self.isa, self.probabilities.view(), &self.packed, self.out.view_mut());
        1.0
    }

    fn accuracy(&mut self) -> Accuracy {
        let error = |token: usize, term: usize| {
            f64::from(self.out.row(token)[term])
                - reference::dot(self.probabilities.row(token), self.weights.row(term))
        };
        Accuracy::new(largest_error(TOKENS, FITTED_TERMS, error), 0.01 * (self.weights.cols() as f64).sqrt())
    }
}
