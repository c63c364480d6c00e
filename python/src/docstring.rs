//! What `help` and `inspect.signature` show of a kernel.

use tegula::{DType, Result};
use tegula_kernels::catalogue::{Entry, Kind, Parameter, Value};

/// The signature, in the form that Python reads from a built-in function's docstring, and then the text.
pub(crate) fn docstring(entry: &Entry) -> Result<String> {
    let (name, summary) = (entry.name(), entry.summary());
    let mut text = format!("{name}({})\n--\n\nComputes {summary}.\n\n", parameter_list(entry));

    // Shapes do not depend on element types or constants, so any choice of those will do.
    let constants = entry.parameters().iter().filter(|parameter| parameter.kind() == Kind::Constant);
    let constants: Vec<Value> = constants.filter_map(Parameter::default).collect();
    let kernel = entry.kernel(entry.dtypes().next().unwrap_or_default(), &constants)?;
    let traced = kernel.parameters()?;

    text.push_str("Args:\n");
    for (place, parameter) in entry.parameters().iter().enumerate() {
        let description = match parameter.dtype() {
            Some(DType::Bool) => "bool".to_owned(),
            Some(dtype) => if dtype.is_float() { "float" } else { "int" }.to_owned(),
            None => {
                let role = if parameter.kind() == Kind::Output { "output" } else { "input" };
                format!(
                    "{role} of shape ({}), {}",
                    traced[place].axes().join(", "),
                    element_types(entry, place)
                )
            }
        };
        text.push_str(&format!("    {}: {description}\n", parameter.name()));
    }
    Ok(text)
}

/// Such as `x, w, y, eps=1e-5`.
pub(crate) fn parameter_list(entry: &Entry) -> String {
    let spell = |parameter: &Parameter| match parameter.default() {
        None => parameter.name().to_owned(),
        Some(Value::Bool(value)) => format!("{}={}", parameter.name(), if value { "True" } else { "False" }),
        Some(number) => format!("{}={number}", parameter.name()),
    };
    entry.parameters().iter().map(spell).collect::<Vec<_>>().join(", ")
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
