//! What each parser must do with any bytes at all. The property tests and the fuzz targets share these.
//!
//! Each function returns whether the bytes were accepted.

use std::{
    io::{Cursor, Read},
    sync::LazyLock,
};

use frbm::{Generation, Model, Ngram, Result, Scorer, Text, TextSettings, Vocabulary};
use serde_json::json;

use crate::weights::Weights;

const NAME: &str = "input";

/// A model for each way of reading text.
static SCORERS: LazyLock<[Scorer; 4]> = LazyLock::new(|| {
    let tokenizing = |rules: u64| {
        Weights::tiny("temporal").with("text", json!({ "tokenize": true, "lowercase": true, "rules": rules }))
    };
    [Weights::tiny("frbm"), tokenizing(2), tokenizing(1), Weights::tiny("char-rbm")]
        .map(|weights| weights.scorer())
});

fn source(bytes: &[u8]) -> Text {
    Text::from_reader(NAME, Cursor::new(bytes.to_vec()))
}

/// A refusal must name the file.
fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(error.to_string().starts_with(NAME), "{error}")).ok()
}

/// A pipe at its slowest.
struct ByteAtATime(Cursor<Vec<u8>>);

impl Read for ByteAtATime {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        (&mut self.0).take(1).read(buffer)
    }
}

fn lines(mut text: Text) -> Option<Vec<String>> {
    let mut line = String::new();
    let mut lines = Vec::new();
    while accepted(text.read_line(&mut line))? {
        assert!(!line.contains('\0'), "{line:?}");
        lines.push(line.clone());
    }
    Some(lines)
}

pub fn text(bytes: &[u8]) -> bool {
    let whole = lines(source(bytes));
    check_slow_pipe(bytes, whole.as_deref());
    for scorer in &*SCORERS {
        if let Some(evaluation) = accepted(scorer.evaluate(source(bytes))) {
            assert!(whole.is_some() && evaluation.oovs <= evaluation.tokens, "{evaluation:?}");
            assert!(evaluation.perplexity.is_finite() && evaluation.perplexity > 1.0, "{evaluation:?}");
            assert_eq!(written_tokens(scorer.model(), bytes), evaluation.tokens, "{bytes:?}");
        }
    }
    whole.is_some()
}

/// Reading a byte at a time must give the lines that reading the `whole` gave.
fn check_slow_pipe(bytes: &[u8], whole: Option<&[String]>) {
    let slowly = lines(Text::from_reader(NAME, ByteAtATime(Cursor::new(bytes.to_vec()))));
    let slowly = slowly.as_deref();
    let is_blank = |line: &String| line.trim().is_empty();
    let starts_blank = slowly.and_then(<[String]>::first).is_some_and(is_blank);
    if !bytes.contains(&0) && !bytes.contains(&b'\r') && !starts_blank {
        return assert_eq!(whole, slowly);
    }

    // A slow pipe's first lines are answered before more has come. That might have shown that a CR is a stray
    // one, that NULs are those of binary data, or that blank lines lead up to JSON records. So less must agree.
    let Some((whole, slowly)) = whole.zip(slowly) else { return };
    let has_stray_cr = whole.iter().any(|line| line.contains('\r'));
    if !has_stray_cr {
        let with_words = |lines: &[String]| -> Vec<String> {
            lines.iter().filter(|line| !is_blank(line)).cloned().collect()
        };
        assert_eq!(with_words(whole), with_words(slowly));
    }
}

/// The tokens that `frbm tokenize` shows, with a `</s>` for each line of words.
fn written_tokens(model: &Model, bytes: &[u8]) -> u64 {
    let mut written = Vec::new();
    model.info().text.write_tokens(source(bytes), &mut written).unwrap();
    let written = String::from_utf8(written).unwrap();
    if model.shape().kind.has_embeddings() {
        (written.split_whitespace().count() + written.lines().count()) as u64
    } else {
        written.chars().count() as u64
    }
}

pub fn vocabulary(bytes: &[u8]) -> bool {
    let read = |bytes: &[u8]| accepted(Vocabulary::read(source(bytes), TextSettings::default()));
    let Some(vocabulary) = read(bytes) else { return false };
    for (id, word) in (0..).zip(vocabulary.words()) {
        assert!(!word.is_empty() && !word.contains(char::is_whitespace) && word != "<s>", "{word:?}");
        assert_eq!(vocabulary.id(word), Some(id));
    }
    assert!(vocabulary.id("</s>").is_some() && vocabulary.id("<unk>") == Some(vocabulary.unknown()));
    true
}

pub fn arpa(bytes: &[u8]) -> bool {
    let Some(ngram) = accepted(Ngram::read_arpa(source(bytes))) else { return false };
    let mut scorer = Scorer::new(SCORERS[0].model().clone());
    if accepted(scorer.mix(ngram, 1.0)).is_none() {
        return false;
    }
    let sentence = scorer.score("a b c a z é b b").unwrap();
    assert!(sentence.log10.is_finite(), "{sentence:?}");
    assert!((0.0..=1.0).contains(&scorer.fit_mix_weight("a b z".into()).unwrap()));
    true
}

pub fn nbest(bytes: &[u8]) -> bool {
    let mut out = Vec::new();
    if accepted(SCORERS[1].rescore(source(bytes), None, &mut out)).is_none() {
        return false;
    }
    let entries = lines(source(bytes)).unwrap().iter().filter(|line| !line.trim().is_empty()).count();
    assert_eq!(String::from_utf8(out).unwrap().lines().count(), entries);
    true
}

pub fn model(bytes: &[u8]) -> bool {
    let Some(model) = accepted(Model::from_bytes(NAME, bytes)) else { return false };
    let mut saved = Vec::new();
    model.write(&mut saved).unwrap();
    assert_eq!(Model::from_bytes(NAME, &saved).unwrap().vocabulary(), model.vocabulary());
    assert!(model.neighbors("a", 3).unwrap_or_default().iter().all(|near| near.cosine.abs() <= 1.0));

    // A model may refuse to score, as a stacked one does, but must not give nonsense.
    let scorer = Scorer::new(model);
    assert!(scorer.score("a b z").ok().is_none_or(|sentence| sentence.log10.is_finite()));
    assert!(scorer.predict("a", 3).unwrap_or_default().iter().all(|next| next.probability <= 1.001));
    for greedy in [false, true] {
        scorer.generate(&Generation { greedy, length: Some(3), ..Generation::default() }).ok();
    }
    true
}
