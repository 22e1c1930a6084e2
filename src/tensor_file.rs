//! The safetensors container of models and checkpoints: one JSON header, with a checksum over everything.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
};

use frbm_kernels::{MatMut, MatRef};
use safetensors::{
    Dtype, SafeTensors,
    tensor::{Metadata, TensorInfo, TensorView},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// The format that this release writes, and the newest that it reads.
pub(crate) const FORMAT: u64 = 1;
/// The tensor that every checkpoint has, and no model.
pub(crate) const CHECKPOINT_ROWS: &str = "optimizer.rows";
const METADATA_KEY: &str = "frbm";
const CHECKSUM_PREFIX: &str = "crc32:";

const _: () = assert!(cfg!(target_endian = "little"), "tensors are written as they lie in memory");

pub(crate) enum Tensor<'a> {
    Floats(Vec<usize>, MatRef<'a>),
    Bytes(&'a [u8]),
}

impl<'a> Tensor<'a> {
    pub(crate) fn matrix(values: MatRef<'a>) -> Self {
        Self::Floats(vec![values.rows(), values.cols()], values)
    }

    fn pieces(&self) -> Vec<&'a [u8]> {
        match *self {
            Self::Floats(_, values) => {
                (0..values.rows()).map(|row| bytemuck::cast_slice(values.row(row))).collect()
            }
            Self::Bytes(bytes) => vec![bytes],
        }
    }

    fn describe(&self, start: usize) -> TensorInfo {
        let (dtype, shape, len) = match self {
            Self::Floats(shape, values) => (Dtype::F32, shape.clone(), 4 * values.rows() * values.cols()),
            Self::Bytes(bytes) => (Dtype::U8, vec![bytes.len()], bytes.len()),
        };
        TensorInfo { dtype, shape, data_offsets: (start, start + len) }
    }
}

/// Covers the header without its checksum, then each tensor in the order of their names.
struct Checksum(crc32fast::Hasher);

impl Checksum {
    fn new(header: &Map<String, Value>) -> Self {
        let (mut hasher, mut header) = (crc32fast::Hasher::new(), Value::Object(header.clone()));
        header.sort_all_objects();
        hasher.update(header.to_string().as_bytes());
        Self(hasher)
    }

    fn add(&mut self, name: &str, pieces: &[&[u8]]) {
        self.0.update(name.as_bytes());
        pieces.iter().for_each(|piece| self.0.update(piece));
    }

    fn finish(self) -> String {
        format!("{CHECKSUM_PREFIX}{:08x}", self.0.finalize())
    }
}

/// Streams the tensors out, so that saving needs no second copy of them.
pub(crate) fn write(
    out: &mut dyn Write,
    header: &impl Serialize,
    tensors: &BTreeMap<String, Tensor<'_>>,
) -> io::Result<()> {
    let mut header: Map<String, Value> = serde_json::from_value(serde_json::to_value(header)?)?;
    header.insert("format".into(), FORMAT.into());
    let mut checksum = Checksum::new(&header);
    tensors.iter().for_each(|(name, tensor)| checksum.add(name, &tensor.pieces()));
    header.insert("checksum".into(), checksum.finish().into());

    // Floats come first, which keeps them aligned.
    let mut ordered: Vec<_> = tensors.iter().collect();
    ordered.sort_by_key(|(_, tensor)| matches!(tensor, Tensor::Bytes(_)));
    let mut infos: Vec<(String, TensorInfo)> = Vec::new();
    for (name, tensor) in &ordered {
        infos.push((
            name.to_string(),
            tensor.describe(infos.last().map_or(0, |(_, last)| last.data_offsets.1)),
        ));
    }
    let keys = HashMap::from([(METADATA_KEY.to_string(), Value::Object(header).to_string())]);
    let mut index = serde_json::to_vec(&Metadata::new(Some(keys), infos).map_err(io::Error::other)?)?;
    index.resize(index.len().next_multiple_of(8), b' ');

    out.write_all(&(index.len() as u64).to_le_bytes())?;
    out.write_all(&index)?;
    ordered.iter().flat_map(|(_, tensor)| tensor.pieces()).try_for_each(|piece| out.write_all(piece))
}

/// A file whose container, format number and checksum are sound.
pub(crate) struct TensorFile<'a> {
    name: &'a str,
    header: Map<String, Value>,
    tensors: BTreeMap<String, TensorView<'a>>,
    /// Whether it had a checksum, which vouches for every value.
    pub verified: bool,
}

