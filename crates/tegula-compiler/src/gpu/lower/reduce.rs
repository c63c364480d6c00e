//! Reductions, and products that are not tiled: within each thread, then across lanes, then across warps.

use tegula_ir::scalar::Arithmetic;
use tegula_ir::{
    Axis, AxisSet, BinaryOp, CompareOp, DType, Elementwise, OpId, OpKind, ReduceOp, Scalar, Value,
};

use super::Lowering;
use super::evaluate::Relays;
use super::frame::Frame;
use super::scope::Binding;
use crate::gpu::layout::Bit;
use crate::machine::{Reg, Variables};
use crate::rewrite::is_zero;

/// The longest chain of operations that each wait for the last. The driver overlaps one row's chain with the work that
/// follows another's, which it does not do for trees.
const CHAIN: usize = 32;
/// A thread that takes this many terms at once may be bound by its instructions, of which masks would be a good part.
const MANY_TERMS: usize = 32;

struct Fold<'f> {
    op: ReduceOp,
    dtype: DType,
    /// What each position contributes: one value, or two to multiply.
    terms: Vec<Value>,
    addend: Option<Value>,
    removed: AxisSet,
    /// The axis of an `argmax` or `argmin`, and the type of distances along it.
    searched: Option<(Axis, DType)>,
    relays: &'f Relays,
}

/// For each register, a total. A search has a second such tile, of distances.
pub(super) type State = Vec<Vec<Reg>>;

impl<'a> Lowering<'a> {
    /// With those that are joined to it.
    pub(super) fn reduce(&mut self, first: OpId) {
        let (kernel, plan) = (self.kernel, self.plan);
        let joined = plan.joined_reductions.iter().filter(|join| *join.1 == first).map(|join| *join.0);
        let ids: Vec<OpId> = [first].into_iter().chain(joined).collect();
        let results: Vec<Value> = ids.iter().map(|&id| kernel.ops[id].results[0]).collect();
        let operands: Vec<Value> = ids.iter().flat_map(|&id| kernel.ops[id].kind.operands()).collect();
        let folds: Vec<Fold<'_>> = ids.iter().map(|&id| self.fold_of(id)).collect();
        let (layout, kept) = (&plan.values[&results[0]].layout, self.survey.live_axes(results[0]));
        let domain = self.survey.domain(&kernel.ops[first].kind);
        self.keep_all(&results, |this, deliver| {
            this.staging(&operands, layout, &domain, |this| {
                this.sweep_all(layout, &kept, &mut |this, frame| {
                    let states = folds.iter().zip(this.fold_in_thread(&folds, frame));
                    let totals =
                        states.map(|(fold, state)| this.total_up(fold, state, frame, &kept)).collect();
                    deliver(this, &frame.keeping(&kept), totals);
                });
            });
        });
    }

