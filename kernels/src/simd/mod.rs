//! The vector traits that every kernel is written over, with only what the kernels need.
//!
//! Kernels name a vector type only through [`dispatch!`](crate::isa::dispatch), which has checked the
//! CPU. That is what makes the x86 types' methods safe, and why none of this is public.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
pub(crate) mod portable;

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

use bytemuck::Pod;

/// The lanes of the widest level: one cache line.
pub(crate) const MAX_LANES: usize = 16;

/// A register of `f32` lanes.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    type Ints: IntVector;

    const LANES: usize;
    /// The vector registers that a tile may fill.
    const REGISTERS: usize;
    /// A register tile is `TILE_ROWS` rows of `TILE_VECTORS` vectors. It leaves room for one row of
    /// the right operand, a broadcast and a temporary.
    const TILE_ROWS: usize = 6;
    const TILE_VECTORS: usize = if Self::REGISTERS >= 32 { 4 } else { 2 };
    /// The columns of a packed panel.
    const PANEL: usize = Self::TILE_VECTORS * Self::LANES;

    fn splat(value: f32) -> Self;
    /// Reads the first `LANES` values.
    fn load(values: &[f32]) -> Self;
    /// Writes the first `LANES` values.
    fn store(self, out: &mut [f32]);
    /// `self · factor + addend`, fused where the level can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `if self < other { other } else { self }`: a NaN in `self` stays and one in `other` is ignored.
    fn max(self, other: Self) -> Self;
    /// `if other < self { other } else { self }`.
    fn min(self, other: Self) -> Self;
    /// `if self < other { yes } else { no }`.
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `1 / self`, within 3.7e-4 of it relatively.
    fn reciprocal_estimate(self) -> Self;
    /// The even and the odd lanes of `self` followed by `next`.
    fn deinterleave(self, next: Self) -> (Self, Self);
    fn reduce_add(self) -> f32;
    /// The largest lane. No lane may be NaN.
    fn reduce_max(self) -> f32;
    fn to_bits(self) -> Self::Ints;
    fn from_bits(bits: Self::Ints) -> Self;
    /// The nearest integers, which must fit.
    fn round(self) -> Self::Ints;
    fn from_ints(ints: Self::Ints) -> Self;

    /// Reads fewer than `LANES` values.
    #[inline(always)]
    fn load_short(values: &[f32], fill: f32) -> Self {
        let mut lanes = [fill; MAX_LANES];
        for lane in 0..Self::LANES {
            lanes[lane] = values.get(lane).copied().unwrap_or(fill);
        }
        Self::load(&lanes)
    }

    /// Writes fewer than `LANES` values.
    #[inline(always)]
    fn store_short(self, out: &mut [f32]) {
        let lanes = self.to_array();
        for lane in 0..Self::LANES {
            if let Some(value) = out.get_mut(lane) {
                *value = lanes[lane];
            }
        }
    }

    /// Reads up to `LANES` values, and sets the other lanes to `fill`.
    #[inline(always)]
    fn load_or(values: &[f32], fill: f32) -> Self {
        if values.len() >= Self::LANES { Self::load(values) } else { Self::load_short(values, fill) }
    }

    /// Writes as many lanes as fit.
    #[inline(always)]
    fn store_some(self, out: &mut [f32]) {
        if out.len() >= Self::LANES { self.store(out) } else { self.store_short(out) }
    }

    /// Reads the first `LANES` integers, or groups of four bytes.
    #[inline(always)]
    fn load_ints<T: Pod>(lanes: &[T]) -> Self::Ints {
        Self::load(bytemuck::must_cast_slice(lanes)).to_bits()
    }

    /// Writes the first `LANES` integers, or groups of four bytes.
    #[inline(always)]
    fn store_ints<T: Pod>(ints: Self::Ints, out: &mut [T]) {
        Self::from_bits(ints).store(bytemuck::must_cast_slice_mut(out));
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_array(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        self.store(&mut lanes);
        lanes
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::from_bits(self.to_bits() & Self::Ints::splat(i32::MAX))
    }

    #[inline(always)]
    fn neg(self) -> Self {
        Self::zero() - self
    }

    /// Zero in the lanes whose magnitude is under `limit`, which keeps denormals out of later arithmetic.
    #[inline(always)]
    fn flush_below(self, limit: f32) -> Self {
        self.abs().if_less(Self::splat(limit), Self::zero(), self)
    }
}

/// A register of wrapping `i32` lanes.
pub(crate) trait IntVector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    fn splat(value: i32) -> Self;
    fn shift_left(self, bits: i32) -> Self;
    /// Shifts in copies of the sign.
    fn shift_right(self, bits: i32) -> Self;
    /// Shifts in zeros.
    fn shift_right_unsigned(self, bits: i32) -> Self;
    /// Bit i is set if lane i is negative.
    fn signs(self) -> u32;
    /// Four vectors of values that fit a signed byte, as one vector of those bytes in the same order.
    fn narrow(four: [Self; 4]) -> Self;
    /// To each 16-bit half of a lane, adds the two products of that half's bytes in `unsigned` (at most
    /// 127) and `signed`. The sums wrap.
    fn add_byte_products(self, unsigned: Self, signed: Self) -> Self;
    /// The sum of each lane's two signed 16-bit halves.
    fn add_halves(self) -> Self;
    /// Adds each signed 16-bit half to the same half of `other`, and stops at the ends of the range.
    fn add_halves_saturating(self, other: Self) -> Self;
}

/// A level's dot product of bytes. Only some of its CPUs have one, so only
/// [`dispatch_bytes!`](crate::isa::dispatch_bytes) may lead here.
pub(crate) trait ByteDot {
    /// To each lane, adds the four products of its bytes in `unsigned` (at most 127) and `signed`.
    fn add_byte_dot(self, unsigned: Self, signed: Self) -> Self;
}

/// Defines methods that are each one expression of x86 intrinsics.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: this type is only named inside its level's arm of `dispatch!`, so the CPU has the
            // instructions. A pointer comes from a slice cut, or masked, to the lanes that it touches.
            unsafe { $body }
        }
    )*};
}

/// Implements binary operators, each by one x86 intrinsic.
#[cfg(target_arch = "x86_64")]
macro_rules! operators {
    ($type:ty: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$trait for $type {
            type Output = Self;
            intrinsics! { fn $method(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
use {intrinsics, operators};
