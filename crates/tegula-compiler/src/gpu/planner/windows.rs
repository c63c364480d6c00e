//! Which accesses the copy engine, and asynchronous copies, can make.

use tegula_ir::{Access, Axis, OpKind, Value};

use super::Planner;
use crate::class::{Alignment, NARROW_LIMIT, Stride, VECTOR_BYTES};
use crate::gpu::layout::Bit;
use crate::gpu::plan::{Atom, Window};
use crate::rewrite::is_zero;
use crate::survey::Step;

const MAX_RANK: usize = 5;

impl<'k> Planner<'_, 'k> {
    /// The access of an operand that is just a load, and gives zeros outside its tensor.
    pub(super) fn plain_load(&self, operand: Value) -> Option<&'k Access> {
        match self.kernel.definition(operand)? {
            OpKind::Load { access, fill }
                if self.is_lazy(operand) && fill.is_none_or(|fill| is_zero(self.kernel, fill)) =>
            {
                Some(access)
            }
            _ => None,
        }
    }

    /// Whether aligned vectors along `axis` cover the access, each cut short only at its end.
    pub(super) fn is_aligned_along(&self, access: &Access, axis: Axis) -> bool {
        let (kernel, survey) = (self.kernel, &self.survey);
        let per_vector = VECTOR_BYTES / kernel.tensors[access.tensor].dtype.bytes() as u64;
        let moving: Vec<Value> = access
            .index
            .iter()
            .chain(&access.mask)
            .copied()
            .filter(|&index| kernel.axes_of(index).contains(axis))
            .collect();
        survey.class.alignment(kernel, access.tensor) >= Alignment::Starts
            && survey.step(access, axis) == Step::Adjacent
            && matches!(moving[..], [index] if survey.start_zeros(index, axis) >= per_vector.ilog2())
    }

    pub(super) fn window(&self, access: &Access, inner: &[Bit], outer: &[Bit]) -> Option<Window> {
        let (kernel, tensor) = (self.kernel, &self.kernel.tensors[access.tensor]);
        let only_axis =
            |side: &[Bit]| Some(side[0].axis).filter(|&axis| side.iter().all(|bit| bit.axis == axis));
        let (inner, outer) = (only_axis(inner)?, only_axis(outer)?);
        let dimension_of = |axis| {
            let mut moving = (0..tensor.shape.len())
                .filter(|&dimension| kernel.axes_of(access.index[dimension]).contains(axis));
            let (dimension, index) = moving.next().map(|dimension| (dimension, access.index[dimension]))?;
            let is_plain =
                self.survey.live_axes(index).len() == 1 && self.survey.slope(index, axis) == Some(1);
            (is_plain && moving.next().is_none()).then_some(dimension)
        };
        let mut dimensions = vec![dimension_of(inner)?, dimension_of(outer)?];
        for (dimension, (&index, &length)) in access.index.iter().zip(&tensor.shape).enumerate() {
            let (is_moving, longest) =
                (dimensions.contains(&dimension), self.survey.lengths.facts(length).high);
            let repeats = self.survey.class.stride(kernel, access.tensor, dimension) == Stride::Zero;
            match (is_moving, repeats) {
                _ if longest > NARROW_LIMIT.into()
                    || (!is_moving && !self.survey.live_axes(index).is_empty()) =>
                {
                    return None;
                }
                (false, true) if self.survey.is_within(index, length) => {}
                (_, true) if longest > 1 => return None,
                (false, _) => dimensions.push(dimension),
                (true, _) => {}
            }
        }
        let is_possible = self.target.is_hopper() && access.mask.is_none() && dimensions.len() <= MAX_RANK;
        (is_possible && self.is_aligned_along(access, inner)).then_some(Window { dimensions, inner, outer })
    }

    /// Totals leave the matrix units in short runs. Each warp gathers them in shared memory, and the engine stores
    /// them while the next product starts.
    pub(super) fn plan_window_stores(&mut self) {
        let kernel = self.kernel;
        for (&id, stage) in &self.plan.stores {
            let Some(access) = kernel.ops[id].kind.access() else { continue };
            let tensor = &kernel.tensors[access.tensor];
            let mut products = self.plan.products.values();
            let Some(product) = products
                .find(|product| product.atom != Atom::Scalar && product.layout.agrees_with(&stage.layout))
            else {
                continue;
            };
            let Some(window) = self.window(access, &product.columns, &product.rows) else { continue };
            let is_clipped =
                [window.inner, window.outer].into_iter().zip(&window.dimensions).all(|(axis, &dimension)| {
                    self.survey.ends_with(
                        axis,
                        stage.layout.width(axis),
                        (access.index[dimension], tensor.shape[dimension]),
                    )
                });
            let starts_inside = window
                .dimensions
                .iter()
                .all(|&dimension| self.survey.is_within(access.index[dimension], tensor.shape[dimension]));
            // Nothing waits for such a store, so nothing else may touch its tensor.
            let accesses = self.scopes.ops.iter().filter_map(|&id| kernel.ops[id].kind.access());
            let is_alone = accesses.filter(|other| other.tensor == access.tensor).count() == 1;
            let is_joined = self.plan.joined_scans.values().any(|&store| store == id);
            let is_legal = is_clipped
                && starts_inside
                && is_alone
                && !is_joined
                && [2, 4].contains(&tensor.dtype.bytes());
            if is_legal && self.choices.pick(crate::gpu::knob("tmastore", 1) == 1, &[true, false]) {
                self.plan.window_stores.insert(id, window);
            }
        }
    }
}
