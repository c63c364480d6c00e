//! Scans, one bit of the position at a time.
//!
//! After the lowest `n` bits, each register knows the total of its run of 2ⁿ positions, and what comes before it in
//! that run. The next bit joins two runs: the later one puts the earlier one's total in front, and both take the sum
//! of the totals. The other run is in the same thread, in another lane, or in another warp.

use std::collections::HashMap;

use tegula_ir::{Axis, AxisSet, Combination, CompareOp, DType, OpId, OpKind, ReduceOp, Scalar, Value};

use super::Lowering;
use super::barriers::Resource;
use super::frame::Frame;
use super::tuples::{Join, Members, Tuple, transposed};
use crate::gpu::layout::{Bit, GATHERED_BITS, Layout, bits_of};
use crate::machine::Reg;

struct Scan<'s> {
    join: Join<'s>,
    identity: Tuple,
    axis: Axis,
    reverse: bool,
}

/// By register. Registers of one run share both, so the builder works each out once.
struct Runs {
    totals: Vec<Tuple>,
    before: Vec<Option<Tuple>>,
}

impl<'k> Lowering<'k> {
    pub(super) fn scan(&mut self, id: OpId) {
        let (kernel, results) = (self.kernel, &self.kernel.ops[id].results);
        let Some(&store) = self.plan.joined_scans.get(&id) else {
            return self.keep_all(results, |this, deliver| this.scan_frames(id, &[], deliver));
        };
        let (op, stage) = (&kernel.ops[store].kind, &self.plan.values[&results[0]]);
        let Some(access) = op.access() else { return };
        self.touching(Resource::Tensor(access.tensor).write(), |this| {
            this.scan_frames(id, &op.operands(), &mut |this, frame, tiles| {
                this.scope.remember(results[0], frame.clone(), tiles.concat());
                this.store_frame(store, frame, stage);
            });
        });
    }

