//! The cases are valid, cover the language, and mean one thing whatever the block size.

use std::collections::HashSet;

use tegula_fuzz::{Case, Feature, Options};
use tegula_ir::{Argument, DType, InterpretOptions, OpKind, TensorRole, verify};

const SEEDS: u64 = 400;

fn assert_blocking_is_irrelevant(case: &Case) {
    verify(case.kernel()).unwrap();
    let expected = case.interpret(&InterpretOptions::WHOLE);
    for size in [1, 3] {
        case.compare(&expected, &case.interpret(&InterpretOptions::with_block_size(size))).unwrap();
    }
}

#[test]
fn block_sizes_agree() {
    (0..SEEDS).for_each(|seed| assert_blocking_is_irrelevant(&Case::generate(seed)));
}

#[test]
fn each_feature_works_alone() {
    for features in Feature::ALL.chunks(1).chain([&[][..]]) {
        let options = Options::simple(features);
        (0..12).for_each(|seed| assert_blocking_is_irrelevant(&Case::generate_with(seed, &options)));
    }
}

#[test]
fn favoured_products_are_large_and_independent_of_blocking() {
    let cases: Vec<Case> = (0..40).map(|seed| Case::generate_with(seed, &Options::products())).collect();
    let products = |case: &Case| case.kernel().to_string().matches(" mma ").count();
    let is_large = |case: &&Case| case.extents().iter().filter(|&&extent| extent >= 32).count() >= 2;
    assert!(cases.iter().all(|case| products(case) >= 1));
    assert!(cases.iter().filter(|case| products(case) >= 2).count() >= 6);
    assert!(cases.iter().filter(is_large).count() >= 20);
    for case in &cases[..12] {
        let [whole, blocked] = [InterpretOptions::WHOLE, InterpretOptions::with_block_size(48)]
            .map(|options| case.interpret(&options));
        case.compare(&whole, &blocked).unwrap();
    }
}

#[test]
fn a_seed_decides_its_case() {
    let (first, second) = (Case::generate(11), Case::generate(11));
    assert_eq!(first.to_string(), second.to_string());
    first.compare(&first.buffers(), &second.buffers()).unwrap();
}

#[test]
fn most_cases_write_something() {
    let options = Options::simple(Feature::ALL);
    let cases = (0..100).map(|seed| Case::generate_with(seed, &options));
    let writes =
        |case: &Case| case.compare(&case.buffers(), &case.interpret(&InterpretOptions::WHOLE)).is_err();
    assert!(cases.filter(writes).count() >= 75);
}

#[test]
fn the_cases_cover_the_language() {
    let (mut words, mut dtypes, mut ranks) = (HashSet::new(), HashSet::new(), HashSet::new());
    for seed in 0..SEEDS {
        let case = Case::generate_with(seed, &Options { work: 100, ..Options::varied(0) });
        let kernel = case.kernel();
        words.extend(kernel.to_string().split([' ', ',', '\n']).map(str::to_owned));
        kernel.walk(&kernel.body, &mut |_, op| {
            if let OpKind::Store { access, .. } = &op.kind {
                dtypes.insert(kernel.tensors[access.tensor].dtype);
                ranks.insert(access.index.len());
            }
        });
    }
    let expected = "parallel serial reversed carry if else by range alias scratch load store mma scan reduce \
        sum product max min any all arg_max arg_min select cast saturating_cast bitcast mul_add \
        neg not abs floor ceil round_ties_even sqrt add sub mul div rem and or xor shl shr minimum maximum \
        lt le gt ge eq ne scatter atomic merge gather order joining";
    let functions =
        "rsqrt exp exp2 exp_m1 ln log2 ln1p tanh sigmoid erf sin cos exp2_approx tanh_approx pow rem";
    let expected =
        expected.split(' ').map(str::to_owned).chain(functions.split(' ').map(|name| format!("math.{name}")));
    assert_eq!(expected.filter(|word| !words.contains(word)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(dtypes.len(), DType::ALL.iter().filter(|dtype| dtype.is_writable()).count());
    assert_eq!(ranks, (0..=4).collect());
}

#[test]
fn a_stray_write_is_reported() {
    let case = Case::generate_with(3, &Options::simple(&[]));
    let output = case.kernel().tensors.values().position(|tensor| tensor.role == TensorRole::Output).unwrap();
    for (offset, spot) in [(-1, "outside the view, -1 elements from its origin"), (0, "first at [0")] {
        let mut damaged = case.buffers();
        let arguments = damaged.arguments();
        let mut tensors = arguments.iter().filter_map(|argument| match argument {
            Argument::Tensor(tensor) => Some(tensor),
            Argument::Scalar(_) => None,
        });
        // SAFETY: a buffer has guard elements on both sides of its view, and nothing else is using this one.
        unsafe { *tensors.nth(output).unwrap().address.offset(offset) ^= 1 };
        let report = case.compare(&case.buffers(), &damaged).unwrap_err().to_string();
        assert!(
            report.contains(spot) && report.contains("seed 3") && report.contains("kernel case_3"),
            "{report}"
        );
    }
}

#[test]
fn a_failure_shrinks_to_what_causes_it() {
    let size = |case: &Case| case.kernel().to_string().lines().count();
    let has_scan = |case: &Case| case.kernel().to_string().contains(" scan ");
    let cases = Vec::from_iter((0..SEEDS).step_by(8).map(Case::generate).filter(has_scan).take(6));
    let shrunk = Vec::from_iter(cases.iter().map(|case| case.shrunk(has_scan)));
    assert!(shrunk.iter().all(has_scan));
    shrunk.iter().for_each(assert_blocking_is_irrelevant);
    let [before, after] = [cases, shrunk].map(|cases| cases.iter().map(size).sum::<usize>());
    assert!(3 * after < 2 * before, "{before} lines shrink to {after}");
}
