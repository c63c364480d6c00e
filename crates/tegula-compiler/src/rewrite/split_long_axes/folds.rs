//! Cuts a fold into runs when its nest has too few programs. Every other fold becomes a plain `serial`.
//!
//! ```text
//! parallel(heads, |h| {                    parallel((heads, runs.each()), |(h, r)| {
//!     let c = fold(keys, init, step, merge);    partial.store((h, r), serial(run(keys, r), init, step));
//!     finish(c);                       ⟶   });
//! });                                      parallel(heads, |h| {
//!                                              finish(serial(runs.each(), init, |c, r| merge(c, partial.load((h, r)))));
//!                                          });
//! ```
//!
//! A class spans too many lengths to fix the size of a run, so the launch works out their number from its extents.

use std::collections::HashMap;

use cranelift_entity::EntitySet;
use tegula_ir::{
    Access, Axis, AxisDef, AxisOrigin, AxisSet, BinaryOp, CompareOp, DType, Elementwise, Kernel, Op, OpId,
    OpKind, Region, Split, TensorId, Value,
};

use super::{MAX_KEPT_AXES, SHARED_BLOCK, Splitting};
use crate::Class;
use crate::rewrite::copy::Copier;
use crate::rewrite::edit::{Appender, count_uses, element_of, length_of_root, region_mut, replace_uses};
use crate::rewrite::sites::{Additions, Site, rewrite_sites};
use crate::survey::Survey;

/// The elements that one carry of one run may have, over all programs.
const MAX_PARTIAL_VOLUME: u64 = 1 << 20;
/// Runs are multiples of this many positions, if they are that long, so that few blocks come out short.
const GRANULE: u64 = 128;
/// Sums of positions and block sizes up to this cannot overflow.
const MAX_BLOCK: u64 = 1 << 32;

pub(super) fn split_folds(kernel: &mut Kernel, class: &Class, splitting: Splitting) {
    let original = kernel.clone();
    let survey = Survey::new(&original, class);
    let cutter = Cutter { survey, splitting };
    rewrite_sites(kernel, &cutter.survey.lengths, &mut |kernel, site| {
        let least = cutter.least_run(site).filter(|_| cutter.can_go_first(site))?;
        Some(cutter.cut(kernel, site, least))
    });
    for op in kernel.ops.values_mut() {
        if let OpKind::Serial { merge, .. } = &mut op.kind {
            *merge = None;
        }
    }
}

struct Cutter<'a> {
    /// Of the kernel before any fold was cut.
    survey: Survey<'a>,
    splitting: Splitting,
}

/// Where the runs leave one carry.
struct Partial {
    tensor: TensorId,
    /// The carry's own axes, in the order of the last dimensions.
    kept: Vec<Axis>,
}

