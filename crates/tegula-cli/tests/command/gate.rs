//! `tegula gate`

use crate::support::Folder;

const STAGES: &str = "--stage add a=x b=x y=twice --stage exp x=twice y=out";

#[test]
fn earlier_measurements_are_held_against_the_current_best() {
    let folder = Folder::new();
    let line = "gate --threshold 0.50ms --saving 0.520384ms";
    assert!(folder.succeeds(line).contains("worth trying"));
    let text = folder.succeeds(&format!("{line} --already 0.397270ms"));
    assert!(text.contains("reject") && text.contains("at most 0.123114 ms"), "{text}");
    folder.fails(&format!("{line} --already 397.27us --strict"), &["the verdict is `reject`"]);

    let text = folder
        .succeeds("gate --threshold 1ms --repeats 10 --saving a=2ms --saving b=0.12ms+-30us --already a=1ms");
    assert!(text.contains("inconclusive: the limiting scenario is `b`"), "{text}");
    folder.fails(&format!("{line} --already other=1ms"), &["no scenario `other`"]);
    folder.fails("gate --threshold 1ms", &["there is no scenario"]);
    for time in ["0.5", "-1ms", "nans", "1e99s"] {
        let output = folder.command(&format!("gate --saving 1ms --threshold={time}")).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("such as 0.5ms"), "{time}");
    }
}

#[test]
fn stages_of_the_library_make_scenarios() {
    let folder = Folder::new();
    let line = format!(
        "gate --threshold 10s --rounds 6 {STAGES} --scenario file x=matrix.npy --scenario random x=f16:9x9"
    );
    let text = folder.succeeds(&format!("{line} --fuse exp:add"));
    assert!(text.contains("\nfile ") && text.contains("\nrandom ") && text.contains("reject"), "{text}");
    let text =
        folder.succeeds(&format!("{line} --built saxpy x=x z=x y=sum alpha=1 --built exp x=sum y=out"));
    assert!(!text.contains("differs"), "{text}");

    folder.fails(&format!("{line} --built exp x=x y=out"), &["differs in 5 of its elements: at [0, 1]"]);
    folder.fails(&format!("{line} --built exp x=x y=other"), &["does not write `out`"]);
    folder.fails(&format!("{line} --remove ad"), &["no scenario has a stage `ad`", "`add`, `exp`"]);
    folder.fails(&format!("{line} --fuse exp"), &["into what"]);
    folder.fails(&format!("gate --threshold 1ms {STAGES} --remove exp"), &["`x`", "it is not given"]);
}

#[test]
fn the_worked_example_has_seven_route_patterns() {
    let folder = Folder::new();
    let line = "gate moe hidden=64 inner=32 --device cpu --rounds 6 --threshold 1000s";
    let text = folder.succeeds(line);
    assert!(
        text.contains("for 43 repeats") && text.contains("all remote") && text.contains("reject"),
        "{text}"
    );
    assert_eq!(text.lines().count(), 2 + 1 + 7 + 2, "{text}");
    let text = folder.succeeds(&format!("{line} --built"));
    assert!(text.contains("at least") && !text.contains("differs"), "{text}");
    folder.fails("gate moe hidden=33", &["multiple of 32"]);
}
