//! Text as people have it.

use frbm::{Error, Scorer, Text, Training};

use crate::{
    assert_mentions,
    program::Folder,
    runs::{finish, flags, train, training},
    samples::{gzip, utf16, utf16_big_endian},
    weights::{KINDS, Weights},
};

const CLEAN: &str = "Привет café crème\nthe café is open\nis the crème <unk> open\n";

/// The forms that every model reads alike, characters included.
fn encodings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let marked = format!("\u{feff}{text}");
    let (head, tail) = text.as_bytes().split_at(3);
    vec![
        ("crlf", text.replace('\n', "\r\n").into()),
        ("cr", text.replace('\n', "\r").into()),
        ("no-final-newline", text.trim_end().into()),
        ("decomposed", text.replace('é', "e\u{301}").replace('è', "e\u{300}").into()),
        ("utf-16le", utf16(&marked)),
        ("utf-16be", utf16_big_endian(&marked)),
        ("marked", marked.into()),
        ("gzip", gzip(text.as_bytes())),
        ("joined-gzip", [gzip(head), gzip(tail)].concat()),
    ]
}

/// The forms that only word models read alike, as they differ in their spaces.
fn spacings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("tabs", text.replace(' ', "\t").into()),
        ("runs", text.replace(' ', "   ").replace('\n', " \n ").into()),
        ("blank-lines", text.replace('\n', "\n\n \n").into()),
        ("no-break-space", text.replace(' ', "\u{a0}").into()),
        ("thin-space", text.replace(' ', "\u{2009}").into()),
        ("ideographic-space", text.replace(' ', "\u{3000}").into()),
        ("wrapped", text.lines().map(|line| format!("<s> {line} </s>\n")).collect::<String>().into()),
    ]
}

#[test]
fn every_form_trains_to_the_same_bytes_and_evaluates_the_same() {
    for (kind, forms) in
        [("frbm", [encodings(CLEAN), spacings(CLEAN)].concat()), ("char-rbm", encodings(CLEAN))]
    {
        let folder = Folder::new().with("clean", CLEAN);
        let flags = flags(kind, "");
        folder.ok(&format!("train clean -o model {flags}"));
        let expected = folder.json("eval model clean");
        let check = |name: &str, source: &str, input: &[u8]| {
            folder.feed(&format!("train {source} -o {name}.model {flags}"), input);
            assert!(folder.read(&format!("{name}.model")) == folder.read("model"), "{kind}: {name}");
            assert_eq!(
                folder.feed(&format!("eval model {source} --json"), input).trim(),
                expected.to_string()
            );
        };
        for (name, bytes) in forms {
            folder.write(name, bytes);
            check(name, name, b"");
        }
        check("stdin", "-", CLEAN.as_bytes());
        check("gzip-stdin", "-", &gzip(CLEAN.as_bytes()));
        // Its first byte is also gzip's.
        check("unmarked", "- --encoding utf-16le", &utf16(CLEAN));
    }
}

#[test]
fn several_files_are_one_text() {
    let (head, tail) = CLEAN.split_once('\n').unwrap();
    let flags = flags("frbm", "");
    let parts = Training { texts: vec![head.into(), tail.into()], ..training("", &flags) };
    assert!(finish(parts).unwrap().0 == train(CLEAN, &flags));
}

#[test]
fn another_encoding_is_an_error_until_it_is_named() {
    let folder = Folder::with_model(&Weights::tiny("frbm")).with("latin", b"a b\nb\n\xe9 a\n");
    for command in ["train latin -o new", "eval model latin", "score model latin", "rescore model latin"] {
        folder.fails(command, &["latin:3:", "UTF-8", "--encoding"]);
    }
    assert_eq!(folder.ok("score model latin --encoding latin1"), folder.feed("score model", "a b\nb\né a\n"));
}

#[test]
fn damaged_gzip_and_binary_files_are_never_text() {
    let folder = Folder::new();
    let packed = gzip(CLEAN.as_bytes());
    for length in 2..packed.len() {
        let texts = vec![Text::from_reader("cut.gz", std::io::Cursor::new(packed[..length].to_vec()))];
        assert_mentions(finish(Training { texts, ..training("", "") }).unwrap_err(), &["cut.gz:", "gzip"]);
    }
    for (name, bytes) in
        [("weights", Weights::tiny("frbm").bytes()), ("zeros", vec![0; 99]), ("wide", utf16("a b"))]
    {
        folder.write(name, bytes);
        folder
            .fails(&format!("train {name} -o model --encoding latin1"), &[&format!("{name}:1:"), "not text"]);
    }
}

#[test]
fn a_long_word_survives_whole_up_to_the_limit() {
    let word = "é".repeat(150);
    assert!(train(&format!("a {word} b"), &flags("frbm", "")).knows(&word));
    let error =
        finish(training(&format!("a\n{}", "x".repeat(frbm::limits::WORD_BYTES + 1)), "")).unwrap_err();
    assert!(
        matches!(error, Error::Content { line: Some(2), .. }) && error.to_string().len() < 200,
        "{error}"
    );
}

