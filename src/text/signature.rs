//! What a file is, going by its first bytes.

use crate::{
    Message,
    message::{message, mix},
};

/// The bytes that are needed to recognise any kind of file. Tar's marks lie furthest in.
pub(crate) const SIGNATURE_BYTES: usize = 512;
/// Where two fields of a tar header start.
const TAR_SIGNATURE_AT: usize = 257;
const TAR_CHECKSUM_AT: usize = 148;

/// A kind of compression that is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Xz,
    Bzip2,
    Zstd,
}

impl Compression {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Xz => "xz",
            Self::Bzip2 => "bzip2",
            Self::Zstd => "zstd",
        }
    }
}

/// A kind of file that is not plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signature {
    Compressed(Compression),
    /// A compression that is not read, by the name of its program.
    OtherCompression(&'static str),
    Zip,
    Tar,
    SevenZip,
    KenLm,
    Safetensors,
    Parquet,
    Pdf,
    OldOffice,
    Utf32,
}

impl Signature {
    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            [0x1f, 0x8b, ..] => Self::Compressed(Compression::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Compressed(Compression::Xz),
            // The level is followed by the mark of a block, or by that of the end.
            [b'B', b'Z', b'h', b'1'..=b'9', b'1' | 0x17, ..] => Self::Compressed(Compression::Bzip2),
            // The second is a frame to skip, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Self::Compressed(Compression::Zstd)
            }
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::OtherCompression("lz4"),
            [0x5d, 0, 0, _, _, 0xff, 0xff, ..] => Self::OtherCompression("lzma"),
            [0x1f, 0x9d, ..] => Self::OtherCompression("compress"),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', 0x1a, ..] => Self::SevenZip,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Self::Parquet,
            [b'%', b'P', b'D', b'F', b'-', b'1' | b'2', b'.', ..] => Self::Pdf,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::OldOffice,
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Self::Utf32,
            // Eight bytes of length, and then the index, which is JSON.
            [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => Self::Safetensors,
            _ if start.starts_with(b"mmap lm http://kheafield.com/code") => Self::KenLm,
            _ if is_tar(start) => Self::Tar,
            _ => return None,
        })
    }

    /// Says what the file is, that it is not the `wanted` kind, and what to do.
    pub(crate) fn refusal(self, wanted: &str) -> Message {
        let compressed = |program: &str| {
            message!("is compressed with {program}; unpack it first, with `{program} -d`, to get {wanted}")
        };
        let (kind, advice) = match self {
            Self::Compressed(compression) => return compressed(compression.name()),
            Self::OtherCompression(program) => return compressed(program),
            Self::Zip => {
                ("a zip archive", "unpack it with `unzip`, or if it is a document, save it as plain text")
            }
            Self::Tar => ("a tar archive", "unpack it with `tar -xf`, and name the files in it"),
            Self::SevenZip => ("a 7z or RAR archive", "unpack it with `7z x`, and name the files in it"),
            Self::KenLm => {
                return message!(
                    "is a KenLM binary model, not {wanted}; give {} the ARPA file that it was built from",
                    mix()
                );
            }
            Self::Safetensors => ("a safetensors model", "check the order of the arguments"),
            Self::Parquet => ("a Parquet table", "export it as JSON lines"),
            Self::Pdf => ("a PDF document", "extract its text, as `pdftotext` does"),
            Self::OldOffice => ("a Word or Excel document", "save it as plain text or CSV"),
            Self::Utf32 => return "is in UTF-32; convert it with `iconv -f utf-32 -t utf-8`".into(),
        };
        message!("is {kind}, not {wanted}; {advice}")
    }
}

/// The oldest form has no signature, but its checksum is six octal digits, a NUL and a space.
fn is_tar(start: &[u8]) -> bool {
    let signature = start.get(TAR_SIGNATURE_AT..).unwrap_or_default();
    let checksum = start.get(TAR_CHECKSUM_AT..TAR_CHECKSUM_AT + 8).unwrap_or_default();
    let has_checksum =
        checksum.strip_suffix(b"\0 ").is_some_and(|digits| digits.iter().all(u8::is_ascii_digit));
    has_checksum || signature.starts_with(b"ustar\0") || signature.starts_with(b"ustar  \0")
}
