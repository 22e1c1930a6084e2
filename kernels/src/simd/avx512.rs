//! AVX-512 (F and BW): 32 registers of 16 lanes.

use std::arch::x86_64::*;

use super::{ByteSimd, FloatVector, IntVector, Simd, intrinsics, operators};

/// Proof that the CPU has AVX-512 F and BW.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(crate) fn detect() -> Option<Self> {
        let supported = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
        supported.then_some(Self(()))
    }
}

/// Proof that the CPU has AVX-512 VNNI too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512Vnni(Avx512);

impl Avx512Vnni {
    pub(crate) fn detect(level: Avx512) -> Option<Self> {
        is_x86_feature_detected!("avx512vnni").then_some(Self(level))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Floats(__m512);

#[derive(Clone, Copy)]
pub(crate) struct Ints(__m512i);

operators!(Floats: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(Ints: Add add _mm512_add_epi32, Sub sub _mm512_sub_epi32, Mul mul _mm512_mullo_epi32);
operators!(Ints: BitAnd bitand _mm512_and_si512, BitOr bitor _mm512_or_si512, BitXor bitxor _mm512_xor_si512);

/// A mask of the first `count` lanes.
#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(16)) - 1) as __mmask16
}

impl Simd for Avx512 {
    type Floats = Floats;
    type Ints = Ints;

    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    intrinsics! {
        fn splat(self, value: f32) -> Floats = Floats(_mm512_set1_ps(value));
        fn splat_int(self, value: i32) -> Ints = Ints(_mm512_set1_epi32(value));
        fn load(self, values: &[f32]) -> Floats = Floats(_mm512_loadu_ps(values[..16].as_ptr()));
        fn load_short(self, values: &[f32], fill: f32) -> Floats =
            Floats(_mm512_mask_loadu_ps(_mm512_set1_ps(fill), first_lanes(values.len()), values.as_ptr()));
    }
}

impl FloatVector<Avx512> for Floats {
    intrinsics! {
        fn store(self, out: &mut [f32]) = _mm512_storeu_ps(out[..16].as_mut_ptr(), self.0);
        fn store_short(self, out: &mut [f32]) =
            _mm512_mask_storeu_ps(out.as_mut_ptr(), first_lanes(out.len()), self.0);
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        // If either operand is NaN, these two instructions return the second.
        fn max(self, other: Self) -> Self = Self(_mm512_max_ps(other.0, self.0));
        fn min(self, other: Self) -> Self = Self(_mm512_min_ps(other.0, self.0));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0), no.0, yes.0));
        fn abs(self) -> Self = (self.to_bits() & Ints(_mm512_set1_epi32(i32::MAX))).reinterpret_as_floats();
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn reciprocal_estimate(self) -> Self = Self(_mm512_rcp14_ps(self.0));
        fn deinterleave(self, next: Self) -> (Self, Self) = {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            let even_lanes = _mm512_permutex2var_ps(self.0, even, next.0);
            let odd_lanes = _mm512_permutex2var_ps(self.0, odd, next.0);
            (Self(even_lanes), Self(odd_lanes))
        };
        fn reduce_add(self) -> f32 = _mm512_reduce_add_ps(self.0);
        fn reduce_max(self) -> f32 = _mm512_reduce_max_ps(self.0);
        fn to_bits(self) -> Ints = Ints(_mm512_castps_si512(self.0));
        fn round(self) -> Ints = Ints(_mm512_cvtps_epi32(self.0));
    }
}

impl IntVector<Avx512> for Ints {
    intrinsics! {
        fn to_floats(self) -> Floats = Floats(_mm512_cvtepi32_ps(self.0));
        fn reinterpret_as_floats(self) -> Floats = Floats(_mm512_castsi512_ps(self.0));
        fn shift_left(self, bits: i32) -> Self = Self(_mm512_sll_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(_mm512_sra_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right_unsigned(self, bits: i32) -> Self = Self(_mm512_srl_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn signs(self) -> u32 = _mm512_cmplt_epi32_mask(self.0, _mm512_setzero_si512()).into();
        fn narrow(self, second: Self, third: Self, fourth: Self) -> Self = {
            let front = _mm512_packs_epi32(self.0, second.0);
            let back = _mm512_packs_epi32(third.0, fourth.0);
            let bytes = _mm512_packs_epi16(front, back);
            // Packing works within each 128 bits, which interleaves the four vectors.
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            Self(_mm512_permutexvar_epi32(order, bytes))
        };
        fn add_byte_products(self, unsigned: Self, signed: Self) -> Self =
            Self(_mm512_add_epi16(self.0, _mm512_maddubs_epi16(unsigned.0, signed.0)));
        fn add_halves_saturating(self, other: Self) -> Self = Self(_mm512_adds_epi16(self.0, other.0));
        fn add_halves(self) -> Self = Self(_mm512_madd_epi16(self.0, _mm512_set1_epi16(1)));
    }
}

impl ByteSimd<Avx512> for Avx512Vnni {
    const WRAPS: bool = false;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    intrinsics! {
        fn add_products(self, sums: Ints, unsigned: Ints, signed: Ints) -> Ints =
            Ints(_mm512_dpbusd_epi32(sums.0, unsigned.0, signed.0));
    }
}
