//! Making axes, asking about them, and naming them in errors.

use cranelift_entity::packed_option::ReservedValue;

use super::{Builder, Checked};
use crate::{Axis, AxisDef, AxisOrigin, AxisSet, BinaryOp, DType, Elementwise, OpKind, Value};

/// The name of an axis that the user has not named. No identifier looks like it.
const UNNAMED: &str = "axis(..)";

/// What the builder knows about an axis beyond its definition.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AxisFacts {
    /// The user gave this very axis its name, so errors need not say what it came from.
    pub(super) renamed: bool,
    /// Only absent optional arguments have it.
    pub(super) absent: bool,
    /// A step of `each()`, which is never an axis of a tile.
    pub(super) single_index: bool,
    /// The number of a pinned block.
    pub(super) number: Option<Value>,
    /// The outermost unpinned `parallel` block that this is, or is derived from.
    pub(super) free_block: Option<Axis>,
}

impl Builder {
    /// A new axis over `0..extent`. It is empty if the launch-uniform `extent` is negative.
    pub fn axis(&mut self, extent: Value) -> Axis {
        self.attempt(Axis::reserved_value(), |builder| {
            let extent = builder.uniform_integer(extent, "the extent of an axis")?;
            let zero = builder.emit_constant(0_i64);
            let end = builder.emit_binary(BinaryOp::Maximum, extent, zero);
            Ok(builder.add_whole_axis(UNNAMED, end))
        })
    }

    /// A second identity over the positions of `axis`.
    pub fn alias(&mut self, axis: Axis) -> Axis {
        self.attempt(Axis::reserved_value(), |builder| {
            builder.check_tile_axis(axis)?;
            let AxisDef { start, end, .. } = builder.kernel.axes[axis];
            Ok(builder.add_derived_axis(axis, AxisOrigin::Alias(axis), start, end))
        })
    }

    /// A new axis over the positions of `axis` that lie in `start..end`.
    pub fn range(&mut self, axis: Axis, start: Value, end: Value) -> Axis {
        self.attempt(Axis::reserved_value(), |builder| {
            builder.check_tile_axis(axis)?;
            let (start, end) = (builder.bound(start)?, builder.bound(end)?);
            let AxisDef { start: lowest, end: highest, .. } = builder.kernel.axes[axis];
            let start = builder.emit_binary(BinaryOp::Maximum, start, lowest);
            let start = builder.emit_binary(BinaryOp::Minimum, start, highest);
            let end = builder.emit_binary(BinaryOp::Minimum, end, highest);
            let end = builder.emit_binary(BinaryOp::Maximum, end, start);
            Ok(builder.add_derived_axis(axis, AxisOrigin::Range(axis), start, end))
        })
    }

    /// Gives `axis` the name that errors call it by.
    pub fn name_axis(&mut self, axis: Axis, name: &str) {
        self.attempt((), |builder| {
            builder.check_axis(axis)?;
            name.clone_into(&mut builder.kernel.axes[axis].name);
            builder.axis_facts[axis].renamed = true;
            Ok(())
        });
    }

    /// The positions of `axis`. For a step of `each()`, this is one position with no axes.
    pub fn index(&mut self, axis: Axis) -> Value {
        self.attempt_tile(|builder| builder.positions(axis))
    }

    /// How many positions `axis` has.
    pub fn len(&mut self, axis: Axis) -> Value {
        self.attempt_tile(|builder| {
            builder.check_axis(axis)?;
            Ok(builder.emit_len(axis))
        })
    }

    /// The first position of `axis`.
    pub fn start(&mut self, axis: Axis) -> Value {
        self.attempt_tile(|builder| builder.check_axis(axis).map(|()| builder.kernel.axes[axis].start))
    }

    /// One past the last position of `axis`.
    pub fn end(&mut self, axis: Axis) -> Value {
        self.attempt_tile(|builder| builder.check_axis(axis).map(|()| builder.kernel.axes[axis].end))
    }

    /// The place of a pinned block among its siblings.
    pub fn number(&mut self, block: Axis) -> Value {
        self.attempt_tile(|builder| {
            builder.check_axis(block)?;
            builder.axis_facts[block].number.ok_or_else(|| {
                builder
                    .error(format!(
                        "{} has no number, because its size is not pinned",
                        builder.describe(block)
                    ))
                    .with_help("pin the size in the loop's span, as in `.tile(64)`")
            })
        })
    }

    pub(super) fn positions(&mut self, axis: Axis) -> Checked<Value> {
        self.check_axis(axis)?;
        Ok(if self.axis_facts[axis].single_index {
            self.kernel.axes[axis].start
        } else {
            self.emit(OpKind::Index(axis), DType::I64, AxisSet::of(axis))
        })
    }

    pub(super) fn emit_len(&mut self, axis: Axis) -> Value {
        let AxisDef { start, end, .. } = self.kernel.axes[axis];
        let len = self.emit_binary(BinaryOp::Sub, end, start);
        self.value_facts[len].non_negative = true;
        len
    }

