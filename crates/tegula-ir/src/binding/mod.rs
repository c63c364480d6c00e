//! Checks a launch's arguments against a kernel, on any device.

mod errors;
mod footprint;
mod infer;
mod naming;
mod subset_sum;
mod uniform;

use std::ops::Range;

use cranelift_entity::EntityRef;

pub use footprint::{Overlap, overlap, reach, self_overlap};
pub use infer::Known;
pub use naming::{dimension_names, parameter_name};
use uniform::{Program, Slot};

use crate::index::MAX_SIZE;
use crate::{
    Argument, AxisOrigin, Diagnostic, ExtentId, Kernel, OpKind, Param, Requirement, Scalar, ScalarId,
    TensorArgument, TensorId, TensorRole, Value,
};

/// What a kernel asks of its arguments, worked out once so that each launch only compares numbers.
#[derive(Clone, Debug)]
pub struct Binder {
    /// One for each parameter.
    expected: Vec<Expected>,
    /// The dimension that binds each extent.
    binders: Vec<Option<Place>>,
    derived: Vec<(Place, Slot)>,
    /// One for each of the kernel's requirements.
    conditions: Vec<Slot>,
    /// Computed extents that no argument has: those of scratch tensors and of axes.
    inner_extents: Vec<(Value, Slot)>,
    /// The places of each output and each other tensor.
    disjoint_pairs: Vec<(usize, usize)>,
    program: Program,
}

#[derive(Clone, Debug)]
enum Expected {
    Tensor { tensor: TensorId, dimensions: Vec<Dimension> },
    Scalar(ScalarId),
}

#[derive(Clone, Copy, Debug)]
enum Dimension {
    Binds(ExtentId),
    Repeats(ExtentId),
    Derived(Slot),
}

/// One dimension of one parameter.
#[derive(Clone, Copy, Debug)]
struct Place {
    parameter: usize,
    dimension: usize,
}

/// The results of [`Binder::bind`]. Once a frame has served a kernel, it serves it again without allocating.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    extents: Vec<i64>,
    slots: Vec<Option<Scalar>>,
    /// The addresses that each argument spans.
    spans: Vec<Range<usize>>,
}

impl Frame {
    pub const fn new() -> Self {
        Self { extents: Vec::new(), slots: Vec::new(), spans: Vec::new() }
    }

    /// The value of each [`ExtentId`].
    pub fn extents(&self) -> &[i64] {
        &self.extents
    }
}

impl Binder {
    pub fn new(kernel: &Kernel) -> Self {
        let mut program = uniform::ProgramBuilder::new(kernel);
        let mut binders = vec![None; kernel.extents.len()];
        let mut derived = Vec::new();
        let mut classify = |place: Place, value: Value| match kernel.definition(value) {
            Some(&OpKind::Extent(extent)) if binders[extent.index()].is_some() => Dimension::Repeats(extent),
            Some(&OpKind::Extent(extent)) => {
                binders[extent.index()] = Some(place);
                Dimension::Binds(extent)
            }
            _ => {
                let slot = program.slot(value);
                derived.push((place, slot));
                Dimension::Derived(slot)
            }
        };
        let expect = |(parameter, &param)| match param {
            Param::Scalar(scalar) => Expected::Scalar(scalar),
            Param::Tensor(tensor) => {
                let shape = kernel.tensors[tensor].shape.iter().enumerate();
                let dimensions =
                    shape.map(|(dimension, &value)| classify(Place { parameter, dimension }, value));
                Expected::Tensor { tensor, dimensions: dimensions.collect() }
            }
        };
        let expected = kernel.params.iter().enumerate().map(expect).collect();
        let conditions = kernel.requirements.iter().map(|each| program.slot(each.condition)).collect();
        let inner_extents = inner_extents(kernel).map(|value| (value, program.slot(value))).collect();
        Self {
            expected,
            binders,
            derived,
            conditions,
            inner_extents,
            disjoint_pairs: disjoint_pairs(kernel),
            program: program.finish(),
        }
    }

