//! What tools can learn about a kernel's parameters.

use tegula_ir::binding::{self, dimension_names, parameter_name};
use tegula_ir::{Argument, Param, TensorRole};

use crate::{Arg, DType, Element};

/// One thing that a launch passes, from [`Kernel::parameters`](crate::Kernel::parameters).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    name: String,
    role: Role,
    dtype: DType,
    axes: Vec<String>,
}

/// How a kernel uses a [`Parameter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// A tensor that it only reads.
    Input,
    /// A tensor that it may write.
    Output,
    /// A single value.
    Scalar,
}

impl Parameter {
    pub(crate) fn of(ir: &tegula_ir::Kernel, place: usize) -> Self {
        let (role, dtype, axes) = match ir.params[place] {
            Param::Scalar(scalar) => (Role::Scalar, ir.scalars[scalar].dtype, Vec::new()),
            Param::Tensor(id) => {
                let tensor = &ir.tensors[id];
                let role = if tensor.role == TensorRole::Input { Role::Input } else { Role::Output };
                (role, tensor.dtype, dimension_names(ir, id))
            }
        };
        Self { name: parameter_name(ir, place).to_owned(), role, dtype, axes }
    }

    /// Its name in the kernel's signature.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is an input, an output or a scalar.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The type of the scalar, or of the tensor's elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each dimension, such as `"rows"` or `"cols / 2"`. A scalar has none.
    pub fn axes(&self) -> &[String] {
        &self.axes
    }
}

/// What is known of one argument, for [`Kernel::infer_shapes`](crate::Kernel::infer_shapes).
#[derive(Clone, Copy, Debug)]
pub struct Known<'a>(pub(crate) binding::Known<'a>);

impl<'a> Known<'a> {
    /// An argument that is still open.
    pub fn nothing() -> Self {
        Self(binding::Known::Nothing)
    }

    /// A tensor of this shape.
    pub fn shape(shape: &'a [usize]) -> Self {
        Self(binding::Known::Shape(shape))
    }

    /// A scalar of this value.
    pub fn scalar(value: impl Element) -> Self {
        Self(binding::Known::Scalar(value.to_scalar()))
    }
}

impl<'a> From<&Arg<'a>> for Known<'a> {
    fn from(arg: &Arg<'a>) -> Self {
        Self(match arg.argument {
            Argument::Tensor(tensor) => binding::Known::Shape(tensor.shape),
            Argument::Scalar(value) => binding::Known::Scalar(value),
        })
    }
}
