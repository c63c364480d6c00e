//! The few facts about a launch that code is specialised on. Everything else is a run-time value.

use std::fmt;

use tegula_ir::{ExtentId, Kernel, TensorId, TensorRole};

/// A launch's class depends on its arguments alone, never on what ran before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Class {
    /// By `ExtentId`.
    pub(crate) extents: Vec<SizeClass>,
    /// By `TensorId`. The entries of scratch tensors mean nothing.
    pub(crate) layouts: Vec<Layout>,
    /// The arguments together do not stay in the largest cache.
    pub(crate) beyond_cache: bool,
}

/// The first class is exactly 1. Lengths from 1 to 32,768 fall into eight.
const CEILINGS: [u64; 8] = [1, 4, 16, 64, 256, 1024, 8192, 131_072];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SizeClass(u8);

impl SizeClass {
    pub(crate) fn of(extent: u64) -> Self {
        let below = CEILINGS.iter().filter(|&&ceiling| ceiling < extent).count();
        Self(if extent == 0 { 1 } else { below as u8 })
    }

    pub(crate) fn is_one(self) -> bool {
        self.0 == 0
    }

    /// The largest extent in the class, if there is one.
    pub(crate) fn ceiling(self) -> Option<u64> {
        CEILINGS.get(usize::from(self.0)).copied()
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
}

impl Class {
    pub(crate) fn size(&self, extent: ExtentId) -> SizeClass {
        self.extents[extent.as_u32() as usize]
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
            Some(1) => f.write_str("= 1"),
            Some(ceiling) => write!(f, "<= {ceiling}"),
            None => write!(f, "> {}", CEILINGS[CEILINGS.len() - 1]),
        }
    }
}
