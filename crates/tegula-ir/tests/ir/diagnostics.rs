//! Where a report finds its source lines, and what it shows without them.

use std::path::Path;

use tegula_ir::{Diagnostic, DiagnosticKind, Location, register_source};

fn at(file: &str, line: u32, column: u32) -> Location {
    Location { file: file.into(), line, column }
}

fn mistake() -> Diagnostic {
    Diagnostic::new(DiagnosticKind::Kernel, "wrong").with_help("mend it")
}

#[test]
fn without_a_place_it_is_one_line() {
    assert_eq!(mistake().to_string(), "wrong; mend it");
    assert_eq!(mistake().at(&Location::default()).to_string(), "wrong; mend it");
}

#[test]
fn without_the_source_it_names_the_places() {
    let report =
        mistake().at(&at("gone.rs", 7, 3)).with_related(&at("gone.rs", 2, 1), "made here").to_string();
    let lines: Vec<_> = report.lines().map(str::trim).filter(|line| *line != "|").collect();
    assert_eq!(lines, ["wrong", "--> gone.rs:7:3", "= note: gone.rs:2:1: made here", "= help: mend it"]);
}

#[test]
fn distant_lines_are_shown_without_those_between() {
    register_source("distant.py", 98, "größe = open()\n1\n2\n3\n4\ngröße + other\n");
    let report = mistake().at(&at("distant.py", 103, 9)).with_related(&at("distant.py", 98, 1), "made here");
    let expected = "\
wrong
   --> distant.py:103:9
    |
 98 | größe = open()
    | ----- made here
...
103 | größe + other
    |         ^^^^^
    |
    = help: mend it";
    assert_eq!(report.to_string(), expected);
}

#[test]
fn any_column_will_do() {
    register_source("columns.rs", 1, "\té + b\n\n");
    for (line, column) in [(1, 0), (1, 5), (1, 6), (1, u32::MAX), (2, 1), (u32::MAX, 1)] {
        let report = mistake().at(&at("columns.rs", line, column)).to_string();
        assert!(report.contains(&format!("--> columns.rs:{line}:")), "{report}");
    }
}

#[test]
fn a_file_is_read_unless_it_differs_from_what_was_traced() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ir/diagnostics.rs");
    let file = path.to_str().unwrap();
    let quotes_this_file = || mistake().at(&at(file, 1, 1)).to_string().contains("Where a report finds");
    assert!(quotes_this_file());
    register_source(file, 3, "use std::path::Path;");
    assert!(quotes_this_file());
    register_source(file, 3, "fn of_another_project() {}");
    assert!(!quotes_this_file());
}
