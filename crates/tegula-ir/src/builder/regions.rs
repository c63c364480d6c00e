//! Loops and conditions.

use cranelift_entity::packed_option::ReservedValue;

use super::axes::AxisFacts;
use super::emit::ValueFacts;
use super::{Builder, Checked};
use crate::{
    Axis, AxisDef, AxisSet, DType, Diagnostic, DiagnosticKind, Location, OpKind, Region, Source, Split,
    Value, ValueDef,
};

/// An axis, and how a loop walks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub axis: Axis,
    pub cut: Cut,
    /// Last block first. It makes no difference to `parallel`, which has no order.
    pub reverse: bool,
}

/// How a loop cuts its span into blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The compiler chooses the size.
    Free,
    /// `tile(size)`.
    Pinned(i64),
    /// `each()`: the block's [`index`](Builder::index) is one position, with no axes.
    Each,
}

impl From<Axis> for Span {
    fn from(axis: Axis) -> Self {
        Self { axis, cut: Cut::Free, reverse: false }
    }
}

/// Tells regions apart, also after they are closed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RegionId(u64);

impl RegionId {
    pub(super) const TOP: Self = Self(0);
}

/// An open region.
#[derive(Debug)]
pub(super) struct Frame {
    pub(super) id: RegionId,
    pub(super) region: Region,
    pub(super) construct: Construct,
    pub(super) splits: Vec<Split>,
    pub(super) location: Location,
}

#[derive(Debug)]
pub(super) enum Construct {
    Parallel,
    Serial {
        reverse: bool,
        init: Vec<Value>,
    },
    /// The step of a fold.
    Fold {
        reverse: bool,
        init: Vec<Value>,
    },
    Merge {
        split: Split,
        reverse: bool,
        init: Vec<Value>,
        body: Region,
    },
    /// The `combine` of a custom reduction or scan.
    Join,
    Then {
        condition: Value,
    },
    Otherwise {
        condition: Value,
        then: Region,
        then_id: RegionId,
    },
}

impl Builder {
    /// Starts the body of a `parallel`, and gives a block for each span.
    pub fn open_parallel(&mut self, spans: &[Span]) -> Vec<Axis> {
        self.attempt(vec![Axis::reserved_value(); spans.len()], |builder| {
            if spans.is_empty() {
                return Err(builder.error("`parallel` needs at least one span"));
            }
            builder.open(Construct::Parallel)?;
            spans.iter().map(|&span| builder.split(span, true)).collect()
        })
    }

    pub fn close_parallel(&mut self) {
        self.attempt((), |builder| {
            let Some(Frame { construct: Construct::Parallel, splits, region, location, .. }) =
                builder.frames.pop()
            else {
                return Err(builder.unbalanced());
            };
            builder.place(OpKind::Parallel { splits, body: region }, &[], location);
            Ok(())
        });
    }

    /// Starts the body of a `serial`, and gives its block and its carry.
    pub fn open_serial(&mut self, span: Span, init: &[Value]) -> (Axis, Vec<Value>) {
        self.open_walk("serial", span, init, Construct::Serial { reverse: span.reverse, init: init.to_vec() })
    }

    /// Ends the body of a `serial` with the next carry, and gives the last one.
    pub fn close_serial(&mut self, next: &[Value]) -> Vec<Value> {
        self.attempt(poison(next), |builder| {
            let carry = builder.current_region().params.clone();
            let Frame { construct: Construct::Serial { reverse, init }, splits, region, location, .. } =
                builder.close_with_carry(&carry, next, "the body of `serial`")?
            else {
                return Err(builder.unbalanced());
            };
            let serial = OpKind::Serial { split: splits[0], reverse, init, body: region, merge: None };
            Ok(builder.place(serial, &carry, location))
        })
    }

    pub(super) fn open_walk(
        &mut self,
        name: &str,
        span: Span,
        init: &[Value],
        construct: Construct,
    ) -> (Axis, Vec<Value>) {
        self.attempt((Axis::reserved_value(), poison(init)), |builder| {
            for &value in init {
                builder.check_value(value)?;
                builder.check_hides_blocking(value, "the initial carry")?;
            }
            builder.check_tile_axis(span.axis)?;
            if !init.is_empty() {
                builder.check_combinable(span.axis, &format!("the carry of this `{name}`"))?;
            }
            builder.open(construct)?;
            let block = builder.split(span, false)?;
            let carry = init.iter().map(|&value| builder.add_carry(value)).collect();
            Ok((block, carry))
        })
    }

    /// Ends the open region, which is `what`, with `next` in the types of `carry`.
    pub(super) fn close_with_carry(&mut self, carry: &[Value], next: &[Value], what: &str) -> Checked<Frame> {
        self.check_same_types(carry, next, "the initial carry", what)?;
        for (&current, &value) in carry.iter().zip(next) {
            let axes = self.kernel.axes_of(current).clone();
            self.check_no_extra_axes(value, &axes, "the next carry", "the initial carry")?;
            self.check_hides_blocking(value, "the next carry")?;
            let result = self.emit_broadcast(value, &axes);
            self.current_region().results.push(result);
        }
        self.frames.pop().ok_or_else(|| self.unbalanced())
    }

