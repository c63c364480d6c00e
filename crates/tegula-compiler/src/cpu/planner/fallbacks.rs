//! Finds where a plan has to use slow code.

use tegula_ir::{Access, Axis, BinaryOp, Elementwise, OpId, OpKind, ReduceOp, Region, Source, Value, Write};

use crate::class::Stride;
use crate::cpu::plan::{Home, Plan, Schedule, Tiling};
use crate::cpu::{Isa, vectors};
use crate::remarks::{Fallback, Fallbacks, NO_AXES, load_of, why_apart};
use crate::survey::{Step, Survey, cone};

/// With fewer elements than this, one thread is as quick as many.
const LEAST_SHARED_WORK: f64 = 1e6;
/// Strides that lowering serves with whole vectors and shuffles.
const SHUFFLED_STRIDES: std::ops::RangeInclusive<i64> = -1..=4;
/// Lowering transposes a load only along a grain of this length.
const LEAST_GRAIN: u64 = 8;
/// Lowering orders a row of this length in vectors.
const LONGEST_COUNTED_ROW: u64 = 160;

pub(crate) fn fallbacks(survey: &Survey<'_>, plan: &Plan, isa: Isa) -> Vec<Fallback> {
    let mut finder = Finder { survey, plan, isa, found: Fallbacks::new(survey) };
    survey.kernel.walk(&survey.kernel.body, &mut |id, _| finder.operation(id));
    finder.threads(&survey.kernel.body);
    finder.found.finish()
}

struct Finder<'a> {
    survey: &'a Survey<'a>,
    plan: &'a Plan,
    isa: Isa,
    found: Fallbacks<'a>,
}

