//! The portable level, on `wide`: SSE2's 16 registers or NEON's 32, of 4 lanes.

use std::{array::from_fn, ops};

use bytemuck::{cast, cast_slice, pod_read_unaligned};
#[cfg(not(feature = "portable-16-lanes"))]
use wide::{f32x4 as Lanes, i16x8 as Halves, i32x4 as Ints, u32x4 as Unsigned};
#[cfg(feature = "portable-16-lanes")]
use wide::{f32x16 as Lanes, i16x32 as Halves, i32x16 as Ints, u32x16 as Unsigned};

use super::{IntVector, Vector};

const LANES: usize = size_of::<Lanes>() / size_of::<f32>();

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

impl Vector for Floats {
    type Ints = Ints;

    const LANES: usize = LANES;
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") || LANES == 16 { 32 } else { 16 };
    // SSE2 overwrites an operand and has no FMA, so its tile needs more temporaries.
    const TILE_ROWS: usize = if Self::REGISTERS >= 32 { 6 } else { 4 };

    inlined! {
        fn splat(value: f32) -> Self = Self(Lanes::splat(value));
        fn load(values: &[f32]) -> Self = Self(pod_read_unaligned(cast_slice(&values[..LANES])));
        fn store(self, out: &mut [f32]) = out[..LANES].copy_from_slice(self.0.as_array());
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(self.0.mul_add(factor.0, addend.0));
        fn max(self, other: Self) -> Self = self.if_less(other, other, self);
        fn min(self, other: Self) -> Self = other.if_less(self, other, self);
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self = Self(self.0.simd_lt(other.0).select(yes.0, no.0));
        fn sqrt(self) -> Self = Self(self.0.sqrt());
        // `wide` leaves the precision of its own estimate unspecified.
        fn reciprocal_estimate(self) -> Self = Self(Lanes::ONE / self.0);
        fn deinterleave(self, next: Self) -> (Self, Self) = {
            let both: [f32; 2 * LANES] = cast([self.0, next.0]);
            (Self(Lanes::from_array(from_fn(|i| both[2 * i]))), Self(Lanes::from_array(from_fn(|i| both[2 * i + 1]))))
        };
        fn reduce_add(self) -> f32 = self.0.as_array().iter().sum();
        fn reduce_max(self) -> f32 = self.0.fast_reduce_max();
        fn to_bits(self) -> Ints = cast(self.0);
        fn from_bits(bits: Ints) -> Self = Self(cast(bits));
        fn round(self) -> Ints = self.0.fast_round_int();
        fn from_ints(ints: Ints) -> Self = Self(ints.round_float());
    }
}

impl IntVector for Ints {
    inlined! {
        fn splat(value: i32) -> Self = Ints::splat(value);
        fn shift_left(self, bits: i32) -> Self = self << bits;
        fn shift_right(self, bits: i32) -> Self = self >> bits;
        fn shift_right_unsigned(self, bits: i32) -> Self = cast(cast::<_, Unsigned>(self) >> bits);
        fn signs(self) -> u32 = self.to_bitmask();
        fn narrow(four: [Self; 4]) -> Self = {
            let sixteens: [[wide::i32x8; 2]; LANES / 4] = cast(four);
            let halves = sixteens.map(|eights| eights.map(wide::i16x8::from_i32x8_saturate));
            cast(halves.map(|halves| wide::i8x16::from_i16x16_saturate(cast(halves))))
        };
        fn add_byte_products(self, unsigned: Self, signed: Self) -> Self = {
            let [sums, unsigned, signed]: [Halves; 3] = cast([self, unsigned, signed]);
            let low = (unsigned & Halves::splat(0xff)) * ((signed << 8) >> 8);
            cast(sums + low + (unsigned >> 8) * (signed >> 8))
        };
        fn add_halves_saturating(self, other: Self) -> Self = cast(cast::<_, Halves>(self).saturating_add(cast(other)));
        fn add_halves(self) -> Self = ((self << 16) >> 16) + (self >> 16);
    }
}

#[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
impl super::ByteDot for Ints {
    #[inline(always)]
    fn add_byte_dot(self, unsigned: Self, signed: Self) -> Self {
        use std::arch::{aarch64::int32x4_t, asm};

        /// Stable Rust has no intrinsic for SDOT. Bytes up to 127 are the same signed or unsigned.
        #[inline]
        #[target_feature(enable = "neon,dotprod")]
        fn sdot(mut sums: int32x4_t, left: int32x4_t, right: int32x4_t) -> int32x4_t {
            // SAFETY: the instruction touches only its three registers.
            unsafe {
                asm!(
                    "sdot {sums:v}.4s, {left:v}.16b, {right:v}.16b",
                    sums = inout(vreg) sums,
                    left = in(vreg) left,
                    right = in(vreg) right,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
        // SAFETY: only `dispatch_bytes!` leads here, once it has detected the instruction.
        cast(unsafe { sdot(cast(self), cast(unsigned), cast(signed)) })
    }
}
