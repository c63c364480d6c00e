//! A plan as text for people.

use tegula_ir::{Axis, DType, Kernel, Location, OpId, OpKind};

use crate::gpu::Target;
use crate::gpu::layout::{Bit, LANE_BITS, Layout};
use crate::gpu::outline::Nest;
use crate::gpu::plan::{Atom, Method, NestPlan, Plan, Traversal};
use crate::remarks::Remark;

pub(in crate::gpu) fn describe(kernel: &Kernel, plan: &Plan, target: &Target) -> Vec<Remark> {
    let count = plan.nests.len();
    let text = format!("{count} grid{}", if count == 1 { "" } else { "s" });
    let mut remarks = vec![Remark { location: None, depth: 0, text }];
    for (number, (nest, plan)) in plan.outline.nests.iter().zip(&plan.nests).enumerate() {
        let describer = Describer { kernel, plan, target };
        let text = format!("grid {number}: {}", describer.grid(nest));
        remarks.push(Remark { location: Some(location_of(kernel, nest)), depth: 0, text });
        kernel.walk(&nest.region(), &mut |id, op| {
            let remark = |text| Remark { location: Some(op.location.clone()), depth: 1, text };
            remarks.extend(describer.remarks(id).into_iter().map(remark));
        });
    }
    remarks
}

/// That of its innermost `parallel`, or else of its first operation.
pub(in crate::gpu) fn location_of(kernel: &Kernel, nest: &Nest) -> Location {
    let of_loop = nest.splits().next_back().map(|split| &kernel.axes[split.block].location);
    of_loop.or(nest.region().ops.first().map(|&id| &kernel.ops[id].location)).cloned().unwrap_or_default()
}

struct Describer<'a> {
    kernel: &'a Kernel,
    plan: &'a NestPlan,
    target: &'a Target,
}

impl Describer<'_> {
    fn grid(&self, nest: &Nest) -> String {
        let mut parts = vec![format!(
            "{} threads{}",
            self.plan.threads,
            if self.plan.has_loader() { " and a loader" } else { "" }
        )];
        parts.extend(nest.splits().filter_map(|split| self.block(split.block)));
        parts.extend(nest.has_one_program().then(|| "one program".to_owned()));
        parts.extend((!self.plan.interior.is_empty()).then(|| "a second body without masks".to_owned()));
        parts.extend(
            self.plan
                .persistent
                .map(|_| "persistent, so that loads run ahead into the next block".to_owned()),
        );
        parts.extend(match self.plan.traversal {
            Traversal::InOrder => None,
            Traversal::Along(block) => Some(format!("along {}", self.name(block))),
            Traversal::Backwards => {
                Some("backwards, from where the grid before left its data in L2".to_owned())
            }
            Traversal::Banded { rows, band, .. } => {
                Some(format!("in bands of {band} blocks of {} that share operands in L2", self.name(rows)))
            }
            Traversal::Paired(block) => {
                Some(format!("from both ends of {} to even out the work", self.name(block)))
            }
        });
        parts.join(", ")
    }

    fn remarks(&self, id: OpId) -> Vec<String> {
        let (plan, op) = (self.plan, &self.kernel.ops[id]);
        let mut remarks: Vec<String> =
            op.kind.splits().iter().filter_map(|split| self.block(split.block)).collect();
        for feed in plan.feeds.iter().filter(|feed| feed.first == id) {
            let method = match feed.method {
                Method::Write => "written by the threads",
                Method::Copy(_) => "by cp.async",
                Method::Engine => "by TMA",
            };
            remarks.push(format!(
                "operands {method}, in {} × {} bytes of shared memory",
                feed.slots,
                feed.slot_bytes()
            ));
        }
        if let Some(product) = plan.products.get(&id) {
            let atom = match product.atom {
                Atom::Scalar => "multiply-adds",
                Atom::Warp => "mma.sync",
                Atom::Warpgroup => "wgmma",
                Atom::Subgroup(_) => "cooperative matrices",
            };
            let [rows, columns, depth] =
                [&product.rows, &product.columns, &product.depth].map(|side| 1 << side.len());
            let source = if product.takes_registers { ", from registers" } else { "" };
            let dtype = self.kernel.dtype(product.operands[0]);
            let reason = match product.atom {
                _ if self.target.matrix_atom() == Atom::Scalar => {
                    "the adapter offers no matrix units".to_owned()
                }
                Atom::Scalar if dtype == DType::F32 => "the matrix units would round f32".to_owned(),
                Atom::Scalar => format!("the operands are {dtype}"),
                _ => format!("the operands are {dtype} on {}", self.target.architecture()),
            };
            let totals = product.layout.count();
            remarks.push(format!(
                "{rows}×{columns}×{depth} product by {atom}{source}, with {totals} totals a thread, since {reason}"
            ));
        } else if let OpKind::Mma { .. } = op.kind {
            remarks.push("product as a reduction".to_owned());
        }
        if let Some(overlap) = plan.loops.get(&id) {
            remarks.extend(overlap.has_interior.then(|| "a second body without masks".to_owned()));
            remarks.extend(overlap.postponed.map(|_| "the last product runs in the next step".to_owned()));
        }
        remarks.extend(
            plan.joined_reductions
                .get(&id)
                .map(|first| format!("in the same sweep as {}", self.kernel.ops[*first].results[0])),
        );
        remarks.extend(
            plan.batches
                .get(&id)
                .map(|batch| format!("the loads of {} steps are made together", batch.steps)),
        );
        if let Some(stage) = plan.stores.get(&id) {
            let route = plan.gathered_stores.get(&id).map_or("", |gathering| {
                if gathering.window.is_some() { " by TMA" } else { " through shared memory" }
            });
            remarks.push(format!("store{route}, {}", self.layout(&stage.layout)));
        }
        for (result, stage) in op.results.iter().filter_map(|result| Some((result, plan.values.get(result)?)))
        {
            let is_in_memory = plan.in_memory.contains(result) && !plan.joined_scans.contains_key(&id);
            remarks.push(format!(
                "{result} to {}, {}",
                if is_in_memory { "memory" } else { "registers" },
                self.layout(&stage.layout)
            ));
        }
        remarks
    }

    fn block(&self, block: Axis) -> Option<String> {
        Some(format!("{} in blocks of {}", self.name(block), self.plan.blocks.get(&block)?))
    }

    fn layout(&self, layout: &Layout) -> String {
        let (lanes, warps) = layout.threads.split_at(LANE_BITS);
        let [lanes, warps] = [lanes, warps].map(|bits| bits.iter().flatten().copied().collect::<Vec<Bit>>());
        format!(
            "registers {}, lanes {}, warps {}",
            self.shape(&layout.registers),
            self.shape(&lanes),
            self.shape(&warps)
        )
    }

    /// As in `(8 cols × 2 rows)`.
    fn shape(&self, bits: &[Bit]) -> String {
        let runs = bits.chunk_by(|first, second| first.axis == second.axis);
        let runs: Vec<String> =
            runs.map(|run| format!("{} {}", 1 << run.len(), self.name(run[0].axis))).collect();
        format!("({})", runs.join(" × "))
    }

    fn name(&self, axis: Axis) -> &str {
        &self.kernel.axes[axis].name
    }
}
