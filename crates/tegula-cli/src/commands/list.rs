//! `tegula list`

use tegula::DType;
use tegula_kernels::catalogue::{self, Entry, Kind, Parameter};

use crate::call::{typical, words};
use crate::error::Result;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The kernels to show [default: all]
    #[arg(value_name = "KERNEL")]
    kernels: Vec<String>,
}

pub(crate) fn execute(options: &Options) -> Result<()> {
    let entries: Vec<&Entry> = if options.kernels.is_empty() {
        catalogue::entries().iter().collect()
    } else {
        options.kernels.iter().map(|name| words::find_kernel(name)).collect::<Result<_>>()?
    };
    let mut sections = Vec::new();
    for group in entries.chunk_by(|one, other| one.group() == other.group()) {
        let kernels: Vec<_> = group.iter().map(|entry| describe(entry)).collect::<Result<_>>()?;
        sections.push(format!("{}\n{}", group[0].group(), kernels.join("\n")));
    }
    terminal::print(sections.join("\n\n"))?;
    Ok(())
}

fn describe(entry: &Entry) -> Result<String> {
    let kernel = typical::any_kernel(entry)?;
    let mut types = TypeNames::default();
    let mut parameters = Vec::new();
    for (place, parameter) in entry.parameters().iter().enumerate() {
        parameters.push(if parameter.is_tensor() {
            let dtype = types.name(entry.dtypes().map(|dtypes| dtypes[place]).collect());
            let axes = kernel.parameters()?[place].axes().join(", ");
            let role = if parameter.kind() == Kind::Output { "out " } else { "" };
            format!("{}: {role}{dtype}[{axes}]", parameter.name())
        } else {
            describe_value(parameter)
        });
    }
    Ok(format!("  {}({})\n      {}{}", entry.name(), parameters.join(", "), entry.summary(), types.legend()))
}

fn describe_value(parameter: &Parameter) -> String {
    let dtype = parameter.dtype().map(|dtype| format!(": {dtype}")).unwrap_or_default();
    let default = parameter.default().map(|value| format!(" = {value}")).unwrap_or_default();
    format!("{}{dtype}{default}", parameter.name())
}

/// Gives one letter to the tensors whose types vary together.
#[derive(Default)]
struct TypeNames {
    /// For each letter, its type in every instance of the kernel.
    variables: Vec<Vec<DType>>,
}

impl TypeNames {
    fn name(&mut self, dtypes: Vec<DType>) -> String {
        if dtypes.iter().all(|&dtype| dtype == dtypes[0]) {
            return dtypes[0].to_string();
        }
        let index = self.variables.iter().position(|known| *known == dtypes).unwrap_or(self.variables.len());
        if index == self.variables.len() {
            self.variables.push(dtypes);
        }
        ('T'..='Z').nth(index).into_iter().collect()
    }

    fn legend(&self) -> String {
        let entries = ('T'..='Z').zip(&self.variables).map(|(letter, dtypes)| {
            let names: Vec<_> =
                DType::ALL.iter().filter(|dtype| dtypes.contains(dtype)).map(|dtype| dtype.name()).collect();
            let choices =
                match DType::ALL.iter().filter(|dtype| !dtypes.contains(dtype)).collect::<Vec<_>>()[..] {
                    [] => "any type".to_owned(),
                    [DType::F4E2M1, DType::U4, DType::E8M0] => "any writable type".to_owned(),
                    _ => names.join(", "),
                };
            format!("; {letter}: {choices}")
        });
        entries.collect()
    }
}
