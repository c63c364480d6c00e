//! `tegula tune`, `--tuning` and `--pin`

use crate::support::Folder;

const RECORD: &str = "tegula-tuning.json";

fn entries(folder: &Folder) -> Vec<serde_json::Value> {
    serde_json::from_slice::<serde_json::Value>(&folder.read(RECORD)).unwrap()["entries"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn each_shape_gets_an_entry_that_later_commands_follow() {
    let folder = Folder::new();
    for cols in [40, 50, 40] {
        let report = folder.succeeds(&format!("--device cpu tune add rows=3 cols={cols} --budget 0"));
        assert!(report.starts_with("`add` on") && report.contains("measured 1 plan"), "{report}");
    }
    let shapes = Vec::from_iter(entries(&folder).iter().map(|entry| entry["tensors"]["y"].clone()));
    assert_eq!(shapes, ["f32 3x40", "f32 3x50"]);

    let text = String::from_utf8(folder.read(RECORD)).unwrap();
    folder.write(RECORD, text.replace(r#""plan": {}"#, r#""plan": {"threads": 1}"#));
    let plan = folder.succeeds(&format!("--device cpu explain add rows=3 cols=40 -s plan --tuning {RECORD}"));
    assert!(plan.contains(RECORD) && plan.contains("threads=1"), "{plan}");
}

#[test]
fn mistakes_change_no_file() {
    let folder = Folder::new();
    folder.write("notes.json", "[1]");
    let fails = |line: &str, phrase| folder.fails(&format!("--device cpu {line}"), &[phrase]);
    fails("tune add rows=3 cols=4 --record notes.json", "notes.json is not a tuning record");
    fails("tune add rows=3 cols=4 --record -", "a record is a file");
    fails("tune matmul m=64 k=64 n=64 --pin tile.k=9x9", "cannot have `tile.k=9x9`");
    fails("explain add --pin threads", "`threads` is not a pin");
    fails("explain add --tuning missing.json", "cannot read the tuning record missing.json");
    folder.fails("--device reference tune add", &["no plans to tune"]);
}
