//! One kernel with its arguments, and the comparison of two runs of it.

use std::collections::HashSet;
use std::fmt;

use tegula_ir::binding::{Binder, Frame, parameter_name};
use tegula_ir::{DType, InterpretOptions, Kernel, Scalar, interpret};

use crate::buffers::{Buffer, Buffers, Slot};
use crate::contents::convert;
use crate::generate::{Fidelity, Generated, generate};
use crate::options::Options;

/// A valid kernel, and arguments that suit it.
#[derive(Clone, Debug)]
pub struct Case {
    seed: u64,
    options: Options,
    kernel: Kernel,
    extents: Vec<i64>,
    initial: Buffers,
    /// For each parameter that is written, how closely two runs must agree.
    fidelities: Vec<Option<Fidelity>>,
}

/// How two runs differ, with all that it takes to look into it.
pub struct Mismatch(String);

impl Case {
    /// The case of `seed`, with every feature.
    pub fn generate(seed: u64) -> Self {
        Self::generate_with(seed, &Options::varied(seed))
    }

    /// # Panics
    ///
    /// If the kernel or its arguments are refused, which is a fault in the generator or in those checks.
    pub fn generate_with(seed: u64, options: &Options) -> Self {
        let Generated { kernel, mut buffers, fidelities } = generate(seed, options);
        let kernel = kernel.unwrap_or_else(|error| panic!("seed {seed}, {options:?}: {error}"));
        let mut frame = Frame::new();
        if let Err(error) = Binder::new(&kernel).bind(&kernel, &buffers.arguments(), &mut frame) {
            panic!("seed {seed}, {options:?}: {error}\n{kernel}");
        }
        let extents = frame.extents().to_vec();
        Self { seed, options: options.clone(), kernel, extents, initial: buffers, fidelities }
    }

    /// Another kernel with the same parameters, on other arguments, if those suit it.
    pub(crate) fn with(&self, kernel: Kernel, mut initial: Buffers) -> Option<Self> {
        let mut frame = Frame::new();
        Binder::new(&kernel).bind(&kernel, &initial.arguments(), &mut frame).ok()?;
        Some(Self { kernel, extents: frame.extents().to_vec(), initial, ..self.clone() })
    }

    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The value of each of the kernel's extents.
    pub fn extents(&self) -> &[i64] {
        &self.extents
    }

    /// A fresh copy of the arguments, as they are before a run.
    pub fn buffers(&self) -> Buffers {
        self.initial.clone()
    }

    /// The arguments after a run of the interpreter.
    pub fn interpret(&self, options: &InterpretOptions) -> Buffers {
        let mut buffers = self.buffers();
        // SAFETY: each argument lies within a buffer of its own, which nobody else can reach yet.
        let outcome = unsafe { interpret(&self.kernel, &buffers.arguments(), &self.extents, options) };
        outcome.unwrap_or_else(|error| panic!("{error}\n{self}"));
        buffers
    }

    /// Compares everything: outputs, inputs, padding and guards.
    pub fn compare(&self, expected: &Buffers, actual: &Buffers) -> Result<(), Mismatch> {
        for (parameter, slots) in expected.slots.iter().zip(&actual.slots).enumerate() {
            if let (Slot::Tensor(expected), Slot::Tensor(actual)) = slots
                && let Some(difference) = difference(expected, actual, self.fidelities[parameter])
            {
                let name = parameter_name(&self.kernel, parameter);
                return Err(Mismatch(format!("`{name}` differs {difference}\n{self}")));
            }
        }
        Ok(())
    }
}

fn difference(expected: &Buffer, actual: &Buffer, fidelity: Option<Fidelity>) -> Option<String> {
    let Buffer { dtype, layout, .. } = expected;
    let pairs = expected.elements().zip(actual.elements()).enumerate();
    let mut differences: Vec<_> = pairs.filter(|(_, (wanted, found))| wanted != found).collect();
    if let Some(fidelity) = fidelity.filter(|_| !differences.is_empty()) {
        let view: HashSet<usize> = layout.places().into_iter().collect();
        differences.retain(|&(place, (wanted, found))| {
            let [wanted, found] = [wanted, found].map(|bits| Scalar::from_bits(*dtype, bits));
            !(view.contains(&place) && are_alike(wanted, found, fidelity))
        });
    }
    let &(place, (wanted, found)) = differences.first()?;
    let spot = match layout.index_at(place) {
        Some(index) => format!("at {index:?}"),
        None => {
            format!("outside the view, {} elements from its origin", place as isize - layout.origin as isize)
        }
    };
    let [wanted, found] = [wanted, found].map(|bits| show(Scalar::from_bits(*dtype, bits)));
    Some(format!("in {} places, first {spot}: expected {wanted}, found {found}", differences.len()))
}

fn are_alike(wanted: Scalar, found: Scalar, fidelity: Fidelity) -> bool {
    wanted == found
        || wanted.dtype().is_float() && {
            let (wanted, found) = (as_f64(wanted), as_f64(found));
            fidelity >= Fidelity::AnyNan && wanted.is_nan() && found.is_nan()
                || fidelity >= Fidelity::AnyZero && wanted == found
        }
}

fn as_f64(element: Scalar) -> f64 {
    f64::from_bits(convert(element, DType::F64).bits())
}

fn show(element: Scalar) -> String {
    match element.as_integer() {
        Some(integer) => integer.to_string(),
        None => format!("{:?} ({:#x})", as_f64(element), element.bits()),
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "seed {}, {:?}", self.seed, self.options)?;
        for (name, length) in self.kernel.extents.values().zip(&self.extents) {
            writeln!(out, "  {name} = {length}")?;
        }
        for (parameter, slot) in self.initial.slots.iter().enumerate() {
            let name = parameter_name(&self.kernel, parameter);
            match slot {
                Slot::Scalar(scalar) => writeln!(out, "  {name} = {}", show(*scalar))?,
                Slot::Tensor(Buffer { layout, .. }) => {
                    let (shape, strides, origin) = (&layout.shape, &layout.strides, layout.origin);
                    writeln!(out, "  {name}: shape {shape:?}, strides {strides:?}, from element {origin}")?;
                }
            }
        }
        self.kernel.fmt(out)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// The same as `Display`, so that `unwrap` gives a readable report.
impl fmt::Debug for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Mismatch {}