    /// Checks everything that `kernel`, the one given to [`new`](Self::new), assumes of its arguments.
    ///
    /// Afterwards, too, the number of elements of each tensor and the bytes that it spans fit an `isize`.
    pub fn bind(
        &self,
        kernel: &Kernel,
        arguments: &[Argument<'_>],
        frame: &mut Frame,
    ) -> Result<(), Diagnostic> {
        if arguments.len() != self.expected.len() {
            return Err(errors::wrong_count(kernel, arguments.len()));
        }
        frame.extents.resize(self.binders.len(), 0);
        frame.spans.clear();
        for (place, (expected, argument)) in self.expected.iter().zip(arguments).enumerate() {
            let span = match (expected, argument) {
                (Expected::Tensor { tensor, dimensions }, Argument::Tensor(given)) => {
                    let span = check_tensor(kernel, *tensor, given)?;
                    bind_extents(dimensions, given.shape, &mut frame.extents).map_err(|dimension| {
                        let place = Place { parameter: place, dimension };
                        self.extent_error(kernel, arguments, place)
                    })?;
                    span
                }
                (Expected::Scalar(scalar), Argument::Scalar(given)) => {
                    check_scalar(kernel, *scalar, *given)?;
                    0..0
                }
                _ => return Err(errors::wrong_kind(kernel, place)),
            };
            frame.spans.push(span);
        }
        if !self.program.is_empty() {
            self.check_computed(kernel, arguments, frame)?;
        }
        self.check_disjoint(kernel, arguments, &frame.spans)
    }

    #[cold]
    fn extent_error(&self, kernel: &Kernel, arguments: &[Argument<'_>], place: Place) -> Diagnostic {
        let shape = shape_of(&arguments[place.parameter]);
        if let Expected::Tensor { dimensions, .. } = &self.expected[place.parameter]
            && let Dimension::Repeats(extent) = dimensions[place.dimension]
            && let Some(first) = self.binders[extent.index()]
        {
            let first = (first, shape_of(&arguments[first.parameter]));
            return errors::two_extents(kernel, extent, first, (place, shape));
        }
        errors::too_large(kernel, place.parameter, shape)
    }

    /// An unmet requirement explains a wrong extent best, and an extent explains an overflow best.
    fn check_computed(
        &self,
        kernel: &Kernel,
        arguments: &[Argument<'_>],
        frame: &mut Frame,
    ) -> Result<(), Diagnostic> {
        let extents = &frame.extents;
        let scalar = |place: usize| match arguments[place] {
            Argument::Scalar(value) => Some(value),
            Argument::Tensor(_) => None,
        };
        self.program.run(|extent| Some(extents[extent.index()]), scalar, &mut frame.slots);
        let slots = &frame.slots[..];
        let inputs = |slot| self.program.describe_inputs(kernel, slot, slots);

        if let Some((requirement, slot)) = self.requirement_that_is(Some(false.into()), kernel, slots) {
            return Err(errors::unmet(kernel, requirement, &inputs(slot)));
        }
        for &(place, slot) in &self.derived {
            let shape = shape_of(&arguments[place.parameter]);
            let expected = slots[slot].map(as_i64);
            if expected != i64::try_from(shape[place.dimension]).ok() {
                return Err(errors::wrong_derived(kernel, place, shape, expected, &inputs(slot)));
            }
        }
        for &(value, slot) in &self.inner_extents {
            let extent = slots[slot].map(as_i64);
            if extent.is_none_or(|extent| !(0..=MAX_SIZE).contains(&extent)) {
                return Err(errors::impossible_extent(kernel, value, extent, &inputs(slot)));
            }
        }
        match self.requirement_that_is(None, kernel, slots) {
            Some((requirement, slot)) => Err(errors::undecided(kernel, requirement, &inputs(slot))),
            None => Ok(()),
        }
    }

    fn requirement_that_is<'a>(
        &self,
        outcome: Option<Scalar>,
        kernel: &'a Kernel,
        slots: &[Option<Scalar>],
    ) -> Option<(&'a Requirement, Slot)> {
        kernel
            .requirements
            .iter()
            .zip(self.conditions.iter().copied())
            .find(|&(_, slot)| slots[slot] == outcome)
    }

    fn check_disjoint(
        &self,
        kernel: &Kernel,
        arguments: &[Argument<'_>],
        spans: &[Range<usize>],
    ) -> Result<(), Diagnostic> {
        for &(output, other) in &self.disjoint_pairs {
            if spans[output].start < spans[other].end
                && spans[other].start < spans[output].end
                && let (Argument::Tensor(written), Argument::Tensor(beside)) =
                    (&arguments[output], &arguments[other])
            {
                match overlap(written, beside) {
                    Overlap::None => {}
                    found => return Err(errors::overlapping(kernel, output, other, found)),
                }
            }
        }
        Ok(())
    }
}

/// Checks what concerns one tensor alone, and gives the addresses that it spans.
#[inline]
fn check_tensor(
    kernel: &Kernel,
    tensor: TensorId,
    given: &TensorArgument<'_>,
) -> Result<Range<usize>, Diagnostic> {
    let definition = &kernel.tensors[tensor];
    if given.dtype != definition.dtype {
        return Err(errors::wrong_dtype(kernel, &definition.name, definition.dtype, given.dtype));
    }
    if given.shape.len() != definition.shape.len() {
        return Err(errors::wrong_rank(kernel, tensor, given.shape));
    }
    if given.strides.len() != given.shape.len() {
        return Err(errors::bad_layout(kernel, tensor, given, "needs one stride for each dimension"));
    }
    let Some(span) = footprint::span(given) else {
        return Err(errors::bad_layout(kernel, tensor, given, "does not fit in the address space"));
    };
    if span.is_empty() {
        return Ok(span);
    }
    if given.address.addr() & (given.dtype.bytes() - 1) != 0 {
        return Err(errors::misaligned(kernel, tensor, given));
    }
    if given.dtype.is_packed() && !footprint::has_whole_byte_rows(given) {
        return Err(errors::split_bytes(kernel, tensor, given));
    }
    if definition.role == TensorRole::Output {
        match self_overlap(given.shape, given.strides) {
            Overlap::None => {}
            found => return Err(errors::self_overlapping(kernel, tensor, given, found)),
        }
    }
    Ok(span)
}

/// Gives the first dimension that does not fit, if there is one.
#[inline]
fn bind_extents(dimensions: &[Dimension], shape: &[usize], extents: &mut [i64]) -> Result<(), usize> {
    for (dimension, (rule, &length)) in dimensions.iter().zip(shape).enumerate() {
        let length = as_extent(length).ok_or(dimension)?;
        match *rule {
            Dimension::Binds(extent) => extents[extent.index()] = length,
            Dimension::Repeats(extent) if extents[extent.index()] != length => return Err(dimension),
            Dimension::Repeats(_) | Dimension::Derived(_) => {}
        }
    }
    Ok(())
}

fn check_scalar(kernel: &Kernel, scalar: ScalarId, given: Scalar) -> Result<(), Diagnostic> {
    let definition = &kernel.scalars[scalar];
    if given.dtype() == definition.dtype {
        return Ok(());
    }
    Err(errors::wrong_dtype(kernel, &definition.name, definition.dtype, given.dtype()))
}

/// The computed extents that no argument has.
pub fn inner_extents(kernel: &Kernel) -> impl Iterator<Item = Value> {
    let scratch = kernel.tensors.values().filter(|tensor| tensor.role == TensorRole::Scratch);
    let whole_axes = kernel.axes.values().filter(|axis| axis.origin == AxisOrigin::Whole);
    let extents =
        scratch.flat_map(|tensor| tensor.shape.iter().copied()).chain(whole_axes.map(|axis| axis.end));
    extents.filter(|&value| !matches!(kernel.definition(value), Some(OpKind::Extent(_))))
}

fn disjoint_pairs(kernel: &Kernel) -> Vec<(usize, usize)> {
    let with_role = |role| {
        let has_role = move |&place: &usize| matches!(kernel.params[place], Param::Tensor(tensor) if kernel.tensors[tensor].role == role);
        (0..kernel.params.len()).filter(has_role)
    };
    let partners = |output| {
        let earlier_outputs = with_role(TensorRole::Output).take_while(move |&other| other < output);
        with_role(TensorRole::Input).chain(earlier_outputs).map(move |other| (output, other))
    };
    with_role(TensorRole::Output).flat_map(partners).collect()
}

fn shape_of<'a>(argument: &Argument<'a>) -> &'a [usize] {
    match argument {
        Argument::Tensor(tensor) => tensor.shape,
        Argument::Scalar(_) => &[],
    }
}

fn as_extent(length: usize) -> Option<i64> {
    i64::try_from(length).ok().filter(|&length| length <= MAX_SIZE)
}

fn as_i64(value: Scalar) -> i64 {
    value.bits().cast_signed()
}
