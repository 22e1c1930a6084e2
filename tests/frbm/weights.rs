//! Model files read and written from the documented layout alone, with none of the crate's code.

use std::collections::{BTreeMap, HashMap};

use frbm::{Model, Scorer};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde_json::{Value, json};

pub const KINDS: [&str; 4] = ["frbm", "temporal", "lbl", "char-rbm"];

#[derive(Clone)]
pub struct Weights {
    pub header: Value,
    pub words: Vec<String>,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Weights {
    /// A model over `words` and the two that its kind requires, with n, D and H as given.
    pub fn random(kind: &str, words: &[impl AsRef<str>], [n, d, h]: [usize; 3]) -> Self {
        let required = if kind == "char-rbm" { [" ", "\u{fffd}"] } else { ["</s>", "<unk>"] };
        let words: Vec<String> = words.iter().map(AsRef::as_ref).chain(required).map(String::from).collect();
        let v = words.len();
        let mut shapes =
            vec![("embeddings", vec![v + 1, d]), ("feature_bias", vec![d]), ("word_bias", vec![v])];
        let rbm =
            [("context_weights", vec![n, d, h]), ("target_weights", vec![d, h]), ("hidden_bias", vec![h])];
        match kind {
            "frbm" => shapes.extend(rbm),
            "temporal" => shapes.extend(rbm.into_iter().chain([("recurrent_weights", vec![h, h])])),
            "lbl" => shapes.push(("context_weights", vec![n, d, d])),
            _ => {
                shapes = vec![
                    ("layers.0.input_weights", vec![n + 1, v, h]),
                    ("layers.0.recurrent_weights", vec![h, h]),
                    ("layers.0.hidden_bias", vec![h]),
                    ("layers.0.input_bias", vec![n + 1, v]),
                    ("layers.0.state_bias", vec![h]),
                ]
            }
        }
        let mut rng = Xoshiro256PlusPlus::seed_from_u64((v * d * h) as u64);
        let fill = |(name, shape): (&str, Vec<usize>)| {
            let values = (0..shape.iter().product()).map(|_| rng.random_range(-0.4..0.4)).collect();
            (name.to_string(), (shape, values))
        };
        Self {
            header: json!({ "format": 1, "kind": kind }),
            words,
            tensors: shapes.into_iter().map(fill).collect(),
        }
    }

    /// A model of a few tokens, whose kind does not change how it is asked for.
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
                    weights.tensors.insert(name, (tensor.shape().to_vec(), values.collect()));
                }
            }
        }
        weights
    }

    pub fn has_characters(&self) -> bool {
        self.header["kind"] == "char-rbm"
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.header[key] = value.into();
        self
    }

    /// Multiplies the tensors whose names contain `part`.
    pub fn scaled(mut self, part: &str, factor: f32) -> Self {
        let chosen = self.tensors.iter_mut().filter(|(name, _)| name.contains(part));
        chosen.flat_map(|(_, (_, values))| values).for_each(|value| *value *= factor);
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let (name, joint) = if self.has_characters() { ("alphabet", "") } else { ("vocabulary", "\n") };
        let words = self.words.join(joint);
        let floats = self.tensors.iter().map(|(name, (shape, values))| {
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
