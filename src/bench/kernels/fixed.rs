//! Summing a few shards' gradients of one slot's weights in fixed point, against the same in `f32`.

use frbm_kernels::{FixedPoint, FixedSum, Isa, Matrix, add_rows};

use super::{bytes_of, largest_error};
use crate::bench::{
    Subject,
    inputs::normal,
    workload::{Accuracy, Baseline, Kernel},
};

pub(in crate::bench) const TERMS: usize = 4;
/// The range of a term, which is about the trainer's.
const LARGEST: f32 = 8192.0;

struct Sum {
    isa: Isa,
    term: Matrix,
    sum: FixedSum,
    out: Matrix,
}

pub(in crate::bench) fn sum(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let term = normal(subject.sizes.features, subject.sizes.hidden, 0.0, 1.0);
    Box::new(Sum { isa, sum: FixedSum::new(term.rows(), term.cols()), out: term.clone(), term })
}

impl Kernel for Sum {
    fn run(&mut self) {
        let format = FixedPoint::new(TERMS, LARGEST);
        self.sum.clear();
        (0..TERMS).for_each(|_| _ = self.sum.add(self.isa, format, 0, self.term.view()));
        let rows = 0..self.term.rows();
        FixedSum::total(self.isa, format, &[&self.sum], rows, 0..self.term.cols(), self.out.view_mut());
    }

    fn bytes(&self) -> usize {
        // The sum is as large as the term.
        bytes_of([&self.term, &self.term, &self.out])
    }

    fn baseline(&self) -> Baseline {
        Baseline::named("adding in f32")
    }

    fn run_baseline(&mut self) -> f64 {
        self.out.view_mut().fill(0.0);
        (0..TERMS).for_each(|_| add_rows(self.isa, self.out.view_mut(), 1.0, self.term.view()));
        1.0
    }

    /// Each term moves by at most half a unit.
    fn accuracy(&mut self) -> Accuracy {
        let terms = TERMS as f64;
        let unit = terms * f64::from(LARGEST) / f64::from(1 << 30);
        let error = |row: usize, col: usize| {
            f64::from(self.out.row(row)[col]) - terms * f64::from(self.term.row(row)[col])
        };
        Accuracy::new(largest_error(self.out.rows(), self.out.cols(), error), terms * unit / 2.0)
    }
}