#[test]
fn a_literal_unk_is_the_unknown_word() {
    let scorer = crate::oracle::by_class(Scorer::new(train(CLEAN, &flags("frbm", ""))));
    assert_eq!(scorer.model().vocabulary().words().len(), 8);
    let [literal, unseen] =
        ["the <unk> is", "the unseen is"].map(|text| scorer.evaluate(text.into()).unwrap());
    assert!(literal == unseen && (literal.tokens, literal.oovs) == (4, 1), "{literal:?}");
    assert_ne!(literal.perplexity, literal.perplexity_excluding_oovs);
}

#[test]
fn a_line_of_a_million_tokens_is_read_in_full() {
    let line = "a b c é ".repeat(250_000);
    assert_eq!(Weights::tiny("frbm").scorer().evaluate(line.as_str().into()).unwrap().tokens, 1_000_001);
    let mut tokens = 0;
    let stopped = training(&line, &flags("frbm", "--no-valid")).run(|event| {
        if let frbm::Event::Started(plan) = event {
            tokens = plan.tokens;
        }
        std::ops::ControlFlow::Break(())
    });
    assert!(matches!(stopped, Err(Error::Interrupted(_))) && tokens == 1_000_001, "{tokens}");
}

#[test]
fn the_smallest_texts_train() {
    for kind in KINDS {
        for text in ["a", "a b c\nb", "<unk>", &"a\n".repeat(1100)] {
            let scorer = Scorer::new(train(text, &flags(kind, "--batch 500")));
            assert!(scorer.evaluate(text.into()).unwrap().perplexity.is_finite());
        }
    }
}

#[test]
fn the_vocabulary_follows_counts_or_a_file() {
    let folder = Folder::new()
        .with("text", "a a a b b c\n")
        .with("words", "\u{feff}c\r\n\r\n e\u{301} \r\n<s>\r\nc\r\n");
    for (rule, expected) in [("--min-count 2", "a b"), ("--max-vocab 3", "a"), ("--vocab words", "c é")] {
        folder.ok(&format!("train text -o model --overwrite {}", flags("frbm", rule)));
        let mut words = Weights::parse(&folder.read("model")).words;
        words.sort();
        assert_eq!(words.join(" "), format!("</s> <unk> {expected}"));
    }
    folder.write("strange", "x\ny\n");
    folder.fails("train text -o other --vocab strange", &["outside", "strange", "\"x\", \"y\""]);
    folder.write("counts", "a\nb 12\n");
    folder.fails("train text -o other --vocab counts", &["counts:2:", "one word a line"]);
}

#[test]
fn raw_prose_is_split_as_the_model_records() {
    let prose = "The cat, Tom, isn't\nhere. He left!\n\nA heading\n\nIt cost 3.50 <unk>.\n";
    let split = "the cat , tom , isn't here .\nhe left !\na heading\nit cost 3.50 <unk> .\n";
    let folder = Folder::new().with("prose", prose).with("split", split);
    let flags = flags("frbm", "");
    folder.ok(&format!("train prose -o model --tokenize --lowercase {flags}"));
    folder.ok(&format!("train split -o plain {flags}"));
    assert_eq!(folder.json("eval model prose"), folder.json("eval plain split"));
    assert_eq!(folder.feed("score model --json", "He LEFT!"), folder.feed("score plain --json", "he left !"));
    assert_eq!(folder.feed("rescore model", "U He LEFT!"), folder.feed("rescore plain", "U he left !"));
    assert_eq!(folder.ok("predict model 'The Cat,'"), folder.ok("predict plain 'the cat ,'"));
    assert_eq!(folder.ok("generate model --prompt 'Tom,'"), folder.ok("generate plain --prompt 'tom ,'"));
    assert_eq!(folder.ok("neighbors model TOM"), folder.ok("neighbors plain tom"));
}

#[test]
fn a_paragraph_of_any_length_keeps_its_sentences() {
    let scorer = Weights::tiny("frbm").with("text", serde_json::json!({ "tokenize": true })).scorer();
    let [wrapped, apart] =
        ["A b\nc a. B\nb! ", "A b c a.\n\nB b!\n\n"].map(|text| scorer.evaluate(text.repeat(9000).into()));
    assert_eq!(wrapped.unwrap(), apart.unwrap());
}

#[test]
fn blank_lines_count_on_request_in_training_validation_and_evaluation() {
    let folder = Folder::new().with("text", " \na b\n\n\nb a c\n \n");
    for (name, rule, tokens) in [("plain", "", 7), ("kept", "--keep-blank-lines", 11)] {
        let mut counted = (0, 0);
        let run = Training {
            valid: Some(Text::from(" \nb a\n\n\na b c\n \n")),
            ..training(" \na b\n\n\nb a c\n \n", &flags("frbm", rule))
        };
        let observe = |event: frbm::Event<'_>| {
            if let frbm::Event::Started(plan) = event {
                counted = (plan.tokens, plan.validation_tokens);
            }
            std::ops::ControlFlow::Continue(())
        };
        run.run(observe).unwrap();
        assert_eq!(counted, (tokens, tokens));
        folder.ok(&format!("train text -o {name} {}", flags("frbm", rule)));
        assert_eq!(folder.json(&format!("eval {name} text"))["tokens"], tokens);
        assert_eq!(folder.json(&format!("eval {name} text --keep-blank-lines"))["tokens"], 11);
    }
}
