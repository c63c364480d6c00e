//! `tegula exchange`

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::Folder;

/// In phase 2, tiles 0 and 1 swap words between neighbouring memory elements. Phase 5 could be paired.
fn with_capture() -> Folder {
    let transfer = |source, destinations| {
        json!({"source": source, "source_addresses": [0], "destinations": destinations,
               "words": 1000, "width": "Word32"})
    };
    let capture = json!({"schema_version": 4, "tile_count": 4, "phases": [
        {"phase": 2, "transfers": [transfer(0, json!([[1, 0x4000]])), transfer(1, json!([[0, 0x4000]]))]},
        {"phase": 5, "transfers": [transfer(0, json!([[2, 0], [3, 0]]))]},
    ]});
    let folder = Folder::new();
    folder.write("in.json", capture.to_string());
    folder
}

fn json_of(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice(&folder.read(name)).unwrap()
}

#[test]
fn layouts_become_a_capture_a_schedule_and_a_picture() {
    let folder = Folder::new();
    folder.succeeds("exchange capture --shape 10x7 --from 4:S0 --to 2x2:R,Shard(1)@3-5,0 --out in.json.gz");
    assert_eq!(folder.read("in.json.gz")[..2], [0x1f, 0x8b]);
    assert!(
        folder.succeeds("exchange schedule in.json.gz --out out.json --validate").contains("lower bound")
    );
    // Ranks 4 and 5 lack 30 and 40 elements, rank 3 lacks 36, and rank 0 lacks 21.
    assert!(folder.succeeds("exchange validate in.json.gz out.json").contains("rows decoded, 508 B moved"));
    folder.succeeds("exchange timeline in.json.gz out.json --out out.svg");
    assert!(folder.read("out.svg").starts_with(b"<svg"));
}

#[test]
fn a_capture_and_its_schedule_can_go_through_pipes() {
    let folder = Folder::new();
    let capture = folder.succeeds("exchange capture --shape 8x8 --from 2:S0 --to 2:R --fabric ranks");
    let mut command = folder.command("exchange schedule - --out -");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(capture.as_bytes()).unwrap();
    let schedule: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(schedule["phases"][0]["horizon"], 33);
}

#[test]
fn one_phase_can_be_chosen_and_paired() {
    let folder = with_capture();
    folder.succeeds("exchange schedule in.json --phase 5 --select-widths --out out.json");
    let phases = json_of(&folder, "out.json")["phases"].take();
    assert_eq!(phases.as_array().unwrap().len(), 1);
    assert_eq!((&phases[0]["phase"], &phases[0]["transfers"][0]["width"]), (&json!(5), &json!("Paired64")));
    folder.succeeds("exchange validate in.json out.json --phase 5");
    folder.fails("exchange validate in.json out.json", &["out.json", "phase 2 has no schedule"]);
    folder.fails("exchange schedule in.json --phase 0 --out out.json", &["no phase 0", "from 2 to 5"]);
    folder.fails("exchange timeline in.json --out out.svg", &["2 phases", "--phase"]);
}

#[test]
fn replay_says_whether_the_recipe_was_reused() {
    let folder = with_capture();
    for (bytes, verdict) in [("16384", "reused"), ("0x80000", "a hazard arose; scheduled again")] {
        let options = format!("--phase 2 --relocate-by {bytes}");
        let table =
            folder.succeeds(&format!("exchange schedule in.json --replay-cache --out out.json {options}"));
        assert!(table.contains(verdict), "{table}");
        folder.succeeds(&format!("exchange validate in.json out.json {options}"));
    }
    folder.fails("exchange validate in.json out.json --phase 2", &["the row of tile 0", "--relocate-by"]);
    folder.fails("exchange schedule in.json --relocate-by -8", &["phase 2, transfer 0, `source_addresses`"]);
}

#[test]
fn a_broken_schedule_fails_validation() {
    let folder = with_capture();
    folder.succeeds("exchange schedule in.json --out out.json");
    let mut schedule = json_of(&folder, "out.json");
    schedule["phases"][1]["transfers"][0]["start"] = json!(0);
    folder.write("out.json", schedule.to_string());
    folder
        .fails("exchange validate in.json out.json", &["out.json: phase 5, transfer 0: tile 2 would select"]);
}

#[test]
fn a_mistake_is_named_and_changes_no_file() {
    let folder = with_capture();
    let mut capture = json_of(&folder, "in.json");
    capture["phases"][1]["transfers"][0]["words"] = json!(5000);
    folder.write("bad.json", capture.to_string());
    folder.write("out.json", "precious");
    for (line, phrase) in [
        (
            "schedule bad.json --out out.json",
            "bad.json: phase 5, transfer 0, `words`: 5000 is not from 1 to 4148",
        ),
        ("schedule in.json --out ./in.json", "also an input"),
        ("schedule in.json --out nowhere/out.json", "does not exist"),
        ("schedule matrix.npy", "not valid JSON"),
        ("schedule .", "folder"),
        ("timeline in.json --phase 2 --out out.json", ".svg"),
        ("capture --shape 8 --from 2:S0 --to 2:X --out out.json", "--to 2:X: `X` is not a placement"),
        ("capture --shape 8 --from 2:S1 --to 2:R", "no dimension 1"),
        ("capture --shape 8 --from 2:S0@0-4000000000 --to 2:R", "not a list of ranks"),
        ("capture --shape 8 --from 2000:S0 --to 2:R", "1 to 1472 tiles"),
    ] {
        folder.fails(&format!("exchange {line}"), &[phrase]);
    }
}
