//! The migration of format-1 checkpoints: their header, and how their runs read their text.
//!
//! Such a run must go on with the very tokens that it began with, so nothing here may follow changes to
//! how new runs do these things.

use std::{
    io::{self, Cursor, Read},
    ops::Range,
};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    CurvePoint,
    checkpoint::Header,
    curve::LearningCurve,
    identity::{Checksums, Identity, Sources},
    text::RunText,
    validation::spread_spans,
};
use crate::{
    Error, Options, Result, Rules, Settings, Shape, Text, TextSettings, Vocabulary,
    model::TensorName,
    text::{TokenizedText, VocabularyRule},
    train::{
        diagnostics::Tally,
        settings::{Setup, shards_for},
        update::Schedule,
    },
};

/// The settings that a format-1 checkpoint may lack, with the values that its run had.
fn missing_settings() -> Value {
    json!({
        "rao_blackwell": true,
        // `correct_settings` cuts the batch, once it is known.
        "shards": 1,
    })
}

#[derive(Deserialize)]
pub(super) struct OldHeader {
    /// The settings, the shape, the text settings and the checksums, side by side.
    identity: Map<String, Value>,
    step: u64,
    schedule: Schedule,
    decayed: f64,
    record: OldCurve,
}

#[derive(Deserialize)]
struct OldCurve {
    curve: Vec<CurvePoint>,
    best: Option<CurvePoint>,
    seconds: f64,
    validation_seconds: f64,
}

impl OldHeader {
    pub(super) fn migrate(self) -> serde_json::Result<Header> {
        let mut fields = missing_settings();
        for (name, value) in self.identity {
            fields[name] = value;
        }
        let OldCurve { curve: points, best, seconds, validation_seconds } = self.record;
        Ok(Header {
            identity: migrate_identity(&fields)?,
            step: self.step,
            schedule: self.schedule,
            decayed: self.decayed,
            curve: LearningCurve { points, best, seconds, validation_seconds },
            tally: Tally::default(),
        })
    }
}

fn migrate_identity(fields: &Value) -> serde_json::Result<Identity> {
    let setup = Setup {
        shape: Deserialize::deserialize(fields)?,
        continuous: Deserialize::deserialize(&fields["continuous"])?,
        text: Deserialize::deserialize(fields)?,
        settings: Deserialize::deserialize(fields)?,
    };
    let checksums = Checksums {
        training_text_crc: Deserialize::deserialize(&fields["the training text"])?,
        validation_text_crc: Deserialize::deserialize(&fields["the validation text"])?,
        vocabulary_crc: Deserialize::deserialize(&fields["the vocabulary"])?,
        init_model_crc: Deserialize::deserialize(&fields["the --init model"])?,
    };
    let asked = Options {
        // Whichever options cut the vocabulary, they kept the most frequent words.
        max_vocab: Some(setup.shape.words),
        no_valid: checksums.validation_text_crc.is_none(),
        ..Options::default()
    };
    let sources =
        Sources { checksums, began_in_format_1: true, file_rules: Rules::First, ..Sources::default() };
    let mut identity = Identity { setup, sources };
    identity.note_asked(&asked);
    Ok(identity)
}

/// Format 1 recorded the settings that were asked for. This makes them the ones that ran, given the
/// `tokens` of the training text and the `unknown_tokens` among them. A second call changes nothing.
pub(super) fn correct_settings(identity: &mut Identity, tokens: usize, unknown_tokens: u64) {
    let recorded = &identity.setup.settings;
    let recorded = Options {
        batch: Some(recorded.batch),
        bptt: Some(recorded.bptt),
        singleton_dropout: Some(recorded.singleton_dropout),
        ..Options::default()
    };
    let asked = identity.asked().or(&recorded);
    let Setup { shape, settings, .. } = &mut identity.setup;
    correct_batch(settings, *shape, tokens);
    settings.shards = shards_for(settings.batch, settings.bptt);
    if unknown_tokens > 0 {
        settings.singleton_dropout = 0.0;
    }
    identity.note_asked(&asked);
}

