//! What the code that `#[kernel]` generates calls.

use std::panic;

use tegula_ir::{DType, Diagnostic, DiagnosticKind, Scalar, TensorRole};

pub use super::trace_table::TraceTable;
use super::{Axis, Count, In, Operand, Out, Tile};
use crate::{Arg, Element, Kernel, Result};

/// The text of a kernel function, so that errors can show it wherever the program runs.
#[derive(Clone, Copy, Debug)]
pub struct SourceText {
    pub text: &'static str,
    pub first_line: u32,
    /// The line of the function's name, which is where [`trace`] is called from.
    pub name_line: u32,
}

/// Records `body` as the kernel `name`.
#[track_caller]
pub fn trace(name: &str, source: Option<SourceText>, body: impl FnOnce()) -> Kernel {
    let caller = panic::Location::caller();
    // Within another macro, locations are those of its call, which this text is not.
    if let Some(source) = source.filter(|source| source.name_line == caller.line()) {
        tegula_ir::register_source(caller.file(), source.first_line, source.text);
    }
    crate::__private::kernel_from_trace(super::trace::trace(name, body))
}

/// The axis `name` of the signature, which is `present` unless only absent arguments have it.
#[track_caller]
pub fn named_axis(name: &str, present: bool) -> Axis {
    Axis::record(|trace| if present { trace.builder.extent(name) } else { trace.builder.absent_extent(name) })
}

/// A literal or constant in a shape.
#[track_caller]
pub fn fixed_extent(extent: impl Count) -> Tile<i64> {
    Tile::record(|trace| trace.builder.literal(extent.written(), DType::I64))
}

/// A quotient in a shape, which the user wrote as `text`.
#[track_caller]
pub fn exact_quotient(dividend: Tile<i64>, divisor: Tile<i64>, text: &str) -> Tile<i64> {
    Tile::record(|trace| {
        let (dividend, divisor) = (dividend.value(trace), divisor.value(trace));
        trace.builder.exact_quotient(dividend, divisor, text)
    })
}

#[track_caller]
pub fn input<T: Element>(name: &str, shape: &[Tile<i64>]) -> In<T> {
    tensor(name, TensorRole::Input, shape)
}

#[track_caller]
pub fn output<T: Element>(name: &str, shape: &[Tile<i64>]) -> Out<T> {
    Out(tensor(name, TensorRole::Output, shape))
}

#[track_caller]
pub fn scalar<S: ScalarParameter>(name: &str) -> Tile<S::Element> {
    Tile::record(|trace| trace.builder.scalar(name, S::Element::DTYPE))
}

#[track_caller]
fn tensor<T: Element>(name: &str, role: TensorRole, shape: &[Tile<i64>]) -> In<T> {
    In::record(|trace| {
        let shape: Vec<_> = shape.iter().map(|extent| extent.value(trace)).collect();
        trace.builder.tensor(name, T::DTYPE, role, &shape)
    })
}

/// The type of a run-time scalar parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a kernel",
    note = "a parameter is a tensor such as `&[f32; (m, n)]`, a number or `bool`, or a `#[constant]`"
)]
pub trait ScalarParameter: Copy {
    /// The type that the body sees.
    type Element: Element;

    fn argument<'a>(self, name: &str) -> Result<Arg<'a>>;
}

#[diagnostic::do_not_recommend]
impl<T: Element> ScalarParameter for T {
    type Element = T;

    fn argument<'a>(self, _: &str) -> Result<Arg<'a>> {
        Ok(Arg::scalar(self))
    }
}

impl ScalarParameter for usize {
    type Element = i64;

    fn argument<'a>(self, name: &str) -> Result<Arg<'a>> {
        i64::try_from(self).map(Arg::scalar).map_err(|_| {
            let message = format!("`{name}` is {self}, which does not fit in the `i64` that the kernel sees");
            Diagnostic::new(DiagnosticKind::Argument, message).into()
        })
    }
}

/// Launches with those of `arguments` that are present, without allocating.
pub fn launch_present<const N: usize>(kernel: &Kernel, arguments: [Option<Arg<'_>>; N]) -> Result<()> {
    let count = arguments.iter().flatten().count();
    let mut present = arguments.into_iter().flatten();
    let mut packed: [_; N] = std::array::from_fn(|_| present.next().unwrap_or_else(|| Arg::scalar(false)));
    kernel.launch(&mut packed[..count])
}

/// The value of a `#[constant]`. Its `key()` tells traces apart.
///
/// Method lookup prefers the inherent `key`, so an element is compared by its bits, as a float must be. Any
/// other type falls back on [`KeyByEquality`].
#[derive(Clone, Copy, Debug)]
pub struct Constant<T>(pub T);

impl<T: Element> Constant<T> {
    pub fn key(self) -> Scalar {
        self.0.to_scalar()
    }
}

impl<T: std::fmt::Debug> Constant<T> {
    /// What tuning records call it. Any other type falls back on [`Nameless`].
    pub fn text(self) -> String {
        format!("{:?}", self.0)
    }
}

pub trait Nameless: Sized {
    fn text(self) -> String {
        "?".to_owned()
    }
}

impl<T> Nameless for Constant<T> {}

pub trait KeyByEquality<T> {
    fn key(self) -> T
    where
        T: Copy + Eq + Send + Sync + 'static;
}

impl<T> KeyByEquality<T> for Constant<T> {
    fn key(self) -> T {
        self.0
    }
}
