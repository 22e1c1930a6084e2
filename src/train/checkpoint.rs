//! The checkpoint: all that a resumed run needs to end with the same bytes as an uninterrupted one.

use std::{collections::BTreeMap, path::Path};

use frbm_kernels::Matrix;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CurvePoint, Trainer, schedule::Schedule};
use crate::{
    Error, Result,
    model::{Layer, Parameters},
    tensor_file::{self, CHECKPOINT_ROWS as ROWS, Tensor, TensorFile},
    write_atomically,
};

/// What validation has found so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub curve: Vec<CurvePoint>,
    /// The point of the curve whose model is kept, and its parameters.
    pub best: Option<CurvePoint>,
    #[serde(skip)]
    pub best_parameters: Option<Parameters>,
    pub seconds: f64,
    pub validation_seconds: f64,
}

/// What must be the same for a run to resume: each setting, and a checksum of each input.
pub(super) type Identity = Map<String, Value>;

#[derive(Serialize, Deserialize)]
struct Header {
    identity: Identity,
    step: u64,
    schedule: Schedule,
    decayed: f64,
    record: Record,
}

fn named<T>(prefix: &str, tensors: impl IntoIterator<Item = T>) -> impl Iterator<Item = (String, T)> {
    tensors.into_iter().enumerate().map(move |(index, tensor)| (format!("{prefix}.{index}"), tensor))
}

pub(super) fn save(path: &Path, identity: &Identity, trainer: &Trainer, record: &Record) -> Result<()> {
    let (state, optimizer) = (&trainer.state, &trainer.state.optimizer);
    let matrices = named("current", trainer.model.parameters.tensors())
        .chain(named("best", record.best_parameters.iter().flat_map(Parameters::tensors)))
        .chain(named("optimizer.first", optimizer.first.iter().flat_map(Layer::tensors)))
        .chain(named("optimizer.second", optimizer.second.iter().flat_map(Layer::tensors)))
        .chain(named("optimizer.center", [&optimizer.center]))
        .chain(named("carried", &state.carried));
    let mut tensors: BTreeMap<_, _> =
        matrices.map(|(name, matrix)| (name, Tensor::matrix(matrix.view()))).collect();
    tensors.insert(ROWS.into(), Tensor::Bytes(bytemuck::cast_slice(&optimizer.rows)));
    let record = Record { curve: record.curve.clone(), best_parameters: None, ..*record };
    let header = Header {
        identity: identity.clone(),
        step: state.step,
        schedule: state.schedule,
        decayed: optimizer.decayed,
        record,
    };
    write_atomically(path, |out| tensor_file::write(out, &header, &tensors))
}

/// Puts a new trainer in the checkpoint's state.
pub(super) fn restore(path: &Path, identity: &Identity, trainer: &mut Trainer) -> Result<Record> {
    let (name, bytes) = (path.display().to_string(), std::fs::read(path).map_err(Error::io(path))?);
    let file = TensorFile::parse(&name, &bytes)?;
    if !file.has(ROWS) || !file.verified {
        return Err(file.error("is not a checkpoint as `frbm train` wrote it"));
    }
    let Header { identity: saved, step, schedule, decayed, mut record } = file.header()?;
    if let Some(changes) = differences(&saved, identity) {
        return Err(file.error(format!("cannot resume, because {changes}")));
    }

    let (state, optimizer) = (&mut trainer.state.carried, &mut trainer.state.optimizer);
    record.best_parameters = record.best.map(|_| Parameters::zeros(trainer.model.shape));
    let matrices = named("current", trainer.model.parameters.tensors_mut())
        .chain(named("best", record.best_parameters.iter_mut().flat_map(Parameters::tensors_mut)))
        .chain(named("optimizer.first", optimizer.first.iter_mut().flat_map(Layer::tensors_mut)))
        .chain(named("optimizer.second", optimizer.second.iter_mut().flat_map(Layer::tensors_mut)))
        .chain(named("optimizer.center", [&mut optimizer.center]))
        .chain(named("carried", state));
    for (name, matrix) in matrices {
        file.read(&name, Matrix::view_mut(matrix))?;
    }
    let rows: &mut [u8] = bytemuck::cast_slice_mut(&mut optimizer.rows);
    file.check_shape(ROWS, &[rows.len()])?;
    rows.copy_from_slice(file.bytes(ROWS)?);
    optimizer.decayed = decayed;
    (trainer.state.step, trainer.state.schedule) = (step, schedule);
    Ok(record)
}

fn differences(saved: &Identity, now: &Identity) -> Option<String> {
    let describe = |(key, old): (&String, &Value)| match now.get(key).unwrap_or(&Value::Null) {
        new if new == old => None,
        _ if key.starts_with("the ") => Some(format!("{key} has changed")),
        new => Some(format!("{} was {old} and is now {new}", key.replace('_', "-"))),
    };
    let changes: Vec<String> = saved.iter().filter_map(describe).collect();
    (!changes.is_empty()).then(|| changes.join(", and "))
}
