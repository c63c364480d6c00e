//! The range analysis and the race proof against brute force, on random kernels and small shapes.

use std::collections::HashMap;

use fastrand::Rng;
use tegula_ir::index::{Forms, Ranges};
use tegula_ir::{DType, DiagnosticKind, Kernel, OpId, OpKind, Value};

use super::enumerate::{Step, Walker};
use super::random::{self, Purpose};
use super::sketch::Launch;

const RACE_SEEDS: u64 = 6000;
const RANGE_SEEDS: u64 = 400;

/// Launches that pass the kernel's checks, each with a size for the free blocks.
fn launches(kernel: &Kernel, seed: u64, tries: usize) -> Vec<(Launch, i64)> {
    let mut rng = Rng::with_seed(seed);
    let candidates = (0..tries).map(|_| (random::launch(&mut rng), rng.i64(1..4)));
    candidates.filter(|(launch, _)| launch.check(kernel).is_ok()).collect()
}

struct Touch {
    op: OpId,
    steps: Vec<Step>,
}

/// An element that two programs, or two positions of one store, touch.
fn contested_element(kernel: &Kernel, launch: Launch, free_size: i64) -> Option<[i64; 2]> {
    let mut touches: HashMap<[i64; 2], Vec<Touch>> = HashMap::new();
    Walker::run(kernel, launch, free_size, &mut |walker, op| {
        let kind = &kernel.ops[op].kind;
        if let Some(access) = kind.access().filter(|access| kernel.tensors[access.tensor].name == "y") {
            walker.at_each_position(&kernel.union_of_axes(access.index.clone()), &mut |walker| {
                let element = [0, 1].map(|dimension| walker.integer(access.index[dimension]));
                touches.entry(element).or_default().push(Touch { op, steps: walker.steps.clone() });
            });
        }
    });
    let is_store = |touch: &Touch| matches!(kernel.ops[touch.op].kind, OpKind::Store { .. });
    let race = |first: &Touch, second: &Touch| {
        (is_store(first) || is_store(second))
            && match first.steps.iter().zip(&second.steps).find(|(ours, theirs)| ours != theirs) {
                Some((ours, theirs)) => {
                    ours.op == theirs.op && matches!(kernel.ops[ours.op].kind, OpKind::Parallel { .. })
                }
                None => first.op == second.op,
            }
    };
    let is_contested = |touches: &[Touch]| {
        (0..touches.len()).any(|place| touches[..place].iter().any(|earlier| race(earlier, &touches[place])))
    };
    touches.iter().find(|(_, touches)| is_contested(touches)).map(|(&element, _)| element)
}

#[test]
fn no_accepted_kernel_races() {
    let (mut outright, mut checked, mut refused) = (0, 0, 0);
    for seed in 0..RACE_SEEDS {
        match random::kernel(seed, Purpose::Races) {
            Ok(kernel) => {
                tegula_ir::verify(&kernel).unwrap();
                *(if kernel.requirements.is_empty() { &mut outright } else { &mut checked }) += 1;
                for (launch, free_size) in launches(&kernel, seed, 24) {
                    let element = contested_element(&kernel, launch, free_size);
                    assert_eq!(element, None, "seed {seed}, {launch:?}, blocks of {free_size}\n{kernel}");
                }
            }
            Err(error) => {
                assert_eq!(error.kind, DiagnosticKind::Kernel, "seed {seed}: {error}");
                refused += u64::from(error.message.contains("the same element"));
            }
        }
    }
    let counts = [outright, checked, refused];
    assert!(counts.iter().all(|&count| count > RACE_SEEDS / 20), "too few of some kind: {counts:?}");
}

#[test]
fn every_proved_bound_holds() {
    let mut proved = 0;
    for seed in 0..RANGE_SEEDS {
        let Ok(kernel) = random::kernel(seed, Purpose::Ranges) else { continue };
        let ranges = Ranges::of(&kernel, &Forms::of(&kernel));
        let integer_of = |op: OpId| {
            kernel.ops[op].results.first().copied().filter(|&value| kernel.dtype(value) == DType::I64)
        };
        let extents = kernel.body.ops.iter().filter_map(|&op| integer_of(op));
        let extents: Vec<Value> = extents.filter(|&value| kernel.axes_of(value).is_empty()).collect();
        let mut claims = HashMap::new();
        for (launch, free_size) in launches(&kernel, seed, 8) {
            Walker::run(&kernel, launch, free_size, &mut |walker, op| {
                let Some(value) = integer_of(op) else { return };
                let ((low, high), is_non_negative, above) = claims.entry(value).or_insert_with(|| {
                    let above: Vec<_> =
                        extents.iter().filter(|&&extent| ranges.is_within(value, extent)).collect();
                    proved += above.len();
                    (ranges.bounds(value), ranges.is_non_negative(value), above)
                });
                walker.at_each_position(kernel.axes_of(value), &mut |walker| {
                    let actual = walker.integer(value);
                    let holds = (*low..=*high).contains(&actual)
                        && (!*is_non_negative || actual >= 0)
                        && above.iter().all(|&&extent| (0..walker.integer(extent)).contains(&actual));
                    assert!(
                        holds,
                        "seed {seed}, {launch:?}: {:?} gave {actual}\n{kernel}",
                        kernel.ops[op].kind
                    );
                });
            });
        }
    }
    assert!(proved > 10 * RANGE_SEEDS as usize, "only {proved} bounds were proved");
}
