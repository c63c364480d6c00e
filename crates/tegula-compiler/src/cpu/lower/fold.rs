//! What a reduction or a product accumulates, apart from the order of its loops.

use tegula_ir::{
    Axis, AxisSet, BinaryOp, CompareOp, DType, Elementwise, OpId, OpKind, ReduceOp, Scalar, Value,
};

use super::buffer::Buffer;
use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::machine::Reg;
use crate::rewrite::is_zero;

/// Shuffles cost least within this many aligned bytes of a register.
const CHEAP_SHUFFLE_BYTES: u32 = 16;

pub(super) struct Fold<'f> {
    pub(super) stage: OpId,
    pub(super) result: Value,
    /// What each point contributes: one value, or two to multiply.
    pub(super) terms: Vec<Value>,
    /// What a product adds its sum to, unless that is zero.
    pub(super) addend: Option<Value>,
    /// The axes with loops that are summed away.
    pub(super) removed: AxisSet,
    pub(super) side_outputs: &'f [(Value, Buffer)],
    /// The types of the state: the total, or the best element and its distance from the axis's start.
    pub(super) state: Vec<DType>,
    op: ReduceOp,
    /// The axis of an `argmax` or `argmin`.
    searched: Option<Axis>,
}

impl Fold<'_> {
    pub(super) fn values(&self) -> Vec<Value> {
        self.terms.iter().copied().chain(self.side_outputs.iter().map(|output| output.0)).collect()
    }

    /// The reduction that gives the first part of the state.
    fn elementwise(&self) -> ReduceOp {
        match self.op {
            ReduceOp::ArgMax => ReduceOp::Max,
            ReduceOp::ArgMin => ReduceOp::Min,
            op => op,
        }
    }

    /// Whether the state is the result.
    pub(super) fn is_total(&self) -> bool {
        self.searched.is_none()
    }
}

