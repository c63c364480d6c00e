//! Scenarios made of the library's kernels, which hand each other named tensors.

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;
use tegula::{Comparison, DType, Decision, Device, Gate, Graph};
use tegula_kernels::catalogue::{Entry, Kind};

use super::{Options, times};
use crate::array::Layout;
use crate::call::{Call, Operand, Request, words};
use crate::commands::bench::{SEED, elements};
use crate::error::{Result, error};
use crate::files::{Reader, Suffix};

type Tensors<'a> = HashMap<&'a str, Rc<Operand>>;

pub(super) fn decide(gate: &Gate, options: &Options, device: &Device) -> Result<Decision> {
    let current = Stage::all(&options.stages, "--stage")?;
    let built = options.built.as_deref().map(|words| Stage::all(words, "--built")).transpose()?;
    let mut sources = Sources { device, reader: Reader::default(), random: Rng::with_seed(SEED) };
    let shared = sources.read(&options.tensors)?;
    let mut named = groups(&options.scenarios, "--scenario", "a name")?;
    if named.is_empty() {
        named.push(("default", &[]));
    }

    let mut scenarios = Vec::new();
    for (name, words) in named {
        let mut prepare = || -> Result<_> {
            let mut inputs = shared.clone();
            inputs.extend(sources.read(words)?);
            let built = built.as_deref().map(|stages| Pipeline::record(stages, inputs.clone(), device));
            Ok((name, Pipeline::record(&current, inputs, device)?, built.transpose()?))
        };
        scenarios.push(prepare().map_err(|error| error.about(format_args!("scenario `{name}`")))?);
    }
    if built.is_none() {
        let graphs = scenarios.iter().map(|(name, current, _)| (*name, &current.graph));
        return times::bound(gate, options, &Vec::from_iter(graphs));
    }

    let results = results(&current);
    let pairs = scenarios.iter().filter_map(|(name, current, built)| Some((name, current, built.as_ref()?)));
    let comparisons = pairs.map(|(&name, current, built)| {
        results.iter().try_fold(Comparison::new(name, &current.graph, &built.graph), |comparison, result| {
            let missing = || error!("what was built does not write `{result}`, a result of the current best");
            let [current, built] = [current, built].map(|side| side.tensors.get(result).ok_or_else(missing));
            // SAFETY: neither argument can be written through.
            Ok(unsafe { comparison.output(current?.lend(false), built?.lend(false)) })
        })
    });
    Ok(gate.confirm(&comparisons.collect::<Result<Vec<_>>>()?)?)
}

/// Cuts the words of a repeated option before each that is not of the form `name=value`.
fn groups<'a>(words: &'a [String], option: &str, head: &str) -> Result<Vec<(&'a str, &'a [String])>> {
    if let Some(first) = words.first().filter(|first| first.contains('=')) {
        return Err(
            error!("`{option}` starts with {head}, not with `{first}`").help("leave its words unquoted")
        );
    }
    Ok(words.chunk_by(|_, next| next.contains('=')).map(|group| (group[0].as_str(), &group[1..])).collect())
}

/// The tensors that no stage reads after they were last written.
fn results<'a>(stages: &[Stage<'a>]) -> Vec<&'a str> {
    let mut results = Vec::new();
    for tensor in stages.iter().flat_map(|stage| &stage.tensors) {
        results.retain(|&name| name != tensor.name);
        results.extend(tensor.is_output.then_some(tensor.name));
    }
    results
}

struct Sources<'a> {
    device: &'a Device,
    reader: Reader,
    random: Rng,
}

impl Sources<'_> {
    fn read<'a>(&mut self, words: &'a [String]) -> Result<Tensors<'a>> {
        let mut tensors = Tensors::new();
        for word in words {
            let (name, source) =
                word.split_once('=').ok_or_else(|| error!("`{word}` is not of the form `name=value`"))?;
            let source = words::expand_home(source);
            let array = match Suffix::split(&source) {
                ("", Suffix { dtype, shape }) if !Reader::names_a_file(&source) => {
                    let shape = shape.ok_or_else(|| error!("`{word}` gives no file and no shape"))?;
                    elements::random(
                        &Layout::row_major(dtype.unwrap_or(DType::F32), shape),
                        &mut self.random,
                    )?
                }
                _ => self.reader.read(&source)?,
            };
            if tensors.insert(name, Rc::new(Operand::copy_of(self.device, &array)?)).is_some() {
                return Err(error!("`{name}` is given twice"));
            }
        }
        Ok(tensors)
    }
}

