//! Realistic inputs that need no data: Zipf-distributed words, and weights in trained ranges.

use frbm_kernels::{Isa, MatMut, MatRef, Matrix};
use rand::RngExt;
use rand_distr::{StandardNormal, Zipf};

use super::{Sizes, limits::BEYOND_CACHES};
use crate::{
    Error, Model, Result, Shape, TextSettings, Vocabulary,
    error::require,
    limits,
    model::{
        Dense, FittedNormalizer, Forward, Mode, NormalizerHeader, Origin, PackedWeights, Parameters,
        SHORTLIST, Windows,
    },
    random::{Key, Stream},
    text::{END, UNKNOWN},
};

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
        // The program, the vocabulary and what the heap holds back.
        let rest = 40 << 20;
        limits::check_memory_with_advice(
            "this shape",
            workloads + BEYOND_CACHES as u64 + rest,
            "try a smaller one",
        )?;
        let model = model.filter(|model| model.shape == shape).map_or_else(|| random_model(shape), Ok)?;
        Ok(Self { sizes, model })
    }

    /// For a kernel that reads a table of `values` values, `hidden` to a word. All else is as small as can be.
    pub(super) fn of_table(values: usize, hidden: usize) -> Result<Self> {
        let vocabulary = values / hidden;
        let sizes =
            Sizes { vocabulary, features: 1, hidden, context: 1, batch: 1, shards: None, candidates: 1 };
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
        let vocabulary = &self.model.vocabulary;
        let words = self.words(1).filter(|&word| Some(word) != vocabulary.end());
        let mut text = String::new();
        for (at, word) in words.take(tokens).enumerate() {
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
        let mut inputs = Matrix::zeros(count, self.sizes.hidden);
        let features = self.embeddings().slice_rows(0..count);
        let packed = PackedWeights::for_scoring(isa, &self.model);
        packed.with(&self.model).project(self.sizes.context, features, inputs.view_mut());
        inputs
    }
}

/// The terms of the larger of the two sizes of normaliser.
pub(super) const FITTED_TERMS: usize = 128 - SHORTLIST;

pub(super) fn stream(seed: usize) -> Stream {
    Key::new(0).stream(seed)
}

pub(super) fn normal(rows: usize, cols: usize, mean: f32, deviation: f32) -> Matrix {
    let mut rng = stream(rows ^ cols << 20);
    Matrix::from_fn(rows, cols, |_, _| mean + deviation * rng.sample::<f32, _>(StandardNormal))
}

pub(super) fn numbered_vocabulary(size: usize) -> Result<Vocabulary> {
    let words = [END, UNKNOWN].map(String::from).into_iter().chain((2..size).map(|id| format!("w{id}")));
    Vocabulary::new(words.collect(), None).map_err(Error::Invalid)
}

/// The deviations are those of models trained on the Penn Treebank.
fn random_model(shape: Shape) -> Result<Model> {
    let mut parameters = Parameters::zeros(shape);
    let width = (shape.features as f32).sqrt();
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
        vocabulary: numbered_vocabulary(shape.words)?,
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
        let rows = values.rows();
        let cols = values.cols();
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
