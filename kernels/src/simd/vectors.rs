//! What a kernel can do with a vector. Every method takes one, so none can make a level's first vector.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

use bytemuck::Pod;

use super::{MAX_LANES, Simd};

/// A register of `f32` lanes at level `S`.
pub(crate) trait FloatVector<S: Simd>:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// Writes the first `LANES` values.
    fn store(self, out: &mut [f32]);
    /// `self · factor + addend`, fused where the level can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `if self < other { other } else { self }`: a NaN in `self` stays, and one in `other` is ignored.
    fn max(self, other: Self) -> Self;
    /// `if other < self { other } else { self }`, which treats a NaN as `max` does.
    fn min(self, other: Self) -> Self;
    /// `if self < other { yes } else { no }`.
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    /// `1 / self`, within 3.7e-4 of it relatively.
    fn reciprocal_estimate(self) -> Self;
    /// The even and the odd lanes of `self` followed by `next`.
    fn deinterleave(self, next: Self) -> (Self, Self);
    fn reduce_add(self) -> f32;
    /// The largest lane. No lane may be NaN.
    fn reduce_max(self) -> f32;
    fn to_bits(self) -> S::Ints;
    /// The nearest integers, which must fit.
    fn round(self) -> S::Ints;

    /// Writes fewer than `LANES` values.
    #[inline(always)]
    fn store_short(self, out: &mut [f32]) {
        let lanes = self.to_array();
        for lane in 0..S::LANES {
            if let Some(value) = out.get_mut(lane) {
                *value = lanes[lane];
            }
        }
    }

    /// Writes as many lanes as fit.
    #[inline(always)]
    fn store_some(self, out: &mut [f32]) {
        if out.len() >= S::LANES { self.store(out) } else { self.store_short(out) }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_array(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        self.store(&mut lanes);
        lanes
    }
}

/// A register of wrapping `i32` lanes at level `S`.
pub(crate) trait IntVector<S: Simd>:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    /// The floats that are nearest in value.
    fn to_floats(self) -> S::Floats;
    /// The floats that have these bits.
    fn reinterpret_as_floats(self) -> S::Floats;
    fn shift_left(self, bits: i32) -> Self;
    /// Shifts in copies of the sign.
    fn shift_right(self, bits: i32) -> Self;
    /// Shifts in zeros.
    fn shift_right_unsigned(self, bits: i32) -> Self;
    /// Bit i is set if lane i is negative.
    fn signs(self) -> u32;
    /// Four vectors of values that fit a signed byte, as one vector of those bytes in the same order.
    fn narrow(self, second: Self, third: Self, fourth: Self) -> Self;
    /// To each 16-bit half of a lane, adds the two products of that half's bytes in `unsigned` (at most 127) and
    /// `signed`. The sums wrap.
    fn add_byte_products(self, unsigned: Self, signed: Self) -> Self;
    /// The sum of each lane's two signed 16-bit halves.
    fn add_halves(self) -> Self;
    /// Adds each signed 16-bit half to the same half of `other`, and stops at the ends of the range.
    fn add_halves_saturating(self, other: Self) -> Self;

    /// Writes the first `LANES` integers, or groups of four bytes.
    #[inline(always)]
    fn store_ints<T: Pod>(self, out: &mut [T]) {
        self.reinterpret_as_floats().store(bytemuck::must_cast_slice_mut(out));
    }
}
