//! The compiler's side of the tokens' guarantee.
//!
//! Each test compiles this very module tree into a crate of its own, so its code has exactly the rights that a
//! kernel has. The first must compile, which shows that the others fail only because of their own line.

macro_rules! doctest {
    ($name:ident, $fence:literal, $code:literal) => {
        #[doc = concat!("```", $fence)]
        #[doc = "#[path = \"mod.rs\"] mod simd;"]
        #[doc = "use simd::{avx2::*, avx512::{self, Avx512, Avx512Vnni}, portable::Portable, *};"]
        #[doc = concat!("fn main() { ", $code, " }")]
        #[doc = "```"]
        struct $name;
    };
}

doctest!(DetectedTokenMakesVectors, "", "Avx512::detect().map(|simd| simd.splat(1.0).reduce_add());");

doctest!(Avx2IsNotForged, "compile_fail,E0423", "Avx2(());");
doctest!(Avx512IsNotForged, "compile_fail,E0423", "Avx512(());");
doctest!(Avx2VnniIsNotForged, "compile_fail,E0423", "Avx2::detect().map(Avx2Vnni);");
doctest!(Avx512VnniIsNotForged, "compile_fail,E0423", "Avx512::detect().map(Avx512Vnni);");
doctest!(TokenHasNoDefault, "compile_fail,E0599", "Avx512::default();");
doctest!(VectorNeedsToken, "compile_fail,E0061", "Avx512::splat(1.0);");
doctest!(VectorNeedsItsOwnToken, "compile_fail,E0308", "Avx512::splat(Portable, 1.0);");
doctest!(VectorIsNotForged, "compile_fail,E0603", "let _ = avx512::Floats;");
doctest!(VectorIsNotCast, "compile_fail,E0277", "bytemuck::cast::<_, avx512::Floats>([0f32; 16]);");
doctest!(LevelHasNoByteDot, "compile_fail,E0599", "|simd: Avx512, x| simd.add_products(x, x, x);");