impl<'a> TensorFile<'a> {
    pub(crate) fn parse(name: &'a str, bytes: &'a [u8]) -> Result<Self> {
        let broken =
            |cause| Error::content(name, format!("is truncated, damaged or not a model file ({cause})"));
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(broken)?;
        let tensors = SafeTensors::deserialize(bytes).map_err(broken)?.tensors().into_iter().collect();
        let Some(header) = metadata.metadata().as_ref().and_then(|keys| keys.get(METADATA_KEY)) else {
            return Err(Error::content(name, "is a safetensors file, but has no `frbm` metadata"));
        };
        let header = serde_json::from_str(header)
            .map_err(|cause| Error::content(name, format!("bad metadata: {cause}")))?;
        let mut file = Self { name, header, tensors, verified: false };
        file.check_format()?;
        file.check_sum()?;
        Ok(file)
    }

    fn check_format(&self) -> Result<()> {
        match self.header.get("format").and_then(Value::as_u64) {
            Some(FORMAT) => Ok(()),
            Some(newer) if newer > FORMAT => Err(self.error(format!(
                "has format {newer}, newer than this release's format {FORMAT}; upgrade frbm"
            ))),
            _ => Err(self.error("its metadata has no valid `format`")),
        }
    }

    fn check_sum(&mut self) -> Result<()> {
        // Found by its value, so that damage to the key's name cannot switch the check off.
        let is_checksum =
            |value: &&Value| value.as_str().is_some_and(|text| text.starts_with(CHECKSUM_PREFIX));
        let stored =
            self.header.remove("checksum").or_else(|| self.header.values().find(is_checksum).cloned());
        let Some(stored) = stored.filter(|stored| !stored.is_null()) else { return Ok(()) };
        let mut checksum = Checksum::new(&self.header);
        self.tensors.iter().for_each(|(name, tensor)| checksum.add(name, &[tensor.data()]));
        if stored == checksum.finish() {
            self.verified = true;
            return Ok(());
        }
        Err(self.error(
            "is damaged: its checksum does not match (after editing a file, remove its `checksum` key)",
        ))
    }

    pub(crate) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::content(self.name, cause)
    }

    pub(crate) fn header<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(self.header.clone().into())
            .map_err(|cause| self.error(format!("bad metadata: {cause}")))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn tensor(&self, name: &str) -> Result<&TensorView<'a>> {
        self.tensors.get(name).ok_or_else(|| self.error(format!("has no tensor `{name}`")))
    }

    pub(crate) fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(self.tensor(name)?.shape())
    }

    pub(crate) fn check_shape(&self, name: &str, expected: &[usize]) -> Result<()> {
        match self.shape(name)? {
            shape if shape == expected => Ok(()),
            shape => {
                Err(self.error(format!("tensor `{name}` has shape {shape:?}, but should have {expected:?}")))
            }
        }
    }

    pub(crate) fn bytes(&self, name: &str) -> Result<&'a [u8]> {
        match self.tensor(name)? {
            tensor if tensor.dtype() == Dtype::U8 => Ok(tensor.data()),
            tensor => Err(self.error(format!("tensor `{name}` is {}, but should be U8", tensor.dtype()))),
        }
    }

    /// Fills `out` with a tensor of as many finite values.
    pub(crate) fn read(&self, name: &str, mut out: MatMut<'_>) -> Result<()> {
        let tensor = self.tensor(name)?;
        let width = match tensor.dtype() {
            Dtype::F32 => 4,
            Dtype::F64 => 8,
            other => return Err(self.error(format!("tensor `{name}` is {other}, but should be F32"))),
        };
        if tensor.data().len() != width * out.rows() * out.cols() {
            return Err(self.error(format!("tensor `{name}` has the wrong size")));
        }
        for (row, bytes) in tensor.data().chunks((width * out.cols()).max(1)).enumerate() {
            let row = out.row(row);
            match width {
                4 => bytemuck::cast_slice_mut(row).copy_from_slice(bytes),
                _ => row
                    .iter_mut()
                    .zip(bytes.as_chunks().0)
                    .for_each(|(out, &value)| *out = f64::from_le_bytes(value) as f32),
            }
            if !all_finite(row) {
                return Err(self.error(format!("tensor `{name}` holds a NaN or an infinity")));
            }
        }
        Ok(())
    }
}

/// Without an early exit, so that it vectorises.
pub(crate) fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}
