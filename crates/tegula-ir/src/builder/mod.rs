//! The checked builder. Every rule of the language lives here, so that all front ends share it.
//!
//! A front end says where the user's code is with [`Builder::set_location`], and calls one method for each
//! thing that the code does. Regions are opened and closed by calls:
//!
//! ```
//! use tegula_ir::{Builder, DType, TensorRole};
//!
//! let mut builder = Builder::new("copy");
//! let n = builder.extent("n");
//! let shape = [builder.len(n)];
//! let x = builder.tensor("x", DType::F32, TensorRole::Input, &shape);
//! let y = builder.tensor("y", DType::F32, TensorRole::Output, &shape);
//! let i = builder.open_parallel(&[n.into()])[0];
//! let value = builder.load(x, &[i.into()], None, None);
//! builder.store(y, &[i.into()], value, None);
//! builder.close_parallel();
//! assert!(builder.finish().is_ok());
//! ```
//!
//! No method panics on a mistake. The first one is kept for [`Builder::finish`], and from then on every method
//! does nothing and returns poison, which is only good for passing back in.

mod axes;
mod blocking;
mod combine;
mod custom;
mod debug;
mod division;
mod elementwise;
mod emit;
mod fold;
mod memory;
mod parameters;
mod partials;
mod random;
mod rearrange;
mod regions;

use std::collections::{BTreeMap, HashMap};

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::ReservedValue;

pub use division::Division;
pub use memory::Subscript;
pub use regions::{Cut, Span};

use crate::{Axis, AxisSet, DType, Diagnostic, DiagnosticKind, Kernel, Location, OpKind, Region, Value};
use axes::AxisFacts;
use emit::ValueFacts;
use partials::Partial;
use regions::{Frame, RegionId};

type Checked<T> = Result<T, Diagnostic>;

/// Records one kernel, and refuses whatever the language does not allow.
#[derive(Debug)]
pub struct Builder {
    /// Its `body` is the top-level region, which is always open.
    kernel: Kernel,
    /// The other open regions, outermost first.
    frames: Vec<Frame>,
    last_region: RegionId,
    value_facts: SecondaryMap<Value, ValueFacts>,
    axis_facts: SecondaryMap<Axis, AxisFacts>,
    /// The latest result of each pure operation, to reuse while it is in scope.
    computed: HashMap<(OpKind, AxisSet), Value>,
    named_extents: HashMap<String, Axis>,
    partials: BTreeMap<Value, Partial>,
    location: Location,
    mistake: Option<Diagnostic>,
}

impl Builder {
    /// The most dimensions that a tensor may have.
    pub const MAX_RANK: usize = 8;
    /// The most axes that one tile may have.
    pub const MAX_TILE_AXES: usize = 12;
    /// The most loops and conditions around one operation. Each span of a `parallel` counts as a loop.
    pub const MAX_DEPTH: usize = 32;
    /// The most operations in a kernel.
    pub const MAX_OPS: usize = 65_536;
    /// The most axes and blocks in a kernel.
    pub const MAX_AXES: usize = 4096;

    pub fn new(name: &str) -> Self {
        Self {
            kernel: Kernel { name: name.to_owned(), ..Kernel::default() },
            frames: Vec::new(),
            last_region: RegionId::TOP,
            value_facts: SecondaryMap::new(),
            axis_facts: SecondaryMap::new(),
            computed: HashMap::new(),
            named_extents: HashMap::new(),
            partials: BTreeMap::new(),
            location: Location::default(),
            mistake: None,
        }
    }

    /// Says where in the user's source the calls that follow come from.
    pub fn set_location(&mut self, location: Location) {
        self.location = location;
    }

    /// The element type of `value`, unless it is poison.
    pub fn dtype(&self, value: Value) -> Option<DType> {
        self.kernel.values.get(value).map(|definition| definition.dtype)
    }

    /// The axes of `value`, unless it is poison.
    pub fn axes_of(&self, value: Value) -> Option<&AxisSet> {
        self.kernel.values.get(value).map(|definition| &definition.axes)
    }

