//! What identifies a run: its settings, and checksums of what it read.
//!
//! Its checkpoint records this, and so does its model once it has finished. `--resume` compares it with what
//! it is given, so that it never carries on one run with another's text or options.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::hold_out::HeldOut;
use crate::{
    Message, Model, Options, Rules,
    message::{message, option},
    model::Parameters,
    text::Corpus,
    train::settings::Setup,
};

/// The key, beside the settings in a model's `training`, that holds the [`Sources`].
const FINISHED_RUN: &str = "finished_run";
/// Starts each key of [`Sources::asked`], so that `frbm info` tells it from the setting.
const ASKED: &str = "asked_";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub setup: Setup,
    pub sources: Sources,
}

/// What a run was made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Sources {
    /// The given options that the setup does not show, such as `min_count`, or a batch that was longer
    /// than the text.
    pub asked: Map<String, Value>,
    pub checksums: Checksums,
    pub held_out: Option<HeldOut>,
    /// Whether the run began with a format-1 checkpoint, and so reads its text as those did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub began_in_format_1: bool,
    /// The rules by which it cut its files into lines. Under `--init`, those of its words may be older.
    #[serde(default = "Rules::unnamed")]
    pub file_rules: Rules,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Checksums {
    pub training_text_crc: u32,
    pub validation_text_crc: Option<u32>,
    pub vocabulary_crc: u32,
    pub init_model_crc: Option<u32>,
}

impl Checksums {
    pub(super) fn new(training: &Corpus, valid: Option<&Corpus>, init: Option<&Parameters>) -> Self {
        Self {
            training_text_crc: token_checksum(&training.tokens),
            validation_text_crc: valid.map(|valid| token_checksum(&valid.tokens)),
            vocabulary_crc: crc32fast::hash(training.vocabulary.words().join("\n").as_bytes()),
            init_model_crc: init.map(Parameters::checksum),
        }
    }

    /// Each input that is another one `now`, in words.
    pub(super) fn changes(&self, now: &Self) -> Vec<Message> {
        let inputs = [
            (message!("the training text"), self.training_text_crc == now.training_text_crc),
            (message!("the validation text"), self.validation_text_crc == now.validation_text_crc),
            (message!("the vocabulary"), self.vocabulary_crc == now.vocabulary_crc),
            (message!("the {} model", option("init")), self.init_model_crc == now.init_model_crc),
        ];
        let changed = inputs.iter().filter(|(_, is_same)| !is_same);
        changed.map(|(input, _)| message!("{} has changed", input)).collect()
    }
}

pub(super) fn token_checksum(tokens: &[u32]) -> u32 {
    crc32fast::hash(bytemuck::cast_slice(tokens))
}

impl Identity {
    pub(super) fn is_fine_tuning(&self) -> bool {
        self.sources.checksums.init_model_crc.is_some()
    }

    /// Records in [`Sources::asked`] each of `options` that the setup lacks, or has with another value.
    pub(super) fn note_asked(&mut self, options: &Options) {
        let ran = self.as_options();
        let unshown = given(options).filter(|(name, value)| ran.get(name) != Some(value));
        self.sources.asked = unshown.map(|(name, value)| (format!("{ASKED}{name}"), value)).collect();
    }

    /// The options of [`Sources::asked`].
    pub(super) fn asked(&self) -> Options {
        let unprefixed = |(key, value): (&String, &Value)| (key.replacen(ASKED, "", 1), value.clone());
        let asked: Map<String, Value> = self.sources.asked.iter().map(unprefixed).collect();
        // If they are damaged, the checksums show it.
        serde_json::from_value(asked.into()).unwrap_or_default()
    }

    /// A message for each of `options` that is neither what this run was asked for nor what it used. Options
    /// that the setup lacks, such as `min_count`, change the text or the vocabulary, and so show in the
    /// checksums.
    pub(super) fn contradictions(&self, options: &Options) -> Vec<Message> {
        let ran = self.as_options();
        let describe = |(name, now): (String, Value)| {
            let before = ran.get(&name)?;
            let asked = self.sources.asked.get(&format!("{ASKED}{name}"));
            let differs = now != *before && Some(&now) != asked;
            differs.then(|| message!("{} was {before} and is now {now}", option(&name)))
        };
        given(options).filter_map(describe).collect()
    }

    /// The setup, under the names of the options.
    fn as_options(&self) -> Map<String, Value> {
        let Setup { shape, continuous, text, settings } = &self.setup;
        let others = json!({ "model": shape.kind, "window": shape.context + 1, "continuous": continuous });
        [json!(settings), json!(shape), json!(text), others].into_iter().flat_map(fields).collect()
    }

    /// Marks `model` as the outcome of this run.
    pub(super) fn sign(&self, model: &mut Model) {
        let mut training = json!(self.setup.settings);
        training[FINISHED_RUN] = json!(self.sources);
        model.training = Some(training);
    }

    /// The run that ended with `model`, if it is signed.
    pub(super) fn of_finished(model: &Model) -> Option<Self> {
        let training = model.training.as_ref()?;
        let sources = Sources::deserialize(training.get(FINISHED_RUN)?).ok()?;
        let settings = Deserialize::deserialize(training).ok()?;
        let setup = Setup { shape: model.shape, continuous: model.continuous, text: model.text, settings };
        Some(Self { setup, sources })
    }
}

/// The options that are set, by name. Paths are not among them.
fn given(options: &Options) -> impl Iterator<Item = (String, Value)> {
    let unset = json!(Options::default());
    fields(json!(options)).into_iter().filter(move |(name, value)| *value != unset[name])
}

fn fields(object: Value) -> Map<String, Value> {
    match object {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}
