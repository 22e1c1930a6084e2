//! What the profiler needs of a trainer: the bytes that a step's tasks hand to each other, and a way to
//! take the same steps again.

use super::{State, Trainer};
use crate::train::phase::Task;
use crate::{
    Estimator, Settings,
    model::{Layer, Parameters, Precision},
    train::estimator,
};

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

/// A place in a run, to go back to.
pub(crate) struct Bookmark {
    parameters: Parameters,
    state: State,
    changed_words: Vec<bool>,
}

impl Trainer {
    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn bookmark(&self) -> Bookmark {
        Bookmark {
            parameters: self.model.parameters.clone(),
            state: self.state.clone(),
            // The estimator's own copy of the words will be out of date.
            changed_words: vec![true; self.changed_words.len()],
        }
    }

    /// The steps that follow are those that followed the bookmark, to the bit.
    pub(crate) fn go_back(&mut self, bookmark: &Bookmark) {
        let saved = bookmark.parameters.tensors();
        for ((_, tensor), (_, saved)) in self.model.parameters.tensors_mut().zip(saved) {
            tensor.view_mut().copy_from(saved.view());
        }
        self.state.clone_from(&bookmark.state);
        self.changed_words.clone_from(&bookmark.changed_words);
    }

    /// The flows of the last step.
    pub(crate) fn traffic(&self) -> Vec<Flow> {
        use Pattern::{FromEachCore, OneToOne, ToEachCore};
        use Task::{Pack, Precondition, Shard, UpdateTile, UpdateWords};
        const FLOAT: usize = size_of::<f32>();

        let shape = self.model.shape;
        let dense = FLOAT * shape.dense_parameters();
        let recurrent = self.model.parameters.layers.iter().filter_map(|layer| layer.recurrent.as_ref());
        let recurrent_values: usize = recurrent.map(|weights| weights.rows() * weights.cols()).sum();
        let packed_values = shape.factored_slots() * shape.features * shape.hidden + recurrent_values;
        let value_bytes =
            if estimator::precision(shape, &self.settings) == Precision::Byte { 1 } else { FLOAT };
        // Each matrix is packed twice: for the forward pass, and transposed for the backward one.
        let packed = 2 * value_bytes * packed_values;
        let packed_from = 2 * FLOAT * packed_values;
        let unpacked = dense - FLOAT * packed_values;

        let row = FLOAT * (shape.features + 1);
        let shard_rows = row * self.gradient.words.iter().map(|shard| shard.words.len()).sum::<usize>();
        let changed_rows = row * self.words_in_step();
        let word_table = match self.settings.estimator {
            _ if !shape.kind.has_embeddings() => 0,
            Estimator::Cd => changed_rows / FLOAT,
            Estimator::MeanField => 2 * changed_rows,
            Estimator::Sampled | Estimator::SampledCd | Estimator::Exact => 0,
        };
        let table_from = if word_table > 0 { changed_rows } else { 0 };

        let optimizer = &self.state.optimizer;
        let momentum: usize = Layer::all_tensors(&optimizer.first).map(|(_, m)| m.rows() * m.cols()).sum();
        let preconditioned = optimizer.preconditioners.iter().map(|block| block.inverse_root.rows());
        let refreshed_from = FLOAT * shape.hidden * preconditioned.sum::<usize>();
        // A tile may fall to another core than last time, and its moments then follow it.
        let moments = 2 * FLOAT * momentum - refreshed_from;

        let flow = |name, writer, reader, bytes, pattern| Flow {
            name,
            writer,
            reader,
            bytes,
            written: bytes,
            pattern,
        };
        let flows = [
            Flow {
                written: packed_from / 2,
                ..flow("weights to pack", UpdateTile, Pack, packed_from, OneToOne)
            },
            Flow { written: 0, ..flow("rows of R to pack", UpdateWords, Pack, table_from, OneToOne) },
            flow("momentum to precondition", UpdateTile, Precondition, refreshed_from, OneToOne),
            flow("packed weights", Pack, Shard, packed, ToEachCore),
            flow("packed words", Pack, Shard, word_table, ToEachCore),
            flow("unpacked weights", UpdateTile, Shard, unpacked, ToEachCore),
            Flow { written: changed_rows, ..flow("rows of R", UpdateWords, Shard, shard_rows, OneToOne) },
            flow("word gradients", Shard, UpdateWords, shard_rows, OneToOne),
            flow("dense sum", Shard, UpdateTile, dense, FromEachCore),
            // One trip serves to read and to write them.
            Flow { written: 0, ..flow("moments", UpdateTile, UpdateTile, moments, OneToOne) },
        ];
        flows.into_iter().filter(|flow| flow.bytes > 0).collect()
    }

    /// The distinct words of the last step's shards.
    fn words_in_step(&self) -> usize {
        let words = self.gradient.words.iter().flat_map(|shard| &shard.words);
        words.collect::<foldhash::HashSet<_>>().len()
    }
}
