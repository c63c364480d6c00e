//! `.safetensors`: the length of a JSON header, the header, then every tensor's little-endian elements.

use std::cmp::Reverse;
use std::io::Write;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tegula::DType;

use super::destination::write_in_chunks;
use crate::array::{Array, ByteOrder, Layout};
use crate::bytes::Bytes;
use crate::error::{Error, Result, error};
use crate::progress::Progress;

/// The key of the header that is not a tensor.
pub(super) const RESERVED_NAME: &str = "__metadata__";

const TYPES: &[(DType, Dtype)] = &[
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F4E2M1, Dtype::F4),
    (DType::E8M0, Dtype::F8_E8M0),
];

pub(super) struct Safetensors {
    header: Metadata,
    data: Bytes,
}

impl Safetensors {
    pub(super) fn open(contents: &Bytes) -> Result<Self> {
        let cut =
            || error!("the file is cut short: it ends inside its header, after {} bytes", contents.len());
        let (&length, rest) = contents.split_first_chunk().ok_or_else(cut)?;
        let length = usize::try_from(u64::from_le_bytes(length)).map_err(|_| cut())?;
        let (json, data) = rest.split_at_checked(length).ok_or_else(cut)?;
        // Parsing also checks that the tensors lie end to end, each as large as its shape says.
        let header: Metadata =
            serde_json::from_slice(json).map_err(|cause| error!("the header is corrupt: {cause}"))?;

        let (needed, present) = (header.data_len(), data.len());
        let sizes = format!("its tensors take {needed} bytes, but {present} follow the header");
        match contents.part(contents.len() - present, needed) {
            None => Err(error!("the file is cut short: {sizes}")),
            Some(_) if present > needed => Err(error!("the header does not match the data: {sizes}")),
            Some(data) => Ok(Self { header, data }),
        }
    }

    pub(super) fn names(&self) -> Vec<String> {
        let mut names = self.header.offset_keys();
        names.sort();
        names
    }

    pub(super) fn find(&self, name: &str) -> Option<&TensorInfo> {
        self.header.info(name)
    }

    pub(super) fn read(&self, tensor: &TensorInfo) -> Result<Array> {
        let &(dtype, _) = TYPES
            .iter()
            .find(|&&(_, stored)| stored == tensor.dtype)
            .ok_or_else(|| error!("it holds {} elements, which no kernel takes", tensor.dtype))?;
        Array::new(Layout::row_major(dtype, tensor.shape.clone()), self.bytes_of(tensor), ByteOrder::Little)
    }

    fn bytes_of(&self, tensor: &TensorInfo) -> Bytes {
        let (start, end) = tensor.data_offsets;
        self.data.part(start, end - start).expect("`open` checked every tensor's place")
    }
}

/// Writes a file of the row-major `array`, and of the metadata and every other tensor of `existing`.
pub(super) fn write(
    file: &mut impl Write,
    existing: Option<&Bytes>,
    name: &str,
    array: &Array,
    progress: &Progress,
) -> Result<()> {
    let layout = array.layout();
    let &(_, dtype) = TYPES
        .iter()
        .find(|&&(dtype, _)| dtype == layout.dtype)
        .ok_or_else(|| error!(".safetensors cannot hold {}", layout.dtype))?;
    // Swapping bytes is its own inverse, so reading the elements as little-endian ones makes them so.
    let little_endian = Array::new(layout.clone(), array.bytes().clone(), ByteOrder::Little)?;
    let info = TensorInfo { dtype, shape: layout.shape.clone(), data_offsets: (0, 0) };
    let mut tensors = vec![(name.to_owned(), info, little_endian.bytes().clone())];

    let old = existing.map(Safetensors::open).transpose()?;
    if let Some(old) = &old {
        let others = old.header.tensors().into_iter().filter(|(other, _)| other != name);
        tensors.extend(others.map(|(other, info)| (other, info.clone(), old.bytes_of(info))));
    }
    // With the widest types first, every tensor is aligned.
    tensors.sort_by_cached_key(|(name, info, _)| (Reverse(info.dtype.bitsize()), name.clone()));

    let mut end = 0;
    let placed = tensors.iter().map(|(name, info, bytes)| {
        let start = end;
        end += bytes.len();
        (name.clone(), TensorInfo { data_offsets: (start, end), ..info.clone() })
    });
    let metadata = old.and_then(|old| old.header.metadata().clone());
    let header = Metadata::new(metadata, placed.collect()).map_err(Error::new)?;
    let mut json = serde_json::to_vec(&header).map_err(Error::new)?;
    json.resize(json.len().next_multiple_of(8), b' ');

    file.write_all(&(json.len() as u64).to_le_bytes())?;
    file.write_all(&json)?;
    tensors.iter().try_for_each(|(_, _, bytes)| write_in_chunks(file, bytes, progress))
}
