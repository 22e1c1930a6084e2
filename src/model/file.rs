//! Reading and writing the model file, which `docs/file-format.md` describes.
//!
//! The file names and cuts its tensors for the people who read it, and [`Parameters`] keeps them as the
//! kernels need them. [`layout`] maps one to the other, and serves for both reading and writing.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    ops::Range,
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    CacheSettings, Dense, Fits, FittedNormalizer, Kind, Model, NormalizerHeader, Parameters, Shape,
    TensorName,
};
use crate::{
    Alphabet, Result, TextSettings, Vocabulary,
    error::require,
    limits,
    message::{message, term},
    tensor_file::{self, Tensor, TensorFile},
    write_atomically,
};

/// The file's metadata. The sizes are not in it: they follow from the shapes of the tensors.
#[derive(Serialize, Deserialize)]
struct Header {
    kind: Kind,
    #[serde(default)]
    continuous: bool,
    #[serde(default)]
    text: TextSettings,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stride: Option<usize>,
    #[serde(default)]
    training: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    normalizer: Option<NormalizerHeader>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cache: Option<CacheSettings>,
}

/// A tensor of the file: some rows of one of the [`Parameters`].
struct Entry {
    name: String,
    dims: Vec<usize>,
    tensor: TensorName,
    rows: Range<usize>,
}

/// The file's tensors of weights and biases, for a model of this shape.
fn layout(shape: Shape) -> Vec<Entry> {
    let Shape { words, features, hidden, context, .. } = shape;
    let characters = !shape.kind.has_embeddings();
    let mut entries = Vec::new();
    for (tensor, (rows, cols)) in shape.tensors() {
        let mut add = |name: &str, dims: &[usize], rows: Range<usize>| {
            entries.push(Entry { name: name.to_string(), dims: dims.to_vec(), tensor, rows });
        };
        let full_name = tensor.to_string();
        let dims = if tensor.is_bias() { vec![cols] } else { vec![rows, cols] };
        match tensor {
            TensorName::Layer(0, Dense::Weights) if characters => {
                add(&full_name, &[context + 1, words, hidden], 0..rows)
            }
            TensorName::Layer(0, Dense::InputBias) if characters => {
                add(&full_name, &[context + 1, words], 0..rows)
            }
            _ if characters => add(&full_name, &dims, 0..rows),
            TensorName::Layer(_, Dense::Weights) => {
                add("context_weights", &[context, features, hidden], 0..context * features);
                if shape.kind.has_hidden_units() {
                    add("target_weights", &[features, hidden], shape.slot(shape.target()));
                }
            }
            TensorName::Layer(_, Dense::InputBias) => add("feature_bias", &dims, 0..rows),
            // A word model has one layer, which its file does not number.
            _ => add(full_name.trim_start_matches("layers.0."), &dims, 0..rows),
        }
    }
    entries
}

