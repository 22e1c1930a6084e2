//! The checkpoint: all that a resumed run needs to end with the same bytes as an uninterrupted one.

use std::{collections::BTreeMap, path::Path};

use frbm_kernels::Matrix;
use serde::{Deserialize, Serialize};

use super::{
    curve::{LearningCurve, Results},
    format_1::{self, OldHeader},
    identity::Identity,
};
use crate::{
    Result,
    model::{Layer, Parameters, TensorName},
    output::StagedFile,
    tensor_file::{self, CHECKPOINT_ROWS as ROWS, Tensor, TensorFile},
    train::{Trainer, diagnostics::Tally, update::Schedule},
};

/// The running mean of the first layer's hidden units.
const CENTER: &str = "optimizer.center.0";

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub identity: Identity,
    pub step: u64,
    pub schedule: Schedule,
    pub decayed: f64,
    pub curve: LearningCurve,
    #[serde(default)]
    pub tally: Tally,
}

/// Writes a checkpoint beside `path`. It replaces the old one only once the caller commits it.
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
        tally: trainer.state.tally.clone(),
    };
    let tensors = tensors(trainer, results.best_parameters.as_ref());
    StagedFile::write(path, |out| tensor_file::write(out, &header, &tensors))
}

/// The bytes of the tensors in a checkpoint that has a best model.
pub(super) fn size(trainer: &Trainer) -> u64 {
    let tensors = tensors(trainer, Some(&trainer.model.parameters));
    tensors.values().map(|tensor| tensor.bytes() as u64).sum()
}

/// A checkpoint whose header has been read, and migrated if it is old.
pub(super) struct Checkpoint {
    file: TensorFile<'static>,
    is_format_1: bool,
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
            return Err(file.error("is not a checkpoint as training wrote it"));
        }
        let is_format_1 = file.header::<Version>()?.format == 1;
        let header = if is_format_1 {
            let header = file.header::<OldHeader>()?.migrate();
            header.map_err(|cause| file.error(format!("bad metadata: {cause}")))?
        } else {
            file.header()?
        };
        Ok(Self { file, is_format_1, header })
    }

    /// Puts a new trainer in the checkpoint's state.
    pub(super) fn restore(self, trainer: &mut Trainer) -> Result<Results> {
        let Header { step, schedule, decayed, curve, tally, .. } = self.header;
        trainer.state.step = step;
        trainer.state.tally = tally;
        trainer.state.schedule = schedule;
        trainer.state.optimizer.decayed = decayed;
        let mut best_parameters = curve.best.map(|_| Parameters::zeros(trainer.model.shape));
        read_tensors(&self.file, self.is_format_1, trainer, best_parameters.as_mut())?;
        Ok(Results { curve, best_parameters })
    }
}

// Only the two functions below know which tensors a checkpoint has. They must list the same ones.

fn tensors<'a>(trainer: &'a Trainer, best: Option<&'a Parameters>) -> BTreeMap<String, Tensor<'a>> {
    let optimizer = &trainer.state.optimizer;
    let mut tensors = BTreeMap::from([(ROWS.into(), Tensor::Bytes(bytemuck::cast_slice(&optimizer.rows)))]);
    let mut add = |name: String, matrix: &'a Matrix| {
        tensors.insert(name, Tensor::matrix(matrix.view()));
    };
    let named = in_group("current", trainer.model.parameters.tensors())
        .chain(in_group("best", best.into_iter().flat_map(Parameters::tensors)))
        .chain(in_group("optimizer.first", Layer::all_tensors(&optimizer.first)))
        .chain(in_group("optimizer.second", Layer::all_tensors(&optimizer.second)));
    for (group, name, matrix) in named {
        add(format!("{group}.{name}"), matrix);
    }
    for (index, preconditioner) in optimizer.preconditioners.iter().enumerate() {
        add(format!("optimizer.covariance.{index}"), &preconditioner.covariance);
        add(format!("optimizer.inverse_root.{index}"), &preconditioner.inverse_root);
    }
    add(CENTER.into(), &optimizer.center);
    for (layer, states) in trainer.state.carried.iter().enumerate() {
        add(format!("carried.{layer}"), states);
    }
    tensors
}

fn read_tensors(
    file: &TensorFile<'_>,
    is_format_1: bool,
    trainer: &mut Trainer,
    best: Option<&mut Parameters>,
) -> Result<()> {
    let layers = trainer.model.shape.stack;
    let optimizer = &mut trainer.state.optimizer;
    let named = in_group("current", trainer.model.parameters.tensors_mut())
        .chain(in_group("best", best.into_iter().flat_map(Parameters::tensors_mut)))
        .chain(in_group("optimizer.first", Layer::all_tensors_mut(&mut optimizer.first)))
        .chain(in_group("optimizer.second", Layer::all_tensors_mut(&mut optimizer.second)));
    for (group, name, matrix) in named {
        let name = if is_format_1 {
            format_1::tensor_number(group, name, layers).to_string()
        } else {
            name.to_string()
        };
        file.read(&format!("{group}.{name}"), matrix.view_mut())?;
    }
    for (index, preconditioner) in optimizer.preconditioners.iter_mut().enumerate() {
        file.read(&format!("optimizer.covariance.{index}"), preconditioner.covariance.view_mut())?;
        file.read(&format!("optimizer.inverse_root.{index}"), preconditioner.inverse_root.view_mut())?;
    }
    file.read(CENTER, optimizer.center.view_mut())?;

    // Format 1 kept the state after the text's last window too, which nothing reads.
    let spare_rows = usize::from(is_format_1 && trainer.settings.takes_whole_text());
    for (layer, states) in trainer.state.carried.iter_mut().enumerate() {
        let streams = states.rows();
        states.reshape(streams + spare_rows, states.cols());
        file.read(&format!("carried.{layer}"), states.view_mut())?;
        states.reshape(streams, states.cols());
    }

    let rows: &mut [u8] = bytemuck::cast_slice_mut(&mut optimizer.rows);
    file.check_shape(ROWS, &[rows.len()])?;
    rows.copy_from_slice(file.bytes(ROWS)?);
    Ok(())
}

/// Each of `tensors`, with the `group` that starts its name in the file.
fn in_group<T>(
    group: &'static str,
    tensors: impl Iterator<Item = (TensorName, T)>,
) -> impl Iterator<Item = (&'static str, TensorName, T)> {
    tensors.map(move |(name, tensor)| (group, name, tensor))
}
