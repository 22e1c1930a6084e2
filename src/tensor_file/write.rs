//! Writes a file. The tensors go out straight from their matrices, so that saving needs no second copy of
//! them.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
};

use frbm_kernels::MatRef;
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{CHECKPOINT_ROWS, METADATA_KEY, checksum::Checksum, newest_format};

/// Spaces pad the index to a multiple of this, so that a reader that maps the file finds its numbers aligned.
const ALIGNMENT: usize = 8;

/// A tensor to be written. Each `Vec` is the shape that the file gives it.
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

    /// Its bytes in order. A matrix's rows are padded in memory, so each is a piece of its own.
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

    /// Its entry in the index, if its values begin `start` bytes after the index.
    fn describe(&self, start: usize) -> TensorInfo {
        let (dtype, shape) = match self {
            Self::Floats(shape, _) => (Dtype::F32, shape.clone()),
            Self::Integers(shape, _) => (Dtype::I32, shape.clone()),
            Self::Bytes(bytes) => (Dtype::U8, vec![bytes.len()]),
        };
        TensorInfo { dtype, shape, data_offsets: (start, start + self.bytes()) }
    }
}

/// Writes a whole file. `header` must serialise as an object, which gains the format and the checksum.
pub(crate) fn write(
    out: &mut dyn Write,
    header: &impl Serialize,
    tensors: &BTreeMap<String, Tensor<'_>>,
) -> io::Result<()> {
    let header = complete_header(header, tensors)?;
    // Bytes come last, which keeps the others aligned.
    let mut ordered: Vec<_> = tensors.iter().collect();
    ordered.sort_by_key(|(_, tensor)| matches!(tensor, Tensor::Bytes(_)));

    let index = index(header, &ordered)?;
    out.write_all(&(index.len() as u64).to_le_bytes())?;
    out.write_all(&index)?;
    for (_, tensor) in ordered {
        for piece in tensor.pieces() {
            out.write_all(piece)?;
        }
    }
    Ok(())
}

fn complete_header(header: &impl Serialize, tensors: &BTreeMap<String, Tensor<'_>>) -> io::Result<Value> {
    let mut header: Map<String, Value> = serde_json::from_value(serde_json::to_value(header)?)?;
    let is_checkpoint = tensors.contains_key(CHECKPOINT_ROWS);
    header.insert("format".into(), newest_format(is_checkpoint).into());
    let mut checksum = Checksum::new(&header);
    for (name, tensor) in tensors {
        checksum.add(name, &tensor.pieces());
    }
    header.insert("checksum".into(), checksum.finish().into());
    Ok(Value::Object(header))
}

/// The index of a file that has `tensors` in this order.
fn index(header: Value, tensors: &[(&String, &Tensor<'_>)]) -> io::Result<Vec<u8>> {
    let mut descriptions = Vec::with_capacity(tensors.len());
    let mut start = 0;
    for (name, tensor) in tensors {
        descriptions.push((name.to_string(), tensor.describe(start)));
        start += tensor.bytes();
    }
    let keys = HashMap::from([(METADATA_KEY.to_string(), header.to_string())]);
    let metadata = Metadata::new(Some(keys), descriptions).map_err(io::Error::other)?;
    let mut index = serde_json::to_vec(&metadata)?;
    index.resize(index.len().next_multiple_of(ALIGNMENT), b' ');
    Ok(index)
}
