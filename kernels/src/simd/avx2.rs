//! AVX2 with FMA: 16 registers of 8 lanes.

use std::arch::x86_64::*;

use super::{ByteDot, IntVector, Vector, intrinsics, operators};

#[derive(Clone, Copy)]
pub(crate) struct Floats(__m256);

#[derive(Clone, Copy)]
pub(crate) struct Ints(__m256i);

operators!(Floats: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
operators!(Ints: Add add _mm256_add_epi32, Sub sub _mm256_sub_epi32, Mul mul _mm256_mullo_epi32);
operators!(Ints: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256, BitXor bitxor _mm256_xor_si256);

intrinsics! {
    fn first_lanes(count: usize) -> __m256i =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count.min(8) as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    fn swap_middle_pairs(v: __m256) -> __m256 =
        _mm256_castpd_ps(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_castps_pd(v)));
    fn fold(v: Floats, combine: impl Fn(Floats, Floats) -> Floats) -> f32 = {
        let v = combine(v, Floats(_mm256_permute2f128_ps::<1>(v.0, v.0)));
        let v = combine(v, Floats(_mm256_permute_ps::<0b01_00_11_10>(v.0)));
        _mm256_cvtss_f32(combine(v, Floats(_mm256_movehdup_ps(v.0))).0)
    };
}

impl Vector for Floats {
    type Ints = Ints;

    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm256_set1_ps(value));
        fn load(values: &[f32]) -> Self = Self(_mm256_loadu_ps(values[..8].as_ptr()));
        fn store(self, out: &mut [f32]) = _mm256_storeu_ps(out[..8].as_mut_ptr(), self.0);
        fn load_short(values: &[f32], fill: f32) -> Self = {
            let mask = first_lanes(values.len());
            let loaded = _mm256_maskload_ps(values.as_ptr(), mask);
            Self(_mm256_blendv_ps(_mm256_set1_ps(fill), loaded, _mm256_castsi256_ps(mask)))
        };
        fn store_short(self, out: &mut [f32]) = _mm256_maskstore_ps(out.as_mut_ptr(), first_lanes(out.len()), self.0);
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn max(self, other: Self) -> Self = Self(_mm256_max_ps(other.0, self.0));
        fn min(self, other: Self) -> Self = Self(_mm256_min_ps(other.0, self.0));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(_mm256_blendv_ps(no.0, yes.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn reciprocal_estimate(self) -> Self = Self(_mm256_rcp_ps(self.0));
        fn deinterleave(self, next: Self) -> (Self, Self) = (
            Self(swap_middle_pairs(_mm256_shuffle_ps::<0b10_00_10_00>(self.0, next.0))),
            Self(swap_middle_pairs(_mm256_shuffle_ps::<0b11_01_11_01>(self.0, next.0))),
        );
        fn to_bits(self) -> Ints = Ints(_mm256_castps_si256(self.0));
        fn from_bits(bits: Ints) -> Self = Self(_mm256_castsi256_ps(bits.0));
        fn round(self) -> Ints = Ints(_mm256_cvtps_epi32(self.0));
        fn from_ints(ints: Ints) -> Self = Self(_mm256_cvtepi32_ps(ints.0));
    }

    #[inline(always)]
    fn reduce_add(self) -> f32 {
        fold(self, std::ops::Add::add)
    }

    #[inline(always)]
    fn reduce_max(self) -> f32 {
        fold(self, Vector::max)
    }
}

impl IntVector for Ints {
    intrinsics! {
        fn splat(value: i32) -> Self = Self(_mm256_set1_epi32(value));
        fn shift_left(self, bits: i32) -> Self = Self(_mm256_sll_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(_mm256_sra_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right_unsigned(self, bits: i32) -> Self = Self(_mm256_srl_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn signs(self) -> u32 = _mm256_movemask_ps(_mm256_castsi256_ps(self.0)) as u32;
        fn narrow(four: [Self; 4]) -> Self = {
            let first = _mm256_packs_epi32(four[0].0, four[1].0);
            let second = _mm256_packs_epi32(four[2].0, four[3].0);
            let bytes = _mm256_packs_epi16(first, second);
            // Packing works within each 128 bits, which interleaves the four vectors.
            Self(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        };
        fn add_byte_products(self, unsigned: Self, signed: Self) -> Self =
            Self(_mm256_add_epi16(self.0, _mm256_maddubs_epi16(unsigned.0, signed.0)));
        fn add_halves_saturating(self, other: Self) -> Self = Self(_mm256_adds_epi16(self.0, other.0));
        fn add_halves(self) -> Self = Self(_mm256_madd_epi16(self.0, _mm256_set1_epi16(1)));
    }
}

impl ByteDot for Ints {
    intrinsics! {
        fn add_byte_dot(self, unsigned: Self, signed: Self) -> Self = Self(_mm256_dpbusd_avx_epi32(self.0, unsigned.0, signed.0));
    }
}
