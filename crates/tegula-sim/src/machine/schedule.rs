//! Decides which lanes run next, and runs them.
//!
//! Within a warp the lanes at the lowest instruction run first, which makes structured code converge. Later lanes
//! overtake blocked ones only when nothing else in the block can move.

use super::block::{Path, Warp, divergence};
use super::{ALL_LANES, At, Block, Problem, Step, Wait};
use crate::instructions::Action;
use crate::ptx::Instruction;
use crate::{Fault, FaultKind};

impl Instruction {
    pub(super) fn always_exits(&self) -> bool {
        matches!(self.action, Action::Exit) && self.guard.is_none()
    }
}

impl Warp {
    fn add_path(&mut self, path: Path) {
        match self.paths.binary_search_by_key(&path.pc, |known| known.pc) {
            _ if path.lanes == 0 => {}
            Ok(place) => self.paths[place].lanes |= path.lanes,
            Err(place) => self.paths.insert(place, path),
        }
    }
}

impl Block<'_> {
    /// Runs the block with this index to its end.
    pub(crate) fn run(&mut self, index: u32) -> Result<(), Fault> {
        self.start(index);
        let longest_turn = [64, 1024, 1 << 20][self.random.usize(..3)];
        let mut turns: Vec<usize> = (0..self.warps.len()).collect();
        while self.warps.iter().any(|warp| warp.living != 0) {
            let before = self.steps;
            self.random.shuffle(&mut turns);
            for &warp in &turns {
                let length = self.random.u64(1..=longest_turn);
                self.take_turn(warp, length, false)?;
            }
            let stalled = self.steps == before;
            if (stalled || self.completes_at_once()) && self.complete_a_tensor_load()? {
                continue;
            }
            for &warp in &turns {
                if self.steps == before {
                    self.take_turn(warp, longest_turn, true)?;
                }
            }
            if self.steps == before {
                return Err(self.deadlock());
            }
        }
        self.check_nothing_in_flight()
    }

    fn take_turn(&mut self, warp: usize, length: u64, overtake: bool) -> Result<(), Fault> {
        let end = self.steps + length;
        let mut place = 0;
        while place < self.warps[warp].paths.len() && self.steps < end {
            let before = self.steps;
            let state = &mut self.warps[warp];
            state.ran_ahead = state.paths.len() > 1 && (state.ran_ahead || place > 0);
            let mut path = state.paths.remove(place);
            let meeting = state.paths.get(place).map_or(usize::MAX, |next| next.pc);
            self.run_path(warp, &mut path, meeting, end)
                .map_err(|problem| self.report(problem, warp, path.pc))?;
            if self.steps > self.options.step_limit {
                let message = format!("the block has run {} instructions", self.steps);
                return Err(self.report(Problem::new(FaultKind::Endless, message), warp, path.pc));
            }
            self.warps[warp].add_path(path);
            match path.wait {
                _ if self.steps > before => place = 0,
                Some(Wait::Lanes) => place += 1,
                Some(Wait::Phase(_)) if overtake => place += 1,
                _ => break,
            }
        }
        Ok(())
    }

    /// Runs until the lanes block, part, exit or may have met others, or until the turn ends.
    fn run_path(&mut self, warp: usize, path: &mut Path, meeting: usize, end: u64) -> Result<(), Problem> {
        let code = &self.entry.code;
        path.wait = None;
        while path.pc < meeting && self.steps < end {
            let instruction = &code[path.pc];
            let state = &mut self.warps[warp];
            let lanes = path.lanes & instruction.guard.map_or(ALL_LANES, |guard| state.registers.test(guard));
            if lanes != 0 && !instruction.watched.is_empty() {
                state.products.touch(&instruction.watched, path.pc)?;
            }
            match instruction.action {
                _ if lanes == 0 => {}
                Action::Compute(ref compute) => compute(&mut state.registers, lanes),
                Action::Effect(ref effect) => {
                    let at = At { warp, lanes, pc: path.pc };
                    if instruction.aligned && lanes != path.lanes {
                        return Err(divergence(lanes, path.lanes));
                    }
                    let together = !instruction.aligned || self.converged(at, ALL_LANES)?;
                    if let Step::Blocked(wait) =
                        if together { effect(self, at)? } else { Step::Blocked(Wait::Lanes) }
                    {
                        path.wait = Some(wait);
                        return Ok(());
                    }
                }
                Action::Branch { target, .. } if lanes == path.lanes && state.paths.is_empty() => {
                    path.pc = target;
                    self.steps += 1;
                    continue;
                }
                Action::Branch { uniform: true, .. } if lanes != path.lanes => {
                    return Err(divergence(lanes, path.lanes));
                }
                Action::Branch { .. } | Action::Exit => {
                    match instruction.action {
                        Action::Branch { target, .. } => {
                            state.add_path(Path { pc: target, lanes, wait: None })
                        }
                        _ => state.living &= !lanes,
                    }
                    path.lanes &= !lanes;
                    path.pc += usize::from(path.lanes != 0);
                    self.steps += 1;
                    return Ok(());
                }
            }
            path.pc += 1;
            self.steps += 1;
        }
        Ok(())
    }

    fn check_nothing_in_flight(&self) -> Result<(), Fault> {
        let of_warps = self.warps.iter().enumerate().filter_map(|(index, warp)| {
            warp.copies.unfinished().or(warp.products.unfinished()).map(|pc| (index, pc))
        });
        let stores = self
            .tensor_stores
            .iter()
            .filter_map(|(thread, stores)| Some((thread / 32, stores.unfinished()?)));
        let loads = self.mbarriers.values().filter_map(|barrier| barrier.unawaited_load);
        let loads = loads.chain(self.tensor_loads.iter().map(|load| load.at)).map(|at| (at.warp, at.pc));
        of_warps.chain(stores).chain(loads).next().map_or(Ok(()), |(warp, pc)| {
            let problem =
                Problem::new(FaultKind::ExitInFlight, "the block ends without having waited for this");
            Err(self.report(problem, warp, pc))
        })
    }
}
