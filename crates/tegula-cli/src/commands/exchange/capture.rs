//! `tegula exchange capture`

use std::path::PathBuf;

use indicatif::HumanBytes;
use tegula_exchange::{Capture, Fabric, Layout, Placement, Reshard};

use crate::error::{Error, Result, error};
use crate::files::{Document, parse_dtype};
use crate::{shape, terminal};

const DETAILS: &str = "\
A layout is MESH:PLACEMENTS[@RANKS], with a placement for each dimension of the mesh: S0 shards the tensor's
dimension 0, and R replicates. The ranks fill the mesh row by row, and are 0, 1, 2… unless they are listed.

Examples:
  tegula exchange capture --shape 512x1024 --from 64:S0 --to 8x8:S1,R --out capture.json
  tegula exchange capture --shape 1000x48 --dtype bf16 --from 3:S0 --to 2x2:R,S1@4-7 --fabric ranks";

/// Stops a mistyped mesh before its ranks are listed.
const MAX_RANKS: usize = 1 << 16;

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(super) struct Options {
    /// The shape of the whole tensor, as in 512x1024
    #[arg(long)]
    shape: String,

    /// The type of its elements
    #[arg(long, value_name = "TYPE", default_value = "f32")]
    dtype: String,

    /// The layout that it has
    #[arg(long, value_name = "LAYOUT")]
    from: String,

    /// The layout that it should have
    #[arg(long, value_name = "LAYOUT")]
    to: String,

    /// What joins the memories
    #[arg(long, value_enum, default_value_t = Preset::Ipu)]
    fabric: Preset,

    /// The JSON file to write
    #[arg(long, value_name = "FILE", default_value = "-")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    /// Up to 1,472 tiles, with delays, multicast and memory elements
    Ipu,
    /// Up to 65,536 ranks joined by links
    Ranks,
}

pub(super) fn execute(options: &Options) -> Result<()> {
    let out = Document::check(&options.out, &[])?;
    let Some(extents) = shape::parse(&options.shape) else {
        return Err(error!("`{}` is not a shape", options.shape).help("write it as in `512x1024`"));
    };
    let Some(dtype) = parse_dtype(&options.dtype) else {
        return Err(error!("`{}` is not a type", options.dtype).help("write it as in `f32`, `bf16` or `i8`"));
    };
    let layout =
        |flag, text| parse_layout(text).map_err(|error| error.about(format_args!("--{flag} {text}")));
    let (from, to) = (layout("from", &options.from)?, layout("to", &options.to)?);
    let extents = Vec::from_iter(extents.into_iter().map(|extent| extent as u64));
    if dtype.bits() < 8 {
        return Err(error!("an exchange moves whole bytes, and {dtype} is smaller")
            .help("describe the packed tensor as u8, with half its last extent"));
    }
    let reshard = Reshard::new(&extents, shape::element_bytes(dtype) as u64, &from, &to)?;
    let fabric = match options.fabric {
        Preset::Ipu => Fabric::ipu(reshard.rank_count())?,
        Preset::Ranks => Fabric::ranks(reshard.rank_count())?,
    };
    let phase = reshard.phase(&fabric)?;
    let (count, bytes, tiles) = (phase.len(), HumanBytes(reshard.bytes_moved()), fabric.tile_count());
    let capture = Capture::new(fabric, vec![phase])?;
    out.write(|file| Ok(capture.write(file)?))?;
    terminal::remark(format_args!("{count} transfers deliver {bytes} among {tiles} tiles"));
    terminal::remark(format_args!(
        "source shards are at address 0, and targets at {}",
        reshard.target_address()
    ));
    Ok(())
}

fn parse_layout(text: &str) -> Result<Layout> {
    let malformed = |problem: Error| problem.help("write it as in `8:S0`, `2x4:R,S1` or `2x2:S0,S1@4-7`");
    let (text, ranks) = text.split_once('@').map_or((text, None), |(text, ranks)| (text, Some(ranks)));
    let (mesh, placements) = text.split_once(':').ok_or_else(|| malformed(error!("it has no placements")))?;
    let mesh = shape::parse(mesh).ok_or_else(|| malformed(error!("`{mesh}` is not the shape of a mesh")))?;
    let size = mesh.iter().fold(1, |size: usize, &extent| size.saturating_mul(extent));
    if size > MAX_RANKS {
        return Err(error!("a mesh has at most {MAX_RANKS} ranks"));
    }
    let placements = placements
        .split(',')
        .map(|word| parse_placement(word).ok_or_else(|| malformed(error!("`{word}` is not a placement"))));
    let placements = placements.collect::<Result<Vec<_>>>()?;
    let ranks = match ranks {
        Some(list) => {
            parse_ranks(list).ok_or_else(|| malformed(error!("`{list}` is not a list of ranks")))?
        }
        None => (0..size as u32).collect(),
    };
    Ok(Layout::new(&mesh, &ranks, &placements)?)
}

/// Takes PyTorch's spellings too: `S(1)`, `Shard(1)` and `Replicate()`.
fn parse_placement(word: &str) -> Option<Placement> {
    let word = word.trim().to_ascii_lowercase().replace(['(', ')'], "");
    if word == "r" || word == "replicate" {
        return Some(Placement::Replicate);
    }
    word.strip_prefix("shard").or(word.strip_prefix('s'))?.parse().ok().map(Placement::Shard)
}

/// Numbers and inclusive ranges, as in `0,2,4-7`.
fn parse_ranks(list: &str) -> Option<Vec<u32>> {
    let mut ranks = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = first.trim().parse::<u32>().ok()?..=last.trim().parse().ok()?;
        ranks.extend(range.take(MAX_RANKS + 1 - ranks.len()));
    }
    (ranks.len() <= MAX_RANKS).then_some(ranks)
}