/// A recurrent model's streams were rounded down to whole groups of 12 or of 6.
fn correct_batch(settings: &mut Settings, shape: Shape, tokens: usize) {
    let windows = tokens.div_ceil(shape.stride);
    if settings.takes_whole_text() {
        settings.bptt = 1;
        settings.batch = windows;
        return;
    }
    settings.batch = settings.batch.min(windows);
    if shape.kind.is_recurrent() {
        settings.bptt = settings.bptt.min(settings.batch);
        let streams = settings.batch / settings.bptt;
        let group = if streams >= 24 { 12 } else { streams.min(6) };
        settings.batch = streams / group * group * settings.bptt;
    }
}

/// A tensor's number within its group. Format 1 counted every tensor that any kind of model has, and the
/// optimiser's groups had no place for R and b_w.
pub(super) fn tensor_number(group: &str, name: TensorName, layers: usize) -> usize {
    let position = TensorName::all(layers).position(|other| other == name).expect("it is among all names");
    const WORD_TENSORS: usize = 2;
    if group.starts_with("optimizer") { position - WORD_TENSORS } else { position }
}

/// Reads a run's text as format 1 did: it counted the vocabulary before it held lines out, and kept repeated
/// lines.
pub(super) fn read_text(
    texts: Vec<Text>,
    valid: Option<Text>,
    settings: TextSettings,
    rule: &VocabularyRule,
    holds_out: bool,
) -> Result<RunText> {
    let mut text = tokenize(texts, settings)?;
    let vocabulary = rule.choose(&text)?;
    let valid = match valid {
        Some(valid) => Some(tokenize(vec![valid], settings)?),
        None if holds_out => Some(text.split_off(&held_out_spans(&text))?),
        None => None,
    };
    Ok(RunText::new(text, valid, vocabulary, look_up))
}

/// A twenty-fifth of the text, up to 50,000 tokens, in up to 50 spans of about 500.
fn held_out_spans(text: &TokenizedText) -> Vec<Range<usize>> {
    let total = (text.tokens.len() / 25).min(50_000);
    let sentence_end = text.line_end().filter(|_| text.settings.alphabet.is_none());
    spread_spans(&text.tokens, sentence_end, (total / 500).clamp(1, 50), total)
}

// To format 1, `<UNK>` was a word like any other, but today's reader turns it into `<unk>`. The rest of this
// file gets it past that reader in disguise. It adds an invisible character that changes no boundary of a
// word or a sentence, and takes that out again afterwards.

const PLAIN: &str = "UNK";
const DISGUISED: &str = "UNK\u{2060}";

pub(super) fn read_vocabulary(text: Text, settings: TextSettings) -> Result<Vocabulary> {
    let disguised = Vocabulary::read(disguise(text, settings), settings)?;
    let words = disguised.words().iter().map(|word| word.replace(DISGUISED, PLAIN)).collect();
    Vocabulary::new(words, None).map_err(Error::Invalid)
}

fn tokenize(texts: Vec<Text>, settings: TextSettings) -> Result<TokenizedText> {
    let mut texts: Vec<Text> = texts.into_iter().map(|text| disguise(text, settings)).collect();
    let mut text = TokenizedText::read(&mut texts, settings)?;
    for word in text.words.iter_mut().filter(|word| word.contains(DISGUISED)) {
        *word = word.replace(DISGUISED, PLAIN).into();
    }
    Ok(text)
}

/// Each word's id, with `<UNK>` keeping its own.
fn look_up(text: &TokenizedText, vocabulary: &Vocabulary) -> Vec<u32> {
    let [unknown, _] = Vocabulary::required(text.settings.alphabet);
    let unknown = vocabulary.id(unknown).unwrap_or(vocabulary.unknown());
    text.words.iter().map(|word| vocabulary.id(word).unwrap_or(unknown)).collect()
}

fn disguise(text: Text, settings: TextSettings) -> Text {
    if settings.lowercase || settings.alphabet.is_some() {
        return text;
    }
    Text::from_reader(text.name().to_string(), Disguised { text, line: Cursor::default() }).by_first_rules()
}

/// A text's lines as bytes, with each `UNK` disguised.
struct Disguised {
    text: Text,
    line: Cursor<String>,
}

impl Read for Disguised {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut line = String::new();
        let is_used_up = self.line.position() == self.line.get_ref().len() as u64;
        if is_used_up && self.text.read_line(&mut line).map_err(io::Error::other)? {
            self.line = Cursor::new(line.replace(PLAIN, DISGUISED) + "\n");
        }
        self.line.read(out)
    }
}
