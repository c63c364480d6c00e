//! Walks a kernel, interpreting what steers it and counting the rest.

use std::collections::HashMap;
use std::rc::Rc;

use cranelift_entity::{EntitySet, SecondaryMap};

use super::loops::Visit;
use super::positions::Positions;
use super::steering::Steering;
use super::{Counts, MOST_STEERING_ELEMENTS, Traffic};
use crate::interpret::machine::Machine;
use crate::interpret::memory::Memory;
use crate::{
    Access, Argument, AxisSet, Elementwise, Kernel, Op, OpId, OpKind, Param, Region, TensorArgument,
    TensorId, Value, Write,
};

/// The elements that may be interpreted in all, which takes about a second.
const FUEL: usize = 1 << 24;
/// The most visits to the body of one nest of loops.
const MOST_VISITS: u64 = 1 << 14;

pub(super) struct Walk<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) machine: Machine<'a>,
    pub(super) steering: &'a Steering,
    pub(super) counts: Counts,
    /// Of the loops around the current operation, the outermost first.
    pub(super) visits: Vec<Visit>,
    pub(super) visits_allowed: u64,
    /// Whether a loop around the current operation skips steps that differ.
    pub(super) is_sampling: bool,
    /// The reach of each index that this visit has needed.
    pub(super) reached: HashMap<Value, Option<Positions>>,
    fuel: usize,
    /// The tensors that a store was not interpreted for.
    stale: EntitySet<TensorId>,
    /// The loads that come after a store to their tensor, and so may find it in a cache.
    rereads: EntitySet<OpId>,
    arguments: SecondaryMap<TensorId, Option<TensorArgument<'a>>>,
    reads: SecondaryMap<TensorId, Footprint>,
    writes: SecondaryMap<TensorId, Footprint>,
}

/// Two bounds on the distinct elements that accesses touch. The lesser is exact for all usual kernels.
#[derive(Clone, Default)]
struct Footprint {
    /// The positions that are touched along each dimension.
    sides: Vec<Positions>,
    /// The sum over the accesses.
    elements: f64,
}

