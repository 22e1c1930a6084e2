//! The vector layer that every kernel is written over, with only what the kernels need.
//!
//! The compiler checks that a level's instructions run only on a CPU that has them:
//!
//! 1. Each level has a *token*: a value of no size, whose field is private to the level's file. The first one
//!    can only come from `detect`, which asks the CPU.
//! 2. A level's vectors have private fields too. The first one can only come from a method of the token
//!    ([`Simd`]).
//! 3. So a token or a vector in hand proves that the CPU has the instructions, and their methods are safe.
//!
//! A byte dot product is a further feature, with a token of its own ([`ByteSimd`]). `guarantee.rs` shows the
//! compiler refusing each way round the tokens.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(all(doctest, target_arch = "x86_64"))]
mod guarantee;
#[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
pub(crate) mod neon_dot;
pub(crate) mod portable;
mod vectors;

use bytemuck::Pod;
pub(crate) use vectors::{FloatVector, IntVector};

/// The lanes of the widest level: one cache line.
pub(crate) const MAX_LANES: usize = 16;
/// The rows of the tallest register tile. Work that is split at multiples of this many rows runs on full tiles.
pub const TILE_ROWS: usize = 6;
/// The columns of the widest packed panel. Work that is split at multiples of this many columns runs on full
/// panels at every level.
pub const PANEL_COLS: usize = 4 * MAX_LANES;

/// The token of an instruction level, which makes that level's vectors.
pub(crate) trait Simd: Copy {
    type Floats: FloatVector<Self>;
    type Ints: IntVector<Self>;

    const LANES: usize;
    /// How many vector registers there are.
    const REGISTERS: usize;
    /// A register tile is `TILE_ROWS` rows of `TILE_VECTORS` vectors: 24 of 32 registers, or 12 of 16. That leaves
    /// room for one row of the right operand, a broadcast and a temporary.
    const TILE_ROWS: usize = TILE_ROWS;
    const TILE_VECTORS: usize = if Self::REGISTERS >= 32 { 4 } else { 2 };
    /// The columns of a packed panel, which is one tile wide.
    const PANEL: usize = Self::TILE_VECTORS * Self::LANES;

    fn splat(self, value: f32) -> Self::Floats;
    fn splat_int(self, value: i32) -> Self::Ints;
    /// Reads the first `LANES` values.
    fn load(self, values: &[f32]) -> Self::Floats;

    /// Reads fewer than `LANES` values, and sets the other lanes to `fill`.
    #[inline(always)]
    fn load_short(self, values: &[f32], fill: f32) -> Self::Floats {
        let mut lanes = [fill; MAX_LANES];
        for lane in 0..Self::LANES {
            lanes[lane] = values.get(lane).copied().unwrap_or(fill);
        }
        self.load(&lanes)
    }

    /// Reads up to `LANES` values, and sets the other lanes to `fill`.
    #[inline(always)]
    fn load_or(self, values: &[f32], fill: f32) -> Self::Floats {
        if values.len() >= Self::LANES { self.load(values) } else { self.load_short(values, fill) }
    }

    /// Reads the first `LANES` integers, or groups of four bytes.
    #[inline(always)]
    fn load_ints<T: Pod>(self, lanes: &[T]) -> Self::Ints {
        self.load(bytemuck::must_cast_slice(lanes)).to_bits()
    }

    #[inline(always)]
    fn zero(self) -> Self::Floats {
        self.splat(0.0)
    }

    /// Lanes whose two 16-bit halves are the low 16 bits of `low` and of `high`.
    #[inline(always)]
    fn join_halves(self, low: Self::Ints, high: Self::Ints) -> Self::Ints {
        (low & self.splat_int(0xffff)) | high.shift_left(16)
    }

    /// `LANES`, for code that has the token but no name for its type.
    #[inline(always)]
    fn lanes(self) -> usize {
        Self::LANES
    }
}

/// The token of a way to multiply bytes at level `S`.
pub(crate) trait ByteSimd<S: Simd>: Copy {
    /// Whether a lane sums in two 16-bit halves, which wrap. Otherwise it is one 32-bit sum.
    const WRAPS: bool;

    fn simd(self) -> S;
    /// To each lane of `sums`, adds the four products of its bytes in `unsigned` (at most 127) and `signed`.
    fn add_products(self, sums: S::Ints, unsigned: S::Ints, signed: S::Ints) -> S::Ints;
}

/// What every CPU can do: each half of a lane sums two of its four products.
#[derive(Clone, Copy)]
pub(crate) struct BytePairs<S>(pub S);

impl<S: Simd> ByteSimd<S> for BytePairs<S> {
    const WRAPS: bool = true;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add_products(self, sums: S::Ints, unsigned: S::Ints, signed: S::Ints) -> S::Ints {
        sums.add_byte_products(unsigned, signed)
    }
}

/// Defines methods that are each one expression of x86 intrinsics. Each must take `self`, a token or a vector.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($(fn $name:ident($proof:ident $(, $parameter:ident: $type:ty)*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($proof $(, $parameter: $type)*) $(-> $output)? {
            // SAFETY: `self` exists, so its level has been detected. A pointer comes from a slice that is cut,
            // or masked, to the lanes that the instruction touches.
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