    /// The first mistake, for a front end that stops there.
    pub fn mistake(&self) -> Option<&Diagnostic> {
        self.mistake.as_ref()
    }

    /// Records that the user passed a `what` (a tile, say) of another builder. Only a front end can tell.
    pub fn refuse_foreign(&mut self, what: &str) {
        self.attempt((), |builder| Err(builder.foreign(what)));
    }

    /// The kernel, or the first mistake in it.
    pub fn finish(mut self) -> Result<Kernel, Diagnostic> {
        self.attempt((), |builder| {
            builder.check_all_closed()?;
            builder.check_partials_are_merged()?;
            builder.check_extents_are_bound()
        });
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        crate::verify(&self.kernel)?;
        crate::prove_race_free(&mut self.kernel)?;
        Ok(self.kernel)
    }

    /// Runs one step of the user's code, unless an earlier one failed.
    fn attempt<T>(&mut self, poison: T, step: impl FnOnce(&mut Self) -> Checked<T>) -> T {
        if self.mistake.is_some() {
            return poison;
        }
        step(self).and_then(|outcome| self.check_size().map(|()| outcome)).unwrap_or_else(|mistake| {
            self.mistake = Some(mistake);
            poison
        })
    }

    /// A step that gives a tile.
    fn attempt_tile(&mut self, step: impl FnOnce(&mut Self) -> Checked<Value>) -> Value {
        self.attempt(Value::reserved_value(), |builder| {
            let value = step(builder)?;
            builder.check_axis_count(builder.kernel.axes_of(value))?;
            Ok(value)
        })
    }

    /// A broken rule, at the current location.
    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(DiagnosticKind::Kernel, message).at(&self.location)
    }

    fn foreign(&self, what: &str) -> Diagnostic {
        self.error(format!("this {what} does not belong to the kernel `{}`", self.kernel.name))
            .with_help("make it inside the kernel that uses it; kernels share data through their arguments")
    }

    fn current_region(&mut self) -> &mut Region {
        self.frames.last_mut().map_or(&mut self.kernel.body, |frame| &mut frame.region)
    }

    fn check_size(&self) -> Checked<()> {
        let (limit, what) = if self.kernel.ops.len() > Self::MAX_OPS {
            (Self::MAX_OPS, "operations")
        } else if self.kernel.axes.len() > Self::MAX_AXES {
            (Self::MAX_AXES, "axes and blocks")
        } else {
            return Ok(());
        };
        Err(self
            .error(format!("a kernel may have at most {limit} {what}"))
            .with_help("a plain `for` is unrolled while tracing; write a long loop with `serial`"))
    }

    fn check_axis_count(&self, axes: &AxisSet) -> Checked<()> {
        if axes.len() <= Self::MAX_TILE_AXES {
            return Ok(());
        }
        Err(self
            .error(format!(
                "a tile may have at most {} axes, and this one has {}",
                Self::MAX_TILE_AXES,
                axes.len()
            ))
            .with_help("walk some of them one index at a time, with `each()`"))
    }

    /// Checks that `value` may be used here, and gives its type.
    fn check_value(&self, value: Value) -> Checked<DType> {
        self.check_is_not_partial(value)?;
        self.check_scope(value)
    }

    fn check_scope(&self, value: Value) -> Checked<DType> {
        let dtype = self.dtype(value).ok_or_else(|| self.foreign("tile"))?;
        if self.is_in_scope(value) {
            return Ok(dtype);
        }
        let error = self
            .error("this tile is used outside the region that made it")
            .with_help("return it as a carry of `serial` or a result of `branch`, or store it in `scratch`");
        Err(match self.origin_of(value) {
            Some(origin) => error.with_related(origin, "made here"),
            None => error,
        })
    }

    /// Checks that `value` may be used here as `what`, which must be a `bool` tile.
    fn check_bool(&self, value: Value, what: &str) -> Checked<()> {
        match self.check_value(value)? {
            DType::Bool => Ok(()),
            dtype => Err(self
                .error(format!("{what} must be `bool`, not `{dtype}`"))
                .with_help("compare it with something, as in `x.ne(0)`")),
        }
    }
}
