//! The model, and how close schedules come to their bounds.

use tegula_exchange::{ErrorKind, Fabric, Phase, Scheduler, Transfer, Width, draw_timeline};

use crate::support::{FAR, independent, ipu, phase_of, proven, scheduled};

fn all_to_all(tiles: u32, words: u32) -> Phase {
    let pairs = (0..tiles).flat_map(|source| (0..tiles).map(move |destination| (source, destination, words)));
    independent(pairs.filter(|(source, destination, _)| source != destination))
}

#[test]
fn the_ipu_has_the_delays_of_its_model() {
    let fabric = ipu(1472);
    for (from, to, delay) in [(0, 1, -28), (0, 2, -31), (5, 700, -48), (1471, 0, -13), (44, 1400, -1)] {
        assert_eq!(fabric.delay(from, to), Some(delay));
    }
    let delays = Vec::from_iter((0..1472 * 1472).filter_map(|pair| fabric.delay(pair / 1472, pair % 1472)));
    assert_eq!((delays.iter().min(), delays.iter().max()), (Some(&-78), Some(&112)));
    assert_eq!(fabric.delay(0, 1472), None);
}

#[test]
fn a_fabric_that_makes_no_sense_is_refused() {
    assert!(Fabric::ipu(0).is_err() && Fabric::ipu(1473).is_err() && Fabric::ranks(65_537).is_err());
    for zones in
        [&[(0, 3000)][..], &[(0, 4)], &[(1024, 1024)], &[(0, 2048), (1024, 1024)], &[(0, 1024), (0, 1024)]]
    {
        assert!(ipu(2).with_elements(zones).is_err(), "{zones:?}");
    }
}

#[test]
fn a_transfer_that_the_fabric_cannot_carry_is_named() {
    let phase =
        phase_of(&[Transfer::new(0, &[0], &[(1, 0)], 1), Transfer::new(0, &[0], &[(1, 0), (2, 0)], 1)]);
    let error = Scheduler::new(Fabric::ranks(3).unwrap()).schedule(&phase).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_eq!(error.to_string(), "phase 0, transfer 1, `destinations`: this fabric has no multicast");
}

#[test]
fn an_empty_phase_takes_no_time() {
    let schedule = scheduled(&ipu(4), &Phase::new(7));
    assert_eq!((schedule.phase(), schedule.horizon(), schedule.rows().unwrap().total_bytes()), (7, 0, 0));
}

#[test]
fn equal_transfers_between_ranks_leave_no_port_idle() {
    let schedule = scheduled(&Fabric::ranks(23).unwrap(), &all_to_all(23, 1000));
    assert_eq!((schedule.port_bound(), schedule.horizon()), (22_000, 22_001));
}

#[test]
fn transfers_much_shorter_than_the_delays_still_pack_tightly() {
    let schedule = proven(&Scheduler::new(ipu(320)).with_effort(0), &all_to_all(320, 4));
    assert!(schedule.starts().len() > 100_000);
    assert!(schedule.horizon() * 10 <= (schedule.port_bound() + 200) * 11, "{}", schedule.horizon());
}

#[test]
fn effort_shortens_the_first_schedule_within_its_budget() {
    let mut random = fastrand::Rng::with_seed(3);
    let routes =
        (0..64 * 6).map(|index| (index % 64, (index + 1 + index / 64 * 7) % 64, random.u32(280..320)));
    let phase = independent(routes);
    let [first, some, usual] =
        [0, 10, 100].map(|effort| proven(&Scheduler::new(ipu(64)).with_effort(effort), &phase));
    assert!(some.horizon() < first.horizon() && usual.horizon() < first.horizon());
    assert!(
        usual.horizon() * 100 <= usual.lower_bound() * 105,
        "{} for {}",
        usual.horizon(),
        usual.lower_bound()
    );
    assert!(first.work() < some.work() && some.work() < 550_000 && usual.work() < 5_500_000);
}

#[test]
fn steps_grow_in_proportion_to_the_transfers() {
    let steps_each = |count: u32| {
        let mut random = fastrand::Rng::with_seed(0);
        let routes = (0..count).map(|_| (random.u32(..256), random.u32(256..512), random.u32(1..64)));
        proven(&Scheduler::new(ipu(512)).with_effort(0), &independent(routes)).work() / u64::from(count)
    };
    let (small, large) = (steps_each(12_000), steps_each(60_000));
    assert!(large < small * 3 / 2, "{small} steps a transfer became {large}");
}

