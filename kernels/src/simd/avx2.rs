//! AVX2 with FMA: 16 registers of 8 lanes.

use std::arch::x86_64::*;

use super::{ByteSimd, FloatVector, IntVector, Simd, intrinsics, operators};

/// Proof that the CPU has AVX2 and FMA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        let supported = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        supported.then_some(Self(()))
    }
}

/// Proof that the CPU has AVX-VNNI too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2Vnni(Avx2);

impl Avx2Vnni {
    pub(crate) fn detect(level: Avx2) -> Option<Self> {
        is_x86_feature_detected!("avxvnni").then_some(Self(level))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Floats(__m256);

#[derive(Clone, Copy)]
pub(crate) struct Ints(__m256i);

operators!(Floats: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
operators!(Ints: Add add _mm256_add_epi32, Sub sub _mm256_sub_epi32, Mul mul _mm256_mullo_epi32);
operators!(Ints: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256, BitXor bitxor _mm256_xor_si256);

/// A mask of the first `count` lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count.min(8) as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

impl Floats {
    intrinsics! {
        // A shuffle works within each 128 bits. This puts its four pairs of lanes back in order.
        fn swap_middle_pairs(self) -> Self =
            Self(_mm256_castpd_ps(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_castps_pd(self.0))));
        // Combines the eight lanes into four, two and one.
        fn fold(self, combine: impl Fn(Self, Self) -> Self) -> f32 = {
            let four = combine(self, Self(_mm256_permute2f128_ps::<1>(self.0, self.0)));
            let two = combine(four, Self(_mm256_permute_ps::<0b01_00_11_10>(four.0)));
            let one = combine(two, Self(_mm256_movehdup_ps(two.0)));
            _mm256_cvtss_f32(one.0)
        };
    }
}

impl Simd for Avx2 {
    type Floats = Floats;
    type Ints = Ints;

    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    intrinsics! {
        fn splat(self, value: f32) -> Floats = Floats(_mm256_set1_ps(value));
        fn splat_int(self, value: i32) -> Ints = Ints(_mm256_set1_epi32(value));
        fn load(self, values: &[f32]) -> Floats = Floats(_mm256_loadu_ps(values[..8].as_ptr()));
        fn load_short(self, values: &[f32], fill: f32) -> Floats = {
            let mask = first_lanes(values.len());
            let loaded = _mm256_maskload_ps(values.as_ptr(), mask);
            Floats(_mm256_blendv_ps(_mm256_set1_ps(fill), loaded, _mm256_castsi256_ps(mask)))
        };
    }
}

impl FloatVector<Avx2> for Floats {
    intrinsics! {
        fn store(self, out: &mut [f32]) = _mm256_storeu_ps(out[..8].as_mut_ptr(), self.0);
        fn store_short(self, out: &mut [f32]) =
            _mm256_maskstore_ps(out.as_mut_ptr(), first_lanes(out.len()), self.0);
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        // If either operand is NaN, these two instructions return the second.
        fn max(self, other: Self) -> Self = Self(_mm256_max_ps(other.0, self.0));
        fn min(self, other: Self) -> Self = Self(_mm256_min_ps(other.0, self.0));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(_mm256_blendv_ps(no.0, yes.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)));
        fn abs(self) -> Self = (self.to_bits() & Ints(_mm256_set1_epi32(i32::MAX))).reinterpret_as_floats();
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn reciprocal_estimate(self) -> Self = Self(_mm256_rcp_ps(self.0));
        fn deinterleave(self, next: Self) -> (Self, Self) = (
            Self(_mm256_shuffle_ps::<0b10_00_10_00>(self.0, next.0)).swap_middle_pairs(),
            Self(_mm256_shuffle_ps::<0b11_01_11_01>(self.0, next.0)).swap_middle_pairs(),
        );
        fn to_bits(self) -> Ints = Ints(_mm256_castps_si256(self.0));
        fn round(self) -> Ints = Ints(_mm256_cvtps_epi32(self.0));
    }

    #[inline(always)]
    fn reduce_add(self) -> f32 {
        self.fold(std::ops::Add::add)
    }

    #[inline(always)]
    fn reduce_max(self) -> f32 {
        self.fold(FloatVector::max)
    }
}

impl IntVector<Avx2> for Ints {
    intrinsics! {
        fn to_floats(self) -> Floats = Floats(_mm256_cvtepi32_ps(self.0));
        fn reinterpret_as_floats(self) -> Floats = Floats(_mm256_castsi256_ps(self.0));
        fn shift_left(self, bits: i32) -> Self = Self(_mm256_sll_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(_mm256_sra_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right_unsigned(self, bits: i32) -> Self = Self(_mm256_srl_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn signs(self) -> u32 = _mm256_movemask_ps(_mm256_castsi256_ps(self.0)) as u32;
        fn narrow(self, second: Self, third: Self, fourth: Self) -> Self = {
            let front = _mm256_packs_epi32(self.0, second.0);
            let back = _mm256_packs_epi32(third.0, fourth.0);
            let bytes = _mm256_packs_epi16(front, back);
            // Packing works within each 128 bits, which interleaves the four vectors.
            Self(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        };
        fn add_byte_products(self, unsigned: Self, signed: Self) -> Self =
            Self(_mm256_add_epi16(self.0, _mm256_maddubs_epi16(unsigned.0, signed.0)));
        fn add_halves_saturating(self, other: Self) -> Self = Self(_mm256_adds_epi16(self.0, other.0));
        fn add_halves(self) -> Self = Self(_mm256_madd_epi16(self.0, _mm256_set1_epi16(1)));
    }
}

impl ByteSimd<Avx2> for Avx2Vnni {
    const WRAPS: bool = false;

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    intrinsics! {
        fn add_products(self, sums: Ints, unsigned: Ints, signed: Ints) -> Ints =
            Ints(_mm256_dpbusd_avx_epi32(sums.0, unsigned.0, signed.0));
    }
}
