//! The command, on a case that is quick to search.

use std::process::Command;

fn regret(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tegula-regret"));
    let output = command.args(["--device", "cpu"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_run_judges_its_cases_and_a_second_goes_on_from_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log.json");
    let arguments =
        ["held-out", "--case", "copy rows=1 cols=64", "--waves", "1", "--log", log.to_str().unwrap()];
    let table = regret(&arguments);
    assert!(table.contains("copy rows=1 cols=64: ") && table.ends_with("%  worst\n"), "{table}");
    assert_eq!(regret(&arguments), table);
    let listed = regret(&[&arguments[..], &["--only", "list"]].concat());
    assert!(
        listed.lines().count() > 1 && listed.lines().all(|line| line.split('\t').count() == 4),
        "{listed}"
    );
}

#[test]
fn every_case_can_be_made() {
    for set in ["calibration", "held-out"] {
        assert_eq!(regret(&[set, "--only", "list"]), "");
    }
}
