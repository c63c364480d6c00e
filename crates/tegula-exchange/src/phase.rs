//! The transfers between two barriers.

use std::ops::Range;

use crate::error::{Error, Result};

pub(crate) const WORD_BYTES: u64 = 4;

/// How many bits a transfer moves in a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Width {
    /// One word.
    Word32,
    /// Two words, by borrowing the send port of the source's partner, tile xor 1.
    Paired64,
}

/// The transfers after one barrier, in the order in which their effects must appear.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Phase {
    pub(crate) number: u64,
    headers: Vec<Header>,
    source_addresses: Vec<u64>,
    destinations: Vec<(u32, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Header {
    source: u32,
    words: u32,
    width: Width,
    /// Where the transfer's entries end in the phase's two lists. They start where the last transfer's end.
    source_addresses_end: usize,
    destinations_end: usize,
}

/// Contiguous 32-bit words, copied from one tile to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer<'a> {
    pub(crate) source: u32,
    pub(crate) source_addresses: &'a [u64],
    pub(crate) destinations: &'a [(u32, u64)],
    pub(crate) words: u32,
    pub(crate) width: Width,
}

impl Phase {
    /// An empty phase. The number names it in files and messages.
    pub fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    /// Appends a transfer. It is checked when the phase meets a fabric.
    pub fn push(&mut self, transfer: Transfer<'_>) {
        self.source_addresses.extend_from_slice(transfer.source_addresses);
        self.destinations.extend_from_slice(transfer.destinations);
        self.headers.push(Header {
            source: transfer.source,
            words: transfer.words,
            width: transfer.width,
            source_addresses_end: self.source_addresses.len(),
            destinations_end: self.destinations.len(),
        });
    }

    /// The number that names the phase.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The number of transfers.
    pub fn len(&self) -> usize {
        self.headers.len()
    }

    /// Whether there are no transfers.
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    /// The transfers, in order.
    pub fn transfers(&self) -> impl ExactSizeIterator<Item = Transfer<'_>> + Clone {
        (0..self.len()).map(|index| self.transfer(index))
    }

    /// The same transfers with `bytes` added to every address.
    pub fn relocated(&self, bytes: i64) -> Result<Self> {
        let mut moved = self.clone();
        for index in 0..self.len() {
            let (source_addresses, destinations) = self.entries(index);
            let shift = |address: &mut u64, field: &str| {
                *address = address.checked_add_signed(bytes).ok_or_else(|| {
                    let error = Error::input(format_args!("{address} moved by {bytes} is no address"));
                    error.in_phase(self.number).in_transfer(index).in_field(field)
                })?;
                Ok::<_, Error>(())
            };
            for address in &mut moved.source_addresses[source_addresses] {
                shift(address, "source_addresses")?;
            }
            for (_, address) in &mut moved.destinations[destinations] {
                shift(address, "destinations")?;
            }
        }
        Ok(moved)
    }

    #[inline]
    pub(crate) fn transfer(&self, index: usize) -> Transfer<'_> {
        let (header, (source_addresses, destinations)) = (&self.headers[index], self.entries(index));
        Transfer {
            source: header.source,
            source_addresses: &self.source_addresses[source_addresses],
            destinations: &self.destinations[destinations],
            words: header.words,
            width: header.width,
        }
    }

    #[inline]
    fn entries(&self, index: usize) -> (Range<usize>, Range<usize>) {
        let ends = |header: &Header| (header.source_addresses_end, header.destinations_end);
        let (starts, ends) = (self.headers[..index].last().map_or((0, 0), ends), ends(&self.headers[index]));
        (starts.0..ends.0, starts.1..ends.1)
    }

    /// Source addresses and destinations together, which is what work and memory grow with.
    pub(crate) fn endpoint_count(&self) -> usize {
        self.source_addresses.len() + self.destinations.len()
    }
}

impl<'a> Transfer<'a> {
    /// A transfer of [`Width::Word32`] to each tile and byte address of `destinations`.
    ///
    /// There is one source address, or one for each pass of a loop that reuses the schedule.
    pub fn new(source: u32, source_addresses: &'a [u64], destinations: &'a [(u32, u64)], words: u32) -> Self {
        Self { source, source_addresses, destinations, words, width: Width::Word32 }
    }

    /// The same transfer at another width.
    #[must_use]
    pub fn with_width(self, width: Width) -> Self {
        Self { width, ..self }
    }

    /// The tile that sends.
    pub fn source(&self) -> u32 {
        self.source
    }

    /// The byte address that each pass reads from.
    pub fn source_addresses(&self) -> &'a [u64] {
        self.source_addresses
    }

    /// Each receiving tile, and the byte address that it writes to.
    pub fn destinations(&self) -> &'a [(u32, u64)] {
        self.destinations
    }

    /// The length in 32-bit words.
    pub fn words(&self) -> u32 {
        self.words
    }

    /// The width asked for.
    pub fn width(&self) -> Width {
        self.width
    }

    pub(crate) fn bytes(&self) -> u64 {
        u64::from(self.words) * WORD_BYTES
    }
}