impl Lowering<'_> {
    pub(super) fn fold<'f>(&self, id: OpId, side_outputs: &'f [(Value, Buffer)]) -> Fold<'f> {
        let (kernel, op) = (self.kernel, &self.kernel.ops[id]);
        let (result, operands) = (op.results[0], op.kind.operands());
        let removed = kernel.union_of_axes(operands.iter().copied()).difference(kernel.axes_of(result));
        let (op, terms, addend) = match op.kind {
            OpKind::Reduce { op: ReduceOp::Sum, value, .. } => (ReduceOp::Sum, self.factors(value), None),
            OpKind::Reduce { op, value, .. } => (op, vec![value], None),
            _ => (
                ReduceOp::Sum,
                operands[..2].to_vec(),
                Some(operands[2]).filter(|&acc| !is_zero(kernel, acc)),
            ),
        };
        let searched = removed.iter().next().filter(|_| op.combiner().is_none());
        let distance = searched.map(|axis| match self.survey.lengths.bound(axis).map(i32::try_from) {
            Some(Ok(_)) => DType::I32,
            _ => DType::I64,
        });
        let state = [kernel.dtype(terms[0])].into_iter().chain(distance).collect();
        Fold {
            stage: id,
            result,
            terms,
            addend,
            removed: self.survey.lengths.live(&removed),
            side_outputs,
            state,
            op,
            searched,
        }
    }

    /// A sum of products may fuse.
    fn factors(&self, value: Value) -> Vec<Value> {
        match (&self.bindings[value], self.kernel.definition(value)) {
            (Binding::Unbound, Some(OpKind::Map(Elementwise::Binary(BinaryOp::Mul), factors))) => {
                factors.to_vec()
            }
            _ => vec![value],
        }
    }

    /// A search starts from the first position, which is right if no element ever beats the identity.
    pub(super) fn initial_state(&mut self, fold: &Fold<'_>, width: u32) -> Vec<Reg> {
        let op = fold.elementwise();
        let values = [op.identity(fold.state[0])]
            .into_iter()
            .chain(fold.state[1..].iter().map(|&dtype| Scalar::zero(dtype)));
        let constants: Vec<Reg> = values.map(|value| self.code.literal(value)).collect();
        constants.into_iter().map(|constant| self.code.splat(constant, width)).collect()
    }

    /// The state after the elements at the cursor. Positions must come in order within each lane.
    pub(super) fn accumulate(&mut self, fold: &Fold<'_>, state: &[Reg], cursor: &Cursor) -> Vec<Reg> {
        let terms = self.terms(fold, cursor);
        self.add_terms(fold, state, &terms, cursor)
    }

    /// Works out the terms at the cursor, and writes the side outputs.
    pub(super) fn terms(&mut self, fold: &Fold<'_>, cursor: &Cursor) -> Vec<Reg> {
        let evaluated = self.evaluate_all(fold.values(), cursor);
        for (value, buffer) in fold.side_outputs {
            let elements = self.plain(evaluated[value], cursor);
            self.write(buffer, cursor, elements);
        }
        fold.terms.iter().map(|term| self.plain(evaluated[term], cursor)).collect()
    }

    pub(super) fn add_terms(
        &mut self,
        fold: &Fold<'_>,
        state: &[Reg],
        terms: &[Reg],
        cursor: &Cursor,
    ) -> Vec<Reg> {
        let next = match (fold.searched, fold.op.combiner(), terms) {
            (Some(axis), ..) => {
                let (distance, wins) = (
                    self.distance(axis, fold.state[1], cursor),
                    self.code.beats(fold.op, terms[0], state[0]),
                );
                self.choose(wins, &[terms[0], distance], state)
            }
            (None, Some(combiner), &[term]) => vec![self.code.binary(combiner, state[0], term)],
            // Only words of narrow operands differ in type from their total.
            _ if self.code.type_of(terms[0]).dtype() != fold.state[0]
                && let Some(OpKind::Map(Elementwise::Cast(_), narrow)) =
                    self.kernel.definition(fold.terms[0]) =>
            {
                vec![self.code.add_word_products(
                    state[0],
                    [terms[0], terms[1]],
                    self.kernel.dtype(narrow[0]),
                )]
            }
            _ => vec![self.code.map(Elementwise::MulAdd, &[terms[0], terms[1], state[0]])],
        };
        // Lanes past the end of a removed axis must add nothing, whatever was made of them.
        match cursor
            .lane()
            .filter(|&lane| fold.removed.contains(lane))
            .and_then(|_| self.existing_lanes(cursor))
        {
            Some(existing) => self.choose(existing, &next, state),
            None => next,
        }
    }

    /// Joins two states, whose positions may be in any order.
    pub(super) fn merge(&mut self, fold: &Fold<'_>, left: &[Reg], right: &[Reg]) -> Vec<Reg> {
        if let Some(combiner) = fold.op.combiner() {
            return vec![self.code.binary(combiner, left[0], right[0])];
        }
        let (right_wins, left_wins) =
            (self.code.beats(fold.op, right[0], left[0]), self.code.beats(fold.op, left[0], right[0]));
        let (holds_its_own, is_earlier) =
            (self.code.not(left_wins), self.code.compare(CompareOp::Lt, right[1], left[1]));
        let wins_tie = self.code.and(holds_its_own, is_earlier);
        let takes_right = self.code.or(right_wins, wins_tie);
        self.choose(takes_right, right, left)
    }

    /// Joins all lanes of all `states` into one scalar state. A search takes the best element, and then the
    /// earliest position that has it.
    pub(super) fn merge_lanes(&mut self, fold: &Fold<'_>, states: &[&[Reg]]) -> Vec<Reg> {
        let combiner = fold.elementwise().combiner().unwrap_or(BinaryOp::Add);
        let best = self.combine_lanes(combiner, states.iter().map(|state| state[0]).collect());
        if fold.is_total() {
            return vec![best];
        }
        let nowhere = self.code.literal(ReduceOp::Min.identity(fold.state[1]));
        let candidates = |state: &&[Reg]| {
            let (is_best, is_nan) = (
                self.code.compare(CompareOp::Eq, state[0], best),
                self.code.compare(CompareOp::Ne, state[0], state[0]),
            );
            let is_found = self.code.or(is_best, is_nan);
            self.code.select(is_found, state[1], nowhere)
        };
        let distances = states.iter().map(candidates).collect();
        vec![best, self.combine_lanes(BinaryOp::Minimum, distances)]
    }

    /// Joins the lanes of each row's vectors, which are not a search's. Each step halves the lanes of two vectors
    /// and packs them into one, so that rows share the work:
    ///
    /// ```text
    /// [a b c d], [e f g h]   ⟶   [a b e f] + [c d g h]
    /// ```
    pub(super) fn merge_rows(&mut self, fold: &Fold<'_>, rows: Vec<Vec<Reg>>) -> Vec<Reg> {
        let (combiner, count) = (fold.op.combiner().unwrap_or(BinaryOp::Add), rows.len());
        let width = self.code.lanes(rows[0][0]);
        // Each vector comes with the row of each of its lanes.
        let start = |(row, vectors)| (self.combine_vectors(combiner, vectors), vec![row; width as usize]);
        let mut vectors: Vec<(Reg, Vec<usize>)> = rows.into_iter().enumerate().map(start).collect();
        let near = width.min(CHEAP_SHUFFLE_BYTES / fold.state[0].bytes() as u32);
        let steps = (1..=near.ilog2())
            .map(|step| (near >> step, near))
            .chain(std::iter::repeat_n((near, width), (width / near).ilog2() as usize));
        for (piece, span) in steps {
            let even = move |lane: u32| {
                let (side, place) = (lane % span / (span / 2), lane % (span / 2));
                side * width + lane / span * span + place / piece * 2 * piece + place % piece
            };
            let mut halve = |pair: &[(Reg, Vec<usize>)]| {
                let ((first, first_rows), (second, second_rows)) = (&pair[0], &pair[pair.len() - 1]);
                let [evens, odds] = [0, piece]
                    .map(|skip| self.code.shuffle(*first, *second, (0..width).map(|lane| even(lane) + skip)));
                let rows = [&first_rows[..], second_rows].concat();
                (
                    self.code.binary(combiner, evens, odds),
                    (0..width).map(|lane| rows[even(lane) as usize]).collect(),
                )
            };
            vectors = vectors.chunks(2).map(&mut halve).collect();
        }
        let place = |row| {
            vectors
                .iter()
                .find_map(|(vector, rows)| Some((*vector, rows.iter().position(|&own| own == row)?)))
        };
        (0..count)
            .filter_map(place)
            .map(|(vector, lane)| self.code.shuffle(vector, vector, [lane as u32]))
            .collect()
    }

    /// A balanced tree.
    fn combine_vectors(&mut self, combiner: BinaryOp, mut vectors: Vec<Reg>) -> Reg {
        while let [left, right, ..] = vectors[..] {
            vectors.drain(..2);
            vectors.push(self.code.binary(combiner, left, right));
        }
        vectors[0]
    }

    fn combine_lanes(&mut self, combiner: BinaryOp, vectors: Vec<Reg>) -> Reg {
        let mut vector = self.combine_vectors(combiner, vectors);
        while let width @ 2.. = self.code.lanes(vector) {
            let [low, high] =
                [0..width / 2, width / 2..width].map(|half| self.code.shuffle(vector, vector, half));
            vector = self.code.binary(combiner, low, high);
        }
        vector
    }

    /// The result for a state, leaving out the addend.
    pub(super) fn conclude(&mut self, fold: &Fold<'_>, state: &[Reg]) -> Reg {
        let Some(axis) = fold.searched else { return state[0] };
        let (start, end) = self.range(axis, &Cursor::default());
        let (distance, missing) = (self.code.cast(state[1], DType::I64), self.code.int(-1));
        let (position, exists) =
            (self.code.add(distance, start), self.code.compare(CompareOp::Lt, start, end));
        self.code.select(exists, position, missing)
    }

    fn distance(&mut self, axis: Axis, dtype: DType, cursor: &Cursor) -> Reg {
        let (start, position) = (self.range(axis, &Cursor::default()).0, self.position(axis, cursor));
        let first = self.code.sub(position, start);
        let first = self.code.cast(first, dtype);
        if cursor.lane() != Some(axis) {
            return first;
        }
        let numbers = self.code.iota(dtype, cursor.width());
        self.code.add(first, numbers)
    }

    pub(super) fn choose(&mut self, condition: Reg, then: &[Reg], otherwise: &[Reg]) -> Vec<Reg> {
        then.iter()
            .zip(otherwise)
            .map(|(&then, &otherwise)| self.code.select(condition, then, otherwise))
            .collect()
    }
}
