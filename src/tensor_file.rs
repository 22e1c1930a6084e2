//! The safetensors container of models and checkpoints: one JSON header, with a checksum over everything.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::Path,
};

use frbm_kernels::{MatMut, MatRef};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    Error, Message, Result,
    message::{message, mix},
    text::{SIGNATURE_BYTES, Signature, open_file},
};

/// The formats that this release writes, and the newest that it reads.
const MODEL_FORMAT: u64 = 1;
const CHECKPOINT_FORMAT: u64 = 2;
/// The tensor that every checkpoint has, and no model.
pub(crate) const CHECKPOINT_ROWS: &str = "optimizer.rows";
const METADATA_KEY: &str = "frbm";
const CHECKSUM_PREFIX: &str = "crc32:";
/// A file starts with the length of its index, in this many bytes.
const LENGTH_BYTES: u64 = 8;
/// The limit that safetensors sets.
const LONGEST_INDEX: u64 = 100_000_000;

const _: () = assert!(cfg!(target_endian = "little"), "tensors are written as they lie in memory");

pub(crate) enum Tensor<'a> {
    Floats(Vec<usize>, MatRef<'a>),
    /// Written as `I32`, which every reader of the format has.
    Integers(Vec<usize>, &'a [u32]),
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
            Self::Integers(_, values) => vec![bytemuck::cast_slice(values)],
            Self::Bytes(bytes) => vec![bytes],
        }
    }

    /// Its size in a file.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Floats(_, values) => size_of::<f32>() * values.rows() * values.cols(),
            Self::Integers(_, values) => size_of_val(*values),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    fn describe(&self, start: usize) -> TensorInfo {
        let (dtype, shape) = match self {
            Self::Floats(shape, _) => (Dtype::F32, shape.clone()),
            Self::Integers(shape, _) => (Dtype::I32, shape.clone()),
            Self::Bytes(bytes) => (Dtype::U8, vec![bytes.len()]),
        };
        TensorInfo { dtype, shape, data_offsets: (start, start + self.bytes()) }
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

    fn add_from(&mut self, name: &str, data: &mut dyn BufRead) -> io::Result<()> {
        self.0.update(name.as_bytes());
        while let piece @ [_, ..] = data.fill_buf()? {
            self.0.update(piece);
            let len = piece.len();
            data.consume(len);
        }
        Ok(())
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
    let format = if tensors.contains_key(CHECKPOINT_ROWS) { CHECKPOINT_FORMAT } else { MODEL_FORMAT };
    header.insert("format".into(), format.into());
    let mut checksum = Checksum::new(&header);
    tensors.iter().for_each(|(name, tensor)| checksum.add(name, &tensor.pieces()));
    header.insert("checksum".into(), checksum.finish().into());

    // Bytes come last, which keeps the others aligned.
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

/// Where a file's bytes are.
enum Storage<'a> {
    Memory(Cow<'a, [u8]>),
    /// They are read as they are needed, so that loading needs no second copy of the tensors.
    Disk(File),
}

impl Storage<'_> {
    fn len(&self) -> io::Result<u64> {
        match self {
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::Disk(file) => Ok(file.metadata()?.len()),
        }
    }

    /// `len` bytes from `start`, which must lie within the file. Only one reader may be in use at a time.
    fn reader(&self, start: u64, len: u64) -> io::Result<Box<dyn BufRead + '_>> {
        match self {
            Self::Memory(bytes) => Ok(Box::new(&bytes[start as usize..][..len as usize])),
            Self::Disk(file) => {
                let mut file: &File = file;
                file.seek(SeekFrom::Start(start))?;
                Ok(Box::new(BufReader::with_capacity(1 << 17, file.take(len))))
            }
        }
    }

    /// What to say of it, if it is some other kind of file that can be named.
    fn other_kind(&self) -> Option<Message> {
        let mut start = Vec::new();
        self.reader(0, self.len().ok()?.min(SIGNATURE_BYTES as u64)).ok()?.read_to_end(&mut start).ok()?;
        if start.trim_ascii_start().starts_with(b"\\data\\") {
            return Some(message!(
                "is an ARPA file, not a model of frbm's; give it to {}, beside one",
                mix()
            ));
        }
        let signature = Signature::of(&start).filter(|&signature| signature != Signature::Safetensors)?;
        Some(signature.refusal("a model of frbm's"))
    }

    /// The index of the tensors, and where their data starts.
    fn read_index(&self, name: &str) -> Result<(Metadata, u64)> {
        let broken = |cause: &str| {
            Error::content(name, format!("is truncated, damaged or not a model file ({cause})"))
        };
        let file_len = self.len().map_err(Error::io(name))?;
        let after_length = file_len.checked_sub(LENGTH_BYTES).ok_or_else(|| broken("it is too short"))?;
        let mut length = [0; LENGTH_BYTES as usize];
        self.reader(0, LENGTH_BYTES)
            .and_then(|mut bytes| bytes.read_exact(&mut length))
            .map_err(Error::io(name))?;
        let index_len = u64::from_le_bytes(length);
        if index_len > after_length.min(LONGEST_INDEX) {
            let other_kind = self.other_kind().map(|cause| Error::content(name, cause));
            return Err(
                other_kind.unwrap_or_else(|| broken("it does not start with a whole safetensors header"))
            );
        }

        let index = self.reader(LENGTH_BYTES, index_len).map_err(Error::io(name))?;
        // Deserialising checks that the tensors follow each other, each as long as its shape says.
        let index: Metadata = serde_json::from_reader(index).map_err(|cause| broken(&cause.to_string()))?;
        let found = after_length - index_len;
        if index.data_len() as u64 != found {
            return Err(broken(&format!(
                "it has {found} bytes of tensors, and should have {}",
                index.data_len()
            )));
        }
        Ok((index, LENGTH_BYTES + index_len))
    }
}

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