impl Model {
    /// Reads a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(&TensorFile::open(path.as_ref())?)
    }

    /// Reads the bytes of a model file. Errors call it `name`.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self> {
        Self::read(&TensorFile::parse(name, bytes)?)
    }

    fn read(file: &TensorFile<'_>) -> Result<Self> {
        if file.has(tensor_file::CHECKPOINT_ROWS) {
            let resume = term("Existing::Resume", "`frbm train --resume`", "frbm.train(..., resume=True)");
            return Err(
                file.error(message!("is a checkpoint, not a model; carry on its run with {}", resume))
            );
        }
        let Header { kind, continuous, mut text, stride, training, normalizer, cache } = file.header()?;
        let characters = !kind.has_embeddings();
        text.alphabet = characters.then_some(text.alphabet.unwrap_or(Alphabet::Text));
        let stored_words = StoredWords::read(file, characters)?;
        let word_count = stored_words.iter().count();
        let shape = read_shape(file, kind, word_count, stride.unwrap_or(1))?;

        // Every shape is checked before anything is allocated, so that a false header cannot exhaust the
        // memory.
        let layout = layout(shape);
        for entry in &layout {
            file.check_shape(&entry.name, &entry.dims)?;
        }
        check_room(file, shape, &stored_words)?;

        let mut words = Vec::with_capacity(shape.words);
        words.extend(stored_words.iter().map(String::from));
        let mut vocabulary = Vocabulary::new(words, text.alphabet).map_err(|cause| file.error(cause))?;
        let mut parameters = Parameters::zeros(shape);
        for (name, tensor) in parameters.tensors_mut() {
            for entry in layout.iter().filter(|entry| entry.tensor == name) {
                file.read(&entry.name, tensor.view_mut().slice_rows(entry.rows.clone()))?;
            }
        }
        vocabulary.choose_unknown(|word| parameters.word_tensors().bias.row(0)[word as usize]);
        // Only a word model can use a normaliser.
        let normalizer_header = normalizer.filter(|_| !characters);
        let normalizer = normalizer_header.and_then(|header| FittedNormalizer::read(file, header, shape));
        if let Some(cache) = cache {
            cache.check().map_err(|cause| file.error(cause))?;
        }
        // A character model's text is always one stream.
        let continuous = continuous || characters;
        Ok(Self {
            shape,
            continuous,
            text,
            vocabulary,
            parameters,
            training,
            fits: Fits { normalizer, cache },
        })
    }

    /// Writes the model file atomically, in place of any file at `path`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(&self.parameters, path.as_ref())
    }

    /// Saves this model with other values for its parameters.
    pub(crate) fn save_with(&self, parameters: &Parameters, path: &Path) -> Result<()> {
        require!(parameters.is_finite(), "{}: not written, as the model holds a NaN", path.display());
        write_atomically(path, |out| self.write_with(parameters, out))
    }

    /// Writes the bytes of the model file.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_with(&self.parameters, out)
    }

    pub(crate) fn write_with(&self, parameters: &Parameters, out: &mut dyn Write) -> io::Result<()> {
        let characters = !self.shape.kind.has_embeddings();
        let layout = layout(self.shape);
        let mut tensors = BTreeMap::new();
        for (name, tensor) in parameters.tensors() {
            for entry in layout.iter().filter(|entry| entry.tensor == name) {
                let values = tensor.view().slice_rows(entry.rows.clone());
                tensors.insert(entry.name.clone(), Tensor::Floats(entry.dims.clone(), values));
            }
        }
        let words = self.vocabulary.words().join(if characters { "" } else { "\n" });
        tensors.insert(vocabulary_tensor(characters).into(), Tensor::Bytes(words.as_bytes()));
        if let Some(fit) = &self.fits.normalizer {
            fit.add_tensors(&mut tensors);
        }
        let header = Header {
            kind: self.shape.kind,
            continuous: self.continuous,
            text: self.text,
            stride: characters.then_some(self.shape.stride),
            training: self.training.clone(),
            normalizer: self.fits.normalizer.as_ref().map(|fit| fit.header),
            cache: self.fits.cache,
        };
        tensor_file::write(out, &header, &tensors)
    }
}

fn vocabulary_tensor(characters: bool) -> &'static str {
    if characters { "alphabet" } else { "vocabulary" }
}

/// The vocabulary as the file has it: words joined by line breaks, or characters joined by nothing.
struct StoredWords<'a> {
    joined: &'a str,
    characters: bool,
}

impl<'a> StoredWords<'a> {
    fn read(file: &'a TensorFile<'_>, characters: bool) -> Result<Self> {
        let bytes = file.bytes(vocabulary_tensor(characters))?;
        let joined = str::from_utf8(bytes).map_err(|_| file.error("its vocabulary is not UTF-8"))?;
        Ok(Self { joined, characters })
    }

    fn iter(&self) -> Box<dyn Iterator<Item = &'a str> + 'a> {
        if self.characters {
            Box::new(self.joined.split_inclusive(|_| true))
        } else {
            Box::new(self.joined.split('\n'))
        }
    }
}

/// Refuses a model that would not fit in memory.
fn check_room(file: &TensorFile<'_>, shape: Shape, words: &StoredWords<'_>) -> Result<()> {
    /// The program itself, its threads and its buffers.
    const PROGRAM_BYTES: u64 = 8 << 20;
    let model = shape.parameter_bytes() + Vocabulary::bytes_for(words.iter()) + words.joined.len() as u64;
    limits::check_memory(&format!("{}: loading", file.name()), model + PROGRAM_BYTES)
}

/// Works out the model's sizes from the shape of its first layer's weights.
fn read_shape(file: &TensorFile<'_>, kind: Kind, words: usize, stride: usize) -> Result<Shape> {
    let name = if kind.has_embeddings() { "context_weights" } else { "layers.0.input_weights" };
    let &[slots, features, hidden] = file.shape(name)? else {
        return Err(file.error(format!("tensor `{name}` should have three dimensions")));
    };
    let mut shape = Shape { kind, words, features, hidden, context: slots, stride, stack: 1 };
    if !kind.has_hidden_units() {
        shape.hidden = features;
    }
    if !kind.has_embeddings() {
        shape.features = words;
        shape.context = slots.saturating_sub(1);
        let has_layer = |layer: &usize| file.has(&format!("layers.{layer}.input_weights"));
        shape.stack = (0..).take_while(has_layer).count();
    }
    shape.check().map_err(|cause| file.error(cause))
}
