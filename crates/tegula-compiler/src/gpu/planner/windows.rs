//! Which accesses the copy engine, and asynchronous copies, can make.

use tegula_ir::{Access, Axis, OpId, OpKind, TensorRole, Value, Write};

use super::Planner;
use crate::class::{Alignment, NARROW_LIMIT, Stride, VECTOR_BYTES};
use crate::gpu::arrangement::BANK_ROW_BYTES;
use crate::gpu::layout::{Bit, LANE_BITS, Layout};
use crate::gpu::plan::{Gathering, Window};
use crate::rewrite::is_zero;
use crate::survey::Step;

const MAX_RANK: usize = 5;
/// A warp's totals come in 16 rows.
const GATHERED_ROW_BITS: usize = 4;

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
        // The map of an empty scratch tensor has one element, which a whole axis would reach.
        let may_be_empty = |axis| {
            self.survey.lengths.block_size(axis).is_none()
                && self.survey.lengths.facts(kernel.axes[axis].end).low <= 0
        };
        if tensor.role == TensorRole::Scratch && [inner, outer].into_iter().any(may_be_empty) {
            return None;
        }
        let is_possible = self.target.is_hopper() && access.mask.is_none() && dimensions.len() <= MAX_RANK;
        (is_possible && self.is_aligned_along(access, inner)).then_some(Window { dimensions, inner, outer })
    }

    pub(super) fn plan_gathered_stores(&mut self) {
        for id in self.plan.stores.keys().copied().collect::<Vec<OpId>>() {
            let (Some(access), layout) = (self.kernel.ops[id].kind.access(), &self.plan.stores[&id].layout)
            else {
                continue;
            };
            let mut products = self.plan.products.values();
            let Some(product) =
                products.find(|product| product.atom.has_fragments() && product.layout.agrees_with(layout))
            else {
                continue;
            };
            let element_bytes = self.kernel.tensors[access.tensor].dtype.bytes();
            let is_in_warp = |bit: &Bit| !layout.threads[LANE_BITS..].contains(&Some(*bit));
            let widest = (BANK_ROW_BYTES as usize / element_bytes).ilog2() as usize;
            let columns: Vec<Bit> =
                product.columns.iter().copied().take(widest).take_while(is_in_warp).collect();
            let window = self
                .window(access, &product.columns, &product.rows)
                .filter(|window| self.may_store(access, window, layout) && self.stores_once(id, window));
            let gathering = Gathering {
                rows: product.rows[..GATHERED_ROW_BITS].to_vec(),
                window: window.filter(|_| self.choices.pick(true, &[true, false])),
                columns,
            };
            // The threads would work an index or a mask out again in another layout.
            let operands = access.index.iter().chain(&access.mask).copied();
            let is_plain = self
                .ingredients(operands)
                .iter()
                .all(|&value| self.is_lazy(value) || self.survey.live_axes(value).is_empty());
            let is_legal = [2, 4].contains(&element_bytes)
                && !matches!(self.kernel.ops[id].kind.write(), Some(Write::Atomic(_)))
                && !self.plan.joined_scans.values().any(|&store| store == id)
                && !self.is_touched_again(access);
            let pays = gathering.window.is_some()
                || (element_bytes == 2
                    && is_plain
                    && self.survey.grain(access) == Some(gathering.columns[0].axis));
            if is_legal && self.choices.pick(pays, &[true, false]) {
                self.plan.gathered_stores.insert(id, gathering);
            }
        }
    }

    /// Whether each step of every loop around a store has a rectangle of its own. The engine's stores have no order.
    fn stores_once(&self, id: OpId, window: &Window) -> bool {
        self.scopes
            .loops_around(self.kernel, id)
            .all(|split| [window.inner, window.outer].contains(&split.block))
    }

    /// Whether the engine would write just the positions that exist. It clips a row only to whole vectors.
    fn may_store(&self, access: &Access, window: &Window, layout: &Layout) -> bool {
        let bounds =
            |dimension: usize| (access.index[dimension], self.kernel.tensors[access.tensor].shape[dimension]);
        let mut moving = [window.inner, window.outer].into_iter().zip(&window.dimensions);
        self.survey.class.alignment(self.kernel, access.tensor) == Alignment::StartsAndEnds
            && moving
                .all(|(axis, &dimension)| self.survey.ends_with(axis, layout.width(axis), bounds(dimension)))
            && window
                .dimensions
                .iter()
                .all(|&dimension| self.survey.is_within(bounds(dimension).0, bounds(dimension).1))
    }

    /// Whether anything else in the nest touches a store's tensor. No barrier waits for a gathered store.
    fn is_touched_again(&self, store: &Access) -> bool {
        let accesses = self.scopes.ops.iter().filter_map(|&id| self.kernel.ops[id].kind.access());
        accesses.filter(|other| other.tensor == store.tensor).count() > 1
    }
}
