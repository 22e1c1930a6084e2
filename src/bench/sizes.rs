//! The sizes that workloads run at.

use frbm_kernels::Isa;
use serde::Serialize;

use super::inputs::numbered_vocabulary;
use crate::{
    Kind, Model, Options, Result, Shape,
    text::Corpus,
    train::{Trainer, bare_trainer},
};

/// The training text of the Penn Treebank.
const TREEBANK_TOKENS: usize = 929_589;
const TREEBANK_WORDS: usize = 10_000;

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
    /// K: the candidate words of a sampled step.
    pub candidates: usize,
}

impl Sizes {
    /// A small model. These sizes stay as they are when the defaults of training change.
    pub const SMALL: Self = Self {
        vocabulary: 10_000,
        features: 100,
        hidden: 256,
        context: 5,
        batch: 4000,
        shards: Some(8),
        candidates: 384,
    };
    /// Mnih and Hinton's model.
    pub const PAPER: Self = Self {
        vocabulary: 17_964,
        features: 100,
        hidden: 1000,
        context: 2,
        batch: 1000,
        shards: None,
        ..Self::SMALL
    };
    /// A vocabulary whose tables leave every cache.
    pub const LARGE: Self = Self { vocabulary: 200_000, ..Self::SMALL };
    /// Each with its name.
    pub const NAMED: [(&str, Self); 3] =
        [("small", Self::SMALL), ("paper", Self::PAPER), ("large", Self::LARGE)];

    /// The model and the step that training chooses, with no options, for a text as large as the Penn Treebank.
    pub fn of_default_model() -> Result<Self> {
        let tokens = (0..TREEBANK_WORDS as u32).cycle().take(TREEBANK_TOKENS).collect();
        let corpus = Corpus { vocabulary: numbered_vocabulary(TREEBANK_WORDS)?, tokens };
        Ok(Self::of_trainer(&bare_trainer(Isa::best(), corpus, &Options::default(), None)?))
    }

    pub(super) fn of_trainer(trainer: &Trainer) -> Self {
        let settings = trainer.settings();
        Self {
            batch: settings.batch,
            shards: Some(settings.shards),
            candidates: settings.candidates,
            ..Self::of(trainer.model.shape)
        }
    }

    /// A model's sizes, with the small shape's step.
    pub fn of(shape: Shape) -> Self {
        let Shape { words: vocabulary, features, hidden, context, .. } = shape;
        Self { vocabulary, features, hidden, context, ..Self::SMALL }
    }

    /// A model's sizes, with the step that it was trained by if its file records that.
    pub fn of_model(model: &Model) -> Self {
        let recorded = |name: &str| usize::try_from(model.training.as_ref()?.get(name)?.as_u64()?).ok();
        let sizes = Self::of(model.shape);
        let Some(batch) = recorded("batch") else { return sizes };
        let candidates = recorded("candidates").filter(|&count| count > 0).unwrap_or(sizes.candidates);
        Self { batch, shards: recorded("shards"), candidates, ..sizes }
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

    pub(super) fn shape(self) -> Shape {
        let Self { vocabulary: words, features, hidden, context, .. } = self;
        Shape { kind: Kind::Frbm, words, features, hidden, context, stride: 1, stack: 1 }
    }
}
