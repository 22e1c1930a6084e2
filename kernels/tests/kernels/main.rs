//! Every kernel against its `f64` definition, at every instruction level of this machine.

mod bytes;
mod draw;
mod hidden;
mod log_sum_exp;
mod math;
mod multiply;
mod rows;
mod sparse;
mod sums;
mod tabulated;
mod views;

use frbm_kernels::{MatMut, MatRef, Rng};
use itertools::iproduct;
use rand_xoshiro::{Xoshiro256PlusPlus, rand_core::SeedableRng};

/// Seeded test data.
struct Random(Xoshiro256PlusPlus);

impl Random {
    fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Uniform in [0, 1).
    fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / 2f64.powi(53)
    }

    fn below(&mut self, end: usize) -> usize {
        (self.unit() * end as f64) as usize
    }

    /// Uniform within ±`size`.
    fn values(&mut self, len: usize, size: f32) -> Vec<f32> {
        (0..len).map(|_| size * (2.0 * self.unit() as f32 - 1.0)).collect()
    }

    fn matrix(&mut self, rows: usize, cols: usize, size: f32) -> Unaligned {
        let offset = self.below(16);
        Unaligned { data: self.values(offset + rows * cols, size), offset, rows, cols }
    }
}

/// A matrix that starts anywhere in a cache line.
#[derive(Clone)]
struct Unaligned {
    data: Vec<f32>,
    offset: usize,
    rows: usize,
    cols: usize,
}

impl Unaligned {
    fn view(&self) -> MatRef<'_> {
        MatRef::new(&self.data[self.offset..], self.rows, self.cols)
    }

    fn view_mut(&mut self) -> MatMut<'_> {
        MatMut::new(&mut self.data[self.offset..], self.rows, self.cols)
    }

    fn at(&self, row: usize, col: usize) -> f64 {
        self.view().row(row)[col].into()
    }

    /// Filled with NaN, to show any value that a kernel fails to write.
    fn poisoned(mut self) -> Self {
        self.view_mut().fill(f32::NAN);
        self
    }
}

/// Every size to 67, and those around each block edge.
fn sizes() -> impl Iterator<Item = usize> + Clone {
    (0..=67).chain([128, 240, 256, 512].into_iter().flat_map(|edge| edge - 1..=edge + 1))
}

/// Each of [`sizes`] in each of three dimensions, with the other two small and random.
fn shapes(random: &mut Random) -> Vec<[usize; 3]> {
    let mut shapes = Vec::new();
    for (size, dimension) in iproduct!(sizes(), 0..3) {
        let mut shape = [(); 3].map(|()| 1 + random.below(70));
        shape[dimension] = size;
        shapes.push(shape);
    }
    shapes
}

#[track_caller]
fn assert_close(actual: impl Into<f64>, expected: f64, tolerance: f64, case: impl std::fmt::Debug) {
    let actual = actual.into();
    assert!(
        (actual - expected).abs() <= tolerance,
        "{case:?}: {actual} is not within {tolerance} of {expected}"
    );
}
