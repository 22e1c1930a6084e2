//! Matrix products in either precision, so that the passes through a model are written once for both.

use std::cell::RefCell;

use frbm_kernels::{
    ByteColumns, ByteRows, Isa, MatMut, MatRef, Matrix, Operand, Packed, PackedBytes, multiply, multiply_add,
    multiply_add_bytes, multiply_bytes,
};

use super::copy_matrix;

/// The numbers in which products are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    Float,
    /// About four times as fast, and 2% off: enough for an estimate of a gradient, but not for a score.
    Byte,
}

/// The rows that are rounded at a time, so that their bytes stay in L1.
const ROUNDED_ROWS: usize = 96;

thread_local! {
    /// Scratch for operands that are rounded for just one product, so that no product allocates.
static ROUNDED_LEFT: RefCell<ByteRows> = RefCell::default();
static ROUNDED_RIGHT: RefCell<PackedBytes> = RefCell::default();
}

/// Packs part of a matrix, on any thread.
pub(crate) type PackingJob<'a> = Box<dyn FnOnce() + Send + 'a>;

/// A weight matrix, ready to be multiplied many times.
#[derive(Debug)]
pub(crate) enum PackedMatrix {
    Floats(Packed),
    Bytes(PackedBytes),
}

impl PackedMatrix {
    pub(super) fn new(precision: Precision) -> Self {
        match precision {
            Precision::Float => Self::Floats(Packed::default()),
            Precision::Byte => Self::Bytes(PackedBytes::default()),
        }
    }

    /// Adds the jobs that pack `source`.
    pub(super) fn add_jobs<'a>(&'a mut self, isa: Isa, source: Operand<'a>, jobs: &mut Vec<PackingJob<'a>>) {
        match self {
            Self::Floats(packed) => {
                jobs.extend(packed.jobs(isa, source).map(|job| Box::new(job) as PackingJob<'a>))
            }
            Self::Bytes(packed) => {
                jobs.extend(packed.jobs(isa, source).map(|job| Box::new(job) as PackingJob<'a>))
            }
        }
    }

    /// `out = left · self`.
    pub(crate) fn multiply(&self, isa: Isa, left: MatRef<'_>, out: MatMut<'_>) {
        match self {
            Self::Floats(right) => multiply(isa, left, right, out),
            Self::Bytes(right) => {
                for_rounded_rows(isa, left, out, |left, out| multiply_bytes(isa, left, right, out))
            }
        }
    }

    /// `out += left · self`.
    pub(crate) fn multiply_add(&self, isa: Isa, left: MatRef<'_>, out: MatMut<'_>) {
        match self {
            Self::Floats(right) => multiply_add(isa, left, right, out),
            Self::Bytes(right) => {
                for_rounded_rows(isa, left, out, |left, out| multiply_add_bytes(isa, left, right, out));
            }
        }
    }
}

/// Rounds `left` to bytes a block of rows at a time, and gives `work` each block with the same rows of `out`.
fn for_rounded_rows(isa: Isa, left: MatRef<'_>, mut out: MatMut<'_>, work: impl Fn(&ByteRows, MatMut<'_>)) {
    ROUNDED_LEFT.with_borrow_mut(|rounded| {
        for rows in crate::parallel::blocks(left.rows(), ROUNDED_ROWS) {
            rounded.set(isa, left.slice_rows(rows.clone()));
            work(rounded, out.reborrow().slice_rows(rows));
        }
    });
}

/// The left operand of a forward product, kept because the gradient of that product's weights needs it.
#[derive(Debug)]
pub(crate) enum KeptRows {
    Floats(Matrix),
    Bytes(ByteColumns),
}

impl KeptRows {
    pub(crate) fn new(precision: Precision) -> Self {
        match precision {
            Precision::Float => Self::Floats(Matrix::default()),
            Precision::Byte => Self::Bytes(ByteColumns::default()),
        }
    }

    pub(crate) fn set(&mut self, isa: Isa, rows: MatRef<'_>) {
        match self {
            Self::Floats(kept) => copy_matrix(rows, kept),
            Self::Bytes(kept) => kept.set(isa, rows),
        }
    }

    /// `out = selfᵀ · right`: the sum of each row's outer product with the same row of `right`.
    pub(crate) fn outer_products(&self, isa: Isa, right: MatRef<'_>, out: MatMut<'_>) {
        match self {
            Self::Floats(kept) => multiply(isa, kept.view().t(), right, out),
            Self::Bytes(kept) => ROUNDED_RIGHT.with_borrow_mut(|rounded| {
                rounded.set(isa, right);
                multiply_bytes(isa, kept, rounded, out);
            }),
        }
    }
}
