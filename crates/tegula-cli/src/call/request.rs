//! What is known of a call, and how the rest is worked out.

use std::cmp::Reverse;

use tegula::{DType, Kernel, Known};
use tegula_kernels::catalogue::{Entry, Kind, Parameter, Value};

use super::{Call, Slot, words};
use crate::array::{Layout, Order};
use crate::error::{Error, Result, error};
use crate::files::Suffix;
use crate::{shape, suggest};

#[derive(Clone)]
pub(crate) struct Request {
    pub(super) entry: &'static Entry,
    /// Inputs, then outputs.
    pub(super) tensors: Vec<Wanted>,
    /// Scalars, then constants.
    pub(super) values: Vec<(Parameter, Option<Value>)>,
}

/// What is known of one tensor.
#[derive(Clone)]
pub(super) struct Wanted {
    parameter: Parameter,
    pub(super) dtype: Option<DType>,
    pub(super) shape: Option<Vec<usize>>,
    order: Order,
    /// The file that it comes from or goes to.
    file: Option<String>,
}

impl Request {
    pub(crate) fn new(entry: &'static Entry) -> Self {
        let (tensors, values): (Vec<_>, Vec<_>) =
            entry.parameters().iter().copied().partition(Parameter::is_tensor);
        let wanted =
            |parameter| Wanted { parameter, dtype: None, shape: None, order: Order::RowMajor, file: None };
        Self {
            entry,
            tensors: tensors.into_iter().map(wanted).collect(),
            values: values.into_iter().map(|parameter| (parameter, parameter.default())).collect(),
        }
    }

    /// Records what an argument states of the tensor at `place`.
    pub(crate) fn state(&mut self, place: usize, suffix: Suffix, file: Option<&str>) {
        let wanted = &mut self.tensors[place];
        wanted.dtype = suffix.dtype.or(wanted.dtype);
        wanted.shape = suffix.shape;
        wanted.file = file.map(str::to_owned);
    }

    /// Records what the file of the input at `place` holds.
    pub(crate) fn found(&mut self, place: usize, layout: &Layout, file: &str) {
        self.state(
            place,
            Suffix { dtype: Some(layout.dtype), shape: Some(layout.shape.clone()) },
            Some(file),
        );
    }

    /// Sets the types of the first tensors.
    pub(crate) fn set_dtypes(&mut self, dtypes: &[DType]) -> Result<()> {
        if dtypes.len() > self.tensors.len() {
            return Err(error!("`{}` has only {} tensors", self.entry.name(), self.tensors.len()));
        }
        self.tensors.iter_mut().zip(dtypes).for_each(|(wanted, &dtype)| wanted.dtype = Some(dtype));
        Ok(())
    }

    /// Stores the tensors called `names` with their last two dimensions swapped.
    pub(crate) fn transpose(&mut self, names: &[String]) -> Result<()> {
        let known: Vec<_> = self.tensors.iter().map(|wanted| wanted.parameter.name()).collect();
        for name in names {
            let place = known.iter().position(|known| known == name).ok_or_else(|| {
                error!("`{}` has no tensor `{name}`", self.entry.name())
                    .help(suggest::hint(name, &known, "tensors"))
            })?;
            self.tensors[place].order = Order::Transposed;
        }
        Ok(())
    }

    /// Sets the scalar or constant called `name`, if there is one.
    pub(crate) fn set_value(&mut self, name: &str, text: &str) -> Result<()> {
        for (parameter, value) in self.values.iter_mut().filter(|(parameter, _)| parameter.name() == name) {
            *value = Some(words::parse_value(parameter, text)?);
        }
        Ok(())
    }

    /// Infers every type and shape that is still open. An error also says what each file holds.
    pub(crate) fn resolve(&self) -> Result<Call> {
        self.infer()
            .map_err(|error| self.tensors.iter().filter_map(Wanted::describe).fold(error, Error::note))
    }

    fn infer(&self) -> Result<Call> {
        let dtypes =
            self.entry.infer_dtypes(&self.known_dtypes()).map_err(|error| self.type_error(&error))?;
        let values = self.values.iter().map(|&(parameter, value)| {
            let missing = || error!("`{}` needs `{}`", self.entry.name(), parameter.name());
            Ok((parameter, value.ok_or_else(missing)?))
        });
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let of_kind = |kind| values.iter().filter(move |(parameter, _)| parameter.kind() == kind);
        let kernel =
            self.entry.kernel(dtypes, &Vec::from_iter(of_kind(Kind::Constant).map(|&(_, value)| value)))?;

        let scalars = of_kind(Kind::Scalar).map(|(scalar, value)| scalar.argument(*value));
        let scalars = scalars.collect::<tegula::Result<Vec<_>>>()?;
        let known =
            self.tensors.iter().map(|wanted| wanted.shape.as_deref().map_or(Known::nothing(), Known::shape));
        let known = Vec::from_iter(known.chain(scalars.iter().map(Known::from)));
        let shapes = kernel.infer_shapes(&known).map_err(|error| self.shape_error(&kernel, error))?;

        let tensors = self.tensors.iter().zip(kernel.parameters()?).zip(shapes);
        let tensors = tensors.map(|((wanted, declared), shape)| wanted.settle(declared, shape));
        Ok(Call { entry: self.entry, tensors: tensors.collect::<Result<_>>()?, kernel, values })
    }

