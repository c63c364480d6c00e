//! Tensor maps: the driver's rules for them, their 128 bytes, and the pieces of a box.

use std::array::from_fn;

use tegula_runtime::cuda::TensorMap;

use crate::machine::CHUNK;

/// The real encoding is secret, so this one is our own: sixteen words, of which this is the first.
const MARK: u64 = u64::from_le_bytes(*b"tegulmap");

/// Refuses what `cuTensorMapEncodeTiled` refuses, and what has a layout that NVIDIA does not document.
fn check(map: &TensorMap) -> Result<(), &'static str> {
    let require = |holds: bool, rule| if holds { Ok(()) } else { Err(rule) };
    let rank = map.rank as usize;
    require((1..=5).contains(&rank), "the rank must be 1 to 5")?;
    require(matches!(map.element_bytes, 1 | 2 | 4 | 8), "an element must have 1, 2, 4 or 8 bytes")?;
    require(map.address.is_multiple_of(16), "the address must be a multiple of 16")?;
    require(
        map.extents[..rank].iter().all(|extent| (1..=1 << 32).contains(extent)),
        "extents must be 1 to 2^32",
    )?;
    let is_stride = |&stride: &u64| stride % 16 == 0 && stride < 1 << 40;
    require(map.strides[..rank - 1].iter().all(is_stride), "strides must be multiples of 16 under 2^40")?;
    require(
        map.steps[0] == 1 && map.steps[..rank].iter().all(|step| (1..=8).contains(step)),
        "steps must be 1 to 8, and the first must be 1",
    )?;
    let mut spans =
        map.box_extents[..rank].iter().zip(map.steps).map(|(extent, step)| extent.saturating_mul(step));
    require(spans.all(|span| (1..=256).contains(&span)), "a box's extents must be 1 to 256")?;
    let row = map.box_extents[0] * map.element_bytes;
    require(row.is_multiple_of(16), "a box's rows must have a multiple of 16 bytes")?;
    require(box_bytes(map) <= 228 << 10, "a box must fit in shared memory")?;
    require(matches!(map.swizzle_bytes, 0 | 32 | 64 | 128), "a swizzle must span 32, 64 or 128 bytes")?;
    require(
        map.swizzle_bytes == 0 || row <= map.swizzle_bytes,
        "a box's rows must not be longer than its swizzle",
    )?;
    require(row >= map.swizzle_bytes, "rows that are shorter than their swizzle are not simulated")
}

pub(crate) fn encode(map: &TensorMap) -> Result<[u8; 128], &'static str> {
    check(map)?;
    let [box_extents, steps] = [map.box_extents, map.steps]
        .map(|fields| fields.iter().rfold(0, |word, &field| word << 12 | u64::from(field & 0xfff)));
    let head =
        [MARK, map.address, map.element_bytes.into(), map.rank.into(), map.swizzle_bytes.into(), box_extents];
    let mut bytes = [0; 128];
    for (place, word) in bytes
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(head.iter().chain(&map.extents).chain(&map.strides).chain([&steps]))
    {
        *place = word.to_le_bytes();
    }
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8; 128]) -> Option<TensorMap> {
    let word = |place: usize| u64::from_le_bytes(bytes.as_chunks().0[place]);
    let fields = |place| from_fn(|dimension| (word(place) >> (12 * dimension)) as u32 & 0xfff);
    let map = TensorMap {
        address: word(1),
        element_bytes: word(2) as u32,
        rank: word(3) as u32,
        swizzle_bytes: word(4) as u32,
        box_extents: fields(5),
        steps: fields(15),
        extents: from_fn(|dimension| word(6 + dimension)),
        strides: from_fn(|dimension| word(11 + dimension)),
    };
    (word(0) == MARK && check(&map).is_ok()).then_some(map)
}

pub(crate) fn box_bytes(map: &TensorMap) -> usize {
    map.box_extents[..map.rank as usize]
        .iter()
        .fold(map.element_bytes as usize, |bytes, &extent| bytes * extent as usize)
}

/// Where a shared address really lies: its 16-byte chunk is exchanged with another by the number of its 128-byte
/// line. `span` is 32, 64 or 128, or at most 16 for no swizzle.
#[inline]
pub(crate) fn swizzle(address: u64, span: u32) -> u64 {
    address ^ (address >> 3 & u64::from(span.saturating_sub(16)))
}

/// Sixteen bytes of a box.
pub(crate) struct Piece {
    pub shared: u64,
    pub global: u64,
    /// How many of its first bytes lie inside the tensor.
    pub inside: usize,
}

/// The box at `corner`, which is 16-byte aligned in global memory, laid out from `shared` on.
pub(crate) fn pieces(map: &TensorMap, corner: [i64; 5], shared: u64) -> Vec<Piece> {
    let element = i64::from(map.element_bytes);
    let row_bytes = (map.box_extents[0] * map.element_bytes) as usize;
    let mut pieces = Vec::with_capacity(box_bytes(map) / CHUNK);
    for row in 0..box_bytes(map) / row_bytes {
        let (mut rest, mut row_start, mut row_inside) = (row, map.address, true);
        for (dimension, &first) in corner.iter().enumerate().take(map.rank as usize).skip(1) {
            let extent = map.box_extents[dimension] as usize;
            let coordinate = (first + (rest % extent) as i64 * i64::from(map.steps[dimension])) as u64;
            row_inside &= coordinate < map.extents[dimension];
            row_start = row_start.wrapping_add(coordinate.wrapping_mul(map.strides[dimension - 1]));
            rest /= extent;
        }
        pieces.extend((0..row_bytes).step_by(CHUNK).map(|column| {
            let offset = corner[0] * element + column as i64;
            let remaining =
                if row_inside && offset >= 0 { map.extents[0] as i64 * element - offset } else { 0 };
            Piece {
                shared: swizzle(shared + (row * row_bytes + column) as u64, map.swizzle_bytes),
                global: row_start.wrapping_add_signed(offset),
                inside: remaining.clamp(0, CHUNK as i64) as usize,
            }
        }));
    }
    pieces
}
