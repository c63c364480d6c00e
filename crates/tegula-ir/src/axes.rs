//! Axes: the identities that tiles are functions of.

use cranelift_entity::entity_impl;
use smallvec::SmallVec;

use crate::{Location, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis(u32);
entity_impl!(Axis, "a");

/// An axis covers the positions `start..end`, two `i64` values with no axes.
///
/// `0 <= start <= end` always holds, and a derived axis lies within its parent. An axis is in scope wherever
/// both of its bounds are.
#[derive(Clone, Debug)]
pub struct AxisDef {
    /// The user's name for it, or for the axis that it came from.
    pub name: String,
    pub start: Value,
    pub end: Value,
    pub origin: AxisOrigin,
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AxisOrigin {
    /// `0..extent`, where the extent is known before the launch.
    Whole,
    /// A second identity with the same bounds.
    Alias(Axis),
    /// A part of the parent. The builder has already clamped the bounds.
    Range(Axis),
    /// One step of a `parallel` or `serial` over the parent. It is never empty.
    ///
    /// Blocks are cut from the parent's start, and only the last may be short. `each()` is a block pinned to
    /// 1 that no tile has as an axis: the body sees only its start.
    Block { parent: Axis, pinned: Option<u64> },
}

impl AxisOrigin {
    pub fn parent(self) -> Option<Axis> {
        match self {
            Self::Whole => None,
            Self::Alias(parent) | Self::Range(parent) | Self::Block { parent, .. } => Some(parent),
        }
    }
}

/// The axes of a tile. They have no order; iteration is by age.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(SmallVec<[Axis; 4]>);

impl AxisSet {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn of(axis: Axis) -> Self {
        [axis].into_iter().collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, axis: Axis) -> bool {
        self.0.contains(&axis)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Axis> + Clone + '_ {
        self.0.iter().copied()
    }

    pub fn insert(&mut self, axis: Axis) {
        if let Err(place) = self.0.binary_search(&axis) {
            self.0.insert(place, axis);
        }
    }

    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().filter(|&axis| other.contains(axis)).collect()
    }

    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.iter().filter(|&axis| !other.contains(axis)).collect()
    }

    #[must_use]
    pub fn without(&self, removed: Axis) -> Self {
        self.iter().filter(|&axis| axis != removed).collect()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|axis| other.contains(axis))
    }
}

impl FromIterator<Axis> for AxisSet {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        let mut set = Self::new();
        axes.into_iter().for_each(|axis| set.insert(axis));
        set
    }
}
