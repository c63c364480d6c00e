//! Counts the bytes and operations that a launch needs, without doing them.
//!
//! Only the values that *steer* the kernel are interpreted: bounds, conditions, and what they depend on. Every other
//! operation just adds the size of its tile. A loop whose steps all look alike is visited once. So a causal mask, a
//! loaded length or a routing table counts exactly, and a product of any size is counted in microseconds.

mod loops;
mod positions;
mod reach;
mod steering;
mod walk;

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use self::steering::Steering;
use self::walk::Walk;
use super::machine::Machine;
use crate::{Argument, DType, Kernel, Param, TensorArgument};

/// A larger tensor is not copied to learn how it steers the kernel.
const MOST_STEERING_ELEMENTS: usize = 1 << 24;

/// What a launch has to do on any device, whatever its plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    /// One for each parameter.
    pub traffic: Vec<Traffic>,
    /// The operations of `mma`s, two for a multiply-add, by the type of their operands.
    pub products: BTreeMap<DType, f64>,
    /// The other arithmetic that stored values need. Casts and the working out of indices are left out.
    pub others: BTreeMap<DType, f64>,
    /// Whether something was too costly to follow, or a mask was taken to be true.
    pub is_estimate: bool,
}

/// The bytes of the distinct elements of one argument that are touched.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Of what it held before the launch.
    pub read: f64,
    pub written: f64,
}

/// Counts a launch on arguments that suit the kernel.
///
/// It never follows their addresses. If the elements of the argument at some place matter, it asks `fetch` for
/// them, in row-major order. If that gives none, the counts are estimates.
pub fn count_work<E>(
    kernel: &Kernel,
    arguments: &[Argument],
    extents: &[i64],
    mut fetch: impl FnMut(usize) -> Result<Vec<u8>, E>,
) -> Result<Counts, E> {
    let steering = Steering::of(kernel);
    let mut copies = Vec::new();
    for (place, pair) in kernel.params.iter().zip(arguments).enumerate() {
        if let (&Param::Tensor(tensor), Argument::Tensor(view)) = pair
            && steering.tensors.contains(tensor)
            && !view.dtype.is_packed()
            && volume(view.shape) <= MOST_STEERING_ELEMENTS
        {
            let bytes = fetch(place)?;
            if bytes.len() == volume(view.shape) * view.dtype.bytes() {
                let strides = (1..=view.shape.len()).map(|inner| volume(&view.shape[inner..]).cast_signed());
                copies.push((place, view, bytes, Vec::from_iter(strides)));
            }
        }
    }

    // A tensor that is given a scalar stays unbound, and so whatever is loaded from it is unknown.
    let withhold = |&argument| match argument {
        Argument::Tensor(_) => Argument::Scalar(false.into()),
        scalar => scalar,
    };
    let mut known: Vec<Argument> = arguments.iter().map(withhold).collect();
    for (place, view, bytes, strides) in &mut copies {
        known[*place] = Argument::Tensor(TensorArgument { address: bytes.as_mut_ptr(), strides, ..**view });
    }
    // SAFETY: the only tensors are our own dense copies, which outlive the machine. It needs no alignment.
    let machine = unsafe { Machine::new(kernel, &known, extents, NonZeroU64::MAX) };
    Ok(Walk::new(machine, &steering, arguments).count())
}

fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}
