//! Captures and schedules as people save them, and as they break them.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tegula_exchange::{
    Capture, ErrorKind, Fabric, MAX_FILE_BYTES, Phase, Result, Transfer, Width, read_schedules,
};

use crate::support::{ipu, parse, scheduled, to_json};

fn sample() -> Value {
    let transfers = json!([
        {"source": 0, "source_addresses": [0], "destinations": [[1, 64]], "words": 7, "width": "Word32"},
        {"source": 2, "source_addresses": [8, 16], "destinations": [[4, 32], [5, 32]],
         "words": 128, "width": "Paired64"},
    ]);
    let phases = json!([{"phase": 3, "transfers": []}, {"phase": 6, "transfers": transfers}]);
    json!({"schema_version": 4, "tile_count": 8, "phases": phases})
}

fn sample_phases() -> Vec<Phase> {
    let mut phase = Phase::new(6);
    phase.push(Transfer::new(0, &[0], &[(1, 64)], 7));
    phase.push(Transfer::new(2, &[8, 16], &[(4, 32), (5, 32)], 128).with_width(Width::Paired64));
    vec![Phase::new(3), phase]
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Capture> {
    Capture::read(Cursor::new(bytes))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn refuses(bytes: impl AsRef<[u8]>, beginning: &str) {
    let error = read(bytes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input, "{error}");
    assert!(error.to_string().starts_with(beginning), "`{error}` does not start with `{beginning}`");
}

#[test]
fn a_capture_loads_however_it_was_saved() {
    // `json!` sorts the keys, so `phases` comes before `tile_count`.
    let indented = format!("{:#}", sample());
    let windows = format!("\u{feff}{}\r\n", indented.replace('\n', "\r\n"));
    let mut version_3 = sample();
    version_3["schema_version"] = json!(3);
    version_3["comment"] = json!({"made by": ["anyone"]});
    version_3["phases"][1]["transfers"][0]["destinations"] = json!([{"address": 64, "tile": 1}]);
    let mut written = Vec::new();
    Capture::new(ipu(8), sample_phases()).unwrap().write(&mut written).unwrap();
    for bytes in [
        written,
        indented.replace("128", "128.0").replace("Word32", "word32").into_bytes(),
        version_3.to_string().into_bytes(),
        gzip(windows.as_bytes()),
        [gzip(&indented.as_bytes()[..99]), gzip(&indented.as_bytes()[99..])].concat(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        let capture = read(bytes).unwrap();
        assert_eq!(capture.phases(), sample_phases());
        assert_eq!((capture.fabric().tile_count(), capture.fabric().delay(0, 1)), (8, Some(-28)));
    }
}

#[test]
fn a_capture_keeps_its_preset_and_cannot_hold_another_fabric() {
    let mut text = Vec::new();
    Capture::new(Fabric::ranks(2000).unwrap(), vec![]).unwrap().write(&mut text).unwrap();
    assert_eq!(read(text).unwrap().fabric().delay(0, 1999), Some(0));
    assert!(Capture::new(ipu(2).with_multicast(false), vec![]).unwrap().write(Vec::new()).is_err());
}

#[test]
fn a_malformed_transfer_is_named_with_its_phase_and_field() {
    for (field, values) in [
        ("source", json!([8, -1, "2", null, 1.5, 1u64 << 32])),
        ("words", json!([0, 4149, "128", []])),
        ("source_addresses", json!([[], [2], [8, -8], 8, [u64::MAX - 7]])),
        (
            "destinations",
            json!([[], [[8, 0]], [[2, 0]], [[4, 0], [4, 8]], [[4, 2]], [[4]], [[4, 0, 0]], [4, 0], [{}]]),
        ),
        ("width", json!(["Word64", 32, null])),
    ] {
        for value in values.as_array().unwrap() {
            let mut file = sample();
            file["phases"][1]["transfers"][1][field] = value.clone();
            refuses(file.to_string(), &format!("phase 6, transfer 1, `{field}`: "));
        }
        let mut file = sample();
        file["phases"][1]["transfers"][1].as_object_mut().unwrap().remove(field);
        refuses(file.to_string(), &format!("phase 6, transfer 1: missing field `{field}`"));
    }
}

#[test]
fn a_malformed_file_says_what_is_wrong() {
    let text = sample().to_string();
    refuses("", "this is not valid JSON");
    refuses("7", "invalid type: integer `7`, expected a capture");
    refuses(format!("{text}{text}"), "this is not valid JSON: trailing characters");
    refuses(
        &text[..text.find("128").unwrap()],
        "phase 1 by position, transfer 1, `words`: this is not valid JSON",
    );
    refuses(&gzip(text.as_bytes())[..40], "the gzip data is damaged or cut short");
    refuses(text.replace(":8}", ":1473}"), "`tile_count`: ");
    refuses(text.replace("\"phase\":3", "\"phase\":6"), "phase 6, `phase`: two phases");
    refuses(
        text.replace("\"words\":7", "\"words\":7,\"words\":8"),
        "phase 6, transfer 0: duplicate field `words`",
    );
    let later = text.replace("\"schema_version\":4", "\"schema_version\":5");
    refuses(&later, "`schema_version`: ");
    refuses(later.replace("words", "bytes"), "`schema_version`: ");
    refuses("[".repeat(100_000), "");
}

#[test]
fn the_size_limit_counts_decompressed_bytes() {
    let spaces = gzip(&vec![b' '; MAX_FILE_BYTES as usize / 256]);
    let bomb = [spaces.repeat(256), gzip(sample().to_string().as_bytes())].concat();
    assert!(bomb.len() < 2 << 20);
    assert_eq!(read(bomb).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_schedule_survives_its_file_and_a_later_version_is_refused() {
    let schedule = scheduled(&ipu(8), &sample_phases()[1]);
    let file = to_json(&schedule);
    assert_eq!(file["phases"][0]["lower_bound"], schedule.lower_bound());
    let loaded = parse(&file);
    assert_eq!((loaded.phase(), loaded.horizon(), loaded.rows()), (6, schedule.horizon(), schedule.rows()));
    assert_eq!((loaded.starts(), loaded.widths()), (schedule.starts(), schedule.widths()));
    for (place, value, beginning) in [
        ("/schedule_version", json!(2), "`schedule_version`: only version 1"),
        ("/phases/0/tile_rows/version", json!(2), "phase 6, `tile_rows`: only version 1"),
        ("/phases/0/tile_rows/base64/0", json!("?"), "phase 6, `tile_rows`: the row of tile 0"),
        ("/phases/0/transfers/1/start", json!("soon"), "phase 6, transfer 1, `start`: "),
    ] {
        let mut file = file.clone();
        *file.pointer_mut(place).unwrap() = value;
        let message = read_schedules(Cursor::new(file.to_string())).unwrap_err().to_string();
        assert!(message.starts_with(beginning), "{message}");
    }
}
