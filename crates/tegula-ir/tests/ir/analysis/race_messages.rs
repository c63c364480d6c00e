//! The words and places of each complaint about a race.

use tegula_ir::Diagnostic;

use super::sketch::{Launch, Sketch, build, each, free, tile};

const OWN_ELEMENTS: &str = "give each its own elements, with an index that adds up positions times literals, \
     extents or scalars; or walk `n` with `serial` and `each()`, where a later write replaces an earlier one; \
     or use `scatter`, which needs no proof";

/// The diagnostic, a line for each part.
fn parts(error: &Diagnostic) -> Vec<String> {
    let first = format!("{}: {}", error.location.as_ref().unwrap().line, error.message);
    let related = error.related.iter().map(|(location, label)| format!("{}: {label}", location.line));
    [first].into_iter().chain(related).chain(error.help.clone()).collect()
}

fn complaint(body: impl FnOnce(&Sketch)) -> Vec<String> {
    parts(&build(body).unwrap_err())
}

#[test]
fn one_store_from_many_programs() {
    assert_eq!(
        complaint(|k| k.on_line(1).parallel([each(k.m), each(k.n)], |[i, _]| k.on_line(2).store(&[k.at(i)]))),
        [
            "2: different indices of `n` may write the same element of `y`",
            "1: `n` runs in parallel here",
            OWN_ELEMENTS
        ]
    );
}

#[test]
fn two_stores() {
    let body = |k: &Sketch| {
        k.on_line(1).parallel([tile(k.n, 8)], |[j]| {
            k.on_line(2).store(&[k.at(j)]);
            k.on_line(3).store(&[k.at(j) + 1]);
        });
    };
    assert_eq!(
        complaint(body),
        [
            "3: different blocks of `n` may write the same element of `y`",
            "2: also written here",
            "1: `n` runs in parallel here",
            OWN_ELEMENTS
        ]
    );
}

#[test]
fn a_store_and_a_load() {
    let body = |k: &Sketch| {
        k.on_line(1).parallel([free(k.n)], |[j]| {
            k.on_line(2).load(k.y, &[k.at(j) - 1]);
            k.on_line(3).store(&[k.at(j)]);
        });
    };
    assert_eq!(
        complaint(body),
        [
            "3: different indices of `n` may write and read the same element of `y`",
            "2: read here",
            "1: `n` runs in parallel here",
            "write to another tensor, such as `scratch`, or read in a `parallel` of its own"
        ]
    );
}

#[test]
fn positions_of_one_store() {
    assert_eq!(
        complaint(|k| k.on_line(1).store(&[k.at(k.n) / 2])),
        ["1: different positions of `n` may write the same element of `y`", OWN_ELEMENTS]
    );
}

#[test]
fn a_launch_that_would_race() {
    let kernel = build(|k| {
        k.parallel([free(k.n)], |[j]| {
            k.on_line(2).load(k.y, &[k.at(j) + k.scalars()[0]]);
            k.on_line(3).store(&[k.at(j)]);
        });
    });
    let parts = parts(&Launch { extents: [0, 4], scalars: [2, 0] }.check(&kernel.unwrap()).unwrap_err());
    let rule =
        "different indices of `n` must touch different elements of `y` in this store and the load on line 2";
    assert!(parts[0].starts_with("3: ") && parts[0].contains(rule), "{parts:?}");
    assert!(parts[0].contains("`n` = 4") && parts[0].contains("`s` = 2"), "{parts:?}");
    assert!(parts[1].starts_with("each stride in the index must be larger"), "{parts:?}");
}
