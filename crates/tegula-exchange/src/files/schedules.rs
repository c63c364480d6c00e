//! Files of schedules. Other programs write them too, so only the starts, widths and horizons are required.

use std::io::{self, BufWriter, Read, Seek, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize, Serializer};

use super::fields::{Named, Whole};
use super::json::{self, Input};
use crate::error::{Error, Result};
use crate::phase::Width;
use crate::rows::{self, Rows};
use crate::schedule::{Bounds, Schedule};

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
#[serde(expecting = "schedules: an object with `phases`")]
struct File<Phases> {
    /// Not `schema_version`, which other programs copy from the capture.
    schedule_version: Option<Whole<u32>>,
    phases: Phases,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "a phase: an object with `phase`, `horizon` and `transfers`")]
struct PhaseEntry {
    phase: Whole<u64>,
    horizon: Whole<i64>,
    #[serde(skip_deserializing)]
    lower_bound: i64,
    #[serde(skip_deserializing)]
    port_bound: i64,
    transfers: Vec<TransferEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tile_rows: Option<RowsEntry>,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "a transfer: an object with `start` and `width`")]
struct TransferEntry {
    start: Whole<i64>,
    width: Named<Width>,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "rows: an object with `version` and `base64`")]
struct RowsEntry {
    version: Whole<u32>,
    #[serde(skip_deserializing)]
    total_bytes: usize,
    #[serde(skip_deserializing)]
    largest_bytes: usize,
    base64: Vec<String>,
}

/// Reads schedules, plain or gzipped, of up to [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES). It does not
/// validate.
pub fn read_schedules(mut input: impl Read + Seek) -> Result<Vec<Schedule>> {
    read_from(&mut input)
}

/// Writes schedules with their bounds and rows, uncompressed.
pub fn write_schedules(schedules: &[Schedule], mut output: impl Write) -> Result<()> {
    write_to(schedules, &mut output)
}

fn read_from(input: &mut dyn Input) -> Result<Vec<Schedule>> {
    let file: File<Vec<PhaseEntry>> = json::read(input, |_| Ok(()))?;
    check_version(file.schedule_version.map_or(VERSION, |version| version.0), VERSION, "schedule_version")?;
    let schedules = file.phases.into_iter().map(|entry| {
        let rows =
            entry.tile_rows.map(parse_rows).transpose().map_err(|error| error.in_phase(entry.phase.0))?;
        let (starts, widths) =
            entry.transfers.iter().map(|transfer| (transfer.start.0, transfer.width.0)).unzip();
        let bounds = Bounds::default();
        Ok(Schedule { phase: entry.phase.0, starts, widths, horizon: entry.horizon.0, bounds, rows, work: 0 })
    });
    schedules.collect()
}

fn check_version(version: u32, known: u32, field: &str) -> Result<()> {
    if version == known {
        return Ok(());
    }
    Err(Error::input(format_args!("only version {known} can be read, not {version}")).in_field(field))
}

fn parse_rows(entry: RowsEntry) -> Result<Rows> {
    check_version(entry.version.0, rows::VERSION, "tile_rows")?;
    let mut rows = Rows::default();
    for (tile, text) in entry.base64.iter().enumerate() {
        let malformed = |cause| Error::input(format_args!("the row of tile {tile} is not base64: {cause}"));
        rows.push(&BASE64_STANDARD.decode(text).map_err(|cause| malformed(cause).in_field("tile_rows"))?);
    }
    Ok(rows)
}

fn write_to(schedules: &[Schedule], output: &mut dyn Write) -> Result<()> {
    let mut output = BufWriter::new(output);
    let file = File { schedule_version: Some(Whole(VERSION)), phases: Listed(schedules) };
    serde_json::to_writer(&mut output, &file).map_err(io::Error::from)?;
    writeln!(output)?;
    Ok(output.flush()?)
}

/// Converts one phase at a time.
struct Listed<'a>(&'a [Schedule]);

impl Serialize for Listed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|schedule| {
            let transfers = schedule.starts.iter().zip(&schedule.widths);
            PhaseEntry {
                phase: Whole(schedule.phase),
                horizon: Whole(schedule.horizon),
                lower_bound: schedule.bounds.lower,
                port_bound: schedule.bounds.port,
                transfers: transfers
                    .map(|(&start, &width)| TransferEntry { start: Whole(start), width: Named(width) })
                    .collect(),
                tile_rows: schedule.rows.as_ref().map(|rows| RowsEntry {
                    version: Whole(rows::VERSION),
                    total_bytes: rows.total_bytes(),
                    largest_bytes: rows.largest_bytes(),
                    base64: rows.iter().map(|row| BASE64_STANDARD.encode(row)).collect(),
                }),
            }
        }))
    }
}
