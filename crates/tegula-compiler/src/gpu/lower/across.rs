//! Combines the threads' partial totals: across lanes by exchanges, and across warps through shared memory.

use tegula_ir::{CompareOp, ReduceOp};

use super::Lowering;
use super::reduce::State;
use super::tuples::{Join, transposed};
use crate::gpu::layout::{Bit, GATHERED_BITS, Layout};
use crate::machine::Reg;

impl Lowering<'_> {
    /// Combines the states of the threads that differ in removed bits, and gives them all the result. The state
    /// has none of those bits in its registers.
    pub(super) fn across_threads<'j>(
        &mut self,
        join: impl Into<Join<'j>>,
        mut state: State,
        layout: &Layout,
        is_removed: &dyn Fn(&Bit) -> bool,
    ) -> State {
        let join: Join<'j> = join.into();
        let mut layout =
            Layout { threads: layout.threads.clone(), ..layout.filtered(|bit| !is_removed(bit)) };
        for lane in 0..self.target.exchange_bits() {
            if layout.threads[lane].take_if(|bit| is_removed(bit)).is_some() {
                let exchange = |part: &Vec<Reg>| {
                    part.iter().map(|&element| self.exchange_member(element, 1 << lane)).collect()
                };
                let mut others: State = state.iter().map(exchange).collect();
                // Both lanes must get the same bits, whatever the author's `join` does with ties.
                if !matches!(join, Join::Operator(_)) {
                    let is_low = self.leads(1 << lane);
                    for (own, other) in state.iter_mut().zip(&mut others) {
                        [*own, *other] = self.swap_unless(is_low, own, other);
                    }
                }
                state = self.merge(join, &state, &others);
            }
        }
        let mut warps: Vec<Bit> = layout.threads.iter().flatten().copied().filter(is_removed).collect();
        if warps.is_empty() {
            return state;
        }
        // Each thread reads a vector of the warps' states, and idle lanes share the rest.
        let mut gathered = layout.filtered(|bit| !is_removed(bit));
        let (lanes, beyond) = gathered.threads.split_at_mut(self.target.exchange_bits());
        for lane in lanes.iter_mut().filter(|lane| lane.is_none()) {
            *lane = if warps.len() > 3 { warps.pop() } else { None };
        }
        // What is still too much waits for another round.
        for thread in beyond.iter_mut().filter(|thread| thread.is_none()) {
            *thread = if warps.len() > GATHERED_BITS { warps.pop() } else { None };
        }
        gathered.registers.extend(&warps);
        state = state.iter().map(|part| self.convert(part, &layout, &gathered)).collect();
        for _ in warps {
            let half = state[0].len() / 2;
            let [low, high] = [0..half, half..2 * half]
                .map(|range| state.iter().map(|part| part[range.clone()].to_vec()).collect::<State>());
            state = self.merge(join, &low, &high);
        }
        self.across_threads(join, state, &gathered, is_removed)
    }

    /// Joins two states, whose positions may be in any order.
    pub(super) fn merge(&mut self, join: Join<'_>, left: &State, right: &State) -> State {
        if let Join::Operator(op @ (ReduceOp::ArgMax | ReduceOp::ArgMin)) = join {
            return self.merge_searches(op, left, right);
        }
        let pairs = transposed(left).into_iter().zip(transposed(right));
        transposed(&pairs.map(|(left, right)| self.join(join, &left, &right)).collect::<State>())
    }

    fn merge_searches(&mut self, op: ReduceOp, left: &State, right: &State) -> State {
        let mut merged = vec![Vec::new(); 2];
        for register in 0..left[0].len() {
            let [left, right] = [left, right].map(|state| [state[0][register], state[1][register]]);
            let (right_wins, left_wins) =
                (self.code.beats(op, right[0], left[0]), self.code.beats(op, left[0], right[0]));
            let (holds_its_own, is_earlier) =
                (self.code.not(left_wins), self.code.compare(CompareOp::Lt, right[1], left[1]));
            let wins_tie = self.code.and(holds_its_own, is_earlier);
            let takes_right = self.code.or(right_wins, wins_tie);
            (0..2).for_each(|part| merged[part].push(self.code.select(takes_right, right[part], left[part])));
        }
        merged
    }
}
