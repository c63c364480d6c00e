//! A model's configuration, and its safetensors files mapped into memory.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memmap2::{Mmap, MmapOptions};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::config::Config;
use crate::source::{Source, read_json};

/// A published model, without its tokenizer.
#[derive(Debug)]
pub struct Checkpoint {
    config: Config,
    shards: Vec<Shard>,
}

#[derive(Debug)]
struct Shard {
    file: Mmap,
    data_start: usize,
    header: Metadata,
}

pub(crate) struct RawTensor<'a> {
    pub(crate) dtype: Dtype,
    shape: &'a [usize],
    bytes: &'a [u8],
}

impl Checkpoint {
    /// Checks that the model is supported, and only then fetches and maps its weights.
    pub fn open(source: &Source) -> Result<Self> {
        let config = Config::read(source)?;
        let open =
            |path: &PathBuf| Shard::open(path).with_context(|| format!("cannot read {}", path.display()));
        let shards: Vec<Shard> = shard_paths(source)?.iter().map(open).collect::<Result<_>>()?;
        let mut names = shards.iter().flat_map(|shard| shard.header.offset_keys());
        if let Some(bias) = names.find(|name| name.ends_with(".bias")) {
            bail!("biases are not supported, and the model has `{bias}`");
        }
        Ok(Self { config, shards })
    }

    /// Whether the model ends a text with this token.
    pub fn is_end(&self, token: u32) -> bool {
        self.config.end_tokens.contains(&token)
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn tensor(&self, name: &str) -> Result<RawTensor<'_>> {
        let found = self.shards.iter().find_map(|shard| shard.tensor(name));
        found.with_context(|| format!("the model has no tensor `{name}`"))
    }

    pub(crate) fn tensor_of_shape(&self, name: &str, expected: &[usize]) -> Result<(Dtype, &[u8])> {
        let RawTensor { dtype, shape, bytes } = self.tensor(name)?;
        ensure!(shape == expected, "`{name}` has the shape {shape:?}, but config.json implies {expected:?}");
        Ok((dtype, bytes))
    }
}

impl Shard {
    fn open(path: &Path) -> Result<Self> {
        // SAFETY: The map is only read. As with any mapped file, nothing may change the file while it is in use.
        let file = unsafe { MmapOptions::new().populate().map(&File::open(path)?)? };
        let (header_bytes, header) = SafeTensors::read_metadata(&file)?;
        Ok(Self { file, data_start: size_of::<u64>() + header_bytes, header })
    }

    fn tensor(&self, name: &str) -> Option<RawTensor<'_>> {
        let info = self.header.info(name)?;
        let (start, end) = info.data_offsets;
        Some(RawTensor {
            dtype: info.dtype,
            shape: &info.shape,
            bytes: &self.file[self.data_start..][start..end],
        })
    }
}

fn shard_paths(source: &Source) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }
    // Without a network the first request fails, though the index and its shards may be in the cache.
    let failure = match source.file("model.safetensors") {
        Ok(path) => return Ok(vec![path]),
        Err(failure) => failure,
    };
    let index: Index = read_json(&source.optional_file("model.safetensors.index.json")?.ok_or(failure)?)?;
    let names: BTreeSet<String> = index.weight_map.into_values().collect();
    names.iter().map(|name| source.file(name)).collect()
}
