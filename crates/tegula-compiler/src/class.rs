//! The few facts about a launch that code is specialised on. Everything else is a run-time value.

use std::fmt;

use tegula_ir::index::MAX_SIZE;
use tegula_ir::{ExtentId, Kernel, ScalarId, TensorId, TensorRole};

use crate::details::Detail;
use crate::facts::Facts;

/// A launch's class depends on its arguments alone, never on what ran before.
///
/// Whatever code may conclude from one, `export/guard.rs` must check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Class {
    /// By `ExtentId`.
    pub(crate) extents: Vec<SizeClass>,
    /// By `TensorId`. The entries of scratch tensors mean nothing.
    pub(crate) layouts: Vec<Layout>,
    /// The scalars that are [steps](crate::details::find_steps) and are small, with their values.
    pub(crate) steps: Vec<(ScalarId, u64)>,
    /// The arguments together do not stay in the largest cache.
    pub(crate) beyond_cache: bool,
}

/// The first class is exactly 1. Lengths from 1 to 32,768 fall into eight.
const CEILINGS: [u64; 8] = [1, 4, 16, 64, 256, 1024, 8192, 131_072];

/// A window's side of up to this many positions has a class of its own.
const MAX_LITERAL: u64 = 16;

/// Positions below this, and small sums of them, fit in 32 bits.
pub(crate) const NARROW_LIMIT: u64 = 1 << 30;
/// The widest access of a GPU's thread, in bytes.
pub(crate) const VECTOR_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SizeClass {
    /// `u64::MAX` if there is none.
    ceiling: u64,
    /// Whether the ceiling is the class's only member.
    is_exact: bool,
    /// An extent of 1 has a class of its own, except in exported code.
    excludes_one: bool,
}

impl SizeClass {
    pub(crate) fn of(extent: u64) -> Self {
        let fits = |&ceiling: &u64| ceiling >= extent && (ceiling > 1 || extent == 1);
        let ceiling = CEILINGS.into_iter().find(fits).unwrap_or(u64::MAX);
        Self { ceiling, is_exact: extent == 1, excludes_one: extent != 1 }
    }

    /// A short side of a product decides how its totals lie in registers, so 8, 32 and 48 end classes too.
    pub(crate) fn for_cpu(extent: u64, detail: Detail) -> Self {
        match (detail, extent) {
            (Detail::Tiled, 5..=8) => Self { ceiling: 8, ..Self::of(extent) },
            (Detail::Tiled, 17..=48) => Self { ceiling: extent.next_multiple_of(16), ..Self::of(extent) },
            (Detail::Literal, ..=MAX_LITERAL) => Self::detailed(extent, detail),
            _ => Self::of(extent),
        }
    }

    /// Beyond 64, the finer classes end at 1, 1¼ and 1½ times each power of two, and for tiles at every eighth.
    pub(crate) fn detailed(extent: u64, detail: Detail) -> Self {
        let coarse = Self::of(extent);
        if extent <= 1 || extent > NARROW_LIMIT {
            return coarse;
        }
        if detail == Detail::Coarse {
            return Self { ceiling: coarse.ceiling.min(NARROW_LIMIT), ..coarse };
        }
        if detail == Detail::Literal && extent <= MAX_LITERAL {
            return Self { ceiling: extent, is_exact: true, ..coarse };
        }
        let power = extent.next_power_of_two();
        let ceiling = match detail {
            _ if power <= 64 => power,
            Detail::Tiled => extent.next_multiple_of((power / 16).max(32)),
            _ => {
                [power / 8 * 5, power / 4 * 3].into_iter().find(|&ceiling| ceiling >= extent).unwrap_or(power)
            }
        };
        Self { ceiling, is_exact: detail >= Detail::Exact && extent == ceiling, ..coarse }
    }

    /// With every smaller extent too, unless this is exactly 1.
    pub(crate) fn or_less(self) -> Self {
        Self { is_exact: self.is_one(), excludes_one: false, ..self }
    }

    pub(crate) fn excludes_one(self) -> bool {
        self.excludes_one
    }

    pub(crate) fn is_one(self) -> bool {
        self.ceiling == 1
    }

    pub(crate) fn facts(self) -> Facts {
        if self.is_exact {
            Facts::of_constant(self.ceiling.cast_signed().into())
        } else {
            Facts::up_to(self.ceiling.min(MAX_SIZE.cast_unsigned()))
        }
    }

