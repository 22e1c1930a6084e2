//! Covers a panel's rows with register tiles whose shape is known at compile time.
//!
//! A tile's loops have constant bounds, so they unroll and its arrays live in registers. One loop that does not
//! unroll is enough to put a whole array on the stack.

use std::ops::Range;

use crate::simd::{FloatVector, Simd, TILE_ROWS};

/// Work on one panel that keeps `ROWS` × `VECTORS` accumulators in registers.
pub(crate) trait Tile<S: Simd> {
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first_row: usize);
}

/// Runs `tile` over `rows` rows of a panel that is `cols` wide. Edges get smaller tiles, not padding.
#[inline(always)]
pub(crate) fn cover<S: Simd>(simd: S, tile: &mut impl Tile<S>, rows: usize, cols: usize) {
    // The `const` guards keep a level from compiling tiles that it never runs.
    match cols.div_ceil(S::LANES) {
        0 => {}
        1 => cover_rows::<S, 1>(simd, tile, rows),
        2 => cover_rows::<S, 2>(simd, tile, rows),
        3 if const { S::TILE_VECTORS >= 3 } => cover_rows::<S, 3>(simd, tile, rows),
        4 if const { S::TILE_VECTORS >= 4 } => cover_rows::<S, 4>(simd, tile, rows),
        _ => unreachable!("wider than a panel"),
    }
}

/// [`cover`] for a known width: always the tallest tile that still fits.
#[inline(always)]
pub(crate) fn cover_rows<S: Simd, const VECTORS: usize>(simd: S, tile: &mut impl Tile<S>, rows: usize) {
    let mut row = 0;
    while row < rows {
        row += match rows - row {
            TILE_ROWS.. if const { S::TILE_ROWS == TILE_ROWS } => {
                run::<S, TILE_ROWS, VECTORS>(simd, tile, row)
            }
            4.. => run::<S, 4, VECTORS>(simd, tile, row),
            2.. => run::<S, 2, VECTORS>(simd, tile, row),
            _ => run::<S, 1, VECTORS>(simd, tile, row),
        };
    }
}

/// Runs one tile, and returns the rows that it covered.
#[inline(always)]
fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    tile: &mut impl Tile<S>,
    row: usize,
) -> usize {
    tile.run::<ROWS, VECTORS>(simd, row);
    ROWS
}

/// `0..len` in ranges of `size`, the last one shorter. `size` must not be zero.
///
/// ```
/// assert!(frbm_kernels::blocks(5, 2).eq([0..2, 2..4, 4..5]));
/// ```
#[inline(always)]
pub fn blocks(len: usize, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// The first `N` vectors of `values`.
#[inline(always)]
pub(crate) fn load_vectors<S: Simd, const N: usize>(simd: S, values: &[f32]) -> [S::Floats; N] {
    let values = &values[..N * S::LANES];
    let mut vectors = [simd.zero(); N];
    for v in 0..N {
        vectors[v] = simd.load(&values[v * S::LANES..]);
    }
    vectors
}

/// A tile's row, of which only the last vector may be short. Its missing lanes are zero.
#[inline(always)]
pub(crate) fn load_row<S: Simd, const N: usize>(simd: S, row: &[f32]) -> [S::Floats; N] {
    let (whole, last) = row.split_at((N - 1) * S::LANES);
    let mut vectors = [simd.load_or(last, 0.0); N];
    for v in 0..N - 1 {
        vectors[v] = simd.load(&whole[v * S::LANES..]);
    }
    vectors
}

/// The inverse of [`load_row`].
#[inline(always)]
pub(crate) fn store_row<S: Simd, const N: usize>(_: S, vectors: [S::Floats; N], row: &mut [f32]) {
    let (whole, last) = row.split_at_mut((N - 1) * S::LANES);
    for v in 0..N - 1 {
        vectors[v].store(&mut whole[v * S::LANES..]);
    }
    vectors[N - 1].store_some(last);
}

/// Evaluates `$body` for each vector of `0..$len`, with `$lanes` as its range. The body is compiled twice, so that
/// the whole vectors pay nothing for the short last one.
macro_rules! for_vectors {
    ($simd:ident, $lanes:ident in $len:expr => $body:expr) => {{
        let len: usize = $len;
        let mut at = 0;
        while len - at >= $simd.lanes() {
            let $lanes = at..at + $simd.lanes();
            $body;
            at += $simd.lanes();
        }
        if at < len {
            let $lanes = at..len;
            $body;
        }
    }};
}
pub(crate) use for_vectors;