    fn describe_scan(&mut self, id: OpId) -> Option<Scan<'k>> {
        let kernel = self.kernel;
        match kernel.ops[id].kind {
            OpKind::Scan { op, axis, reverse, value } => {
                let identity = vec![self.code.literal(exact_identity(op, kernel.dtype(value)))];
                Some(Scan { join: Join::Operator(op), identity, axis, reverse })
            }
            OpKind::Combine { ref values, axis, form: Combination::Scan { reverse }, ref join } => {
                let dtypes = values.iter().map(|&value| kernel.dtype(value)).chain([DType::Bool]);
                let identity = dtypes.map(|dtype| self.code.literal(Scalar::zero(dtype))).collect();
                Some(Scan { join: Join::Partial(join), identity, axis, reverse })
            }
            _ => None,
        }
    }

    fn scan_frames(
        &mut self,
        id: OpId,
        also_read: &[Value],
        deliver: &mut dyn FnMut(&mut Self, &Frame, Members),
    ) {
        let Some(scan) = &self.describe_scan(id) else { return };
        let (op, axis) = (&self.kernel.ops[id], scan.axis);
        let (stage, values) = (&self.plan.values[&op.results[0]], op.kind.operands());
        let axes = self.survey.live_axes(values[0]);
        let (along, layout) = (axes.intersection(&AxisSet::of(axis)), &stage.layout);
        let (swept, across) = (self.uncovered(layout, &along), layout.filtered(|bit| bit.axis != axis));
        self.staging(&[&values, also_read].concat(), layout, &axes, |this| {
            this.sweep_all(layout, &axes.without(axis), &mut |this, frame| {
                let carried = (!swept.is_empty())
                    .then(|| this.code.variables_of(&scan.identity.repeat(across.count())));
                this.sweep(frame, &swept, scan.reverse, &mut |this, frame| {
                    let mut members: Members =
                        values.iter().map(|&value| this.evaluate_with(value, frame, &stage.relays)).collect();
                    // The flag of a partial tuple.
                    members.resize(scan.identity.len(), vec![this.code.literal(true); layout.count()]);
                    let (mut elements, exists) = (transposed(&members), this.existence(frame, &along));
                    // What comes after the end going forwards never reaches a position that exists.
                    for (element, exists) in elements.iter_mut().zip(exists).filter(|_| scan.reverse) {
                        *element = this.choose(exists, element, &scan.identity);
                    }
                    let mut runs = this.join_runs(scan, &mut elements, layout);
                    if let Some(carried) = &carried {
                        let earlier =
                            spread(layout, &this.read_tuples(carried, scan.identity.len()), &across);
                        for (register, earlier) in earlier.iter().enumerate() {
                            this.put_in_front(scan, earlier, &mut runs.before[register]);
                            runs.totals[register] = this.join(scan.join, earlier, &runs.totals[register]);
                        }
                        this.code.assign(carried, &spread(&across, &runs.totals, layout).concat());
                    }
                    this.apply_runs(scan, &mut runs, &mut elements);
                    deliver(this, frame, transposed(&elements));
                });
            });
        });
    }

    fn join_runs(&mut self, scan: &Scan<'_>, elements: &mut [Tuple], layout: &Layout) -> Runs {
        let bits = bits_of(scan.axis, layout.width(scan.axis));
        let mut runs = Runs { totals: elements.to_vec(), before: vec![None; elements.len()] };
        let lanes = self.target.exchange_bits();
        let is_warp = |&bit: &Bit| layout.thread_of(bit).is_some_and(|thread| thread >= lanes);
        let vector = layout.run_in_registers(&bits).len();
        let groups = bits.chunk_by(|first, second| is_warp(first) && is_warp(second));
        for group in groups.flat_map(|group| group.chunks(GATHERED_BITS)) {
            match layout.thread_of(group[0]) {
                None => self.join_registers(scan, &mut runs, layout.register_with([group[0]])),
                Some(lane) if lane < lanes => self.join_lanes(scan, &mut runs, 1 << lane),
                Some(_) => self.join_warps(scan, &mut runs, layout, group),
            }
            if (group[0].place as usize) < vector {
                self.apply_runs(scan, &mut runs, elements);
            }
        }
        runs
    }

    fn join_registers(&mut self, scan: &Scan<'_>, runs: &mut Runs, distance: usize) {
        for low in (0..runs.totals.len()).filter(|register| register & distance == 0) {
            let (earlier, later) = if scan.reverse { (low + distance, low) } else { (low, low + distance) };
            self.put_in_front(scan, &runs.totals[earlier], &mut runs.before[later]);
            let total = self.join(scan.join, &runs.totals[earlier], &runs.totals[later]);
            (runs.totals[earlier], runs.totals[later]) = (total.clone(), total);
        }
    }

    fn join_lanes(&mut self, scan: &Scan<'_>, runs: &mut Runs, lane: u32) {
        let is_low = self.leads(lane);
        let (is_later, mut others) =
            (if scan.reverse { is_low } else { self.code.not(is_low) }, HashMap::new());
        for (total, before) in runs.totals.iter_mut().zip(&mut runs.before) {
            let exchange =
                |&member: &Reg| *others.entry(member).or_insert_with(|| self.exchange_member(member, lane));
            let other: Tuple = total.iter().map(exchange).collect();
            let mut extended = before.clone();
            self.put_in_front(scan, &other, &mut extended);
            *before = extended
                .map(|extended| self.choose(is_later, &extended, before.as_ref().unwrap_or(&scan.identity)));
            let [earlier, later] = match scan.join {
                Join::Operator(_) => [other, total.clone()],
                _ => self.swap_unless(is_later, &other, total),
            };
            *total = self.join(scan.join, &earlier, &later);
        }
    }

    /// Every thread reads the totals of all the warps that differ in `bits`.
    fn join_warps(&mut self, scan: &Scan<'_>, runs: &mut Runs, layout: &Layout, bits: &[Bit]) {
        let source = layout.filtered(|bit| bit.axis != scan.axis || bit.place >= bits[0].place);
        let others = source.filtered(|bit| !bits.contains(bit));
        let gathered = Layout { registers: [bits, &others.registers].concat(), ..others.clone() };
        let gather = |member: &Vec<Reg>| self.convert(&source.spread(member, layout), &source, &gathered);
        let all = transposed(&transposed(&runs.totals).iter().map(gather).collect::<Vec<_>>());
        let own = self.thread_part(layout, |bit| bits.contains(&bit).then(|| bit.place - bits[0].place));
        let (mut joined, mut preceding) = (Vec::new(), Vec::new());
        for totals in all.chunks(1 << bits.len()) {
            let mut warps: Vec<(i64, &Tuple)> = (0..).zip(totals).collect();
            if scan.reverse {
                warps.reverse();
            }
            let (mut total, mut before) = (warps[0].1.clone(), scan.identity.clone());
            for &(warp, next) in &warps[1..] {
                let warp = self.code.int(warp);
                let is_own = self.code.compare(CompareOp::Eq, own, warp);
                (before, total) = (self.choose(is_own, &total, &before), self.join(scan.join, &total, next));
            }
            joined.push(total);
            preceding.push(before);
        }
        runs.totals = spread(layout, &joined, &others);
        for (earlier, before) in spread(layout, &preceding, &others).iter().zip(&mut runs.before) {
            self.put_in_front(scan, earlier, before);
        }
    }

    fn put_in_front(&mut self, scan: &Scan<'_>, earlier: &[Reg], before: &mut Option<Tuple>) {
        *before =
            Some(before.take().map_or(earlier.to_vec(), |before| self.join(scan.join, earlier, &before)));
    }

    fn apply_runs(&mut self, scan: &Scan<'_>, runs: &mut Runs, elements: &mut [Tuple]) {
        for (element, before) in elements.iter_mut().zip(&mut runs.before) {
            if let Some(before) = before.take() {
                *element = self.join(scan.join, &before, element);
            }
        }
    }
}

/// [`Layout::spread`], for tuples.
fn spread(layout: &Layout, tuples: &[Tuple], source: &Layout) -> Vec<Tuple> {
    layout.spread(&tuples.iter().collect::<Vec<_>>(), source).into_iter().cloned().collect()
}

/// Adding +0 would change −0.
fn exact_identity(op: ReduceOp, dtype: DType) -> Scalar {
    if op == ReduceOp::Sum && dtype.is_float() {
        Scalar::from_bits(dtype, 1 << (dtype.bits() - 1))
    } else {
        op.identity(dtype)
    }
}