impl Cutter<'_> {
    /// The fewest positions that are worth a run, if this is a fold that is worth cutting.
    fn least_run(&self, site: Site<'_>) -> Option<u64> {
        let (kernel, lengths) = (self.survey.kernel, &self.survey.lengths);
        let OpKind::Serial { split, init, body, merge: Some(_), .. } = &kernel.ops[site.op].kind else {
            return None;
        };
        let mut work = 1;
        kernel.walk(body, &mut |_, op| {
            let axes = kernel.union_of_axes(op.kind.operands());
            if axes.contains(split.block) || lengths.is_unit(split.block) {
                work = lengths.volume(&axes.without(split.block)).max(work);
            }
        });
        // One thread merges all the runs of a CPU's program.
        let volume = self.splitting.least_volume * if self.splitting.side_by_side.is_some() { 2 } else { 8 };
        let least = 1 << (volume / work).max(1).ilog2();
        let least = lengths.block_size(split.block).unwrap_or(1).max(least);
        let counts = site
            .splits
            .iter()
            .map(|outer| lengths.estimate(outer.span).div_ceil(self.usual_size(outer.block)));
        let is_small = |&carry: &Value| {
            let (apart, kept) = dimensions(kernel, site.splits, carry);
            let axes = apart.iter().map(|outer| outer.span).chain(kept.iter());
            let volume = axes.map(|axis| lengths.estimate(kernel.root(axis))).fold(1, u64::saturating_mul);
            apart.len() + kept.len() <= MAX_KEPT_AXES && volume <= MAX_PARTIAL_VOLUME
        };
        let is_starved = counts.fold(1, u64::saturating_mul) <= self.splitting.few_programs;
        (is_starved && least < lengths.estimate(split.span).min(MAX_BLOCK) && init.iter().all(is_small))
            .then_some(least)
    }

    fn usual_size(&self, block: Axis) -> u64 {
        self.survey.lengths.block_size(block).unwrap_or(SHARED_BLOCK).min(MAX_BLOCK)
    }

    /// Whether the fold and all before it give the same if they run before the nest.
    fn can_go_first(&self, site: Site<'_>) -> bool {
        let kernel = self.survey.kernel;
        let mut written = EntitySet::new();
        kernel.walk(&Region { ops: site.body.to_vec(), ..Region::default() }, &mut |_, op| {
            written.extend(op.kind.write().and(op.kind.access()).map(|store| store.tensor))
        });
        let (first, mut is_apart) =
            (Region { ops: [site.before, &[site.op]].concat(), ..Region::default() }, true);
        kernel.walk(&first, &mut |_, op| {
            is_apart &= op.kind.access().is_none_or(|access| !written.contains(access.tensor))
        });
        is_apart
    }

    /// Turns the fold into the loop that merges the runs, and adds the nest that works them out.
    fn cut(&self, kernel: &mut Kernel, site: Site<'_>, least: u64) -> Additions {
        self.pin_visible_blocks(kernel, site);
        let (Op { results, location, .. }, mut prologue) = (kernel.ops[site.op].clone(), Vec::new());
        let uniform = &mut Appender { kernel, ops: &mut prologue, location };
        let runs = self.count_runs(uniform, site, least);
        let partial = |&carry: &Value| {
            let (apart, kept) = dimensions(uniform.kernel, site.splits, carry);
            let mut kept: Vec<Axis> = kept.iter().collect();
            // A CPU's vectors most likely run along the longest.
            if self.splitting.side_by_side.is_none() {
                kept.sort_by_key(|&axis| self.survey.lengths.estimate(axis));
            }
            let axes = apart.iter().map(|outer| outer.span).chain([runs]).chain(kept.iter().copied());
            let tensor = uniform.scratch("partial", uniform.kernel.dtype(carry), axes);
            Partial { tensor, kept }
        };
        let partials: Vec<Partial> = results.iter().map(partial).collect();
        let nest = work_out_runs(kernel, site, runs, least, &partials);
        merge_runs(kernel, site, runs, &partials);
        Additions { prologue, before_nest: vec![nest], ..Additions::default() }
    }

    /// The two nests may cut a free block differently only if that cannot show.
    fn pin_visible_blocks(&self, kernel: &mut Kernel, site: Site<'_>) {
        let uses = count_uses(kernel);
        for split in site.splits {
            let AxisDef { start, end, .. } = kernel.axes[split.block];
            let is_kept =
                kernel.ops[site.op].results.iter().all(|&carry| kernel.axes_of(carry).contains(split.block));
            if let AxisOrigin::Block { pinned: pinned @ None, .. } = &mut kernel.axes[split.block].origin
                && (!is_kept || uses[start] + uses[end] > 0)
            {
                *pinned =
                    Some(self.survey.lengths.estimate(split.span).next_power_of_two().min(SHARED_BLOCK));
            }
        }
    }

    /// An axis of as many runs as fill the device, or as are worth having.
    fn count_runs(&self, out: &mut Appender<'_>, site: Site<'_>, least: u64) -> Axis {
        // A GPU holds about two programs in each multiprocessor. Threads need more to share them evenly.
        let wanted = self.splitting.few_programs * if self.splitting.side_by_side.is_some() { 2 } else { 4 };
        let sizes: Vec<u64> = site.splits.iter().map(|split| self.usual_size(split.block)).collect();
        let span = out.kernel.ops[site.op].kind.splits()[0].span;
        let count_pieces = |out: &mut Appender<'_>, span: Axis, size: u64| {
            let size = out.constant(size.cast_signed());
            out.div_ceil(length_of_root(out.kernel, span), size)
        };
        let mut count = out.constant(wanted.cast_signed());
        for (split, size) in site.splits.iter().zip(sizes) {
            let blocks = count_pieces(out, split.span, size);
            count = out.binary(BinaryOp::Div, count, blocks);
        }
        let mut body = out.kernel.ops[site.op].kind.regions()[0].ops.iter();
        if self.splitting.products_run_alone
            && body.any(|&id| matches!(out.kernel.ops[id].kind, OpKind::Mma { .. }))
        {
            count = halve_if_nearly_even(out, count);
        }
        let (worthwhile, one) = (count_pieces(out, span, least), out.size(1));
        let count = out.binary(BinaryOp::Minimum, count, worthwhile);
        let end = out.binary(BinaryOp::Maximum, count, one);
        out.whole_axis("runs", end)
    }
}

