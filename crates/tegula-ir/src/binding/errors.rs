//! What a launch says about arguments that do not suit its kernel.

use super::naming::extent_name;
use super::{Overlap, Place, dimension_names, parameter_name};
use crate::{
    DType, Diagnostic, DiagnosticKind, ExtentId, Kernel, Param, Requirement, Source, TensorArgument,
    TensorId, Value,
};

const OVERFLOW_HELP: &str =
    "extents are computed in `i64` and may be at most 2^48, so pass smaller tensors or scalars";

#[cold]
pub(super) fn wrong_count(kernel: &Kernel, given: usize) -> Diagnostic {
    let count = kernel.params.len();
    let names: Vec<&str> = (0..count).map(|place| parameter_name(kernel, place)).collect();
    let plural = if count == 1 { "" } else { "s" };
    error(kernel, format_args!("expected {count} argument{plural}, but got {given}"))
        .with_help(format!("pass ({}), in that order", names.join(", ")))
}

#[cold]
pub(super) fn wrong_kind(kernel: &Kernel, place: usize) -> Diagnostic {
    let name = parameter_name(kernel, place);
    let (expected, given) = match kernel.params[place] {
        Param::Tensor(_) => ("tensor", "scalar"),
        Param::Scalar(_) => ("scalar", "tensor"),
    };
    error(kernel, format_args!("`{name}` must be a {expected}, but argument {} is a {given}", place + 1))
        .with_help("pass the arguments in the order of the kernel's parameters")
}

#[cold]
pub(super) fn wrong_dtype(kernel: &Kernel, name: &str, expected: DType, given: DType) -> Diagnostic {
    error(kernel, format_args!("`{name}` must be {expected}, but it is {given}"))
        .with_help(format!("nothing is converted implicitly, so cast `{name}` to {expected} first"))
}

#[cold]
pub(super) fn wrong_rank(kernel: &Kernel, tensor: TensorId, shape: &[usize]) -> Diagnostic {
    let definition = &kernel.tensors[tensor];
    let (name, rank) = (&definition.name, definition.shape.len());
    error(kernel, format_args!("`{name}` must have rank {rank}, but its shape is {shape:?}"))
        .at(&definition.location)
        .with_help(format!("reshape `{name}` to {}", declared_shape(kernel, tensor)))
}

#[cold]
pub(super) fn too_large(kernel: &Kernel, place: usize, shape: &[usize]) -> Diagnostic {
    let name = parameter_name(kernel, place);
    error(kernel, format_args!("the shape of `{name}`, {shape:?}, is too large")).with_help(OVERFLOW_HELP)
}

#[cold]
pub(super) fn bad_layout(
    kernel: &Kernel,
    tensor: TensorId,
    given: &TensorArgument<'_>,
    problem: &str,
) -> Diagnostic {
    let (name, TensorArgument { shape, strides, .. }) = (&kernel.tensors[tensor].name, given);
    error(kernel, format_args!("`{name}`, with shape {shape:?} and strides {strides:?}, {problem}"))
        .with_help("strides count elements, not bytes")
}

#[cold]
pub(super) fn split_bytes(kernel: &Kernel, tensor: TensorId, given: &TensorArgument<'_>) -> Diagnostic {
    let (name, TensorArgument { dtype, shape, strides, .. }) = (&kernel.tensors[tensor].name, given);
    let problem = "has rows that start in the middle of a byte";
    error(kernel, format_args!("`{name}`, with shape {shape:?} and strides {strides:?}, {problem}"))
        .with_help(format!(
            "one stride of a {dtype} tensor may be 1, and the others must be even: pad each row"
        ))
}

#[cold]
pub(super) fn misaligned(kernel: &Kernel, tensor: TensorId, given: &TensorArgument<'_>) -> Diagnostic {
    let (name, TensorArgument { address, dtype, .. }) = (&kernel.tensors[tensor].name, given);
    let bytes = dtype.bytes();
    error(kernel, format_args!("`{name}` is at {address:p}, but {dtype} must be aligned to {bytes} bytes"))
        .with_help(format!("copy `{name}` to aligned memory"))
}

#[cold]
pub(super) fn two_extents(
    kernel: &Kernel,
    extent: ExtentId,
    first: (Place, &[usize]),
    second: (Place, &[usize]),
) -> Diagnostic {
    let [one, other] = [first, second].map(|(place, shape)| {
        let name = parameter_name(kernel, place.parameter);
        format!("{} in `{name}` (dimension {} of {shape:?})", shape[place.dimension], place.dimension)
    });
    let axis = &kernel.extents[extent];
    let diagnostic = error(kernel, format_args!("axis `{axis}` is {one} but {other}"));
    at_parameter(diagnostic, kernel, second.0.parameter).with_help(expected_shapes(kernel))
}

