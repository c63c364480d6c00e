//! What a tuned plan asks of a tensor.

use std::fmt;

use tegula_ir::TensorArgument;

/// As text it is `f32 512x256`, or `f32 512x256 along 0` if the closest elements are not along the last dimension.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Form {
    pub(super) dtype: String,
    shape: Vec<usize>,
    /// None for the usual one.
    along: Option<usize>,
}

impl Form {
    pub(super) fn of(tensor: &TensorArgument<'_>) -> Self {
        Self {
            dtype: tensor.dtype.to_string(),
            shape: tensor.shape.to_vec(),
            along: unusual_dimension(tensor),
        }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (dtype, shape, along) = match Vec::from_iter(text.split_whitespace())[..] {
            [dtype] => return Some(Self { dtype: dtype.to_owned(), shape: Vec::new(), along: None }),
            [dtype, shape] => (dtype, shape, None),
            [dtype, shape, "along", dimension] => (dtype, shape, Some(dimension.parse().ok()?)),
            _ => return None,
        };
        let shape: Vec<usize> = shape.split('x').map(|length| length.parse().ok()).collect::<Option<_>>()?;
        Some(Self {
            dtype: dtype.to_owned(),
            along: along.filter(|&along| Some(along) != usual_dimension(&shape)),
            shape,
        })
    }

    /// The element type is the kernel's, and is not looked at.
    #[inline]
    pub(super) fn suits(&self, tensor: &TensorArgument<'_>) -> bool {
        self.shape == tensor.shape && self.along == unusual_dimension(tensor)
    }
}

fn usual_dimension(shape: &[usize]) -> Option<usize> {
    shape.iter().rposition(|&length| length > 1)
}

/// The dimension along which elements lie closest together, unless it is the usual one.
fn unusual_dimension(&TensorArgument { shape, strides, .. }: &TensorArgument<'_>) -> Option<usize> {
    let moving = (0..shape.len()).rev().filter(|&dimension| shape[dimension] > 1 && strides[dimension] != 0);
    let closest = moving.min_by_key(|&dimension| strides[dimension].unsigned_abs());
    closest.filter(|_| closest != usual_dimension(shape))
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.dtype)?;
        for (dimension, length) in self.shape.iter().enumerate() {
            write!(f, "{}{length}", if dimension == 0 { ' ' } else { 'x' })?;
        }
        self.along.map_or(Ok(()), |dimension| write!(f, " along {dimension}"))
    }
}
