//! Opens a file, checks it, and reads its tensors by name.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    io::{self, BufRead, Read},
    path::Path,
};

use frbm_kernels::MatMut;
use safetensors::{Dtype, tensor::TensorInfo};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    CHECKPOINT_ROWS, METADATA_KEY, all_finite,
    checksum::{CHECKSUM_PREFIX, Checksum},
    newest_format,
    storage::Storage,
};
use crate::{Error, Message, Result, text::open_file};

struct StoredTensor {
    info: TensorInfo,
    /// A `U8` tensor, once it has been read from disk.
    bytes: OnceCell<Vec<u8>>,
}

impl StoredTensor {
    fn len(&self) -> usize {
        self.info.data_offsets.1 - self.info.data_offsets.0
    }
}

/// An open file whose index, format number and checksum have been checked.
pub(crate) struct TensorFile<'a> {
    name: String,
    header: Map<String, Value>,
    storage: Storage<'a>,
    data_start: u64,
    tensors: BTreeMap<String, StoredTensor>,
    /// Whether it had a checksum, which vouches for every value.
    pub verified: bool,
}

impl<'a> TensorFile<'a> {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let mut file = open_file(path)?;
        let storage = if file.metadata().map_err(Error::io(path))?.is_file() {
            Storage::Disk(file)
        } else {
            // A pipe can be read only once.
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).map_err(Error::io(path))?;
            Storage::Memory(bytes.into())
        };
        Self::new(path.display().to_string(), storage)
    }

    pub(crate) fn parse(name: &str, bytes: &'a [u8]) -> Result<Self> {
        Self::new(name.to_string(), Storage::Memory(bytes.into()))
    }

    fn new(name: String, storage: Storage<'a>) -> Result<Self> {
        let (index, data_start) = storage.read_index(&name)?;
        let Some(header) = index.metadata().as_ref().and_then(|keys| keys.get(METADATA_KEY)) else {
            return Err(Error::content(name, "is a safetensors file, but has no `frbm` metadata"));
        };
        let header = serde_json::from_str(header)
            .map_err(|cause| Error::content(&name, format!("bad metadata: {cause}")))?;
        let stored = |info: &TensorInfo| StoredTensor { info: info.clone(), bytes: OnceCell::new() };
        let tensors = index.tensors().into_iter().map(|(name, info)| (name, stored(info))).collect();
        let mut file = Self { name, header, storage, data_start, tensors, verified: false };
        file.check_format()?;
        file.verify_checksum()?;
        Ok(file)
    }

    fn data(&self, tensor: &StoredTensor) -> Result<Box<dyn BufRead + '_>> {
        let start = self.data_start + tensor.info.data_offsets.0 as u64;
        self.storage.reader(start, tensor.len() as u64).map_err(Error::io(&self.name))
    }

    fn check_format(&self) -> Result<()> {
        let newest = newest_format(self.has(CHECKPOINT_ROWS));
        match self.header.get("format").and_then(Value::as_u64) {
            Some(format) if (1..=newest).contains(&format) => Ok(()),
            Some(newer) if newer > newest => Err(self.error(format!(
                "has format {newer}, newer than this release's format {newest}; upgrade frbm"
            ))),
            _ => Err(self.error("its metadata has no valid `format`")),
        }
    }

    /// Takes the checksum out of the header, and compares it with the file's content. A file may have none.
    fn verify_checksum(&mut self) -> Result<()> {
        // If the key is missing, a value that looks like a checksum counts too. Otherwise damage to the key's
        // name would switch the check off.
        let is_checksum =
            |value: &&Value| value.as_str().is_some_and(|text| text.starts_with(CHECKSUM_PREFIX));
        let stored =
            self.header.remove("checksum").or_else(|| self.header.values().find(is_checksum).cloned());
        let Some(stored) = stored.filter(|stored| !stored.is_null()) else { return Ok(()) };
        let mut checksum = Checksum::new(&self.header);
        for (name, tensor) in &self.tensors {
            checksum.add_from(name, &mut self.data(tensor)?).map_err(Error::io(&self.name))?;
        }
        if stored == checksum.finish() {
            self.verified = true;
            return Ok(());
        }
        Err(self.error(
            "is damaged: its checksum does not match (after editing a file, remove its `checksum` key)",
        ))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn error(&self, cause: impl Into<Message>) -> Error {
        Error::content(&self.name, cause)
    }

    pub(crate) fn header<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(self.header.clone().into())
            .map_err(|cause| self.error(format!("bad metadata: {cause}")))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn tensor(&self, name: &str) -> Result<&StoredTensor> {
        self.tensors.get(name).ok_or_else(|| self.error(format!("has no tensor `{name}`")))
    }

    /// A tensor that must be of type `dtype`.
    fn tensor_of_type(&self, name: &str, dtype: Dtype) -> Result<&StoredTensor> {
        let tensor = self.tensor(name)?;
        let found = tensor.info.dtype;
        if found != dtype {
            return Err(self.error(format!("tensor `{name}` is {found}, but should be {dtype}")));
        }
        Ok(tensor)
    }

    pub(crate) fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.tensor(name)?.info.shape)
    }

    pub(crate) fn check_shape(&self, name: &str, expected: &[usize]) -> Result<()> {
        match self.shape(name)? {
            shape if shape == expected => Ok(()),
            shape => {
                Err(self.error(format!("tensor `{name}` has shape {shape:?}, but should have {expected:?}")))
            }
        }
    }

    /// A `U8` tensor's values.
    pub(crate) fn bytes(&self, name: &str) -> Result<&[u8]> {
        let tensor = self.tensor_of_type(name, Dtype::U8)?;
        if let Storage::Memory(bytes) = &self.storage {
            let start = self.data_start as usize + tensor.info.data_offsets.0;
            return Ok(&bytes[start..][..tensor.len()]);
        }
        let mut bytes = Vec::new();
        let no_room = |_| Error::memory(format!("{}: tensor `{name}` does not fit in memory", self.name));
        bytes.try_reserve_exact(tensor.len()).map_err(no_room)?;
        bytes.resize(tensor.len(), 0);
        self.data(tensor)?.read_exact(&mut bytes).map_err(Error::io(&self.name))?;
        Ok(tensor.bytes.get_or_init(|| bytes))
    }

    /// An `I32` tensor's bits.
    pub(crate) fn integers(&self, name: &str) -> Result<Vec<u32>> {
        let tensor = self.tensor_of_type(name, Dtype::I32)?;
        let mut values = vec![0; tensor.len() / size_of::<u32>()];
        self.data(tensor)?
            .read_exact(bytemuck::cast_slice_mut(&mut values))
            .map_err(Error::io(&self.name))?;
        Ok(values)
    }

    /// Fills `out` from a tensor of `F32` or `F64`, which must have just as many values, all of them finite.
    pub(crate) fn read(&self, name: &str, mut out: MatMut<'_>) -> Result<()> {
        let tensor = self.tensor(name)?;
        let width = match tensor.info.dtype {
            Dtype::F32 => 4,
            Dtype::F64 => 8,
            other => return Err(self.error(format!("tensor `{name}` is {other}, but should be F32"))),
        };
        if tensor.len() != width * out.rows() * out.cols() {
            return Err(self.error(format!("tensor `{name}` has the wrong size")));
        }
        let mut data = self.data(tensor)?;
        for row in 0..out.rows() {
            let row = out.row(row);
            let filled = match tensor.info.dtype {
                Dtype::F32 => data.read_exact(bytemuck::cast_slice_mut(row)),
                _ => read_rounded(&mut data, row),
            };
            filled.map_err(Error::io(&self.name))?;
            if !all_finite(row) {
                return Err(self.error(format!("tensor `{name}` holds a NaN or an infinity")));
            }
        }
        Ok(())
    }
}

/// Fills `row` from `F64` values.
fn read_rounded(data: &mut dyn Read, row: &mut [f32]) -> io::Result<()> {
    for value in row {
        let mut bytes = [0; 8];
        data.read_exact(&mut bytes)?;
        *value = f64::from_le_bytes(bytes) as f32;
    }
    Ok(())
}
