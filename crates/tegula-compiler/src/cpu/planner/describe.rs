//! A plan in words.

use std::fmt::Write;

use tegula_ir::{Axis, AxisOrigin, AxisSet, Op, OpId, OpKind, Region};

use crate::cpu::plan::{Home, Plan, Schedule, Tiling};
use crate::survey::Survey;

pub(crate) fn describe(survey: &Survey<'_>, plan: &Plan) -> String {
    let kernel = survey.kernel;
    let extents: Vec<String> =
        kernel.extents.iter().map(|(id, name)| format!("{name} {}", survey.class.size(id))).collect();
    let mut describer = Describer { survey, plan, text: format!("compiled for {}\n", extents.join(", ")) };
    if plan.streaming {
        describer.text += "the arguments do not fit in the cache: large stores stream past it\n";
    }
    describer.region(&kernel.body, 0);
    describer.text
}

struct Describer<'a> {
    survey: &'a Survey<'a>,
    plan: &'a Plan,
    text: String,
}

impl Describer<'_> {
    fn region(&mut self, region: &Region, depth: usize) {
        for &id in &region.ops {
            let op = &self.survey.kernel.ops[id];
            if let Some(summary) = self.summary(id, op) {
                // Writing to a string cannot fail.
                let _ = writeln!(self.text, "{:1$}line {2}: {summary}", "", 2 * depth, op.location.line);
            }
            op.kind.regions().into_iter().for_each(|inner| self.region(inner, depth + 1));
        }
    }

    fn summary(&self, id: OpId, op: &Op) -> Option<String> {
        let kernel = self.survey.kernel;
        let blocks =
            || op.kind.splits().iter().map(|split| self.block(split.block)).collect::<Vec<_>>().join(", ");
        let what = match &op.kind {
            OpKind::Parallel { .. } => return Some(format!("parallel over {}", blocks())),
            OpKind::Serial { .. } => return Some(format!("serial over {}", blocks())),
            OpKind::If { .. } => return Some("branch".to_owned()),
            OpKind::Store { access, write: tegula_ir::Write::Atomic(_), .. } => {
                return Some(format!("update {} atomically", kernel.tensors[access.tensor].name));
            }
            OpKind::Gather { axis, .. } => return Some(format!("gather along {}", self.name(*axis))),
            OpKind::Order { axis, .. } => return Some(format!("order along {}", self.name(*axis))),
            OpKind::Combine { axis, .. } => format!("combine tuples along {}", self.name(*axis)),
            OpKind::Store { access, .. } => format!("store to {}", kernel.tensors[access.tensor].name),
            OpKind::Reduce { op, axes, .. } => format!("{op:?} over {}", self.names(axes)).to_lowercase(),
            OpKind::Scan { axis, .. } => format!("scan along {}", self.name(*axis)),
            OpKind::Mma { .. } => "product".to_owned(),
            _ => {
                let value = op.results[0];
                let is_kept = matches!(self.plan.homes[value], Home::Buffer | Home::SideOutput);
                return is_kept
                    .then(|| format!("keep a tile of {} in scratch", self.names(kernel.axes_of(value))));
            }
        };
        let stage = &self.plan.stages[id];
        let mut parts = vec![
            what,
            stage.lane.map_or("scalar".to_owned(), |lane| format!("lanes along {}", self.name(lane))),
        ];
        match &stage.schedule {
            Schedule::Sweep if stage.joins_next => parts.push("in one loop with the next store".to_owned()),
            Schedule::Sweep => {}
            Schedule::Along { jam } => parts
                .extend(jam.iter().map(|&(axis, count)| format!("{count} of {} at once", self.name(axis)))),
            Schedule::Across(tiling) => parts.extend(self.tiling(tiling)),
        }
        match op.results.first().map(|&result| self.plan.homes[result]) {
            Some(Home::Store) => parts.push("fused with its store".to_owned()),
            Some(Home::Carry(_)) => parts.push("in place".to_owned()),
            _ => {}
        }
        Some(parts.join(", "))
    }

    fn tiling(&self, tiling: &Tiling) -> Vec<String> {
        let mut parts = vec![
            format!("register tile of {} x {} vectors", tiling.tile_rows, tiling.tile_vectors),
            format!("{} of {} a step", tiling.depth_chunk, self.name(tiling.depth)),
        ];
        parts.extend((tiling.depth_runs > 1).then(|| format!("from each of {} runs", tiling.depth_runs)));
        parts.extend(tiling.pairs.map(|_| "bf16 in pairs".to_owned()));
        let packed = tiling.panel_operand.into_iter().chain(tiling.strip_operand.map(|(operand, _)| operand));
        parts.extend(packed.map(|operand| {
            format!("operand {} from scratch", self.names(self.survey.kernel.axes_of(operand)))
        }));
        parts
    }

    fn block(&self, block: Axis) -> String {
        let size = self.survey.lengths.block_size(block).unwrap_or(1);
        let note = match (self.survey.kernel.axes[block].origin, self.plan.blocks[block]) {
            (AxisOrigin::Block { pinned: Some(_), .. }, _) => "exactly ",
            (_, Some(size)) if size.shrinking.is_some() => "at most ",
            _ => "",
        };
        format!("{} in blocks of {note}{size}", self.name(block))
    }

    fn name(&self, axis: Axis) -> &str {
        &self.survey.kernel.axes[axis].name
    }

    fn names(&self, axes: &AxisSet) -> String {
        format!("({})", axes.iter().map(|axis| self.name(axis)).collect::<Vec<_>>().join(", "))
    }
}