/// One wave of runs leaves half as much to merge as two, and is as good unless it leaves many multiprocessors idle.
fn halve_if_nearly_even(out: &mut Appender<'_>, count: Value) -> Value {
    let [zero, two, many] = [0_i64, 2, 16].map(|constant| out.constant(constant));
    let (half, rest) = (out.binary(BinaryOp::Div, count, two), out.binary(BinaryOp::Rem, count, two));
    let (is_even, is_large) =
        (out.compare(CompareOp::Eq, rest, zero), out.compare(CompareOp::Gt, count, many));
    let halves = out.binary(BinaryOp::Or, is_even, is_large);
    out.map(Elementwise::Select, &[halves, half, count])
}

fn work_out_runs(kernel: &mut Kernel, site: Site<'_>, runs: Axis, least: u64, partials: &[Partial]) -> OpId {
    let (mut copier, mut fold) = (Copier::default(), kernel.ops[site.op].clone());
    let (location, carries) = (fold.location.clone(), fold.results.clone());
    let mut splits: Vec<Split> = site.splits.iter().map(|&split| copier.split(kernel, split)).collect();
    let run = kernel.add_split(runs, Some(1), location.clone());
    let mut ops = copier.ops(kernel, site.before);
    let out = &mut Appender { kernel, ops: &mut ops, location: location.clone() };

    let mut blocks_before = None;
    if let OpKind::Serial { split, merge, .. } = &mut fold.kind {
        let pinned = if let AxisOrigin::Block { pinned, .. } = out.kernel.axes[split.block].origin {
            pinned
        } else {
            None
        };
        let span = copier.axis(out.kernel, split.span);
        let (range, granules_before) = run_of(out, span, run, pinned.unwrap_or(least.min(GRANULE)));
        (split.span, *merge, blocks_before) = (range, None, pinned.and(Some(granules_before)));
    }
    let serial = copier.op(out.kernel, fold);
    out.ops.push(serial);
    if let Some(blocks_before) = blocks_before {
        renumber_blocks(out.kernel, serial, blocks_before);
    }
    for (place, Partial { tensor, kept }) in partials.iter().enumerate() {
        // The dimensions follow the age of the original axes, which their copies need not keep.
        let (apart, _) = dimensions(out.kernel, site.splits, carries[place]);
        let numbers =
            site.splits.iter().zip(&splits).filter(|pair| apart.contains(pair.0)).map(|pair| pair.1.number);
        let kept: Vec<Axis> = kept.iter().map(|&axis| copier.axis(out.kernel, axis)).collect();
        let access = partial_access(out, *tensor, numbers.chain([run.number]), kept);
        out.store(access, out.kernel.ops[serial].results[place]);
    }
    splits.push(run);
    kernel.add_op(OpKind::Parallel { splits, body: Region { ops, ..Region::default() } }, [], location)
}

