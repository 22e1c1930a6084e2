//! Realistic inputs that need no data: Zipf-distributed words, and weights in trained ranges.

use frbm_kernels::{Isa, MatMut, MatRef, Matrix};
use rand::RngExt;
use rand_distr::{StandardNormal, Zipf};
use serde::Serialize;

use crate::{
    Error, Kind, Model, Result, Shape, TextSettings, Vocabulary,
    error::require,
    limits,
    model::{
        Dense, FittedNormalizer, Forward, Mode, NormalizerHeader, Origin, PackedWeights, Parameters,
        SHORTLIST, Windows,
    },
    random::{Key, Stream},
    text::{END, UNKNOWN},
};

/// The sizes that a workload runs at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Sizes {
    /// V.
    pub vocabulary: usize,
    /// D.
    pub features: usize,
    /// H.
    pub hidden: usize,
    /// n.
    pub context: usize,
    /// The tokens in a step.
    pub batch: usize,
    /// The shards in a step. If unset, training chooses them for the batch.
    pub shards: Option<usize>,
}

impl Sizes {
    /// About a default model of the Penn Treebank, and its step.
    pub const SMALL: Self =
        Self { vocabulary: 10_000, features: 100, hidden: 256, context: 5, batch: 4000, shards: Some(8) };
    /// Mnih and Hinton's model.
    pub const PAPER: Self =
        Self { vocabulary: 17_964, features: 100, hidden: 1000, context: 2, batch: 1000, shards: None };
    /// A vocabulary whose tables leave every cache.
    pub const LARGE: Self = Self { vocabulary: 200_000, ..Self::SMALL };
    /// Each with its name.
    pub const NAMED: [(&str, Self); 3] =
        [("small", Self::SMALL), ("paper", Self::PAPER), ("large", Self::LARGE)];

    /// A model's sizes, with the small shape's step.
    pub fn of(shape: Shape) -> Self {
        let Shape { words: vocabulary, features, hidden, context, .. } = shape;
        Self { vocabulary, features, hidden, context, ..Self::SMALL }
    }

    /// A model's sizes, with the step that it was trained by if its file records that.
    pub fn of_model(model: &Model) -> Self {
        let recorded = |name: &str| usize::try_from(model.training.as_ref()?.get(name)?.as_u64()?).ok();
        match recorded("batch") {
            Some(batch) => Self { batch, shards: recorded("shards"), ..Self::of(model.shape) },
            None => Self::of(model.shape),
        }
    }

    /// With another step. More shards alone make a larger batch, and another batch alone is
    /// cut into the shards that suit it.
    pub fn with_step(self, batch: Option<usize>, shards: Option<usize>) -> Self {
        match (batch, shards, self.shards) {
            (Some(batch), ..) => Self { batch, shards, ..self },
            (None, Some(new), Some(_)) => {
                Self { batch: self.kernel_rows().saturating_mul(new), shards, ..self }
            }
            (None, ..) => Self { shards: shards.or(self.shards), ..self },
        }
    }

    /// The tokens that a kernel takes at a time: a shard's, if the shards are set.
    pub(super) fn kernel_rows(self) -> usize {
        self.batch.div_ceil(self.shards.unwrap_or(1).max(1))
    }

    fn shape(self) -> Shape {
        let Self { vocabulary: words, features, hidden, context, .. } = self;
        Shape { kind: Kind::Frbm, words, features, hidden, context, stride: 1, stack: 1 }
    }
}

/// An FRBM to run workloads on.
#[derive(Clone, Debug)]
pub struct Subject {
    pub(super) sizes: Sizes,
    pub(super) model: Model,
}

