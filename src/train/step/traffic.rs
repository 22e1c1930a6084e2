//! The bytes that a step's tasks hand to each other, from which the profiler predicts how a step scales.

use super::Trainer;
use crate::{
    Estimator, Settings,
    model::{Layer, Precision},
    train::{estimator, phase::Task},
};

const FLOAT: usize = size_of::<f32>();

/// Bytes that one kind of task writes and another reads, so that they may cross between cores.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flow {
    pub name: &'static str,
    pub writer: Task,
    pub reader: Task,
    /// The bytes that are read.
    pub bytes: usize,
    /// The bytes that are written: fewer if several tasks read each, and none if another flow has them.
    pub written: usize,
    pub pattern: Pattern,
}

/// How a flow's bytes are spread over the cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// Each byte has one writer and one reader.
    OneToOne,
    /// Each core that runs a reader reads all of them.
    ToEachCore,
    /// Each core that runs a writer has that many of its own.
    FromEachCore,
}

impl Flow {
    /// A flow in which every byte that is written is read.
    fn new(name: &'static str, writer: Task, reader: Task, bytes: usize, pattern: Pattern) -> Self {
        Self { name, writer, reader, bytes, written: bytes, pattern }
    }

    fn written(self, written: usize) -> Self {
        Self { written, ..self }
    }
}

impl Trainer {
    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The flows of the last step.
    pub(crate) fn traffic(&self) -> Vec<Flow> {
        use Pattern::{FromEachCore, OneToOne, ToEachCore};
        use Task::{Pack, Precondition, Shard, UpdateTile, UpdateWords};

        let shape = self.model.shape;
        let dense = FLOAT * shape.dense_parameters();
        let weights_to_pack = FLOAT * self.packed_values();
        let value_bytes = match estimator::precision(shape, &self.settings) {
            Precision::Byte => 1,
            Precision::Float => FLOAT,
        };
        // Each matrix is packed twice: for the forward pass, and transposed for the backward one.
        let packed = 2 * value_bytes * self.packed_values();

        // A word has its embedding and its bias.
        let word_bytes = FLOAT * (shape.features + 1);
        let words_of_shards: usize = self.gradient.words.iter().map(|shard| shard.words.len()).sum();
        let shard_rows = word_bytes * words_of_shards;
        let changed_rows = word_bytes * self.words_in_step();
        let packed_words = self.packed_word_bytes(changed_rows);
        let rows_to_pack = if packed_words > 0 { changed_rows } else { 0 };

        let optimizer = &self.state.optimizer;
        let first_moments = Layer::all_tensors(&optimizer.first);
        let moment_values: usize = first_moments.map(|(_, tensor)| tensor.rows() * tensor.cols()).sum();
        let preconditioned_rows: usize =
            optimizer.preconditioners.iter().map(|block| block.inverse_root.rows()).sum();
        let preconditioned = FLOAT * shape.hidden * preconditioned_rows;
        // A tile may fall to another core than last time, and its moments then follow it. A preconditioned
        // tile has no second moment.
        let moments = 2 * FLOAT * moment_values - preconditioned;

        let flows = [
            Flow::new("weights to pack", UpdateTile, Pack, 2 * weights_to_pack, OneToOne)
                .written(weights_to_pack),
            Flow::new("rows of R to pack", UpdateWords, Pack, rows_to_pack, OneToOne).written(0),
            Flow::new("momentum to precondition", UpdateTile, Precondition, preconditioned, OneToOne),
            Flow::new("packed weights", Pack, Shard, packed, ToEachCore),
            Flow::new("packed words", Pack, Shard, packed_words, ToEachCore),
            Flow::new("unpacked weights", UpdateTile, Shard, dense - weights_to_pack, ToEachCore),
            Flow::new("rows of R", UpdateWords, Shard, shard_rows, OneToOne).written(changed_rows),
            Flow::new("word gradients", Shard, UpdateWords, shard_rows, OneToOne),
            Flow::new("dense sum", Shard, UpdateTile, dense, FromEachCore),
            // One trip serves to read and to write them.
            Flow::new("moments", UpdateTile, UpdateTile, moments, OneToOne).written(0),
        ];
        flows.into_iter().filter(|flow| flow.bytes > 0).collect()
    }

    /// The values in the matrices that each step packs: the factored slots' W, and each A.
    fn packed_values(&self) -> usize {
        let shape = self.model.shape;
        let recurrent = self.model.parameters.layers.iter().filter_map(|layer| layer.recurrent.as_ref());
        let recurrent_values: usize = recurrent.map(|weights| weights.rows() * weights.cols()).sum();
        shape.factored_slots() * shape.features * shape.hidden + recurrent_values
    }

    /// The bytes of the estimator's own copy of R that a step rewrites, when `changed_rows` bytes of R have
    /// changed.
    fn packed_word_bytes(&self, changed_rows: usize) -> usize {
        match self.settings.estimator {
            _ if !self.model.shape.kind.has_embeddings() => 0,
            // It keeps a byte for each float.
            Estimator::Cd => changed_rows / FLOAT,
            // It keeps both R and Rᵀ.
            Estimator::MeanField => 2 * changed_rows,
            Estimator::Sampled | Estimator::SampledCd | Estimator::Exact => 0,
        }
    }

    /// The distinct words of the last step's shards.
    fn words_in_step(&self) -> usize {
        let words = self.gradient.words.iter().flat_map(|shard| &shard.words);
        words.collect::<foldhash::HashSet<_>>().len()
    }
}