#[test]
fn a_strided_copy_runs_without_gaps_and_encodes_in_a_few_bytes() {
    let mut phase = Phase::new(0);
    for index in 0..1000 {
        phase.push(Transfer::new(0, &[64 * index], &[(9, FAR + 32 * index)], 4));
    }
    let schedule = scheduled(&ipu(16), &phase);
    assert_eq!(schedule.horizon(), schedule.lower_bound());
    let rows = schedule.rows().unwrap();
    assert_eq!(rows.iter().filter(|row| !row.is_empty()).count(), 2);
    assert!(rows.largest_bytes() < 24 && rows.total_bytes() < 40, "{rows:?}");
}

#[test]
fn a_hazard_of_any_pass_keeps_a_send_and_a_landing_apart() {
    let horizon = |later_pass: u64| {
        let passes = [0, later_pass];
        let phase = phase_of(&[
            Transfer::new(0, &passes, &[(1, FAR)], 1000),
            Transfer::new(1, &[0], &[(0, FAR)], 1000),
        ]);
        let schedule = scheduled(&ipu(2), &phase);
        (schedule.lower_bound() > 2000, schedule.horizon() > 2000)
    };
    assert_eq!(horizon(FAR + 0x8000), (false, false));
    assert_eq!(horizon(FAR + 0x7ffc), (true, true));
}

#[test]
fn a_chain_of_forwards_meets_its_bound_among_other_traffic() {
    let mut phase = independent((0..200).map(|index| (index % 20, (index + 1 + index / 20) % 20, 30)));
    for tile in 0..19 {
        phase.push(Transfer::new(tile, &[0x4000], &[(tile + 1, 0x4000)], 100));
    }
    let schedule = scheduled(&ipu(20), &phase);
    assert!(schedule.lower_bound() > 19 * 100);
    assert_eq!(schedule.horizon(), schedule.lower_bound());
}

#[test]
fn many_reads_of_many_writes_stay_cheap() {
    let mut phase = Phase::new(0);
    (0..4000).for_each(|index| phase.push(Transfer::new(1, &[0], &[(0, 4 * index)], 1)));
    (0..4000).for_each(|index| phase.push(Transfer::new(0, &[0], &[(2, 16_000 * index)], 4000)));
    (0..4000).for_each(|index| phase.push(Transfer::new(3, &[0], &[(0, 4 * index)], 1)));
    let schedule = proven(&Scheduler::new(ipu(4)).with_effort(0), &phase);
    assert!(schedule.work() < 200 * 12_000, "{} steps", schedule.work());
    assert!(schedule.horizon() < 4000 * 4000 + 2 * 4000 + 200);
}

#[test]
fn times_beyond_32_bits_are_exact() {
    let schedule =
        scheduled(&Fabric::ranks(4).unwrap(), &independent([1, 2, 3, 1].map(|rank| (rank, 0, u32::MAX))));
    assert_eq!(schedule.horizon(), 4 * i64::from(u32::MAX) + 1);
}

/// Tiles 0 and 4 each send to the pair 2 and 3, while tile 1 sends `partner_words` elsewhere.
fn pairable(width: Width, partner_words: u32) -> Phase {
    phase_of(&[
        Transfer::new(0, &[0], &[(2, FAR), (3, FAR)], 1000).with_width(width),
        Transfer::new(4, &[0], &[(3, FAR + 4000), (2, FAR + 4000)], 1000).with_width(width),
        Transfer::new(1, &[0], &[(6, FAR)], partner_words),
    ])
}

#[test]
fn widths_are_kept_unless_selection_is_on_and_shortens_the_phase() {
    use Width::{Paired64, Word32};
    let selecting = Scheduler::new(ipu(8)).with_width_selection(true);
    for width in [Word32, Paired64] {
        assert_eq!(scheduled(&ipu(8), &pairable(width, 4000)).widths(), [width, width, Word32]);
    }
    let paired = proven(&selecting, &pairable(Word32, 10));
    assert_eq!((paired.widths(), paired.port_bound()), (&[Paired64, Paired64, Word32][..], 1000));
    // Tile 1 is now the bottleneck, and must not lend its port.
    assert_eq!(proven(&selecting, &pairable(Word32, 4000)).widths(), [Word32; 3]);
    assert_eq!(proven(&selecting, &pairable(Paired64, 4000)).widths()[0], Word32);
}

#[test]
fn the_picture_has_a_bar_for_each_use_of_a_port() {
    let (fabric, phase) = (ipu(8), pairable(Width::Paired64, 500));
    let picture = draw_timeline(&fabric, &phase, &scheduled(&fabric, &phase)).unwrap();
    assert_eq!((picture.matches("class=\"send").count(), picture.matches("class=\"receive").count()), (5, 5));
    assert!(draw_timeline(&fabric, &Phase::new(0), &scheduled(&fabric, &phase)).is_err());
}
