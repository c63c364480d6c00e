//! From what the user says about a kernel to a launch of it.

mod described;
mod operand;
mod request;
pub(crate) mod typical;
pub(crate) mod words;

use tegula::{Arg, Device, Kernel};
use tegula_kernels::catalogue::{Entry, Kind, Parameter, Value};

pub(crate) use described::{Description, Filling};
pub(crate) use operand::Operand;
pub(crate) use request::Request;

use crate::array::{Array, Layout};
use crate::error::Result;

/// A kernel with everything decided but the elements of its tensors.
pub(crate) struct Call {
    pub(crate) entry: &'static Entry,
    pub(crate) kernel: Kernel,
    /// Inputs, then outputs.
    pub(crate) tensors: Vec<Slot>,
    /// Scalars, then constants.
    pub(crate) values: Vec<(Parameter, Value)>,
}

/// One tensor of a [`Call`].
pub(crate) struct Slot {
    pub(crate) name: &'static str,
    pub(crate) is_output: bool,
    /// The name or formula of each dimension's extent.
    pub(crate) axes: Vec<String>,
    pub(crate) layout: Layout,
}

impl Call {
    /// The arguments of a launch, given an operand for each tensor.
    pub(crate) fn arguments<'a>(&self, operands: &'a mut [Operand]) -> Result<Vec<Arg<'a>>> {
        let tensors = operands.iter_mut().zip(&self.tensors);
        self.with_scalars(tensors.map(|(operand, slot)| operand.argument(slot.is_output)))
    }

    /// The arguments of a launch, given those for the tensors.
    pub(crate) fn with_scalars<'a>(&self, tensors: impl Iterator<Item = Arg<'a>>) -> Result<Vec<Arg<'a>>> {
        let scalars = self.values.iter().filter(|(parameter, _)| parameter.kind() == Kind::Scalar);
        tensors.map(Ok).chain(scalars.map(|(parameter, value)| Ok(parameter.argument(*value)?))).collect()
    }

    /// Launches once, on tensors that may be parts of those in the slots, and gives the outputs.
    pub(crate) fn run(
        &self,
        device: &Device,
        inputs: &[Array],
        outputs: impl Iterator<Item = Layout>,
    ) -> Result<Vec<Array>> {
        let operands = inputs.iter().map(|array| Operand::input(device, array));
        let operands = operands.chain(outputs.map(|layout| Operand::zeros(device, &layout)));
        let mut operands: Vec<_> = operands.collect::<Result<_>>()?;
        self.kernel.launch(&mut self.arguments(&mut operands)?)?;
        operands.into_iter().skip(inputs.len()).map(Operand::into_array).collect()
    }

    /// Each named extent and its length, in the order of the signature.
    pub(crate) fn extents(&self) -> Vec<(&str, usize)> {
        let mut extents = Vec::new();
        for (axis, &length) in self.tensors.iter().flat_map(|slot| slot.axes.iter().zip(&slot.layout.shape)) {
            if is_name(axis) && !extents.contains(&(axis.as_str(), length)) {
                extents.push((axis.as_str(), length));
            }
        }
        extents
    }

    pub(crate) fn extent(&self, name: &str) -> Option<usize> {
        self.extents().into_iter().find(|&(axis, _)| axis == name).map(|(_, length)| length)
    }

    pub(crate) fn is_set(&self, flag: &str) -> bool {
        self.values.iter().any(|(parameter, value)| parameter.name() == flag && *value == Value::Bool(true))
    }
}

/// Whether an extent is a name, as `cols` is and `cols / 2` is not.
fn is_name(axis: &str) -> bool {
    axis.starts_with(char::is_alphabetic)
        && axis.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}
