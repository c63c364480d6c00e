//! The work of evaluating tiles, and of the stages that do little else.

use smallvec::SmallVec;
use tegula_ir::{Access, Axis, AxisSet, OpId, OpKind, Source, TensorRole, Value, Write};

use super::Model;
use super::pieces::Pieces;
use super::rates::*;
use super::work::{Data, Runs, Touch, Work};
use crate::cpu::plan::Home;
use crate::cpu::vectors;
use crate::survey::{Step, cone};

/// Shorter rows are not stored around the caches.
const STREAMED_ROW_BYTES: f64 = 256.0;

/// A part of a stage's tile, and how it is visited.
#[derive(Clone)]
pub(super) struct Window {
    pub(super) stage: Option<OpId>,
    pub(super) lane: Option<Axis>,
    pub(super) width: u32,
    /// The axes that it does not take whole.
    pub(super) narrowed: SmallVec<[(Axis, Pieces); 3]>,
    /// Values that have been copied to scratch memory.
    pub(super) packed: SmallVec<[Value; 2]>,
    /// Whether operands that lie across the lanes are transposed in registers.
    pub(super) transposes: bool,
    pub(super) exposure: f64,
    /// How far along the lanes the next windows go on, if they follow closely enough for prefetching to tell.
    pub(super) followed_lanes: f64,
}

/// The work of evaluating some values throughout a window, with the instructions still apart.
#[derive(Default)]
pub(super) struct Evaluation {
    pub(super) slots: f64,
    /// Those of the slots that are plain loads.
    pub(super) loads: f64,
    pub(super) traffic: Work,
}

impl Window {
    pub(super) fn narrow(mut self, axis: Axis, pieces: Pieces) -> Self {
        self.narrowed.retain(|narrowed| narrowed.0 != axis);
        self.narrowed.push((axis, pieces));
        self
    }
}

