//! The algebra of reductions.

use super::convert::{from_float, from_integer, integer_range};
use super::{BinaryOp, Scalar};
use crate::{DType, ReduceOp};

impl ReduceOp {
    /// The value of `dtype` that changes no result. For `ArgMax` and `ArgMin` it is that of `Max` and `Min`:
    /// a value to compare, not a position.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Self::Sum | Self::Any => Scalar::zero(dtype),
            Self::Product | Self::All => from_integer(1, dtype),
            Self::Max | Self::ArgMax if dtype.is_float() => from_float(f64::NEG_INFINITY, dtype),
            Self::Min | Self::ArgMin if dtype.is_float() => from_float(f64::INFINITY, dtype),
            Self::Max | Self::ArgMax => from_integer(integer_range(dtype).0, dtype),
            Self::Min | Self::ArgMin => from_integer(integer_range(dtype).1, dtype),
        }
    }

    /// The operation that joins two partial results. `ArgMax` and `ArgMin` have none.
    pub fn combiner(self) -> Option<BinaryOp> {
        match self {
            Self::Sum => Some(BinaryOp::Add),
            Self::Product => Some(BinaryOp::Mul),
            Self::Max => Some(BinaryOp::Maximum),
            Self::Min => Some(BinaryOp::Minimum),
            Self::Any => Some(BinaryOp::Or),
            Self::All => Some(BinaryOp::And),
            Self::ArgMax | Self::ArgMin => None,
        }
    }
}