/// `expected` is `None` if it overflowed.
#[cold]
pub(super) fn wrong_derived(
    kernel: &Kernel,
    place: Place,
    shape: &[usize],
    expected: Option<i64>,
    inputs: &str,
) -> Diagnostic {
    let Param::Tensor(tensor) = kernel.params[place.parameter] else {
        return wrong_kind(kernel, place.parameter);
    };
    let definition = &kernel.tensors[tensor];
    let extent = definition.shape[place.dimension];
    let Some(expected) = expected else {
        return impossible_extent(kernel, extent, None, inputs);
    };
    let expected = match kernel.as_constant(extent) {
        Some(_) => expected.to_string(),
        None => format!("`{}` = {expected}{}", extent_name(kernel, extent), with_values(inputs)),
    };
    let (name, dimension) = (&definition.name, place.dimension);
    error(
        kernel,
        format_args!("dimension {dimension} of `{name}` must be {expected}, but its shape is {shape:?}"),
    )
    .at(&definition.location)
    .with_help(expected_shapes(kernel))
}

/// `length` is negative or too large, or `None` if it overflowed.
#[cold]
pub(super) fn impossible_extent(
    kernel: &Kernel,
    extent: Value,
    length: Option<i64>,
    inputs: &str,
) -> Diagnostic {
    let (problem, help) = match length {
        Some(length @ ..0) => (format!("is {length}"), "an extent cannot be negative"),
        Some(length) => (format!("is {length}"), OVERFLOW_HELP),
        None => ("overflows".to_owned(), OVERFLOW_HELP),
    };
    let name = extent_name(kernel, extent);
    let diagnostic =
        error(kernel, format_args!("the extent `{name}` {problem}{}", with_values(inputs))).with_help(help);
    match kernel.values[extent].source {
        Source::Result(op) => diagnostic.at(&kernel.ops[op].location),
        _ => diagnostic,
    }
}

#[cold]
pub(super) fn unmet(kernel: &Kernel, requirement: &Requirement, inputs: &str) -> Diagnostic {
    let message = &requirement.message;
    let diagnostic =
        error(kernel, format_args!("a requirement is not met: {message}{}", with_values(inputs)));
    Diagnostic { help: requirement.help.clone(), ..diagnostic.at(&requirement.location) }
}

#[cold]
pub(super) fn undecided(kernel: &Kernel, requirement: &Requirement, inputs: &str) -> Diagnostic {
    let message = &requirement.message;
    error(kernel, format_args!("the arithmetic of a requirement overflows: {message}{}", with_values(inputs)))
        .at(&requirement.location)
        .with_help(OVERFLOW_HELP)
}

#[cold]
pub(super) fn overlapping(kernel: &Kernel, output: usize, other: usize, found: Overlap) -> Diagnostic {
    let (name, other) = (parameter_name(kernel, output), parameter_name(kernel, other));
    let diagnostic = error(kernel, format_args!("the output `{name}` {} with `{other}`", sharing(found)));
    at_parameter(diagnostic, kernel, output)
        .with_help(format!("give `{name}` memory of its own, or pass a copy of `{other}`"))
}

#[cold]
pub(super) fn self_overlapping(
    kernel: &Kernel,
    tensor: TensorId,
    given: &TensorArgument<'_>,
    found: Overlap,
) -> Diagnostic {
    let (definition, TensorArgument { shape, strides, .. }) = (&kernel.tensors[tensor], given);
    let (name, shares) = (&definition.name, sharing(found));
    error(
        kernel,
        format_args!("the output `{name}` (shape {shape:?}, strides {strides:?}) {shares} with itself"),
    )
    .at(&definition.location)
    .with_help("each index of an output needs its own element, so it cannot be a broadcast or sliding view")
}

fn error(kernel: &Kernel, problem: std::fmt::Arguments<'_>) -> Diagnostic {
    Diagnostic::new(DiagnosticKind::Argument, format!("`{}`: {problem}", kernel.name))
}

fn at_parameter(diagnostic: Diagnostic, kernel: &Kernel, place: usize) -> Diagnostic {
    match kernel.params[place] {
        Param::Tensor(tensor) => diagnostic.at(&kernel.tensors[tensor].location),
        Param::Scalar(_) => diagnostic,
    }
}

fn sharing(found: Overlap) -> &'static str {
    if found == Overlap::Certain { "shares memory" } else { "may share memory" }
}

fn with_values(inputs: &str) -> String {
    if inputs.is_empty() { String::new() } else { format!(" (here {inputs})") }
}

fn declared_shape(kernel: &Kernel, tensor: TensorId) -> String {
    format!("({})", dimension_names(kernel, tensor).join(", "))
}

fn expected_shapes(kernel: &Kernel) -> String {
    let shapes = kernel.params.iter().filter_map(|&param| match param {
        Param::Tensor(tensor) => {
            Some(format!("{}: {}", kernel.tensors[tensor].name, declared_shape(kernel, tensor)))
        }
        Param::Scalar(_) => None,
    });
    format!("the shapes must be {}", shapes.collect::<Vec<_>>().join(", "))
}
