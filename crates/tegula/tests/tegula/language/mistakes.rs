//! The text and place of each mistake that Rust's types let through.

use std::cell::Cell;

use tegula::prelude::*;

use super::assert_refused;

#[test]
fn an_index_of_the_wrong_rank() {
    #[kernel]
    fn wrong(x: &[f32; (m, n)]) {
        let _ = x.load(m);
    }
    assert_refused(
        wrong_kernel(),
        "load",
        "`x` has rank 2, but this index has rank 1",
        "give one integer tile",
    );
}

#[test]
fn one_axis_twice() {
    #[kernel]
    fn in_a_load(x: &[f32; (n, n)]) {
        let _ = x.load((n, n));
    }
    let help = "for every pair of positions, use an `alias()`";
    assert_refused(in_a_load_kernel(), "load", "`n` indexes two dimensions at once", help);

    #[kernel]
    fn in_a_tile(_x: &[f32; n]) {
        let _ = zeros::<f32>((n, n));
    }
    assert_refused(
        in_a_tile_kernel(),
        "zeros",
        "`n` is listed twice",
        "a tile has each axis once; `alias()`",
    );
}

#[test]
fn combining_along_a_missing_axis() {
    #[kernel]
    fn unrelated(x: &[f32; (m, n)]) {
        let _ = x.load((0, n)).cumsum(m);
    }
    let message = "`cumsum` runs over `m`, but the tile has `n`";
    assert_refused(unrelated_kernel(), "cumsum", message, "name an axis that the tile has");

    #[kernel]
    fn axis_for_block(x: &[f32; (m, n)]) {
        serial(n, (), |(), j| _ = x.load((m, j)).sum(n));
    }
    let message = "`sum` runs over `n`, but the tile has `m` and the block of `n` (line N)";
    let help = "axes match by identity, not by their positions; did you mean the block of `n` (line N)?";
    assert_refused(axis_for_block_kernel(), "sum", message, help);

    #[kernel]
    fn in_dot(x: &[f32; n]) {
        let _ = dot(x.load(n), x.load(0), n);
    }
    assert_refused(in_dot_kernel(), "dot", "`dot` runs over `n`, but the tile has no axes", "name an axis");
}

#[test]
fn an_axis_of_one_mma_operand() {
    #[kernel]
    fn wrong(a: &[f32; (m, k)], b: &[f32; (k, n)]) {
        let _ = mma(a.load((m, k)), b.load((k, n)), zeros(m));
    }
    let message = "only the second operand of `mma` has `n`";
    assert_refused(wrong_kernel(), "mma", message, "give it to the other operand");
}

#[test]
fn extra_axes() {
    #[kernel]
    fn stored(x: &[f32; (m, n)], y: &mut [f32; m]) {
        y.store(m, x.load((m, n.alias())));
    }
    let message = "the stored value has the alias of `n` (line N), which the index lacks";
    assert_refused(stored_kernel(), "store", message, "the index has `m`; add what is missing there");

    #[kernel]
    fn masked(y: &mut [f32; m]) {
        y.store_if(m, 1.0, axis(4).lt(2));
    }
    let message = "the mask of this store has `axis(..)` (line N), which the index lacks";
    assert_refused(masked_kernel(), "store_if", message, "the index has `m`");

    #[kernel]
    fn carried(x: &[f32; (m, n)]) {
        let top = m.range(0, 2).named("top");
        let _ = serial(n.each(), zeros(()), |total, j| total + x.load((top, j)));
    }
    let message = "the next carry has `top` (line N), which the initial carry lacks";
    assert_refused(carried_kernel(), "serial", message, "the initial carry has no axes");

    #[kernel]
    fn filled(_x: &[f32; (m, n)]) {
        let _ = full(m, n.range(0, 2));
    }
    let message = "the value of `full` has the range of `n` (line N), which the list of axes lacks";
    assert_refused(filled_kernel(), "full", message, "the list of axes has `m`");
}

#[test]
fn axes_where_there_can_be_none() {
    #[kernel]
    fn condition(x: &[bool; n]) {
        when(x.load(n), || ());
    }
    let message = "a condition must have no axes, but this one has `n`";
    assert_refused(condition_kernel(), "when", message, "choose for each position with `select`");

    #[kernel]
    fn bound(_x: &[f32; (m, n)]) {
        parallel(m, |i| _ = n.range(0, i));
    }
    let message = "a bound of `range` must have no axes, but this one has the block of `m` (line N)";
    assert_refused(bound_kernel(), "range", message, "use a block's `start()` or `end()`");
}

#[test]
fn use_outside_the_region() {
    #[kernel]
    fn tile(x: &[f32; n]) {
        let escaped = Cell::new(zeros(()));
        serial(n.each(), (), |(), i| escaped.set(x.load(i)));
        let _ = escaped.get().exp();
    }
    assert_refused(
        tile_kernel(),
        "exp",
        "this tile is used outside the region that made it",
        "return it as a carry",
    );

    #[kernel]
    fn block(x: &[f32; n]) {
        let escaped = Cell::new(None);
        parallel(n, |i| escaped.set(Some(i)));
        parallel(n, |_| _ = x.load(escaped.get().unwrap()));
    }
    let message = "the block of `n` (line N) is used outside the region that made it";
    assert_refused(block_kernel(), "load", message, "move this use inside");

    #[kernel]
    fn range(x: &[i64; n], wanted: bool) {
        let _ = branch(wanted, || n.range(0, x.load(0)).index(), || zeros(()));
    }
    let message = "a result of `branch` has the range of `n` (line N), which exists only in one arm";
    assert_refused(range_kernel(), "branch", message, "make that axis before the `branch`");
}

