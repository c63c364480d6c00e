//! Instructions that move bits without changing them.

use super::lanewise::{all_lanes, by_width, wrong_type};
use super::{Action, compute};
use crate::machine::{PARAMETER_WINDOW, SHARED_WINDOW};
use crate::ptx::{Decoded, Decoder, Operand, Type};

pub(super) fn mov(decoder: &mut Decoder) -> Decoded<Action> {
    let ty = decoder.ty()?;
    let part_of = |parts: &[Operand]| match (ty, parts.len()) {
        (Type::Bits(bits @ 16..), count @ (2 | 4)) if bits >= 8 * count as u32 => {
            Ok(Type::Bits(bits / count as u32))
        }
        _ => Err(wrong_type(ty)),
    };
    match (decoder.operand()?, decoder.operand()?) {
        (Operand::Vector(parts), whole) => {
            let (part, whole) = (part_of(&parts)?, decoder.read(&whole, ty)?);
            let parts = parts.iter().map(|name| decoder.write(name, part)).collect::<Decoded<Vec<_>>>()?;
            Ok(compute(move |registers, lanes| {
                let whole = registers.read::<u64>(whole);
                for (place, &register) in (0..).zip(&parts) {
                    registers.write(
                        register,
                        lanes,
                        whole.map(|bits| (bits >> (place * part.bits())) as u32),
                    );
                }
            }))
        }
        (whole, Operand::Vector(parts)) => {
            let (part, whole) = (part_of(&parts)?, decoder.write(&whole, ty)?);
            let parts = parts.iter().map(|name| decoder.read(name, part)).collect::<Decoded<Vec<_>>>()?;
            Ok(compute(move |registers, lanes| {
                let (mut packed, width, mask) = ([0; 32], part.bits(), (1 << part.bits()) - 1);
                for &register in parts.iter().rev() {
                    for (packed, &bits) in packed.iter_mut().zip(registers.low(register)) {
                        *packed = *packed << width | u64::from(bits) & mask;
                    }
                }
                registers.write::<u64>(whole, lanes, packed);
            }))
        }
        _ if matches!(ty, Type::F16 | Type::Bf16) || ty.bits() == 8 => Err(wrong_type(ty)),
        (destination, source) => {
            let operands = (decoder.write(&destination, ty)?, [decoder.read(&source, ty)?]);
            Ok(by_width!(ty, T => all_lanes(operands, |[x]: [T; 1]| x)))
        }
    }
}

pub(super) fn select(decoder: &mut Decoder) -> Decoded<Action> {
    let ty = decoder.ty()?;
    if ty.bits() < 16 || matches!(ty.element(), Type::F16 | Type::Bf16) {
        return Err(wrong_type(ty));
    }
    let (destination, mut sources) = decoder.signature(ty, [ty; 2])?;
    let condition = decoder.predicate()?;
    if condition.negated {
        sources.reverse();
    }
    let operands = (destination, [sources[0], sources[1], condition.register]);
    Ok(by_width!(ty, T => all_lanes(operands, |[x, y, holds]: [T; 3]| if holds != 0 { x } else { y })))
}

pub(super) fn convert_address(decoder: &mut Decoder) -> Decoded<Action> {
    let window = match decoder.one_of(&["global", "shared", "shared::cta", "param"])? {
        "global" => 0,
        "param" => PARAMETER_WINDOW,
        _ => SHARED_WINDOW,
    };
    let offset = if decoder.flag("to") { window.wrapping_neg() } else { window };
    decoder.require(&["u64"])?;
    Ok(all_lanes(decoder.signature(Type::B64, [Type::B64])?, move |[address]: [u64; 1]| {
        address.wrapping_add(offset)
    }))
}

pub(super) fn permute(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.require(&["b32"])?;
    Ok(all_lanes(decoder.signature(Type::B32, [Type::B32; 3])?, |[low, high, selectors]: [u32; 3]| {
        let byte = |place: u32| {
            let selector = selectors >> (4 * place);
            let at_top = (if selector & 4 == 0 { low } else { high }) << (24 - 8 * (selector & 3));
            let chosen = if selector & 8 == 0 { at_top } else { (at_top as i32 >> 31) as u32 };
            chosen >> 24 << (8 * place)
        };
        byte(0) | byte(1) | byte(2) | byte(3)
    }))
}
