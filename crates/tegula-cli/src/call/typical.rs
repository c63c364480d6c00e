//! Typical types, shapes and scalars, for the calls that `explain` and `bench` make up.

use std::collections::HashMap;

use clap::ValueEnum;
use tegula::{DType, Device, Kernel};
use tegula_kernels::catalogue::{Entry, Kind, Parameter, Value};

use super::{Call, Request, is_name};
use crate::error::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Size {
    /// Ragged, and well within the caches
    Small,
    /// Beyond the caches
    Large,
    /// What `Large` means on NVIDIA. Other adapters may bind only 128 MiB.
    #[value(skip)]
    Vast,
}

impl Size {
    pub(crate) fn on(self, device: &Device) -> Self {
        if self == Self::Large && device.cuda_index().is_some() { Self::Vast } else { self }
    }
}

/// Kernels that share the meaning of their extents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Pointwise,
    Rows,
    Product,
    Attention,
    Experts,
}

impl Family {
    pub(crate) fn of(entry: &Entry) -> Self {
        match entry.group() {
            "Pointwise" | "Fused pointwise" => Self::Pointwise,
            "Products" => Self::Product,
            "Attention" => Self::Attention,
            "Experts" => Self::Experts,
            _ => Self::Rows,
        }
    }
}

/// An instance of `entry` to read the signature from, which is the same in all of them.
pub(crate) fn any_kernel(entry: &Entry) -> Result<Kernel> {
    let constants = entry.parameters().iter().filter(|parameter| parameter.kind() == Kind::Constant);
    let dtypes = dtypes(entry, &[]).unwrap_or_default();
    Ok(entry.kernel(dtypes, &Vec::from_iter(constants.map(value)))?)
}

/// The number of dimensions of the tensor at `place`.
pub(crate) fn rank(entry: &Entry, place: usize) -> Result<usize> {
    Ok(any_kernel(entry)?.parameters()?[place].axes().len())
}

/// The names of `entry`'s extents, in the order of its signature.
pub(crate) fn extent_names(entry: &Entry) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for axis in any_kernel(entry)?.parameters()?.iter().flat_map(tegula::Parameter::axes) {
        if is_name(axis) && !names.contains(axis) {
            names.push(axis.clone());
        }
    }
    Ok(names)
}

/// Resolves `request`. Extents come from its shapes, then from `lengths`, then from what is typical.
pub(crate) fn complete(
    mut request: Request,
    mut lengths: HashMap<String, usize>,
    size: Size,
) -> Result<Call> {
    let entry = request.entry;
    if let Some(dtypes) = dtypes(entry, &request.known_dtypes()) {
        request.set_dtypes(dtypes)?;
    }
    for (parameter, given) in &mut request.values {
        given.get_or_insert_with(|| value(parameter));
    }

    let kernel = any_kernel(entry)?;
    let declared = kernel.parameters()?;
    let given = lengths.clone();
    for (wanted, declared) in request.tensors.iter().zip(declared) {
        for (axis, &length) in declared.axes().iter().zip(wanted.shape.iter().flatten()) {
            if given.get(axis).is_some_and(|&given| given != length) {
                return Err(error!(
                    "`{axis}` is given as {}, but is {length} in `{}`",
                    given[axis],
                    declared.name()
                ));
            }
            lengths.entry(axis.clone()).or_insert(length);
        }
    }
    if entry.name() == "conv2d" {
        add_convolved_sides(&request, &mut lengths, size);
    }
    for (wanted, declared) in request.tensors.iter_mut().zip(declared) {
        // A shape with a formula in it is left to be inferred.
        if wanted.shape.is_none() && declared.axes().iter().all(|axis| is_name(axis)) {
            wanted.shape =
                Some(declared.axes().iter().map(|axis| length(entry, axis, &lengths, size)).collect());
        }
    }
    request.resolve()
}

