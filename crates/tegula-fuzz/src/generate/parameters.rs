//! Declares parameters, and makes the argument for each.

use tegula_ir::{DType, Scalar, TensorId, TensorRole, Value};

use super::dims::Length;
use super::{Fidelity, Generator, Output, Tile};
use crate::buffers::{Buffer, Slot};
use crate::chance::Chance;
use crate::contents::Contents;
use crate::layout::Layout;
use crate::options::{Favourite, Feature};

#[derive(Clone, Debug)]
pub(super) struct Tensor {
    pub(super) id: TensorId,
    pub(super) dtype: DType,
    pub(super) shape: Vec<Length>,
    /// `None` if the kernel writes it.
    pub(super) contents: Option<Contents>,
}

impl Generator<'_> {
    pub(super) fn contents(&mut self) -> Contents {
        let small = if self.wants_small { 40 } else { 1 };
        let wild = if self.options.has(Feature::ExactFloats) { Contents::Wild } else { Contents::Special };
        self.rng.weighted(&[(small, Contents::Small), (2, Contents::Ordinary), (3, wild)])
    }

    pub(super) fn input(&mut self, dtype: DType, shape: &[Length], contents: Contents) -> Tensor {
        let id = self.parameter(dtype, TensorRole::Input, shape, contents);
        Tensor { id, dtype, shape: shape.to_vec(), contents: Some(contents) }
    }

    pub(super) fn output(&mut self, dtype: DType, shape: &[Length]) -> Tensor {
        let (parameter, contents) = (self.slots.len(), self.contents());
        let id = self.parameter(dtype, TensorRole::Output, shape, contents);
        self.outputs.push(Output { tensor: id, parameter, fidelity: Fidelity::Bits });
        Tensor { id, dtype, shape: shape.to_vec(), contents: None }
    }

    pub(super) fn argument(&mut self, scalar: Scalar) -> Value {
        let name = format!("s{}", self.slots.len());
        self.slots.push(Slot::Scalar(scalar));
        self.builder.scalar(&name, scalar.dtype())
    }

    /// `scalar`, as a constant or as an argument.
    pub(super) fn uniform(&mut self, scalar: impl Into<Scalar>) -> Value {
        if self.rng.percent(35) { self.argument(scalar.into()) } else { self.builder.constant(scalar) }
    }

    /// A random launch-uniform tile.
    pub(super) fn scalar(&mut self, dtype: DType) -> Tile {
        let contents = self.contents();
        let scalar = contents.scalar(dtype, &mut self.rng);
        Tile { value: self.uniform(scalar), dtype, fidelity: Fidelity::Bits, bound: contents.bound() }
    }

    /// Gives each extent that needs one a parameter to come from.
    pub(super) fn bind_extents(&mut self) {
        while let Some(whole) = self.unbound.pop() {
            self.input(DType::I32, &[whole.length], Contents::Small);
        }
    }

    fn parameter(
        &mut self,
        dtype: DType,
        role: TensorRole,
        shape: &[Length],
        contents: Contents,
    ) -> TensorId {
        let is_output = role == TensorRole::Output;
        let (values, counts): (Vec<_>, _) = shape.iter().map(|length| (length.value, length.count)).unzip();
        self.unbound.retain(|whole| !values.contains(&whole.length.value));
        let layout = if self.options.favours(Favourite::Products) && self.rng.percent(88) {
            Layout::aligned(counts, &mut self.rng)
        } else if self.options.has(Feature::Layouts) {
            Layout::random(counts, !is_output, &mut self.rng)
        } else {
            Layout::dense(counts)
        };
        let name = format!("{}{}", if is_output { "y" } else { "x" }, self.slots.len());
        self.slots.push(Slot::Tensor(Buffer::new(dtype, layout, contents, is_output, &mut self.rng.fork())));
        self.builder.tensor(&name, dtype, role, &values)
    }
}
