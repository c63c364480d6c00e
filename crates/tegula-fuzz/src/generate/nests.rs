//! The statements of a kernel: nests of loops and conditions around stores.

use tegula_ir::{Cut, DType, Span};

use super::Generator;
use super::dims::{Dim, axes, without_singles};
use super::parameters::Tensor;
use super::stores::{Placement, Target};
use crate::chance::Chance;
use crate::options::{Favourite, Feature};

/// The most loops, ranges and conditions that are wrapped around the stores of a nest.
const MAX_WRAPPERS: u32 = 4;

struct Nest {
    tensor: Tensor,
    /// All stores of the nest share them, so that they cannot race with each other.
    placements: Vec<Placement>,
    /// Whether what it stores is a matrix product with an epilogue.
    is_product: bool,
}

impl Generator<'_> {
    pub(super) fn kernel_body(&mut self) {
        for _ in 0..self.rng.u32(1..=self.options.nests.max(1)) {
            if self.options.has(Feature::Memory) && self.tries(Feature::Serial, 8) {
                self.repeated_nests();
            } else {
                self.nest(true);
            }
        }
        for target in self.targets.clone().into_iter().filter(|target| target.is_scratch) {
            let dims = self.dims_of(&target);
            let coordinates: Vec<_> = dims.iter().map(|&dim| self.coordinate(dim)).collect();
            let contents = self.read(&target.tensor, &coordinates, None, None);
            self.store_apart(contents, &dims);
        }
        self.bind_extents();
    }

    /// A few steps of two nests, each of which may read what the other wrote.
    fn repeated_nests(&mut self) {
        let steps = self.new_dims(1, &[], 3)[0];
        let span = Span { cut: Cut::Each, ..self.span(steps) };
        self.serial(steps, span, &[], |inside, _, _| {
            inside.nest(false);
            inside.nest(false);
            Vec::new()
        });
    }

    fn nest(&mut self, is_top_level: bool) {
        let is_product = self.options.favours(Favourite::Products) || self.tries(Feature::Mma, 22);
        self.wants_long = self.rng.percent(if is_product { 70 } else { 20 });
        let (target, dims) = if !self.targets.is_empty() && self.tries(Feature::Memory, 25) {
            let target = self.targets.swap_remove(self.rng.usize(..self.targets.len()));
            self.readable.retain(|tensor| tensor.id != target.tensor.id);
            let dims = self.dims_of(&target);
            (target, dims)
        } else {
            self.new_target(is_top_level, is_product)
        };
        let placements = dims.iter().map(|_| self.placement()).collect();
        self.wrap(&Nest { tensor: target.tensor.clone(), placements, is_product }, dims, MAX_WRAPPERS);
        if self.options.has(Feature::Memory) {
            // Twice, so that loads pick it more often than an input.
            self.readable.extend([target.tensor.clone(), target.tensor.clone()]);
        }
        self.targets.push(target);
    }

    fn dims_of(&mut self, target: &Target) -> Vec<Dim> {
        let mut dims = Vec::new();
        target.wholes.iter().for_each(|&whole| dims.push(self.dim_of(whole, &dims)));
        dims
    }

    fn new_target(&mut self, is_top_level: bool, is_product: bool) -> (Target, Vec<Dim>) {
        let (dims, dtype) = if self.options.favours(Favourite::Products) {
            (self.matrix_dims(), self.matrix_dtype())
        } else {
            let ranks = if is_product { [0, 1, 12, 5, 2] } else { [1, 4, 9, 4, 2] };
            let rank = self.rng.weighted(&Vec::from_iter(ranks.into_iter().zip(0..)));
            // What is left over is for the axes that expressions combine over.
            let share = if is_product { 4 } else { self.rng.pick(&[1, 4, 16, 64]) };
            (self.new_dims(rank, &[], self.room(&[]) / share), self.dtype())
        };
        let wholes: Vec<_> = dims.iter().map(|dim| dim.whole).collect();
        let shape: Vec<_> = wholes.iter().map(|whole| whole.length).collect();
        let is_scratch = is_top_level && self.tries(Feature::Memory, 20);
        let tensor = if is_scratch {
            Tensor { id: self.builder.scratch(dtype, &axes(&dims)), dtype, shape, contents: None }
        } else {
            self.output(dtype, &shape)
        };
        (Target { tensor, wholes, is_scratch }, dims)
    }

    /// Rows and columns, at times after a short batch.
    fn matrix_dims(&mut self) -> Vec<Dim> {
        let batches = usize::from(self.rng.percent(25));
        let batch = self.new_dims(batches, &[], 3);
        (0..2).fold(batch, |dims, _| {
            let next = self.new_dims(1, &dims, self.room(&dims));
            [dims, next].concat()
        })
    }

    /// Puts up to `wrappers` more loops, ranges and conditions around the nest's stores.
    fn wrap(&mut self, nest: &Nest, mut dims: Vec<Dim>, wrappers: u32) {
        let Some(wrappers) = wrappers.checked_sub(1) else { return self.stores(nest, &dims) };
        if self.rng.percent(12) {
            // Work outside the loops, for the inside to use.
            let (dtype, some) = (self.dtype(), self.rng.some_of(&dims, 50));
            self.tile(dtype, &some, 1);
        }
        let is_parallel = dims.iter().any(|dim| dim.is_parallel);
        let can_cut =
            |dim: &Dim| !dim.is_single && (self.options.has(Feature::Spans) || !self.loops.contains(dim));
        let mut places: Vec<usize> = (0..dims.len()).filter(|&place| can_cut(&dims[place])).collect();
        if self.rng.percent(40) {
            self.rng.shuffle(&mut places);
        }
        if self.options.favours(Favourite::Products)
            && !is_parallel
            && !places.is_empty()
            && self.rng.percent(85)
        {
            let wrappers = if self.rng.percent(75) { 0 } else { wrappers };
            return self.parallel(nest, dims, &places, wrappers);
        }
        let has_axis = u32::from(!places.is_empty());
        let choice = self.rng.weighted(&[
            (has_axis * if is_parallel { self.weight(Feature::Spans, 12) } else { 150 }, Wrapper::Parallel),
            (has_axis * self.weight(Feature::Serial, 16), Wrapper::Serial),
            (has_axis * self.weight(Feature::Spans, 10), Wrapper::Range),
            (self.weight(Feature::Conditions, 7), Wrapper::Condition),
            (if is_parallel { 70 } else { 15 }, Wrapper::Nothing),
        ]);
        match choice {
            Wrapper::Parallel => {
                places.truncate(self.rng.usize(1..=places.len() + 1));
                self.parallel(nest, dims, &places, wrappers);
            }
            Wrapper::Serial => {
                let place = places[places.len() - 1];
                let span = self.span(dims[place]);
                self.serial(dims[place], span, &[], |inside, block, _| {
                    dims[place] = block;
                    inside.wrap(nest, dims, wrappers);
                    Vec::new()
                });
            }
            Wrapper::Range => {
                dims[places[0]] = self.range(dims[places[0]]);
                self.wrap(nest, dims, wrappers);
            }
            Wrapper::Condition => self.condition(nest, &dims, wrappers),
            Wrapper::Nothing => self.stores(nest, &dims),
        }
    }

    fn parallel(&mut self, nest: &Nest, mut dims: Vec<Dim>, places: &[usize], wrappers: u32) {
        // A product most often gets the blocks that the compiler likes.
        let is_free = nest.is_product && self.rng.percent(60);
        let spans: Vec<Span> = places
            .iter()
            .map(|&place| if is_free { dims[place].axis.into() } else { self.span(dims[place]) })
            .collect();
        let blocks = self.builder.open_parallel(&spans);
        self.scoped(|inside| {
            for ((&place, span), block) in places.iter().zip(spans).zip(blocks) {
                dims[place] = inside.enter(dims[place], span, block, true);
            }
            inside.wrap(nest, dims, wrappers);
        });
        self.builder.close_parallel();
    }

    fn condition(&mut self, nest: &Nest, dims: &[Dim], wrappers: u32) {
        let condition = self.tile(DType::Bool, &[], 1);
        self.builder.open_if(condition.value);
        self.scoped(|arm| arm.wrap(nest, dims.to_vec(), wrappers));
        self.builder.open_else(&[]);
        if self.rng.bool() {
            self.scoped(|arm| arm.wrap(nest, dims.to_vec(), wrappers));
        }
        self.builder.close_branch(&[]);
    }

    fn stores(&mut self, nest: &Nest, dims: &[Dim]) {
        let (dtype, depth, tile_dims) = (nest.tensor.dtype, self.options.depth, without_singles(dims));
        let value = if nest.is_product {
            let mut product = self.product(dtype, &tile_dims, depth);
            for _ in 0..self.rng.u8(..3) {
                let operand = self.partial_tile(product.dtype, dims, 1);
                product = self.mix(product, operand);
            }
            self.cast(product, dtype)
        } else {
            self.tile(dtype, dims, depth)
        };
        self.store_target(&nest.tensor, &nest.placements, dims, value);

        if self.rng.percent(20) {
            let (dtype, some) = (self.dtype(), self.rng.some_of(dims, 70));
            let extra = self.tile(dtype, &some, depth);
            self.store_apart(extra, &some);
        }
        if let Some((block, size)) = dims.iter().find_map(|&dim| Some((dim, dim.numbered?)))
            && self.tries(Feature::Reductions, 40)
        {
            self.store_partials(dims, block, size);
        }
    }
}

#[derive(Clone, Copy)]
enum Wrapper {
    Parallel,
    Serial,
    Range,
    Condition,
    Nothing,
}