impl Model<'_> {
    pub(super) fn window(&self, stage: Option<OpId>, lane: Option<Axis>, roots: &[Value]) -> Window {
        Window {
            stage,
            lane,
            width: self.planner.width(&self.planner.inputs(roots.iter().copied())),
            narrowed: SmallVec::new(),
            packed: SmallVec::new(),
            transposes: true,
            exposure: SWEEP_EXPOSURE,
            followed_lanes: 0.0,
        }
    }

    pub(super) fn pieces_in(&self, window: &Window, axis: Axis) -> Pieces {
        let narrowed = window.narrowed.iter().find(|narrowed| narrowed.0 == axis);
        narrowed.map_or_else(|| self.pieces(axis), |narrowed| narrowed.1.clone())
    }

    pub(super) fn points(&self, window: &Window, axes: &AxisSet) -> f64 {
        axes.iter().map(|axis| self.pieces_in(window, axis).mean()).product()
    }

    /// How many vectors, or scalars, a tile with these axes has.
    pub(super) fn vectors(&self, window: &Window, axes: &AxisSet) -> f64 {
        let count = |axis| {
            self.pieces_in(window, axis).count(if Some(axis) == window.lane {
                window.width.into()
            } else {
                1
            })
        };
        axes.iter().map(count).product()
    }

    /// Starting each loop along the lanes, and its ragged end.
    pub(super) fn row_cycles(&self, window: &Window, axes: &AxisSet) -> f64 {
        let Some(lane) = window.lane else { return 0.0 };
        let ragged =
            self.pieces_in(window, lane).mean_of(|length| f64::from(length % u64::from(window.width) != 0));
        self.points(window, &axes.without(lane)) * (ROW_CYCLES + ragged * MASKED_VECTOR_CYCLES)
    }

    /// A store with its companions, a scan, or an operation that takes one element at a time.
    pub(super) fn sweep(&self, id: OpId) -> Work {
        let (planner, kernel) = (self.planner, self.planner.survey.kernel);
        let (stage, op) = (&planner.plan.stages[id], &kernel.ops[id]);
        let members = || stage.companions.iter().chain([&id]).map(|&member| &kernel.ops[member].kind);
        let roots: Vec<Value> = members().flat_map(OpKind::operands).collect();
        let (window, domain) = (self.window(Some(id), stage.lane, &roots), planner.survey.domain(&op.kind));
        let Evaluation { mut slots, mut traffic, .. } = self.evaluate(&roots, None, &window);
        let vectors = self.vectors(&window, &domain);
        for member in members() {
            slots += match (member, stage.lane) {
                (OpKind::Store { access, write: Write::Exclusive | Write::Scatter, .. }, Some(lane)) => {
                    vectors * planner.store_cost(access, lane, window.width)
                }
                (OpKind::Scan { axis, .. }, lane) if Some(*axis) == lane => {
                    vectors * f64::from(2 * window.width.ilog2() + 3)
                }
                (OpKind::Scan { .. }, _) => 2.0 * vectors,
                _ => self.points(&window, &domain) * stage.cost.max(1.0),
            };
            if let OpKind::Store { access, .. } = member {
                self.store(access, &window, &mut traffic);
            }
        }
        op.results.iter().for_each(|&result| self.touch_scratch(result, &window, &mut traffic));
        traffic.cycles = STAGE_CYCLES + slots / SLOTS_PER_CYCLE + self.row_cycles(&window, &domain);
        traffic
    }

    /// Works `value` out, and writes it to the buffer of `home`.
    pub(super) fn fill(&self, value: Value, home: Value) -> Work {
        self.copy(value, home, &self.window(None, self.planner.plan.grains[home], &[value]))
    }

    pub(super) fn copy(&self, value: Value, home: Value, window: &Window) -> Work {
        let axes = self.planner.survey.live_axes(value);
        let Evaluation { slots, mut traffic, .. } = self.evaluate(&[value], Some(home), window);
        self.touch_scratch(home, window, &mut traffic);
        let slots = slots + self.vectors(window, &axes);
        traffic.cycles = STAGE_CYCLES + slots / SLOTS_PER_CYCLE + self.row_cycles(window, &axes);
        traffic
    }

    /// `filled` is the value whose buffer is being filled, and so cannot be read.
    pub(super) fn evaluate(&self, roots: &[Value], filled: Option<Value>, window: &Window) -> Evaluation {
        let (planner, survey) = (self.planner, &self.planner.survey);
        let side_outputs = window.stage.map_or(&[][..], |stage| &planner.plan.stages[stage].side_outputs);
        let is_worked_out = |value: Value| {
            survey.is_pointwise(value)
                && !window.packed.contains(&value)
                && (planner.plan.homes[value] == Home::Nowhere
                    || Some(value) == filled
                    || side_outputs.contains(&value))
        };
        let is_tile = |value: Value| !survey.live_axes(value).is_empty();
        let enters = |value| is_tile(value) && is_worked_out(value) && !planner.horizon.contains(value);
        let mut evaluation = Evaluation::default();
        for value in
            cone(survey.kernel, roots.iter().copied(), enters).into_iter().filter(|&value| is_tile(value))
        {
            let (count, access) = (self.vectors(window, &survey.live_axes(value)), planner.access_of(value));
            let slots = match window.lane.filter(|&lane| planner.has_axis(value, lane)) {
                _ if window.packed.contains(&value) => 1.0,
                lane if !is_worked_out(value) => {
                    lane.map_or(1.0, |lane| planner.buffer_cost(value, lane, window.width, window.transposes))
                }
                Some(lane) if access.is_some() => {
                    planner.vector_cost(value, lane, window.width, window.transposes)
                }
                _ => f64::from(vectors::slots(survey, value)),
            };
            evaluation.slots += count * slots;
            if !is_worked_out(value) || side_outputs.contains(&value) {
                evaluation.loads += count;
                self.touch_scratch(value, window, &mut evaluation.traffic);
            } else if let Some(access) = access {
                evaluation.loads += count;
                let is_prefetched = planner
                    .plan
                    .stages
                    .values()
                    .any(|stage| stage.prefetches.iter().any(|fetched| fetched.0 == value));
                let exposure =
                    if is_prefetched { PREFETCHED_EXPOSURE.min(window.exposure) } else { window.exposure };
                evaluation.traffic.touch(Touch { exposure, ..self.visit(access, window) });
            }
        }
        evaluation
    }

    pub(super) fn touch_scratch(&self, value: Value, window: &Window, work: &mut Work) {
        let (kernel, homes) = (self.planner.survey.kernel, &self.planner.plan.homes);
        let (movers, data) = match homes[value] {
            Home::Store => return,
            Home::Carry(carry) => (kernel.axes_of(value).clone(), Data::Scratch(carry)),
            _ => (kernel.axes_of(value).clone(), Data::Scratch(value)),
        };
        let bytes = self.points(window, &movers) * kernel.dtype(value).bytes() as f64;
        let exposure = window.exposure.min(TILE_EXPOSURE);
        work.touch(Touch { data, bytes, limit: f64::INFINITY, movers, runs: None, exposure, moves: 1.0 });
    }

    /// A line is read before it is written, unless the store streams.
    fn store(&self, access: &Access, window: &Window, work: &mut Work) {
        let (survey, touch) = (&self.planner.survey, self.visit(access, window));
        let streams = self.planner.plan.streaming
            && survey.kernel.tensors[access.tensor].role == TensorRole::Output
            && window.lane.is_some_and(|lane| survey.step(access, lane) == Step::Adjacent)
            && touch.runs.map_or(touch.bytes, |runs| runs.bytes) >= STREAMED_ROW_BYTES;
        match streams {
            true => work.streaming += STREAMED_STORE_SHARE * touch.bytes / MEMORY_BYTES_PER_CYCLE,
            false => work.touch(Touch { moves: 2.0, ..touch }),
        }
    }

    fn visit(&self, access: &Access, window: &Window) -> Touch {
        let (survey, kernel) = (&self.planner.survey, self.planner.survey.kernel);
        let (tensor, limit) = (&kernel.tensors[access.tensor], survey.tensor_bytes(access.tensor));
        let element = if tensor.dtype.is_packed() { 0.5 } else { tensor.dtype.bytes() as f64 };
        let (mut bytes, mut seen, mut runs) = (element, AxisSet::new(), None);
        for (dimension, (&index, &extent)) in access.index.iter().zip(&tensor.shape).enumerate() {
            let (axes, extent) =
                (survey.live_axes(index).difference(&seen), self.lengths().typical_size(extent));
            // The axes of a sliding window overlap.
            let slides = axes.iter().map(|axis| self.pieces_in(window, axis).mean() - 1.0).sum::<f64>() + 1.0;
            let group = survey.as_group(index).map_or(1, |(_, shift)| 1_u64 << shift);
            let length = (slides / group as f64).clamp(1.0, extent as f64);
            (bytes, seen) = (bytes * length, seen.union(&axes));
            if survey.is_innermost(access.tensor, dimension) && length < extent as f64 {
                let along = axes.iter().max_by_key(|&axis| self.lengths().estimate(axis));
                let followed = if along == window.lane { window.followed_lanes.max(length) } else { length };
                let pitch_bytes = (extent as f64 * element) as u64;
                runs = Some(Runs {
                    along,
                    bytes: length * element,
                    followed_bytes: followed * element,
                    pitch_bytes,
                });
            }
        }
        // One run goes on in the next block.
        let runs = runs.filter(|runs| runs.bytes < bytes);
        let (data, movers) = (Data::Tensor(access.tensor), self.movers(access));
        Touch { data, bytes: bytes.min(limit), limit, movers, runs, exposure: window.exposure, moves: 1.0 }
    }

    /// The axes and blocks whose positions an access depends on.
    fn movers(&self, access: &Access) -> AxisSet {
        let kernel = self.planner.survey.kernel;
        let enters =
            |value| self.planner.survey.is_pointwise(value) && !self.lengths().is_launch_uniform(value);
        let axes = cone(kernel, access.index.iter().copied(), enters).into_iter().flat_map(|value| {
            let block = match kernel.values[value].source {
                Source::BlockStart(block) | Source::BlockEnd(block) | Source::BlockNumber(block) => {
                    Some(block)
                }
                _ => None,
            };
            kernel.axes_of(value).iter().chain(block)
        });
        axes.flat_map(|axis| kernel.lineage(axis)).collect()
    }
}
