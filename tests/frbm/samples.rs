//! Valid inputs for each parser, from which the property tests and the fuzzer start.

use std::io::Write;

use crate::weights::{KINDS, Weights};

/// A normalised 3-gram model as KenLM writes it. It has `x` and `y`, and lacks `c` and `é`.
pub const ARPA: &str = include_str!("../fixtures/trigram.arpa");

pub const PACKED_TEXT: &str = "the café is open\nis the café open\n";
/// That text, as each of these programs compressed it.
pub const PACKED: [(&str, &[u8]); 3] = [
    ("xz", include_bytes!("../fixtures/compressed/text.xz")),
    ("bzip2", include_bytes!("../fixtures/compressed/text.bz2")),
    ("zstd", include_bytes!("../fixtures/compressed/text.zst")),
];

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Little-endian, with no byte-order mark unless the text starts with one.
pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn utf16_big_endian(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// The samples for the parser that `target` names.
pub fn of(target: &str) -> Vec<Vec<u8>> {
    const PROSE: &str = "<s> a b </s>\r\n\nDr. E\u{301}. said “a\u{a0}<unk>”. It\rwraps.\tB\n";
    let texts = match target {
        "text" => [
            PROSE,
            "a\nb\r\n</s>\n\n<s>\né\ne\u{301}",
            r#"{"n": NaN, "text": "Mr. _A_ didn’t.\nb \ud83d\ude00"}"#,
            r#"{"a": 1, "b": 0}"#,
            "<eps> 0\na 1\n\",\" 2\n#0 3\n",
        ]
        .as_slice(),
        "arpa" => &[ARPA],
        "nbest" => &[
            "0 ||| a b ||| LM= -1 ||| -2\n0 |||  ||| LM= -3 ||| -4 ||| 0-0\n",
            "0 ||| a|X |0-0| ||| 0-0 ||| FRBM0= -1 ||| -2\n",
            "u-1 a b\nu-2\n",
        ],
        _ => return KINDS.map(|kind| Weights::tiny(kind).bytes()).to_vec(),
    };
    let forms = |text: &&str| {
        [
            text.as_bytes().to_vec(),
            gzip(text.as_bytes()),
            utf16(&format!("\u{feff}{text}")),
            utf16_big_endian(&format!("\u{feff}{text}")),
        ]
    };
    let packed = PACKED.iter().filter(|_| target == "text").map(|(_, bytes)| bytes.to_vec());
    texts.iter().flat_map(forms).chain(packed).collect()
}
