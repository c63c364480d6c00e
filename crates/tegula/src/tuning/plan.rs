//! Plans as data, and their ranking.

use std::fmt;
use std::time::Duration;

use tegula_compiler::{Candidate, Search};

use super::Pins;
use crate::backend::Call;
use crate::kernel::Traced;
use crate::measure::{duration, units};
use crate::{Arg, Device, Kernel, Result};

/// How many sets of pins are tried for each plan that is asked for, and at least.
const TRIED_PER_PLAN: usize = 12;
const FEWEST_TRIED: usize = 160;

/// One legal way to run a kernel on certain arguments, from [`Kernel::plan`] or [`Kernel::plans`].
#[derive(Clone, Debug)]
pub struct Plan {
    pins: Pins,
    parts: Pins,
    candidate: Candidate,
}

impl Kernel {
    /// The same kernel, with some parts of its plans pinned besides any that are already.
    ///
    /// What is legal depends on the device and the arguments, so it is a launch that refuses an illegal pin, and says
    /// why. The new kernel compiles its own code, and has not been tuned.
    #[must_use]
    pub fn pinned(&self, pins: &Pins) -> Self {
        self.with_pins(|own| own.extend(pins.0.clone()))
    }

    /// The plan that a [`launch`](Self::launch) with these arguments would follow. Nothing is compiled or run.
    pub fn plan(&self, args: &[Arg<'_>]) -> Result<Plan> {
        let traced = self.traced()?;
        traced.with_call(args, |device, call| {
            let appraise = |pins: &_| {
                Ok(Candidate { appraisal: traced.appraise(device, call, pins)?, pins: pins.clone() })
            };
            call.follow(appraise).map(Plan::of)
        })
    }

    /// The best legal plans for these arguments by their [estimates](Plan::estimate), in order, and no more than `most`.
    ///
    /// They all keep this kernel's pins. Nothing is compiled or run.
    pub fn plans(&self, args: &[Arg<'_>], most: usize) -> Result<Vec<Plan>> {
        let traced = self.traced()?;
        traced.with_call(args, |device, call| {
            let appraise = |pins: &_| traced.appraise(device, call, pins).ok();
            let first = traced.first_candidate(device, call)?;
            let mut search = Search::new(&first, &appraise);
            let enough = most.saturating_mul(TRIED_PER_PLAN).max(FEWEST_TRIED);
            let mut ranked = search.explore(&first, |search| search.tried() >= enough);
            let place =
                ranked.partition_point(|other| other.appraisal.nanoseconds < first.appraisal.nanoseconds);
            ranked.insert(place, first);
            Ok(ranked.into_iter().take(most).map(Plan::of).collect())
        })
    }
}

impl Traced {
    pub(super) fn appraise(
        &self,
        device: &Device,
        call: Call<'_>,
        pins: &tegula_compiler::Pins,
    ) -> Result<tegula_compiler::Appraisal> {
        self.compiled.appraise(device.backend(), call, tegula_compiler::Choices::pinned(pins.clone()))
    }

    /// The plan with no pins but the kernel's own.
    pub(super) fn first_candidate(&self, device: &Device, call: Call<'_>) -> Result<Candidate> {
        let pins = self.winners.pinned().0;
        Ok(Candidate { appraisal: self.appraise(device, call, &pins)?, pins })
    }
}

impl Plan {
    fn of(candidate: Candidate) -> Self {
        let parts = candidate.appraisal.parts.iter().map(|part| (part.name.clone(), part.value.clone()));
        Self { pins: Pins(candidate.pins.clone()), parts: Pins(parts.collect()), candidate }
    }

    /// What to [pin](Kernel::pinned) to get this plan. The default plan needs nothing.
    pub fn pins(&self) -> &Pins {
        &self.pins
    }

    /// Every part that can be pinned, with its value here.
    pub fn parts(&self) -> &Pins {
        &self.parts
    }

    /// The other values that tuning would try for a part. Not every one need be legal.
    pub fn alternatives(&self, part: &str) -> Vec<&str> {
        let found = self.candidate.appraisal.parts.iter().filter(|known| known.name == part);
        found.flat_map(|part| &part.others).map(String::as_str).collect()
    }

    /// The time of a launch, from counted work and nominal rates. It is for comparing plans, and may change in any
    /// release.
    pub fn estimate(&self) -> Duration {
        duration(self.candidate.appraisal.nanoseconds / 1e9)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (estimated at {})", self.parts, units::time(self.candidate.appraisal.nanoseconds / 1e9))
    }
}
