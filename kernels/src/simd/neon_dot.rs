//! AArch64's dot product of bytes, SDOT, for the portable level.

use std::arch::{aarch64::int32x4_t, asm, is_aarch64_feature_detected};

use bytemuck::cast;
use wide::i32x4;

use super::{ByteSimd, portable::Portable};

/// Proof that the CPU has SDOT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NeonDot(());

impl NeonDot {
    pub(crate) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

impl ByteSimd<Portable> for NeonDot {
    const WRAPS: bool = false;

    #[inline(always)]
    fn simd(self) -> Portable {
        Portable
    }

    #[inline(always)]
    fn add_products(self, sums: i32x4, unsigned: i32x4, signed: i32x4) -> i32x4 {
        // SAFETY: `self` exists, so the instruction has been detected.
        cast(unsafe { sdot(cast(sums), cast(unsigned), cast(signed)) })
    }
}

/// Stable Rust has no intrinsic for SDOT. It takes two signed operands, but bytes up to 127 are the same either way.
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