    /// Starts the region that runs if `condition` holds. [`close_when`](Self::close_when) ends it, or
    /// [`open_else`](Self::open_else) and [`close_branch`](Self::close_branch) do.
    pub fn open_if(&mut self, condition: Value) {
        self.attempt((), |builder| {
            builder.check_bool(condition, "a condition")?;
            let help =
                "choose for each position with `select` or `store_if`, or reduce it with `any` or `all`";
            builder.check_no_axes(condition, "a condition", help)?;
            builder.open(Construct::Then { condition })
        });
    }

    /// Ends a condition that has one arm and no results.
    pub fn close_when(&mut self) {
        self.open_else(&[]);
        self.close_branch(&[]);
    }

    /// Ends the first arm with its results, and starts the second.
    pub fn open_else(&mut self, results: &[Value]) {
        self.attempt((), |builder| {
            let Frame { construct: Construct::Then { condition }, id, region, location, .. } =
                builder.close_arm(results)?
            else {
                return Err(builder.unbalanced());
            };
            builder.location = location;
            builder.open(Construct::Otherwise { condition, then: region, then_id: id })
        });
    }

    /// Replaces the results of the first arm while the second is open, for a front end that learns only from both
    /// arms which variables they assign.
    pub fn amend_first_arm(&mut self, results: &[Value]) {
        self.attempt((), |builder| {
            let Some(mut second) = builder.frames.pop() else { return Err(builder.unbalanced()) };
            let Construct::Otherwise { condition, ref mut then, then_id } = second.construct else {
                return Err(builder.unbalanced());
            };
            builder.frames.push(Frame {
                id: then_id,
                region: std::mem::take(then),
                construct: Construct::Then { condition },
                splits: Vec::new(),
                location: second.location.clone(),
            });
            *then = builder.close_arm(results)?.region;
            builder.frames.push(second);
            Ok(())
        });
    }

    /// Ends the second arm with its results. Each result of the whole has the axes of both arms'.
    pub fn close_branch(&mut self, results: &[Value]) -> Vec<Value> {
        self.attempt(poison(results), |builder| {
            if let Some(Frame { construct: Construct::Otherwise { then, .. }, .. }) = builder.frames.last() {
                builder.check_same_types(&then.results, results, "the first arm", "the second arm")?;
            }
            let Frame {
                construct: Construct::Otherwise { condition, mut then, .. },
                mut region,
                location,
                ..
            } = builder.close_arm(results)?
            else {
                return Err(builder.unbalanced());
            };
            let mut revealed = Vec::new();
            for place in 0..results.len() {
                let pair = [then.results[place], region.results[place]];
                let axes = builder.kernel.union_of_axes(pair);
                builder.check_axis_count(&axes)?;
                revealed.push(pair.iter().find_map(|&value| builder.value_facts[value].reveals_block));
                builder.broadcast_result(&mut then, place, &axes);
                builder.broadcast_result(&mut region, place, &axes);
            }
            let models = then.results.clone();
            let merged = builder.place(OpKind::If { condition, then, otherwise: region }, &models, location);
            for (&value, block) in merged.iter().zip(revealed) {
                builder.value_facts[value].reveals_block = block;
            }
            Ok(merged)
        })
    }

    pub(super) fn current_region_id(&self) -> RegionId {
        self.frames.last().map_or(RegionId::TOP, |frame| frame.id)
    }

    /// The blocks of the open loops, outermost first.
    pub(super) fn open_blocks(&self) -> impl Iterator<Item = Axis> {
        self.frames.iter().flat_map(|frame| &frame.splits).map(|split| split.block)
    }

    /// Where the innermost open `when` or `branch` is.
    pub(super) fn enclosing_condition(&self) -> Option<&Location> {
        let mut arms = self
            .frames
            .iter()
            .filter(|frame| matches!(frame.construct, Construct::Then { .. } | Construct::Otherwise { .. }));
        arms.next_back().map(|frame| &frame.location)
    }

    pub(super) fn check_all_closed(&self) -> Checked<()> {
        let Some(frame) = self.frames.last() else { return Ok(()) };
        Err(Diagnostic::new(DiagnosticKind::Kernel, "this region was left before its end")
            .at(&frame.location)
            .with_help("every region is traced to its end; skip work at run time with `when`"))
    }

    pub(super) fn unbalanced(&self) -> Diagnostic {
        self.error("this ends a region that is not the innermost open one")
    }

    pub(super) fn open(&mut self, construct: Construct) -> Checked<()> {
        self.last_region.0 += 1;
        self.frames.push(Frame {
            id: self.last_region,
            region: Region::default(),
            construct,
            splits: Vec::new(),
            location: self.location.clone(),
        });
        self.check_depth()
    }