/// The positions of `span` that `run` takes, in whole granules, and how many granules lie before them.
fn run_of(out: &mut Appender<'_>, span: Axis, run: Split, granule: u64) -> (Axis, Value) {
    let (whole, granule) = (out.kernel.axes[span].clone(), out.constant(granule.cast_signed()));
    let length = out.binary(BinaryOp::Sub, whole.end, whole.start);
    let granules = out.div_ceil(length, granule);
    let share = out.div_ceil(granules, out.kernel.axes[run.span].end);
    let before = out.binary(BinaryOp::Mul, share, run.number);
    let mut advance = |position, granules| {
        let distance = out.binary(BinaryOp::Mul, granules, granule);
        let reached = out.binary(BinaryOp::Add, position, distance);
        out.binary(BinaryOp::Minimum, reached, whole.end)
    };
    let start = advance(whole.start, before);
    let end = advance(start, share);
    (out.kernel.axes.push(AxisDef { start, end, origin: AxisOrigin::Range(span), ..whole }), before)
}

/// Makes the blocks of `serial` count from `first`.
fn renumber_blocks(kernel: &mut Kernel, serial: OpId, first: Value) {
    let (number, location) =
        (kernel.ops[serial].kind.splits()[0].number, kernel.ops[serial].location.clone());
    let sum = OpKind::Map(Elementwise::Binary(BinaryOp::Add), [first, number].into_iter().collect());
    let id = kernel.add_op(sum.clone(), [(DType::I64, AxisSet::new())], location);
    replace_uses(kernel, &HashMap::from([(number, kernel.ops[id].results[0])]));
    kernel.ops[id].kind = sum;
    region_mut(kernel, serial, 0).ops.insert(0, id);
}

fn merge_runs(kernel: &mut Kernel, site: Site<'_>, runs: Axis, partials: &[Partial]) {
    let Op { kind, location, .. } = kernel.ops[site.op].clone();
    let OpKind::Serial { reverse, init, merge: Some(merge), .. } = kind else { return };
    let (earlier, later) = merge.params.split_at(init.len());
    let (split, mut ops, mut loaded) =
        (kernel.add_split(runs, Some(1), location.clone()), Vec::new(), HashMap::new());
    let out = &mut Appender { kernel, ops: &mut ops, location };
    for (&carry, partial) in later.iter().zip(partials) {
        let (apart, _) = dimensions(out.kernel, site.splits, carry);
        let numbers = apart.iter().chain([&split]).map(|split| split.number);
        let access = partial_access(out, partial.tensor, numbers, partial.kept.iter().copied());
        loaded.insert(carry, out.load(access, None));
    }
    let body = Region { params: earlier.to_vec(), ops: [ops, merge.ops].concat(), results: merge.results };
    kernel.ops[site.op].kind = OpKind::Serial { split, reverse, init, body, merge: None };
    replace_uses(kernel, &loaded);
}

/// A carry's partial results have a dimension for each block that it lacks, one for the runs, and its own axes.
fn dimensions(kernel: &Kernel, splits: &[Split], carry: Value) -> (Vec<Split>, AxisSet) {
    let kept = kernel.axes_of(carry).clone();
    (splits.iter().copied().filter(|split| !kept.contains(split.block)).collect(), kept)
}

fn partial_access(
    out: &mut Appender<'_>,
    tensor: TensorId,
    numbers: impl Iterator<Item = Value>,
    kept: impl IntoIterator<Item = Axis>,
) -> Access {
    let positions = kept.into_iter().map(|axis| out.positions(axis));
    element_of(tensor, numbers.chain(positions))
}
