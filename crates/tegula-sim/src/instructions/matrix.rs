//! A warp's matrix instructions, and the fragments that `wgmma` shares with them.
//!
//! A register holds an 8×8 matrix of 16-bit elements: lane `l` has row `l / 4`, columns `2 · (l % 4)` and the next.

use std::array::from_fn;

use super::products::{Factor, Left};
use super::{Action, effect};
use crate::machine::{ALL_LANES, Access, At, CHUNK, Demands, Step, check_alignment, vectorised};
use crate::ptx::{Decoded, Decoder, Type};

/// The 16-bit elements of an 8×8 matrix, by row.
pub(super) type Square = [[u16; 8]; 8];

#[inline(always)]
pub(super) fn square_of(fragment: &[u32; 32]) -> Square {
    let mut square = Square::default();
    for (pair, &bits) in square.as_flattened_mut().as_chunks_mut().0.iter_mut().zip(fragment) {
        *pair = [bits as u16, (bits >> 16) as u16];
    }
    square
}

fn fragment_of(square: &Square) -> [u32; 32] {
    from_fn(|lane| {
        u32::from(square[lane / 4][lane % 4 * 2]) | u32::from(square[lane / 4][lane % 4 * 2 + 1]) << 16
    })
}

#[inline]
pub(super) fn transposed(square: &Square) -> Square {
    from_fn(|row| from_fn(|column| square[column][row]))
}

#[inline]
pub(super) fn row_of(bytes: &[u8]) -> [u16; 8] {
    let pairs = &bytes.as_chunks().0[..8];
    from_fn(|column| u16::from_le_bytes(pairs[column]))
}

pub(super) fn multiply(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.sync_aligned()?;
    let factor = Factor::decode(decoder)?;
    if matches!(factor, Factor::E4m3 | Factor::E5m2) {
        return Err("only `wgmma` is simulated on 8-bit floats".into());
    }
    let shape = format!("m16n8k{}", factor.depth());
    decoder.require(&[&shape, "row", "col", if factor.is_integer() { "s32" } else { "f32" }])?;
    let results = decoder.destinations(4, Type::B32)?;
    let (left, right) = (decoder.sources(4, Type::B32)?, decoder.sources(2, Type::B32)?);
    let addends = decoder.sources(4, Type::B32)?;
    Ok(effect(move |block, at| {
        at.whole_warp()?;
        let registers = &mut block.warps[at.warp].registers;
        let mut sums = from_fn(|place| registers.read(addends[place]));
        vectorised(
            #[inline(always)]
            || {
                let right = from_fn(|half| square_of(registers.low(right[half])));
                Left::in_registers(factor, registers, &left).multiply_add(&right, &mut sums);
            },
        );
        results.iter().zip(sums).for_each(|(&result, sums)| registers.write(result, ALL_LANES, sums));
        Ok(Step::Next)
    }))
}

/// How many matrices move, and whether they are transposed.
fn movement(decoder: &mut Decoder) -> Decoded<(usize, bool)> {
    decoder.sync_aligned()?;
    decoder.require(&["m8n8", "b16"])?;
    decoder.one_of(&["shared", "shared::cta"])?;
    Ok((usize::from(decoder.one_of(&["x1", "x2", "x4"])?.as_bytes()[1] - b'0'), decoder.flag("trans")))
}

/// The lanes that give the addresses of rows. Each counts as accessing its row.
fn addressing(at: At, matrices: usize) -> At {
    At { lanes: ALL_LANES >> (32 - 8 * matrices), ..at }
}

pub(super) fn load(decoder: &mut Decoder) -> Decoded<Action> {
    let (count, transposes) = movement(decoder)?;
    let (destinations, address) = (decoder.destinations(count, Type::B32)?, decoder.address()?);
    Ok(effect(move |block, at| {
        at.whole_warp()?;
        let registers = &mut block.warps[at.warp].registers;
        let mut squares = [Square::default(); 4];
        addressing(at, count).each_lane(|lane| {
            let address = registers.address(address, lane);
            check_alignment(address, CHUNK)?;
            let access = Access::by_thread(&block.order, at.thread(lane), at.pc);
            squares[lane / 8][lane % 8] =
                row_of(block.shared.read(address, CHUNK, &access, Demands::default())?);
            Ok(())
        })?;
        for (&destination, square) in destinations.iter().zip(squares) {
            registers.write(
                destination,
                ALL_LANES,
                fragment_of(&if transposes { transposed(&square) } else { square }),
            );
        }
        Ok(Step::Next)
    }))
}

pub(super) fn store(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.needs_sm_90()?;
    let (count, transposes) = movement(decoder)?;
    let (address, sources) = (decoder.address()?, decoder.sources(count, Type::B32)?);
    Ok(effect(move |block, at| {
        at.whole_warp()?;
        let registers = &block.warps[at.warp].registers;
        let mut squares = [Square::default(); 4];
        for (square, &source) in squares.iter_mut().zip(&sources) {
            let held = square_of(registers.low(source));
            *square = if transposes { transposed(&held) } else { held };
        }
        addressing(at, count).each_lane(|lane| {
            let address = registers.address(address, lane);
            check_alignment(address, CHUNK)?;
            let row = squares[lane / 8][lane % 8].map(u16::to_le_bytes);
            block.shared.write(
                address,
                row.as_flattened(),
                &Access::by_thread(&block.order, at.thread(lane), at.pc),
            )
        })
    }))
}
