//! Works out the shapes that some of a launch's arguments decide for the rest.

use cranelift_entity::EntityRef;

use super::{Binder, Dimension, Expected, Place, as_extent, as_i64, check_scalar, errors};
use crate::{Diagnostic, ExtentId, Kernel, Scalar};

/// What is known of one argument.
#[derive(Clone, Copy, Debug)]
pub enum Known<'a> {
    Nothing,
    Shape(&'a [usize]),
    Scalar(Scalar),
}

/// An extent's value, and the dimension and shape that gave it.
type Bound<'a> = Option<(i64, Place, &'a [usize])>;

impl Binder {
    /// The shape of each tensor parameter that `known` decides. Scalars have none.
    ///
    /// Fails if what is known already rules out a launch.
    pub fn infer_shapes(
        &self,
        kernel: &Kernel,
        known: &[Known<'_>],
    ) -> Result<Vec<Option<Vec<usize>>>, Diagnostic> {
        let bound = self.known_extents(kernel, known)?;
        let extent = |extent: ExtentId| bound[extent.index()].map(|(length, ..)| length);
        let scalar = |place: usize| match known[place] {
            Known::Scalar(value) => Some(value),
            Known::Nothing | Known::Shape(_) => None,
        };
        let mut slots = Vec::new();
        self.program.run(extent, scalar, &mut slots);
        let inputs = |slot| self.program.describe_inputs(kernel, slot, &slots);

        if let Some((requirement, slot)) = self.requirement_that_is(Some(false.into()), kernel, &slots) {
            return Err(errors::unmet(kernel, requirement, &inputs(slot)));
        }
        for &(place, slot) in &self.derived {
            let expected = slots[slot].map(as_i64);
            let shape = match (known[place.parameter], expected) {
                (_, None) if self.program.overflowed(slot, &slots) => &[],
                (Known::Shape(shape), Some(length))
                    if usize::try_from(length) != Ok(shape[place.dimension]) =>
                {
                    shape
                }
                _ => continue,
            };
            return Err(errors::wrong_derived(kernel, place, shape, expected, &inputs(slot)));
        }

        let length = |dimension: &Dimension| {
            let length = match *dimension {
                Dimension::Binds(id) | Dimension::Repeats(id) => extent(id),
                Dimension::Derived(slot) => slots[slot].map(as_i64),
            };
            usize::try_from(length?).ok()
        };
        let shapes = self.expected.iter().zip(known).map(|pair| match pair {
            (_, Known::Shape(shape)) => Some(shape.to_vec()),
            (Expected::Tensor { dimensions, .. }, _) => dimensions.iter().map(length).collect(),
            (Expected::Scalar(_), _) => None,
        });
        Ok(shapes.collect())
    }

    fn known_extents<'a>(&self, kernel: &Kernel, known: &[Known<'a>]) -> Result<Vec<Bound<'a>>, Diagnostic> {
        if known.len() != self.expected.len() {
            return Err(errors::wrong_count(kernel, known.len()));
        }
        let mut bound = vec![None; self.binders.len()];
        for (parameter, pair) in self.expected.iter().zip(known).enumerate() {
            match pair {
                (_, Known::Nothing) => {}
                (Expected::Scalar(scalar), Known::Scalar(value)) => check_scalar(kernel, *scalar, *value)?,
                (Expected::Tensor { tensor, dimensions }, Known::Shape(shape)) => {
                    if shape.len() != dimensions.len() {
                        return Err(errors::wrong_rank(kernel, *tensor, shape));
                    }
                    learn_extents(kernel, parameter, dimensions, shape, &mut bound)?;
                }
                _ => return Err(errors::wrong_kind(kernel, parameter)),
            }
        }
        Ok(bound)
    }
}

fn learn_extents<'a>(
    kernel: &Kernel,
    parameter: usize,
    dimensions: &[Dimension],
    shape: &'a [usize],
    bound: &mut [Bound<'a>],
) -> Result<(), Diagnostic> {
    for (dimension, (&rule, &length)) in dimensions.iter().zip(shape).enumerate() {
        let place = Place { parameter, dimension };
        let length = as_extent(length).ok_or_else(|| errors::too_large(kernel, parameter, shape))?;
        if let Dimension::Binds(extent) | Dimension::Repeats(extent) = rule {
            let (earlier, first, first_shape) = *bound[extent.index()].get_or_insert((length, place, shape));
            if earlier != length {
                return Err(errors::two_extents(kernel, extent, (first, first_shape), (place, shape)));
            }
        }
    }
    Ok(())
}
