//! What was built, against the current best.

use tegula_ir::{Argument, DType, Scalar, TensorArgument, show_scalar};

use super::Finding;
use super::sandbox::{Places, Sandbox, reads_first};
use crate::graph::Step;
use crate::measure::{span, spread};
use crate::{Arg, Error, Graph, Result};

/// No kernel is likely to write an element made of these bytes, and as a float it is no NaN.
const POISON: u8 = 0xa5;

/// One scenario before and after an optimisation, for [`Gate::confirm`](crate::Gate::confirm).
#[derive(Debug)]
#[must_use]
pub struct Comparison<'a> {
    name: String,
    /// The current best, and then what was built. So are the pairs below.
    graphs: [&'a Graph; 2],
    outputs: Vec<[Arg<'a>; 2]>,
}

impl<'a> Comparison<'a> {
    /// Both graphs start from what their tensors hold when they are compared. They may share any of them.
    pub fn new(name: impl Into<String>, current: &'a Graph, built: &'a Graph) -> Self {
        Self { name: name.into(), graphs: [current, built], outputs: Vec::new() }
    }

    /// Names an output of each graph, which may be one tensor. There must be at least one such pair.
    ///
    /// The two must come to the same bits, except that any NaN equals any other.
    pub fn output(mut self, current: Arg<'a>, built: Arg<'a>) -> Self {
        self.outputs.push([current, built]);
        self
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn measure(&self, rounds: u32) -> Result<Finding> {
        let outputs = self.checked_outputs()?;
        let mut sandbox = Sandbox::new(self.graphs[0].device());
        let mut admit = |side: usize| {
            let tensors = Vec::from_iter(outputs.iter().map(|pair| pair[side]));
            let places = sandbox.admit(self.graphs[side], &tensors)?;
            match tensors.iter().position(|&tensor| !span(tensor).is_empty() && !places.has(&span(tensor))) {
                Some(place) => {
                    let graph = ["current", "built"][side];
                    Err(self.refuse(&format!("the {graph} graph never writes output {}", place + 1)))
                }
                None => Ok(places),
            }
        };
        let places = [admit(0)?, admit(1)?];
        let variants = [0, 1].map(|side| {
            Vec::from_iter(self.graphs[side].steps().iter().map(|step| sandbox.moved(step, &places[side])))
        });

        let times = sandbox.race(&variants, rounds)?;
        let savings = times.iter().map(|round| round[0] - round[1]);
        let finding = Finding::timed(&self.name, times.iter().map(|round| round[0]), savings);

        let compare = |sandbox: &mut Sandbox<'_>| {
            sandbox.reset()?;
            variants.iter().try_for_each(|steps| sandbox.run(steps))?;
            self.difference(&outputs, sandbox, &places)
        };
        if let Some(difference) = compare(&mut sandbox)? {
            return Ok(finding.with_difference(Some(difference)));
        }
        // An output may hold the right answer from an earlier replay, which would hide a missing store.
        self.poison(&outputs, &mut sandbox, &places);
        Ok(finding.with_difference(compare(&mut sandbox)?))
    }

    fn checked_outputs(&self) -> Result<Vec<[TensorArgument<'a>; 2]>> {
        let [device, other] = self.graphs.map(Graph::device);
        if device != other {
            return Err(
                self.refuse(&format!("one graph is on the {device} device, and one on the {other} device"))
            );
        }
        if self.outputs.is_empty() {
            return Err(self.refuse("there is no output to compare").with_help("name each with `output`"));
        }
        let is_here = |arg: &Arg<'_>| arg.device.map_or(device.backend().is_host(), |own| own == device);
        let check =
            |(number, [current, built]): (usize, &[Arg<'a>; 2])| match (current.argument, built.argument) {
                (Argument::Tensor(first), Argument::Tensor(second)) if is_here(current) && is_here(built) => {
                    if (first.dtype, first.shape) == (second.dtype, second.shape) && !first.dtype.is_packed()
                    {
                        return Ok([first, second]);
                    }
                    let [first, second] =
                        [first, second].map(|tensor| format!("{} {:?}", tensor.dtype, tensor.shape));
                    Err(self.refuse(&format!(
                        "output {number} is {first} and {second}, which cannot be compared"
                    )))
                }
                _ => {
                    Err(self
                        .refuse(&format!("output {number} is not a pair of tensors on the {device} device")))
                }
            };
        (1..).zip(&self.outputs).map(check).collect()
    }

    fn refuse(&self, problem: &str) -> Error {
        Error::argument(format!("scenario `{}`: {problem}", self.name))
    }

    /// Fills the outputs that are not also inputs.
    fn poison(&self, outputs: &[[TensorArgument<'_>; 2]], sandbox: &mut Sandbox<'_>, places: &[Places; 2]) {
        let touches = self.graphs.map(|graph| Vec::from_iter(graph.steps().iter().flat_map(Step::touches)));
        let is_input = |pair: &[TensorArgument<'_>; 2]| {
            (0..2).any(|side| reads_first(&touches[side], &span(pair[side])))
        };
        for (&tensor, places) in
            outputs.iter().filter(|pair| !is_input(pair)).flat_map(|pair| pair.iter().zip(places))
        {
            sandbox.edit(places, tensor, |image, origin| {
                let elements = vec![POISON; tensor.shape.iter().product::<usize>() * tensor.dtype.bytes()];
                spread(&elements, tensor, image, origin);
            });
        }
    }

    fn difference(
        &self,
        outputs: &[[TensorArgument<'_>; 2]],
        sandbox: &Sandbox<'_>,
        places: &[Places; 2],
    ) -> Result<Option<String>> {
        for (number, pair) in (1..).zip(outputs) {
            // SAFETY: the comparison borrows its outputs.
            let read =
                |side: usize| unsafe { sandbox.elements(self.graphs[side], &places[side], pair[side]) };
            let (current, built, TensorArgument { dtype, shape, .. }) = (read(0)?, read(1)?, pair[0]);
            let pairs =
                current.chunks_exact(dtype.bytes()).zip(built.chunks_exact(dtype.bytes())).enumerate();
            let unequal = pairs.filter(|(_, (current, built))| current != built);
            let mut unequal =
                unequal.filter(|(_, (current, built))| !(is_nan(dtype, current) && is_nan(dtype, built)));
            if let Some((place, (current, built))) = unequal.next() {
                let [current, built] = [current, built].map(|bytes| show_scalar(scalar(dtype, bytes)));
                let (count, index) = (1 + unequal.count(), index_of(place, shape));
                return Ok(Some(format!(
                    "output {number} differs in {count} of its elements: at {index:?} it is {built}, not {current}"
                )));
            }
        }
        Ok(None)
    }
}

fn scalar(dtype: DType, bytes: &[u8]) -> Scalar {
    Scalar::from_bits(dtype, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

fn is_nan(dtype: DType, bytes: &[u8]) -> bool {
    let wide = tegula_ir::scalar::evaluate(tegula_ir::Elementwise::Cast(DType::F64), &[scalar(dtype, bytes)]);
    f64::from_bits(wide.bits()).is_nan()
}

fn index_of(place: usize, shape: &[usize]) -> Vec<usize> {
    let inner = |dimension: usize| shape[dimension + 1..].iter().product::<usize>();
    (0..shape.len()).map(|dimension| place / inner(dimension) % shape[dimension]).collect()
}