impl<'a> Walk<'a> {
    pub(super) fn new(machine: Machine<'a>, steering: &'a Steering, given: &[Argument<'a>]) -> Self {
        let kernel = machine.kernel;
        let mut arguments = SecondaryMap::new();
        for pair in kernel.params.iter().zip(given) {
            if let (&Param::Tensor(tensor), &Argument::Tensor(view)) = pair {
                arguments[tensor] = Some(view);
            }
        }
        let (mut stored, mut rereads) = (EntitySet::new(), EntitySet::new());
        kernel.walk(&kernel.body, &mut |id, op| {
            if let Some(access) = op.kind.access() {
                rereads.extend(stored.contains(access.tensor).then_some(id));
                stored.extend(op.kind.write().map(|_| access.tensor));
            }
        });
        Self {
            kernel,
            machine,
            steering,
            counts: Counts::default(),
            visits: Vec::new(),
            visits_allowed: MOST_VISITS,
            is_sampling: false,
            reached: HashMap::new(),
            fuel: FUEL,
            stale: EntitySet::new(),
            rereads,
            arguments,
            reads: SecondaryMap::new(),
            writes: SecondaryMap::new(),
        }
    }

    pub(super) fn count(mut self) -> Counts {
        self.run_region(&self.kernel.body);
        let traffic = self.kernel.params.iter().map(|param| match *param {
            Param::Tensor(tensor) => {
                let width = f64::from(self.kernel.tensors[tensor].dtype.bits()) / 8.0;
                let [read, written] = [&self.reads, &self.writes].map(|all| all[tensor].elements() * width);
                Traffic { read, written }
            }
            Param::Scalar(_) => Traffic::default(),
        });
        Counts { traffic: traffic.collect(), ..self.counts }
    }

    pub(super) fn run_region(&mut self, region: &Region) {
        for &id in &region.ops {
            let op = &self.kernel.ops[id];
            match &op.kind {
                OpKind::Parallel { splits, body } => self.run_loop(op, splits, body),
                OpKind::Serial { init, body, .. } => {
                    self.pass(&body.params, init);
                    self.run_loop(op, op.kind.splits(), body);
                    self.pass(&op.results, &body.params);
                }
                OpKind::If { condition, then, otherwise } => self.branch(op, *condition, then, otherwise),
                _ => {
                    self.count_access(id, op);
                    self.count_arithmetic(op);
                    self.interpret(op);
                }
            }
        }
    }

    /// Gives the steering values among `to` the tiles of `from`.
    pub(super) fn pass(&mut self, to: &[Value], from: &[Value]) {
        let pairs = to.iter().zip(from).filter(|&(&to, _)| self.steering.values.contains(to));
        let (to, from): (Vec<Value>, Vec<Value>) = pairs.unzip();
        if self.machine.copy(&to, &from).is_err() {
            self.machine.forget(&to);
        }
    }

    fn branch(&mut self, op: &Op, condition: Value, then: &Region, otherwise: &Region) {
        if let Ok(condition) = self.machine.integer(condition) {
            let taken = if condition != 0 { then } else { otherwise };
            self.run_region(taken);
            return self.pass(&op.results, &taken.results);
        }
        self.counts.is_estimate = true;
        let was_sampling = std::mem::replace(&mut self.is_sampling, true);
        self.run_region(then);
        self.is_sampling = was_sampling;
        self.machine.forget(&op.results);
    }

    /// Whatever cannot be interpreted is left unknown.
    fn interpret(&mut self, op: &Op) {
        let (tensor, is_store) = (op.kind.access().map(|access| access.tensor), op.kind.write().is_some());
        let stored = tensor.filter(|&tensor| is_store && self.steering.tensors.contains(tensor));
        if stored.is_none() && !op.results.iter().any(|&result| self.steering.values.contains(result)) {
            return;
        }
        let size = self.machine.shape(&self.axes(op)).map_or(usize::MAX, |shape| shape.count());
        let is_done = !(is_store && self.is_sampling)
            && self.spend(size).is_some()
            && tensor.is_none_or(|tensor| self.memory(tensor).is_some())
            && self.machine.run(op).is_ok();
        if !is_done {
            self.machine.forget(&op.results);
            self.stale.extend(stored);
        }
    }

    /// Takes the fuel for so many elements. A few are free, since the visits are limited too.
    pub(super) fn spend(&mut self, elements: usize) -> Option<()> {
        self.fuel = self.fuel.checked_sub(elements.saturating_sub(4))?;
        Some(())
    }

    /// The elements of a tensor, if they are known.
    pub(super) fn memory(&mut self, tensor: TensorId) -> Option<Rc<Memory>> {
        let lengths = self.kernel.tensors[tensor].shape.iter().map(|&length| self.machine.integer(length));
        let elements = lengths.map(|length| length.map(|length| length as f64)).product::<Result<f64, _>>();
        let is_known = !self.stale.contains(tensor) && elements.ok()? <= MOST_STEERING_ELEMENTS as f64;
        is_known.then(|| self.machine.memory(tensor).ok())?
    }

    /// All the axes that `op` runs over.
    fn axes(&self, op: &Op) -> AxisSet {
        self.kernel.union_of_axes(op.kind.operands().into_iter().chain(op.results.iter().copied()))
    }

    fn count_arithmetic(&mut self, op: &Op) {
        if !op.results.iter().any(|&result| self.steering.data.contains(result)) {
            return;
        }
        let (each, operand) = match &op.kind {
            OpKind::Map(
                Elementwise::Cast(_) | Elementwise::SaturatingCast(_) | Elementwise::Bitcast(_),
                _,
            ) => {
                return;
            }
            OpKind::Map(Elementwise::MulAdd, operands) => (2, operands[0]),
            OpKind::Map(_, operands) => (1, operands[operands.len() - 1]),
            OpKind::Mma { a, .. } => (2, *a),
            OpKind::Reduce { value, .. } | OpKind::Scan { value, .. } => (1, *value),
            OpKind::Order { keys, .. } => (1, *keys),
            OpKind::Combine { values, join, .. } => (join.ops.len(), values[0]),
            _ => return,
        };
        let axes = match op.kind {
            OpKind::Order { keys, .. } => self.kernel.axes_of(keys).clone(),
            _ => self.axes(op),
        };
        let operations = each as f64 * self.volume(&axes);
        let is_product = matches!(op.kind, OpKind::Mma { .. });
        let totals = if is_product { &mut self.counts.products } else { &mut self.counts.others };
        if operations > 0.0 {
            *totals.entry(self.kernel.dtype(operand)).or_default() += operations;
        }
    }

    fn count_access(&mut self, id: OpId, op: &Op) {
        let Some((access, view)) =
            op.kind.access().and_then(|access| Some((access, self.arguments[access.tensor]?)))
        else {
            return;
        };
        let is_needed = op.results.iter().all(|&result| self.steering.is_used(result));
        let Some(touched) = is_needed.then(|| self.touched(access, view)).flatten() else { return };
        let write = op.kind.write();
        if matches!(write, None | Some(Write::Atomic(_))) && !self.rereads.contains(id) {
            self.reads[access.tensor].add(&touched);
        }
        if write.is_some() {
            self.writes[access.tensor].add(&touched);
        }
        self.counts.is_estimate |= access.mask.is_some();
    }

    fn touched(&mut self, access: &Access, view: TensorArgument<'_>) -> Option<Footprint> {
        let mut sides = Vec::new();
        for ((&index, &length), &stride) in access.index.iter().zip(view.shape).zip(view.strides) {
            let reach = self.reach(index);
            self.counts.is_estimate |= reach.is_none();
            let side = reach.unwrap_or_else(|| Positions::between(0, i64::MAX)).below(length as i64);
            sides.push(if stride == 0 && side.count() > 0 { Positions::of([0]) } else { side });
        }
        let elements = self.unshared_volume(&self.kernel.union_of_axes(access.index.iter().copied()));
        let elements = Footprint { sides: sides.clone(), elements }.elements();
        (elements > 0.0).then_some(Footprint { sides, elements })
    }
}

impl Footprint {
    fn add(&mut self, other: &Self) {
        self.sides.resize(other.sides.len(), Positions::default());
        self.sides.iter_mut().zip(&other.sides).for_each(|(side, more)| *side = side.union(more));
        self.elements += other.elements;
    }

    fn elements(&self) -> f64 {
        self.elements.min(self.sides.iter().map(|side| side.count() as f64).product())
    }
}
