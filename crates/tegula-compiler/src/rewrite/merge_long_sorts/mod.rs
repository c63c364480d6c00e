//! Shares the sort of a row that no program can hold among many programs.
//!
//! ```text
//! parallel(r) {                          parallel(r) { keys.store((r, n), …) }
//!     order = Order(…, n)         ⟶      nests that sort chunks of `keys`, and merge them into `positions`
//!     finish(order)                      parallel(r) { finish(positions.load((r, n))) }
//! }
//! ```
//!
//! The first and last nests then have only elementwise work along the row, which `split_long_axes` shares out.

mod merging;

use tegula_ir::{Axis, AxisOrigin, BinaryOp, DType, Elementwise, Kernel, OpKind, Region, TensorId, Value};

use self::merging::Rows;
use super::edit::{Appender, count_uses, element_of, length_of_root};
use super::sites::{Additions, Site, rewrite_sites};
use super::split_long_axes::MAX_RANKS;
use crate::Class;
use crate::survey::{Survey, cone};

/// Counts of elements up to this cannot overflow.
const MAX_VOLUME: u64 = 1 << 40;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Merging {
    /// One program sorts a row of up to this length by itself.
    pub(crate) longest_whole: u64,
    /// What each program sorts of a longer one. A power of two, and no more than that.
    pub(crate) chunk: u64,
    /// The most runs that one pass merges. A power of two.
    pub(crate) ways: u64,
}

pub(crate) fn merge_long_sorts(kernel: &mut Kernel, class: &Class, merging: Merging) {
    if !kernel.ops.values().any(|op| matches!(op.kind, OpKind::Order { .. })) {
        return;
    }
    let original = kernel.clone();
    let survey = Survey::new(&original, class);
    rewrite_sites(kernel, &survey.lengths, &mut |kernel, site| {
        let sort = LongSort::find(&survey, site, merging.longest_whole)?;
        (!stores_anything(kernel, site)).then(|| sort.share(kernel, site, merging))
    });
}

struct LongSort {
    keys: Value,
    axis: Axis,
    ranks: Axis,
    /// Of the axis.
    bound: u64,
    /// The axes that tell rows apart.
    rows: Vec<Axis>,
}

impl LongSort {
    fn find(survey: &Survey<'_>, site: Site<'_>, longest_whole: u64) -> Option<Self> {
        let (kernel, lengths) = (survey.kernel, &survey.lengths);
        let OpKind::Order { keys, axis, ranks } = kernel.ops[site.op].kind else { return None };
        let bound = lengths.bound(axis).filter(|&bound| bound > longest_whole)?;
        if axis != ranks && lengths.bound(ranks).is_some_and(|most| most <= MAX_RANKS.min(longest_whole)) {
            return None;
        }
        let is_whole = |axis: Axis| {
            kernel
                .lineage(axis)
                .all(|axis| matches!(kernel.axes[axis].origin, AxisOrigin::Whole | AxisOrigin::Alias(_)))
        };
        let (kept, uses) = (kernel.axes_of(keys).without(axis), count_uses(kernel));
        // Two nests may cut a free block differently, so a row must not depend on its block.
        let are_positions = site.splits.iter().all(|split| {
            let block = &kernel.axes[split.block];
            let is_unseen = uses[block.start] + uses[block.end] + uses[split.number] == 0;
            let size = lengths.block_size(split.block);
            is_whole(split.span)
                && (size == Some(1) || kept.contains(split.block) && (size.is_some() || is_unseen))
        });
        let blocks = site.splits.iter().map(|split| split.block).collect();
        let others = kept.difference(&blocks);
        let rows: Vec<Axis> = blocks.iter().chain(others.iter()).collect();
        let volume = rows
            .iter()
            .try_fold(bound, |volume, &row| volume.checked_mul(lengths.bound(kernel.root(row))?))?;
        (are_positions && others.iter().chain([axis]).all(is_whole) && volume <= MAX_VOLUME).then_some(Self {
            keys,
            axis,
            ranks,
            bound,
            rows,
        })
    }

    fn share(&self, kernel: &mut Kernel, site: Site<'_>, merging: Merging) -> Additions {
        let (mut additions, location) = (Additions::default(), kernel.ops[site.op].location.clone());
        let uniform = &mut Appender { kernel, ops: &mut additions.prologue, location: location.clone() };
        let mut count = uniform.constant(1_i64);
        for &axis in &self.rows {
            count = uniform.binary(BinaryOp::Mul, count, length_of_root(uniform.kernel, axis));
        }
        let rows = Rows::new(uniform, count, self, merging);

        let here = &mut Appender { kernel, ops: &mut additions.before_op, location: location.clone() };
        let (row, ranks) = (self.number_rows(here), here.positions(self.ranks));
        let rank = here.binary(BinaryOp::Sub, ranks, here.kernel.axes[self.ranks].start);
        let mut spilling = additions.before_op.clone();
        let out = &mut Appender { kernel, ops: &mut spilling, location: location.clone() };
        let keys = self.spill(out, &rows, row, self.keys);
        self.reload_sorted_values(out, site, &rows, row);
        additions.before_nest = site.ahead(kernel, &spilling);

        let out = &mut Appender { kernel, ops: &mut additions.before_nest, location: location.clone() };
        let positions = rows.sort(out, keys);
        let here = &mut Appender { kernel, ops: &mut additions.before_op, location };
        let missing = here.constant(-1_i32);
        let position = here.load(element_of(positions, [row, rank]), Some(missing));
        kernel.ops[site.op].kind = OpKind::Map(Elementwise::Cast(DType::I64), [position][..].into());
        additions
    }

    fn number_rows(&self, out: &mut Appender<'_>) -> Value {
        let zero = out.constant(0_i64);
        self.rows.iter().fold(zero, |outer, &axis| {
            let position = match out.kernel.axes_of(self.keys).contains(axis) {
                true => out.positions(axis),
                false => out.kernel.axes[axis].start,
            };
            let first = out.binary(BinaryOp::Mul, outer, length_of_root(out.kernel, axis));
            out.binary(BinaryOp::Add, first, position)
        })
    }

    fn spill(&self, out: &mut Appender<'_>, rows: &Rows, row: Value, value: Value) -> TensorId {
        let tensor = rows.tensor(out, "unsorted", out.kernel.dtype(value));
        let access = element_of(tensor, [row, out.positions(self.axis)]);
        out.store(access, value);
        tensor
    }

    /// A `Gather` needs its whole row in one program, so the values that the keys came from go through memory too.
    fn reload_sorted_values(&self, out: &mut Appender<'_>, site: Site<'_>, rows: &Rows, row: Value) {
        let (order, sources) = (out.kernel.ops[site.op].results[0], cone(out.kernel, [self.keys], |_| true));
        for id in Vec::from_iter(out.kernel.ops.keys()) {
            if let OpKind::Gather { value, axis, index } = out.kernel.ops[id].kind
                && (axis, index) == (self.axis, order)
                && sources.contains(&value)
                && out.kernel.axes_of(value) == out.kernel.axes_of(self.keys)
                && out.kernel.dtype(value).bits() >= 8
            {
                let access = element_of(self.spill(out, rows, row, value), [row, index]);
                out.kernel.ops[id].kind = OpKind::Load { access, fill: None };
            }
        }
    }
}

/// If so, the keys cannot be worked out before the nest.
fn stores_anything(kernel: &Kernel, site: Site<'_>) -> bool {
    let mut found = false;
    let before = Region { ops: site.before.to_vec(), ..Region::default() };
    kernel.walk(&before, &mut |_, op| found |= op.kind.write().is_some());
    found
}
