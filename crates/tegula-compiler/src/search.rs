//! Enumerates legal plans, and ranks them by their counted work.
//!
//! A plan is named by its pins: the planner fills in whatever they leave open. Its *neighbours* have one more pin, or
//! one changed, so the other parts follow each change as they would follow the planner's own choice.

use std::collections::HashSet;

use crate::{Part, Pins};

/// What a back end says of a plan, for certain arguments.
#[derive(Clone, Debug)]
pub struct Appraisal {
    pub parts: Vec<Part>,
    /// From counted work and nominal rates. It is meant for comparing plans.
    pub nanoseconds: f64,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub pins: Pins,
    pub appraisal: Appraisal,
}

/// Gives each plan at most once.
pub struct Search<'a> {
    /// None for pins that are not legal.
    appraise: &'a dyn Fn(&Pins) -> Option<Appraisal>,
    fixed: Pins,
    tried: HashSet<Pins>,
    /// Plans that count the same work to the last bit differ in nothing that these arguments reach.
    estimates: HashSet<u64>,
}

impl<'a> Search<'a> {
    /// A search among the plans that keep the pins of `first`, which counts as given.
    pub fn new(first: &Candidate, appraise: &'a dyn Fn(&Pins) -> Option<Appraisal>) -> Self {
        let estimates = HashSet::from([first.appraisal.nanoseconds.to_bits()]);
        Self { appraise, fixed: first.pins.clone(), tried: HashSet::from([first.pins.clone()]), estimates }
    }

    /// How many sets of pins have been planned with.
    pub fn tried(&self) -> usize {
        self.tried.len()
    }

    /// The plan with these pins, if it is legal and new.
    pub fn visit(&mut self, pins: Pins) -> Option<Candidate> {
        if !self.tried.insert(pins.clone()) {
            return None;
        }
        let appraisal = (self.appraise)(&pins)?;
        self.estimates.insert(appraisal.nanoseconds.to_bits()).then_some(Candidate { pins, appraisal })
    }

    /// The new neighbours of a plan, the best first.
    pub fn neighbours(&mut self, plan: &Candidate) -> Vec<Candidate> {
        let mut found = Vec::new();
        for part in &plan.appraisal.parts {
            if self.is_fixed(&part.name) {
                continue;
            }
            for value in &part.others {
                let mut pins = plan.pins.clone();
                pins.insert(part.name.clone(), value.clone());
                found.extend(self.visit(pins));
            }
        }
        rank(&mut found);
        found
    }

    /// Explores from `start`, always around the best plan that has not been explored, until `is_done` says so or no
    /// plan is left. Gives the new plans, the best first.
    pub fn explore(&mut self, start: &Candidate, mut is_done: impl FnMut(&Self) -> bool) -> Vec<Candidate> {
        let (mut explored, mut waiting) = (Vec::new(), self.neighbours(start));
        while !waiting.is_empty() && !is_done(self) {
            let best = waiting.remove(0);
            waiting.extend(self.neighbours(&best));
            rank(&mut waiting);
            explored.push(best);
        }
        explored.append(&mut waiting);
        rank(&mut explored);
        explored
    }

    /// A pin that names no nest holds in all of them.
    fn is_fixed(&self, name: &str) -> bool {
        let general = name.rsplit_once('@').map_or(name, |(general, _)| general);
        self.fixed.contains_key(name) || self.fixed.contains_key(general)
    }
}

fn rank(candidates: &mut [Candidate]) {
    candidates.sort_by(|left, right| left.appraisal.nanoseconds.total_cmp(&right.appraisal.nanoseconds));
}
