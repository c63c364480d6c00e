//! Streams JSON, plain or gzipped, within a size limit, and says where it is malformed.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use super::fields::Whole;
use crate::error::{Error, ErrorKind, Result};

/// The most that a capture or a file of schedules may hold, after decompression: 1 GiB.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 1 << 16;

/// Not generic, so that the parser is compiled here and not in every caller.
pub(super) trait Input: Read + Seek {}
impl<T: Read + Seek> Input for T {}

/// What a file says about itself, for when the rest cannot be understood.
#[derive(Default, Deserialize)]
struct Outline {
    schema_version: Option<Whole<u32>>,
    #[serde(default)]
    phases: Vec<PhaseOutline>,
}

#[derive(Deserialize)]
struct PhaseOutline {
    phase: Option<Whole<u64>>,
}

struct Document<'a> {
    input: &'a mut dyn Input,
    start: u64,
    is_gzipped: bool,
}

/// A malformed file of a version that `check_version` refuses is reported as that.
pub(super) fn read<T: DeserializeOwned>(
    input: &mut dyn Input,
    check_version: fn(u32) -> Result<()>,
) -> Result<T> {
    let mut document = Document::open(input)?;
    let cause = match serde_json::from_reader(document.text()?) {
        Ok(value) => return Ok(value),
        Err(cause) if cause.is_io() => return Err(io::Error::from(cause).into()),
        Err(cause) => cause,
    };
    // Tracking the place would slow every sound file, so a malformed one is read again.
    let outline: Outline = serde_json::from_reader(document.text()?).unwrap_or_default();
    outline.schema_version.map_or(Ok(()), |version| check_version(version.0))?;
    let mut parser = serde_json::Deserializer::from_reader(document.text()?);
    let error = match cause.is_data() {
        true => Error::input(cause),
        false => Error::input(format_args!("this is not valid JSON: {cause}")),
    };
    Err(match serde_path_to_error::deserialize::<_, T>(&mut parser) {
        Ok(_) => error,
        Err(tracked) => locate(error, &Vec::from_iter(tracked.path()), &outline),
    })
}

fn locate(mut error: Error, mut path: &[&Segment], outline: &Outline) -> Error {
    if let [Segment::Map { key }, Segment::Seq { index }, rest @ ..] = path
        && key == "phases"
    {
        error = match outline.phases.get(*index).and_then(|phase| phase.phase) {
            Some(Whole(number)) => error.in_phase(number),
            None => error.in_phase(format_args!("{index} by position")),
        };
        path = rest;
    }
    if let [Segment::Map { key }, Segment::Seq { index }, rest @ ..] = path
        && key == "transfers"
    {
        (error, path) = (error.in_transfer(*index), rest);
    }
    match path {
        [Segment::Map { key }, ..] => error.in_field(key),
        _ => error,
    }
}

impl<'a> Document<'a> {
    /// Measures the file without keeping any of it, so that one beyond the limit costs no memory.
    fn open(input: &'a mut dyn Input) -> Result<Self> {
        let start = input.stream_position()?;
        let mut magic = Vec::new();
        input.take(2).read_to_end(&mut magic)?;
        let mut size = input.seek(SeekFrom::End(0))?.saturating_sub(start);
        let mut document = Self { input, start, is_gzipped: magic == GZIP_MAGIC };
        if document.is_gzipped && size <= MAX_FILE_BYTES {
            let mut bytes = BufReader::with_capacity(BUFFER_BYTES, document.bytes()?);
            size = io::copy(&mut bytes, &mut io::sink()).map_err(|cause| {
                Error::input(format_args!("the gzip data is damaged or cut short: {cause}"))
            })?;
        }
        if size > MAX_FILE_BYTES {
            let message = "the file holds more than the limit of 1 GiB, counted after decompression";
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(document)
    }

    fn bytes(&mut self) -> io::Result<impl Read> {
        self.input.seek(SeekFrom::Start(self.start))?;
        let input = &mut *self.input;
        let bytes: Box<dyn Read> =
            if self.is_gzipped { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        Ok(bytes.take(MAX_FILE_BYTES + 1))
    }

    fn text(&mut self) -> io::Result<BufReader<impl Read>> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self.bytes()?);
        Ok(BufReader::with_capacity(BUFFER_BYTES, text))
    }
}