    fn check_depth(&self) -> Checked<()> {
        if self.frames.iter().map(|frame| frame.splits.len().max(1)).sum::<usize>() <= Self::MAX_DEPTH {
            return Ok(());
        }
        Err(self
            .error(format!("loops and conditions may nest at most {} deep", Self::MAX_DEPTH))
            .with_help("join conditions with `&`, or choose between values with `select`"))
    }

    /// Adds a block of `span` to the loop that was just opened.
    fn split(&mut self, span: Span, parallel: bool) -> Checked<Axis> {
        self.check_tile_axis(span.axis)?;
        self.check_walkable(span.axis)?;
        let pinned = match span.cut {
            Cut::Free => None,
            Cut::Each => Some(1),
            Cut::Pinned(size) if size > 0 => Some(size.unsigned_abs()),
            Cut::Pinned(size) => {
                return Err(self.error(format!("a block's size must be positive, not {size}")));
            }
        };
        let split = self.kernel.add_split(span.axis, pinned, self.location.clone());
        let is_free = parallel && pinned.is_none();
        let free_block = self.axis_facts[span.axis].free_block.or(is_free.then_some(split.block));
        let single_index = span.cut == Cut::Each;
        let number = pinned.map(|_| split.number);
        self.axis_facts[split.block] = AxisFacts { single_index, number, free_block, ..AxisFacts::default() };

        let AxisDef { start, end, .. } = self.kernel.axes[split.block];
        let facts =
            ValueFacts { region: self.current_region_id(), non_negative: true, ..ValueFacts::default() };
        let reveals_block = free_block.map(|_| split.block);
        for value in [start, end, split.number] {
            let is_position = single_index && value != split.number;
            self.value_facts[value] = if is_position { facts } else { ValueFacts { reveals_block, ..facts } };
        }
        if let Some(frame) = self.frames.last_mut() {
            frame.splits.push(split);
        }
        self.check_depth().map(|()| split.block)
    }

    pub(super) fn add_carry(&mut self, init: Value) -> Value {
        self.add_parameter(self.kernel.dtype(init), self.kernel.axes_of(init).clone())
    }

    pub(super) fn add_parameter(&mut self, dtype: DType, axes: AxisSet) -> Value {
        let carry = self.kernel.values.push(ValueDef { dtype, axes, source: Source::Carry });
        self.value_facts[carry].region = self.current_region_id();
        self.current_region().params.push(carry);
        carry
    }

    /// Checks that `given`, which `second` returns, matches the `expected` of `first` in number and types.
    pub(super) fn check_same_types(
        &self,
        expected: &[Value],
        given: &[Value],
        first: &str,
        second: &str,
    ) -> Checked<()> {
        let expected: Vec<_> = expected.iter().map(|&value| self.kernel.dtype(value).name()).collect();
        let given: Vec<_> =
            given.iter().map(|&value| Ok(self.check_value(value)?.name())).collect::<Checked<_>>()?;
        if expected == given {
            return Ok(());
        }
        let (expected, given) = (expected.join(", "), given.join(", "));
        Err(self
            .error(format!("{first} gives `({expected})`, but {second} gives `({given})`"))
            .with_help("both must give the same element types, in the same order"))
    }

    fn close_arm(&mut self, results: &[Value]) -> Checked<Frame> {
        for &value in results {
            self.check_value(value)?;
        }
        let mut frame = self.frames.pop().ok_or_else(|| self.unbalanced())?;
        let axes = self.kernel.union_of_axes(results.iter().copied());
        if let Some(local) = axes.iter().find(|&axis| !self.axis_is_in_scope(axis)) {
            return Err(self
                .error(format!(
                    "a result of `branch` has {}, which exists only in one arm",
                    self.describe(local)
                ))
                .with_help("make that axis before the `branch`, or reduce over it in the arm"));
        }
        frame.region.results = results.to_vec();
        Ok(frame)
    }

    /// Gives the result at `place` of a closed region all of `axes`.
    fn broadcast_result(&mut self, region: &mut Region, place: usize, axes: &AxisSet) {
        let value = region.results[place];
        if self.kernel.axes_of(value) != axes {
            let result_type = (self.kernel.dtype(value), axes.clone());
            let op = self.kernel.add_op(OpKind::Broadcast(value), [result_type], self.location.clone());
            region.ops.push(op);
            region.results[place] = self.kernel.ops[op].results[0];
        }
    }

    /// Adds a finished loop or condition, whose results have the types of `models`.
    pub(super) fn place(&mut self, kind: OpKind, models: &[Value], location: Location) -> Vec<Value> {
        let types: Vec<_> = models
            .iter()
            .map(|&model| (self.kernel.dtype(model), self.kernel.axes_of(model).clone()))
            .collect();
        let op = self.kernel.add_op(kind, types, location);
        self.current_region().ops.push(op);
        let results = self.kernel.ops[op].results.to_vec();
        for &result in &results {
            self.value_facts[result].region = self.current_region_id();
        }
        results
    }
}

/// As many poison values as there are `values`.
pub(super) fn poison(values: &[Value]) -> Vec<Value> {
    vec![Value::reserved_value(); values.len()]
}
