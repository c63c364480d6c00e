//! The bytes of a bundle: a header, sections that each start with their length, and a checksum.

use std::fmt;

use crate::Manifest;
use crate::validate::validate;

/// The first byte is not text, and the last would not survive a conversion of line endings.
const MAGIC: &[u8; 8] = b"\x89TEGULA\n";
/// The version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// A bundle in memory.
#[derive(Clone, Debug)]
pub struct Contents {
    pub manifest: Manifest,
    /// ELF objects, or PTX texts.
    pub code: Vec<Vec<u8>>,
}

/// Why some bytes cannot be read as a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Foreign,
    Damaged,
    Newer {
        version: u32,
    },
    /// The checksum is right, but not what it covers.
    Malformed(String),
}

impl Contents {
    /// The bytes, which [`read`](Self::read) has accepted.
    pub fn write(&self) -> Result<Vec<u8>, Fault> {
        let manifest = serde_json::to_vec(&self.manifest).map_err(malformed)?;
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        for section in [&manifest].into_iter().chain(&self.code) {
            bytes.extend((section.len() as u64).to_le_bytes());
            bytes.extend(section);
        }
        let checksum = blake3::hash(&bytes);
        bytes.extend(checksum.as_bytes());
        Self::read(&bytes).map(|_| bytes)
    }

    /// Checks everything but the code itself. Afterwards no step can go wrong on arguments that suit the signature.
    pub fn read(bytes: &[u8]) -> Result<Self, Fault> {
        if !bytes.starts_with(MAGIC) {
            return Err(Fault::Foreign);
        }
        let (covered, checksum) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>().ok_or(Fault::Damaged)?;
        if blake3::hash(covered) != *checksum {
            return Err(Fault::Damaged);
        }
        let (version, sections) =
            covered.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk).ok_or(Fault::Damaged)?;
        match u32::from_le_bytes(*version) {
            0 => Err(malformed("there is no version 0")),
            VERSION => Self::from_sections(sections),
            version => Err(Fault::Newer { version }),
        }
    }

    fn from_sections(mut rest: &[u8]) -> Result<Self, Fault> {
        let manifest = serde_json::from_slice(take_section(&mut rest)?).map_err(malformed)?;
        let mut code = Vec::new();
        while !rest.is_empty() {
            code.push(take_section(&mut rest)?.to_vec());
        }
        validate(&manifest, code.len()).map_err(Fault::Malformed)?;
        Ok(Self { manifest, code })
    }
}

fn take_section<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Fault> {
    let split = bytes
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?));
    let (section, rest) = split.ok_or_else(|| malformed("a section runs past the end"))?;
    *bytes = rest;
    Ok(section)
}

fn malformed(reason: impl fmt::Display) -> Fault {
    Fault::Malformed(reason.to_string())
}

/// What follows the bundle's name in a sentence.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreign => write!(f, "does not start as a Tegula bundle does"),
            Self::Damaged => write!(f, "is damaged or cut short: its checksum does not match"),
            Self::Newer { version } => {
                write!(
                    f,
                    "has version {version} of the format, and this release reads up to version {VERSION}"
                )
            }
            Self::Malformed(reason) => write!(f, "is malformed: {reason}"),
        }
    }
}
