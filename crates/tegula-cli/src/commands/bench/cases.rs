//! The calls that a `bench` command line asks for.

use std::collections::HashMap;

use tegula::{DType, Device};
use tegula_kernels::catalogue::{self, Entry, Kind};

use super::Options;
use crate::call::typical::{self, Size};
use crate::call::{Call, Request, words};
use crate::error::{Result, error};
use crate::shape;

/// A word such as `m=n=1,16`: each of the values in turn, for all of the names at once.
struct Setting<'a> {
    names: Vec<&'a str>,
    values: Vec<&'a str>,
}

struct Selection<'a> {
    options: &'a Options,
    settings: Vec<Setting<'a>>,
    shapes: Vec<Vec<usize>>,
    /// Never empty; an empty member leaves the types open.
    dtypes: Vec<Vec<DType>>,
    sizes: Vec<Size>,
    /// Supplies the extents that settings leave out.
    default_size: Size,
}

pub(super) fn select(options: &Options, device: &Device) -> Result<Vec<Call>> {
    let (mut named, mut settings, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
    for word in &options.words {
        if let Some((names, values)) = word.rsplit_once('=') {
            settings.push(Setting { names: names.split('=').collect(), values: values.split(',').collect() });
        } else if let Some(shape) = shape::parse(word) {
            shapes.push(shape);
        } else {
            named.push(words::find_kernel(word)?);
        }
    }
    let mut dtypes: Vec<_> =
        options.dtype.iter().map(|text| words::parse_dtypes(text)).collect::<Result<_>>()?;
    if dtypes.is_empty() {
        dtypes.push(Vec::new());
    }
    let sizes = match options.size {
        Some(size) => vec![size.on(device)],
        // The interpreter would take hours over the large shapes.
        None if *device == Device::reference()? => vec![Size::Small],
        None => vec![Size::Small, Size::Large.on(device)],
    };
    let default_size = options.size.unwrap_or(Size::Large).on(device);
    let selection = Selection { options, settings, shapes, dtypes, sizes, default_size };

    let mut calls = Vec::new();
    for entry in &named {
        calls.extend(selection.calls(entry)?.into_iter().collect::<Result<Vec<_>>>()?);
    }
    if named.is_empty() {
        // What a kernel does not take is left out, but a broken kernel is an error.
        for entry in catalogue::entries() {
            typical::any_kernel(entry)?;
            calls.extend(selection.calls(entry).unwrap_or_default().into_iter().flatten());
        }
    }
    if calls.is_empty() {
        return Err(
            error!("no kernel takes all of these settings").help("name a kernel to learn why it does not")
        );
    }
    Ok(calls)
}

impl Selection<'_> {
    /// Each call fails on its own if the kernel does not take its types or shape.
    fn calls(&self, entry: &'static Entry) -> Result<Vec<Result<Call>>> {
        let extent_names = typical::extent_names(entry)?;
        let mut base = Request::new(entry);
        base.transpose(&self.options.transposed)?;

        let mut calls = Vec::new();
        for dtypes in &self.dtypes {
            for choice in self.choices(entry, &extent_names)? {
                let (mut request, mut lengths) = (base.clone(), HashMap::new());
                request.set_dtypes(dtypes)?;
                for (name, text) in choice {
                    request.set_value(name, text)?;
                    if extent_names.iter().any(|extent| extent == name) {
                        lengths.insert(name.to_owned(), words::parse_length(name, text)?);
                    }
                }
                for (lengths, size) in self.sized(entry, &extent_names, &lengths)? {
                    calls.push(typical::complete(request.clone(), lengths, size));
                }
            }
        }
        Ok(calls)
    }

    /// Every combination of the settings' values. A flag that no setting names is tried both ways.
    fn choices(&self, entry: &Entry, extent_names: &[String]) -> Result<Vec<Vec<(&str, &str)>>> {
        let values = entry.parameters().iter().filter(|parameter| !parameter.is_tensor());
        let known =
            Vec::from_iter(extent_names.iter().map(String::as_str).chain(values.map(|value| value.name())));
        let named = Vec::from_iter(self.settings.iter().flat_map(|setting| &setting.names).copied());
        for (index, name) in named.iter().enumerate() {
            words::check_name(entry, name, &known, named[..index].iter().copied())?;
        }
        let flags = entry.parameters().iter().filter(|parameter| {
            let is_flag = parameter.kind() == Kind::Constant && parameter.dtype() == Some(DType::Bool);
            is_flag && !named.contains(&parameter.name())
        });
        let flags = Vec::from_iter(
            flags.map(|flag| Setting { names: vec![flag.name()], values: vec!["false", "true"] }),
        );

        let mut choices = vec![Vec::new()];
        for Setting { names, values } in self.settings.iter().chain(&flags) {
            let mut longer = Vec::new();
            for choice in &choices {
                for &value in values {
                    longer.push([choice.clone(), names.iter().map(|&name| (name, value)).collect()].concat());
                }
            }
            choices = longer;
        }
        Ok(choices)
    }

    /// The extents of each row, with the size that supplies those left out.
    fn sized(
        &self,
        entry: &Entry,
        extent_names: &[String],
        lengths: &HashMap<String, usize>,
    ) -> Result<Vec<(HashMap<String, usize>, Size)>> {
        let size = self.default_size;
        match (self.shapes.is_empty(), lengths.is_empty()) {
            (true, true) => Ok(self.sizes.iter().map(|&size| (HashMap::new(), size)).collect()),
            (true, false) => Ok(vec![(lengths.clone(), size)]),
            (false, false) => Err(error!("give either whole shapes or extents by name, not both")),
            (false, true) if self.shapes.iter().all(|shape| shape.len() == extent_names.len()) => {
                let by_name =
                    |shape: &Vec<usize>| extent_names.iter().cloned().zip(shape.iter().copied()).collect();
                Ok(self.shapes.iter().map(|shape| (by_name(shape), size)).collect())
            }
            (false, true) => Err(error!("a shape of `{}` is {}", entry.name(), extent_names.join(" x "))),
        }
    }
}
