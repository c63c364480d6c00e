//! Decides which values get buffers, and which stages fuse.
//!
//! Going backwards, each value learns which stages will read it. It stays without a buffer if it can, and then
//! those stages read its operands. It needs one if it is a load that a store would spoil, and it earns one if it is
//! costly and would be worked out more than once.

use cranelift_entity::SecondaryMap;
use tegula_ir::{Access, Axis, Op, OpId, OpKind, Region, TensorId, Value, Write};

use super::Planner;
use crate::cpu::plan::{Home, Schedule};
use crate::cpu::vectors;

/// Work of this many issue slots is dearer than a store and a load.
const WORTH_KEEPING: u32 = 8;
/// A costly value with more readers than this is kept whatever its size, or the code would grow as their square.
const MANY_READERS: usize = 6;

/// One evaluation of a value.
#[derive(Clone, Copy)]
struct Reader {
    /// When it happens, in the order of the source.
    time: u32,
    /// The store, reduction, scan or product that it is part of. None for filling a buffer.
    stage: Option<OpId>,
    lane: Option<Axis>,
    /// How many axes with loops the stage has.
    rank: usize,
    /// Whether the stage reads each element just before it writes the same point.
    in_step: bool,
}

#[derive(Default)]
struct Timeline {
    /// When each operation starts, and when its regions have yielded.
    spans: SecondaryMap<OpId, (u32, u32)>,
    /// Later than its start, for a store that runs in the loops of another.
    runs_at: SecondaryMap<OpId, u32>,
    stores: SecondaryMap<TensorId, Vec<OpId>>,
    /// The slots that a value takes, with those of its operands that have all its axes.
    work: SecondaryMap<Value, u32>,
    readers: SecondaryMap<Value, Vec<Reader>>,
    worth_keeping: u32,
}

impl Timeline {
    fn read(&mut self, values: impl IntoIterator<Item = Value>, reader: Reader) {
        for value in values {
            match self.readers[value].iter_mut().find(|known| known.time == reader.time) {
                Some(known) => {
                    (known.in_step, known.rank) =
                        (known.in_step && reader.in_step, known.rank.max(reader.rank))
                }
                None => self.readers[value].push(reader),
            }
        }
    }

    /// The operation among `later` whose regions hold the reader.
    fn enclosing(&self, later: &[OpId], reader: &Reader) -> Option<OpId> {
        let earlier = later.partition_point(|&op| self.spans[op].0 < reader.time);
        later[..earlier].last().copied().filter(|&op| reader.time <= self.spans[op].1)
    }
}

