//! Instruction levels: their names, and the tokens that prove that this CPU has them.

use std::{fmt, str::FromStr};

#[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
use crate::simd::neon_dot::NeonDot;
#[cfg(target_arch = "x86_64")]
use crate::simd::{
    avx2::{Avx2, Avx2Vnni},
    avx512::{Avx512, Avx512Vnni},
};

/// Every level of any CPU, slowest first.
const NAMES: [&str; 3] = ["portable", "avx2", "avx512"];
/// After a level's name, asks for it without the byte dot product.
const WITHOUT_DOT: &str = "-no-dot";

/// An instruction level that this CPU supports. Holding one is the proof that it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    pub(crate) level: Level,
    pub(crate) byte_dot: Option<ByteDot>,
}

/// The token of any level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
}

/// The token of any level's dot product of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ByteDot {
    #[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
    Neon(NeonDot),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2Vnni),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512Vnni),
}

impl Level {
    fn detect(name: &str) -> Option<Self> {
        match name {
            "portable" => Some(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            "avx2" => Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            "avx512" => Avx512::detect().map(Self::Avx512),
            _ => None,
        }
    }

    fn detect_byte_dot(self) -> Option<ByteDot> {
        match self {
            #[cfg(all(target_arch = "aarch64", not(feature = "portable-16-lanes")))]
            Self::Portable => NeonDot::detect().map(ByteDot::Neon),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(level) => Avx2Vnni::detect(level).map(ByteDot::Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(level) => Avx512Vnni::detect(level).map(ByteDot::Avx512),
            #[cfg(any(not(target_arch = "aarch64"), feature = "portable-16-lanes"))]
            Self::Portable => None,
        }
    }
}

impl Isa {
    /// The level that runs everywhere: SSE2 on x86-64, NEON on AArch64.
    pub const PORTABLE: Self = Self { level: Level::Portable, byte_dot: None };

    /// The fastest level of this CPU.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::PORTABLE)
    }

    /// Every level of this CPU, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        NAMES.into_iter().filter_map(Self::detect)
    }

    fn detect(name: &str) -> Option<Self> {
        let level = Level::detect(name)?;
        Some(Self { level, byte_dot: level.detect_byte_dot() })
    }

    /// `portable`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        match self.level {
            Level::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
        }
    }

    /// Whether byte products use the CPU's dot-product instruction: VNNI, or NEON's SDOT.
    #[inline(always)]
    pub fn has_byte_dot(self) -> bool {
        self.byte_dot.is_some()
    }

    /// The same level as a CPU without that instruction runs it. Every result stays the same, to the bit.
    pub fn without_byte_dot(self) -> Self {
        Self { byte_dot: None, ..self }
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
        let without_dot = name.strip_suffix(WITHOUT_DOT);
        let isa = match without_dot.unwrap_or(name) {
            "auto" => Self::best(),
            level => {
                let known = NAMES.into_iter().find(|&known| known == level).ok_or(IsaError::Unknown)?;
                Self::detect(known).ok_or(IsaError::Unsupported(known))?
            }
        };
        Ok(if without_dot.is_some() { isa.without_byte_dot() } else { isa })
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