/// A launch, before any scenario has given it shapes.
struct Stage<'a> {
    request: Request,
    /// Inputs, then outputs.
    tensors: Vec<Named<'a>>,
}

struct Named<'a> {
    name: &'a str,
    is_output: bool,
    /// For an output that the inputs do not decide.
    suffix: Suffix,
}

impl<'a> Stage<'a> {
    fn all(words: &'a [String], option: &str) -> Result<Vec<Self>> {
        let groups = groups(words, option, "a kernel")?;
        if groups.is_empty() {
            return Err(error!("`{option}` needs a kernel and its arguments"));
        }
        groups.into_iter().map(|(kernel, words)| Self::parse(words::find_kernel(kernel)?, words)).collect()
    }

    fn parse(entry: &'static Entry, words: &'a [String]) -> Result<Self> {
        let (mut request, pairs) = (Request::new(entry), words::pairs(entry, words, &[])?);
        pairs.iter().try_for_each(|(name, text)| request.set_value(name, text))?;
        let tensors = entry.parameters().iter().filter(|parameter| parameter.is_tensor()).map(|parameter| {
            let (kernel, wanted) = (entry.name(), parameter.name());
            let &(_, text) = pairs.iter().find(|&&(name, _)| name == wanted).ok_or_else(|| {
                error!("`{kernel}` needs `{wanted}`")
                    .help(format_args!("name a tensor, as in `{wanted}={wanted}`"))
            })?;
            match (Suffix::split(text), parameter.kind() == Kind::Output) {
                ((name, suffix), is_output)
                    if !name.is_empty() && (is_output || suffix == Suffix::default()) =>
                {
                    Ok(Named { name, is_output, suffix })
                }
                _ => Err(error!("`{kernel}`: `{wanted}={text}` must be the name of a tensor")
                    .help("give files, types and shapes with `--scenario` or `--tensor`")),
            }
        });
        Ok(Self { tensors: tensors.collect::<Result<_>>()?, request })
    }

    /// Adds the outputs that are new to `tensors`.
    fn resolve(&self, tensors: &mut Tensors<'a>, device: &Device) -> Result<Call> {
        let mut request = self.request.clone();
        for (place, Named { name, is_output, suffix }) in self.tensors.iter().enumerate() {
            let suffix = match tensors.get(name).map(|operand| operand.layout()) {
                Some(layout) => Suffix { dtype: Some(layout.dtype), shape: Some(layout.shape.clone()) },
                None if *is_output => suffix.clone(),
                None => {
                    return Err(error!("no earlier stage writes `{name}`, and it is not given").help(
                        format_args!("add `{name}=FILE` or `{name}=SHAPE` to `--scenario` or `--tensor`"),
                    ));
                }
            };
            request.state(place, suffix, None);
        }
        let call = request.resolve()?;
        for (tensor, slot) in self.tensors.iter().zip(&call.tensors) {
            if !tensors.contains_key(tensor.name) {
                tensors.insert(tensor.name, Rc::new(Operand::zeros(device, &slot.layout)?));
            }
        }
        Ok(call)
    }
}

/// A graph, with the tensors that it needs.
struct Pipeline<'a> {
    graph: Graph,
    tensors: Tensors<'a>,
}

impl<'a> Pipeline<'a> {
    fn record(stages: &[Stage<'a>], mut tensors: Tensors<'a>, device: &Device) -> Result<Self> {
        let calls =
            stages.iter().map(|stage| stage.resolve(&mut tensors, device)).collect::<Result<Vec<_>>>()?;
        let launches = stages.iter().zip(&calls).map(|(stage, call)| {
            // SAFETY: these launches are only recorded.
            let lent =
                stage.tensors.iter().map(|tensor| unsafe { tensors[tensor.name].lend(tensor.is_output) });
            Ok((&call.kernel, call.with_scalars(lent)?))
        });
        let mut launches = launches.collect::<Result<Vec<_>>>()?;
        let launch_all = || launches.iter_mut().try_for_each(|(kernel, args)| kernel.launch(args));
        // SAFETY: the tensors stay beside the graph, and nothing else uses them while a gate does.
        let graph = unsafe { device.record_unchecked(launch_all) }?;
        Ok(Self { graph, tensors })
    }
}