/// The signature cannot say how these follow from the other extents. The launch refuses values that make no sense.
fn add_convolved_sides(request: &Request, lengths: &mut HashMap<String, usize>, size: Size) {
    let [stride, padding] = [0, 1].map(|place| match request.values[place].1 {
        Some(Value::Integer(value)) => usize::try_from(value).unwrap_or(0),
        _ => 0,
    });
    for [out, side, window] in [["out_height", "height", "rows"], ["out_width", "width", "cols"]] {
        let [side, window] = [side, window].map(|axis| length(request.entry, axis, lengths, size));
        let room = side.saturating_add(2 * padding).saturating_sub(window);
        lengths.entry(out.to_owned()).or_insert((room / stride.max(1)).saturating_add(1));
    }
}

/// The combination of types that agrees with `known` and has the most f32, or failing that bf16.
pub(crate) fn dtypes(entry: &Entry, known: &[Option<DType>]) -> Option<&'static [DType]> {
    let agrees =
        |dtypes: &&[DType]| dtypes.iter().zip(known).all(|(&dtype, known)| known.unwrap_or(dtype) == dtype);
    entry.dtypes().filter(agrees).max_by_key(|dtypes| {
        let count = |wanted| dtypes.iter().filter(|&&dtype| dtype == wanted).count();
        // Given the choice, `cast` should convert something.
        let is_mixed = dtypes.iter().any(|&dtype| dtype != dtypes[0]);
        (is_mixed, count(DType::F32), dtypes[0] == DType::F32, count(DType::BF16))
    })
}

fn value(parameter: &Parameter) -> Value {
    parameter.default().unwrap_or(match (parameter.name(), parameter.dtype()) {
        (_, Some(DType::Bool)) => Value::Bool(false),
        ("lo", _) => Value::Float(-0.5),
        ("limit", _) => Value::Float(10.0),
        ("scale", _) => Value::Float(0.125),
        _ => Value::Integer(1),
    })
}

fn length(entry: &Entry, axis: &str, known: &HashMap<String, usize>, size: Size) -> usize {
    let follows = match axis {
        "kv_heads" => "heads",
        "dv" => "d",
        _ => axis,
    };
    if let Some(&length) = known.get(axis).or_else(|| known.get(follows)) {
        return length;
    }
    let side = if entry.name().starts_with("batch") { 512 } else { 1024 };
    let (small, large, vast) = match (Family::of(entry), axis) {
        (Family::Pointwise | Family::Rows, "rows") => (17, 4096, 16384),
        (Family::Rows, "k") => (8, 8, 8),
        // Even, for the kernels that split rows in half.
        (Family::Pointwise | Family::Rows, _) => (66, 4096, 4096),
        (Family::Product, "m") => (37, side, 4 * side),
        (Family::Product, "k") if entry.name() == "linear_mxfp4" => (96, side, 4 * side),
        (Family::Product, "channels" | "filters") => (5, 64, 256),
        (Family::Product, "height" | "width") => (9, 58, 58),
        (Family::Product, "rows" | "cols") => (3, 3, 3),
        (Family::Product, "k") => (61, side, 4 * side),
        (Family::Product, "n") => (29, side, 4 * side),
        (Family::Product, _) => (2, 8, 8),
        (Family::Attention, "heads") => (4, 8, 32),
        (Family::Attention, "kv_heads") => (2, 8, 32),
        (Family::Attention, "queries") => (19, 2048, 4096),
        (Family::Attention, "keys") => (23, 2048, 4096),
        (Family::Attention, "pages" | "slots") => (3, 128, 512),
        (Family::Attention, "page") => (8, 16, 16),
        (Family::Attention, "d" | "dv") => (16, 64, 128),
        (Family::Attention, _) => (1, 1, 4),
        (Family::Experts, "tokens") => (3, 64, 512),
        (Family::Experts, "top") => (2, 2, 2),
        (Family::Experts, "hidden") => (64, 1024, 4096),
        (Family::Experts, "inner") => (32, 512, 2048),
        (Family::Experts, _) => (8, 8, 8),
    };
    match size {
        Size::Small => small,
        Size::Large => large,
        Size::Vast => vast,
    }
}
