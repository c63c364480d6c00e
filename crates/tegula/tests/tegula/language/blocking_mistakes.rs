//! Kernels whose result would depend on the size of an unpinned `parallel` block.

use tegula::Kernel;
use tegula::prelude::*;

use super::assert_refused;

const BLOCK: &str = "the block of `n` (line N)";
const ALIAS: &str = "the alias of `n` (line N)";

#[track_caller]
fn assert_depends_on_blocking(kernel: Kernel, at: &str, problem: &str, help: &str) {
    assert_refused(kernel, at, &format!("{problem}, so the result would depend on the block size"), help);
}

#[test]
fn combining_its_positions() {
    #[kernel]
    fn combine(x: &[f32; n], #[constant] how: &'static str) {
        parallel(n, |i| {
            let values = x.load(i);
            let _ = match how {
                "sum" => values.sum(i),
                "mean" => values.mean(i),
                "argmax" => values.argmax(i).cast(),
                "cummax" => values.cummax(i.rev()),
                "dot" => dot(values, values, i),
                _ => mma(values, values, zeros(())),
            };
        });
    }
    for how in ["sum", "mean", "argmax", "cummax", "dot", "mma"] {
        let problem = format!("`{how}` combines positions along {BLOCK}");
        assert_depends_on_blocking(combine_kernel(how), how, &problem, "use the whole axis");
    }
}

#[test]
fn combining_another_view_of_them() {
    #[kernel]
    fn alias(x: &[f32; n]) {
        parallel(n, |i| {
            let other = i.alias();
            let _ = x.load(other).max(other);
        });
    }
    assert_depends_on_blocking(alias_kernel(), "max", &format!("`max` combines positions along {ALIAS}"), "");

    #[kernel]
    fn pinned_part(x: &[f32; n]) {
        parallel(n, |i| parallel(i.tile(2), |part| _ = x.load(part).max(part)));
    }
    assert_depends_on_blocking(
        pinned_part_kernel(),
        "max",
        &format!("`max` combines positions along {BLOCK}"),
        "",
    );

    #[kernel]
    fn carry(x: &[f32; n]) {
        parallel(n, |i| _ = serial(i.each(), zeros(()), |total, one| total + x.load(one)));
    }
    let problem = format!("the carry of this `serial` combines positions along {BLOCK}");
    assert_depends_on_blocking(carry_kernel(), "serial", &problem, "");
}

#[test]
fn pairing_its_positions() {
    #[kernel]
    fn two_views(y: &mut [f32; (n, n)]) {
        parallel(n, |i| y.store((i, i.alias()), 1.0));
    }
    let problem = format!("this store pairs positions of {BLOCK} with those of {ALIAS}");
    assert_depends_on_blocking(two_views_kernel(), "store", &problem, "take one of them from the whole axis");

    #[kernel]
    fn once_for_each(y: &mut [f32; n]) {
        parallel(n, |i| serial(i.each(), (), |(), _| y.store(i, y.load(i) + 1.0)));
    }
    let problem = format!("this store pairs positions of {BLOCK} with those of the index of `n` (line N)");
    assert_depends_on_blocking(once_for_each_kernel(), "store", &problem, "");

    #[kernel]
    fn two_loops(_x: &[f32; n]) {
        parallel(n, |i| serial((i, i), (), |(), _| ()));
    }
    let problem = format!("this loop pairs positions of {BLOCK} with those of {BLOCK}");
    assert_depends_on_blocking(two_loops_kernel(), "serial", &problem, "");
}

#[test]
fn a_store_without_it() {
    #[kernel]
    fn once_for_each_block(y: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, _)| y.store((i, 0), 1.0));
    }
    let problem = format!("the index of this store to `y` lacks {BLOCK}");
    assert_depends_on_blocking(once_for_each_block_kernel(), "store", &problem, "put the block in the index");
}

#[test]
fn its_bounds_reaching_a_store_or_carry() {
    #[kernel]
    fn leak(x: &[i64; n], y: &mut [i64; n], #[constant] route: u8) {
        parallel(n, |i| match route {
            0 => y.store(i, i - i.start()),
            1 => y.store(i, x.load(i.end())),
            2 => y.store(i, branch(n.len().gt(1), || i.end(), || zeros(()))),
            3 => y.store(i, n.range(0, i.end()).len()),
            4 => serial(i.tile(2), (), |(), part| y.store(part, part.number())),
            5 => y.store(i + i.start(), 1),
            6 => y.store_if(i, 1, i.eq(i.start())),
            7 => _ = serial(n, i.start(), |carry, _| carry),
            _ => _ = serial(n, zeros(()), |_, _| i.start()),
        });
    }
    let value = ("store", "the stored value");
    let others = [
        ("store", "the index of this store"),
        ("store_if", "the mask of this store"),
        ("serial", "the initial carry"),
        ("serial", "the next carry"),
    ];
    for (route, (at, what)) in (0..).zip([value; 5].into_iter().chain(others)) {
        let problem = format!("{what} is computed from the bounds of {BLOCK}");
        assert_depends_on_blocking(leak_kernel(route), at, &problem, "these bounds may feed only `range`");
    }
}
