//! Files as people have them: line endings, compression, JSON lines, and files that are not text.

use std::io::Cursor;

use frbm::Text;
use serde_json::json;

use crate::{
    assert_close, assert_mentions,
    program::{Folder, json_lines, number},
    runs::flags,
    samples::{ARPA, PACKED, PACKED_TEXT, gzip, utf16, utf16_big_endian},
    weights::Weights,
};

/// The lines of a file called `name`.
fn read(name: &str, bytes: impl AsRef<[u8]>) -> frbm::Result<Vec<String>> {
    let mut text = Text::from_reader(name, Cursor::new(bytes.as_ref().to_vec()));
    let mut lines = Vec::new();
    let mut line = String::new();
    while text.read_line(&mut line)? {
        lines.push(line.clone());
    }
    Ok(lines)
}

#[track_caller]
fn lines(bytes: impl AsRef<[u8]>) -> Vec<String> {
    read("input", bytes).unwrap()
}

#[test]
fn a_cr_ends_a_line_only_in_a_text_without_lf() {
    assert_eq!(lines("a\r b\nc\rd\r\r\n\re"), ["a\r b", "c\rd", "\re"]);
    assert_eq!(lines("a b\r\rc\rd"), ["a b", "", "c", "d"]);
    assert_eq!(lines("a\rb\rc\r\n"), ["a", "b", "c"]);
    assert_eq!(lines("a\r b\n"), ["a\r b"]);
    // The CR is the last byte of a block.
    assert_eq!(lines(format!("{}\r b\nc\n", "w1 ".repeat(21_845))).len(), 2);
    // The first LF comes several blocks after the first CR.
    assert_eq!(lines(format!("a\r{}\nc\n", " b".repeat(200_000))).len(), 2);
    assert_eq!(lines("ab c\r".repeat(100_000)).len(), 100_000);

    let folder = Folder::with_model(&Weights::tiny("frbm"));
    for command in ["score model", "rescore model"] {
        assert_eq!(folder.feed(command, "u a\r b c\nv b\ra\n"), folder.feed(command, "u a b c\nv b a\n"));
    }
}