impl Planner<'_> {
    pub(super) fn place_values(&mut self) {
        let worth_keeping = self.choices.pick(WORTH_KEEPING, &[0, 2, u32::MAX]);
        let mut timeline = Timeline { worth_keeping, ..Timeline::default() };
        let body = &self.survey.kernel.body;
        self.number(body, &mut timeline, &mut 0);
        self.place_region(body, 0, &mut timeline);
    }

    fn number(&self, region: &Region, timeline: &mut Timeline, clock: &mut u32) {
        for &id in &region.ops {
            let op = &self.survey.kernel.ops[id];
            *clock += 1;
            let start = *clock;
            for inner in op.kind.regions() {
                self.number(inner, timeline, clock);
                *clock += 1;
            }
            (timeline.spans[id], timeline.runs_at[id]) = ((start, *clock), start);
            if let OpKind::Store { access, .. } = &op.kind {
                timeline.stores[access.tensor].push(id);
                self.plan.stages[id]
                    .companions
                    .iter()
                    .for_each(|&companion| timeline.runs_at[companion] = start);
            } else if let [value] = op.results[..]
                && self.survey.is_pointwise(value)
            {
                let rank = self.survey.live_axes(value).len();
                let operands = op
                    .kind
                    .operands()
                    .into_iter()
                    .filter(|&operand| self.survey.live_axes(operand).len() == rank);
                let is_gathered = op.kind.access().is_some() && self.grain_of(value).is_none();
                let own = if is_gathered { WORTH_KEEPING } else { vectors::slots(&self.survey, value) };
                timeline.work[value] = operands
                    .fold(own, |work, operand| work.saturating_add(timeline.work[operand]))
                    .min(1 << 20);
            }
        }
    }

    fn place_region(&mut self, region: &Region, end: u32, timeline: &mut Timeline) {
        let kernel = self.survey.kernel;
        region.results.iter().for_each(|&yielded| self.read_to_fill(yielded, end, timeline));
        for (number, &id) in region.ops.iter().enumerate().rev() {
            let (op, (start, end)) = (&kernel.ops[id], timeline.spans[id]);
            let later = &region.ops[number + 1..];
            match op.kind {
                OpKind::Store { write: Write::Atomic(_), .. }
                | OpKind::Gather { .. }
                | OpKind::Order { .. }
                | OpKind::Combine { .. } => self.place_unfused(id, timeline),
                OpKind::Store { .. } | OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. } => {
                    self.place_stage(id, later, timeline);
                }
                OpKind::Parallel { .. } | OpKind::Serial { .. } | OpKind::If { .. } => {
                    op.kind.regions().into_iter().for_each(|inner| self.place_region(inner, end, timeline));
                    op.kind.operands().into_iter().for_each(|init| self.read_to_fill(init, start, timeline));
                    op.results.iter().for_each(|&result| self.plan.homes[result] = Home::Buffer);
                }
                _ if self.survey.live_axes(op.results[0]).is_empty() => {}
                _ => self.place_pointwise(id, later, timeline),
            }
        }
        for (&carry, &yielded) in region.params.iter().zip(&region.results) {
            self.plan.homes[carry] = Home::Buffer;
            if self.can_accumulate_in(carry, yielded, region, timeline) {
                self.plan.homes[yielded] = Home::Carry(carry);
            }
        }
    }

    fn read_to_fill(&self, value: Value, time: u32, timeline: &mut Timeline) {
        let rank = self.survey.live_axes(value).len();
        timeline
            .read([value], Reader { time, stage: None, lane: self.plan.grains[value], rank, in_step: false });
    }

    /// An operation that shares its loops with no other.
    fn place_unfused(&mut self, id: OpId, timeline: &mut Timeline) {
        let op = &self.survey.kernel.ops[id];
        // These read an element at a time, so whatever is costly had better be worked out beforehand, in vectors.
        let is_scalar = matches!(op.kind, OpKind::Store { .. } | OpKind::Gather { .. });
        let rank = if is_scalar { usize::MAX } else { self.survey.domain(&op.kind).len() };
        let (time, lane) = (timeline.spans[id].0, self.plan.stages[id].lane);
        timeline.read(op.kind.operands(), Reader { time, stage: None, lane, rank, in_step: false });
        op.results.iter().for_each(|&result| self.plan.homes[result] = Home::Buffer);
    }

    fn place_stage(&mut self, id: OpId, later: &[OpId], timeline: &mut Timeline) {
        let op = &self.survey.kernel.ops[id];
        let (lane, rank) = (self.plan.stages[id].lane, self.survey.domain(&op.kind).len());
        let mut reader = Reader { time: timeline.runs_at[id], stage: Some(id), lane, rank, in_step: true };
        if let [result] = op.results[..] {
            self.plan.homes[result] = Home::Buffer;
            if let Some(store) = self.store_to_feed(id, later, timeline) {
                (self.plan.homes[result], self.plan.stages[store].producer) = (Home::Store, Some(id));
                reader.time = timeline.spans[store].0;
                reader.in_step = matches!(op.kind, OpKind::Scan { .. });
            }
            self.plan.grains[result] = self.plan.grains[result].or(self.lane_of_reader(result, timeline));
        }
        let OpKind::Mma { a, b, acc } = op.kind else { return timeline.read(op.kind.operands(), reader) };
        timeline.read([acc], Reader { rank: self.survey.live_axes(acc).len(), ..reader });
        for operand in [a, b] {
            let rank = if self.packed_grain(id, operand).is_some() {
                self.survey.live_axes(operand).len()
            } else {
                rank
            };
            timeline.read([operand], Reader { rank, in_step: false, ..reader });
        }
    }

    /// The store that alone needs a scan's or a product's result, and can take it as it comes.
    fn store_to_feed(&mut self, id: OpId, later: &[OpId], timeline: &Timeline) -> Option<OpId> {
        let kernel = self.survey.kernel;
        let (stage, result) = (&self.plan.stages[id], kernel.ops[id].results[0]);
        let [reader] = timeline.readers[result][..] else { return None };
        let store = reader.stage.filter(|&store| matches!(kernel.ops[store].kind, OpKind::Store { .. }))?;
        let can_feed = match kernel.ops[id].kind {
            OpKind::Scan { .. } => stage.lane.is_some() && !self.streams_better_apart(id),
            _ => matches!(stage.schedule, Schedule::Across(_)) && self.as_product(&kernel.ops[id]).is_some(),
        };
        let consumer = &self.plan.stages[store];
        let fits = can_feed
            && timeline.enclosing(later, &reader).is_none()
            && (reader.lane, reader.rank) == (stage.lane, self.survey.live_axes(result).len())
            && consumer.producer.is_none()
            && consumer.side_outputs.is_empty()
            && consumer.companions.is_empty()
            && !consumer.joins_next;
        (fits && self.choices.pick(true, &[true, false])).then_some(store)
    }

    /// A scan that rounds cannot shift its vectors to align a store, but a store from its buffer can.
    /// The chunks of one long row need no aligning if the row does not, and gain more from a single pass.
    fn streams_better_apart(&self, scan: OpId) -> bool {
        let (op, lane) = (&self.survey.kernel.ops[scan], self.plan.stages[scan].lane);
        let is_row = |axis| Some(axis) == lane && self.survey.lengths.block_size(axis).is_none();
        self.plan.streaming
            && matches!(op.kind, OpKind::Scan { axis, .. } if is_row(axis))
            && self.survey.rounds(&op.kind)
            && self.fits_in_cache(op.results[0])
    }

    fn fits_in_cache(&self, value: Value) -> bool {
        self.survey.bytes(value) <= self.target.l2_bytes / 2
    }

    fn place_pointwise(&mut self, id: OpId, later: &[OpId], timeline: &mut Timeline) {
        let op = &self.survey.kernel.ops[id];
        let value = op.results[0];
        let mut readers = timeline.readers[value].clone();
        readers.sort_by_key(|reader| reader.time);
        let is_spoiled =
            op.kind.access().is_some_and(|access| self.is_spoiled(id, access, &readers, later, timeline));
        let looping = |reader: &Reader| {
            timeline
                .enclosing(later, reader)
                .is_some_and(|outer| !self.survey.kernel.ops[outer].kind.splits().is_empty())
        };
        let packed_in_loop = readers
            .iter()
            .filter(|reader| looping(reader))
            .find_map(|reader| self.packed_grain(reader.stage?, value));

        let axes = self.survey.live_axes(value);
        let fits = self.fits_in_cache(value);
        let is_repeated =
            readers.len() > 1 || readers.iter().any(|reader| reader.rank > axes.len() || looping(reader));
        let is_costly = timeline.work[value] >= timeline.worth_keeping;
        let is_reread =
            readers.iter().filter_map(|reader| reader.stage).any(|stage| self.rereads(stage, value));
        let earns_buffer = (fits || readers.len() > MANY_READERS)
            && (packed_in_loop.is_some() || is_reread || (is_repeated && is_costly));
        // Lowering may work an index out afresh from its form, so it is the form's atoms that must stay valid.
        if !is_spoiled && (!earns_buffer || vectors::is_address_arithmetic(&self.survey, value)) {
            return readers.into_iter().for_each(|reader| timeline.read(op.kind.operands(), reader));
        }

        if let Some((first, stage)) = self.stage_to_ride(op, &readers, later, timeline) {
            (self.plan.homes[value], self.plan.grains[value]) = (Home::SideOutput, first.lane);
            self.plan.stages[stage].side_outputs.push(value);
            return timeline.read(op.kind.operands(), first);
        }
        let grain = packed_in_loop.flatten().or_else(|| Some(self.cheapest_fill(value)?.0));
        self.plan.homes[value] = Home::Buffer;
        self.plan.grains[value] = self.choices.pick(grain, &axes.iter().map(Some).collect::<Vec<_>>());
        let fill =
            Reader { time: timeline.spans[id].0, stage: None, lane: grain, rank: axes.len(), in_step: false };
        timeline.read(op.kind.operands(), fill);
    }

    /// Whether some store may change what a load reads, between the load and its last reader.
    fn is_spoiled(
        &self,
        load: OpId,
        access: &Access,
        readers: &[Reader],
        later: &[OpId],
        timeline: &Timeline,
    ) -> bool {
        let kernel = self.survey.kernel;
        let spoils = |store: OpId, reader: &Reader| {
            let time = timeline.runs_at[store];
            let is_same = matches!(
                &kernel.ops[store].kind,
                OpKind::Store { access: written, write: Write::Exclusive, .. } if written.index == access.index
            );
            time > timeline.spans[load].0
                && match timeline.enclosing(later, reader) {
                    Some(outer) => time <= timeline.spans[outer].1,
                    None => time < reader.time || (time == reader.time && !(is_same && reader.in_step)),
                }
        };
        timeline.stores[access.tensor].iter().any(|&store| readers.iter().any(|reader| spoils(store, reader)))
    }

    /// The first reader, if it is a store or a reduction that visits each element of the value once.
    fn stage_to_ride(
        &self,
        op: &Op,
        readers: &[Reader],
        later: &[OpId],
        timeline: &Timeline,
    ) -> Option<(Reader, OpId)> {
        let (first, kernel) = (*readers.first()?, self.survey.kernel);
        let stage = first.stage?;
        let fits = matches!(op.kind, OpKind::Map(..))
            && matches!(kernel.ops[stage].kind, OpKind::Store { .. } | OpKind::Reduce { .. })
            && kernel.ops[stage].results.iter().all(|&result| self.plan.homes[result] != Home::Store)
            && self.plan.stages[stage].producer.is_none()
            && !self.plan.stages[stage].joins_next
            && first.rank == self.survey.live_axes(op.results[0]).len()
            && timeline.enclosing(later, &first).is_none();
        fits.then_some((first, stage))
    }

    /// If `stage` is a product that packs `operand`, the axis that it wants adjacent.
    fn packed_grain(&self, stage: OpId, operand: Value) -> Option<Option<Axis>> {
        let stage = &self.plan.stages[stage];
        let Schedule::Across(tiling) = &stage.schedule else { return None };
        let as_strip = tiling.strip_operand.filter(|&(strip, _)| strip == operand).map(|(_, grain)| grain);
        (tiling.panel_operand == Some(operand)).then_some(stage.lane).or(as_strip)
    }

    fn lane_of_reader(&self, value: Value, timeline: &Timeline) -> Option<Axis> {
        timeline.readers[value]
            .iter()
            .rev()
            .find_map(|reader| reader.lane.filter(|&lane| self.has_axis(value, lane)))
    }

    /// Whether `yielded` is a product that is the last to need `carry`, and needs it only to start from.
    fn can_accumulate_in(&self, carry: Value, yielded: Value, region: &Region, timeline: &Timeline) -> bool {
        let kernel = self.survey.kernel;
        let Some(&product) = region.ops.iter().find(|&&id| kernel.ops[id].results.contains(&yielded)) else {
            return false;
        };
        let time = timeline.spans[product].0;
        matches!(kernel.ops[product].kind, OpKind::Mma { .. })
            && self.plan.homes[yielded] == Home::Buffer
            && !self.survey.live_axes(carry).is_empty()
            && timeline.readers[carry]
                .iter()
                .all(|reader| reader.time < time || (reader.time == time && reader.in_step))
    }
}
