//! The checkpoint: all that a resumed run needs to end with the same bytes as an uninterrupted one.

use std::{collections::BTreeMap, path::Path};

use frbm_kernels::Matrix;
use serde::{Deserialize, Serialize};

use super::{
    curve::{LearningCurve, Results},
    format_1::OldHeader,
    identity::Identity,
};
use crate::{
    Result,
    model::{Layer, Parameters},
    output::StagedFile,
    tensor_file::{self, CHECKPOINT_ROWS as ROWS, Tensor, TensorFile},
    train::{Trainer, schedule::Schedule},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub identity: Identity,
    pub step: u64,
    pub schedule: Schedule,
    pub decayed: f64,
    pub curve: LearningCurve,
}

/// Writes a checkpoint, which is still to be committed.
pub(super) fn stage(
    path: &Path,
    identity: &Identity,
    trainer: &Trainer,
    results: &Results,
) -> Result<StagedFile> {
    let header = Header {
        identity: identity.clone(),
        step: trainer.state.step,
        schedule: trainer.state.schedule,
        decayed: trainer.state.optimizer.decayed,
        curve: results.curve.clone(),
    };
    let tensors = tensors(trainer, results.best_parameters.as_ref());
    StagedFile::write(path, |out| tensor_file::write(out, &header, &tensors))
}

/// The bytes of the tensors in a checkpoint that has a best model.
pub(super) fn size(trainer: &Trainer) -> u64 {
    let bytes = |tensor: &Tensor<'_>| match tensor {
        Tensor::Floats(_, values) => 4 * values.rows() * values.cols(),
        Tensor::Bytes(bytes) => bytes.len(),
    };
    tensors(trainer, Some(&trainer.model.parameters)).values().map(bytes).sum::<usize>() as u64
}

/// A checkpoint whose header has been read, and migrated if it is old.
pub(super) struct Checkpoint {
    file: TensorFile<'static>,
    pub header: Header,
}

impl Checkpoint {
    pub(super) fn open(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }

        let file = TensorFile::open(path)?;
        if !file.has(ROWS) || !file.verified {
            return Err(file.error("is not a checkpoint as `frbm train` wrote it"));
        }
        let header = match file.header::<Version>()?.format {
            1 => file
                .header::<OldHeader>()?
                .migrate()
                .map_err(|cause| file.error(format!("bad metadata: {cause}")))?,
            _ => file.header()?,
        };
        Ok(Self { file, header })
    }

    /// Puts a new trainer in the checkpoint's state.
    pub(super) fn restore(self, trainer: &mut Trainer) -> Result<Results> {
        let Header { step, schedule, decayed, curve, .. } = self.header;
        trainer.state.step = step;
        trainer.state.schedule = schedule;
        trainer.state.optimizer.decayed = decayed;
        let mut best_parameters = curve.best.map(|_| Parameters::zeros(trainer.model.shape));
        read_tensors(&self.file, trainer, best_parameters.as_mut())?;
        Ok(Results { curve, best_parameters })
    }
}

// The two functions below are all that knows which tensors a checkpoint has.

fn tensors<'a>(trainer: &'a Trainer, best: Option<&'a Parameters>) -> BTreeMap<String, Tensor<'a>> {
    let optimizer = &trainer.state.optimizer;
    let matrices = numbered("current", trainer.model.parameters.tensors())
        .chain(numbered("best", best.into_iter().flat_map(Parameters::tensors)))
        .chain(numbered("optimizer.first", optimizer.first.iter().flat_map(Layer::tensors)))
        .chain(numbered("optimizer.second", optimizer.second.iter().flat_map(Layer::tensors)))
        .chain(numbered("optimizer.center", [&optimizer.center]))
        .chain(numbered("carried", &trainer.state.carried));
    let mut tensors: BTreeMap<_, _> =
        matrices.map(|(name, matrix)| (name, Tensor::matrix(matrix.view()))).collect();
    tensors.insert(ROWS.into(), Tensor::Bytes(bytemuck::cast_slice(&optimizer.rows)));
    tensors
}

fn read_tensors(file: &TensorFile<'_>, trainer: &mut Trainer, best: Option<&mut Parameters>) -> Result<()> {
    let optimizer = &mut trainer.state.optimizer;
    let matrices = numbered("current", trainer.model.parameters.tensors_mut())
        .chain(numbered("best", best.into_iter().flat_map(Parameters::tensors_mut)))
        .chain(numbered("optimizer.first", optimizer.first.iter_mut().flat_map(Layer::tensors_mut)))
        .chain(numbered("optimizer.second", optimizer.second.iter_mut().flat_map(Layer::tensors_mut)))
        .chain(numbered("optimizer.center", [&mut optimizer.center]))
        .chain(numbered("carried", &mut trainer.state.carried));
    for (name, matrix) in matrices {
        file.read(&name, Matrix::view_mut(matrix))?;
    }
    let rows: &mut [u8] = bytemuck::cast_slice_mut(&mut optimizer.rows);
    file.check_shape(ROWS, &[rows.len()])?;
    rows.copy_from_slice(file.bytes(ROWS)?);
    Ok(())
}

fn numbered<T>(prefix: &str, tensors: impl IntoIterator<Item = T>) -> impl Iterator<Item = (String, T)> {
    tensors.into_iter().enumerate().map(move |(index, tensor)| (format!("{prefix}.{index}"), tensor))
}
