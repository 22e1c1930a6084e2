//! Products of thousands of factors, kept in range by moving their exponents to an integer.

use crate::{
    math::{EXPONENT_BIAS, MANTISSA_BITS, ln_scaled},
    simd::{FloatVector, IntVector, Simd},
};

/// Adds the exponent field of `product` to `fields`, and returns its mantissa times `start`, a power
/// of two. This is exact, so how often it is done never changes a result.
#[inline(always)]
pub(super) fn move_exponent<S: Simd>(
    simd: S,
    product: S::Floats,
    fields: &mut S::Ints,
    start: S::Floats,
) -> S::Floats {
    let bits = product.to_bits();
    *fields = *fields + bits.shift_right(MANTISSA_BITS);
    let fraction = bits & simd.splat_int((1 << MANTISSA_BITS) - 1);
    (fraction | start.to_bits()).reinterpret_as_floats()
}

/// A product for each lane: `mantissa` · 2^`exponent`.
#[derive(Clone, Copy)]
pub(crate) struct LaneProducts<S: Simd> {
    simd: S,
    /// Between one and two.
    mantissa: S::Floats,
    exponent: S::Ints,
}

impl<S: Simd> LaneProducts<S> {
    #[inline(always)]
    pub(crate) fn one(simd: S) -> Self {
        Self { simd, mantissa: simd.splat(1.0), exponent: simd.splat_int(0) }
    }

    /// Multiplies by a positive, normal factor under 2¹²⁶.
    #[inline(always)]
    pub(crate) fn multiply(&mut self, factor: S::Floats) {
        let simd = self.simd;
        self.mantissa = move_exponent(simd, self.mantissa * factor, &mut self.exponent, simd.splat(1.0));
        self.exponent = self.exponent - simd.splat_int(EXPONENT_BIAS);
    }

    /// The log of each lane.
    #[inline(always)]
    pub(crate) fn ln(self) -> S::Floats {
        ln_scaled(self.simd, self.mantissa, self.exponent)
    }

    /// ln(lane / `divisor`).
    #[inline(always)]
    pub(super) fn ln_over(self, divisor: Product) -> S::Floats {
        divisor.ln_of_ratio(self.simd, self.mantissa, self.exponent)
    }

    /// The product of the lanes.
    #[inline(always)]
    pub(super) fn reduce(self) -> Product {
        let ln_mantissa = ln_scaled(self.simd, self.mantissa, self.simd.splat_int(0)).reduce_add();
        Product { exponent: self.exponent.to_floats().reduce_add() as i32, ln_mantissa }
    }
}

/// 2^`exponent` · exp(`ln_mantissa`).
#[derive(Clone, Copy, Debug)]
pub(super) struct Product {
    pub(super) exponent: i32,
    pub(super) ln_mantissa: f32,
}

impl Product {
    /// ln(`value` · 2^`exponent` / `self`). The exponents, which are large and alike, cancel as integers.
    #[inline(always)]
    pub(super) fn ln_of_ratio<S: Simd>(self, simd: S, value: S::Floats, exponent: S::Ints) -> S::Floats {
        ln_scaled(simd, value, exponent - simd.splat_int(self.exponent)) - simd.splat(self.ln_mantissa)
    }
}
