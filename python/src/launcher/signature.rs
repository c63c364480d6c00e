//! A kernel's parameters, and how the arguments of a Python call match them.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use tegula::DType;

use super::PerParameter;
use crate::builder::dtype_named;
use crate::errors::{ArgumentTypeError, Error, Refusal};

pub(super) struct Signature {
    pub(super) kernel: String,
    pub(super) parameters: Vec<Parameter>,
}

pub(super) struct Parameter {
    pub(super) name: String,
    keyword: Py<PyString>,
    pub(super) kind: Kind,
    /// That of a scalar, or of a tensor whose annotation fixes it.
    pub(super) dtype: Option<DType>,
    /// A tensor that may be absent.
    pub(super) is_optional: bool,
    default: Option<Py<PyAny>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Input,
    Output,
    Scalar,
    Constant,
}

impl Signature {
    /// `parameters` yields objects of the package's class `Parameter`.
    pub(super) fn new(kernel: String, parameters: &Bound<'_, PyAny>) -> PyResult<Self> {
        let parameters = parameters.try_iter()?.map(|parameter| Parameter::new(&parameter?));
        Ok(Self { kernel, parameters: parameters.collect::<PyResult<_>>()? })
    }

    /// Gives `objects` the argument or else the default of each parameter.
    #[inline]
    pub(super) fn bind<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        objects: &mut PerParameter<Option<Bound<'py, PyAny>>>,
    ) -> PyResult<()> {
        let py = args.py();
        for object in args {
            // A number in the place of an output says that the outputs are left out.
            while self.parameters.get(objects.len()).is_some_and(|next| next.kind == Kind::Output)
                && (object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>())
                && self.parameters[objects.len()..].iter().any(|later| !later.is_tensor())
            {
                objects.push(None);
            }
            objects.push(Some(object));
        }
        let count = self.parameters.len();
        if objects.len() > count {
            return Err(self.too_many(args, objects));
        }
        while objects.len() < count {
            objects.push(None);
        }
        for (keyword, object) in kwargs.into_iter().flatten() {
            if objects[self.place_of(&keyword)?].replace(object).is_some() {
                return Err(self.wrong_call(py, &format!("`{keyword}` is given twice")));
            }
        }
        for (object, parameter) in objects.iter_mut().zip(&self.parameters) {
            if object.is_none() {
                *object = parameter.default.as_ref().map(|default| default.bind(py).clone());
            }
        }
        Ok(())
    }

    /// The keywords in source code are interned, so their addresses nearly always find them.
    #[inline]
    fn place_of(&self, keyword: &Bound<'_, PyAny>) -> PyResult<usize> {
        let by_address = self.parameters.iter().position(|parameter| parameter.keyword.is(keyword));
        let by_text = || {
            let text = keyword.to_string();
            self.parameters.iter().position(|parameter| parameter.name == text)
        };
        let unknown = || self.wrong_call(keyword.py(), &format!("`{keyword}` is not a parameter"));
        by_address.or_else(by_text).ok_or_else(unknown)
    }

    #[cold]
    fn too_many(&self, args: &Bound<'_, PyTuple>, objects: &[Option<Bound<'_, PyAny>>]) -> PyErr {
        let (py, count) = (args.py(), self.parameters.len());
        match objects.iter().position(Option::is_none).filter(|_| args.len() <= count) {
            Some(place) => self.refuse(py, place, Refusal::Type("must be an array, not a number".into())),
            None => self.wrong_call(py, &format!("it takes {count} arguments, not {}", args.len())),
        }
    }

    #[cold]
    pub(super) fn missing(&self, py: Python<'_>, place: usize, why: &str) -> PyErr {
        self.wrong_call(py, &format!("`{}` is missing{why}", self.parameters[place].name))
    }

    #[cold]
    pub(super) fn refuse(&self, py: Python<'_>, place: usize, refusal: Refusal) -> PyErr {
        refusal.into_exception(py, &self.kernel, &self.parameters[place].name)
    }

    #[cold]
    fn wrong_call(&self, py: Python<'_>, problem: &str) -> PyErr {
        let spell = |Parameter { name, default, .. }: &Parameter| match default {
            Some(default) => format!("{name}={:?}", default.bind(py)),
            None => name.clone(),
        };
        let (name, list) = (&self.kernel, self.parameters.iter().map(spell).collect::<Vec<_>>().join(", "));
        ArgumentTypeError::new_err(format!("`{name}`: {problem}\nhelp: call it as {name}({list})"))
    }

    pub(super) fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.parameters.iter().try_for_each(|parameter| visit.call(&parameter.default))
    }
}

impl Parameter {
    fn new(fields: &Bound<'_, PyAny>) -> PyResult<Self> {
        let name: String = fields.getattr("name")?.extract()?;
        let kind = match fields.getattr("kind")?.extract::<String>()?.as_str() {
            "input" => Kind::Input,
            "output" => Kind::Output,
            "scalar" => Kind::Scalar,
            "constant" => Kind::Constant,
            other => return Err(Error::new_err(format!("`{other}` is no kind of parameter"))),
        };
        let dtype: Option<String> = fields.getattr("dtype")?.extract()?;
        let has_default = fields.getattr("has_default")?.is_truthy()?;
        Ok(Self {
            keyword: PyString::intern(fields.py(), &name).unbind(),
            name,
            kind,
            dtype: dtype.as_deref().map(dtype_named).transpose()?,
            is_optional: fields.getattr("optional")?.is_truthy()?,
            default: has_default.then(|| fields.getattr("default").map(Bound::unbind)).transpose()?,
        })
    }

    #[inline]
    pub(super) fn is_tensor(&self) -> bool {
        matches!(self.kind, Kind::Input | Kind::Output)
    }
}