    /// The largest extent in the class, if there is one.
    pub(crate) fn ceiling(self) -> Option<u64> {
        Some(self.ceiling).filter(|&ceiling| ceiling != u64::MAX)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The dimension whose elements lie closest together.
    inner: Option<u8>,
    /// Whether they are adjacent.
    dense: bool,
    /// One bit for each dimension that repeats its elements or has only one.
    repeating: u8,
    alignment: Alignment,
}

/// Where a tensor's dense rows lie against multiples of [`VECTOR_BYTES`]. Only GPUs' classes tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Alignment {
    /// There are no rows.
    Empty,
    #[default]
    Unknown,
    /// The tensor's other strides are not negative and below 2⁴⁰.
    Starts,
    StartsAndEnds,
}

/// What a layout knows of one dimension's stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stride {
    Zero,
    Unit,
    /// The smallest, though not 1.
    Least,
    Other,
}

impl Layout {
    /// The strides are in bytes, and zero where a dimension has one element.
    pub(crate) fn of(strides: &[u64], element_bytes: u64) -> Self {
        let (mut layout, mut least) = (Self::default(), u64::MAX);
        for (dimension, &stride) in strides.iter().enumerate() {
            let distance = stride.cast_signed().unsigned_abs();
            if distance == 0 {
                layout.repeating |= 1 << dimension;
            } else if distance <= least {
                (least, layout.inner, layout.dense) =
                    (distance, Some(dimension as u8), stride == element_bytes);
            }
        }
        layout
    }

    pub(crate) fn unit_dimension(self) -> Option<usize> {
        self.inner.filter(|_| self.dense).map(usize::from)
    }

    pub(crate) fn note_emptiness(&mut self) {
        self.alignment = Alignment::Empty;
    }

    pub(crate) fn note_alignment(&mut self, address: u64, strides: &[u64], row_bytes: u64) {
        let others =
            strides.iter().enumerate().filter(|&(dimension, _)| Some(dimension) != self.unit_dimension());
        let all = others.fold(0, |all, (_, &stride)| all | stride);
        if (all | address).is_multiple_of(VECTOR_BYTES) && all >> 40 == 0 {
            let ends = row_bytes.is_multiple_of(VECTOR_BYTES);
            self.alignment = if ends { Alignment::StartsAndEnds } else { Alignment::Starts };
        }
    }
}

impl Class {
    pub(crate) fn size(&self, extent: ExtentId) -> SizeClass {
        self.extents[extent.as_u32() as usize]
    }

    /// The class that ends at these extents, so that the estimates of lengths are theirs. It is for counting work.
    pub(crate) fn ending_at(&self, extents: impl IntoIterator<Item = u64>) -> Self {
        let size = |extent: u64| SizeClass {
            ceiling: extent.clamp(1, MAX_SIZE.cast_unsigned()),
            is_exact: extent == 1,
            excludes_one: extent != 1,
        };
        Self { extents: extents.into_iter().take(self.extents.len()).map(size).collect(), ..self.clone() }
    }

    /// A GPU pads the rows of scratch tensors.
    pub(crate) fn alignment(&self, kernel: &Kernel, tensor: TensorId) -> Alignment {
        match kernel.tensors[tensor].role {
            TensorRole::Scratch => Alignment::Starts,
            _ => self.layouts[tensor.as_u32() as usize].alignment,
        }
    }

    /// The dimension of a tensor of 4-bit elements along which two of them share each byte.
    pub(crate) fn packed_dimension(&self, kernel: &Kernel, tensor: TensorId) -> Option<usize> {
        let layout = kernel.tensors[tensor].dtype.is_packed().then(|| self.layouts[tensor.as_u32() as usize]);
        layout?.unit_dimension()
    }

    pub(crate) fn stride(&self, kernel: &Kernel, tensor: TensorId, dimension: usize) -> Stride {
        let definition = &kernel.tensors[tensor];
        if definition.role == TensorRole::Scratch {
            return if dimension + 1 == definition.shape.len() { Stride::Unit } else { Stride::Other };
        }
        let layout = self.layouts[tensor.as_u32() as usize];
        match layout.inner {
            _ if layout.repeating >> dimension & 1 != 0 => Stride::Zero,
            Some(inner) if usize::from(inner) == dimension && layout.dense => Stride::Unit,
            Some(inner) if usize::from(inner) == dimension => Stride::Least,
            _ => Stride::Other,
        }
    }
}

impl fmt::Display for SizeClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ceiling() {
            Some(ceiling) if self.is_exact => write!(f, "= {ceiling}"),
            Some(ceiling) => write!(f, "<= {ceiling}"),
            None => write!(f, "> {}", CEILINGS[CEILINGS.len() - 1]),
        }
    }
}
