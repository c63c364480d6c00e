//! What the range analysis must prove, and what it must not.

use tegula_ir::index::{Forms, MAX_SIZE, Ranges};
use tegula_ir::{DType, Value};

use super::sketch::{Int, Launch, Sketch, build, each, free, tile};

/// Claims of the form `0 <= index < extent`, each with the line that made it and whether it is provable.
#[derive(Default)]
struct Claims(Vec<(Value, Value, bool, u32)>);

impl Claims {
    #[track_caller]
    fn within(&mut self, index: Int<'_>, extent: Int<'_>) {
        self.0.push((index.value, extent.value, true, std::panic::Location::caller().line()));
    }

    #[track_caller]
    fn may_leave(&mut self, index: Int<'_>, extent: Int<'_>) {
        self.0.push((index.value, extent.value, false, std::panic::Location::caller().line()));
    }
}

fn check(body: impl FnOnce(&Sketch, &mut Claims)) {
    let mut claims = Claims::default();
    let kernel = build(|sketch| body(sketch, &mut claims)).unwrap();
    let ranges = Ranges::of(&kernel, &Forms::of(&kernel));
    for (index, extent, expected, line) in claims.0 {
        assert_eq!(ranges.is_within(index, extent), expected, "the claim on line {line}, in\n{kernel}");
    }
}

#[test]
fn derived_axes_stay_within_their_root() {
    check(|k, claims| {
        let ([s, t], n) = (k.scalars(), k.len(k.n));
        claims.within(k.at(k.alias(k.n)), n);
        claims.may_leave(k.at(k.m), n);
        k.parallel([each(k.m), tile(k.n, 8)], |[row, block]| {
            claims.within(k.at(row), k.len(k.m));
            claims.within(k.at(block), n);
            claims.within(k.end(block) - 1, n);
            claims.within(k.at(block) - k.start(block), k.int(8));
            claims.within(k.number(block), (n + 7) / 8);
            claims.may_leave(k.number(block), n / 8);
            claims.may_leave(k.start(block) + 7, n);
            let window = k.range(block, k.load(k.x, &[k.at(row)]) + s, t);
            claims.may_leave(k.start(window), n);
            k.serial(free(window), |step| claims.within(k.at(step), n));
            k.serial(each(window), |step| claims.within(k.at(step), n));
        });
    });
}

#[test]
fn sums_of_positions() {
    check(|k, claims| {
        let (i, j, m, n) = (k.at(k.m), k.at(k.n), k.len(k.m), k.len(k.n));
        claims.within(j + n, n * 2);
        claims.within(j * 2 + 1, n * 2);
        claims.may_leave(j * 2 + 2, n * 2);
        claims.within(n - 1 - j, n);
        claims.may_leave(n - j, n);
        claims.may_leave(j - 1, n);
        let half = k.axis(n / 2);
        claims.within(k.at(half) + k.len(half), n);
        claims.within(k.at(half) * 2 + 1, n);
        claims.within(k.at(k.axis(n - m + 1)) + i, n);
    });
}

#[test]
fn a_product_is_exact_only_if_it_is_a_size() {
    check(|k, claims| {
        let (m, n) = (k.len(k.m), k.len(k.n));
        claims.may_leave(k.at(k.m) * n + k.at(k.n), m * n);
    });
    check(|k, claims| {
        let (m, n) = (k.len(k.m), k.len(k.n));
        let flat = k.at(k.axis(m * n));
        claims.within(k.at(k.m) * n + k.at(k.n), m * n);
        claims.within(flat / n, m);
        claims.within(flat % n, n);
        claims.may_leave(flat / m, m);
    });
}

#[test]
fn quotients_remainders_and_clamps() {
    check(|k, claims| {
        let (j, m, n) = (k.at(k.n), k.len(k.m), k.len(k.n));
        let loaded = k.load(k.x, &[j]);
        claims.within((j + 1) % n, n);
        claims.may_leave((j - 1) % n, n);
        claims.may_leave(j % m, m);
        claims.within(j / 32, (n + 31) / 32);
        claims.within(j >> 5, n);
        claims.within(j / m, n);
        claims.within(loaded & 15, k.int(16));
        claims.within(loaded.through(DType::U8), k.int(256));
        claims.may_leave(loaded.through(DType::I8), k.int(256));
        claims.within((j + 1).clamp(k.int(0), n - 1), n);
        claims.may_leave(loaded.clamp(k.int(0), m - 1), m);
    });
}

#[test]
fn wrap_around_is_never_overlooked() {
    check(|k, claims| {
        let (j, n, [s, _]) = (k.at(k.n), k.len(k.n), k.scalars());
        claims.may_leave(j * (1 << 40), n * (1 << 40));
        claims.may_leave(j * (1 << 40) / (1 << 40), n);
        claims.within(j + s - s, n);
    });
}

#[test]
fn constant_bounds() {
    let mut values = Vec::new();
    let kernel = build(|k| {
        let j = k.at(k.n);
        values.extend([j, j % 8 - 3, j * k.scalars()[0], k.at(k.axis(k.int(5))) * 3].map(|int| int.value));
    });
    let kernel = kernel.unwrap();
    let ranges = Ranges::of(&kernel, &Forms::of(&kernel));
    let bounds: Vec<_> = values.iter().map(|&value| ranges.bounds(value)).collect();
    assert_eq!(bounds, [(0, MAX_SIZE - 1), (-3, 4), (i64::MIN, i64::MAX), (0, 12)]);
    let signs: Vec<_> = values.iter().map(|&value| ranges.is_non_negative(value)).collect();
    assert_eq!(signs, [true, false, false, true]);
}

#[test]
fn a_launch_checks_what_the_analysis_assumes_of_sizes() {
    let kernel = build(|k| _ = k.axis(k.scalars()[0] * k.scalars()[1])).unwrap();
    let passes = |m, scalars| Launch { extents: [m, 0], scalars }.check(&kernel).is_ok();
    assert!(passes(1 << 48, [1 << 24, 1 << 24]));
    assert!(!passes((1 << 48) + 1, [1, 1]));
    assert!(!passes(1, [1 << 24, (1 << 24) + 1]));
    assert!(!passes(1, [1 << 32, 1 << 32]));
}
