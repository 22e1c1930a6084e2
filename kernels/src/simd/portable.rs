//! The portable level, on `wide`: SSE2's 16 registers or NEON's 32, of 4 lanes.

use std::{array::from_fn, ops};

use bytemuck::{cast, cast_slice, pod_read_unaligned};
#[cfg(not(feature = "portable-16-lanes"))]
use wide::{f32x4 as Lanes, i16x8 as Halves, i32x4 as Ints, u32x4 as Unsigned};
#[cfg(feature = "portable-16-lanes")]
use wide::{f32x16 as Lanes, i16x32 as Halves, i32x16 as Ints, u32x16 as Unsigned};

use super::{FloatVector, IntVector, Simd, TILE_ROWS};

const LANES: usize = size_of::<Lanes>() / size_of::<f32>();

/// Every CPU has this level, so anyone may make its token.
#[derive(Clone, Copy)]
pub(crate) struct Portable;

/// A wrapper, so that `wide`'s methods of the same names do not shadow the trait's.
#[derive(Clone, Copy)]
pub(crate) struct Floats(Lanes);

/// Defines methods that are each one expression.
macro_rules! inlined {
    ($(fn $name:ident($($parameters:tt)*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) $(-> $output)? {
            $body
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl ops::$trait for Floats {
            type Output = Self;
            inlined! { fn $method(self, other: Self) -> Self = Self(self.0.$method(other.0)); }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Simd for Portable {
    type Floats = Floats;
    type Ints = Ints;

    const LANES: usize = LANES;
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") || LANES == 16 { 32 } else { 16 };
    // SSE2 overwrites an operand and has no FMA, so its tile needs more temporaries.
    const TILE_ROWS: usize = if Self::REGISTERS >= 32 { TILE_ROWS } else { 4 };

    inlined! {
        fn splat(self, value: f32) -> Floats = Floats(Lanes::splat(value));
        fn splat_int(self, value: i32) -> Ints = Ints::splat(value);
        fn load(self, values: &[f32]) -> Floats = Floats(pod_read_unaligned(cast_slice(&values[..LANES])));
    }
}

impl FloatVector<Portable> for Floats {
    inlined! {
        fn store(self, out: &mut [f32]) = out[..LANES].copy_from_slice(self.0.as_array());
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(self.0.mul_add(factor.0, addend.0));
        fn max(self, other: Self) -> Self = self.if_less(other, other, self);
        fn min(self, other: Self) -> Self = other.if_less(self, other, self);
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(self.0.simd_lt(other.0).select(yes.0, no.0));
        fn abs(self) -> Self = (self.to_bits() & Ints::splat(i32::MAX)).reinterpret_as_floats();
        fn sqrt(self) -> Self = Self(self.0.sqrt());
        // `wide` leaves the precision of its own estimate unspecified.
        fn reciprocal_estimate(self) -> Self = Self(Lanes::ONE / self.0);
        fn deinterleave(self, next: Self) -> (Self, Self) = {
            let both: [f32; 2 * LANES] = cast([self.0, next.0]);
            let even = Lanes::from_array(from_fn(|i| both[2 * i]));
            let odd = Lanes::from_array(from_fn(|i| both[2 * i + 1]));
            (Self(even), Self(odd))
        };
        fn reduce_add(self) -> f32 = self.0.as_array().iter().sum();
        fn reduce_max(self) -> f32 = self.0.fast_reduce_max();
        fn to_bits(self) -> Ints = cast(self.0);
        fn round(self) -> Ints = self.0.fast_round_int();
    }
}

impl IntVector<Portable> for Ints {
    inlined! {
        fn to_floats(self) -> Floats = Floats(self.round_float());
        fn reinterpret_as_floats(self) -> Floats = Floats(cast(self));
        fn shift_left(self, bits: i32) -> Self = self << bits;
        fn shift_right(self, bits: i32) -> Self = self >> bits;
        fn shift_right_unsigned(self, bits: i32) -> Self = cast(cast::<_, Unsigned>(self) >> bits);
        fn signs(self) -> u32 = self.to_bitmask();
        fn narrow(self, second: Self, third: Self, fourth: Self) -> Self = {
            let sixteens: [[wide::i32x8; 2]; LANES / 4] = cast([self, second, third, fourth]);
            let halves = sixteens.map(|eights| eights.map(wide::i16x8::from_i32x8_saturate));
            cast(halves.map(|halves| wide::i8x16::from_i16x16_saturate(cast(halves))))
        };
        fn add_byte_products(self, unsigned: Self, signed: Self) -> Self = {
            let [sums, unsigned, signed]: [Halves; 3] = cast([self, unsigned, signed]);
            let of_low_bytes = (unsigned & Halves::splat(0xff)) * ((signed << 8) >> 8);
            let of_high_bytes = (unsigned >> 8) * (signed >> 8);
            cast(sums + of_low_bytes + of_high_bytes)
        };
        fn add_halves_saturating(self, other: Self) -> Self =
            cast(cast::<_, Halves>(self).saturating_add(cast(other)));
        fn add_halves(self) -> Self = ((self << 16) >> 16) + (self >> 16);
    }
}
