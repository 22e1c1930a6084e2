//! Covers a panel's rows with register tiles whose shape is known at compile time.

use std::ops::Range;

use crate::simd::Vector;

/// The rows of the tallest register tile. Work that is split at multiples of this many rows wastes none.
pub const TILE_ROWS: usize = 6;

/// Work on one panel that keeps `ROWS` × `VECTORS` accumulators in registers.
pub(crate) trait Tile<V: Vector> {
    fn run<const ROWS: usize, const VECTORS: usize>(&mut self, first_row: usize);
}

/// Runs `tile` over `rows` rows of a panel that is `cols` wide. Edges get smaller tiles, not padding.
#[inline(always)]
pub(crate) fn cover<V: Vector>(tile: &mut impl Tile<V>, rows: usize, cols: usize) {
    match cols.div_ceil(V::LANES) {
        0 => {}
        1 => cover_rows::<V, 1>(tile, rows),
        2 => cover_rows::<V, 2>(tile, rows),
        3 if const { V::TILE_VECTORS >= 3 } => cover_rows::<V, 3>(tile, rows),
        4 if const { V::TILE_VECTORS >= 4 } => cover_rows::<V, 4>(tile, rows),
        _ => unreachable!("wider than a panel"),
    }
}

#[inline(always)]
pub(crate) fn cover_rows<V: Vector, const VECTORS: usize>(tile: &mut impl Tile<V>, rows: usize) {
    let mut row = 0;
    while row < rows {
        row += match rows - row {
            6.. if const { V::TILE_ROWS >= 6 } => run::<V, 6, VECTORS>(tile, row),
            4.. => run::<V, 4, VECTORS>(tile, row),
            2.. => run::<V, 2, VECTORS>(tile, row),
            _ => run::<V, 1, VECTORS>(tile, row),
        };
    }
}

#[inline(always)]
fn run<V: Vector, const ROWS: usize, const VECTORS: usize>(tile: &mut impl Tile<V>, row: usize) -> usize {
    tile.run::<ROWS, VECTORS>(row);
    ROWS
}

/// `0..len` in ranges of `size`, the last one shorter. `size` must not be zero.
#[inline(always)]
pub fn blocks(len: usize, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// The first `N` vectors of `values`.
#[inline(always)]
pub(crate) fn load_vectors<V: Vector, const N: usize>(values: &[f32]) -> [V; N] {
    let values = &values[..N * V::LANES];
    let mut vectors = [V::zero(); N];
    for v in 0..N {
        vectors[v] = V::load(&values[v * V::LANES..]);
    }
    vectors
}

/// A tile's row, of which only the last vector may be short.
#[inline(always)]
pub(crate) fn load_row<V: Vector, const N: usize>(row: &[f32]) -> [V; N] {
    let (whole, last) = row.split_at((N - 1) * V::LANES);
    let mut vectors = [V::load_or(last, 0.0); N];
    for v in 0..N - 1 {
        vectors[v] = V::load(&whole[v * V::LANES..]);
    }
    vectors
}

/// The inverse of [`load_row`].
#[inline(always)]
pub(crate) fn store_row<V: Vector, const N: usize>(vectors: [V; N], row: &mut [f32]) {
    let (whole, last) = row.split_at_mut((N - 1) * V::LANES);
    for v in 0..N - 1 {
        vectors[v].store(&mut whole[v * V::LANES..]);
    }
    vectors[N - 1].store_some(last);
}

/// Evaluates `$body` for each vector of `0..$len`, with `$lanes` as its range. The body is compiled
/// twice, so that the whole vectors pay nothing for the short last one.
macro_rules! for_vectors {
    ($V:ty, $lanes:ident in $len:expr => $body:expr) => {{
        let len: usize = $len;
        let mut at = 0;
        while len - at >= <$V>::LANES {
            let $lanes = at..at + <$V>::LANES;
            $body;
            at += <$V>::LANES;
        }
        if at < len {
            let $lanes = at..len;
            $body;
        }
    }};
}
pub(crate) use for_vectors;
