//! Runs a range of seeds, and reports those that fail.
//!
//! `TEGULA_FUZZ_SEEDS=1000..5000` runs other seeds than the usual ones.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use tegula_compiler::Choices;
use tegula_fuzz::{Case, Options};

/// Fails with a line for each seed whose case `run` fails on, and the whole report of the simplest, shrunk.
pub(crate) fn check(
    subject: &str,
    usual_seeds: Range<u64>,
    case: impl Fn(u64) -> Case,
    run: impl Fn(u64, &Case) -> Result<(), String>,
) {
    let seeds = std::env::var("TEGULA_FUZZ_SEEDS").map_or(usual_seeds, |seeds| {
        let (start, end) = seeds.split_once("..").expect("seeds such as 0..100");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let failure = |seed, case: &Case| {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(seed, case))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            Err(format!("a panic: {}\n{case}", message.or(panic.downcast_ref().copied()).unwrap_or_default()))
        });
        outcome.err()
    };
    let (mut failures, mut refused) = (Vec::new(), Vec::new());
    for seed in seeds {
        match catch_unwind(AssertUnwindSafe(|| case(seed))) {
            Ok(case) => failures.extend(failure(seed, &case).map(|report| (seed, report))),
            Err(_) => refused.push(seed),
        }
    }
    if let Some((seed, simplest)) = failures.iter().min_by_key(|(_, report)| report.len()) {
        let headline =
            |(seed, report): &(u64, String)| format!("seed {seed}: {}\n", report.lines().next().unwrap());
        let headlines: String = failures.iter().map(headline).collect();
        let shrunk = case(*seed).shrunk(|smaller| failure(*seed, smaller).is_some());
        panic!(
            "{subject} fails on {} seeds:\n{headlines}\nThe simplest is seed {seed}, which shrinks to:\n{}",
            failures.len(),
            failure(*seed, &shrunk).as_ref().unwrap_or(simplest)
        );
    }
    assert!(refused.is_empty(), "the kernels of these seeds were refused: {refused:?}");
}

/// One seed in three favours the products that a GPU's matrix units take.
pub(crate) fn options_of(seed: u64) -> Options {
    if seed.is_multiple_of(3) { Options::products() } else { Options::varied(seed) }
}

/// The default plan for one seed in five, and otherwise a random one.
pub(crate) fn choices(seed: u64) -> Choices {
    if seed.is_multiple_of(5) { Choices::best() } else { Choices::random(seed) }
}

/// Keeps the code of a failure, and says where.
pub(crate) fn save(name: &str, code: &str) -> String {
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    // The test may have been built on another machine.
    let directory = if directory.is_dir() { directory } else { std::env::temp_dir() };
    let path = directory.join(format!("fuzz-{name}"));
    std::fs::write(&path, code)
        .map_or_else(|error| format!("no file: {error}"), |()| path.display().to_string())
}
