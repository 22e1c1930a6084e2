//! Scales a vector so that its byte products cannot overflow, and rounds it.
//!
//! Without a dot-product instruction, a lane sums its products in two 16-bit halves: bytes 0 and 1 of
//! each quad go to one half, and bytes 2 and 3 to the other. The halves are widened after each
//! [`BLOCK`] of the shared dimension. They may wrap on the way, as long as the final sum fits.
//!
//! By Cauchy–Schwarz, that sum is at most the product of the norms of the two vectors' halves. So each
//! operand has a [`Budget`] for that norm, as well as for its largest value.

use crate::{
    element::Quad,
    simd::{FloatVector, IntVector, MAX_LANES, Simd},
    tile::for_vectors,
};

/// The values after which 16-bit sums are widened. A half then has 64 values, so the budgets' norms allow
/// a root mean square of 20 and of 25: about what 7 bits leave to normally distributed values anyway.
pub(crate) const BLOCK: usize = 128;
pub(crate) const BLOCK_QUADS: usize = BLOCK / 4;

/// Smaller values than this round to zero, so that no product of two scales is denormal.
const SMALLEST: f32 = 1e-12;

/// The range that a vector is scaled into.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// The largest magnitude of a byte, before the offset.
    largest: f32,
    /// The largest norm of the 64 bytes that a block sends to one half.
    half_norm: f32,
    /// Added to each byte.
    pub offset: i32,
}

/// x86 multiplies unsigned bytes by signed ones, so the left operand is moved to 1..=127. With seven
/// bits, a pair of products cannot saturate.
pub(crate) const LEFT: Budget = Budget { largest: 63.0, half_norm: 160.0, offset: 64 };
/// A left operand with no negative value needs no offset, and so has twice the steps.
pub(super) const UNSIGNED_LEFT: Budget = Budget { largest: 127.0, offset: 0, ..LEFT };
/// A right operand's bytes are signed. Its norm is all that [`LEFT`]'s leaves of 16 bits.
pub(crate) const RIGHT: Budget = Budget { largest: 127.0, half_norm: 204.0, offset: 0 };
const _: () = assert!(LEFT.half_norm * RIGHT.half_norm < i16::MAX as f32);

impl Budget {
    /// What to multiply vectors by, given each one's largest magnitude and the largest sum of squares in
    /// a half. NaN if that sum is not finite.
    ///
    /// 1. Find the *top*: the most that the largest value may become, within both limits of the budget.
    /// 2. Round that down to a whole number, so that a vector of zeros and ones loses nothing.
    /// 3. Divide it by the largest value.
    ///
    /// A half's norm is at most 8 times the largest value. So the top is at least 19 on the left and 24 on the
    /// right, and rounding moves a value by at most 1/38 or 1/48 of the largest.
    #[inline(always)]
    pub(super) fn multiplier<S: Simd>(self, simd: S, largest: S::Floats, squares: S::Floats) -> S::Floats {
        // Rounding moves each of a half's 64 values by up to a half, and so its norm by up to 4.
        let room = simd.splat(self.half_norm - 4.0);
        let largest = largest.max(simd.splat(SMALLEST));
        let norm = squares.sqrt().max(largest);
        let top = (room * largest / norm).min(simd.splat(self.largest + 0.5));
        // A little over a half, so that rounding to the nearest never goes up.
        let whole_top = (top - simd.splat(0.501)).round().to_floats();
        squares.if_less(simd.splat(f32::INFINITY), whole_top / largest, simd.splat(f32::NAN))
    }
}

/// The quads that [`round_row`] writes for `len` values: whole vectors at any level.
pub(crate) fn padded_quads(len: usize) -> usize {
    len.div_ceil(4).next_multiple_of(MAX_LANES)
}

/// A vector's largest magnitude, and the largest sum of squares in any of its halves.
#[inline(always)]
pub(crate) fn measure_row<S: Simd>(simd: S, values: &[f32]) -> (f32, f32) {
    /// One for the values that go to the low half of a lane.
    const LOW_HALF: [f32; MAX_LANES] = [1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0.];
    let mut largest = simd.zero();
    let mut most = 0.0f32;
    for block in values.chunks(BLOCK) {
        let mut squares = simd.zero();
        for_vectors!(simd, lanes in block.len() => {
            let x = simd.load_or(&block[lanes], 0.0);
            largest = largest.max(x.abs());
            squares = x.mul_add(x, squares)
        });
        let both = squares.reduce_add();
        let low = (squares * simd.load(&LOW_HALF)).reduce_add();
        let high = both - low;
        let larger = if low > high { low } else { high };
        // Written so that a NaN, which an overflow gives too, is kept.
        most = if larger < most || most.is_nan() { most } else { larger };
    }
    (largest.reduce_max(), most)
}

/// [`Budget::multiplier`] for one vector.
#[inline(always)]
pub(crate) fn row_multiplier<S: Simd>(simd: S, values: &[f32], budget: Budget) -> f32 {
    let (largest, squares) = measure_row(simd, values);
    budget.multiplier(simd, simd.splat(largest), simd.splat(squares)).to_array()[0]
}

/// Writes `values · multiplier` as bytes. `out` holds [`padded_quads`], and the padding stands for zeros.
#[inline(always)]
pub(crate) fn round_row<S: Simd>(simd: S, values: &[f32], multiplier: f32, budget: Budget, out: &mut [Quad]) {
    let multiplier = simd.splat(multiplier);
    let offset = simd.splat_int(budget.offset);
    // Four vectors of floats make one vector of bytes.
    let mut outs = out.chunks_exact_mut(S::LANES);
    let mut fours = values.chunks_exact(4 * S::LANES);
    for (four, out) in (&mut fours).zip(&mut outs) {
        let mut rounded = [offset; 4];
        for v in 0..4 {
            rounded[v] = (simd.load(&four[v * S::LANES..]) * multiplier).round() + offset;
        }
        rounded[0].narrow(rounded[1], rounded[2], rounded[3]).store_ints(out);
    }
    let rest = fours.remainder();
    if let Some(out) = outs.next().filter(|_| !rest.is_empty()) {
        let mut rounded = [offset; 4];
        for v in 0..4 {
            if v * S::LANES < rest.len() {
                rounded[v] = (simd.load_or(&rest[v * S::LANES..], 0.0) * multiplier).round() + offset;
            }
        }
        rounded[0].narrow(rounded[1], rounded[2], rounded[3]).store_ints(out);
    }
}
