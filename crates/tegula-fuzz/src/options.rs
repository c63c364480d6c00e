//! How large a case may be, and what it may use.

/// A part of the language that cases can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Every element type, beyond `f32`, `i32` and the `bool` of masks.
    AllTypes,
    /// Among those types, `f64`.
    Doubles,
    /// Arguments that are permuted, padded, offset, reversed, stepped or broadcast.
    Layouts,
    /// Shifted, strided, flattened, gathered and masked accesses.
    Indexing,
    Maths,
    /// Among the maths functions, the one whose bits may differ from device to device.
    Exp2Approx,
    /// What WGSL need not get right to the bit: subnormals, and the `/`, `sqrt` and `mul_add` of floats.
    ExactFloats,
    Reductions,
    Scans,
    Mma,
    /// `serial`, with and without a carry.
    Serial,
    /// Pinned blocks, `each`, nested loops and `range`.
    Spans,
    /// `when` and `branch`.
    Conditions,
    /// `scratch`, and loads of what the kernel writes.
    Memory,
    Scatters,
    Random,
    Folds,
    Atomics,
    /// `at`, `rename`, `sort` and `top_k`.
    Rearranging,
    /// `reduce` and `scan` with a `combine`.
    Tuples,
}

impl Feature {
    /// Roughly from the simplest to the hardest.
    pub const ALL: &[Self] = &[
        Self::AllTypes,
        Self::Doubles,
        Self::Layouts,
        Self::Indexing,
        Self::Maths,
        Self::Exp2Approx,
        Self::ExactFloats,
        Self::Reductions,
        Self::Scans,
        Self::Mma,
        Self::Serial,
        Self::Spans,
        Self::Conditions,
        Self::Memory,
        Self::Scatters,
        Self::Random,
        Self::Folds,
        Self::Atomics,
        Self::Rearranging,
        Self::Tuples,
    ];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// About how many elements one operation may work out over a launch. A product may do more.
    pub work: usize,
    /// How deep an expression may be.
    pub depth: u32,
    /// The most nests in a kernel.
    pub nests: u32,
    pub features: Vec<Feature>,
    pub favourite: Option<Favourite>,
}

/// What most kernels are to hold. Each has a preset among the [`Options`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Favourite {
    Products,
    Filters,
    Orders,
}

impl Options {
    /// One small, shallow nest with only `features`. With none it is pointwise, on dense tensors.
    pub fn simple(features: &[Feature]) -> Self {
        Self { work: 2_000, depth: 2, nests: 1, features: features.to_vec(), favourite: None }
    }

    /// Every feature, at a size that varies with `seed`.
    pub fn varied(seed: u64) -> Self {
        let (work, depth, nests) = match seed % 8 {
            0 => (200, 4, 3),
            1 | 2 => (2_000, 3, 3),
            3..=6 => (10_000, 2, 2),
            _ => (60_000, 2, 1),
        };
        Self { work, depth, nests, features: Feature::ALL.to_vec(), favourite: None }
    }

    /// One nest around a product of `f16`, `bf16` or `f32`, or around two that are chained in a loop. Extents
    /// are mostly 8 to 300, and operands mostly plain loads of aligned tensors that are dense or transposed.
    pub fn products() -> Self {
        Self { work: 60_000, depth: 1, favourite: Some(Favourite::Products), ..Self::simple(Feature::ALL) }
    }

    /// Mostly reductions over windows that slide along two axes.
    pub fn filters() -> Self {
        let features = [
            Feature::AllTypes,
            Feature::Layouts,
            Feature::Indexing,
            Feature::Reductions,
            Feature::Spans,
            Feature::Mma,
        ];
        Self { work: 3_000, depth: 1, favourite: Some(Favourite::Filters), ..Self::simple(&features) }
    }

    /// Mostly `sort` and `top_k`.
    pub fn orders() -> Self {
        use Feature::{AllTypes, Layouts, Memory, Rearranging, Reductions};
        let simple = Self::simple(&[Rearranging, AllTypes, Layouts, Memory, Reductions]);
        Self { work: 1_000, favourite: Some(Favourite::Orders), ..simple }
    }

    #[must_use]
    pub fn without(mut self, feature: Feature) -> Self {
        self.features.retain(|&kept| kept != feature);
        self
    }

    pub(crate) fn favours(&self, favourite: Favourite) -> bool {
        self.favourite == Some(favourite)
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}