#[test]
fn a_pipe_is_answered_line_by_line_whatever_ends_its_lines() {
    let folder = Folder::with_model(&Weights::tiny("frbm"));
    for (command, line) in [
        ("score model", "B"),
        ("score model", r#"{"text":"a"}"#),
        ("tokenize", "B"),
        ("tokenize", "{\"text\":\"a\"}\n"),
    ] {
        for ending in ["\n", "\r", "\r\n"] {
            let mut program = folder.converse(command);
            for _ in 0..2 {
                let answer = program.ask(&format!("{line}{ending}"));
                assert_eq!(answer, folder.feed(command, line).trim_end());
            }
            program.finish();
        }
    }
}

#[test]
fn a_nul_in_text_separates_words() {
    assert_eq!(lines("a\0b\n"), ["a b"]);
    assert_eq!(lines("ab\n\0\0\0c d\0\n"), ["ab", "   c d "]);
    assert_eq!(lines(format!("a b\n{}c\n", "\0".repeat(9000)))[1].trim(), "c");
}

#[test]
fn utf16_without_a_mark_is_told_its_own_byte_order_and_no_other_text_is() {
    let folder = Folder::with_model(&Weights::tiny("frbm"));
    for text in ["a b\nc\n", "ab", "Привет мир\r\nэто я\r\n", "“a” b’s c\n"] {
        for (label, other, bytes) in
            [("utf-16le", "utf-16be", utf16(text)), ("utf-16be", "utf-16le", utf16_big_endian(text))]
        {
            folder.write("wide", bytes);
            folder.fails("score model wide", &["wide:1:", &format!("--encoding {label}")]);
            folder.fails(&format!("score model wide --encoding {other}"), &[&format!("--encoding {label}")]);
            assert_eq!(
                folder.ok(&format!("score model wide --encoding {label}")),
                folder.feed("score model", text)
            );
        }
    }
    folder.write("narrow", "a b\0c a\nb c\n");
    folder.fails("train narrow -o new --encoding utf-16le", &["narrow:1:", "UTF-8"]);
}

#[test]
fn compressed_text_is_read_through_all_its_streams() {
    let twice = lines(PACKED_TEXT.repeat(2));
    for (_, packed) in PACKED {
        assert_eq!(lines(packed), twice[..2]);
        assert_eq!(lines(packed.repeat(2)), twice);
        assert_eq!(lines(gzip(packed)), twice[..2]);
    }
    let frame_to_skip = b"\x50\x2a\x4d\x18\x02\0\0\0ab".as_slice();
    assert_eq!(lines([frame_to_skip, PACKED[2].1].concat().repeat(2)), twice);
}

#[test]
fn damaged_compressed_text_is_never_read_as_whole() {
    for (name, packed) in PACKED {
        let joined = packed.repeat(2);
        for length in (5..joined.len()).filter(|&length| length != packed.len()) {
            let result = read("cut", &joined[..length]);
            assert_mentions(
                result.expect_err(&format!("{name} cut at {length}")),
                &["cut:", name, "damaged"],
            );
        }
        let mut changed = packed.to_vec();
        changed[packed.len() / 2] ^= 1;
        assert_mentions(read("changed", changed).unwrap_err(), &[name, "damaged"]);
    }
}

#[test]
fn other_kinds_of_file_are_named_wherever_they_are_given() {
    let mut tar = vec![0; 1024];
    tar[..5].copy_from_slice(b"a.txt");
    tar[257..265].copy_from_slice(b"ustar\x0000");
    let folder = Folder::with_model(&Weights::tiny("frbm"))
        .with("text", "a b\n")
        .with("zipped", b"PK\x03\x04\x14\0\0\0\x08\0")
        .with("packed-tar", gzip(&tar))
        .with("tarred", tar)
        .with("binary", b"mmap lm http://kheafield.com/code format version 5\n\0\0\0\0\0")
        .with("packed-model", gzip(&Weights::tiny("frbm").bytes()))
        .with("arpa", ARPA);
    std::fs::create_dir(folder.path("many")).unwrap();
    for (name, kind) in
        [("zipped", "unzip"), ("tarred", "tar -xf"), ("binary", "KenLM binary"), ("many", "folder")]
    {
        for command in
            ["train {} -o new", "train text -o new --vocab {}", "eval model text --mix {}", "info {}"]
        {
            folder.fails(&command.replace("{}", name), &[name, kind]);
        }
    }
    folder.fails("eval model packed-tar", &["tar -xf"]);
    folder.fails("info packed-model", &["gzip -d"]);
    folder.fails("eval arpa text", &["ARPA", "--mix"]);
    folder.fails("eval model model", &["safetensors", "order"]);
}

#[test]
fn bytes_that_are_not_text_are_told_apart() {
    let old_tar = [b"a.txt".as_slice(), &[0; 143], b"006543\0 ", &[0; 400]].concat();
    assert_mentions(read("input", old_tar).unwrap_err(), &["tar -xf"]);
    assert_mentions(read("input", b"\xd0\xcf\x11\xe0").unwrap_err(), &["Word"]);
    assert_mentions(read("input", b"caf\xc3\xa9\ncaf\xe9\n").unwrap_err(), &["input:2:", "damaged"]);
}

#[test]
fn json_lines_train_and_evaluate_as_their_texts() {
    let plain = "a b é\nb a\nc \"a\" b\n";
    let records = |field: &str| {
        let texts = ["a b é\r\nb a\n", "c \"a\" b"];
        texts.map(|text| format!("{}\n", json!({ "id": 1, field: text }))).concat()
    };
    let windows = format!("\u{feff}{}\r\n", records("text").replace('\n', "\r\n"));
    for kind in ["frbm", "char-rbm"] {
        let folder = Folder::new()
            .with("plain", plain)
            .with("a.jsonl", records("text"))
            .with("b.JSONL.gz", gzip(records("text").as_bytes()))
            .with("windows.jsonl", utf16(&windows))
            .with("unnamed", records("text"))
            .with("other", records("body"));
        let flags = flags(kind, "");
        folder.ok(&format!("train plain -o model {flags}"));
        for input in ["a.jsonl", "b.JSONL.gz", "windows.jsonl", "unnamed", "other --field body"] {
            folder.ok(&format!("train {input} -o again --overwrite {flags}"));
            assert!(folder.read("again") == folder.read("model"), "{kind}: {input}");
            assert_eq!(folder.ok(&format!("eval model {input}")), folder.ok("eval model plain"));
        }
    }
}

#[test]
fn score_gives_a_line_for_each_record_and_agrees_with_eval() {
    let texts = ["A b\nc a. B z\n\nB", "b"];
    let records = texts.map(|text| format!("{}\n\n", json!({ "body": text }))).concat();
    let settings =
        [(json!({}), 12), (json!({ "keep_blank_lines": true }), 13), (json!({ "tokenize": true }), 13)];
    for (settings, tokens) in settings {
        let folder =
            Folder::with_model(&Weights::tiny("frbm").with("text", settings)).with("records", &records);
        let scores = json_lines(&folder.ok("score model records --field body --json"));
        let evaluation = folder.json("eval model records --field body");
        assert_eq!((scores.len(), &evaluation["tokens"]), (2, &json!(tokens)));
        assert_close(
            number(&scores[0]["log10"]) + number(&scores[1]["log10"]),
            number(&evaluation["log10"]),
            1e-4,
        );
    }
}

#[test]
fn the_field_is_for_texts_and_not_for_the_vocabulary_or_the_ngram_model() {
    let folder = Folder::new().with("text", r#"{"t":"a b"}"#).with("words", "a\nb\n").with("arpa", ARPA);
    folder.ok(&format!("train text --valid text -o model --field t --vocab words {}", flags("frbm", "")));
    assert_eq!(folder.json("eval model text --field t --mix arpa --mix-fit text")["tokens"], 3);
}

#[test]
fn records_are_read_as_python_and_datasets_write_them() {
    let record = r#"{"score": NaN, "low": -Infinity, "text": "NaN \" \ud83d \ud83d\ude00\u0000a\\ud83d"}"#;
    assert_eq!(lines(record), ["NaN \" \u{fffd} 😀 a\\ud83d"]);
    assert_eq!(lines(r#"{"text": ["a", "b"]}"#), ["a b"]);
    assert_eq!(Folder::new().feed("tokenize --field pair.en", r#"{"pair": {"de": "x", "en": "a"}}"#), "a\n");
    assert_eq!(lines("\n{\"text\": null}\n{\"text\": \"a\tb\"}\n\"c\""), ["", "a\tb", "c"]);
    assert_eq!(Folder::new().feed("tokenize --field m.1.c", r#"{"m": [{"c": "x"}, {"c": "a"}]}"#), "a\n");
    for (document, advice) in [
        (r#"[{"text": "a"}]"#, "jq -c '.[]'"),
        ("{\n  \"text\": \"a\"\n}", "jq -c ."),
        (r#"{"data": [{"text": "a"}]}"#, r#"jq -c '.["data"][]'"#),
    ] {
        assert_mentions(read("unnamed", document).unwrap_err(), &[advice]);
    }
    // Braces alone make no record.
    assert_eq!(lines("{ a }\n{\"text\": \"a\"}"), ["{ a }", r#"{"text": "a"}"#]);
}

#[test]
fn a_bad_record_is_named_with_what_to_do() {
    for (content, parts) in [
        ("{\"text\": \"a\"}\n\n{\"body\": \"a\"}", ["a.jsonl:3:", "Text::field", "\"body\""]),
        ("{\"text\": 12}", ["a.jsonl:1:", "12", "not text"]),
        ("{\"text\": \"a", ["a.jsonl:1:", "JSON", "column"]),
        ("[\n{\"text\": \"a\"}]", ["a.jsonl:1:", "document", "jq"]),
        ("a b", ["a.jsonl:1:", "JSON", r#"field("")"#]),
    ] {
        assert_mentions(read("a.jsonl", content).unwrap_err(), &parts);
    }
    let folder = Folder::new().with("a.jsonl", "a b").with("unnamed", r#"{"body": "a"}"#);
    assert_eq!(folder.ok("tokenize a.jsonl --field ''"), "a b\n");
    folder.fails("tokenize unnamed", &["unnamed:1:", "--field", "body"]);
}
