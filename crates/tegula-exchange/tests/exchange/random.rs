//! Random phases on random fabrics, with every feature at once.

use fastrand::Rng;
use tegula_exchange::{Fabric, Phase, Recipes, Reuse, Rule, Scheduler, Transfer, Width, validate};

use crate::support::{broken_rule, foreign, ipu, proven};

fn random_fabric(random: &mut Rng) -> Fabric {
    let fabric = ipu([2, 3, 8, 9, 64, 1472][random.usize(..6)]);
    if random.bool() {
        return fabric;
    }
    let (salt, landing) = (random.u32(1..1000), random.u16(..4));
    fabric
        .with_delays(move |from, to| ((from * 31 + to * 17) * salt % 401) as i16 - 200)
        .with_landing(|tile| landing * (tile % 5) as u16, random.u16(..20))
        .with_elements(&[(0, 1024), (1 << 17, 4096)][..random.usize(..3)])
        .unwrap()
}

/// The same `structure` with another `placing` differs only in addresses.
fn random_phase(tiles: u32, structure: u64, placing: u64) -> Phase {
    let (mut random, mut placing) = (Rng::with_seed(structure), Rng::with_seed(placing));
    // A small memory has many dependencies, a middling one hazards, and a large one neither.
    let memory = 1 << [9, 12, 15, 17, 30][placing.usize(..5)];
    let max_words = [4, 40, 400][random.usize(..3)];
    let mut address = || 8 * placing.u64(..memory);
    let mut phase = Phase::new(0);
    for _ in 0..random.usize(..40) {
        let source = random.u32(..tiles);
        let is_pairable = tiles >= 8 && source ^ 1 < tiles && random.u8(..4) == 0;
        let mut receivers =
            Vec::from_iter((0..random.usize(1..4)).map(|_| (source + random.u32(1..tiles)) % tiles));
        if is_pairable {
            let even = (source / 2 + random.u32(1..tiles / 2)) % (tiles / 2) * 2;
            receivers = vec![even, even + 1];
        }
        receivers.sort_unstable();
        receivers.dedup();
        for _ in 0..[1, 1, 2, 9][random.usize(..4)] {
            let passes = Vec::from_iter((0..[1, 1, 3][random.usize(..3)]).map(|_| address()));
            let shared = address();
            let place = |&tile| (tile, if is_pairable { shared } else { address() + 4 });
            let destinations = Vec::from_iter(receivers.iter().map(place));
            let words = if is_pairable { 2 * random.u32(64..300) } else { random.u32(1..=max_words) };
            let width = if is_pairable && random.bool() { Width::Paired64 } else { Width::Word32 };
            phase.push(Transfer::new(source, &passes, &destinations, words).with_width(width));
        }
    }
    phase
}

#[test]
fn every_schedule_is_valid_and_repeatable_and_selection_never_loses() {
    for seed in 0..400 {
        let fabric = random_fabric(&mut Rng::with_seed(seed));
        let phase = random_phase(fabric.tile_count(), seed, seed);
        let scheduler = Scheduler::new(fabric).with_effort(3);
        let schedule = proven(&scheduler, &phase);
        assert_eq!(schedule, scheduler.schedule(&phase).unwrap(), "seed {seed}");
        let selected = proven(&scheduler.with_width_selection(true), &phase);
        assert!(selected.horizon() <= schedule.horizon(), "seed {seed}");
    }
}

#[test]
fn a_recipe_is_reused_just_when_the_validator_accepts_its_starts() {
    let mut outcomes = Vec::new();
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let fabric = random_fabric(&mut random);
        let phase = random_phase(fabric.tile_count(), seed, seed);
        let moved = match seed % 3 {
            0 => random_phase(fabric.tile_count(), seed, !seed),
            _ => phase.relocated(8 * random.i64(..).rem_euclid(5000)).unwrap(),
        };
        let mut recipes = Recipes::new(Scheduler::new(fabric.clone()).with_effort(1));
        let (first, _) = recipes.schedule(&phase).unwrap();
        let (second, reuse) = recipes.schedule(&moved).unwrap();
        validate(&fabric, &moved, &second).unwrap();
        assert!(second.lower_bound() <= second.horizon());
        let rule = broken_rule(&fabric, &moved, &foreign(first.starts(), first.widths(), first.horizon()));
        assert_eq!(reuse, rule.map_or(Reuse::Reused, Reuse::Refused), "seed {seed}");
        outcomes.push(reuse);
    }
    for outcome in [Reuse::Reused, Reuse::Refused(Rule::Hazard), Reuse::Refused(Rule::Dependency)] {
        assert!(
            outcomes.iter().filter(|&&other| other == outcome).count() > 30,
            "{outcome:?} is hardly tested"
        );
    }
}

#[test]
fn no_valid_schedule_beats_the_lower_bound() {
    const LAST: i64 = 24;
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let fabric = ipu(3)
            .with_delays(|from, to| 2 * to as i16 - 3 * from as i16)
            .with_landing(|tile| tile as u16, 1);
        let mut phase = Phase::new(0);
        for _ in 0..3 {
            let (source, from, to) = (random.u32(..3), 4 * random.u64(..8), 4 * random.u64(..8));
            phase.push(Transfer::new(
                source,
                &[from],
                &[((source + random.u32(1..3)) % 3, to)],
                random.u32(1..4),
            ));
        }
        let bound = proven(&Scheduler::new(fabric.clone()), &phase).lower_bound();
        let finish = |(start, transfer): (&i64, Transfer<'_>)| {
            let (tile, _) = transfer.destinations()[0];
            let lag = i64::from(fabric.delay(transfer.source(), tile).unwrap()) + i64::from(tile) + 2;
            start + i64::from(transfer.words()) + lag.max(0)
        };
        for starts in (0..LAST.pow(3)).map(|code| [code % LAST, code / LAST % LAST, code / LAST / LAST]) {
            let horizon = starts.iter().zip(phase.transfers()).map(finish).max().unwrap();
            if horizon < bound {
                let rule = broken_rule(&fabric, &phase, &foreign(&starts, &[Width::Word32; 3], horizon));
                assert!(
                    rule.is_some_and(|rule| rule != Rule::Horizon),
                    "seed {seed}: {starts:?} beats {bound}"
                );
            }
        }
    }
}
