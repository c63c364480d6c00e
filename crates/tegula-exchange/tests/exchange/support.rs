//! Phases and schedules in few words.

use std::io::Cursor;

use serde_json::{Value, json};
use tegula_exchange::{
    ErrorKind, Fabric, Phase, Rule, Schedule, Scheduler, Transfer, Width, read_schedules, validate,
    write_schedules,
};

/// In another memory element than address 0.
pub(crate) const FAR: u64 = 0x90000;

pub(crate) fn ipu(tiles: u32) -> Fabric {
    Fabric::ipu(tiles).unwrap()
}

pub(crate) fn phase_of(transfers: &[Transfer<'_>]) -> Phase {
    let mut phase = Phase::new(0);
    transfers.iter().for_each(|&transfer| phase.push(transfer));
    phase
}

/// Transfers from address 0 to fresh memory, each given as source, destination and words.
pub(crate) fn independent(routes: impl IntoIterator<Item = (u32, u32, u32)>) -> Phase {
    let (mut phase, mut address) = (Phase::new(0), FAR);
    for (source, destination, words) in routes {
        phase.push(Transfer::new(source, &[0], &[(destination, address)], words));
        address += 4 * u64::from(words);
    }
    phase
}

/// A schedule that the validator accepts, and that respects its own bounds.
#[track_caller]
pub(crate) fn proven(scheduler: &Scheduler, phase: &Phase) -> Schedule {
    let schedule = scheduler.schedule(phase).unwrap();
    validate(scheduler.fabric(), phase, &schedule).unwrap();
    assert!(schedule.port_bound() <= schedule.lower_bound() && schedule.lower_bound() <= schedule.horizon());
    schedule
}

#[track_caller]
pub(crate) fn scheduled(fabric: &Fabric, phase: &Phase) -> Schedule {
    proven(&Scheduler::new(fabric.clone()), phase)
}

pub(crate) fn parse(file: &Value) -> Schedule {
    read_schedules(Cursor::new(file.to_string())).unwrap().remove(0)
}

pub(crate) fn to_json(schedule: &Schedule) -> Value {
    let mut text = Vec::new();
    write_schedules(std::slice::from_ref(schedule), &mut text).unwrap();
    serde_json::from_slice(&text).unwrap()
}

/// A schedule as another program would give it, without rows.
pub(crate) fn foreign(starts: &[i64], widths: &[Width], horizon: i64) -> Schedule {
    let transfers = starts
        .iter()
        .zip(widths)
        .map(|(start, width)| json!({"start": start, "width": format!("{width:?}")}));
    parse(&json!({"phases": [{"phase": 0, "horizon": horizon, "transfers": Vec::from_iter(transfers)}]}))
}

#[track_caller]
pub(crate) fn broken_rule(fabric: &Fabric, phase: &Phase, schedule: &Schedule) -> Option<Rule> {
    match validate(fabric, phase, schedule).err()?.kind() {
        ErrorKind::Broken(rule) => Some(rule),
        kind => panic!("the input was refused as {kind:?}"),
    }
}
