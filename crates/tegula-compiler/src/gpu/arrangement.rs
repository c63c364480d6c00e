//! Where each element of a tile lies in shared memory.

use tegula_ir::DType;

use super::layout::{Bit, Layout};
use crate::class::VECTOR_BYTES;

/// The banks of shared memory repeat after this many bytes.
pub(super) const BANK_ROW_BYTES: u64 = 128;
const VECTOR_PLACE: u32 = VECTOR_BYTES.ilog2();
const ROW_PLACE: u32 = BANK_ROW_BYTES.ilog2();

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Arrangement {
    pub(super) dtype: DType,
    /// The bits of an element's number, lowest first.
    pub(super) bits: Vec<Bit>,
    /// Each pair flips the second bit of a byte offset where the first is set, to spread a column over the banks.
    pub(super) swizzle: Vec<(u32, u32)>,
}

impl Arrangement {
    /// The form that the copy engine and the matrix units know: strips that are up to 128 bytes wide along `inner`.
    pub(super) fn in_strips(dtype: DType, inner: &[Bit], outer: &[Bit]) -> Self {
        let element_place = dtype.bytes().ilog2();
        let (strip, strips) = inner.split_at(inner.len().min((ROW_PLACE - element_place) as usize));
        let flips = (strip.len() as u32 + element_place).saturating_sub(VECTOR_PLACE);
        let swizzle = (0..flips).map(|place| (ROW_PLACE + place, VECTOR_PLACE + place)).collect();
        Self { dtype, bits: [strip, outer, strips].concat(), swizzle }
    }

    /// The form for cooperative matrices, which know no swizzle: one square after another.
    pub(super) fn in_squares(dtype: DType, inner: &[Bit], outer: &[Bit], side_bits: usize) -> Self {
        let ((inner, across), (outer, down)) = (inner.split_at(side_bits), outer.split_at(side_bits));
        Self { dtype, bits: [inner, outer, across, down].concat(), swizzle: Vec::new() }
    }

    /// For a tile that is written in one layout and read in another. The side with more to move gets whole vectors,
    /// unless the writer is favoured, and a swizzle keeps the other side's lanes apart.
    pub(super) fn between(dtype: DType, writer: &Layout, reader: &Layout, favours_writer: bool) -> Self {
        let (first, second) = if reader.count() > writer.count() && !favours_writer {
            (reader, writer)
        } else {
            (writer, reader)
        };
        let element_place = dtype.bytes().ilog2();
        let exists = |bit: &Bit| writer.bits().any(|own| own == *bit);
        let (common, own): (Vec<Bit>, Vec<Bit>) =
            first.registers.iter().copied().filter(exists).partition(|bit| second.registers.contains(bit));
        let vector = if favours_writer {
            [common, own].concat()
        } else if common.is_empty() || writer.count() == reader.count() && own.len() > common.len() {
            own
        } else {
            common
        };
        let mut bits: Vec<Bit> = vector.into_iter().take((VECTOR_PLACE - element_place) as usize).collect();
        let vector_end = bits.len() as u32 + element_place;
        for bit in first.lanes().filter(exists).chain(writer.bits()) {
            if !bits.contains(&bit) {
                bits.push(bit);
            }
        }
        let place_of = |bit: Bit| Some(bits.iter().position(|&own| own == bit)? as u32 + element_place);
        let lanes: Vec<u32> = second.lanes().filter_map(place_of).collect();
        let free = (vector_end.max(2)..ROW_PLACE).filter(|place| !lanes.contains(place));
        let swizzle = lanes.iter().copied().filter(|&place| place >= ROW_PLACE).zip(free).collect();
        Self { dtype, bits, swizzle }
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.dtype.bytes() as u64) << self.bits.len()
    }

    /// Which bit of a byte offset `bit` is, before the swizzle.
    pub(super) fn place_of(&self, bit: Bit) -> Option<u32> {
        Some(self.bits.iter().position(|&own| own == bit)? as u32 + self.dtype.bytes().ilog2())
    }

    /// The byte offset of the element in which these bits are set, before the swizzle.
    pub(super) fn offset(&self, bits: impl IntoIterator<Item = Bit>) -> u64 {
        bits.into_iter().filter_map(|bit| self.place_of(bit)).map(|place| 1 << place).sum()
    }

    pub(super) fn swizzled(&self, offset: u64) -> u64 {
        self.swizzle.iter().fold(offset, |result, &(from, to)| result ^ (offset >> from & 1) << to)
    }

    /// The bits of the elements that one access can move together.
    pub(super) fn vector(&self) -> &[Bit] {
        let end = self.swizzle.iter().map(|&(_, to)| to).fold(VECTOR_PLACE, u32::min);
        &self.bits[..self.bits.len().min(end.saturating_sub(self.dtype.bytes().ilog2()) as usize)]
    }

    /// The width of one that is [in strips](Self::in_strips) of at least 16 bytes.
    pub(super) fn strip_bytes(&self) -> u64 {
        VECTOR_BYTES << self.swizzle.len()
    }
}
