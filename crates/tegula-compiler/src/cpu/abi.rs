//! How a launch's arguments reach generated code.
//!
//! The entry is `extern "C" fn(words: *const u64, services: *mut Services) -> u32`. The words are the extents, then
//! each parameter in order: a scalar's bits, or a tensor's address and its strides in bytes.

use cranelift_entity::SecondaryMap;
use tegula_ir::index::MAX_SIZE;
use tegula_ir::{Argument, Kernel, Param, ScalarId, TensorId, TensorRole};

use super::Target;
use crate::class::{Layout, SizeClass};
use crate::flatten::{Flattening, find_flattenings};
use crate::{Class, rewrite};

pub const ENTRY_SYMBOL: &str = "tegula_launch";

// Where the fields of the runtime's `Services` lie.
pub(crate) const WORKSPACE_SERVICE_OFFSET: i64 = 0;
pub(crate) const RUN_SERVICE_OFFSET: i64 = 8;
pub(crate) const THREADS_OFFSET: i64 = 16;

/// The number of each parameter's first word.
#[derive(Clone, Debug, Default)]
pub(crate) struct Slots {
    pub(crate) tensors: SecondaryMap<TensorId, usize>,
    pub(crate) scalars: SecondaryMap<ScalarId, usize>,
}

impl Slots {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let (mut slots, mut next) = (Self::default(), kernel.extents.len());
        for &param in &kernel.params {
            match param {
                Param::Scalar(scalar) => slots.scalars[scalar] = next,
                Param::Tensor(tensor) => {
                    slots.tensors[tensor] = next;
                    next += kernel.tensors[tensor].shape.len();
                }
            }
            next += 1;
        }
        slots
    }
}

/// Turns one kernel's checked arguments into words and a class.
#[derive(Clone, Debug)]
pub struct Packer {
    slots: Slots,
    flattenings: Vec<Flattening>,
    /// Somewhat less than the largest cache, which starts to miss well before it is full.
    cache_bytes: u64,
}

/// Reused from launch to launch, so that packing allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    pub words: Vec<u64>,
    pub class: Class,
}

impl Packer {
    pub fn new(kernel: &Kernel, target: &Target) -> Self {
        let mut live = kernel.clone();
        rewrite::remove_dead_code(&mut live);
        Self {
            slots: Slots::of(kernel),
            flattenings: find_flattenings(&live),
            cache_bytes: target.last_level_bytes / 8 * 5,
        }
    }

    pub fn pack(&self, kernel: &Kernel, arguments: &[Argument<'_>], extents: &[i64], packed: &mut Packed) {
        let Packed { words, class } = packed;
        words.clear();
        words.extend(extents.iter().map(|extent| extent.cast_unsigned()));
        let mut footprint = 0_u64;
        for argument in arguments {
            match argument {
                Argument::Scalar(scalar) => words.push(scalar.bits()),
                Argument::Tensor(tensor) => {
                    words.push(tensor.address.expose_provenance() as u64);
                    let (element, mut elements) = (tensor.dtype.bytes() as u64, 1_u64);
                    for (&length, &stride) in tensor.shape.iter().zip(tensor.strides) {
                        let moves = length != 1 && stride != 0;
                        words.push(if moves { (stride as u64).wrapping_mul(element) } else { 0 });
                        elements = elements.saturating_mul(if moves { length as u64 } else { 1 });
                    }
                    footprint = footprint.saturating_add(elements.saturating_mul(element));
                }
            }
        }
        while self.flattenings.iter().any(|flattening| self.flatten(flattening, words)) {}

        class.beyond_cache = footprint > self.cache_bytes;
        class.extents.clear();
        class.extents.extend(words[..extents.len()].iter().map(|&extent| SizeClass::of(extent)));
        class.layouts.clear();
        class.layouts.extend(kernel.tensors.iter().map(|(id, tensor)| match tensor.role {
            TensorRole::Scratch => Layout::default(),
            _ => Layout::of(
                &words[self.slots.tensors[id] + 1..][..tensor.shape.len()],
                tensor.dtype.bytes() as u64,
            ),
        }));
    }

    /// Folds the outer extent into the inner one if the strides allow it, and says whether they did.
    fn flatten(&self, flattening: &Flattening, words: &mut [u64]) -> bool {
        let [outer, inner] = [flattening.outer, flattening.inner].map(|extent| extent.as_u32() as usize);
        let stride = |tensor: TensorId, dimension: usize| self.slots.tensors[tensor] + 1 + dimension;
        let is_dense = |&(tensor, outer_dimension, inner_dimension): &(TensorId, usize, usize)| {
            words[stride(tensor, outer_dimension)]
                == words[stride(tensor, inner_dimension)].wrapping_mul(words[inner])
        };
        let can_fold = words[outer] > 1 && words[inner] > 1 && flattening.dimensions.iter().all(is_dense);
        let product = words[outer].checked_mul(words[inner]).filter(|&product| product <= MAX_SIZE as u64);
        let Some(product) = product.filter(|_| can_fold) else { return false };
        (words[outer], words[inner]) = (1, product);
        for &(tensor, outer_dimension, _) in &flattening.dimensions {
            words[stride(tensor, outer_dimension)] = 0;
        }
        true
    }
}
