//! When a recipe is found, and when it is refused.

use tegula_exchange::{Phase, Recipes, Reuse, Rule, Scheduler, Transfer, Width, validate};

use crate::support::{FAR, ipu, phase_of};

/// What one cache says to each phase in turn. Every schedule that it gives must be valid.
fn answers(scheduler: Scheduler, phases: &[&Phase]) -> Vec<Reuse> {
    let mut recipes = Recipes::new(scheduler.clone());
    let answers = phases.iter().map(|phase| {
        let (schedule, reuse) = recipes.schedule(phase).unwrap();
        validate(scheduler.fabric(), phase, &schedule).unwrap();
        assert_eq!(schedule.work() == 0, reuse == Reuse::Reused);
        reuse
    });
    answers.collect()
}

/// Two tiles swap 1,000 words from address 0 to `target`.
fn swap(target: u64) -> Phase {
    phase_of(&[Transfer::new(0, &[0], &[(1, target)], 1000), Transfer::new(1, &[0], &[(0, target)], 1000)])
}

#[test]
fn relocation_that_brings_a_hazard_is_scheduled_again() {
    let phase = swap(0x4000);
    let (by_elements, into_large_elements) =
        (phase.relocated(0x4000).unwrap(), phase.relocated(0x80000).unwrap());
    assert_eq!(
        answers(Scheduler::new(ipu(2)), &[&phase, &by_elements, &into_large_elements, &into_large_elements]),
        [Reuse::Missed, Reuse::Reused, Reuse::Refused(Rule::Hazard), Reuse::Reused]
    );
}

#[test]
fn buffers_that_come_to_overlap_are_scheduled_again() {
    let reuses = answers(Scheduler::new(ipu(2)), &[&swap(FAR), &swap(3996)]);
    assert_eq!(reuses, [Reuse::Missed, Reuse::Refused(Rule::Dependency)]);
}

#[test]
fn a_selected_pair_needs_its_alignment() {
    let phase = phase_of(&[Transfer::new(0, &[0], &[(2, FAR), (3, FAR)], 1000)]);
    let phases = [&phase, &phase.relocated(8).unwrap(), &phase.relocated(4).unwrap()];
    assert_eq!(
        answers(Scheduler::new(ipu(4)).with_width_selection(true), &phases),
        [Reuse::Missed, Reuse::Reused, Reuse::Refused(Rule::Width)]
    );
}

#[test]
fn any_change_of_structure_is_a_miss() {
    let pair = [(2, FAR), (3, FAR)];
    let phases = [
        Transfer::new(0, &[0], &pair, 128),
        Transfer::new(1, &[0], &pair, 128),
        Transfer::new(0, &[0, 0], &pair, 128),
        Transfer::new(0, &[0], &[(3, FAR), (2, FAR)], 128),
        Transfer::new(0, &[0], &pair[..1], 128),
        Transfer::new(0, &[0], &pair, 130),
        Transfer::new(0, &[0], &pair, 128).with_width(Width::Paired64),
    ]
    .map(|transfer| phase_of(&[transfer]));
    assert_eq!(answers(Scheduler::new(ipu(4)), &phases.each_ref()), [Reuse::Missed; 7]);
}

#[test]
fn relocation_below_zero_names_the_transfer() {
    let message = swap(FAR).relocated(-4).unwrap_err().to_string();
    assert!(message.starts_with("phase 0, transfer 0, `source_addresses`"), "{message}");
}
