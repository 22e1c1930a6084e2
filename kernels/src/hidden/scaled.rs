//! Products of thousands of factors, kept in range by moving their exponents to an integer.

use crate::{
    math::{EXPONENT_BIAS, MANTISSA_BITS, ln_scaled},
    simd::{IntVector, Vector},
};

/// Adds the exponent field of `product` to `fields`, and returns its mantissa times `start`, a power
/// of two. This is exact, so how often it is done never changes a result.
#[inline(always)]
pub(super) fn move_exponent<V: Vector>(product: V, fields: &mut V::Ints, start: V) -> V {
    let bits = product.to_bits();
    *fields = *fields + bits.shift_right(MANTISSA_BITS);
    V::from_bits(bits & V::Ints::splat((1 << MANTISSA_BITS) - 1) | start.to_bits())
}

/// A product for each lane.
#[derive(Clone, Copy)]
pub(crate) struct LaneProducts<V: Vector> {
    mantissa: V,
    exponent: V::Ints,
}

impl<V: Vector> LaneProducts<V> {
    #[inline(always)]
    pub(crate) fn one() -> Self {
        Self { mantissa: V::splat(1.0), exponent: V::Ints::splat(0) }
    }

    /// Multiplies by a positive, normal factor under 2¹²⁶.
    #[inline(always)]
    pub(crate) fn multiply(&mut self, factor: V) {
        self.mantissa = move_exponent(self.mantissa * factor, &mut self.exponent, V::splat(1.0));
        self.exponent = self.exponent - V::Ints::splat(EXPONENT_BIAS);
    }

    /// The log of each lane.
    #[inline(always)]
    pub(crate) fn ln(self) -> V {
        ln_scaled(self.mantissa, self.exponent)
    }

    /// ln(lane / `divisor`).
    #[inline(always)]
    pub(super) fn ln_over(self, divisor: Product) -> V {
        divisor.ln_of_ratio(self.mantissa, self.exponent)
    }

    /// The product of the lanes.
    #[inline(always)]
    pub(super) fn reduce(self) -> Product {
        let ln_mantissa = ln_scaled(self.mantissa, V::Ints::splat(0)).reduce_add();
        Product { exponent: V::from_ints(self.exponent).reduce_add() as i32, ln_mantissa }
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
    pub(super) fn ln_of_ratio<V: Vector>(self, value: V, exponent: V::Ints) -> V {
        ln_scaled(value, exponent - V::Ints::splat(self.exponent)) - V::splat(self.ln_mantissa)
    }
}