    /// Checks that `value` is an integer tile, and gives it as `i64`.
    pub(super) fn position(&mut self, value: Value, what: &str) -> Checked<Value> {
        match self.check_value(value)? {
            // Wrapping would turn a huge bound into a negative one.
            DType::U64 => Ok(self.emit_map(Elementwise::SaturatingCast(DType::I64), &[value])),
            dtype if dtype.is_integer() => Ok(self.emit_cast(value, DType::I64)),
            dtype => Err(self
                .error(format!("{what} must be an integer, not `{dtype}`"))
                .with_help("`cast` it to an integer type")),
        }
    }

    pub(super) fn add_whole_axis(&mut self, name: &str, end: Value) -> Axis {
        let start = self.emit_constant(0_i64);
        let location = self.location.clone();
        self.kernel.axes.push(AxisDef {
            name: name.to_owned(),
            start,
            end,
            origin: AxisOrigin::Whole,
            location,
        })
    }

    pub(super) fn axis_is_in_scope(&self, axis: Axis) -> bool {
        let AxisDef { start, end, .. } = self.kernel.axes[axis];
        self.is_in_scope(start) && self.is_in_scope(end)
    }

    /// Checks that `axis` may be used here.
    pub(super) fn check_axis(&self, axis: Axis) -> Checked<()> {
        let definition = self.kernel.axes.get(axis).ok_or_else(|| self.foreign("axis"))?;
        if self.axis_facts[axis].absent {
            return Err(self
                .error(format!(
                    "`{}` has no extent, because every argument that has it is absent",
                    definition.name
                ))
                .with_help("use it only where one of those arguments is present"));
        }
        if !self.axis_is_in_scope(axis) {
            return Err(self
                .error(format!("{} is used outside the region that made it", self.describe(axis)))
                .with_related(&definition.location, "made here")
                .with_help("move this use inside that region"));
        }
        Ok(())
    }

    /// Checks that `axis` may be used here as an axis of a tile.
    pub(super) fn check_tile_axis(&self, axis: Axis) -> Checked<()> {
        self.check_axis(axis)?;
        if self.axis_facts[axis].single_index {
            return Err(self
                .error(format!("{} is a single position, not an axis", self.describe(axis)))
                .with_help("leave it out, or use `.tile(1)` in place of `.each()`"));
        }
        Ok(())
    }

    /// Checks a list of the axes of a tile.
    pub(super) fn axis_set(&self, axes: &[Axis]) -> Checked<AxisSet> {
        for (place, &axis) in axes.iter().enumerate() {
            self.check_tile_axis(axis)?;
            if axes[..place].contains(&axis) {
                return Err(self.error(format!("{} is listed twice", self.describe(axis))).with_help(
                    "a tile has each axis once; `alias()` gives a second one over the same positions",
                ));
            }
        }
        Ok(axes.iter().copied().collect())
    }

    /// Checks that `value`, which is used as `what`, has no axes.
    pub(super) fn check_no_axes(&self, value: Value, what: &str, help: &str) -> Checked<()> {
        let axes = self.kernel.axes_of(value);
        if axes.is_empty() {
            return Ok(());
        }
        let message = format!("{what} must have no axes, but this one has {}", self.describe_all(axes));
        Err(self.error(message).with_help(help))
    }

    /// An axis in the user's terms, such as "the block of `m` (line 12)".
    pub(super) fn describe(&self, axis: Axis) -> String {
        let AxisDef { name, origin, location, .. } = &self.kernel.axes[axis];
        let facts = self.axis_facts[axis];
        let line = location.line;
        match origin {
            AxisOrigin::Whole if name == UNNAMED => format!("`{name}` (line {line})"),
            AxisOrigin::Whole => format!("`{name}`"),
            _ if facts.renamed => format!("`{name}` (line {line})"),
            _ if facts.single_index => format!("the index of `{name}` (line {line})"),
            AxisOrigin::Alias(_) => format!("the alias of `{name}` (line {line})"),
            AxisOrigin::Range(_) => format!("the range of `{name}` (line {line})"),
            AxisOrigin::Block { .. } => format!("the block of `{name}` (line {line})"),
        }
    }

    pub(super) fn describe_all(&self, axes: &AxisSet) -> String {
        let names: Vec<_> = axes.iter().map(|axis| self.describe(axis)).collect();
        match &names[..] {
            [] => "no axes".to_owned(),
            [only] => only.clone(),
            [others @ .., last] => format!("{} and {last}", others.join(", ")),
        }
    }

    fn bound(&mut self, value: Value) -> Checked<Value> {
        let what = "a bound of `range`";
        let value = self.position(value, what)?;
        let help = "use a block's `start()` or `end()`, or walk that axis with `each()`";
        self.check_no_axes(value, what, help).map(|()| value)
    }

    fn add_derived_axis(&mut self, parent: Axis, origin: AxisOrigin, start: Value, end: Value) -> Axis {
        let name = self.kernel.axes[parent].name.clone();
        let axis =
            self.kernel.axes.push(AxisDef { name, start, end, origin, location: self.location.clone() });
        self.axis_facts[axis].free_block = self.axis_facts[parent].free_block;
        axis
    }
}
