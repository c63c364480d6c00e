//! Rows that loaded indices choose, such as those of a paged cache.
//!
//! A register tile comes back to each row for every few vectors. So the rows are found and checked once, beforehand.

use smallvec::SmallVec;
use tegula_ir::{Access, Axis, AxisSet, DType, OpId, OpKind, Scalar, Value};

use super::buffer::{Buffer, Shape, stored_as};
use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::cpu::plan::{Schedule, Stage};
use crate::cpu::vectors::lanes_for;
use crate::machine::{Control, Place, Reg, Type};
use crate::survey::Step;

#[derive(Clone)]
pub(super) struct Rows {
    /// Of each row's element at position 0 of `along`. A row outside its tensor is one of zeros.
    addresses: Buffer,
    along: Axis,
}

impl Lowering<'_> {
    /// Bindings for those loads of a stage that packs nothing, whose rows are not evenly spaced.
    pub(super) fn locate_rows(&mut self, stage: OpId) -> Vec<(Value, Binding)> {
        let Stage { lane, schedule, .. } = &self.plan.stages[stage];
        let across = match schedule {
            Schedule::Across(tiling) if tiling.depth_runs > 1 => Some(tiling.depth),
            Schedule::Along { jam } => jam.first().map(|jammed| jammed.0),
            _ => None,
        };
        let Some((along, across)) = lane.zip(across) else { return Vec::new() };
        let (mut bindings, terms) = (Vec::new(), self.fold(stage, &[]).terms);
        for value in self.inputs(terms) {
            if let Some(OpKind::Load { access, fill: None }) = self.computed(value)
                && self.has_chosen_rows(access, along, across)
            {
                bindings.push((value, Binding::Rows(self.locate(value, access, along))));
            }
        }
        bindings
    }

    fn has_chosen_rows(&self, access: &Access, lane: Axis, across: Axis) -> bool {
        let has_lane = |index: Value| self.kernel.axes_of(index).contains(lane);
        let is_simple =
            |&index: &Value| !has_lane(index) || self.kernel.definition(index) == Some(&OpKind::Index(lane));
        let axes = self.survey.lengths.live(&self.kernel.union_of_axes(access.index.iter().copied()));
        access.mask.is_none()
            && !self.kernel.tensors[access.tensor].dtype.is_packed()
            && self.survey.step(access, lane) == Step::Adjacent
            && axes == [lane, across].into_iter().collect()
            && access.index.iter().all(is_simple)
            && access.index.iter().any(|&index| self.survey.slope(index, across).is_none())
            && self.unproven_bounds(access).iter().all(|bound| !has_lane(bound.0))
    }

    fn locate(&mut self, load: Value, access: &Access, along: Axis) -> Rows {
        let first = Cursor::default().at(along, self.code.int(0));
        let shape = Shape { dtype: DType::I64, ..self.shape(load, None, &first) };
        let (addresses, zeros) = (self.allocate(&shape, &first), self.row_of_zeros(load, along));
        self.for_each(&shape.axes, &first, |this, row| {
            let evaluated = this.evaluate_all(access.index.iter().copied(), row);
            let footprint = this.footprint(access, &evaluated, row);
            let start = footprint.allowed.map_or(footprint.pointer, |allowed| {
                this.code.select(allowed, footprint.pointer, zeros.base)
            });
            let address = this.code.address_of(start);
            this.write(&addresses, row, address);
        });
        self.code.begin_stable_memory();
        Rows { addresses, along }
    }

    fn row_of_zeros(&mut self, load: Value, along: Axis) -> Buffer {
        let (dtype, whole) = (self.kernel.dtype(load), Cursor::default());
        let shape = Shape { dtype, axes: AxisSet::of(along), grain: Some(along), windows: SmallVec::new() };
        let (row, zero) = (self.allocate(&shape, &whole), self.code.literal(Scalar::zero(dtype)));
        let (range, width) = (self.range(along, &whole), lanes_for(self.isa, dtype.bytes()));
        self.for_range(range, width.into(), |this, first| {
            this.write(&row, &whole.vector_at(along, first, width, None), zero)
        });
        self.code.begin_stable_memory();
        row
    }

    pub(super) fn read_rows(&mut self, load: Value, rows: &Rows, cursor: &Cursor) -> Reg {
        let (dtype, address) = (self.kernel.dtype(load), self.read(&rows.addresses, cursor));
        let (row, position) = (self.code.pointer_to(address), self.position(rows.along, cursor));
        let bytes = self.code.mul_int(position, dtype.bytes() as i64);
        let place = Place { mask: self.existing_lanes(cursor), ..Place::at(self.code.offset(row, bytes)) };
        let ty = Type::Data { dtype: stored_as(dtype), lanes: cursor.width() };
        let loaded = self.code.load(ty, place, self.floor_of(self.kernel.axes_of(load).iter(), cursor));
        self.code.cast(loaded, dtype)
    }
}
