//! The parts of a plan that have names, by which they are pinned, searched and recorded.
//!
//! Users' records hold these names, so each keeps its meaning for good. They are made only of what a kernel's author
//! wrote: `block.m` is the size of the blocks of `m`, `tile.k` the register tile of the products that sum over `k`, and
//! `threads@y` the threads of the nest that writes `y`. docs/tuning.md lists them.

use std::collections::{BTreeMap, BTreeSet};

use tegula_ir::{Axis, AxisSet, Kernel, OpKind, Region};

use crate::Choices;
use crate::rewrite::Splitting;

/// No block is pinned to more, so that sizes and their products stay far from overflowing.
const MAX_BLOCK: u64 = 1 << 24;
/// The name of a nest that writes only what a rewrite has added.
const ADDED_NEST: &str = "workspace";

/// Values for some parts, by name.
pub type Pins = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: String,
    pub value: String,
    /// Values that are worth trying. Not every one need be legal.
    pub others: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub(crate) part: String,
    pub(crate) nest: Option<String>,
}

impl Name {
    pub(crate) fn of(part: &str) -> Self {
        Self { part: part.to_owned(), nest: None }
    }

    pub(crate) fn of_block(kernel: &Kernel, axis: Axis) -> Self {
        Self::of_axes("block", kernel, &AxisSet::of(axis))
    }

    /// As in `tile.cols+rows`.
    pub(crate) fn of_axes(kind: &str, kernel: &Kernel, axes: &AxisSet) -> Self {
        let names: BTreeSet<&str> = axes.iter().map(|axis| kernel.axes[axis].name.as_str()).collect();
        Self { part: format!("{kind}.{}", Vec::from_iter(names).join("+")), nest: None }
    }

    pub(crate) fn within(self, nest: Option<&str>) -> Self {
        Self { nest: nest.map(str::to_owned), ..self }
    }

    pub(crate) fn in_full(&self) -> String {
        self.nest.as_ref().map_or_else(|| self.part.clone(), |nest| format!("{}@{nest}", self.part))
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        name == self.part || name == self.in_full()
    }

    /// The name and value of the pin for this part. One that names the nest comes first.
    pub(crate) fn find_in<'a>(&self, pins: &'a Pins) -> Option<(&'a String, &'a str)> {
        if pins.is_empty() {
            return None;
        }
        let (name, value) = pins.get_key_value(&self.in_full()).or_else(|| pins.get_key_value(&self.part))?;
        Some((name, value))
    }
}

/// A nest is called after the first tensor that it writes, among the `declared` ones that the author wrote.
pub(crate) fn nest_name<'a>(kernel: &'a Kernel, body: &Region, declared: usize) -> &'a str {
    let mut first = None;
    kernel.walk(body, &mut |_, op| {
        if let OpKind::Store { access, .. } = &op.kind {
            first = first.or(Some(access.tensor).filter(|tensor| (tensor.as_u32() as usize) < declared));
        }
    });
    first.map_or(ADDED_NEST, |tensor| &kernel.tensors[tensor].name)
}

pub(crate) fn check_block_size(&size: &u64) -> Result<(), String> {
    match size {
        1..=MAX_BLOCK => Ok(()),
        _ => Err(format!("a block has from 1 to {MAX_BLOCK} positions")),
    }
}

/// `chunk`: about how many elements each program gets of a long axis that is shared out.
pub(crate) fn decide_chunks(choices: &Choices, usual: Splitting) -> Splitting {
    let others = [usual.chunk_volume / 4, usual.chunk_volume * 4, usual.chunk_volume * 16];
    let chunk_volume = choices.decide(Name::of("chunk"), usual.chunk_volume, others, check_block_size);
    Splitting { chunk_volume, ..usual }
}

/// The value of a part.
pub(crate) trait Setting: PartialEq + Sized {
    /// Completes "it must be".
    const EXPECTED: &str;

    fn parse(text: &str) -> Option<Self>;
    fn text(&self) -> String;
}

impl Setting for u64 {
    const EXPECTED: &str = "a whole number";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

impl Setting for bool {
    const EXPECTED: &str = "`true` or `false`";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

impl Setting for String {
    const EXPECTED: &str = "a word";

    fn parse(text: &str) -> Option<Self> {
        Some(text.to_owned())
    }

    fn text(&self) -> String {
        self.clone()
    }
}

impl Setting for (u32, u32) {
    const EXPECTED: &str = "two whole numbers, as in `6x2`";

    fn parse(text: &str) -> Option<Self> {
        let (first, second) = text.split_once('x')?;
        Some((first.parse().ok()?, second.parse().ok()?))
    }

    fn text(&self) -> String {
        format!("{}x{}", self.0, self.1)
    }
}