impl Subject {
    /// Takes `model`'s weights if it is an FRBM of these sizes, and otherwise random ones.
    pub fn new(sizes: Sizes, model: Option<Model>) -> Result<Self> {
        let shape = sizes.shape().check().map_err(Error::Invalid)?;
        require!(sizes.vocabulary >= 3, "vocabulary must be at least 3");
        let most_shards = limits::SHARDS.min(sizes.batch.max(1));
        require!(
            sizes.shards.is_none_or(|shards| (1..=most_shards).contains(&shards)),
            "shards must be between 1 and {most_shards}"
        );
        require!((1..=limits::BATCH).contains(&sizes.batch), "batch must be between 1 and {}", limits::BATCH);
        let tables = (sizes.vocabulary + (sizes.context + 8) * sizes.batch) * (sizes.hidden + sizes.features);
        let workloads = 4 * (8 * shape.parameters() + 3 * tables) as u64;
        let memory_probe = shape.parameter_bytes() + super::machine::BEYOND_CACHES as u64;
        // The program, the vocabulary and what the heap holds back.
        let rest = 40 << 20;
        limits::check_memory("this shape", workloads.max(memory_probe) + rest, "try a smaller one")?;
        let model = model.filter(|model| model.shape == shape).map_or_else(|| random_model(shape), Ok)?;
        Ok(Self { sizes, model })
    }

    /// For a kernel that reads a table of `values` values, `hidden` to a word. All else is as small as can be.
    pub(super) fn of_table(values: usize, hidden: usize) -> Result<Self> {
        let sizes =
            Sizes { vocabulary: values / hidden, features: 1, hidden, context: 1, batch: 1, shards: None };
        // A list of scores needs no model, whose words would take thirty times the list's memory.
        let modelled = if hidden == 1 { Sizes { vocabulary: 3, ..sizes } } else { sizes };
        Ok(Self { sizes, ..Self::new(modelled, None)? })
    }

    /// Words whose frequencies fall with their ids, as in real text.
    pub(super) fn words(&self, seed: usize) -> impl Iterator<Item = u32> + use<> {
        let zipf = Zipf::new(self.sizes.vocabulary as f64, 1.0).expect("the vocabulary is not empty");
        stream(seed).sample_iter(zipf).map(|rank| rank as u32 - 1)
    }

    /// The first `count` distinct words of a text.
    pub(super) fn distinct_words(&self, count: usize) -> Vec<u32> {
        let mut seen = foldhash::HashSet::default();
        self.words(0).filter(|&word| seen.insert(word)).take(count).collect()
    }

    /// Exactly `tokens` tokens, in sentences of twenty.
    pub(super) fn text(&self, tokens: usize) -> String {
        let (vocabulary, mut text) = (&self.model.vocabulary, String::new());
        for (at, word) in
            self.words(1).filter(|&word| Some(word) != vocabulary.end()).take(tokens).enumerate()
        {
            let ends = at % 20 == 19 || at + 1 == tokens;
            text.extend(if ends { ["\n", ""] } else { [vocabulary.word(word), " "] });
        }
        text
    }

    /// The drives of random contexts.
    pub(super) fn drives(&self, isa: Isa, count: usize) -> Matrix {
        let slots = (0..self.sizes.context).map(|slot| self.words(2 + slot).take(count).collect()).collect();
        let windows = Windows { slots, origins: vec![Origin::Fresh; count], levels: Vec::new() };
        let packed = PackedWeights::for_scoring(isa, &self.model);
        let mut forward = Forward::new(self.model.shape);
        forward.run(packed.with(&self.model), Mode::Scoring, &windows, MatRef::new(&[], 0, 0));
        forward.drives
    }

    /// The model with a made-up normaliser, which costs as much to use as a fitted one.
    pub(super) fn fitted_model(&self) -> Model {
        let mut model = self.model.clone();
        let hidden = model.shape.hidden;
        let mut followers = self.words(0);
        let shortlist = |_| [(); SHORTLIST].map(|()| followers.next().expect("it never ends"));
        model.fits.normalizer = Some(FittedNormalizer {
            header: NormalizerHeader { weights_crc: model.parameters.checksum(), ..Default::default() },
            shift: Matrix::zeros(1, hidden),
            center: Matrix::zeros(1, hidden),
            weights: normal(FITTED_TERMS, hidden, 0.0, 0.1),
            biases: Matrix::zeros(1, FITTED_TERMS),
            shortlists: (0..=model.shape.words).map(shortlist).collect(),
        });
        model
    }

