//! Model files read and written from the documented layout alone, with none of the crate's code.

use std::collections::{BTreeMap, HashMap};

use frbm::{Model, Scorer};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde_json::{Value, json};

pub const KINDS: [&str; 4] = ["frbm", "temporal", "lbl", "char-rbm"];

/// A model file, in a form that a test can edit.
#[derive(Clone)]
pub struct Weights {
    pub header: Value,
    pub words: Vec<String>,
    pub tensors: BTreeMap<String, Tensor>,
}

#[derive(Clone)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// The name and the shape of each tensor of a model. `sizes` are its context, features and hidden units.
fn shapes(kind: &str, words: usize, sizes: [usize; 3]) -> Vec<(&'static str, Vec<usize>)> {
    let [context, features, hidden] = sizes;
    if kind == "char-rbm" {
        return vec![
            ("layers.0.input_weights", vec![context + 1, words, hidden]),
            ("layers.0.recurrent_weights", vec![hidden, hidden]),
            ("layers.0.hidden_bias", vec![hidden]),
            ("layers.0.input_bias", vec![context + 1, words]),
            ("layers.0.state_bias", vec![hidden]),
        ];
    }
    let mut shapes = vec![
        ("embeddings", vec![words + 1, features]),
        ("feature_bias", vec![features]),
        ("word_bias", vec![words]),
    ];
    if kind == "lbl" {
        shapes.push(("context_weights", vec![context, features, features]));
    } else {
        shapes.push(("context_weights", vec![context, features, hidden]));
        shapes.push(("target_weights", vec![features, hidden]));
        shapes.push(("hidden_bias", vec![hidden]));
    }
    if kind == "temporal" {
        shapes.push(("recurrent_weights", vec![hidden, hidden]));
    }
    shapes
}

impl Weights {
    /// A model over `words` and the two that its kind requires. `sizes` are its context, features and hidden
    /// units.
    pub fn random(kind: &str, words: &[impl AsRef<str>], sizes: [usize; 3]) -> Self {
        let required = if kind == "char-rbm" { [" ", "\u{fffd}"] } else { ["</s>", "<unk>"] };
        let words: Vec<String> = words.iter().map(AsRef::as_ref).chain(required).map(String::from).collect();
        let [_, features, hidden] = sizes;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64((words.len() * features * hidden) as u64);
        let mut tensors = BTreeMap::new();
        for (name, shape) in shapes(kind, words.len(), sizes) {
            let values = (0..shape.iter().product()).map(|_| rng.random_range(-0.4..0.4)).collect();
            tensors.insert(name.to_string(), Tensor { shape, values });
        }
        Self { header: json!({ "format": 1, "kind": kind }), words, tensors }
    }

    /// A model whose tokens are `a`, `b`, `c` and `é`, which serve as words and as characters alike.
    pub fn tiny(kind: &str) -> Self {
        Self::random(kind, &["a", "b", "c", "é"], [2, 3, 5])
    }

    /// Reads a model file, and drops its checksum so that it can be edited.
    pub fn parse(bytes: &[u8]) -> Self {
        let (_, index) = SafeTensors::read_metadata(bytes).unwrap();
        let mut header: Value = serde_json::from_str(&index.metadata().as_ref().unwrap()["frbm"]).unwrap();
        header.as_object_mut().unwrap().remove("checksum");
        let mut weights = Self { header, words: Vec::new(), tensors: BTreeMap::new() };
        for (name, tensor) in SafeTensors::deserialize(bytes).unwrap().tensors() {
            let text = || str::from_utf8(tensor.data()).unwrap();
            match name.as_str() {
                "vocabulary" => weights.words = text().split('\n').map(String::from).collect(),
                "alphabet" => weights.words = text().chars().map(String::from).collect(),
                _ => {
                    let values = tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
                    weights
                        .tensors
                        .insert(name, Tensor { shape: tensor.shape().to_vec(), values: values.collect() });
                }
            }
        }
        weights
    }

    pub fn has_characters(&self) -> bool {
        self.header["kind"] == "char-rbm"
    }

    pub fn tensor_mut(&mut self, name: &str) -> &mut Tensor {
        self.tensors.get_mut(name).unwrap()
    }

    /// Sets a key of the header.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.header[key] = value.into();
        self
    }

    /// Multiplies the tensors whose names contain `part`.
    pub fn scaled(mut self, part: &str, factor: f32) -> Self {
        let chosen = self.tensors.iter_mut().filter(|(name, _)| name.contains(part));
        chosen.flat_map(|(_, tensor)| &mut tensor.values).for_each(|value| *value *= factor);
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let (name, separator) = if self.has_characters() { ("alphabet", "") } else { ("vocabulary", "\n") };
        let words = self.words.join(separator);
        let floats = self.tensors.iter().map(|(name, Tensor { shape, values })| {
            (name.as_str(), TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap())
        });
        let words = (name, TensorView::new(Dtype::U8, vec![words.len()], words.as_bytes()).unwrap());
        let metadata = HashMap::from([("frbm".to_string(), self.header.to_string())]);
        safetensors::serialize(floats.chain([words]), Some(metadata)).unwrap()
    }

    pub fn load(&self) -> frbm::Result<Model> {
        Model::from_bytes("model", &self.bytes())
    }

    pub fn scorer(&self) -> Scorer {
        Scorer::new(self.load().unwrap())
    }
}
