//! The inner loop of every matrix product, written once for any kind of number.
//!
//! An [`Element`] says what a 32-bit lane holds and how lanes are multiplied and summed: one float, or
//! four bytes that follow each other in the shared dimension.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::simd::{ByteDot, IntVector, Vector};

/// The arithmetic of a product's register tile.
pub(crate) trait Element {
    type Vector: Vector;
    /// What a lane holds in memory.
    type Lane: Copy + 'static;
    type Register: Copy;

    fn splat(lane: Self::Lane) -> Self::Register;
    /// Reads the first `LANES` lanes.
    fn load(lanes: &[Self::Lane]) -> Self::Register;
    fn multiply_add(left: Self::Register, right: Self::Register, sum: Self::Register) -> Self::Register;
}

/// Adds `depth` outer products to a tile: `sums[r][v] += left(k, r) · right[k][v]` for each k in turn.
///
/// `left` must not touch a vector, since a closure is compiled without the level's instructions.
#[inline(always)]
pub(crate) fn accumulate<'a, E: Element, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[E::Register; VECTORS]; ROWS],
    depth: usize,
    left: impl Fn(usize, usize) -> E::Lane,
    right: impl Iterator<Item = &'a [E::Lane]>,
) {
    for (k, lanes) in (0..depth).zip(right) {
        let lanes = &lanes[..VECTORS * E::Vector::LANES];
        let mut right = [E::load(lanes); VECTORS];
        for v in 1..VECTORS {
            right[v] = E::load(&lanes[v * E::Vector::LANES..]);
        }
        for r in 0..ROWS {
            let left = E::splat(left(k, r));
            for v in 0..VECTORS {
                sums[r][v] = E::multiply_add(left, right[v], sums[r][v]);
            }
        }
    }
}

/// One `f32` a lane.
pub(crate) struct Float<V>(PhantomData<V>);

impl<V: Vector> Element for Float<V> {
    type Vector = V;
    type Lane = f32;
    type Register = V;

    #[inline(always)]
    fn splat(lane: f32) -> V {
        V::splat(lane)
    }

    #[inline(always)]
    fn load(lanes: &[f32]) -> V {
        V::load(lanes)
    }

    #[inline(always)]
    fn multiply_add(left: V, right: V, sum: V) -> V {
        left.mul_add(right, sum)
    }
}

/// The four bytes of a lane.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(4))]
pub(crate) struct Quad(pub [i8; 4]);

/// A way to multiply [`Quad`]s. The left one's bytes lie between 0 and 127.
pub(crate) trait ByteElement {
    type Vector: Vector;
    /// Whether a lane sums in two 16-bit halves, which wrap. Otherwise it is one 32-bit sum.
    const WRAPS: bool;

    fn add_products(left: Ints<Self>, right: Ints<Self>, sum: Ints<Self>) -> Ints<Self>;
}

/// The register of a [`ByteElement`].
pub(crate) type Ints<B> = <<B as ByteElement>::Vector as Vector>::Ints;

/// Four bytes a lane, multiplied as `B` does.
pub(crate) struct Bytes<B>(PhantomData<B>);

impl<B: ByteElement> Element for Bytes<B> {
    type Vector = B::Vector;
    type Lane = Quad;
    type Register = Ints<B>;

    #[inline(always)]
    fn splat(lane: Quad) -> Ints<B> {
        IntVector::splat(bytemuck::must_cast(lane))
    }

    #[inline(always)]
    fn load(lanes: &[Quad]) -> Ints<B> {
        B::Vector::load_ints(lanes)
    }

    #[inline(always)]
    fn multiply_add(left: Ints<B>, right: Ints<B>, sum: Ints<B>) -> Ints<B> {
        B::add_products(left, right, sum)
    }
}

/// What every CPU can do: each half of a lane sums two of its four products.
pub(crate) struct BytePairs<V>(PhantomData<V>);

impl<V: Vector> ByteElement for BytePairs<V> {
    type Vector = V;
    const WRAPS: bool = true;

    #[inline(always)]
    fn add_products(left: V::Ints, right: V::Ints, sum: V::Ints) -> V::Ints {
        sum.add_byte_products(left, right)
    }
}

/// VNNI or SDOT: one instruction sums all four.
#[cfg_attr(feature = "portable-16-lanes", allow(dead_code))]
pub(crate) struct ByteQuads<V>(PhantomData<V>);

impl<V: Vector<Ints: ByteDot>> ByteElement for ByteQuads<V> {
    type Vector = V;
    const WRAPS: bool = false;

    #[inline(always)]
    fn add_products(left: V::Ints, right: V::Ints, sum: V::Ints) -> V::Ints {
        sum.add_byte_dot(left, right)
    }
}
