//! Positions that are divided by a power of two, as those of a group's scale or of a pair's shared element are.
//!
//! All of this needs vectors that start where a group does.

use tegula_ir::{Access, Axis, DType, Value};

use super::Lowering;
use super::buffer::stored_as;
use super::cursor::Cursor;
use super::evaluate::{Elements, Evaluated};
use crate::class::Stride;
use crate::machine::{Place, Reg, Type};

impl Lowering<'_> {
    /// Whether a loop over `roots` would lose more than it gains by shifting its vectors to align a store.
    pub(super) fn has_groups(&self, roots: &[Value], lane: Axis) -> bool {
        let loads = self.loads_in(&self.inputs(roots.iter().copied()));
        loads.iter().any(|access| self.survey.is_shared_along(access, lane, 2))
    }

    /// The first of `positions`, if they are adjacent and it is a multiple of `1 << shift`.
    fn aligned_start(&self, positions: Elements, shift: u32) -> Option<Reg> {
        let Elements::Ramp { base, step } = positions else { return None };
        (self.code.as_int(step) == Some(1) && self.code.low_zeros(base) >= shift).then_some(base)
    }

    /// `value` as a scalar, if it is the group of `positions`, and all lanes are known to lie in one group.
    pub(super) fn shared_group(&mut self, value: Value, positions: Elements, cursor: &Cursor) -> Option<Reg> {
        let lane_bits = cursor.width().next_power_of_two().ilog2();
        let (_, shift) = self.survey.as_group(value).filter(|&(_, shift)| shift >= lane_bits)?;
        let start = self.aligned_start(positions, lane_bits)?;
        Some(self.code.group_of(start, shift))
    }

    /// `value` as a vector that no loop changes, if it is the place of `positions` within their groups.
    pub(super) fn places_in_groups(
        &mut self,
        value: Value,
        positions: Elements,
        cursor: &Cursor,
    ) -> Option<Reg> {
        let (_, shift) = self.survey.as_place_in_group(value)?;
        self.aligned_start(positions, shift)?;
        let (lanes, mask) = (self.code.iota(DType::I64, cursor.width()), self.code.int((1 << shift) - 1));
        Some(self.code.and(lanes, mask))
    }

    /// The vector of a load that needs no mask, if it repeats each of several adjacent elements.
    pub(super) fn load_groups(
        &mut self,
        access: &Access,
        evaluated: &Evaluated,
        cursor: &Cursor,
        floor: usize,
    ) -> Option<Reg> {
        let (lane, width) = (cursor.lane()?, cursor.width());
        let moves = |&(_, &index): &(usize, &Value)| self.kernel.axes_of(index).contains(lane);
        let [(dimension, &index)] = Vec::from_iter(access.index.iter().enumerate().filter(moves))[..] else {
            return None;
        };
        let (positions, shift) = self.survey.as_group(index)?;
        let start = self.aligned_start(*evaluated.get(&positions)?, shift)?;
        let is_adjacent = self.survey.class.stride(self.kernel, access.tensor, dimension) == Stride::Unit;
        if !is_adjacent || width >> shift < 2 {
            return None;
        }
        let mut first = evaluated.clone();
        first.insert(index, Elements::Plain(self.code.group_of(start, shift)));
        let footprint = Some(self.footprint(access, &first, cursor)).filter(|own| own.scattered.is_none())?;
        let ty =
            Type::Data { dtype: stored_as(self.kernel.tensors[access.tensor].dtype), lanes: width >> shift };
        let groups = self.code.load(ty, Place::at(footprint.pointer), floor);
        Some(self.code.shuffle(groups, groups, (0..width).map(|lane| lane >> shift)))
    }
}