#[test]
fn a_tile_of_another_kernel() {
    thread_local!(static KEPT: Cell<Option<Tile<f32>>> = const { Cell::new(None) });

    #[kernel]
    fn first(value: f32) {
        KEPT.set(Some(value));
    }

    #[kernel]
    fn second(value: f32) {
        let _ = value.maximum(KEPT.get().unwrap());
    }
    first_kernel().name().unwrap();
    let message = "this tile does not belong to the kernel `second`";
    assert_refused(second_kernel(), "maximum", message, "make it inside the kernel that uses it");
}

#[test]
fn what_the_host_cannot_know() {
    #[kernel]
    fn extent(x: &[i64; ()]) {
        let _ = axis(x.load(()));
    }
    let help = "compute it from literals, extents and scalar arguments";
    assert_refused(extent_kernel(), "axis", "the extent of an axis must be known before the launch", help);

    #[kernel]
    fn requirement(x: &[bool; ()]) {
        require(x.load(()), "loaded");
    }
    let message = "the condition of `require` must be known before the launch";
    assert_refused(requirement_kernel(), "require", message, help);

    #[kernel]
    fn conditional(strict: bool, size: i64) {
        when(strict, || require(size.gt(0), "a positive size"));
    }
    let message = "`require` is checked before the launch, so it cannot be inside `when` or `branch`";
    assert_refused(conditional_kernel(), "require", message, "move it out");
}

#[test]
fn an_axis_of_an_absent_tensor() {
    #[kernel]
    fn length(_bias: Option<&[f32; n]>, y: &mut [i64; ()]) {
        y.store((), n.len());
    }
    length_kernel(true).name().unwrap();
    let message = "`n` has no extent, because every argument that has it is absent";
    assert_refused(length_kernel(false), "len", message, "use it only where");
}

#[test]
fn misplaced_scratch() {
    #[kernel]
    fn in_a_loop(_x: &[f32; n]) {
        parallel(n, |_| _ = scratch::<f32>(n));
    }
    let message = "`scratch` must be made at the top level of a kernel";
    assert_refused(in_a_loop_kernel(), "scratch", message, "there is one for the whole launch");

    #[kernel]
    fn over_a_range(_x: &[f32; n]) {
        scratch::<f32>(n.range(1, 2));
    }
    let message = "a dimension of `scratch` must be a whole axis, not the range of `n` (line N)";
    assert_refused(over_a_range_kernel(), "scratch", message, "use the axis that it came from");
}

#[test]
fn block_sizes() {
    #[kernel]
    fn pinned(_x: &[f32; n], #[constant] size: i32) {
        parallel(n.tile(size), |_| ());
    }
    assert_refused(pinned_kernel(0), "parallel", "a block's size must be positive, not 0", "");
    assert_refused(pinned_kernel(-4), "parallel", "a block's size must be positive, not -4", "");

    #[kernel]
    fn numbered(_x: &[f32; n]) {
        serial(n, (), |(), i| _ = i.number());
    }
    let message = "the block of `n` (line N) has no number, because its size is not pinned";
    assert_refused(numbered_kernel(), "number", message, "pin the size");
}

#[test]
fn bitcasts() {
    #[kernel]
    fn reinterpret<T: Element>(value: u8) {
        let _ = value.bitcast::<T>();
    }
    assert_refused(reinterpret_kernel::<bool>(), "bitcast", "nothing bitcasts to `bool`", "`cast` gives");
    let message = "`bitcast` keeps the width, but `u8` has 8 bits and `f32` has 32";
    assert_refused(reinterpret_kernel::<f32>(), "bitcast", message, "bitcast to a type of the same width");
}

#[test]
fn limits() {
    #[kernel]
    fn rank(x: &[f32; (1, 1, 1, 1, 1, 1, 1, 1, 1)]) {
        let _ = x;
    }
    assert_refused(
        rank_kernel(),
        "x: &",
        "`x` has 9 dimensions, and a tensor may have at most 8",
        "merge dimensions",
    );

    #[kernel]
    fn tile_axes() {
        let _ = (0..13).fold(zeros(()), |sum: Tile<i64>, _| sum.maximum(axis(1)));
    }
    let message = "a tile may have at most 12 axes, and this one has 13";
    assert_refused(tile_axes_kernel(), "maximum", message, "walk some of them");

    #[kernel]
    fn depth(wanted: bool) {
        fn nest(wanted: Tile<bool>, levels: u32) {
            when(wanted, || (0..levels.min(1)).for_each(|_| nest(wanted, levels - 1)));
        }
        nest(wanted, 32);
    }
    assert_refused(
        depth_kernel(),
        "when",
        "loops and conditions may nest at most 32 deep",
        "join conditions",
    );

    #[kernel]
    fn operations(value: f32) {
        let _ = (0..70_000).fold(value, |value, _| value.sqrt());
    }
    let help = "a plain `for` is unrolled";
    assert_refused(operations_kernel(), "sqrt", "a kernel may have at most 65536 operations", help);

    #[kernel]
    fn axes() {
        (0..5000).for_each(|_| _ = axis(1));
    }
    assert_refused(axes_kernel(), "axis", "a kernel may have at most 4096 axes and blocks", help);
}
