//! What two executions, of one access or of two, are known to have in common.
//!
//! In every pair of arguments here, the left is as the first execution sees it and the right as the second does.

use std::cell::Cell;

use super::survey::Survey;
use crate::index::{Atom, Monomial, Polynomial};
use crate::{Access, Axis, DType, OpId, OpKind, Source, TensorRole, Value};

/// The most values that one question may look inside. It bounds the depth of the recursion too.
const FUEL: usize = 128;

pub(super) struct Agreement<'a> {
    pub(super) survey: &'a Survey<'a>,
    /// Loops in which both executions belong to one step. Each loop around one of them is listed too.
    loops: Vec<OpId>,
    /// The outermost loop in which they may belong to different steps.
    open_loop: Option<OpId>,
    blocks: Vec<Axis>,
    atoms: Vec<(Atom, Atom)>,
    fuel: Cell<usize>,
}

impl<'a> Agreement<'a> {
    pub(super) fn new(survey: &'a Survey<'a>) -> Self {
        let fuel = Cell::new(FUEL);
        Self { survey, loops: Vec::new(), open_loop: None, blocks: Vec::new(), atoms: Vec::new(), fuel }
    }

    pub(super) fn open_loop(&mut self, the_loop: OpId) {
        self.open_loop = Some(the_loop);
    }

    pub(super) fn share_open_loop(&mut self) {
        self.loops.extend(self.open_loop.take());
    }

    pub(super) fn share_block(&mut self, block: Axis) {
        self.blocks.push(block);
    }

    pub(super) fn equate(&mut self, left: Atom, right: Atom) {
        self.atoms.push((left, right));
    }

    pub(super) fn equated(&self) -> &[(Atom, Atom)] {
        &self.atoms
    }

    pub(super) fn on_values(&self, left: Value, right: Value) -> bool {
        self.fuel.set(FUEL);
        self.same_values(left, right)
    }

    pub(super) fn on_position(&self, axis: Axis) -> bool {
        self.fuel.set(FUEL);
        self.same_position(axis)
    }

    /// Both sides of an equation, without the terms that are equal anyway.
    pub(super) fn cancel(&self, left: &Polynomial, right: &Polynomial) -> [Polynomial; 2] {
        self.fuel.set(FUEL);
        self.without_same_terms(left, right)
    }

    fn without_same_terms(&self, left: &Polynomial, right: &Polynomial) -> [Polynomial; 2] {
        let is_same = |(ours, x): &(&Monomial, i64), (theirs, y): &(&Monomial, i64)| {
            x == y && self.same_monomials(ours, theirs)
        };
        unmatched(left.terms(), right.terms(), is_same)
            .map(|terms| terms.into_iter().map(|(monomial, factor)| (monomial.clone(), factor)).collect())
    }

    fn same_monomials(&self, left: &Monomial, right: &Monomial) -> bool {
        let is_same = |&ours: &Atom, &theirs: &Atom| self.same_atoms(ours, theirs);
        left.len() == right.len() && unmatched(left.clone(), right.clone(), is_same)[0].is_empty()
    }

    fn same_atoms(&self, left: Atom, right: Atom) -> bool {
        match (left, right) {
            _ if self.atoms.contains(&(left, right)) => true,
            _ if left == right && self.survey.ranges.is_constant(left) => true,
            _ if self.survey.is_uniform(left) || self.survey.is_uniform(right) => left == right,
            (Atom::Position(axis), _) => left == right && self.same_position(axis),
            (Atom::Value(left), Atom::Value(right)) => self.same_definitions(left, right),
            _ => false,
        }
    }

    fn same_position(&self, axis: Axis) -> bool {
        let start = self.survey.kernel.axes[axis].start;
        self.atoms.contains(&(Atom::Position(axis), Atom::Position(axis)))
            || self.same_values(start, start) && self.survey.is_at_most(axis, 1)
    }

    fn same_values(&self, left: Value, right: Value) -> bool {
        let Survey { kernel, ranges, .. } = self.survey;
        match (kernel.dtype(left), kernel.dtype(right)) {
            (DType::I64, DType::I64) => {
                let rest = self.without_same_terms(&ranges.form(left), &ranges.form(right));
                rest.iter().all(Polynomial::is_zero)
            }
            (ours, theirs) => ours == theirs && self.same_definitions(left, right),
        }
    }

    fn same_definitions(&self, left: Value, right: Value) -> bool {
        let Some(fuel) = self.fuel.get().checked_sub(1) else { return false };
        self.fuel.set(fuel);
        if left == right && self.is_one_element(left) {
            return true;
        }
        let kernel = self.survey.kernel;
        let (Some(ours), Some(theirs)) = (kernel.definition(left), kernel.definition(right)) else {
            return false;
        };
        let is_same_function = match (ours, theirs) {
            (OpKind::Constant(_), _) => ours == theirs,
            (OpKind::Broadcast(_), OpKind::Broadcast(_)) => true,
            (OpKind::Map(ours, _), OpKind::Map(theirs, _)) => ours == theirs,
            (OpKind::Load { access: ours, .. }, OpKind::Load { access: theirs, .. }) => {
                self.read_same_contents([(left, ours), (right, theirs)])
            }
            _ => false,
        };
        let (ours, theirs) = (ours.operands(), theirs.operands());
        is_same_function
            && ours.len() == theirs.len()
            && ours.into_iter().zip(theirs).all(|(left, right)| self.same_values(left, right))
    }

    /// Whether both executions see the same position of a tile that was computed once for the two.
    fn is_one_element(&self, value: Value) -> bool {
        let kernel = self.survey.kernel;
        let is_of_shared_block = match kernel.values[value].source {
            Source::BlockStart(block) | Source::BlockEnd(block) | Source::BlockNumber(block) => {
                self.blocks.contains(&block)
            }
            Source::Result(_) | Source::Carry => false,
        };
        is_of_shared_block
            || self.survey.home(value).is_none_or(|home| self.loops.contains(&home))
                && kernel.axes_of(value).iter().all(|axis| self.same_position(axis))
    }

    fn read_same_contents(&self, [(left, ours), (right, theirs)]: [(Value, &Access); 2]) -> bool {
        let (survey, tensor) = (self.survey, ours.tensor);
        let stays_unchanged = |open| {
            !survey.is_stored_in(tensor, open)
                && survey.is_defined_in(left, open)
                && survey.is_defined_in(right, open)
        };
        tensor == theirs.tensor
            && ours.mask.is_some() == theirs.mask.is_some()
            && (survey.kernel.tensors[tensor].role == TensorRole::Input
                || self.open_loop.is_some_and(stays_unchanged))
    }
}

/// What remains of two lists once each item of the first has taken away one match from the second.
fn unmatched<T>(
    left: impl IntoIterator<Item = T>,
    right: impl IntoIterator<Item = T>,
    matches: impl Fn(&T, &T) -> bool,
) -> [Vec<T>; 2] {
    let (mut kept, mut right) = (Vec::new(), Vec::from_iter(right));
    for item in left {
        match right.iter().position(|other| matches(&item, other)) {
            Some(place) => drop(right.remove(place)),
            None => kept.push(item),
        }
    }
    [kept, right]
}
