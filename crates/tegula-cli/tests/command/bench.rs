//! `tegula bench`

use tegula_kernels::catalogue;

use crate::support::Folder;

/// The rows of the table, with single spaces.
fn rows(table: &str) -> Vec<String> {
    let rows = table.lines().skip(3).take_while(|line| !line.is_empty());
    rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")).collect()
}

#[track_caller]
fn check(arguments: &str, expected: &[&str]) {
    let rows = rows(&Folder::new().succeeds(&format!("bench --seconds 0 {arguments}")));
    assert_eq!(rows.len(), expected.len(), "{rows:#?}");
    for (row, start) in rows.iter().zip(expected) {
        assert!(row.starts_with(start) && row.contains("/s"), "{rows:#?}");
    }
}

#[test]
fn the_whole_library_is_checked_and_timed() {
    let rows = rows(&Folder::new().succeeds("bench --size small --seconds 0"));
    for entry in catalogue::entries() {
        assert!(rows.iter().any(|row| row.starts_with(&format!("{} ", entry.name())) && row.ends_with('%')));
    }
}

#[test]
fn extents_types_and_layouts_can_be_chosen() {
    check(
        "matmul m=1,5 k=n=9 --dtype f32,bf16 --transposed b",
        &[
            "matmul f32 b.T m=1 k=9 n=9",
            "matmul f32 b.T m=5 k=9 n=9",
            "matmul bf16 b.T m=1 k=9 n=9",
            "matmul bf16 b.T m=5 k=9 n=9",
        ],
    );
    check(
        "cast 3x5 0x4 --dtype i16:f16 -t x,y",
        &["cast i16:f16 x.T y.T rows=3 cols=5", "cast i16:f16 x.T y.T rows=0"],
    );
    check("k=3 --size small --dtype f64", &["matmul f64 m=37 k=3", "batch_matmul f64", "linear_gelu f64"]);
}

#[test]
fn a_kernel_is_left_out_only_for_the_types_that_it_does_not_take() {
    let rows = rows(&Folder::new().succeeds("bench 2x3 --dtype i8,f16 --seconds 0"));
    let has = |start| rows.iter().any(|row| row.starts_with(start));
    assert!(has("copy i8") && has("copy f16") && has("exp f16") && !has("exp i8"), "{rows:#?}");
}

#[test]
fn calls_too_large_to_check_whole_are_sampled() {
    check("rope transpose 220x240", &["rope f32", "transpose f32"]);
    check("batch_matmul 3x40x50x45 --dtype f16", &["batch_matmul f16"]);
    check(
        "attention 2x4x50x8x2x40x12 --dtype bf16",
        &["attention bf16 q=2x4x50x8 v=2x2x40x12", "attention causal bf16"],
    );
}

#[test]
fn named_kernels_get_their_fallbacks_and_a_page() {
    let folder = Folder::new();
    let text = folder.succeeds("bench sort copy 2x900 --device cpu --seconds 0 --html page.html");
    assert!(text.contains("7.20 kB read, 7.20 kB written") && text.contains("radix sort"), "{text}");
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    assert_eq!(page.matches("<circle").count(), 2, "{page}");
}

#[test]
fn a_failure_stays_in_the_table() {
    let output =
        Folder::new().command("bench exp rows=100000000000000,2 cols=2 --seconds 0").output().unwrap();
    let rows = rows(&String::from_utf8_lossy(&output.stdout));
    assert!(rows[0].ends_with("FAILED") && rows[1].contains("GB/s"), "{rows:#?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("not enough memory"));
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn mistakes_are_found_before_any_work() {
    let folder = Folder::new();
    folder.fails("bench add sofmax", &["did you mean `softmax`"]);
    folder.fails("bench matmul rows=4", &["takes no `rows`", "`m`, `k`, `n`"]);
    folder.fails("bench matmul m=many", &["`m` must be a length"]);
    folder.fails("bench matmul 4x4", &["m x k x n"]);
    folder.fails("bench matmul --transposed w", &["no tensor `w`"]);
    folder.fails("bench add --dtype i8", &["i8"]);
    folder.fails("bench --dtype f31", &["no element type `f31`"]);
    folder.fails("bench breadth=3", &["no kernel takes"]);
}