/// A file whose container, format number and checksum are sound.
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
        file.check_sum()?;
        Ok(file)
    }

    fn data(&self, tensor: &StoredTensor) -> Result<Box<dyn BufRead + '_>> {
        let start = self.data_start + tensor.info.data_offsets.0 as u64;
        self.storage.reader(start, tensor.len() as u64).map_err(Error::io(&self.name))
    }

    fn check_format(&self) -> Result<()> {
        let newest = if self.has(CHECKPOINT_ROWS) { CHECKPOINT_FORMAT } else { MODEL_FORMAT };
        match self.header.get("format").and_then(Value::as_u64) {
            Some(format) if (1..=newest).contains(&format) => Ok(()),
            Some(newer) if newer > newest => Err(self.error(format!(
                "has format {newer}, newer than this release's format {newest}; upgrade frbm"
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

    pub(crate) fn bytes(&self, name: &str) -> Result<&[u8]> {
        let tensor = self.tensor(name)?;
        if tensor.info.dtype != Dtype::U8 {
            return Err(self.error(format!("tensor `{name}` is {}, but should be U8", tensor.info.dtype)));
        }
        if let Storage::Memory(bytes) = &self.storage {
            return Ok(&bytes[self.data_start as usize + tensor.info.data_offsets.0..][..tensor.len()]);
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
        let tensor = self.tensor(name)?;
        if tensor.info.dtype != Dtype::I32 {
            return Err(self.error(format!("tensor `{name}` is {}, but should be I32", tensor.info.dtype)));
        }
        let mut values = vec![0; tensor.len() / size_of::<u32>()];
        self.data(tensor)?
            .read_exact(bytemuck::cast_slice_mut(&mut values))
            .map_err(Error::io(&self.name))?;
        Ok(values)
    }

    /// Fills `out` with a tensor of as many finite values.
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

/// Without an early exit, so that it vectorises.
pub(crate) fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}