    pub(super) fn known_dtypes(&self) -> Vec<Option<DType>> {
        self.tensors.iter().map(|wanted| wanted.dtype).collect()
    }

    /// Adds the commands that would mend the types.
    fn type_error(&self, cause: &tegula::Error) -> Error {
        let mismatches = |dtypes: &'static [DType]| {
            let pairs = self.tensors.iter().zip(dtypes.iter().copied());
            pairs.filter(|&(wanted, dtype)| wanted.dtype.is_some_and(|known| known != dtype))
        };
        // Converting an output is better than converting inputs, and widening better than narrowing.
        let cost = |dtypes: &&'static [DType]| {
            let inputs = mismatches(dtypes).filter(|(wanted, _)| !wanted.is_output()).count();
            (inputs, mismatches(dtypes).count(), Reverse(dtypes[0].bits()))
        };
        let nearest = Vec::from_iter(self.entry.dtypes().min_by_key(cost).into_iter().flat_map(mismatches));
        if nearest.is_empty() {
            let open = self.tensors.iter().rfind(|wanted| wanted.dtype.is_none());
            let example = open.map(|open| format!("state it, as in `{}:f16`", open.word()));
            return example.into_iter().fold(cause.clone().into(), Error::help);
        }
        let ways_out = nearest.into_iter().filter_map(|(wanted, dtype)| {
            let (name, file) = (wanted.parameter.name(), wanted.file.as_ref()?);
            Some(if wanted.is_output() {
                format!("write `{name}` as {dtype}, then convert it with `tegula run cast`")
            } else {
                format!("convert `{name}` with `tegula run cast x={file} y={name}_{dtype}.npy:{dtype}`")
            })
        });
        ways_out.fold(Error::new(cause.message()), Error::help)
    }

    /// Adds how to give a file of the wrong rank another shape.
    fn shape_error(&self, kernel: &Kernel, cause: tegula::Error) -> Error {
        let declared = kernel.parameters().unwrap_or_default();
        let way_out = self.tensors.iter().zip(declared).find_map(|(wanted, declared)| {
            let (found, rank) = (wanted.shape.as_ref()?, declared.axes().len());
            if found.len() == rank || rank == 0 || wanted.is_output() || wanted.file.is_none() {
                return None;
            }
            // Leading dimensions are joined, or added.
            let (leading, trailing) = found.split_at(found.len().saturating_sub(rank - 1));
            let mut shape = vec![1; rank - trailing.len()];
            shape[0] = leading.iter().product();
            shape.extend(trailing);
            Some(format!(
                "to reshape it, add the new shape, as in `{}:{}`",
                wanted.word(),
                shape::spell(&shape)
            ))
        });
        match way_out {
            Some(way_out) => Error::new(cause.message()).help(way_out),
            None => cause.into(),
        }
    }
}

impl Wanted {
    fn is_output(&self) -> bool {
        self.parameter.kind() == Kind::Output
    }

    /// Its argument, without a type or shape.
    fn word(&self) -> String {
        let file = self.file.as_deref().map_or("out.npy", |file| Suffix::split(file).0);
        format!("{}={file}", self.parameter.name())
    }

    fn describe(&self) -> Option<String> {
        let stated = [self.dtype.map(|dtype| dtype.to_string()), self.shape.as_deref().map(shape::spell)];
        let stated = Vec::from_iter(stated.into_iter().flatten()).join(" ");
        let (name, file) = (self.parameter.name(), self.file.as_ref()?);
        let direction = if self.is_output() { "to" } else { "from" };
        (!stated.is_empty()).then(|| format!("`{name}` is {stated}, {direction} {file}"))
    }

    fn settle(&self, declared: &tegula::Parameter, shape: Option<Vec<usize>>) -> Result<Slot> {
        let (name, axes) = (self.parameter.name(), declared.axes().to_vec());
        let shape = shape.ok_or_else(|| {
            error!("the other arguments do not decide the shape of `{name}`, which is ({})", axes.join(", "))
                .help(format_args!(
                    "state it, as in `{}:{}`",
                    self.word(),
                    shape::spell(&vec![8; axes.len()])
                ))
        })?;
        let layout = Layout { dtype: declared.dtype(), shape, order: self.order };
        layout.byte_count().map_err(|error| error.about(format_args!("`{name}`")))?;
        Ok(Slot { name, is_output: self.is_output(), axes, layout })
    }
}
