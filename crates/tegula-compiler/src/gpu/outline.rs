//! Cuts a kernel into the grids that a GPU runs, and the loops and branches that the host runs around them.
//!
//! Each outermost `parallel` is a grid. So is each stretch of work between them, with one program, and its results
//! pass to later grids through memory. Nested `parallel`s join the grid of the outer one where they can:
//!
//! ```text
//! parallel(r) {                       grid over (r, c):  first(c)
//!     parallel(c) { first(c) }   ⟶    grid over (r, c):  total = …; second(c, total)
//!     total = …
//!     parallel(c) { second(c, total) }
//! }
//! ```

use cranelift_entity::EntitySet;
use tegula_ir::{Kernel, OpId, OpKind, Region, Split, Value};

use super::snapshots::stored_by;
use crate::survey::Survey;

#[derive(Clone, Debug)]
pub(super) enum Step {
    /// The nest with this number.
    Launch(usize),
    /// A `serial` or a branch, with the steps of each of its regions.
    Control(OpId, Vec<Vec<Step>>),
}

/// What each program of one grid does.
#[derive(Clone, Debug, Default)]
pub(super) struct Nest {
    pub(super) items: Vec<Item>,
    /// Its number, if it is one of several that were made from one `parallel`.
    pub(super) part: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    /// The rest is done for one block, which the program's number chooses.
    Enter(Split),
    Run(OpId),
    /// Gives the carry or the results of the host's control flow their values.
    Pass {
        from: Vec<Value>,
        to: Vec<Value>,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Outline {
    pub(super) steps: Vec<Step>,
    pub(super) nests: Vec<Nest>,
}

impl Nest {
    pub(super) fn splits(&self) -> impl DoubleEndedIterator<Item = Split> + '_ {
        self.items.iter().filter_map(|item| if let Item::Enter(split) = item { Some(*split) } else { None })
    }

    /// The operations that it runs directly.
    pub(super) fn region(&self) -> Region {
        let ops =
            self.items.iter().filter_map(|item| if let Item::Run(op) = item { Some(*op) } else { None });
        Region { ops: ops.collect(), ..Region::default() }
    }

    /// Whether the program enters no further block, and passes nothing on, between these operations.
    pub(super) fn is_entered_together(&self, first: OpId, later: OpId) -> bool {
        let is_run = |item: &Item, id| matches!(item, Item::Run(own) if *own == id);
        let between = self.items.iter().skip_while(|item| !is_run(item, first));
        between.take_while(|item| !is_run(item, later)).all(|item| matches!(item, Item::Run(_)))
    }

    pub(super) fn has_one_program(&self) -> bool {
        self.splits().next().is_none()
    }
}

/// A `parallel` of no more than `few_programs` is worth cutting up even if its programs then repeat some work.
pub(super) fn outline(survey: &Survey<'_>, snapshots: &EntitySet<Value>, few_programs: u64) -> Outline {
    let mut outliner = Outliner { survey, kernel: survey.kernel, snapshots, few_programs, nests: Vec::new() };
    let steps = outliner.host_region(&survey.kernel.body, &[]);
    Outline { steps, nests: outliner.nests }
}

struct Outliner<'a> {
    survey: &'a Survey<'a>,
    kernel: &'a Kernel,
    snapshots: &'a EntitySet<Value>,
    few_programs: u64,
    nests: Vec<Nest>,
}

