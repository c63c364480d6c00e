//! What the compiler tells a kernel's author, on any device.

use std::fmt::Write;

use cranelift_entity::SecondaryMap;
use tegula_ir::{Access, Axis, Kernel, Location, OpId, OpKind, Region, Source, Value};

use crate::class::Stride;
use crate::survey::{Survey, cone};

/// A fallback is at most about this much slower, so one on a smaller share of the work cannot matter.
const WORST_SLOWDOWN: f64 = 64.0;

pub(crate) const NO_AXES: &str =
    "its tile has no axes: `each()` gives single positions, where a block gives many";

/// One choice of a plan.
#[derive(Clone, Debug)]
pub struct Remark {
    pub location: Option<Location>,
    /// How many loops or grids are around it.
    pub depth: usize,
    pub text: String,
}

/// A place where the code is much slower than it could be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fallback {
    pub location: Location,
    /// What the code does.
    pub what: String,
    /// What in the kernel or its arguments rules out anything better.
    pub cause: String,
}

/// One line for each remark. Only a line outside the kernel's own file is given with its file's name.
pub(crate) fn outline(kernel: &Kernel, remarks: &[Remark]) -> String {
    let own_file = kernel.tensors.values().next().map(|tensor| &tensor.location.file);
    let mut text = String::new();
    for Remark { location, depth, text: remark } in remarks {
        let place = match location {
            None => String::new(),
            Some(Location { file, line, .. }) if Some(file) == own_file => format!("line {line}: "),
            Some(Location { file, line, .. }) => {
                format!("line {line} of {}: ", file.rsplit(['/', '\\']).next().unwrap_or_default())
            }
        };
        // Writing to a string cannot fail.
        let _ = writeln!(text, "{:1$}{place}{remark}", "", 2 * depth);
    }
    text
}

/// Collects the fallbacks that can matter to a launch's time.
pub(crate) struct Fallbacks<'a> {
    survey: &'a Survey<'a>,
    /// About how many elements each operation handles in a whole launch.
    weights: SecondaryMap<OpId, f64>,
    heaviest: f64,
    heaviest_access: f64,
    found: Vec<Fallback>,
}

impl<'a> Fallbacks<'a> {
    /// The survey must know the plan's block sizes.
    pub(crate) fn new(survey: &'a Survey<'a>) -> Self {
        let mut this = Self {
            survey,
            weights: SecondaryMap::new(),
            heaviest: 0.0,
            heaviest_access: 0.0,
            found: Vec::new(),
        };
        this.weigh(&survey.kernel.body, 1.0);
        this
    }

    fn weigh(&mut self, region: &Region, trips: f64) {
        let (kernel, lengths) = (self.survey.kernel, &self.survey.lengths);
        for &id in &region.ops {
            let op = &kernel.ops[id];
            let axes = kernel.union_of_axes(op.kind.operands().into_iter().chain(op.results.iter().copied()));
            self.weights[id] = trips * lengths.volume(&axes) as f64;
            self.heaviest = self.heaviest.max(self.weights[id]);
            if op.kind.access().is_some() {
                self.heaviest_access = self.heaviest_access.max(self.weights[id]);
            }
            let blocks = op.kind.splits().iter().map(|split| self.blocks(split.span, split.block));
            let trips = trips * blocks.product::<f64>();
            op.kind.regions().into_iter().for_each(|inner| self.weigh(inner, trips));
        }
    }

    /// About how many blocks a span is cut into.
    pub(crate) fn blocks(&self, span: Axis, block: Axis) -> f64 {
        self.survey.lengths.estimate(span).div_ceil(self.survey.lengths.estimate(block)) as f64
    }

    pub(crate) fn weight(&self, id: OpId) -> f64 {
        self.weights[id]
    }

    /// The operation that handles the most elements in `region`.
    pub(crate) fn heaviest_in(&self, region: &Region) -> Option<OpId> {
        let mut heaviest: Option<OpId> = None;
        self.survey.kernel.walk(region, &mut |id, _| {
            if heaviest.is_none_or(|other| self.weights[id] > self.weights[other]) {
                heaviest = Some(id);
            }
        });
        heaviest
    }

    pub(crate) fn add(&mut self, id: OpId, what: impl Into<String>, cause: impl Into<String>) {
        self.add_at(id, id, what, cause);
    }

    /// A fallback on the line of `place`, which slows down the operation `slowed`.
    pub(crate) fn add_at(
        &mut self,
        place: OpId,
        slowed: OpId,
        what: impl Into<String>,
        cause: impl Into<String>,
    ) {
        let ops = &self.survey.kernel.ops;
        let heaviest = if ops[slowed].kind.access().is_some() { self.heaviest_access } else { self.heaviest };
        let fallback =
            Fallback { location: ops[place].location.clone(), what: what.into(), cause: cause.into() };
        let is_known = |known: &Fallback| {
            (&known.location.file, known.location.line, &known.what)
                == (&fallback.location.file, fallback.location.line, &fallback.what)
        };
        if self.weights[slowed] * WORST_SLOWDOWN >= heaviest && !self.found.iter().any(is_known) {
            self.found.push(fallback);
        }
    }

    pub(crate) fn finish(self) -> Vec<Fallback> {
        self.found
    }
}

/// The operation that loads `value`, and its access.
pub(crate) fn load_of(kernel: &Kernel, value: Value) -> Option<(OpId, &Access)> {
    let Source::Result(id) = kernel.values[value].source else { return None };
    Some((id, kernel.ops[id].kind.access()?))
}

/// Why neighbours along `axis` are not neighbours in memory.
pub(crate) fn why_apart(survey: &Survey<'_>, access: &Access, axis: Axis) -> String {
    let kernel = survey.kernel;
    let (tensor, along) = (&kernel.tensors[access.tensor].name, &kernel.axes[axis].name);
    let moving = access.index.iter().enumerate().filter(|&(_, &index)| survey.slope(index, axis) != Some(0));
    let moving = Vec::from_iter(moving);
    let is_loaded = |&(_, &index): &(usize, &Value)| {
        let parts = cone(kernel, [index], |value| kernel.axes_of(value).contains(axis));
        let is_load = |&part: &Value| matches!(kernel.definition(part), Some(OpKind::Load { .. }));
        parts.iter().any(|part| is_load(part) && kernel.axes_of(*part).contains(axis))
    };
    match moving[..] {
        _ if moving.iter().any(is_loaded) => format!("its index is loaded for each position of `{along}`"),
        [(dimension, &index)] => {
            match (survey.class.stride(kernel, access.tensor, dimension), survey.slope(index, axis)) {
                (_, None) => format!("its index does not move by a constant along `{along}`"),
                (Stride::Unit, Some(slope)) => {
                    format!("its index moves by {slope} for each position of `{along}`")
                }
                (Stride::Least, _) => format!("no dimension of `{tensor}` has a stride of 1"),
                _ => {
                    format!("`{along}` runs along dimension {dimension} of `{tensor}`, whose stride is not 1")
                }
            }
        }
        _ => format!("several of its indices move along `{along}`"),
    }
}
