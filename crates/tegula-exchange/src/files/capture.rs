//! The phases of a program, and the fabric that they run on.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufWriter, Read, Seek, Write};

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::fields::{Named, Whole};
use super::json::{self, Input};
use crate::check::check;
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::{Fabric, Preset};
use crate::phase::{Phase, Transfer, Width};

const VERSION: u32 = 4;
/// Every phase has a row for every tile, however few transfers it has.
const MAX_ROWS: usize = 1 << 26;

/// Phases with distinct numbers, and a fabric that can carry them.
#[derive(Clone, Debug)]
pub struct Capture {
    fabric: Fabric,
    phases: Vec<Phase>,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "a capture: an object with `schema_version`, `tile_count` and `phases`")]
struct File<Transfers> {
    schema_version: Whole<u32>,
    tile_count: Whole<u32>,
    #[serde(default)]
    fabric: Named<Preset>,
    phases: Vec<PhaseEntry<Transfers>>,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "a phase: an object with `phase` and `transfers`")]
struct PhaseEntry<Transfers> {
    phase: Whole<u64>,
    transfers: Transfers,
}

#[derive(Deserialize, Serialize)]
#[serde(
    expecting = "a transfer: an object with `source`, `source_addresses`, `destinations`, `words` and `width`"
)]
struct TransferEntry<Addresses, Destinations> {
    source: Whole<u32>,
    source_addresses: Addresses,
    destinations: Destinations,
    words: Whole<u32>,
    width: Named<Width>,
}

/// An object in version 3 and a pair in version 4. Serde reads a struct from either.
#[derive(Deserialize)]
#[serde(expecting = "a tile and an address")]
struct Destination {
    tile: Whole<u32>,
    address: Whole<u64>,
}

impl Capture {
    /// Checks every transfer against the fabric.
    pub fn new(fabric: Fabric, phases: Vec<Phase>) -> Result<Self> {
        let most = MAX_ROWS / fabric.tile_count() as usize;
        if phases.len() > most {
            let message = format_args!("a capture of {} tiles may have {most} phases", fabric.tile_count());
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let mut numbers = HashSet::new();
        for phase in &phases {
            if !numbers.insert(phase.number) {
                return Err(Error::input("two phases have this number")
                    .in_phase(phase.number)
                    .in_field("phase"));
            }
            check(&fabric, phase)?;
        }
        Ok(Self { fabric, phases })
    }

    /// Reads version 3 or 4, plain or gzipped, of up to [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES).
    pub fn read(mut input: impl Read + Seek) -> Result<Self> {
        Self::read_from(&mut input)
    }

    fn read_from(input: &mut dyn Input) -> Result<Self> {
        let file: File<Parsed> = json::read(input, check_version)?;
        check_version(file.schema_version.0)?;
        let fabric = match file.fabric.0 {
            Preset::Ipu => Fabric::ipu(file.tile_count.0),
            Preset::Ranks => Fabric::ranks(file.tile_count.0),
        };
        let phases =
            file.phases.into_iter().map(|PhaseEntry { phase: number, transfers: Parsed(mut phase) }| {
                phase.number = number.0;
                phase
            });
        Self::new(fabric.map_err(|error| error.in_field("tile_count"))?, phases.collect())
    }

    /// Writes version 4, uncompressed. The format can name only the presets, so a changed fabric is an error.
    pub fn write(&self, mut output: impl Write) -> Result<()> {
        self.write_to(&mut output)
    }

    fn write_to(&self, output: &mut dyn Write) -> Result<()> {
        let fabric =
            self.fabric.preset.ok_or_else(|| Error::input("a capture can name only a preset fabric"))?;
        let phases = self
            .phases
            .iter()
            .map(|phase| PhaseEntry { phase: Whole(phase.number), transfers: Listed(phase) });
        let (tile_count, fabric) = (Whole(self.fabric.tile_count()), Named(fabric));
        let file = File { schema_version: Whole(VERSION), tile_count, fabric, phases: phases.collect() };
        let mut output = BufWriter::new(output);
        serde_json::to_writer(&mut output, &file).map_err(io::Error::from)?;
        writeln!(output)?;
        Ok(output.flush()?)
    }

    /// The fabric.
    pub fn fabric(&self) -> &Fabric {
        &self.fabric
    }

    /// The phases, in the file's order.
    pub fn phases(&self) -> &[Phase] {
        &self.phases
    }
}

fn check_version(version: u32) -> Result<()> {
    if (3..=VERSION).contains(&version) {
        return Ok(());
    }
    Err(Error::input(format_args!("only versions 3 and 4 can be read, not {version}"))
        .in_field("schema_version"))
}

/// Transfers that go straight into a phase as they are parsed.
struct Parsed(Phase);

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Phase::default()))
    }
}

impl<'de> Visitor<'de> for Parsed {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of transfers")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        type Entry = TransferEntry<SmallVec<[Whole<u64>; 4]>, SmallVec<[Destination; 4]>>;
        let (mut addresses, mut destinations) = (Vec::new(), Vec::new());
        while let Some(entry) = entries.next_element::<Entry>()? {
            addresses.clear();
            addresses.extend(entry.source_addresses.iter().map(|address| address.0));
            destinations.clear();
            destinations.extend(entry.destinations.iter().map(|to| (to.tile.0, to.address.0)));
            let transfer = Transfer::new(entry.source.0, &addresses, &destinations, entry.words.0);
            self.0.push(transfer.with_width(entry.width.0));
        }
        Ok(self)
    }
}

struct Listed<'a>(&'a Phase);

impl Serialize for Listed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.transfers().map(|transfer| {
            let Transfer { source, source_addresses, destinations, words, width } = transfer;
            TransferEntry {
                source: Whole(source),
                source_addresses,
                destinations,
                words: Whole(words),
                width: Named(width),
            }
        }))
    }
}
