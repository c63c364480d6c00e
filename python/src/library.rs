//! Describes the library's kernels, for the package to make its functions from.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tegula::DType;
use tegula_kernels::catalogue::{self, Entry, Kind, Parameter, Value};

use crate::errors::exception;

/// A kernel's name, its docstring, and the fields of each `Parameter`.
type Description<'py> = (&'static str, String, Vec<Bound<'py, PyDict>>);

#[pyfunction]
pub(crate) fn library(py: Python<'_>) -> PyResult<Vec<Description<'_>>> {
    let describe = |entry: &Entry| {
        let shapes = shapes(entry).map_err(exception)?;
        let parameters = entry.parameters().iter().zip(&shapes);
        let parameters = parameters.map(|(parameter, shape)| fields(py, parameter, shape));
        Ok((entry.name(), docstring(entry, &shapes), parameters.collect::<PyResult<_>>()?))
    };
    catalogue::entries().iter().map(describe).collect()
}

/// The extents of each parameter. They do not depend on element types or constants, so any of those will do.
fn shapes(entry: &Entry) -> tegula::Result<Vec<Vec<String>>> {
    let constants = entry.parameters().iter().filter(|parameter| parameter.kind() == Kind::Constant);
    let constants: Vec<Value> = constants.filter_map(Parameter::default).collect();
    let kernel = entry.kernel(entry.dtypes().next().unwrap_or_default(), &constants)?;
    let mut shapes: Vec<_> = kernel.parameters()?.iter().map(|traced| traced.axes().to_vec()).collect();
    shapes.resize(entry.parameters().len(), Vec::new());
    Ok(shapes)
}

fn fields<'py>(py: Python<'py>, parameter: &Parameter, shape: &[String]) -> PyResult<Bound<'py, PyDict>> {
    let kind = match parameter.kind() {
        Kind::Input => "input",
        Kind::Output => "output",
        Kind::Constant => "constant",
        _ => "scalar",
    };
    let default = match parameter.default() {
        Some(Value::Bool(value)) => Some(value.into_bound_py_any(py)?),
        Some(Value::Integer(value)) => Some(value.into_bound_py_any(py)?),
        Some(Value::Float(value)) => Some(value.into_bound_py_any(py)?),
        _ => None,
    };
    let fields = PyDict::new(py);
    fields.set_item("name", parameter.name())?;
    fields.set_item("kind", kind)?;
    fields.set_item("dtype", parameter.dtype().map(DType::name))?;
    fields.set_item("shape", shape)?;
    if let Some(default) = default {
        fields.set_item("default", default)?;
    }
    Ok(fields)
}

fn docstring(entry: &Entry, shapes: &[Vec<String>]) -> String {
    let mut text = format!("Computes {}.\n\nArgs:\n", entry.summary());
    for (place, parameter) in entry.parameters().iter().enumerate() {
        let description = match parameter.dtype() {
            Some(DType::Bool) => "bool".to_owned(),
            Some(dtype) => if dtype.is_float() { "float" } else { "int" }.to_owned(),
            None => {
                let role = if parameter.kind() == Kind::Output { "output" } else { "input" };
                format!("{role} of shape ({}), {}", shapes[place].join(", "), element_types(entry, place))
            }
        };
        text.push_str(&format!("    {}: {description}\n", parameter.name()));
    }
    text
}

fn element_types(entry: &Entry, place: usize) -> String {
    let follows = |&earlier: &usize| entry.dtypes().all(|dtypes| dtypes[earlier] == dtypes[place]);
    if let Some(earlier) = (0..place).find(follows) {
        return format!("of the same type as {}", entry.parameters()[earlier].name());
    }
    let is_possible = |&&dtype: &&DType| entry.dtypes().any(|dtypes| dtypes[place] == dtype);
    let names: Vec<&str> = DType::ALL.iter().filter(is_possible).map(|dtype| dtype.name()).collect();
    match names.split_last() {
        _ if names.len() == DType::ALL.len() => "of any type".to_owned(),
        Some((last, others @ [_, ..])) => format!("of {} or {last}", others.join(", ")),
        _ => format!("of {}", names.concat()),
    }
}
