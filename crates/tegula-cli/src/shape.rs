//! Shapes as they are typed: `8x4`.

use tegula::DType;

use crate::error::{Result, error};

/// The spelling of a shape with no dimensions.
const RANK_ZERO: &str = "scalar";

pub(crate) fn parse(text: &str) -> Option<Vec<usize>> {
    if text == RANK_ZERO {
        return Some(Vec::new());
    }
    text.split(['x', 'X', '×']).map(|extent| extent.parse().ok()).collect()
}

pub(crate) fn spell(shape: &[usize]) -> String {
    if shape.is_empty() {
        return RANK_ZERO.to_owned();
    }
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

/// A 4-bit element counts as a byte.
pub(crate) fn element_bytes(dtype: DType) -> usize {
    dtype.bits().div_ceil(8) as usize
}

/// The size of a dense array. If this succeeds, no stride of that array overflows, even if it is empty.
pub(crate) fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    let span = shape.iter().try_fold(element_bytes(dtype), |bytes, &extent| bytes.checked_mul(extent.max(1)));
    match span {
        Some(bytes) if isize::try_from(bytes).is_ok() => Ok(match dtype.bits() {
            _ if shape.contains(&0) => 0,
            4 => bytes.div_ceil(2),
            _ => bytes,
        }),
        _ => Err(error!("the shape {} is too large for any memory", spell(shape))),
    }
}
