//! The inner loop of every matrix product, written once for any kind of number.
//!
//! An [`Element`] says what a 32-bit lane holds and how lanes are multiplied and summed: one float, or four bytes
//! that follow each other in the shared dimension.

use bytemuck::{Pod, Zeroable};

use crate::simd::{ByteSimd, FloatVector, Simd};

/// The arithmetic of a product's register tile at level `S`.
pub(crate) trait Element<S: Simd>: Copy {
    /// What a lane holds in memory.
    type Lane: Copy + 'static;
    type Register: Copy;

    fn splat(self, lane: Self::Lane) -> Self::Register;
    /// Reads the first `LANES` lanes.
    fn load(self, lanes: &[Self::Lane]) -> Self::Register;
    fn multiply_add(self, left: Self::Register, right: Self::Register, sum: Self::Register)
    -> Self::Register;
}

/// Adds `depth` outer products to a tile: `sums[r][v] += left(k, r) · right[k][v]` for each k in turn.
///
/// Each step loads `VECTORS` vectors and broadcasts `ROWS` values, and takes `ROWS · VECTORS` multiply-adds from
/// them. `left` must not touch a vector, since a closure is compiled without the level's instructions.
#[inline(always)]
pub(crate) fn accumulate<'a, S: Simd, E: Element<S>, const ROWS: usize, const VECTORS: usize>(
    element: E,
    sums: &mut [[E::Register; VECTORS]; ROWS],
    depth: usize,
    left: impl Fn(usize, usize) -> E::Lane,
    right: impl Iterator<Item = &'a [E::Lane]>,
) {
    for (k, lanes) in (0..depth).zip(right) {
        let lanes = &lanes[..VECTORS * S::LANES];
        let mut right = [element.load(lanes); VECTORS];
        for v in 1..VECTORS {
            right[v] = element.load(&lanes[v * S::LANES..]);
        }
        for r in 0..ROWS {
            let left = element.splat(left(k, r));
            for v in 0..VECTORS {
                sums[r][v] = element.multiply_add(left, right[v], sums[r][v]);
            }
        }
    }
}

/// One `f32` a lane.
#[derive(Clone, Copy)]
pub(crate) struct Float<S>(pub S);

impl<S: Simd> Element<S> for Float<S> {
    type Lane = f32;
    type Register = S::Floats;

    #[inline(always)]
    fn splat(self, lane: f32) -> S::Floats {
        self.0.splat(lane)
    }

    #[inline(always)]
    fn load(self, lanes: &[f32]) -> S::Floats {
        self.0.load(lanes)
    }

    #[inline(always)]
    fn multiply_add(self, left: S::Floats, right: S::Floats, sum: S::Floats) -> S::Floats {
        left.mul_add(right, sum)
    }
}

/// The four bytes of a lane.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(4))]
pub(crate) struct Quad(pub [i8; 4]);

/// A [`Quad`] a lane, multiplied as `B` does. The left operand's bytes lie between 0 and 127.
#[derive(Clone, Copy)]
pub(crate) struct Bytes<B>(pub B);

impl<S: Simd, B: ByteSimd<S>> Element<S> for Bytes<B> {
    type Lane = Quad;
    type Register = S::Ints;

    #[inline(always)]
    fn splat(self, lane: Quad) -> S::Ints {
        self.0.simd().splat_int(bytemuck::must_cast(lane))
    }

    #[inline(always)]
    fn load(self, lanes: &[Quad]) -> S::Ints {
        self.0.simd().load_ints(lanes)
    }

    #[inline(always)]
    fn multiply_add(self, left: S::Ints, right: S::Ints, sum: S::Ints) -> S::Ints {
        self.0.add_products(sum, left, right)
    }
}
