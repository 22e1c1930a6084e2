//! AVX-512 (F and BW): 32 registers of 16 lanes.

use std::arch::x86_64::*;

use super::{ByteDot, IntVector, Vector, intrinsics, operators};

#[derive(Clone, Copy)]
pub(crate) struct Floats(__m512);

#[derive(Clone, Copy)]
pub(crate) struct Ints(__m512i);

operators!(Floats: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(Ints: Add add _mm512_add_epi32, Sub sub _mm512_sub_epi32, Mul mul _mm512_mullo_epi32);
operators!(Ints: BitAnd bitand _mm512_and_si512, BitOr bitor _mm512_or_si512, BitXor bitxor _mm512_xor_si512);

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(16)) - 1) as __mmask16
}

impl Vector for Floats {
    type Ints = Ints;

    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm512_set1_ps(value));
        fn load(values: &[f32]) -> Self = Self(_mm512_loadu_ps(values[..16].as_ptr()));
        fn store(self, out: &mut [f32]) = _mm512_storeu_ps(out[..16].as_mut_ptr(), self.0);
        fn load_short(values: &[f32], fill: f32) -> Self =
            Self(_mm512_mask_loadu_ps(_mm512_set1_ps(fill), first_lanes(values.len()), values.as_ptr()));
        fn store_short(self, out: &mut [f32]) =
            _mm512_mask_storeu_ps(out.as_mut_ptr(), first_lanes(out.len()), self.0);
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn max(self, other: Self) -> Self = Self(_mm512_max_ps(other.0, self.0));
        fn min(self, other: Self) -> Self = Self(_mm512_min_ps(other.0, self.0));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0), no.0, yes.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn reciprocal_estimate(self) -> Self = Self(_mm512_rcp14_ps(self.0));
        fn deinterleave(self, next: Self) -> (Self, Self) = {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            (Self(_mm512_permutex2var_ps(self.0, even, next.0)), Self(_mm512_permutex2var_ps(self.0, odd, next.0)))
        };
        fn reduce_add(self) -> f32 = _mm512_reduce_add_ps(self.0);
        fn reduce_max(self) -> f32 = _mm512_reduce_max_ps(self.0);
        fn to_bits(self) -> Ints = Ints(_mm512_castps_si512(self.0));
        fn from_bits(bits: Ints) -> Self = Self(_mm512_castsi512_ps(bits.0));
        fn round(self) -> Ints = Ints(_mm512_cvtps_epi32(self.0));
        fn from_ints(ints: Ints) -> Self = Self(_mm512_cvtepi32_ps(ints.0));
    }
}

impl IntVector for Ints {
    intrinsics! {
        fn splat(value: i32) -> Self = Self(_mm512_set1_epi32(value));
        fn shift_left(self, bits: i32) -> Self = Self(_mm512_sll_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(_mm512_sra_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right_unsigned(self, bits: i32) -> Self = Self(_mm512_srl_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn signs(self) -> u32 = _mm512_cmplt_epi32_mask(self.0, _mm512_setzero_si512()).into();
        fn narrow(four: [Self; 4]) -> Self = {
            let first = _mm512_packs_epi32(four[0].0, four[1].0);
            let second = _mm512_packs_epi32(four[2].0, four[3].0);
            let bytes = _mm512_packs_epi16(first, second);
            // Packing works within each 128 bits, which interleaves the four vectors.
            Self(_mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes))
        };
        fn add_byte_products(self, unsigned: Self, signed: Self) -> Self =
            Self(_mm512_add_epi16(self.0, _mm512_maddubs_epi16(unsigned.0, signed.0)));
        fn add_halves_saturating(self, other: Self) -> Self = Self(_mm512_adds_epi16(self.0, other.0));
        fn add_halves(self) -> Self = Self(_mm512_madd_epi16(self.0, _mm512_set1_epi16(1)));
    }
}

impl ByteDot for Ints {
    intrinsics! {
        fn add_byte_dot(self, unsigned: Self, signed: Self) -> Self = Self(_mm512_dpbusd_epi32(self.0, unsigned.0, signed.0));
    }
}
