//! Which accesses the copy engine, and asynchronous copies, can make.

use tegula_ir::{Access, Axis, OpId, OpKind, TensorRole, Value, Write};

use super::Planner;
use crate::class::{Alignment, NARROW_LIMIT, Stride, VECTOR_BYTES};
use crate::course::Course;
use crate::gpu::arrangement::BANK_ROW_BYTES;
use crate::gpu::layout::{Bit, LANE_BITS, Layout};
use crate::gpu::plan::{Edge, Gathering, Window};
use crate::rewrite::is_zero;
use crate::survey::Step;

/// The engine's limits: on a tensor's dimensions, on the positions that a box spans along one, and on its step there.
const MAX_RANK: usize = 5;
const MAX_SPAN: u32 = 256;
const MAX_STEP: u32 = 8;
/// A box has at least the 2³ rows of a swizzle, and a tile up to 2⁵ boxes one above another.
const LEAST_ROW_BITS: usize = 3;
const MAX_BOX_BITS: usize = 5;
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

    /// The sides may leave out the access's [idle bits](crate::survey::Survey::idle_bits).
    pub(super) fn window(&self, access: &Access, inner: &[Bit], outer: &[Bit]) -> Option<Window> {
        let (kernel, tensor) = (self.kernel, &self.kernel.tensors[access.tensor]);
        let is_possible = self.target.is_hopper()
            && access.mask.is_none()
            && access.index.iter().all(|&index| self.survey.live_axes(index).len() <= 1)
            && inner.iter().all(|bit| bit.axis == inner[0].axis)
            && self.starts_on_vectors(access, *inner.first()?);
        let firsts = outer.chunk_by(|first, second| first.axis == second.axis).map(|bits| bits[0]);
        let edges = [*inner.first().filter(|_| is_possible)?].into_iter().chain(firsts);
        let (edges, mut dimensions): (Vec<Edge>, Vec<usize>) =
            edges.map(|first| self.edge(access, first)).collect::<Option<_>>()?;
        for (dimension, (&index, &length)) in access.index.iter().zip(&tensor.shape).enumerate() {
            let (is_moving, longest) =
                (dimensions.contains(&dimension), self.survey.lengths.facts(length).high);
            let repeats = self.survey.class.stride(kernel, access.tensor, dimension) == Stride::Zero;
            let has_edge = |axis| edges.iter().any(|edge| edge.axis == axis);
            match (is_moving, repeats) {
                _ if longest > NARROW_LIMIT.into() || !self.survey.live_axes(index).iter().all(has_edge) => {
                    return None;
                }
                (false, true) if self.survey.is_within(index, length) => {}
                (_, true) if longest > 1 => return None,
                (false, _) => dimensions.push(dimension),
                (true, _) => {}
            }
        }
        // The map of an empty scratch tensor has one element, which a whole axis would reach.
        let may_be_empty = |edge: &Edge| {
            self.survey.lengths.block_size(edge.axis).is_none()
                && self.survey.lengths.facts(kernel.axes[edge.axis].end).low <= 0
        };
        if tensor.role == TensorRole::Scratch && edges.iter().any(may_be_empty) {
            return None;
        }
        let window = Window { edges, dimensions };
        let rows = window.box_of(outer).len();
        (window.dimensions.len() <= MAX_RANK && rows >= LEAST_ROW_BITS && outer.len() - rows <= MAX_BOX_BITS)
            .then_some(window)
    }

    /// The edge that starts with this bit, and the one dimension that it moves along.
    fn edge(&self, access: &Access, Bit { axis, place }: Bit) -> Option<(Edge, usize)> {
        let course = |&index: &Value| match place {
            _ if !self.kernel.axes_of(index).contains(axis) => Some(Course::STILL),
            0 => self.survey.course(index, axis),
            _ => self
                .survey
                .as_group(index)
                .filter(|group| group.1 == place)
                .map(|_| Course { slope: 1, ..Course::STILL }),
        };
        let courses: Vec<Course> = access.index.iter().map(course).collect::<Option<_>>()?;
        let mut moving = courses.iter().enumerate().filter(|(_, course)| course.slope != 0);
        let (dimension, &Course { slope, .. }) = moving.next().filter(|_| moving.next().is_none())?;
        let step = u32::try_from(slope).ok().filter(|&step| step <= MAX_STEP)?;
        let end = courses.iter().map(|course| course.bits).fold(place + (MAX_SPAN / step).ilog2(), u32::min);
        Some((Edge { axis, step, end }, dimension))
    }

    /// Whether the elements that `first` and the bits above it count are adjacent, and start on a vector.
    fn starts_on_vectors(&self, access: &Access, first: Bit) -> bool {
        if first.place == 0 {
            return self.is_aligned_along(access, first.axis);
        }
        let (kernel, class) = (self.kernel, self.survey.class);
        let per_vector = VECTOR_BYTES / kernel.tensors[access.tensor].dtype.bytes() as u64;
        let is_aligned = |(dimension, &index)| {
            class.stride(kernel, access.tensor, dimension) == Stride::Unit
                && kernel.axes_of(index).contains(first.axis)
                && self.survey.as_group(index).is_some_and(|(position, _)| {
                    self.survey.start_zeros(position, first.axis) >= first.place + per_vector.ilog2()
                })
        };
        class.alignment(kernel, access.tensor) >= Alignment::Starts
            && access.index.iter().enumerate().any(is_aligned)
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
            let mut sides =
                [(&product.columns, columns), (&product.rows, product.rows[..GATHERED_ROW_BITS].to_vec())];
            if self.survey.grain(access) == Some(product.rows[3].axis) && product.rows[3].place == 3 {
                sides.reverse();
            }
            let window = self
                .window(access, sides[0].0, sides[1].0)
                .filter(|window| self.may_store(access, window, layout) && self.stores_once(id, window));
            let [inner, outer] = sides.map(|side| side.1);
            let gathering = Gathering {
                inner,
                outer,
                window: window.filter(|_| self.choices.pick(true, &[true, false])),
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
                    && self.survey.grain(access) == Some(gathering.inner[0].axis));
            if is_legal && self.choices.pick(pays, &[true, false]) {
                self.plan.gathered_stores.insert(id, gathering);
            }
        }
    }

    /// Whether each step of every loop around a store has a rectangle of its own. The engine's stores have no order.
    fn stores_once(&self, id: OpId, window: &Window) -> bool {
        self.scopes
            .loops_around(self.kernel, id)
            .all(|split| window.edges.iter().any(|edge| edge.axis == split.block))
    }

    /// Whether the engine would write just the positions that exist. It clips a row only to whole vectors.
    fn may_store(&self, access: &Access, window: &Window, layout: &Layout) -> bool {
        let bounds =
            |dimension: usize| (access.index[dimension], self.kernel.tensors[access.tensor].shape[dimension]);
        let is_exact = |(edge, &dimension): (&Edge, &usize)| {
            self.survey.slope(bounds(dimension).0, edge.axis) == Some(1)
                && self.survey.ends_with(edge.axis, layout.width(edge.axis), bounds(dimension))
        };
        self.survey.class.alignment(self.kernel, access.tensor) == Alignment::StartsAndEnds
            && window.edges.iter().zip(&window.dimensions).all(is_exact)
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
