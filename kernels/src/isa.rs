//! Instruction levels, and the dispatch from a level to its vector type.

use std::{fmt, str::FromStr};

/// An instruction level that this CPU supports. Holding one is the proof that it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    level: Level,
    /// Whether byte products use a dot-product instruction: VNNI on x86-64, SDOT on AArch64.
    byte_dot: bool,
}

/// After a level's name, asks for it without the byte dot product.
const WITHOUT_DOT: &str = "-no-dot";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Portable,
    Avx2,
    Avx512,
}

impl Level {
    const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Avx512];

    fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    fn detect(self) -> Option<Isa> {
        let supported = match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw"),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        };
        supported.then(|| Isa { level: self, byte_dot: self.has_byte_dot() })
    }

    fn has_byte_dot(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avxvnni"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => is_x86_feature_detected!("avx512vnni"),
            #[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
            Self::Portable => std::arch::is_aarch64_feature_detected!("dotprod"),
            _ => false,
        }
    }
}

impl Isa {
    /// The level that runs everywhere: SSE2 on x86-64, NEON on AArch64.
    pub const PORTABLE: Self = Self { level: Level::Portable, byte_dot: false };

    /// The fastest level of this CPU.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::PORTABLE)
    }

    /// Every level of this CPU, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Level::ALL.into_iter().filter_map(Level::detect)
    }

    /// `portable`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        self.level.name()
    }

    /// Whether byte products use the CPU's dot-product instruction: VNNI, or NEON's SDOT.
    #[inline(always)]
    pub fn has_byte_dot(self) -> bool {
        self.byte_dot
    }

    /// The same level as a CPU without that instruction runs it. Every result stays the same, to the bit.
    pub fn without_byte_dot(self) -> Self {
        Self { byte_dot: false, ..self }
    }

    #[inline(always)]
    pub(crate) fn level(self) -> Level {
        self.level
    }
}

impl Default for Isa {
    fn default() -> Self {
        Self::best()
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Parses `auto`, `portable`, `avx2` or `avx512`. The suffix `-no-dot` gives [`Isa::without_byte_dot`].
impl FromStr for Isa {
    type Err = IsaError;

    fn from_str(name: &str) -> Result<Self, IsaError> {
        if let Some(level) = name.strip_suffix(WITHOUT_DOT).filter(|level| !level.ends_with(WITHOUT_DOT)) {
            return level.parse().map(Self::without_byte_dot);
        }
        match Level::ALL.into_iter().find(|level| level.name() == name) {
            Some(level) => level.detect().ok_or(IsaError::Unsupported(level.name())),
            None if name == "auto" => Ok(Self::best()),
            None => Err(IsaError::Unknown),
        }
    }
}

/// Why a name does not give an [`Isa`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IsaError {
    /// No level has this name.
    Unknown,
    /// This CPU lacks the level.
    Unsupported(&'static str),
}

impl fmt::Display for IsaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => write!(
                f,
                "the instruction levels are auto, portable, avx2 and avx512, each also with {WITHOUT_DOT}"
            ),
            Self::Unsupported(name) => {
                write!(f, "this CPU does not support {name}; its best level is {}", Isa::best())
            }
        }
    }
}

impl std::error::Error for IsaError {}

/// Evaluates `$body` with `$V` naming the vector type of `$isa`, and that level's instructions enabled.
///
/// Whatever `$body` calls on `$V` must be `#[inline(always)]`, closures included: code that is not
/// inlined is compiled without the level's instructions, and runs many times slower. Each use defines
/// its own entry points, so a profile shows names like `hidden_product::avx2`.
macro_rules! dispatch {
    ($isa:expr, $V:ident => $body:expr) => {
        match $crate::Isa::level($isa) {
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx512 => $crate::isa::dispatch!(@enable avx512 "avx512f,avx512bw", $V => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx2 => $crate::isa::dispatch!(@enable avx2 "avx2,fma", $V => $body),
            _ => {
                #[inline(never)]
                fn portable<T>(kernel: impl FnOnce() -> T) -> T {
                    kernel()
                }
                type $V = $crate::simd::portable::Floats;
                portable(#[inline(always)] || $body)
            }
        }
    };
    (@enable $level:ident $features:literal, $V:ident => $body:expr) => {{
        #[target_feature(enable = $features)]
        fn $level<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        type $V = $crate::simd::$level::Floats;
        let kernel = $crate::isa::once(#[inline(always)] || $body);
        // SAFETY: an `Isa` of this level exists only once these features have been detected.
        unsafe { $level(kernel) }
    }};
}
pub(crate) use dispatch;

/// [`dispatch!`] for byte products: `$B` names the level's [`ByteElement`](crate::element::ByteElement).
macro_rules! dispatch_bytes {
    ($isa:expr, $B:ident => $body:expr) => {
        match ($crate::Isa::level($isa), $crate::Isa::has_byte_dot($isa)) {
            #[cfg(target_arch = "x86_64")]
            ($crate::isa::Level::Avx512, true) => {
                dispatch_bytes!(@enable avx512_vnni in avx512 "avx512f,avx512bw,avx512vnni", $B => $body)
            }
            #[cfg(target_arch = "x86_64")]
            ($crate::isa::Level::Avx2, true) => {
                dispatch_bytes!(@enable avx2_vnni in avx2 "avx2,fma,avxvnni", $B => $body)
            }
            #[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
            (_, true) => dispatch_bytes!(@enable neon_sdot in portable "neon,dotprod", $B => $body),
            _ => $crate::isa::dispatch!($isa, V => {
                type $B = $crate::element::BytePairs<V>;
                $body
            }),
        }
    };
    (@enable $entry:ident in $level:ident $features:literal, $B:ident => $body:expr) => {{
        #[target_feature(enable = $features)]
        fn $entry<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        type $B = $crate::element::ByteQuads<$crate::simd::$level::Floats>;
        let kernel = $crate::isa::once(#[inline(always)] || $body);
        // SAFETY: `byte_dot` is set only once this level's dot product has been detected.
        unsafe { $entry(kernel) }
    }};
}
pub(crate) use dispatch_bytes;

/// Only a call's argument may carry an attribute, and the body must stay outside the `unsafe` block.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", not(feature = "portable-16-lanes"))))]
#[inline(always)]
pub(crate) fn once<T>(kernel: impl FnOnce() -> T) -> impl FnOnce() -> T {
    kernel
}
