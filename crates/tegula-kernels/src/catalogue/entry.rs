//! One library kernel, in all its element types.

use std::sync::OnceLock;

use tegula::{DType, Error, ErrorKind, Kernel, Result};

use super::{Kind, Parameter, Value};

/// A kernel of the library, before its element types and constants are chosen.
#[derive(Debug)]
pub struct Entry {
    name: &'static str,
    group: &'static str,
    summary: &'static str,
    parameters: Vec<Parameter>,
    /// Sorted by their types.
    instances: Vec<Instance>,
}

/// An entry with the type of each tensor chosen.
#[derive(Debug)]
pub(super) struct Instance {
    dtypes: &'static [DType],
    /// Takes the constants, already checked.
    trace: fn(&[Value]) -> Kernel,
    /// Saves a lookup where the entry has no constants.
    only_kernel: OnceLock<Kernel>,
}

impl Instance {
    pub(super) fn new(dtypes: &'static [DType], trace: fn(&[Value]) -> Kernel) -> Self {
        Self { dtypes, trace, only_kernel: OnceLock::new() }
    }
}

impl Entry {
    pub(super) fn new(
        name: &'static str,
        summary: &'static str,
        tensors: Vec<Parameter>,
        mut instances: Vec<Instance>,
    ) -> Self {
        instances.sort_by_key(|instance| instance.dtypes);
        Self { name, group: "", summary, parameters: tensors, instances }
    }

    pub(super) fn with(mut self, parameter: Parameter) -> Self {
        self.parameters.push(parameter);
        self
    }

    pub(super) fn in_group(self, group: &'static str) -> Self {
        Self { group, ..self }
    }

    /// The name of the kernel's function, such as `"rms_norm"`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The heading that it is listed under, such as `"Per row"`.
    pub fn group(&self) -> &'static str {
        self.group
    }

    /// What it computes, in one line.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Its inputs, outputs, scalars and constants, in that order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The combinations of element types that it takes. Each has a type for every input and output.
    pub fn dtypes(&self) -> impl ExactSizeIterator<Item = &'static [DType]> + Clone {
        self.instances.iter().map(|instance| instance.dtypes)
    }

    /// The one combination of [`dtypes`](Self::dtypes) that agrees with those that are `known`.
    ///
    /// The inputs decide the outputs of every kernel but `cast` and `matmul_scaled`. Fails if none agrees, or several do.
    pub fn infer_dtypes(&self, known: &[Option<DType>]) -> Result<&'static [DType]> {
        self.check_tensor_count(known.len())?;
        let mut agreeing = self.agreeing_with(known);
        let first = agreeing.next().ok_or_else(|| self.unsupported(known))?;
        let Some(second) = agreeing.next() else {
            return Ok(first);
        };
        let open = (0..known.len()).find(|&place| first[place] != second[place]).unwrap_or(0);
        let name = self.parameters[open].name();
        Err(self
            .error(format!("the other arguments do not decide the type of `{name}`"))
            .with_help(format!("choose {}", self.choices(known, open))))
    }

    /// The kernel for a type for every input and output, and a value for every constant.
    ///
    /// It is traced once. After that, this allocates nothing.
    pub fn kernel(&self, dtypes: &[DType], constants: &[Value]) -> Result<Kernel> {
        let Ok(place) = self.instances.binary_search_by(|instance| instance.dtypes.iter().cmp(dtypes)) else {
            self.check_tensor_count(dtypes.len())?;
            return Err(self.unsupported(&dtypes.iter().copied().map(Some).collect::<Vec<_>>()));
        };
        self.check_constants(constants)?;
        let Instance { trace, only_kernel, .. } = &self.instances[place];
        Ok(if constants.is_empty() {
            only_kernel.get_or_init(|| trace(&[])).clone()
        } else {
            trace(constants)
        })
    }

    fn check_constants(&self, given: &[Value]) -> Result<()> {
        let constants = self.parameters.iter().filter(|parameter| parameter.kind() == Kind::Constant);
        let count = constants.clone().count();
        if given.len() != count {
            return Err(self.error(format!("the number of constants must be {count}, not {}", given.len())));
        }
        constants.zip(given).try_for_each(|(constant, &value)| constant.check_constant(value))
    }

    fn check_tensor_count(&self, given: usize) -> Result<()> {
        match self.parameters.iter().filter(|parameter| parameter.is_tensor()).count() {
            count if count == given => Ok(()),
            count => Err(self.error(format!("expected the types of {count} tensors, but got {given}"))),
        }
    }

    /// The combinations that start like `known`.
    fn agreeing_with(&self, known: &[Option<DType>]) -> impl Iterator<Item = &'static [DType]> {
        self.dtypes().filter(move |dtypes| {
            dtypes.iter().zip(known).all(|(&dtype, known)| known.is_none_or(|known| known == dtype))
        })
    }

    /// Blames the first tensor whose type does not go with those before it.
    #[cold]
    fn unsupported(&self, known: &[Option<DType>]) -> Error {
        let given = known.iter().enumerate().filter_map(|(place, &dtype)| Some((place, dtype?)));
        let mut earlier = Vec::new();
        for (place, dtype) in given {
            let name = self.parameters[place].name();
            if self.agreeing_with(&known[..=place]).next().is_none() {
                let choices = self.choices(&known[..place], place);
                let narrowed = choices != self.choices(&[], place);
                let since = if narrowed { format!(" when {}", earlier.join(" and ")) } else { String::new() };
                return self
                    .error(format!("`{name}` must be {choices}{since}, but it is {dtype}"))
                    .with_help("nothing is converted implicitly; the `cast` kernel changes a tensor's type");
            }
            earlier.push(format!("`{name}` is {dtype}"));
        }
        self.error("these element types are not supported".to_owned())
    }

    /// The types that `known` leaves for one tensor, as in "f16, bf16 or f32".
    fn choices(&self, known: &[Option<DType>], place: usize) -> String {
        let possible = |&&dtype: &&DType| self.agreeing_with(known).any(|dtypes| dtypes[place] == dtype);
        let names: Vec<&str> = DType::ALL.iter().filter(possible).map(|dtype| dtype.name()).collect();
        match names.split_last() {
            Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
            _ => names.concat(),
        }
    }

    fn error(&self, problem: String) -> Error {
        Error::new(ErrorKind::Argument, format!("`{}`: {problem}", self.name))
    }
}
