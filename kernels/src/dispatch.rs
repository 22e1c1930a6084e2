//! From an [`Isa`](crate::Isa) to a kernel that is compiled for its level.
//!
//! A token makes a level's instructions safe to call. To make them fast, the compiler must also be allowed to
//! inline them, which it is only inside a function with that level's `target_feature`. These macros define such an
//! entry point at each use, so a profile shows names like `hidden_product::avx2`.
//!
//! Each arm repeats its `unsafe` call on purpose. A shared macro that made the call would let any code in the crate
//! pair a token with features that it does not prove.

/// Evaluates `$body` with `$simd` as the [token](crate::simd::Simd) of `$isa`, and that level's instructions enabled.
///
/// Whatever `$body` calls with the token or a vector must be `#[inline(always)]`, closures included. Code that is
/// not inlined is still correct, but it calls a function for each instruction and runs many times slower.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa.level {
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx512(token) => {
                $crate::dispatch::entry_point!(avx512, avx512::Avx512, "avx512f,avx512bw");
                let kernel = $crate::dispatch::taking(
                    token,
                    #[inline(always)]
                    |$simd| $body,
                );
                #[allow(unsafe_code)]
                // SAFETY: the token's `detect` has found these features.
                unsafe {
                    avx512(token, kernel)
                }
            }
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx2(token) => {
                $crate::dispatch::entry_point!(avx2, avx2::Avx2, "avx2,fma");
                let kernel = $crate::dispatch::taking(
                    token,
                    #[inline(always)]
                    |$simd| $body,
                );
                #[allow(unsafe_code)]
                // SAFETY: the token's `detect` has found these features.
                unsafe {
                    avx2(token, kernel)
                }
            }
            $crate::isa::Level::Portable => {
                use $crate::simd::portable::Portable;
                #[inline(never)]
                fn portable<T>(kernel: impl FnOnce(Portable) -> T) -> T {
                    kernel(Portable)
                }
                portable(
                    #[inline(always)]
                    |$simd| $body,
                )
            }
        }
    };
}
pub(crate) use dispatch;

/// [`dispatch!`] for byte products: `$bytes` is the [token](crate::simd::ByteSimd) of the best way to take them.
macro_rules! dispatch_bytes {
    ($isa:expr, $bytes:ident => $body:expr) => {
        match $isa.byte_dot {
            #[cfg(target_arch = "x86_64")]
            Some($crate::isa::ByteDot::Avx512(token)) => {
                $crate::dispatch::entry_point!(avx512_vnni, avx512::Avx512Vnni, "avx512f,avx512bw,avx512vnni");
                let kernel = $crate::dispatch::taking(token, #[inline(always)] |$bytes| $body);
                #[allow(unsafe_code)]
                // SAFETY: the token's `detect` has found these features.
                unsafe { avx512_vnni(token, kernel) }
            }
            #[cfg(target_arch = "x86_64")]
            Some($crate::isa::ByteDot::Avx2(token)) => {
                $crate::dispatch::entry_point!(avx2_vnni, avx2::Avx2Vnni, "avx2,fma,avxvnni");
                let kernel = $crate::dispatch::taking(token, #[inline(always)] |$bytes| $body);
                #[allow(unsafe_code)]
                // SAFETY: the token's `detect` has found these features.
                unsafe { avx2_vnni(token, kernel) }
            }
            #[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
            Some($crate::isa::ByteDot::Neon(token)) => {
                $crate::dispatch::entry_point!(neon_sdot, neon_dot::NeonDot, "neon,dotprod");
                let kernel = $crate::dispatch::taking(token, #[inline(always)] |$bytes| $body);
                #[allow(unsafe_code)]
                // SAFETY: the token's `detect` has found these features.
                unsafe { neon_sdot(token, kernel) }
            }
            None => $crate::dispatch::dispatch!($isa, simd => {
                let $bytes = $crate::simd::BytePairs(simd);
                $body
            }),
        }
    };
}
pub(crate) use dispatch_bytes;

/// Defines the function `$name`, which runs a kernel with `$features` enabled. Calling it is `unsafe`.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", not(feature = "portable-16-lanes"))))]
macro_rules! entry_point {
    ($name:ident, $level:ident::$token:ident, $features:literal) => {
        use $crate::simd::$level::$token;
        #[target_feature(enable = $features)]
        fn $name<T>(token: $token, kernel: impl FnOnce($token) -> T) -> T {
            kernel(token)
        }
    };
}
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", not(feature = "portable-16-lanes"))))]
pub(crate) use entry_point;

/// Returns `kernel`, a closure that takes the token. A closure can carry `#[inline(always)]` only as the argument
/// of a call, and this call keeps its body out of the `unsafe` block.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", not(feature = "portable-16-lanes"))))]
#[inline(always)]
pub(crate) fn taking<S, T>(_token: S, kernel: impl FnOnce(S) -> T) -> impl FnOnce(S) -> T {
    kernel
}