    /// R, with `<s>`.
    pub(super) fn embeddings(&self) -> MatRef<'_> {
        self.model.parameters.word_tensors().embeddings.view()
    }

    /// The inputs g of the first `count` words.
    pub(super) fn inputs(&self, isa: Isa, count: usize) -> Matrix {
        let (slot, mut inputs) = (self.sizes.context, Matrix::zeros(count, self.sizes.hidden));
        let features = self.embeddings().slice_rows(0..count);
        PackedWeights::for_scoring(isa, &self.model).with(&self.model).project(
            slot,
            features,
            inputs.view_mut(),
        );
        inputs
    }
}

/// The terms of a default model's normaliser.
pub(super) const FITTED_TERMS: usize = 128 - SHORTLIST;

pub(super) fn stream(seed: usize) -> Stream {
    Key::new(0).stream(seed)
}

pub(super) fn normal(rows: usize, cols: usize, mean: f32, deviation: f32) -> Matrix {
    let mut rng = stream(rows ^ cols << 20);
    Matrix::from_fn(rows, cols, |_, _| mean + deviation * rng.sample::<f32, _>(StandardNormal))
}

/// The deviations are those of models trained on the Penn Treebank.
fn random_model(shape: Shape) -> Result<Model> {
    let words =
        [END, UNKNOWN].map(String::from).into_iter().chain((2..shape.words).map(|id| format!("w{id}")));
    let vocabulary = Vocabulary::new(words.collect(), None).map_err(Error::Invalid)?;
    let (mut parameters, width) = (Parameters::zeros(shape), (shape.features as f32).sqrt());
    let word_tensors = parameters.words.as_mut().expect("an FRBM has words");
    word_tensors.embeddings = normal(shape.words + 1, shape.features, 0.0, 2.0 / width);
    word_tensors.bias = Matrix::from_fn(1, shape.words, |_, word| -2.3 - (word as f32).ln_1p());
    let layer = &mut parameters.layers[0];
    layer.weights = normal(layer.weights.rows(), shape.hidden, 0.0, 0.25);
    *layer.get_mut(Dense::HiddenBias) = normal(1, shape.hidden, -1.0, 1.0);
    // Whatever H is, the hidden units together move a score by a few nats.
    let scale = (10.0 / (shape.hidden as f32).sqrt()).min(1.0);
    for (feature, row) in shape.slot(shape.target()).enumerate() {
        layer.weights.row_mut(row).iter_mut().for_each(|weight| *weight *= scale);
        layer.input_bias.row_mut(0)[feature] = -0.35 * layer.weights.row(row).iter().sum::<f32>();
    }
    Ok(Model {
        shape,
        continuous: false,
        text: TextSettings::default(),
        vocabulary,
        parameters,
        training: None,
        fits: Default::default(),
    })
}

/// A dense matrix as a caller's slice would hold it: unpadded, and off the cache lines.
pub(super) struct Unaligned {
    storage: Matrix,
    rows: usize,
    cols: usize,
}

impl Unaligned {
    const OFFSET: usize = 3;

    pub(super) fn new(values: MatRef<'_>) -> Self {
        let (rows, cols) = (values.rows(), values.cols());
        let mut matrix = Self { storage: Matrix::zeros(1, Self::OFFSET + rows * cols), rows, cols };
        MatMut::new(&mut matrix.storage.row_mut(0)[Self::OFFSET..], rows, cols).copy_from(values);
        matrix
    }

    pub(super) fn values(&self) -> &[f32] {
        &self.storage.row(0)[Self::OFFSET..]
    }

    pub(super) fn view(&self) -> MatRef<'_> {
        MatRef::new(self.values(), self.rows, self.cols)
    }
}