    fn fold_of(&self, id: OpId) -> Fold<'a> {
        let (kernel, op) = (self.kernel, &self.kernel.ops[id]);
        let (result, operands) = (op.results[0], op.kind.operands());
        let (reduction, terms, addend) = match op.kind {
            OpKind::Reduce { op, value, .. } => (op, self.factors(op, value), None),
            _ => (
                ReduceOp::Sum,
                operands[..2].to_vec(),
                Some(operands[2]).filter(|&acc| !is_zero(kernel, acc)),
            ),
        };
        let all_removed = kernel.union_of_axes(operands.iter().copied()).difference(kernel.axes_of(result));
        let searched = all_removed.iter().next().filter(|_| reduction.combiner().is_none()).map(|axis| {
            (
                axis,
                if self.survey.lengths.bound(axis).is_some_and(|bound| bound <= 1 << 30) {
                    DType::I32
                } else {
                    DType::I64
                },
            )
        });
        let dtype = kernel.dtype(if searched.is_some() { terms[0] } else { result });
        let removed = self.survey.domain(&op.kind).difference(&self.survey.live_axes(result));
        Fold {
            op: reduction,
            dtype,
            terms,
            addend,
            removed,
            searched,
            relays: &self.plan.values[&result].relays,
        }
    }

    fn total_up(&mut self, fold: &Fold<'_>, state: State, frame: &Frame, kept: &AxisSet) -> Vec<Reg> {
        let is_removed = |bit: &Bit| fold.removed.contains(bit.axis);
        let state = self.across_threads(fold.op, state, &frame.layout, &is_removed);
        let totals = self.conclude(fold, state);
        let Some(addend) = fold.addend else { return totals };
        let addends = self.evaluate(addend, &frame.keeping(kept));
        totals.into_iter().zip(addends).map(|(total, addend)| self.code.add(addend, total)).collect()
    }

    /// A sum of products may fuse.
    fn factors(&self, op: ReduceOp, value: Value) -> Vec<Value> {
        match (op, self.scope.binding(value), self.kernel.definition(value)) {
            (
                ReduceOp::Sum,
                Binding::Unbound,
                Some(OpKind::Map(Elementwise::Binary(BinaryOp::Mul), factors)),
            ) => factors.to_vec(),
            _ => vec![value],
        }
    }

    fn fold_in_thread(&mut self, folds: &[Fold<'_>], frame: &Frame) -> Vec<State> {
        let removed = &folds[0].removed;
        let mut swept = self.uncovered(&frame.layout, removed);
        if swept.is_empty() {
            return folds.iter().map(|fold| self.fold_registers(fold, frame)).collect();
        }
        swept.sort_by_key(|&axis| frame.layout.lanes().next().is_some_and(|bit| bit.axis == axis));
        let count = frame.layout.filtered(|bit| !removed.contains(bit.axis)).count();
        let start = |fold: &Fold<'_>| {
            // A search starts from the first position, which is right if no element ever beats the identity.
            let starts = [fold.op.identity(fold.dtype)]
                .into_iter()
                .chain(fold.searched.map(|(_, dtype)| Scalar::zero(dtype)));
            let starts: Vec<Reg> = starts.flat_map(|start| vec![self.code.literal(start); count]).collect();
            self.code.variables_of(&starts)
        };
        let variables: Vec<Variables> = folds.iter().map(start).collect();
        let read = |this: &mut Self, variables| {
            this.code.read(variables).chunks(count).map(<[Reg]>::to_vec).collect::<State>()
        };
        let step = &mut |this: &mut Self, frame: &Frame| {
            for (fold, variables) in folds.iter().zip(&variables) {
                let (part, earlier) = (this.fold_registers(fold, frame), read(this, variables));
                let merged = this.merge(fold.op.into(), &earlier, &part);
                this.code.assign(variables, &merged.concat());
            }
        };
        match swept[..] {
            [axis] if frame.layout.count() >= MANY_TERMS && self.target.is_nvidia() => {
                self.sweep_whole_pieces(frame, axis, step)
            }
            _ => self.sweep(frame, &swept, false, step),
        }
        variables.iter().map(|variables| read(self, variables)).collect()
    }

    fn fold_registers(&mut self, fold: &Fold<'_>, frame: &Frame) -> State {
        let removed: Vec<Bit> =
            frame.layout.registers.iter().copied().filter(|bit| fold.removed.contains(bit.axis)).collect();
        let (ordered, group) = (frame.layout.led_by(&removed), 1 << removed.len());
        let mut terms = Vec::new();
        for &term in &fold.terms {
            let elements = ordered.spread(&self.evaluate_with(term, frame, fold.relays), &frame.layout);
            terms.push(
                elements.into_iter().map(|element| self.code.cast(element, fold.dtype)).collect::<Vec<Reg>>(),
            );
        }
        let factor = self.take_out_scale(fold.op, &mut terms[0]);
        let needs_no_mask = fold.op == ReduceOp::Sum
            && fold.terms.iter().all(|&term| self.is_padded_with_zeros(term, &fold.removed));
        let masked = if needs_no_mask { AxisSet::new() } else { fold.removed.clone() };
        let exists = ordered.spread(&self.existence(frame, &masked), &frame.layout);
        let (combiner, identity) = (combiner_of(fold.op), self.code.literal(fold.op.identity(fold.dtype)));

        let registers: Vec<usize> = (0..ordered.count()).collect();
        let mut totals = Vec::new();
        for registers in registers.chunks(group) {
            // Positions that exist together are combined first, and masked once.
            let runs = registers
                .chunk_by(|&first, &second| exists[first] == exists[second])
                .flat_map(|run| run.chunks(CHAIN));
            let parts = runs.map(|run| {
                let total = self.chain(combiner, &terms, run);
                (exists[run[0]], total)
            });
            let parts: Vec<(Reg, Reg)> = parts.collect();
            let possible = parts.iter().filter(|&&(exists, _)| {
                self.code.as_constant(exists).is_none_or(|exists| exists.bits() != 0)
            });
            let parts = possible
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .map(|(exists, total)| self.code.select(exists, total, identity))
                .collect();
            let total = self.tree(combiner, parts).unwrap_or(identity);
            totals.push(factor.map_or(total, |factor| self.code.mul(total, factor)));
        }
        let Some((axis, dtype)) = fold.searched else { return vec![totals] };

        let distances = ordered.spread(&self.distances(frame, axis), &frame.layout);
        let mut places = Vec::new();
        for (registers, &best) in registers.chunks(group).zip(&totals) {
            let mut offsets: Vec<(u64, usize)> =
                registers.iter().map(|&register| (ordered.offset(register, axis), register)).collect();
            offsets.sort_unstable();
            // Positions that do not exist come after all that do, so they are found only if nothing else is.
            let mut found = self.code.literal(0_i32);
            for &(offset, register) in offsets.iter().rev() {
                let (element, offset) = (terms[0][register], self.code.literal(offset as i32));
                let (is_best, is_nan) = (
                    self.code.compare(CompareOp::Eq, element, best),
                    self.code.compare(CompareOp::Ne, element, element),
                );
                let is_found = self.code.or(is_best, is_nan);
                found = self.code.select(is_found, offset, found);
            }
            let (first, found) =
                (self.code.cast(distances[registers[0]], dtype), self.code.cast(found, dtype));
            places.push(self.code.add(first, found));
        }
        vec![totals, places]
    }

    /// Rounding never reorders numbers, so the extreme of products with one positive factor is the extreme's product.
    fn take_out_scale(&self, op: ReduceOp, elements: &mut Vec<Reg>) -> Option<Reg> {
        let mut scales = self.entry.positive.iter().filter(|_| matches!(op, ReduceOp::Max | ReduceOp::Min));
        let unscaled = |&scale: &Reg| {
            Some((
                scale,
                elements
                    .iter()
                    .map(|&element| self.code.other_factor(element, scale))
                    .collect::<Option<_>>()?,
            ))
        };
        let (scale, unscaled) = scales.find_map(unscaled)?;
        *elements = unscaled;
        Some(scale)
    }

    /// Whether a value is zero wherever a position along `axes` does not exist, as a plain load is.
    pub(super) fn is_padded_with_zeros(&self, value: Value, axes: &AxisSet) -> bool {
        let is_plain = matches!(self.scope.binding(value), Binding::Unbound)
            && axes.is_subset(self.kernel.axes_of(value));
        match self.kernel.definition(value).filter(|_| is_plain) {
            Some(OpKind::Load { access, fill }) => {
                fill.is_none() && !self.survey.is_grouped(access) && self.sliding_axes(access).is_empty()
            }
            Some(OpKind::Map(Elementwise::Cast(_), source)) => {
                matches!(self.kernel.definition(source[0]), Some(OpKind::Load { .. }))
                    && self.is_padded_with_zeros(source[0], axes)
            }
            _ => false,
        }
    }

    fn chain(&mut self, combiner: BinaryOp, terms: &[Vec<Reg>], registers: &[usize]) -> Reg {
        let (first, rest) = (registers[0], &registers[1..]);
        match terms {
            [left, right] => {
                let start = self.code.mul(left[first], right[first]);
                rest.iter().fold(start, |total, &next| {
                    self.code.apply(Elementwise::MulAdd, &[left[next], right[next], total])
                })
            }
            _ => rest
                .iter()
                .fold(terms[0][first], |total, &next| self.code.binary(combiner, total, terms[0][next])),
        }
    }

    fn tree(&mut self, combiner: BinaryOp, mut parts: Vec<Reg>) -> Option<Reg> {
        while let [left, right, ..] = parts[..] {
            parts.drain(..2);
            parts.push(self.code.binary(combiner, left, right));
        }
        parts.pop()
    }

    fn conclude(&mut self, fold: &Fold<'_>, mut state: State) -> Vec<Reg> {
        let last = state.pop().unwrap_or_default();
        let Some((axis, _)) = fold.searched else { return last };
        let (start, length) = (self.first(self.kernel.axes[axis].start), self.length(axis));
        let (zero, missing) = (self.code.int(0), self.code.int(-1));
        let exists = self.code.compare(CompareOp::Gt, length, zero);
        let position = |distance| {
            let distance = self.code.cast(distance, DType::I64);
            let position = self.code.add(start, distance);
            self.code.select(exists, position, missing)
        };
        last.into_iter().map(position).collect()
    }
}

/// For a search, the operation that finds the best element.
fn combiner_of(op: ReduceOp) -> BinaryOp {
    op.combiner().unwrap_or(if op == ReduceOp::ArgMax { BinaryOp::Maximum } else { BinaryOp::Minimum })
}
