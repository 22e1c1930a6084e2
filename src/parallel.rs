//! Splitting outputs among rayon's threads. Each value has one writer, so sums keep their order.

use std::{
    ops::Range,
    sync::{Mutex, PoisonError},
};

use frbm_kernels::{Isa, MatMut, MatRef, multiply_add};

/// An output that can be cut in two.
pub(crate) trait Split: Send + Sized {
    fn split(self, at: usize) -> (Self, Self);
}

impl Split for MatMut<'_> {
    fn split(self, at: usize) -> (Self, Self) {
        self.split_rows(at)
    }
}

/// A matrix that is cut between columns.
pub(crate) struct Columns<'a>(pub MatMut<'a>);

impl Split for Columns<'_> {
    fn split(self, at: usize) -> (Self, Self) {
        let (left, right) = self.0.split_cols(at);
        (Self(left), Self(right))
    }
}

/// An output with this many rows for each item.
pub(crate) struct Grouped<T>(pub T, pub usize);

impl<T: Split> Split for Grouped<T> {
    fn split(self, at: usize) -> (Self, Self) {
        let (first, second) = self.0.split(at * self.1);
        (Self(first, self.1), Self(second, self.1))
    }
}

impl<T: Send> Split for &mut [T] {
    fn split(self, at: usize) -> (Self, Self) {
        self.split_at_mut(at)
    }
}

macro_rules! split_each {
    ($($part:ident $type:ident),*) => {
        impl<$($type: Split),*> Split for ($($type,)*) {
            fn split(self, at: usize) -> (Self, Self) {
                let ($($part,)*) = self;
                $(let $part = $part.split(at);)*
                (($($part.0,)*), ($($part.1,)*))
            }
        }
    };
}
split_each!(a A, b B);
split_each!(a A, b B, c C);
split_each!(a A, b B, c C, d D);

/// Runs `work` on each block of `size` items of `0..len`, with that block's part of `outputs`.
pub(crate) fn for_blocks<T: Split>(
    len: usize,
    size: usize,
    outputs: T,
    work: impl Fn(Range<usize>, T) + Sync,
) {
    fn halve<T: Split>(
        range: Range<usize>,
        size: usize,
        outputs: T,
        work: &(impl Fn(Range<usize>, T) + Sync),
    ) {
        if range.len() <= size {
            return work(range, outputs);
        }
        let half = range.len().div_ceil(size) / 2 * size;
        let (middle, (first, second)) = (range.start + half, outputs.split(half));
        rayon::join(
            || halve(range.start..middle, size, first, work),
            || halve(middle..range.end, size, second, work),
        );
    }
    if len > 0 {
        halve(0..len, size, outputs, &work);
    }
}

/// The rows in a task: whole register tiles, about `most` of them, and fewer when threads would idle.
/// Only for work whose result does not depend on the blocks.
pub(crate) fn row_block(rows: usize, most: usize) -> usize {
    rows.div_ceil(2 * rayon::current_num_threads()).clamp(6, most).next_multiple_of(6)
}

/// `0..len` in ranges of `size`, the last one shorter.
pub(crate) fn blocks(len: usize, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// `out += leftᵀ · right`, in tiles of `out`.
pub(crate) fn add_outer_products(isa: Isa, left: MatRef<'_>, right: MatRef<'_>, out: MatMut<'_>) {
    const PANEL: usize = 64;
    let (rows, cols) = (out.rows(), out.cols());
    // Each cut between rows packs `right` once more, so rows are cut only to keep threads busy.
    let cuts = rayon::current_num_threads().div_ceil(cols.div_ceil(PANEL).max(1));
    let size = rows.div_ceil(cuts).clamp(24, 240).next_multiple_of(6);
    for_blocks(cols, PANEL, Columns(out), |cols, Columns(out)| {
        let right = right.slice_cols(cols);
        for_blocks(rows, size, out, |rows, out| multiply_add(isa, left.slice_cols(rows).t(), right, out));
    });
}

/// `out += scale · Σ rows`, in strips of `out`.
pub(crate) fn add_column_sums(isa: Isa, rows: MatRef<'_>, scale: f32, out: &mut [f32]) {
    // Strips of at least 32,768 values, which are worth a task.
    let strip = (32_768 / rows.rows().max(1)).max(32).next_multiple_of(16);
    for_blocks(out.len(), strip, out, |cols, out| {
        let rows = rows.slice_cols(cols);
        (0..rows.rows()).for_each(|row| frbm_kernels::add_scaled(isa, out, scale, rows.row(row)));
    });
}

/// A reusable buffer for each thread of the pool, so that it stays in that core's cache.
#[derive(Debug)]
pub(crate) struct Scratch<T>(Vec<CacheLine<Mutex<T>>>);

#[derive(Debug, Default)]
#[repr(align(128))]
struct CacheLine<T>(T);

impl<T: Default> Default for Scratch<T> {
    fn default() -> Self {
        Self((0..rayon::current_num_threads()).map(|_| CacheLine::default()).collect())
    }
}

impl<T> Scratch<T> {
    /// `work` must not call rayon: a task that it stole would wait for this same buffer.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let slot = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        work(&mut slot.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
