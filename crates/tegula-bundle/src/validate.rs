//! Checks that every number in a manifest refers to something, and that every step is given the types that it takes.

use tegula_ir::{Builder, DType, Elementwise};

use crate::{Action, Grid, Manifest, Needs, Parameter, Role, Signature, Step, Value};

type Checked<T = ()> = Result<T, String>;

fn ensure(holds: bool, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

pub(crate) fn validate(manifest: &Manifest, pieces_of_code: usize) -> Checked {
    let Manifest { signature, needs, variants, .. } = manifest;
    check_signature(signature)?;
    for variant in variants {
        ensure(variant.code < pieces_of_code, "a variant's code is missing")?;
        let mut types = Types { signature, stack: Vec::new() };
        types.steps(&variant.guard, Place::Guard)?;
        match (&variant.action, needs) {
            (Action::Call { words, .. }, Needs::Cpu { .. }) => types.all_exist(words.iter().copied())?,
            (Action::Queue { entries, steps }, Needs::Nvidia { .. }) => {
                types.steps(steps, Place::Queue { entries: entries.len() })?;
            }
            _ => return Err("a variant is for another kind of device".to_owned()),
        }
    }
    Ok(())
}

fn check_signature(signature: &Signature) -> Checked {
    let mut types = Types { signature, stack: Vec::new() };
    types.steps(&signature.values, Place::Signature)?;
    for Parameter { role, shape, .. } in &signature.parameters {
        let greatest_rank = if *role == Role::Scalar { 0 } else { Builder::MAX_RANK };
        ensure(shape.len() <= greatest_rank, "a parameter has too many dimensions")?;
    }
    let dimensions = || signature.parameters.iter().flat_map(|parameter| &parameter.shape);
    dimensions().chain(&signature.lengths).try_for_each(|&length| types.expect(length, DType::I64))?;
    signature.requirements.iter().try_for_each(|needed| types.expect(needed.condition, DType::Bool))?;
    let is_bound = |extent| dimensions().any(|&length| signature.values[length] == Step::Extent(extent));
    ensure((0..signature.extents.len()).all(is_bound), "no dimension binds one of the extents")
}

/// Where steps stand decides which are allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Signature,
    Guard,
    Queue { entries: usize },
}

struct Types<'a> {
    signature: &'a Signature,
    stack: Vec<DType>,
}

impl Types<'_> {
    fn steps(&mut self, steps: &[Step], place: Place) -> Checked {
        for step in steps {
            let result = self.step(step, place)?;
            self.stack.extend(result);
        }
        Ok(())
    }

    fn block(&mut self, given: Option<DType>, steps: &[Step], place: Place) -> Checked {
        let depth = self.stack.len();
        self.stack.extend(given);
        self.steps(steps, place)?;
        self.stack.truncate(depth);
        Ok(())
    }

    /// The type of the step's value, if it gives one.
    fn step(&mut self, step: &Step, place: Place) -> Checked<Option<DType>> {
        let gives_i64 = |checked: Checked| checked.map(|()| Some(DType::I64));
        let gives_nothing = |checked: Checked| checked.map(|()| None);
        match (step, place) {
            (Step::Constant(dtype, _), _) => Ok(Some(dtype.0)),
            (&Step::Extent(extent), _) => {
                gives_i64(ensure(extent < self.signature.extents.len(), "a step names a missing extent"))
            }
            (&Step::Scalar(number), _) => Ok(Some(self.parameter(number, true)?.dtype.0)),
            (Step::Apply(op, operands), _) => self.operation(op.0, operands).map(Some),
            (&Step::Address(number), Place::Guard) => gives_i64(self.parameter(number, false).map(drop)),
            (&(Step::Length(number, dimension) | Step::Stride(number, dimension)), Place::Guard) => {
                let rank = self.parameter(number, false)?.shape.len();
                gives_i64(ensure(dimension < rank, "a step names a missing dimension"))
            }
            (&Step::Need(condition), Place::Guard) => gives_nothing(self.expect(condition, DType::Bool)),
            (&Step::Workspace { bytes, zeroed }, Place::Queue { .. }) => {
                gives_i64(self.all_exist([bytes, zeroed]))
            }
            (Step::Repeat { count, steps }, Place::Queue { .. }) => {
                self.expect(*count, DType::I64)?;
                gives_nothing(self.block(Some(DType::I64), steps, place))
            }
            (Step::If { condition, then, otherwise }, Place::Queue { .. }) => {
                self.expect(*condition, DType::Bool)?;
                self.block(None, then, place)?;
                gives_nothing(self.block(None, otherwise, place))
            }
            (Step::Grid(grid), Place::Queue { entries }) => gives_nothing(self.grid(grid, entries)),
            _ => Err("a step is out of place".to_owned()),
        }
    }

    fn operation(&self, op: Elementwise, operands: &[Value]) -> Checked<DType> {
        ensure(operands.len() == op.arity(), "an operation has the wrong number of operands")?;
        let dtype = self.of(operands[operands.len() - 1])?;
        for (place, &operand) in operands.iter().enumerate() {
            self.expect(operand, if op == Elementwise::Select && place == 0 { DType::Bool } else { dtype })?;
        }
        let result = op.result_dtype(dtype);
        let rounds_to_read_only = matches!(op, Elementwise::Cast(_)) && !result.is_writable();
        ensure(
            op.is_defined_on(dtype) && !rounds_to_read_only,
            "an operation is not defined on its operands",
        )?;
        Ok(result)
    }

    fn grid(&self, grid: &Grid, entries: usize) -> Checked {
        ensure(grid.entry < entries, "a grid's entry is missing")?;
        for map in &grid.maps {
            ensure((1..=5).contains(&map.dimensions.len()), "a tensor map needs one to five dimensions")?;
            let dimensions = map.dimensions.iter().flat_map(|dimension| [dimension.length, dimension.stride]);
            self.all_exist(dimensions.chain([map.address]))?;
        }
        self.all_exist(grid.fields.iter().copied().chain([grid.programs]))
    }

    fn parameter(&self, number: usize, is_scalar: bool) -> Checked<&Parameter> {
        let parameter = self.signature.parameters.get(number);
        parameter
            .filter(|parameter| (parameter.role == Role::Scalar) == is_scalar)
            .ok_or_else(|| "a step names a missing parameter".to_owned())
    }

    fn of(&self, value: Value) -> Checked<DType> {
        self.stack.get(value).copied().ok_or_else(|| format!("value {value} is used before it is given"))
    }

    fn expect(&self, value: Value, dtype: DType) -> Checked {
        match self.of(value)? {
            found if found == dtype => Ok(()),
            found => Err(format!("value {value} is {found}, not {dtype}")),
        }
    }

    fn all_exist(&self, values: impl IntoIterator<Item = Value>) -> Checked {
        values.into_iter().try_for_each(|value| self.of(value).map(drop))
    }
}
