//! The pins that one launch follows.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tegula_compiler::Choices;
use tegula_ir::Diagnostic;

use super::Pins;
use super::notices::notify;
use crate::backend::Call;
use crate::{ErrorKind, Result};

pub(crate) struct Steering {
    /// Later ones have greater numbers, and none has 0.
    pub(super) number: u64,
    pub(super) pins: Pins,
    /// None if the pins are the kernel's own, and so must be followed.
    pub(super) tuned: Option<Tuned>,
}

pub(super) struct Tuned {
    /// Completes "the plan from".
    pub(super) source: String,
    /// The kernel's own pins, for when the others are not legal.
    pub(super) pinned: Pins,
    pub(super) was_skipped: AtomicBool,
}

impl Steering {
    pub(super) fn new(pins: Pins, tuned: Option<Tuned>) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        Self { number: NEXT_NUMBER.fetch_add(1, Relaxed), pins, tuned }
    }
}

impl Call<'_> {
    /// Code may be shared among calls that have the same number.
    #[inline]
    pub(crate) fn plan_number(&self) -> u64 {
        self.steering.map_or(0, |steering| steering.number)
    }

    /// Plans with the call's pins, or with `usual` choices if it has none.
    pub(crate) fn plan<P>(
        &self,
        usual: Choices,
        plan: impl Fn(Choices) -> Result<P, Diagnostic>,
    ) -> Result<P> {
        self.follow(|pins| {
            Ok(plan(if pins.is_empty() { usual.clone() } else { Choices::pinned(pins.clone()) })?)
        })
    }

    /// A tuned plan that is not legal is skipped, with one notice. It may come from another release, or another kernel of
    /// the same name.
    pub(super) fn follow<P>(&self, plan: impl Fn(&tegula_compiler::Pins) -> Result<P>) -> Result<P> {
        let Some(steering) = self.steering else { return plan(&Pins::new().0) };
        match (plan(&steering.pins.0), &steering.tuned) {
            (Err(error), Some(tuned)) if error.kind() == ErrorKind::Argument => {
                let planned = plan(&tuned.pinned.0)?;
                tuned.skip(error.message());
                Ok(planned)
            }
            (outcome, _) => outcome,
        }
    }

    /// A line for `explain`, once the call has been planned.
    pub(crate) fn describe_steering(&self) -> Option<String> {
        let Steering { pins, tuned, .. } = &**self.steering?;
        Some(match tuned {
            None => format!("pinned: {pins}"),
            Some(tuned) if tuned.was_skipped.load(Relaxed) => {
                format!("the plan from {} is not legal, and is skipped: {pins}", tuned.source)
            }
            Some(tuned) if pins.is_empty() => format!("the plan from {}: the default", tuned.source),
            Some(tuned) => format!("the plan from {}: {pins}", tuned.source),
        })
    }
}

impl Tuned {
    pub(super) fn new(source: String, pinned: Pins) -> Self {
        Self { source, pinned, was_skipped: AtomicBool::new(false) }
    }

    fn skip(&self, why: &str) {
        if !self.was_skipped.swap(true, Relaxed) {
            notify(&format!("skipping the plan from {}: {why}", self.source));
        }
    }
}
