//! A plan in words.

use tegula_ir::{Axis, AxisOrigin, AxisSet, Op, OpId, OpKind, Region};

use crate::cpu::Isa;
use crate::cpu::plan::{Home, Plan, Schedule, Tiling};
use crate::remarks::{Remark, load_of};
use crate::survey::{Step, Survey, cone};

pub(crate) fn describe(survey: &Survey<'_>, plan: &Plan, isa: Isa) -> Vec<Remark> {
    let kernel = survey.kernel;
    let extents: Vec<String> =
        kernel.extents.iter().map(|(id, name)| format!("{name} {}", survey.class.size(id))).collect();
    let streaming = "the arguments do not fit in the cache: large stores stream past it";
    let heading =
        [Some(format!("compiled for {}", extents.join(", "))), plan.streaming.then(|| streaming.to_owned())];
    let remarks =
        heading.into_iter().flatten().map(|text| Remark { location: None, depth: 0, text }).collect();
    let mut describer = Describer { survey, plan, isa, remarks };
    describer.region(&kernel.body, 0);
    describer.remarks
}

struct Describer<'a> {
    survey: &'a Survey<'a>,
    plan: &'a Plan,
    isa: Isa,
    remarks: Vec<Remark>,
}

impl Describer<'_> {
    fn region(&mut self, region: &Region, depth: usize) {
        for &id in &region.ops {
            let op = &self.survey.kernel.ops[id];
            if let Some(text) = self.summary(id, op) {
                self.remarks.push(Remark { location: Some(op.location.clone()), depth, text });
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
                let (axes, bytes) = (self.names(kernel.axes_of(value)), self.survey.bytes(value));
                return is_kept
                    .then(|| format!("keep a tile of {axes} in scratch, about {bytes} bytes, to reuse"));
            }
        };
        let stage = &self.plan.stages[id];
        let mut parts = vec![
            what,
            stage.lane.map_or("scalar".to_owned(), |lane| {
                format!("lanes along {}{}", self.name(lane), self.why_lanes(op, lane))
            }),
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

    /// Says which tensors and tiles lie along a stage's lanes, since they are what makes that axis the cheapest.
    fn why_lanes(&self, op: &Op, lane: Axis) -> String {
        let (kernel, plan) = (self.survey.kernel, self.plan);
        let is_worked_out = |value| self.survey.is_pointwise(value) && plan.homes[value] == Home::Nowhere;
        let values = cone(kernel, op.kind.operands(), is_worked_out);
        let loads =
            values.iter().filter(|&&value| is_worked_out(value)).filter_map(|&value| load_of(kernel, value));
        let accesses = loads.map(|(_, access)| access).chain(op.kind.access());
        let adjacent = accesses.filter(|access| self.survey.step(access, lane) == Step::Adjacent);
        let mut names = Vec::from_iter(adjacent.map(|access| kernel.tensors[access.tensor].name.as_str()));
        names.sort_unstable();
        names.dedup();
        match op.kind {
            _ if !names.is_empty() => format!(" (contiguous in {})", names.join(" and ")),
            _ if values.iter().any(|&value| plan.grains[value] == Some(lane)) => {
                " (as its operand lies)".to_owned()
            }
            OpKind::Mma { acc, .. } if kernel.axes_of(acc).contains(lane) => {
                " (to sum within lanes)".to_owned()
            }
            _ => String::new(),
        }
    }

    fn tiling(&self, tiling: &Tiling) -> Vec<String> {
        let mut parts = vec![
            format!(
                "register tile of {} x {} vectors (of {} registers)",
                tiling.tile_rows,
                tiling.tile_vectors,
                self.isa.vector_registers()
            ),
            format!("{} of {} a step", tiling.depth_chunk, self.name(tiling.depth)),
        ];
        parts.extend((tiling.depth_runs > 1).then(|| format!("from each of {} runs", tiling.depth_runs)));
        parts.extend(
            (tiling.copies_patches || tiling.has_patch_for_strips)
                .then(|| "windows from a padded copy".to_owned()),
        );
        parts.extend(tiling.words.map(|words| format!("{} products in each lane", words.count)));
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
