//! Scans, one bit of the position at a time.
//!
//! After the lowest `n` bits, each register knows the total of its run of 2ⁿ positions, and what comes before it in
//! that run. The next bit joins two runs: the later one puts the earlier one's total in front, and both take the sum
//! of the totals. The other run is in the same thread, in another lane, or in another warp.

use std::collections::HashMap;

use tegula_ir::{Axis, AxisSet, BinaryOp, CompareOp, DType, OpId, OpKind, ReduceOp, Scalar};

use super::Lowering;
use super::barriers::Resource;
use super::frame::Frame;
use crate::gpu::layout::{Bit, LANE_BITS, Layout, bits_of};
use crate::machine::Reg;

#[derive(Clone, Copy)]
struct Scan {
    combiner: BinaryOp,
    identity: Reg,
    axis: Axis,
    reverse: bool,
}

/// By register. Registers of one run share both, so the builder works each out once.
struct Runs {
    totals: Vec<Reg>,
    before: Vec<Option<Reg>>,
}

impl Lowering<'_> {
    pub(super) fn scan(&mut self, id: OpId) {
        let (kernel, result) = (self.kernel, self.kernel.ops[id].results[0]);
        let Some(&store) = self.plan.joined_scans.get(&id) else {
            return self.keep(result, |this, deliver| this.scan_frames(id, &[], deliver));
        };
        let (op, stage) = (&kernel.ops[store].kind, &self.plan.values[&result]);
        let Some(access) = op.access() else { return };
        self.touching(Resource::Tensor(access.tensor).write(), |this| {
            this.scan_frames(id, &op.operands(), &mut |this, frame, elements| {
                this.scope.remember(result, frame.clone(), elements);
                this.store_frame(store, frame, stage);
            });
        });
    }

    fn scan_frames(
        &mut self,
        id: OpId,
        also_read: &[tegula_ir::Value],
        deliver: &mut dyn FnMut(&mut Self, &Frame, Vec<Reg>),
    ) {
        let OpKind::Scan { op, axis, reverse, value } = self.kernel.ops[id].kind else { return };
        let (stage, axes) =
            (&self.plan.values[&self.kernel.ops[id].results[0]], self.survey.live_axes(value));
        let identity = self.code.literal(exact_identity(op, self.kernel.dtype(value)));
        let scan = Scan { combiner: op.combiner().unwrap_or(BinaryOp::Add), identity, axis, reverse };
        let (along, layout) = (axes.intersection(&AxisSet::of(axis)), &stage.layout);
        let (swept, across) = (self.uncovered(layout, &along), layout.filtered(|bit| bit.axis != axis));
        self.staging(&[&[value], also_read].concat(), layout, &axes, |this| {
            this.sweep_all(layout, &axes.without(axis), &mut |this, frame| {
                let carried =
                    (!swept.is_empty()).then(|| this.code.variables_of(&vec![identity; across.count()]));
                this.sweep(frame, &swept, reverse, &mut |this, frame| {
                    let (elements, exists) =
                        (this.evaluate_with(value, frame, &stage.relays), this.existence(frame, &along));
                    // What comes after the end going forwards never reaches a position that exists.
                    let mask = |(element, exists)| {
                        if reverse { this.code.select(exists, element, identity) } else { element }
                    };
                    let mut elements: Vec<Reg> = elements.into_iter().zip(exists).map(mask).collect();
                    let mut runs = this.join_runs(scan, &mut elements, layout);
                    if let Some(carried) = &carried {
                        let earlier = layout.spread(&this.code.read(carried), &across);
                        for (register, &earlier) in earlier.iter().enumerate() {
                            this.put_in_front(scan, earlier, &mut runs.before[register]);
                            runs.totals[register] =
                                this.code.binary(scan.combiner, earlier, runs.totals[register]);
                        }
                        this.code.assign(carried, &across.spread(&runs.totals, layout));
                    }
                    this.apply_runs(scan, &mut runs, &mut elements);
                    deliver(this, frame, elements);
                });
            });
        });
    }

    fn join_runs(&mut self, scan: Scan, elements: &mut [Reg], layout: &Layout) -> Runs {
        let bits = bits_of(scan.axis, layout.width(scan.axis));
        let mut runs = Runs { totals: elements.to_vec(), before: vec![None; elements.len()] };
        let thread_of = |bit: &Bit| layout.threads.iter().position(|own| *own == Some(*bit));
        let is_warp = |bit: &Bit| thread_of(bit).is_some_and(|thread| thread >= LANE_BITS);
        let vector = layout.run_in_registers(&bits).len();
        for group in bits.chunk_by(|first, second| is_warp(first) && is_warp(second)) {
            match thread_of(&group[0]) {
                None => self.join_registers(scan, &mut runs, layout.register_with([group[0]])),
                Some(lane @ ..LANE_BITS) => self.join_lanes(scan, &mut runs, 1 << lane),
                Some(_) => self.join_warps(scan, &mut runs, layout, group),
            }
            if (group[0].place as usize) < vector {
                self.apply_runs(scan, &mut runs, elements);
            }
        }
        runs
    }

    fn join_registers(&mut self, scan: Scan, runs: &mut Runs, distance: usize) {
        for low in (0..runs.totals.len()).filter(|register| register & distance == 0) {
            let (earlier, later) = if scan.reverse { (low + distance, low) } else { (low, low + distance) };
            self.put_in_front(scan, runs.totals[earlier], &mut runs.before[later]);
            let total = self.code.binary(scan.combiner, runs.totals[earlier], runs.totals[later]);
            (runs.totals[earlier], runs.totals[later]) = (total, total);
        }
    }

    fn join_lanes(&mut self, scan: Scan, runs: &mut Runs, lane: u32) {
        let is_low = self.leads(lane);
        let (is_later, mut others) =
            (if scan.reverse { is_low } else { self.code.not(is_low) }, HashMap::new());
        for (total, before) in runs.totals.iter_mut().zip(&mut runs.before) {
            let other = *others.entry(*total).or_insert_with(|| self.code.exchange(*total, lane));
            let extended = before.map_or(other, |before| self.code.binary(scan.combiner, other, before));
            *before = Some(self.code.select(is_later, extended, before.unwrap_or(scan.identity)));
            *total = self.code.binary(scan.combiner, other, *total);
        }
    }

    /// Every thread reads the totals of all the warps that differ in `bits`.
    fn join_warps(&mut self, scan: Scan, runs: &mut Runs, layout: &Layout, bits: &[Bit]) {
        let source = layout.filtered(|bit| bit.axis != scan.axis || bit.place >= bits[0].place);
        let others = source.filtered(|bit| !bits.contains(bit));
        let gathered = Layout { registers: [bits, &others.registers].concat(), ..others.clone() };
        let all = self.convert(&source.spread(&runs.totals, layout), &source, &gathered);
        let own = self.thread_part(layout, |bit| bits.contains(&bit).then(|| bit.place - bits[0].place));
        let mut joined = Vec::new();
        for totals in all.chunks(1 << bits.len()) {
            let mut warps: Vec<(i64, Reg)> = (0..).zip(totals.iter().copied()).collect();
            if scan.reverse {
                warps.reverse();
            }
            let (mut total, mut before) = (warps[0].1, scan.identity);
            for &(warp, next) in &warps[1..] {
                let warp = self.code.int(warp);
                let is_own = self.code.compare(CompareOp::Eq, own, warp);
                (before, total) =
                    (self.code.select(is_own, total, before), self.code.binary(scan.combiner, total, next));
            }
            joined.push((total, before));
        }
        for (register, (total, before)) in layout.spread(&joined, &others).into_iter().enumerate() {
            runs.totals[register] = total;
            self.put_in_front(scan, before, &mut runs.before[register]);
        }
    }

    fn put_in_front(&mut self, scan: Scan, earlier: Reg, before: &mut Option<Reg>) {
        *before = Some(before.map_or(earlier, |before| self.code.binary(scan.combiner, earlier, before)));
    }

    fn apply_runs(&mut self, scan: Scan, runs: &mut Runs, elements: &mut [Reg]) {
        for (element, before) in elements.iter_mut().zip(&mut runs.before) {
            *element =
                before.take().map_or(*element, |before| self.code.binary(scan.combiner, before, *element));
        }
    }
}

/// Adding +0 would change −0.
fn exact_identity(op: ReduceOp, dtype: DType) -> Scalar {
    if op == ReduceOp::Sum && dtype.is_float() {
        Scalar::from_bits(dtype, 1 << (dtype.bits() - 1))
    } else {
        op.identity(dtype)
    }
}
