//! Operands that are worked out from loads, such as quantised weights.
//!
//! The copy engine brings the loads as they are stored. Each warpgroup then works its own rows of the operand out in the
//! registers from which the matrix units take them, while the other warpgroup multiplies. No barrier is needed.

use tegula_ir::{Access, Axis, DType, OpId, OpKind, Value};

use super::Planner;
use crate::class::{Alignment, VECTOR_BYTES};
use crate::gpu::arrangement::Arrangement;
use crate::gpu::layout::Bit;
use crate::gpu::plan::{Atom, FedOperand, Method, Product, Stage};

/// A load that has one element for at least 2⁴ positions, as scales do, is left to the threads.
const SPARSE_BITS: u32 = 4;

impl<'k> Planner<'_, 'k> {
    /// Whether `operand` could be worked out so, as far as is known before blocks have sizes.
    pub(super) fn suits_registers(&self, operand: Value) -> bool {
        let dense = self.dense_loads(operand);
        let is_aligned = |(load, access): &(Value, &Access)| {
            self.plain_load(*load).is_some()
                && access.mask.is_none()
                && self.survey.class.alignment(self.kernel, access.tensor) >= Alignment::Starts
        };
        self.target.is_hopper()
            && self.kernel.dtype(operand).is_half_float()
            && self.plain_load(operand).is_none()
            && self.is_foreseeable(operand, |_| true)
            && !dense.is_empty()
            && dense.iter().all(is_aligned)
    }

    /// How many bits of those loads there are for each position of `operand`.
    pub(super) fn stored_bits(&self, operand: Value) -> u64 {
        let bits = |(load, access): (Value, &Access)| {
            let shared: u32 =
                self.survey.live_axes(load).iter().map(|axis| self.shared_bits(access, axis)).sum();
            u64::from(self.kernel.dtype(load).bits() >> shared)
        };
        self.dense_loads(operand).into_iter().map(bits).sum()
    }

    /// The operations that it takes to work one element of `operand` out.
    pub(super) fn count_operations(&self, operand: Value) -> usize {
        let is_work = |&value: &Value| {
            matches!(self.kernel.definition(value), Some(OpKind::Map(..)))
                && self.kernel.dtype(value) != DType::I64
                && self.survey.live_axes(value) == self.survey.live_axes(operand)
        };
        self.ingredients([operand]).into_iter().filter(is_work).count()
    }

    /// Has the engine bring the ingredients of the first operand, and tells which they are. There may be none.
    pub(super) fn feed_ingredients(&mut self, id: OpId, product: &Product) -> Vec<Value> {
        let operand = product.operands[0];
        let is_possible = product.atom == Atom::Warpgroup
            && self.suits_registers(operand)
            && self.loader_can_reach(id, operand);
        let dense = self.dense_loads(operand).into_iter();
        let fed: Option<Vec<FedOperand>> =
            dense.map(|(load, access)| self.ingredient(id, product, load, access)).collect();
        let fed = fed.filter(|_| is_possible).unwrap_or_default();
        let loads = fed.iter().map(|ingredient| ingredient.value).collect();
        fed.into_iter().for_each(|ingredient| self.add_to_feed(id, id, Method::Engine, ingredient, false));
        loads
    }

    fn ingredient(&self, id: OpId, product: &Product, value: Value, access: &Access) -> Option<FedOperand> {
        let dtype = self.kernel.dtype(value);
        let mut sides = [&product.depth, &product.rows].map(|side| {
            Vec::from_iter(
                side.iter().copied().filter(|bit| bit.place >= self.survey.idle_bits(access, bit.axis)),
            )
        });
        let is_dense = |bit: &Bit| {
            let mut indices = access.index.iter().enumerate();
            indices.any(|(dimension, &index)| {
                self.survey.is_innermost(access.tensor, dimension)
                    && self.kernel.axes_of(index).contains(bit.axis)
            })
        };
        sides.sort_by_key(|side| !side.iter().any(is_dense));
        let [inner, outer] = &sides;
        let fills_vectors = (dtype.bytes() as u64) << inner.len() >= VECTOR_BYTES;
        let is_possible = fills_vectors && dtype != DType::Bool && self.site(id, value) == id;
        Some(FedOperand {
            value,
            window: Some(self.window(access, inner, outer).filter(|_| is_possible)?),
            arrangement: Arrangement::in_strips(dtype, inner, outer),
            stage: Stage::default(),
            vector: 1,
            // The operand itself is cleared past the end of the depth.
            summed: Vec::new(),
            may_have_gaps: false,
        })
    }

    /// The loads that `operand` is made from which have about as many elements as it has.
    fn dense_loads(&self, operand: Value) -> Vec<(Value, &'k Access)> {
        let (kernel, axes) = (self.kernel, self.survey.live_axes(operand));
        let loads = self.ingredients([operand]).into_iter();
        let is_dense = |&(load, access): &(Value, &Access)| {
            self.survey.live_axes(load) == axes
                && axes.iter().all(|axis| self.shared_bits(access, axis) < SPARSE_BITS)
        };
        loads.filter_map(|load| Some((load, kernel.definition(load)?.access()?))).filter(is_dense).collect()
    }

    /// How many low bits of a position along `axis` make no difference to an access.
    fn shared_bits(&self, access: &Access, axis: Axis) -> u32 {
        (1..=SPARSE_BITS).take_while(|bits| self.survey.is_shared_along(access, axis, 1 << bits)).count()
            as u32
    }
}
