//! The parameters of library kernels, and the values of those that are not tensors.

use std::fmt;

use tegula::{Arg, DType, Error, ErrorKind, Result};

/// One parameter of an [`Entry`](super::Entry).
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    name: &'static str,
    kind: Kind,
    dtype: Option<DType>,
    default: Option<Value>,
}

/// What a [`Parameter`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A tensor that the kernel reads.
    Input,
    /// A tensor that the kernel writes.
    Output,
    /// A value that each launch passes.
    Scalar,
    /// A value that chooses the kernel, in [`Entry::kernel`](super::Entry::kernel). Launches leave it out.
    Constant,
}

/// The value of a scalar or constant.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// For a `bool` parameter.
    Bool(bool),
    /// For any numeric parameter.
    Integer(i64),
    /// For a floating-point parameter.
    Float(f64),
}

impl Parameter {
    pub(super) fn input(name: &'static str) -> Self {
        Self { name, kind: Kind::Input, dtype: None, default: None }
    }

    pub(super) fn output(name: &'static str) -> Self {
        Self { kind: Kind::Output, ..Self::input(name) }
    }

    pub(super) fn float(name: &'static str, default: Option<f64>) -> Self {
        Self { name, kind: Kind::Scalar, dtype: Some(DType::F32), default: default.map(Value::Float) }
    }

    pub(super) fn integer(name: &'static str, default: Option<i64>) -> Self {
        Self { name, kind: Kind::Scalar, dtype: Some(DType::I64), default: default.map(Value::Integer) }
    }

    /// A constant that is false unless it is given.
    pub(super) fn flag(name: &'static str) -> Self {
        Self { name, kind: Kind::Constant, dtype: Some(DType::Bool), default: Some(Value::Bool(false)) }
    }

    /// Its name in the kernel's signature.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether it is an input, an output, a scalar or a constant.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether it is an input or an output.
    pub fn is_tensor(&self) -> bool {
        matches!(self.kind, Kind::Input | Kind::Output)
    }

    /// The type of a scalar or constant. Those of tensors vary: see [`Entry::dtypes`](super::Entry::dtypes).
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The value to use if the user gives none.
    pub fn default(&self) -> Option<Value> {
        self.default
    }

    /// The argument that passes `value` for this scalar. A number is rounded to the scalar's type.
    pub fn argument(&self, value: Value) -> Result<Arg<'static>> {
        match (self.dtype, value) {
            (Some(DType::F32), Value::Float(number)) => Ok(Arg::scalar(number as f32)),
            (Some(DType::F32), Value::Integer(number)) => Ok(Arg::scalar(number as f32)),
            (Some(DType::I64), Value::Integer(number)) => Ok(Arg::scalar(number)),
            _ => Err(self.refuse(value)),
        }
    }

    pub(super) fn check_constant(&self, value: Value) -> Result<()> {
        match (self.dtype, value) {
            (Some(DType::Bool), Value::Bool(_)) => Ok(()),
            _ => Err(self.refuse(value)),
        }
    }

    fn refuse(&self, value: Value) -> Error {
        let expected = match (self.kind, self.dtype) {
            (Kind::Scalar, Some(dtype)) => format!("a scalar of type {dtype}"),
            (_, Some(dtype)) => format!("a constant of type {dtype}"),
            (_, None) => "a tensor".to_owned(),
        };
        Error::new(
            ErrorKind::Argument,
            format!("`{}` is {expected}, and cannot take {value} here", self.name),
        )
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
