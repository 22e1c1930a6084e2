//! The safetensors container of models and checkpoints. A file has, in order:
//!
//! 1. The length of its index.
//! 2. The *index*: JSON that gives each tensor's name, type, shape and place. Under one key of its metadata
//!    it has frbm's own *header*, which is JSON too, and holds the format's number and a [`checksum`] over
//!    everything.
//! 3. The tensors' values.

mod checksum;
mod read;
mod storage;
mod write;

pub(crate) use read::TensorFile;
pub(crate) use write::{Tensor, write};

const MODEL_FORMAT: u64 = 1;
const CHECKPOINT_FORMAT: u64 = 2;
/// The tensor that every checkpoint has, and no model.
pub(crate) const CHECKPOINT_ROWS: &str = "optimizer.rows";
/// The key of the index's metadata that holds the header.
const METADATA_KEY: &str = "frbm";

const _: () = assert!(cfg!(target_endian = "little"), "tensors are written as they lie in memory");

/// The format that this release writes, which is also the newest that it reads.
fn newest_format(is_checkpoint: bool) -> u64 {
    if is_checkpoint { CHECKPOINT_FORMAT } else { MODEL_FORMAT }
}

/// Whether no value is a NaN or an infinity. It has no early exit, so that it vectorises.
pub(crate) fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}
