//! The words of a command line: kernel names and `name=value` pairs.

use std::time::Duration;

use tegula::DType;
use tegula_kernels::catalogue::{self, Entry, Kind, Parameter, Value};

use crate::error::{Error, Result, error};
use crate::{files, suggest};

pub(crate) fn find_kernel(name: &str) -> Result<&'static Entry> {
    catalogue::find(name).ok_or_else(|| {
        let names: Vec<_> = catalogue::entries().iter().map(Entry::name).collect();
        error!("there is no kernel named `{name}`")
            .help(suggest::hint(name, &names, "kernels"))
            .help("`tegula list` shows them all")
    })
}

/// Splits each word at its first `=`. Every name must be one of `entry`'s parameters or of `other_names`.
pub(crate) fn pairs<'a>(
    entry: &Entry,
    words: &'a [String],
    other_names: &[String],
) -> Result<Vec<(&'a str, &'a str)>> {
    let parameters = entry.parameters().iter().map(|parameter| parameter.name());
    let names: Vec<&str> = parameters.chain(other_names.iter().map(String::as_str)).collect();
    let mut pairs = Vec::new();
    for word in words {
        let (name, value) = word
            .split_once('=')
            .ok_or_else(|| error!("`{word}` is not of the form `name=value`").help(usage(entry)))?;
        check_name(entry, name, &names, pairs.iter().map(|&(earlier, _)| earlier))?;
        if value.is_empty() {
            return Err(error!("`{name}=` has no value"));
        }
        pairs.push((name, value));
    }
    Ok(pairs)
}

/// Fails unless `name` is one of `known` and none of `earlier`.
pub(crate) fn check_name<'a>(
    entry: &Entry,
    name: &str,
    known: &[&str],
    mut earlier: impl Iterator<Item = &'a str>,
) -> Result<()> {
    if !known.contains(&name) {
        return Err(error!("`{}` takes no `{name}`", entry.name()).help(suggest::hint(name, known, "names")));
    }
    if earlier.any(|earlier| earlier == name) {
        return Err(error!("`{name}` is given twice"));
    }
    Ok(())
}

/// The place, name and argument of each tensor of one kind that `pairs` gives, in the order of the signature.
pub(crate) fn tensors<'a>(
    entry: &'a Entry,
    pairs: &'a [(&str, &str)],
    kind: Kind,
) -> impl Iterator<Item = (usize, &'a str, String)> {
    let parameters =
        entry.parameters().iter().enumerate().filter(move |(_, parameter)| parameter.kind() == kind);
    parameters.filter_map(|(place, parameter)| {
        let &(name, text) = pairs.iter().find(|&&(name, _)| name == parameter.name())?;
        Some((place, name, expand_home(text)))
    })
}

/// How to run `entry`.
pub(crate) fn usage(entry: &Entry) -> String {
    let words = entry.parameters().iter().map(|parameter| match (parameter.kind(), parameter.default()) {
        (Kind::Input, _) => format!("{}=FILE", parameter.name()),
        (Kind::Output, _) => format!("{}=OUTPUT", parameter.name()),
        (_, Some(default)) => format!("[{}={default}]", parameter.name()),
        (_, None) => format!("{}=VALUE", parameter.name()),
    });
    format!("the usage is `tegula run {} {}`", entry.name(), Vec::from_iter(words).join(" "))
}

/// Reads the value of a scalar or constant.
pub(crate) fn parse_value(parameter: &Parameter, text: &str) -> Result<Value> {
    let name = parameter.name();
    let refuse = |expected: &str| error!("`{name}` must be {expected}, not `{text}`");
    match parameter.dtype() {
        Some(DType::Bool) => match text.to_lowercase().as_str() {
            "true" | "yes" | "1" => Ok(Value::Bool(true)),
            "false" | "no" | "0" => Ok(Value::Bool(false)),
            _ => Err(refuse("true or false")),
        },
        Some(dtype) if dtype.is_float() => {
            // Going through f64 would round twice.
            let number = if dtype == DType::F32 { text.parse::<f32>().map(f64::from) } else { text.parse() };
            match number.map_err(|_| refuse("a number, such as 0.5 or 1e-5"))? {
                number if number.is_infinite() && text.contains(|letter: char| letter.is_ascii_digit()) => {
                    Err(refuse(&format!("within the range of {dtype}")))
                }
                number => Ok(Value::Float(number)),
            }
        }
        _ => text.parse().map(Value::Integer).map_err(|_| refuse("an integer")),
    }
}

pub(crate) fn parse_length(name: &str, text: &str) -> Result<usize> {
    text.parse().map_err(|_| error!("`{name}` must be a length, such as 1024, not `{text}`"))
}

/// Reads the types of a kernel's first tensors: `bf16`, or `f32:f16`.
pub(crate) fn parse_dtypes(text: &str) -> Result<Vec<DType>> {
    let unknown = |name: &str| -> Error {
        let names: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
        error!("there is no element type `{name}`").help(suggest::hint(name, &names, "types"))
    };
    text.split(':').map(|name| files::parse_dtype(name).ok_or_else(|| unknown(name))).collect()
}

/// Most shells leave the `~` of `a=~/a.npy` alone.
pub(crate) fn expand_home(text: &str) -> String {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).display().to_string(),
        _ => text.to_owned(),
    }
}

pub(crate) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds, such as 0.5")
}
