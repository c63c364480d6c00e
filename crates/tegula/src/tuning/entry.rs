//! One entry of a tuning record, and its JSON.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Pins;
use super::form::Form;

/// An entry's fields, in the order that they are written.
pub(super) const FIELDS: [&str; 7] = ["kernel", "constants", "pinned", "device", "tensors", "plan", "note"];

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) subject: Subject,
    /// What it pins beyond the subject's own pins.
    pub(super) plan: Pins,
}

/// The launches that an entry is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Subject {
    pub(super) kernel: String,
    pub(super) constants: BTreeMap<String, String>,
    pub(super) pinned: Pins,
    pub(super) device: String,
    pub(super) tensors: BTreeMap<String, Form>,
}

impl Entry {
    pub(super) fn read(value: &Value) -> Result<Self, String> {
        Ok(Self { subject: Subject::read(value)?, plan: Pins(words(value, "plan")?) })
    }

    pub(super) fn write(&self, note: String) -> Map<String, Value> {
        let Subject { kernel, constants, pinned, device, tensors } = &self.subject;
        let tensors = tensors.iter().map(|(name, form)| (name.clone(), Value::from(form.to_string())));
        let mut fields = Map::from_iter([
            ("kernel".to_owned(), kernel.as_str().into()),
            ("device".to_owned(), device.as_str().into()),
            ("tensors".to_owned(), tensors.collect()),
            ("plan".to_owned(), object(&self.plan.0)),
            ("note".to_owned(), note.into()),
        ]);
        let optional =
            [("constants", constants), ("pinned", &pinned.0)].into_iter().filter(|field| !field.1.is_empty());
        fields.extend(optional.map(|(name, words)| (name.to_owned(), object(words))));
        fields
    }
}

impl Subject {
    pub(super) fn read(value: &Value) -> Result<Self, String> {
        let text = |field| {
            value[field].as_str().map(str::to_owned).ok_or_else(|| format!("`{field}` must be a string"))
        };
        let optional = |field| if value[field].is_null() { Ok(BTreeMap::new()) } else { words(value, field) };
        let form = |(name, text): (String, String)| match Form::parse(&text) {
            Some(form) => Ok((name, form)),
            None => Err(format!("`{name}` is `{text}`, and not a type and a shape such as `f32 512x256`")),
        };
        Ok(Self {
            kernel: text("kernel")?,
            constants: optional("constants")?,
            pinned: Pins(optional("pinned")?),
            device: text("device")?,
            tensors: words(value, "tensors")?.into_iter().map(form).collect::<Result<_, _>>()?,
        })
    }
}

/// A number or a truth value means what its text does.
fn words(value: &Value, field: &str) -> Result<BTreeMap<String, String>, String> {
    let word = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Ok((name.clone(), text.clone())),
        Value::Number(_) | Value::Bool(_) => Ok((name.clone(), value.to_string())),
        _ => Err(format!("`{name}` in `{field}` must be a string, a number, `true` or `false`")),
    };
    value[field].as_object().ok_or_else(|| format!("`{field}` must be an object"))?.iter().map(word).collect()
}

fn object(words: &BTreeMap<String, String>) -> Value {
    let value = |text: &String| {
        let bare = text.parse::<i32>().map(Value::from).ok().or(text.parse::<bool>().map(Value::from).ok());
        bare.filter(|bare| bare.to_string().eq(text)).unwrap_or_else(|| text.as_str().into())
    };
    words.iter().map(|(name, text)| (name.clone(), value(text))).collect()
}
