//! Where the planner's decisions come from.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use tegula_ir::{Diagnostic, DiagnosticKind};

use crate::parts::{Name, Part, Pins, Setting};

/// The planner's own judgement, except where it is pinned. Or a seeded walk among other legal plans, which tests
/// use to show that every plan gives the same result.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    random_state: Option<u64>,
    pins: Pins,
    decisions: RefCell<Vec<Decision>>,
    /// Decisions follow the pins, but will be made again.
    is_drafting: Cell<bool>,
}

/// One place where a plan has a [`Part`].
#[derive(Clone, Debug)]
struct Decision {
    name: Name,
    value: String,
    others: Vec<String>,
    /// Why the pin could not be followed.
    refusal: Option<String>,
}

impl Choices {
    pub fn best() -> Self {
        Self::default()
    }

    pub fn random(seed: u64) -> Self {
        Self { random_state: Some(seed), ..Self::default() }
    }

    /// Planning then fails unless the plan has these parts, and can give them these values.
    pub fn pinned(pins: Pins) -> Self {
        Self { pins, ..Self::default() }
    }

    pub(crate) fn pins(&self) -> &Pins {
        &self.pins
    }

    /// `best`, or in a random plan half the time one of `others`.
    pub(crate) fn pick<T: Clone>(&mut self, best: T, others: &[T]) -> T {
        let Some(state) = &mut self.random_state else { return best };
        // SplitMix64.
        *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        let draw = ((mixed ^ (mixed >> 31)) >> 32) as usize;
        others.get(draw % (2 * others.len()).max(1)).cloned().unwrap_or(best)
    }

    /// What a part is pinned to, for a planner that must know before it can [decide](Self::decide).
    pub(crate) fn pin<T: Setting>(&self, name: &Name) -> Option<T> {
        T::parse(name.find_in(&self.pins)?.1)
    }

    /// The part's pin if it has one that `check` accepts, and otherwise `best`. A search will try `others`.
    pub(crate) fn decide<T: Setting>(
        &self,
        name: Name,
        best: T,
        others: impl IntoIterator<Item = T>,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> T {
        let follow = |(_, text)| {
            let pinned = T::parse(text).ok_or_else(|| format!("it must be {}", T::EXPECTED))?;
            if pinned == best { Ok(pinned) } else { check(&pinned).map(|()| pinned) }
        };
        let (value, refusal) = match name.find_in(&self.pins).map(follow) {
            Some(Ok(pinned)) => (pinned, None),
            Some(Err(refusal)) => (best, Some(refusal)),
            None => (best, None),
        };
        if !self.is_drafting.get() {
            let others = others.into_iter().filter(|other| *other != value).map(|other| other.text());
            let decision = Decision { name, value: value.text(), others: others.collect(), refusal };
            self.decisions.borrow_mut().push(decision);
        }
        value
    }

    pub(crate) fn set_drafting(&self, is_drafting: bool) {
        self.is_drafting.set(is_drafting);
    }

    /// A point to [go back](Self::go_back_to) to.
    pub(crate) fn mark(&self) -> usize {
        self.decisions.borrow().len()
    }

    pub(crate) fn go_back_to(&self, mark: usize) {
        self.decisions.borrow_mut().truncate(mark);
    }

    /// The parts of the plan that has been made, if it follows every pin.
    pub(crate) fn conclude(&self, kernel: &str) -> Result<Vec<Part>, Diagnostic> {
        let decisions = self.decisions.borrow();
        let parts = gather_parts(&decisions);
        for (pinned, value) in &self.pins {
            let illegal = |why: &str| {
                Diagnostic::new(
                    DiagnosticKind::Argument,
                    format!("`{kernel}` cannot have `{pinned}={value}`: {why}"),
                )
            };
            let mut named = decisions.iter().filter(|decision| decision.name.answers_to(pinned)).peekable();
            if named.peek().is_none() {
                let listed: Vec<String> =
                    parts.iter().map(|part| format!("{}={}", part.name, part.value)).collect();
                return Err(illegal("its plan for this device and these arguments has no such part")
                    .with_help(format!("the parts are {}", listed.join(", "))));
            }
            let follows =
                |decision: &&Decision| decision.name.find_in(&self.pins).is_some_and(|pin| pin.0 == pinned);
            if let Some(refusal) = named.filter(follows).find_map(|decision| decision.refusal.as_ref()) {
                return Err(illegal(refusal));
            }
        }
        Ok(parts)
    }
}

/// Decisions with one name in one nest are one part. A part names its nest only if another nest has its like.
fn gather_parts(decisions: &[Decision]) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    for Decision { name, value, others, .. } in decisions {
        let is_shared =
            decisions.iter().any(|other| other.name.part == name.part && other.name.nest != name.nest);
        let name = if is_shared { name.in_full() } else { name.part.clone() };
        match parts.iter_mut().find(|part| part.name == name) {
            Some(part) => part.others.extend(others.iter().filter(|other| **other != part.value).cloned()),
            None => {
                parts.push(Part { name, value: value.clone(), others: BTreeSet::from_iter(others.clone()) })
            }
        }
    }
    parts
}
