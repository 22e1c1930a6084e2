//! The kernels on arrays. `frbm.kernels` has made each C-contiguous, and checked that the shapes agree.

use frbm::{
    Isa,
    kernels::{self, ContextFactors, MatMut, MatRef, Packed, WordFactors},
};
use numpy::{
    PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::{exceptions::PyIndexError, prelude::*};
use rayon::prelude::*;

use crate::{
    convert::Named,
    pool::{Pool, Threads},
};

/// Costs are in multiply-adds, roughly. Below this one, releasing the GIL costs more than it frees.
const WORTH_DETACHING: usize = 1 << 18;
/// Below this one, waking a pool costs more than it saves.
const WORTH_SPLITTING: usize = 1 << 23;
/// The cost of an exp, or of packing a value.
const ELEMENT_COST: usize = 16;
/// The rows in a task: whole register tiles.
const ROWS: usize = 48;
/// The values in a block of words, which stays in L2 while the contexts pass over it.
const BLOCK_VALUES: usize = 1 << 17;

/// Where a call's tasks run. Off a pool, rayon must not be called, as it would start the global one.
#[derive(Clone, Copy)]
enum Tasks {
    Here,
    OnPool,
}

impl Tasks {
    fn map<T: Send, R: Send>(self, items: impl Iterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        match self {
            Self::Here => items.map(work).collect(),
            Self::OnPool => items.collect::<Vec<_>>().into_par_iter().map(&work).collect(),
        }
    }
}

/// Does `work` in the cheapest place for its `cost`.
fn run(py: Python<'_>, threads: Threads, cost: usize, work: impl FnOnce(Tasks) + Send) -> PyResult<()> {
    if cost < WORTH_DETACHING {
        work(Tasks::Here);
    } else if cost < WORTH_SPLITTING || threads == Threads(1) {
        py.detach(|| work(Tasks::Here));
    } else {
        let pool = Pool::take(py, threads)?;
        py.detach(|| pool.rayon.install(|| work(Tasks::OnPool)));
        pool.give_back(py);
    }
    Ok(())
}

fn view<'a>(array: &'a PyReadonlyArray2<'_, f32>) -> PyResult<MatRef<'a>> {
    Ok(MatRef::new(array.as_slice()?, array.shape()[0], array.shape()[1]))
}

fn view_mut<'a>(array: &'a mut PyReadwriteArray2<'_, f32>) -> PyResult<MatMut<'a>> {
    let rows = array.shape()[0];
    let cols = array.shape()[1];
    Ok(MatMut::new(array.as_slice_mut()?, rows, cols))
}

fn row_blocks(matrix: MatRef<'_>, size: usize) -> impl Iterator<Item = MatRef<'_>> {
    (0..matrix.rows()).step_by(size).map(move |at| matrix.slice_rows(at..matrix.rows().min(at + size)))
}

/// Cuts `out` into parts of the given sizes, with `MatMut::split_rows` or `MatMut::split_cols`.
fn parts<'a>(
    out: MatMut<'a>,
    sizes: impl Iterator<Item = usize>,
    split: fn(MatMut<'a>, usize) -> (MatMut<'a>, MatMut<'a>),
) -> impl Iterator<Item = MatMut<'a>> {
    sizes.scan(Some(out), move |rest, size| {
        let (part, after) = split(rest.take()?, size);
        *rest = Some(after);
        Some(part)
    })
}

#[pyfunction]
pub fn project(
    py: Python<'_>,
    embeddings: PyReadonlyArray2<'_, f32>,
    weights: PyReadonlyArray2<'_, f32>,
    ids: Option<PyReadonlyArray1<'_, i64>>,
    mut out: PyReadwriteArray2<'_, f32>,
    threads: Threads,
    isa: Named<Isa>,
) -> PyResult<()> {
    let Named(isa) = isa;
    let table = view(&embeddings)?;
    let weights = view(&weights)?;
    let out = view_mut(&mut out)?;
    let checked = |&id: &i64| {
        let outside = || PyIndexError::new_err(format!("id {id} is out of range for {} rows", table.rows()));
        u32::try_from(id).ok().filter(|&id| (id as usize) < table.rows()).ok_or_else(outside)
    };
    let ids: Option<Vec<u32>> = ids.map(|ids| ids.as_slice()?.iter().map(checked).collect()).transpose()?;
    let rows = ids.as_ref().map_or(table, |ids| table.gather(ids));
    let cost = (rows.rows() + ELEMENT_COST).saturating_mul(weights.rows() * weights.cols());
    run(py, threads, cost, |tasks| {
        if rows.rows() <= ROWS {
            // One task uses each weight once, so packing them all first would only add a pass.
            return kernels::multiply(isa, rows, weights, out);
        }
        let weights = Packed::new(isa, weights);
        let blocks = || row_blocks(rows, 2 * ROWS);
        let outs = parts(out, blocks().map(MatRef::rows), MatMut::split_rows);
        tasks.map(blocks().zip(outs), |(rows, out)| kernels::project(rows, &weights, out));
    })
}

#[pyfunction]
pub fn hidden_product(
    py: Python<'_>,
    drives: PyReadonlyArray2<'_, f32>,
    inputs: PyReadonlyArray2<'_, f32>,
    terms: PyReadonlyArray1<'_, f32>,
    mut out: PyReadwriteArray2<'_, f32>,
    threads: Threads,
    isa: Named<Isa>,
) -> PyResult<()> {
    let Named(isa) = isa;
    let drives = view(&drives)?;
    let inputs = view(&inputs)?;
    let terms = terms.as_slice()?;
    let out = view_mut(&mut out)?;
    let hidden = inputs.cols().max(1);
    let cost = (drives.rows() + ELEMENT_COST).saturating_mul((inputs.rows() + ELEMENT_COST) * 2 * hidden);
    run(py, threads, cost, |tasks| {
        let contexts = tasks.map(row_blocks(drives, ROWS), |drives| ContextFactors::new(isa, drives));
        // A block is whole register tiles of words, and small enough to leave several for the cores to share.
        let block_words = (BLOCK_VALUES / hidden / 64).clamp(1, 4) * 64;
        let blocks = row_blocks(inputs, block_words).zip(terms.chunks(block_words));
        // Each block of words fills a strip of columns, a block of contexts at a time.
        let strips = parts(out, terms.chunks(block_words).map(<[f32]>::len), MatMut::split_cols);
        tasks.map(blocks.zip(strips), |((inputs, terms), strip)| {
            let words = WordFactors::new(isa, inputs, terms);
            let outs = parts(strip, contexts.iter().map(ContextFactors::contexts), MatMut::split_rows);
            tasks.map(contexts.iter().zip(outs), |(block, out)| kernels::hidden_product(block, &words, out));
        });
    })
}

#[pyfunction]
pub fn log_sum_exp(
    py: Python<'_>,
    scores: PyReadonlyArray2<'_, f32>,
    mut out: PyReadwriteArray1<'_, f32>,
    threads: Threads,
    isa: Named<Isa>,
) -> PyResult<()> {
    let scores = view(&scores)?;
    let out = out.as_slice_mut()?;
    let block_rows = (BLOCK_VALUES / scores.cols().max(1)).max(1);
    let cost = scores.rows() * (scores.cols() + ELEMENT_COST) * ELEMENT_COST;
    run(py, threads, cost, |tasks| {
        tasks.map(row_blocks(scores, block_rows).zip(out.chunks_mut(block_rows)), |(scores, out)| {
            for (row, out) in out.iter_mut().enumerate() {
                *out = kernels::log_sum_exp(isa.0, scores.row(row));
            }
        });
    })
}