impl Finder<'_> {
    fn operation(&mut self, id: OpId) {
        let (kernel, lengths) = (self.survey.kernel, &self.survey.lengths);
        let op = &kernel.ops[id];
        match op.kind {
            OpKind::Store { ref access, write: Write::Atomic(update), .. } => {
                let tensor = &kernel.tensors[access.tensor];
                let cause = match update == ReduceOp::Sum && tensor.dtype.is_integer() {
                    true => "the processor has no atomic instructions for vectors",
                    false => {
                        "only a sum of integers has an atomic instruction, so each update retries a swap"
                    }
                };
                self.found.add(id, format!("`{}` is updated one element at a time", tensor.name), cause);
            }
            OpKind::Store { .. } | OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. } => {
                self.stage(id)
            }
            OpKind::Gather { index, axis, .. }
                if !matches!(kernel.definition(index), Some(OpKind::Index(_))) =>
            {
                if self.survey.live_axes(op.results[0]) == self.survey.live_axes(index) {
                    let what = format!("elements are picked along {} one at a time", self.name(axis));
                    self.found.add(id, what, "each has an index of its own");
                }
            }
            OpKind::Order { axis, ranks, .. }
                if ranks == axis && lengths.estimate(axis) > 2 * LONGEST_COUNTED_ROW =>
            {
                let cause = format!("{} has more than {LONGEST_COUNTED_ROW} positions", self.name(axis));
                self.found.add(id, "rows are ordered by a radix sort, one key at a time", cause);
            }
            _ => {
                if let [value] = op.results[..]
                    && self.survey.is_pointwise(value)
                    && self.plan.homes[value] == Home::Buffer
                {
                    self.operands(&[value], self.plan.grains[value], true);
                }
            }
        }
    }

    fn stage(&mut self, id: OpId) {
        let (kernel, stage) = (self.survey.kernel, &self.plan.stages[id]);
        let kind = &kernel.ops[id].kind;
        let Some(lane) = stage.lane else {
            if self.found.weight(id) >= LEAST_SHARED_WORK / 100.0 {
                self.found.add(id, "it runs one element at a time", NO_AXES);
            }
            return;
        };
        let mut operands = kind.operands().to_vec();
        if let Schedule::Across(tiling) = &stage.schedule {
            let panel = tiling.panel_operand.map(|operand| (operand, Some(lane)));
            for (operand, along) in panel.into_iter().chain(tiling.strip_operand) {
                operands.retain(|&other| other != operand);
                if self.plan.homes[operand] == Home::Nowhere {
                    self.operands(&[operand], along, true);
                }
            }
        }
        let width = vectors::width(self.survey, self.isa, operands.iter().copied());
        operands.retain(|&operand| self.plan.homes[operand] != Home::Buffer);
        self.operands(&operands, Some(lane), kind.access().is_some());

        if let Some(access) = kind.access().filter(|access| self.is_scattered(access, lane, false)) {
            let what = format!("`{}` is written one element at a time", kernel.tensors[access.tensor].name);
            self.found.add(id, what, why_apart(self.survey, access, lane));
        }
        let length = self.survey.lengths.estimate(lane);
        if 4 * length <= u64::from(width) && self.found.weight(id) >= LEAST_SHARED_WORK / 100.0 {
            let what = format!("vectors of {width} lanes hold at most {length} elements");
            self.found.add(id, what, format!("the lanes run along {}, which is that short", self.name(lane)));
        }
        if let OpKind::Mma { a, .. } = *kind
            && let Some(OpKind::Map(Elementwise::Cast(wide), narrow)) = kernel.definition(a)
            && kernel.dtype(narrow[0]).is_integer()
            && wide.is_integer()
            && !matches!(self.plan.stages[id].schedule, Schedule::Across(Tiling { words: Some(_), .. }))
        {
            let cause =
                "only on x86, and where both operands are packed, does a lane multiply several integers";
            self.found.add(id, format!("the product multiplies in {wide}"), cause);
        }
    }

    /// What is slow in working out `roots` with lanes along `lane`.
    fn operands(&mut self, roots: &[Value], lane: Option<Axis>, transposes: bool) {
        let (kernel, Some(lane)) = (self.survey.kernel, lane) else { return };
        let is_worked_out = |value: Value| {
            let has_buffer = self.plan.homes[value] == Home::Buffer && !roots.contains(&value);
            self.survey.is_pointwise(value) && !has_buffer && kernel.axes_of(value).contains(lane)
        };
        let values = cone(kernel, roots.iter().copied(), is_worked_out);
        for value in Vec::from_iter(values.into_iter().filter(|&value| is_worked_out(value))) {
            if let Some((load, access)) = load_of(kernel, value)
                && self.is_scattered(access, lane, transposes)
            {
                let what = format!("`{}` is read one element at a time", kernel.tensors[access.tensor].name);
                self.found.add(load, what, why_apart(self.survey, access, lane));
            }
            if let Source::Result(id) = kernel.values[value].source
                && let OpKind::Map(Elementwise::Binary(BinaryOp::Div | BinaryOp::Rem), parts) =
                    &kernel.ops[id].kind
                && kernel.dtype(value).is_integer()
                && kernel.as_constant(parts[1]).is_none()
            {
                let cause = "the divisor is not a constant, and no vector instruction divides integers";
                self.found.add(id, "integers are divided one at a time", cause);
            }
        }
    }

    fn is_scattered(&self, access: &Access, lane: Axis, transposes: bool) -> bool {
        let survey = self.survey;
        let is_shuffled = |(dimension, &index): (usize, &Value)| {
            survey.class.stride(survey.kernel, access.tensor, dimension) == Stride::Unit
                && survey.slope(index, lane).is_some_and(|slope| SHUFFLED_STRIDES.contains(&slope))
        };
        match survey.step(access, lane) {
            _ if survey.is_shared_along(access, lane, 8) => false,
            Step::Near if survey.is_shared_along(access, lane, 2) => false,
            Step::Still | Step::Adjacent => false,
            Step::Near => !access.index.iter().enumerate().any(is_shuffled),
            Step::Far => {
                let grain = survey.grain(access).or_else(|| survey.shared_axis(access));
                !(transposes && grain.is_some_and(|grain| survey.lengths.estimate(grain) >= LEAST_GRAIN))
            }
        }
    }

    /// Finds much work that one thread does, in a region that is outside every `parallel`.
    fn threads(&mut self, region: &Region) {
        for &id in &region.ops {
            let kind = &self.survey.kernel.ops[id].kind;
            let cause = match kind {
                OpKind::Parallel { .. } if self.most_programs(id) > 1.0 => continue,
                OpKind::Parallel { .. } => "its `parallel` has only one block",
                OpKind::Serial { .. } | OpKind::If { .. } => {
                    kind.regions().into_iter().for_each(|inner| self.threads(inner));
                    continue;
                }
                OpKind::Map(..) | OpKind::Load { .. } | OpKind::Index(_) | OpKind::Broadcast(_) => continue,
                _ => "it is outside every `parallel`",
            };
            let heaviest = self.found.heaviest_in(&Region { ops: vec![id], ..Region::default() });
            if let Some(heaviest) = heaviest.filter(|&op| self.found.weight(op) >= LEAST_SHARED_WORK) {
                self.found.add_at(id, heaviest, "it runs on one thread", cause);
            }
        }
    }

    /// Of a `parallel`, or of the widest one inside it.
    fn most_programs(&self, id: OpId) -> f64 {
        let mut most = 1.0;
        self.survey.kernel.walk(&Region { ops: vec![id], ..Region::default() }, &mut |_, op| {
            let OpKind::Parallel { splits, .. } = &op.kind else { return };
            let blocks = splits.iter().map(|split| {
                match self.plan.blocks[split.block].and_then(|size| size.shrinking) {
                    Some(least) => self.survey.lengths.estimate(split.span).div_ceil(least.granule) as f64,
                    None => self.found.blocks(split.span, split.block),
                }
            });
            most = f64::max(most, blocks.product());
        });
        most
    }

    fn name(&self, axis: Axis) -> String {
        format!("`{}`", self.survey.kernel.axes[axis].name)
    }
}
