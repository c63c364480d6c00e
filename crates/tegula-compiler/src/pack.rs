//! How a launch's arguments reach generated code.
//!
//! They become 64-bit words: the extents, then each parameter in order, as a scalar's bits or as a tensor's address
//! and its strides in bytes. The one dimension along which 4-bit elements are adjacent keeps its stride of 1.

use cranelift_entity::SecondaryMap;
use tegula_ir::index::MAX_SIZE;
use tegula_ir::{Argument, Kernel, OpKind, Param, ScalarId, TensorId, TensorRole};

use crate::class::{Layout, SizeClass};
use crate::details::{Detail, MAX_STEP, find_steps};
use crate::flatten::{Flattening, find_flattenings};
use crate::{Class, cpu, rewrite};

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
    /// By `ExtentId`.
    details: Vec<Detail>,
    steps: Vec<ScalarId>,
    classes: Classes,
}

#[derive(Clone, Copy, Debug)]
enum Classes {
    Cpu { cache_bytes: u64 },
    Gpu,
}

/// Reused from launch to launch, so that packing allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    pub words: Vec<u64>,
    pub class: Class,
}

/// Somewhat less than the largest cache, which starts to miss well before it is full.
pub(crate) fn usable_cache_bytes(target: &cpu::Target) -> u64 {
    target.last_level_bytes / 8 * 5
}

impl Packer {
    pub fn new(kernel: &Kernel, target: &cpu::Target) -> Self {
        Self::with(kernel, Classes::Cpu { cache_bytes: usable_cache_bytes(target) })
    }

    pub fn for_gpu(kernel: &Kernel) -> Self {
        Self::with(kernel, Classes::Gpu)
    }

    fn with(kernel: &Kernel, classes: Classes) -> Self {
        let mut live = kernel.clone();
        rewrite::remove_dead_code(&mut live);
        let (details, steps) = (Detail::of_extents(&live), find_steps(&live));
        Self { slots: Slots::of(kernel), flattenings: find_flattenings(&live), details, steps, classes }
    }

    pub fn pack(&self, kernel: &Kernel, arguments: &[Argument<'_>], extents: &[i64], packed: &mut Packed) {
        let Packed { words, class } = packed;
        words.clear();
        words.extend(extents.iter().map(|extent| extent.cast_unsigned()));
        let (mut footprint, mut is_any_packed) = (0_u64, false);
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
                    is_any_packed |= tensor.dtype.is_packed();
                    let bytes = elements.saturating_mul(element) >> u32::from(tensor.dtype.is_packed());
                    footprint = footprint.saturating_add(bytes);
                }
            }
        }
        while self.flattenings.iter().any(|flattening| self.flatten(flattening, words)) {}

        class.extents.clear();
        class.layouts.clear();
        class.steps.clear();
        class.layouts.extend(kernel.tensors.iter().map(|(id, tensor)| match tensor.role {
            TensorRole::Scratch => Layout::default(),
            _ => Layout::of(
                &words[self.slots.tensors[id] + 1..][..tensor.shape.len()],
                tensor.dtype.bytes() as u64,
            ),
        }));
        if is_any_packed {
            self.halve_packed_strides(kernel, words);
        }
        let steps = self.steps.iter().map(|&scalar| (scalar, words[self.slots.scalars[scalar]]));
        class.steps.extend(steps.filter(|(_, value)| (1..=MAX_STEP).contains(value)));
        let sizes = words[..extents.len()].iter().zip(&self.details);
        match self.classes {
            Classes::Cpu { cache_bytes } => {
                class.beyond_cache = footprint > cache_bytes;
                class.extents.extend(sizes.map(|(&size, &detail)| SizeClass::for_cpu(size, detail)));
            }
            Classes::Gpu => {
                class.beyond_cache = false;
                class.extents.extend(sizes.map(|(&size, &detail)| SizeClass::detailed(size, detail)));
                self.note_alignments(kernel, arguments, words, class);
            }
        }
    }

    /// Until here they count elements, which is what flattening and layouts go by.
    fn halve_packed_strides(&self, kernel: &Kernel, words: &mut [u64]) {
        for (id, tensor) in kernel.tensors.iter().filter(|(_, tensor)| tensor.dtype.is_packed()) {
            let strides = &mut words[self.slots.tensors[id] + 1..][..tensor.shape.len()];
            for stride in strides.iter_mut().filter(|stride| **stride != 1) {
                *stride = (stride.cast_signed() >> 1).cast_unsigned();
            }
        }
    }

    fn note_alignments(&self, kernel: &Kernel, arguments: &[Argument<'_>], words: &[u64], class: &mut Class) {
        for (param, argument) in kernel.params.iter().zip(arguments) {
            let (&Param::Tensor(id), Argument::Tensor(tensor)) = (param, argument) else { continue };
            let layout = &mut class.layouts[id.as_u32() as usize];
            if tensor.shape.contains(&0) {
                layout.note_emptiness();
                continue;
            }
            let Some(inner) = layout.unit_dimension() else { continue };
            // Flattening may have changed an extent.
            let length = match kernel.definition(kernel.tensors[id].shape[inner]) {
                Some(OpKind::Extent(extent)) => words[extent.as_u32() as usize],
                _ => tensor.shape[inner] as u64,
            };
            let length = if tensor.dtype.is_packed() { length.div_ceil(2) } else { length };
            let own_words = &words[self.slots.tensors[id]..][..=tensor.shape.len()];
            layout.note_alignment(own_words[0], &own_words[1..], length.wrapping_mul(own_words[inner + 1]));
        }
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
