//! The validator rejects each kind of broken schedule, and draws each line at the right cycle.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tegula_exchange::Width::{Paired64, Word32};
use tegula_exchange::{Fabric, Phase, Rule, Transfer, validate};

use crate::support::{FAR, broken_rule, foreign, independent, ipu, parse, phase_of, scheduled, to_json};

/// An IPU whose delays are all 0: a transfer of `k` at `t` lands over `[t + 11, t + k + 11)`, then a guard of
/// 5.
fn simple() -> Fabric {
    ipu(7).with_delays(|_, _| 0).with_landing(|_| 10, 5)
}

/// The rule that these starts break, if any, whatever the horizon.
#[track_caller]
fn verdict(fabric: &Fabric, transfers: &[Transfer<'_>], starts: &[i64]) -> Option<Rule> {
    let widths = Vec::from_iter(transfers.iter().map(Transfer::width));
    broken_rule(fabric, &phase_of(transfers), &foreign(starts, &widths, -1))
        .filter(|&rule| rule != Rule::Horizon)
}

/// With the first transfer at 1,000, the second breaks `rule` from `first` to `last`, and not next to those.
#[track_caller]
fn forbids(transfers: &[Transfer<'_>; 2], first: i64, last: i64, rule: Rule) {
    for (start, expected) in [(first - 1, None), (first, Some(rule)), (last, Some(rule)), (last + 1, None)] {
        if start >= 0 {
            assert_eq!(verdict(&simple(), transfers, &[1000, start]), expected, "at {start}");
        }
    }
}

#[test]
fn ports_serve_one_transfer_at_a_time() {
    let first = Transfer::new(0, &[0], &[(2, FAR), (3, FAR)], 200);
    forbids(&[first, Transfer::new(0, &[0], &[(4, FAR)], 10)], 991, 1199, Rule::SendPort);
    forbids(&[first, Transfer::new(4, &[0], &[(3, 0)], 10)], 991, 1199, Rule::ReceivePort);
    let partner = Transfer::new(1, &[0], &[(4, FAR)], 10);
    forbids(&[first.with_width(Paired64), partner], 991, 1099, Rule::SendPort);
    assert_eq!(verdict(&simple(), &[first, partner], &[0, 0]), None);
}

#[test]
fn delays_move_the_receive_and_the_earliest_start() {
    let fabric = simple().with_delays(|from, to| if (from, to) == (0, 2) { -30 } else { -20 });
    let transfers = [Transfer::new(0, &[0], &[(2, 0)], 10), Transfer::new(1, &[0], &[(2, FAR)], 10)];
    assert_eq!(verdict(&fabric, &transfers, &[30, 30]), None);
    assert_eq!(verdict(&fabric, &transfers, &[31, 30]), Some(Rule::ReceivePort));
    assert_eq!(verdict(&fabric, &transfers, &[29, 30]), Some(Rule::Start));
    for start in [-1, i64::MIN, i64::MAX] {
        assert_eq!(verdict(&simple(), &transfers, &[100, start]), Some(Rule::Start));
    }
    // A pair uses the larger of its two delays.
    let paired = [Transfer::new(0, &[0], &[(2, 0), (3, 0)], 128).with_width(Paired64)];
    assert_eq!(
        (verdict(&fabric, &paired, &[20]), verdict(&fabric, &paired, &[19])),
        (None, Some(Rule::Start))
    );
}

#[test]
fn a_send_may_not_overlap_a_landing_or_its_guard_in_one_element() {
    let landing = Transfer::new(0, &[0], &[(1, 0x80000)], 100);
    forbids(&[landing, Transfer::new(1, &[0x87ffc], &[(2, 0)], 10)], 1002, 1115, Rule::Hazard);
    forbids(&[landing, Transfer::new(1, &[0, 0x84000], &[(2, 0)], 10)], 1002, 1115, Rule::Hazard);
    for elsewhere in [0x88000, 0x80000 - 40] {
        assert_eq!(
            verdict(&simple(), &[landing, Transfer::new(1, &[elsewhere], &[(2, 0)], 10)], &[0, 50]),
            None
        );
    }
    let low = Transfer::new(0, &[0], &[(1, 0x4000)], 100);
    forbids(&[low, Transfer::new(1, &[0x7ffc], &[(2, 0)], 10)], 1002, 1115, Rule::Hazard);
    assert_eq!(verdict(&simple(), &[low, Transfer::new(1, &[0x8000], &[(2, 0)], 10)], &[0, 50]), None);
}

#[test]
fn transfers_that_share_bytes_keep_their_order() {
    let first = Transfer::new(0, &[0], &[(1, 0), (2, 0)], 100);
    let read_after_write = Transfer::new(1, &[396], &[(3, 0)], 1);
    let in_a_later_pass = Transfer::new(1, &[FAR, 396], &[(3, 0)], 1);
    let write_after_read = Transfer::new(3, &[0], &[(0, 396)], 1);
    for second in [read_after_write, in_a_later_pass, write_after_read] {
        forbids(&[first, second], 0, 1115, Rule::Dependency);
    }
    forbids(&[first, Transfer::new(3, &[0], &[(2, 396)], 1)], 0, 1115, Rule::Dependency);
    for apart in [Transfer::new(1, &[400], &[(3, 0)], 1), Transfer::new(0, &[0], &[(3, 0)], 1)] {
        assert_eq!(verdict(&simple(), &[first, apart], &[1000, 0]), None);
    }
}

#[test]
fn only_eligible_transfers_may_be_paired() {
    let pair = [(2, 0), (3, 0)];
    let rule =
        |transfer| broken_rule(&simple(), &phase_of(&[transfer]), &foreign(&[0], &[Paired64], 64 + 16));
    assert_eq!(rule(Transfer::new(0, &[0], &pair, 128)), None);
    for transfer in [
        Transfer::new(0, &[0], &pair, 126),
        Transfer::new(0, &[0], &pair, 129),
        Transfer::new(0, &[0, 4], &pair, 128),
        Transfer::new(0, &[0], &[(2, 4), (3, 4)], 128),
        Transfer::new(0, &[0], &[(2, 0), (3, 8)], 128),
        Transfer::new(0, &[0], &[(3, 0), (4, 0)], 128),
        Transfer::new(0, &[0], &[(1, 0), (2, 0), (3, 0)], 128),
        Transfer::new(6, &[0], &pair, 128),
    ] {
        assert_eq!(rule(transfer), Some(Rule::Width), "{transfer:?}");
        let as_captured = phase_of(&[transfer.with_width(Paired64)]);
        let error = validate(&simple(), &as_captured, &foreign(&[0], &[Word32], 0)).unwrap_err();
        assert!(error.to_string().contains("`width`"), "{error}");
    }
}

#[test]
fn the_horizon_and_the_number_of_starts_must_be_right() {
    let phase = independent([(0, 1, 100)]);
    let proof = validate(&simple(), &phase, &foreign(&[4], &[Word32], 120)).unwrap();
    assert_eq!(proof.bytes_moved(), Some(400));
    for horizon in [119, 121] {
        assert_eq!(broken_rule(&simple(), &phase, &foreign(&[4], &[Word32], horizon)), Some(Rule::Horizon));
    }
    for starts in [&[][..], &[4, 200]] {
        assert_eq!(broken_rule(&simple(), &phase, &foreign(starts, &[Word32; 2], 120)), Some(Rule::Coverage));
    }
}

/// The example of `docs/exchange-formats.md`.
fn three_strided() -> Phase {
    let mut phase = Phase::new(0);
    (0..3).for_each(|index| phase.push(Transfer::new(1, &[64 * index], &[(0, 16 + 16 * index)], 4)));
    phase
}

#[test]
fn rows_are_the_documented_bytes() {
    let schedule = scheduled(&Fabric::ranks(2).unwrap(), &three_strided());
    let rows = Vec::from_iter(schedule.rows().unwrap().iter());
    assert_eq!(rows, [&[0x40, 0x0f, 0x01, 0x08, 0x01, 0x08, 0x81][..], &[0x02, 0x08, 0x08, 0x20, 0x80]]);
}

#[test]
fn any_damage_to_a_row_is_found() {
    let mut phase = three_strided();
    phase.push(Transfer::new(0, &[FAR, FAR + 1024], &[(2, 0), (3, 0)], 128).with_width(Paired64));
    let (fabric, mut tried) = (ipu(4), 0);
    let schedule = scheduled(&fabric, &phase);
    for (tile, row) in schedule.rows().unwrap().iter().enumerate() {
        let flipped = (0..8 * row.len()).map(|bit| {
            let mut row = row.to_vec();
            row[bit / 8] ^= 1 << (bit % 8);
            row
        });
        let cut = (0..row.len()).map(|length| row[..length].to_vec());
        for damaged in flipped.chain(cut).chain([[row, &[0x80]].concat(), vec![0xff; 100], vec![0x1f; 100]]) {
            let mut file = to_json(&schedule);
            file["phases"][0]["tile_rows"]["base64"][tile] = json!(BASE64_STANDARD.encode(&damaged));
            assert_eq!(broken_rule(&fabric, &phase, &parse(&file)), Some(Rule::Rows), "{damaged:02x?}");
            tried += 1;
        }
    }
    assert!(tried > 200);
}

#[test]
fn rows_must_belong_to_these_starts_and_addresses() {
    let (fabric, phase) = (simple(), independent([(0, 1, 10), (2, 3, 100)]));
    let schedule = scheduled(&fabric, &phase);
    assert_eq!(broken_rule(&fabric, &phase.relocated(4).unwrap(), &schedule), Some(Rule::Rows));
    let mut file = to_json(&schedule);
    file["phases"][0]["transfers"][0]["start"] = json!(schedule.starts()[0] + 1);
    assert_eq!(broken_rule(&fabric, &phase, &parse(&file)), Some(Rule::Rows));
    let mut file = to_json(&schedule);
    file["phases"][0]["tile_rows"]["base64"].as_array_mut().unwrap().pop();
    assert_eq!(broken_rule(&fabric, &phase, &parse(&file)), Some(Rule::Rows));
}

#[test]
fn a_phase_too_large_to_run_says_so() {
    let (fabric, phase) = (Fabric::ranks(2).unwrap(), independent([(0, 1, 1 << 30)]));
    assert_eq!(validate(&fabric, &phase, &scheduled(&fabric, &phase)).unwrap().bytes_moved(), None);
}
