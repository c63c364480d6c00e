//! `devices`, `list` and `explain`.

use tegula_kernels::catalogue;

use crate::support::Folder;

#[test]
fn devices_are_listed() {
    let listing = Folder::new().succeeds("devices");
    let names = Vec::from_iter(listing.lines().filter_map(|line| line.split(' ').next()));
    assert!(names.contains(&"cpu") && names.contains(&"reference"), "{listing}");
}

#[test]
fn every_kernel_is_listed_with_its_signature() {
    let folder = Folder::new();
    let listing = folder.succeeds("list");
    for entry in catalogue::entries() {
        assert!(listing.contains(&format!("  {}(", entry.name())) && listing.contains(entry.summary()));
    }
    let listing = folder.succeeds("list cast argmax");
    assert!(listing.contains("cast(x: T[rows, cols], y: out U[rows, cols])"), "{listing}");
    assert!(listing.contains("argmax(x: T[rows, cols], y: out i64[rows])"), "{listing}");
    assert!(!listing.contains("matmul"));
}

#[test]
fn every_kernel_has_a_typical_call_to_explain() {
    let folder = Folder::new();
    for entry in catalogue::entries() {
        let text = folder.succeeds(&format!("explain {} --device reference", entry.name()));
        assert!(text.starts_with(entry.name()) && text.contains("== Plan ==") && text.contains("== IR =="));
    }
}

#[test]
fn explain_takes_files_shapes_and_extents_and_writes_nothing() {
    let folder = Folder::new();
    let before = folder.snapshot();
    for (arguments, call) in [
        ("a=matrix.npy b=3x5 c=out.npy", "a: f32 2x3, b: f32 3x5, c: f32 2x5"),
        ("a=f16:8x16", "a: f16 8x16, b: f16 16x1024, c: f16 8x1024"),
        ("m=1 k=2 n=3 --dtype bf16 --transposed b", "a: bf16 1x2, b: bf16 2x3, c: bf16 1x3"),
    ] {
        let text = folder.succeeds(&format!("explain matmul {arguments}"));
        assert!(text.starts_with(&format!("matmul({call})")), "{text}");
    }
    assert!(before == folder.snapshot());
    folder.fails("explain matmul a=2x3 b=4x5", &["`k`"]);
    folder.fails("explain matmul a=2x3 m=7", &["`m` is given as 7"]);
}

#[test]
fn explain_prints_one_section() {
    let folder = Folder::new();
    let ir = folder.succeeds("explain matmul --section ir");
    assert!(ir.contains("mma") && !ir.contains("== "), "{ir}");
    assert!(folder.succeeds("explain matmul").contains(&ir));
    folder.fails("explain matmul --section assembly --device reference", &["no assembly"]);
}

#[test]
fn explain_times_a_call_and_writes_a_page() {
    let folder = Folder::new();
    let text = folder.succeeds("explain paged_attention batch=1 heads=2 pages=3 slots=2 --html page.html");
    assert!(text.contains("% of the ceiling") && text.contains("16.4 kFLOP in f32 products"), "{text}");
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    assert!(page.contains("<svg") && page.contains("pub fn paged_attention&lt;T"), "{page}");
    assert!(folder.succeeds("explain exp x=matrix.npy --html -").starts_with("<!DOCTYPE html>"));
    folder.fails("explain exp x=matrix.npy --html matrix.npy", &["also an input"]);
    folder.fails("bench exp --html missing/page.html", &["does not exist"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    for line in ["devices", "list", "explain add", "bench", "--help", "run exp x=matrix.npy y=y.npy"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status =
            folder.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert!(status.success(), "`{line}` ended with {status}");
    }
}
