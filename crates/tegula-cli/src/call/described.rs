//! A launch that the user describes loosely: what is left out gets a typical value.

use std::collections::HashMap;
use std::path::Path;

use fastrand::Rng;
use tegula::{Device, Pins};
use tegula_kernels::catalogue::Kind;

use super::typical::{self, Size};
use super::{Call, Operand, Request, words};
use crate::array::Array;
use crate::commands::bench;
use crate::error::Result;
use crate::files::{Destination, Reader, Suffix};

#[derive(clap::Args)]
pub(crate) struct Description {
    /// A name from `tegula list`
    kernel: String,

    /// Tensors, extents and scalars, in any order
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,

    /// The element type; `f32:f16` sets those of the first two tensors [default: f32]
    #[arg(short, long, value_name = "TYPE")]
    dtype: Option<String>,

    /// Tensors to store with their last two dimensions swapped
    #[arg(short, long, value_name = "TENSOR", value_delimiter = ',')]
    transposed: Vec<String>,

    /// Parts of the plan to fix, such as `block.m=64,threads=2`
    #[arg(long, value_name = "PART=VALUE")]
    pin: Vec<String>,
}

pub(crate) struct Described {
    pub(crate) call: Call,
    /// By the tensor's place.
    files: HashMap<usize, Array>,
    reader: Reader,
}

/// What an input holds if no file is given for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filling {
    Zeros,
    Random,
}

impl Description {
    pub(crate) fn resolve(&self, size: Size) -> Result<Described> {
        let entry = words::find_kernel(&self.kernel)?;
        let extent_names = typical::extent_names(entry)?;
        let pairs = words::pairs(entry, &self.arguments, &extent_names)?;
        let pins: Pins = self.pin.join(" ").parse()?;

        let mut request = Request::new(entry);
        if let Some(dtypes) = &self.dtype {
            request.set_dtypes(&words::parse_dtypes(dtypes)?)?;
        }
        request.transpose(&self.transposed)?;
        let mut lengths = HashMap::new();
        for &(name, text) in &pairs {
            request.set_value(name, text)?;
            if extent_names.iter().any(|extent| extent == name) {
                lengths.insert(name.to_owned(), words::parse_length(name, text)?);
            }
        }
        for (place, _, text) in words::tensors(entry, &pairs, Kind::Output) {
            request.state(place, Destination::split_suffix(&text, typical::rank(entry, place)?).1, None);
        }
        let (mut reader, mut files) = (Reader::default(), HashMap::new());
        for (place, _, text) in words::tensors(entry, &pairs, Kind::Input) {
            match Suffix::split(&text) {
                ("", suffix) if !Reader::names_a_file(&text) => request.state(place, suffix, None),
                _ => {
                    let array = reader.read(&text)?;
                    request.found(place, array.layout(), &text);
                    files.insert(place, array);
                }
            }
        }
        let mut call = typical::complete(request, lengths, size)?;
        if !pins.is_empty() {
            call.kernel = call.kernel.pinned(&pins);
        }
        Ok(Described { call, files, reader })
    }
}

impl Described {
    /// The files that were read.
    pub(crate) fn paths(&self) -> Vec<&Path> {
        self.reader.paths()
    }

    /// Code depends on strides and alignment, so a file is passed just as `run` would pass it.
    pub(crate) fn operands(&self, device: &Device, filling: Filling) -> Result<Vec<Operand>> {
        let random = &mut Rng::with_seed(bench::SEED);
        let operands =
            self.call.tensors.iter().enumerate().map(|(place, slot)| match self.files.get(&place) {
                Some(array) => Operand::input(device, array),
                None if filling == Filling::Random && !slot.is_output => {
                    Operand::copy_of(device, &bench::made_up(&self.call, slot, random)?)
                }
                None => Operand::zeros(device, &slot.layout),
            });
        operands.collect()
    }
}