impl Outliner<'_> {
    /// The region's results go to `receivers`.
    fn host_region(&mut self, region: &Region, receivers: &[Value]) -> Vec<Step> {
        let (mut steps, mut stretch) = (Vec::new(), Vec::new());
        for &id in &region.ops {
            let op = &self.kernel.ops[id];
            if !self.holds_parallel(id) {
                stretch.extend(self.needs_a_program(id).then_some(Item::Run(id)));
                continue;
            }
            if let OpKind::Serial { init, body, .. } = &op.kind {
                stretch.extend(pass(init, &body.params));
            }
            steps.extend(self.launch(Nest { items: std::mem::take(&mut stretch), part: None }));
            match &op.kind {
                OpKind::Parallel { .. } => {
                    let grids = self.grids(Vec::new(), id, 1);
                    let are_parts = grids.len() > 1;
                    for (number, items) in grids.into_iter().enumerate() {
                        steps.extend(self.launch(Nest { items, part: are_parts.then_some(number) }));
                    }
                }
                OpKind::Serial { body, .. } => {
                    steps.push(Step::Control(id, vec![self.host_region(body, &body.params)]))
                }
                other => {
                    let arms = other.regions().into_iter().map(|arm| self.host_region(arm, &op.results));
                    steps.push(Step::Control(id, arms.collect()));
                }
            }
        }
        stretch.extend(pass(&region.results, receivers));
        steps.extend(self.launch(Nest { items: stretch, part: None }));
        steps
    }

    fn launch(&mut self, nest: Nest) -> Option<Step> {
        (!nest.items.is_empty()).then(|| {
            self.nests.push(nest);
            Step::Launch(self.nests.len() - 1)
        })
    }

    /// The grids for the `parallel` `id`, each starting with `prefix`, which has about `programs` programs.
    fn grids(&self, mut prefix: Vec<Item>, id: OpId, programs: u64) -> Vec<Vec<Item>> {
        let OpKind::Parallel { splits, body } = &self.kernel.ops[id].kind else { return Vec::new() };
        let lengths = &self.survey.lengths;
        let blocks = |split: &Split| {
            lengths.estimate(split.span).div_ceil(lengths.block_size(split.block).unwrap_or(1))
        };
        let programs = splits.iter().map(blocks).fold(programs, u64::saturating_mul);
        prefix.extend(splits.iter().copied().map(Item::Enter));
        let whole = || vec![prefix.iter().cloned().chain(body.ops.iter().copied().map(Item::Run)).collect()];
        self.cut_up(&prefix, &body.ops, programs).unwrap_or_else(whole)
    }

    fn cut_up(&self, prefix: &[Item], ops: &[OpId], programs: u64) -> Option<Vec<Vec<Item>>> {
        let is_nest = |&id: &OpId| matches!(self.kernel.ops[id].kind, OpKind::Parallel { .. });
        let (nests, others): (Vec<OpId>, Vec<OpId>) = ops.iter().copied().partition(is_nest);
        let is_free_of_cost = nests.len() == 1 && !others.iter().any(|&id| self.needs_a_program(id));
        if nests.is_empty() || !(is_free_of_cost || programs <= self.few_programs) {
            return None;
        }
        let (mut grids, mut done) = (Vec::new(), 0);
        for part in ops.chunk_by(|first, second| !is_nest(first) && !is_nest(second)) {
            let earlier = &ops[..done];
            done += part.len();
            if stored_by(self.kernel, part).is_empty() {
                continue;
            }
            let repeated = self.ingredients(earlier, part)?;
            let items = prefix.iter().cloned().chain(repeated.into_iter().map(Item::Run));
            match part {
                [nest] if is_nest(nest) => grids.extend(self.grids(items.collect(), *nest, programs)),
                _ => grids.push(items.chain(part.iter().copied().map(Item::Run)).collect()),
            }
        }
        Some(grids)
    }

    /// The operations of `earlier` that `part` needs, if doing them again just before it gives the same.
    fn ingredients(&self, earlier: &[OpId], part: &[OpId]) -> Option<Vec<OpId>> {
        let (kernel, mut needed, mut ingredients) = (self.kernel, EntitySet::new(), Vec::new());
        let mut stored = stored_by(kernel, part);
        part.iter().for_each(|&id| self.note_reads(id, &mut needed));
        for &id in earlier.iter().rev() {
            let own_stores = stored_by(kernel, &[id]);
            stored.extend(own_stores.iter());
            if !kernel.ops[id].results.iter().any(|&result| needed.contains(result)) {
                continue;
            }
            let mut is_repeatable = own_stores.is_empty();
            kernel.walk(&Region { ops: vec![id], ..Region::default() }, &mut |_, op| {
                is_repeatable &= op.kind.access().is_none_or(|access| !stored.contains(access.tensor));
            });
            ingredients.push(is_repeatable.then_some(id)?);
            self.note_reads(id, &mut needed);
        }
        ingredients.reverse();
        Some(ingredients)
    }

    fn note_reads(&self, id: OpId, needed: &mut EntitySet<Value>) {
        let kernel = self.kernel;
        kernel.walk(&Region { ops: vec![id], ..Region::default() }, &mut |_, op| {
            needed.extend(op.kind.operands());
            needed.extend(op.kind.regions().into_iter().flat_map(|region| region.results.iter().copied()));
            let axes = kernel.union_of_axes(op.results.iter().copied());
            let spans = op.kind.splits().iter().map(|split| split.span);
            let ancestors = axes.iter().chain(spans).flat_map(|axis| kernel.lineage(axis));
            needed.extend(ancestors.flat_map(|axis| [kernel.axes[axis].start, kernel.axes[axis].end]));
        });
    }

    /// Anything else is worked out by whatever needs it.
    fn needs_a_program(&self, id: OpId) -> bool {
        match self.kernel.ops[id].results[..] {
            [result] if self.survey.is_pointwise(result) => self.snapshots.contains(result),
            [result] => {
                !self.survey.lengths.is_launch_uniform(result) && self.kernel.as_constant(result).is_none()
            }
            _ => true,
        }
    }

    fn holds_parallel(&self, id: OpId) -> bool {
        let mut found = false;
        self.kernel.walk(&Region { ops: vec![id], ..Region::default() }, &mut |_, op| {
            found |= matches!(op.kind, OpKind::Parallel { .. });
        });
        found
    }
}

fn pass(from: &[Value], to: &[Value]) -> Option<Item> {
    (!to.is_empty()).then(|| Item::Pass { from: from.to_vec(), to: to.to_vec() })
}
