//! Writes a random kernel and its arguments together, so that it knows every length as it goes.
//!
//! A kernel is a few nests. Each picks a tensor to write, wraps loops around its dimensions, and stores an
//! expression that is grown from the top down, to a given type and axes.

mod carries;
mod combine;
mod dims;
mod elementwise;
mod expression;
mod loads;
mod nests;
mod parameters;
mod products;
mod rearrange;
mod stores;

use fastrand::Rng;
use tegula_ir::{BinaryOp, Builder, DType, Diagnostic, Kernel, TensorId, Value};

use self::dims::{Dim, Whole};
use self::parameters::Tensor;
use self::stores::Target;
use crate::buffers::{Buffers, Slot};
use crate::chance::Chance;
use crate::options::{Favourite, Feature, Options};

pub(crate) struct Generated {
    pub(crate) kernel: Result<Kernel, Diagnostic>,
    pub(crate) buffers: Buffers,
    /// For each parameter that is written, the least faithful of the values stored in it.
    pub(crate) fidelities: Vec<Option<Fidelity>>,
}

pub(crate) fn generate(seed: u64, options: &Options) -> Generated {
    let mut generator = Generator {
        builder: Builder::new(&format!("case_{seed}")),
        rng: Rng::with_seed(seed),
        options,
        slots: Vec::new(),
        outputs: Vec::new(),
        wholes: Vec::new(),
        unbound: Vec::new(),
        readable: Vec::new(),
        targets: Vec::new(),
        loops: Vec::new(),
        pool: Vec::new(),
        dim_count: 0,
        wants_small: false,
        wants_long: false,
    };
    generator.kernel_body();
    let Generator { builder, slots, outputs, .. } = generator;
    let mut fidelities = vec![None; slots.len()];
    outputs.iter().for_each(|output| fidelities[output.parameter] = Some(output.fidelity));
    Generated { kernel: builder.finish(), buffers: Buffers { slots }, fidelities }
}

/// How much of a float the language fixes. Each level leaves open all that the one before does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fidelity {
    Bits,
    /// The sign and payload of a NaN are open.
    AnyNan,
    /// So is the sign of a zero.
    AnyZero,
}

#[derive(Clone, Copy, Debug)]
struct Tile {
    value: Value,
    dtype: DType,
    fidelity: Fidelity,
    /// For floats whose finite elements are all whole numbers, their greatest magnitude.
    bound: Option<f64>,
}

impl Tile {
    /// A tile of which nothing is known.
    fn unknown(value: Value, dtype: DType) -> Self {
        Self { value, dtype, fidelity: Fidelity::AnyZero, bound: None }
    }
}

struct Output {
    tensor: TensorId,
    parameter: usize,
    fidelity: Fidelity,
}

struct Generator<'a> {
    builder: Builder,
    rng: Rng,
    options: &'a Options,
    /// The argument for each parameter so far.
    slots: Vec<Slot>,
    outputs: Vec<Output>,
    wholes: Vec<Whole>,
    /// Named extents that are not yet a dimension of any parameter.
    unbound: Vec<Whole>,
    /// Tensors that the open nest does not write, and so may read anywhere.
    readable: Vec<Tensor>,
    /// What earlier nests were built around, for later ones to write again.
    targets: Vec<Target>,
    /// The innermost view of each axis that an open loop walks.
    loops: Vec<Dim>,
    /// Tiles in scope that may be used again. None depends on a block size.
    pool: Vec<Tile>,
    dim_count: usize,
    /// Whether new data goes into a sum, and had better be small whole numbers.
    wants_small: bool,
    /// Whether new axes had better be long enough to fill vectors and register tiles.
    wants_long: bool,
}

impl Generator<'_> {
    /// Whether `feature` is on and a chance in percent comes up.
    fn tries(&mut self, feature: Feature, chance: u32) -> bool {
        let hinders_products = matches!(feature, Feature::Indexing | Feature::Spans | Feature::Memory);
        let chance =
            if self.options.favours(Favourite::Products) && hinders_products { chance / 4 } else { chance };
        self.options.has(feature) && self.rng.percent(chance)
    }

    /// `weight` if `feature` is on, else 0.
    fn weight(&self, feature: Feature, weight: u32) -> u32 {
        if self.options.has(feature) { weight } else { 0 }
    }

    /// Runs `body` for the inside of a region, and forgets what it made.
    fn scoped<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let (loops, pooled) = (self.loops.clone(), self.pool.len());
        let result = body(self);
        self.loops = loops;
        self.pool.truncate(pooled);
        result
    }

    fn dtype(&mut self) -> DType {
        if self.tries(Feature::AllTypes, 65) {
            let is_allowed = |dtype: &DType| *dtype != DType::F64 || self.options.has(Feature::Doubles);
            let writable: Vec<DType> =
                DType::ALL.iter().copied().filter(|dtype| dtype.is_writable()).filter(is_allowed).collect();
            self.rng.pick(&writable)
        } else {
            self.rng.weighted(&[(3, DType::F32), (1, DType::I32)])
        }
    }

    /// A type that matrix units or their pipelines take.
    fn matrix_dtype(&mut self) -> DType {
        self.rng.weighted(&[
            (4, DType::F16),
            (4, DType::BF16),
            (2, DType::F32),
            (1, DType::I8),
            (1, DType::U8),
            (1, DType::F8E4M3),
            (1, DType::F8E5M2),
        ])
    }

    fn dtype_where(&mut self, is_suitable: impl Fn(DType) -> bool) -> DType {
        std::iter::repeat_with(|| self.dtype())
            .find(|&dtype| is_suitable(dtype))
            .expect("it repeats for ever")
    }

    fn number_dtype(&mut self) -> DType {
        self.dtype_where(|dtype| dtype != DType::Bool)
    }

    /// `value`, combined with an `i64` literal.
    fn with_literal(&mut self, op: BinaryOp, value: Value, literal: i64) -> Value {
        let literal = self.builder.constant(literal);
        self.builder.binary(op, value, literal)
    }
}
