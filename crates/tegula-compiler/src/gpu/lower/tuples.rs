//! Tuples of registers, how reductions and scans join them, and reductions with a `join` of the author's.

use tegula_ir::{Axis, AxisSet, BinaryOp, OpId, ReduceOp, Region, Value};

use super::Lowering;
use super::frame::Frame;
use super::scope::Binding;
use crate::gpu::layout::{Bit, Layout};
use crate::machine::{Reg, Variables};

pub(super) type Tuple = Vec<Reg>;
/// A tile for each member of a tuple.
pub(super) type Members = Vec<Vec<Reg>>;

#[derive(Clone, Copy)]
pub(super) enum Join<'j> {
    /// Its operands may be swapped.
    Operator(ReduceOp),
    Region(&'j Region),
    /// A further member says whether the tuple is there at all. One that is not serves as the identity.
    Partial(&'j Region),
}

impl From<ReduceOp> for Join<'_> {
    fn from(op: ReduceOp) -> Self {
        Self::Operator(op)
    }
}

/// Turns a tuple for each register into a tile for each member, and back.
pub(super) fn transposed(rows: &[Vec<Reg>]) -> Vec<Vec<Reg>> {
    (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column]).collect()).collect()
}

impl Lowering<'_> {
    /// Not for searches.
    pub(super) fn join(&mut self, join: Join<'_>, earlier: &[Reg], later: &[Reg]) -> Tuple {
        match join {
            Join::Operator(op) => {
                vec![self.code.binary(op.combiner().unwrap_or(BinaryOp::Add), earlier[0], later[0])]
            }
            Join::Region(region) => self.scoped(|this| {
                for (&param, &member) in region.params.iter().zip(earlier.iter().chain(later)) {
                    this.scope.bind(param, Binding::Uniform(member));
                }
                region.results.iter().map(|&result| this.first(result)).collect()
            }),
            Join::Partial(region) => {
                let flag = region.results.len();
                let joined = self.join(Join::Region(region), &earlier[..flag], &later[..flag]);
                let extended = self.choose(later[flag], &joined, earlier);
                let mut tuple = self.choose(earlier[flag], &extended, later);
                tuple.push(self.code.or(earlier[flag], later[flag]));
                tuple
            }
        }
    }

    pub(super) fn choose(&mut self, condition: Reg, then: &[Reg], otherwise: &[Reg]) -> Tuple {
        then.iter()
            .zip(otherwise)
            .map(|(&then, &otherwise)| self.code.select(condition, then, otherwise))
            .collect()
    }

    pub(super) fn swap_unless(&mut self, condition: Reg, first: &[Reg], second: &[Reg]) -> [Tuple; 2] {
        [self.choose(condition, first, second), self.choose(condition, second, first)]
    }

    /// An exchange between lanes that keeps the bits of any type.
    pub(super) fn exchange_member(&mut self, member: Reg, lanes: u32) -> Reg {
        let dtype = self.code.type_of(member).dtype();
        if !dtype.is_narrow_float() {
            return self.code.exchange(member, lanes);
        }
        let bits = self.code.bitcast(member, dtype.as_unsigned());
        let other = self.code.exchange(bits, lanes);
        self.code.bitcast(other, dtype)
    }

    /// The axis, if it has to be walked because `layout` is narrower.
    pub(super) fn swept_along(&self, layout: &Layout, axis: Axis) -> Vec<Axis> {
        self.uncovered(layout, &self.survey.lengths.live(&AxisSet::of(axis)))
    }

    pub(super) fn reduce_tuples(
        &mut self,
        id: OpId,
        (values, identity): (&[Value], &[Value]),
        axis: Axis,
        join: Join<'_>,
    ) {
        let results = &self.kernel.ops[id].results;
        let (stage, domain) = (&self.plan.values[&results[0]], self.survey.live_axes(values[0]));
        let (layout, kept) = (&stage.layout, domain.without(axis));
        let (rows, swept) = (layout.keeping(&kept), self.swept_along(layout, axis));
        let identity: Tuple = identity.iter().map(|&member| self.first(member)).collect();
        let fold_registers = |this: &mut Self, frame: &Frame, mut totals: Vec<Option<Tuple>>| {
            let members: Vec<Vec<Reg>> =
                values.iter().map(|&value| this.evaluate_with(value, frame, &stage.relays)).collect();
            let exists = this.existence(frame, &AxisSet::of(axis));
            for (register, tuple) in transposed(&members).iter().enumerate() {
                let next = this.choose(exists[register], tuple, &identity);
                let total = &mut totals[rows.register_with(layout.bits_in(register))];
                *total = Some(total.take().map_or(next.clone(), |total| this.join(join, &total, &next)));
            }
            totals.into_iter().flatten().collect::<Vec<Tuple>>()
        };
        self.keep_all(results, |this, deliver| {
            this.staging(values, layout, &domain, |this| {
                this.sweep_all(layout, &kept, &mut |this, frame| {
                    let totals = if swept.is_empty() {
                        fold_registers(this, frame, vec![None; rows.count()])
                    } else {
                        let variables = this.code.variables_of(&identity.repeat(rows.count()));
                        this.sweep(frame, &swept, false, &mut |this, frame| {
                            let earlier = this.read_tuples(&variables, identity.len());
                            let totals = fold_registers(this, frame, earlier.into_iter().map(Some).collect());
                            this.code.assign(&variables, &totals.concat());
                        });
                        this.read_tuples(&variables, identity.len())
                    };
                    let state =
                        this.across_threads(join, transposed(&totals), layout, &|bit: &Bit| bit.axis == axis);
                    deliver(this, &frame.keeping(&kept), state);
                });
            });
        });
    }

    pub(super) fn read_tuples(&mut self, variables: &Variables, members: usize) -> Vec<Tuple> {
        self.code.read(variables).chunks(members).map(<[Reg]>::to_vec).collect()
    }
}
