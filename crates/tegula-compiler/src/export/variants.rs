//! Chooses the classes that serve one coverage.
//!
//! The first is what a launch would get for dense, aligned tensors of the stated lengths. Each later one assumes
//! less, and the last nothing but the coverage.

use cranelift_entity::{EntityRef, SecondaryMap};
use tegula_ir::scalar::Arithmetic;
use tegula_ir::{Kernel, OpKind, Scalar, TensorId, TensorRole, Value};

use super::{Coverage, Script};
use crate::class::{Layout, NARROW_LIMIT, SizeClass};
use crate::details::Detail;
use crate::flatten::{Flattening, find_flattenings};
use crate::pack::usable_cache_bytes;
use crate::{Class, cpu, rewrite};

/// Stands in for an open extent or an integer argument, where only alignment matters.
const STAND_IN: u64 = 1024;
/// An example's strides stop growing here, where they are still aligned.
const GREATEST_STRIDE: u64 = 1 << 39;

pub(super) struct Candidate {
    pub(super) class: Class,
    /// To be made in this order. The class is that of the arguments afterwards.
    pub(super) flattenings: Vec<Flattening>,
    /// The arguments must hold more bytes than this.
    pub(super) least_bytes: Option<u64>,
    pub(super) is_for_gpu: bool,
}

pub(super) struct Candidates<'a> {
    kernel: &'a Kernel,
    details: Vec<Detail>,
    /// Dense tensors of the stated lengths, flattened as a launch would.
    dense: Example,
    /// As little as the coverage promises.
    loose: Example,
}

#[derive(Clone)]
struct Example {
    /// An open one has none.
    extents: Vec<Option<u64>>,
    /// The length of each dimension, and its stride in bytes.
    tensors: SecondaryMap<TensorId, Vec<(u64, u64)>>,
    flattenings: Vec<Flattening>,
}

/// What a GPU's variant assumes of where rows start and end.
#[derive(Clone, Copy)]
enum Rows {
    AsInExample,
    /// The same, but only where it matters most and is least likely to change with the lengths.
    MostlyAsInExample,
    Unaligned,
    PerhapsNone,
}

impl<'a> Candidates<'a> {
    pub(super) fn new(kernel: &'a Kernel, coverage: &Coverage) -> Self {
        let mut live = kernel.clone();
        rewrite::remove_dead_code(&mut live);
        let (mut dense, flattenings) = (Example::of(kernel, coverage, false), find_flattenings(&live));
        while flattenings.iter().any(|flattening| dense.flatten(flattening)) {}
        Self { kernel, details: Detail::of_extents(&live), dense, loose: Example::of(kernel, coverage, true) }
    }

    pub(super) fn for_cpu(&self, target: &cpu::Target) -> Vec<Candidate> {
        let cache_bytes = usable_cache_bytes(target);
        let may_overflow = self.loose.extents.contains(&None) || self.loose.bytes(self.kernel) > cache_bytes;
        let mut candidates = Vec::new();
        for (example, is_last) in [(&self.dense, false), (&self.loose, true)] {
            for beyond_cache in [true, false].into_iter().filter(|&beyond| may_overflow || !beyond) {
                let sizes = example.extents.iter().map(|length| SizeClass::of(length.unwrap_or(u64::MAX)));
                let extents = sizes.map(|size| if is_last { size.or_less() } else { size }).collect();
                let layouts = self.kernel.tensors.keys().map(|id| example.layout(self.kernel, id)).collect();
                candidates.push(Candidate {
                    class: Class { extents, layouts, beyond_cache, ..Class::default() },
                    flattenings: example.flattenings.clone(),
                    least_bytes: beyond_cache.then_some(cache_bytes),
                    is_for_gpu: false,
                });
            }
        }
        candidates
    }

    pub(super) fn for_gpu(&self) -> Vec<Candidate> {
        let tiers = [
            (&self.dense, Rows::AsInExample),
            (&self.dense, Rows::MostlyAsInExample),
            (&self.loose, Rows::MostlyAsInExample),
            (&self.loose, Rows::Unaligned),
            (&self.loose, Rows::PerhapsNone),
        ];
        let mut candidates = Vec::from_iter(tiers.map(|(example, rows)| {
            let size = |(length, &detail): (&Option<u64>, _)| match (*length, rows) {
                (Some(length), Rows::AsInExample) => SizeClass::detailed(length, detail),
                (Some(length), _) => SizeClass::detailed(length, detail).or_less(),
                (None, Rows::PerhapsNone) => SizeClass::of(u64::MAX).or_less(),
                (None, _) => SizeClass::detailed(NARROW_LIMIT, Detail::Coarse).or_less(),
            };
            let extents = example.extents.iter().zip(&self.details).map(size).collect();
            let layouts =
                self.kernel.tensors.keys().map(|id| self.aligned_layout(example, id, rows)).collect();
            Candidate {
                class: Class { extents, layouts, ..Class::default() },
                flattenings: example.flattenings.clone(),
                least_bytes: None,
                is_for_gpu: true,
            }
        }));
        candidates.dedup_by(|later, earlier| later.class == earlier.class);
        candidates
    }

    fn aligned_layout(&self, example: &Example, id: TensorId, rows: Rows) -> Layout {
        let (mut layout, dimensions) = (example.layout(self.kernel, id), &example.tensors[id]);
        let dtype = self.kernel.tensors[id].dtype;
        let holds_indices = dtype.is_integer()
            && dtype.bits() >= 32
            && self.kernel.tensors.values().any(|other| other.dtype.is_float());
        let is_one_row = dimensions.iter().filter(|&&(length, _)| length > 1).count() == 1;
        match (rows, layout.unit_dimension()) {
            (Rows::PerhapsNone, _) => layout.note_emptiness(),
            (Rows::Unaligned, _) | (_, None) => {}
            (Rows::MostlyAsInExample, _) if holds_indices => {}
            (_, Some(inner)) => {
                let strides = Vec::from_iter(
                    dimensions.iter().map(|&(_, stride)| stride >> u32::from(dtype.is_packed())),
                );
                let row_bits = dimensions[inner].0 * u64::from(dtype.bits());
                let may_end_anywhere = is_one_row && matches!(rows, Rows::MostlyAsInExample);
                let row_bytes = if may_end_anywhere || row_bits % 8 != 0 { 1 } else { row_bits / 8 };
                layout.note_alignment(0, &strides, row_bytes);
            }
        }
        layout
    }
}

impl Example {
    fn of(kernel: &Kernel, coverage: &Coverage, is_loose: bool) -> Self {
        let passed = || kernel.tensors.iter().filter(|(_, tensor)| tensor.role != TensorRole::Scratch);
        let mut script = Script::default();
        let shapes = passed().flat_map(|(_, tensor)| tensor.shape.iter().copied());
        let values = script.import(kernel, shapes, |script, input| match *input {
            OpKind::Extent(extent) => {
                script.int(coverage.extents[extent.index()].unwrap_or(STAND_IN).cast_signed())
            }
            OpKind::Argument(scalar) => {
                script.constant(Scalar::from_bits(kernel.scalars[scalar].dtype, STAND_IN))
            }
            _ => unreachable!("the verifier allows only launch-uniform values here"),
        });
        // A formula that comes to 1 here may come to more for other arguments.
        let length_of = |length: Value| {
            let is_formula = matches!(kernel.definition(length), Some(OpKind::Map(..) | OpKind::Argument(_)));
            let number = script.as_constant(values[length]).map_or(0, |number| number.bits().cast_signed());
            number.clamp(if is_formula { 2 } else { 1 }, tegula_ir::index::MAX_SIZE).cast_unsigned()
        };

        let mut tensors = SecondaryMap::<TensorId, Vec<(u64, u64)>>::new();
        for (id, tensor) in passed().filter(|(_, tensor)| !tensor.shape.is_empty()) {
            let (storage, rank) = (coverage.tensors[id.index()], tensor.shape.len());
            let inner = storage.inner.unwrap_or(rank - 1);
            let mut dimensions = Vec::from_iter(tensor.shape.iter().map(|&length| (length_of(length), 0)));
            let has_gaps = storage.is_strided || (is_loose && dimensions[inner].0 == 1);
            let mut stride = (tensor.dtype.bytes() as u64) << u32::from(has_gaps);
            for dimension in [inner].into_iter().chain((0..rank).rev().filter(|&other| other != inner)) {
                let length = dimensions[dimension].0;
                dimensions[dimension].1 = if length == 1 { 0 } else { stride };
                stride = stride_over(stride, length);
            }
            tensors[id] = dimensions;
        }
        Self { extents: coverage.extents.clone(), tensors, flattenings: Vec::new() }
    }

    /// Folds the outer extent into the inner one if the strides allow it, and says whether they did.
    fn flatten(&mut self, flattening: &Flattening) -> bool {
        let [outer, inner] = [flattening.outer, flattening.inner].map(|extent| self.extents[extent.index()]);
        let is_dense = |&(tensor, outer, inner): &(TensorId, usize, usize)| {
            let (length, stride) = self.tensors[tensor][inner];
            self.tensors[tensor][outer].1 == stride_over(stride, length)
        };
        if outer == Some(1) || inner == Some(1) || !flattening.dimensions.iter().all(is_dense) {
            return false;
        }
        self.extents[flattening.outer.index()] = Some(1);
        self.extents[flattening.inner.index()] =
            outer.zip(inner).map(|(outer, inner)| outer.saturating_mul(inner));
        for &(tensor, outer, inner) in &flattening.dimensions {
            let (length, _) = std::mem::replace(&mut self.tensors[tensor][outer], (1, 0));
            self.tensors[tensor][inner].0 = stride_over(self.tensors[tensor][inner].0, length);
        }
        self.flattenings.push(flattening.clone());
        true
    }

    fn layout(&self, kernel: &Kernel, id: TensorId) -> Layout {
        let strides = Vec::from_iter(self.tensors[id].iter().map(|&(_, stride)| stride));
        Layout::of(&strides, kernel.tensors[id].dtype.bytes() as u64)
    }

    fn bytes(&self, kernel: &Kernel) -> u64 {
        let of_tensor = |id: TensorId| {
            let lengths = self.tensors[id].iter().map(|&(length, _)| length);
            lengths.fold(kernel.tensors[id].dtype.bits().into(), u64::saturating_mul) / 8
        };
        kernel.tensors.keys().map(of_tensor).fold(0, u64::saturating_add)
    }
}

fn stride_over(stride: u64, length: u64) -> u64 {
    stride.saturating_mul(length).min(GREATEST_STRIDE)
}
