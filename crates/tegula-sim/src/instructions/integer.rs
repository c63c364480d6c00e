//! Integer arithmetic and logic.

use super::Action;
use super::lanewise::{active_lanes, all_lanes, by_integer, by_width, wrong_type};
use crate::machine::POISON;
use crate::ptx::{Decoded, Decoder, Type};

fn number_type(decoder: &mut Decoder) -> Decoded<Type> {
    match decoder.ty()? {
        ty @ (Type::Signed(16..) | Type::Unsigned(16..)) => Ok(ty),
        ty => Err(wrong_type(ty)),
    }
}

pub(super) fn arithmetic(name: &str, decoder: &mut Decoder) -> Decoded<Action> {
    let ty = number_type(decoder)?;
    if let "neg" | "abs" = name {
        let operands = decoder.signature(ty, [ty])?;
        return match (name, ty.is_signed()) {
            (_, false) => Err(wrong_type(ty)),
            ("neg", _) => Ok(by_width!(ty, T => all_lanes(operands, |[x]: [T; 1]| x.wrapping_neg()))),
            _ => Ok(active_lanes(operands, move |[x]| ty.integer(x).unsigned_abs() as u64)),
        };
    }
    let operands = decoder.signature(ty, [ty; 2])?;
    Ok(match name {
        "add" => by_width!(ty, T => all_lanes(operands, |[x, y]: [T; 2]| x.wrapping_add(y))),
        "sub" => by_width!(ty, T => all_lanes(operands, |[x, y]: [T; 2]| x.wrapping_sub(y))),
        "min" => by_integer!(ty, T => all_lanes(operands, |[x, y]: [T; 2]| x.min(y))),
        "max" => by_integer!(ty, T => all_lanes(operands, |[x, y]: [T; 2]| x.max(y))),
        // PTX leaves division by zero unspecified.
        "div" if ty == Type::Unsigned(32) => {
            active_lanes(operands, |[x, y]| x.checked_div(y).unwrap_or(POISON))
        }
        "rem" if ty == Type::Unsigned(32) => {
            active_lanes(operands, |[x, y]| x.checked_rem(y).unwrap_or(POISON))
        }
        "div" => {
            active_lanes(operands, move |[x, y]| ty.integer(x).checked_div(ty.integer(y)).map_or(POISON, low))
        }
        _ => {
            active_lanes(operands, move |[x, y]| ty.integer(x).checked_rem(ty.integer(y)).map_or(POISON, low))
        }
    })
}

fn low(value: i128) -> u64 {
    value as u64
}

pub(super) fn multiply(adds: bool, decoder: &mut Decoder) -> Decoded<Action> {
    let (part, ty) = (decoder.one_of(&["lo", "hi", "wide"])?, number_type(decoder)?);
    let result = match part {
        "wide" if ty.bits() == 64 => return Err(wrong_type(ty)),
        "wide" => Type::Bits(2 * ty.bits()),
        _ => ty,
    };
    let (destination, [x, y]) = decoder.signature(result, [ty; 2])?;
    let addend = if adds { decoder.source(result)? } else { decoder.constant(0, result) };
    let (operands, extend) = ((destination, [x, y, addend]), ty.extender());
    Ok(match part {
        "lo" => {
            by_width!(ty, T => all_lanes(operands, |[x, y, z]: [T; 3]| x.wrapping_mul(y).wrapping_add(z)))
        }
        "wide" => all_lanes(operands, move |[x, y, z]| extend(x).wrapping_mul(extend(y)).wrapping_add(z)),
        _ => active_lanes(operands, move |[x, y, z]| {
            low(ty.integer(x).wrapping_mul(ty.integer(y)) >> ty.bits()).wrapping_add(z)
        }),
    })
}

pub(super) fn logic(name: &str, decoder: &mut Decoder) -> Decoded<Action> {
    let ty = decoder.ty()?;
    if !matches!(ty, Type::Pred | Type::Bits(16..)) {
        return Err(wrong_type(ty));
    }
    let (destination, [x]) = decoder.signature(ty, [ty])?;
    let y = if name == "not" { decoder.constant(u64::MAX, ty) } else { decoder.source(ty)? };
    let operands = (destination, [x, y]);
    Ok(by_width!(ty, T => match name {
        "and" => all_lanes(operands, |[x, y]: [T; 2]| x & y),
        "or" => all_lanes(operands, |[x, y]: [T; 2]| x | y),
        _ => all_lanes(operands, |[x, y]: [T; 2]| x ^ y),
    }))
}

/// Amounts beyond the width act as the width.
pub(super) fn shift(left: bool, decoder: &mut Decoder) -> Decoded<Action> {
    let ty = decoder.ty()?;
    let (operands, extend) = (decoder.signature(ty, [ty, Type::B32])?, ty.extender());
    Ok(match (left, ty) {
        (true, Type::Bits(16 | 32)) => all_lanes(operands, |[x, by]: [u32; 2]| x.unbounded_shl(by)),
        (true, Type::B64) => all_lanes(operands, |[x, by]: [u64; 2]| x.unbounded_shl(by as u32)),
        (false, Type::B32 | Type::Unsigned(32)) => {
            all_lanes(operands, |[x, by]: [u32; 2]| x.unbounded_shr(by))
        }
        (false, Type::Bits(16..) | Type::Unsigned(16..)) => {
            all_lanes(operands, move |[x, by]: [u64; 2]| extend(x).unbounded_shr(by as u32))
        }
        (false, Type::Signed(16..)) => {
            all_lanes(operands, move |[x, by]: [u64; 2]| extend(x) as i64 >> by.min(63))
        }
        _ => return Err(wrong_type(ty)),
    })
}

pub(super) fn count_bits(leading_zeros: bool, decoder: &mut Decoder) -> Decoded<Action> {
    let ty @ Type::Bits(32..) = decoder.ty()? else { return Err("expected `.b32` or `.b64`".into()) };
    Ok(active_lanes(decoder.signature(Type::B32, [ty])?, move |[x]| {
        u64::from(if leading_zeros { x.leading_zeros() - (64 - ty.bits()) } else { x.count_ones() })
    }))
}

fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

pub(super) fn extract_field(decoder: &mut Decoder) -> Decoded<Action> {
    let ty = number_type(decoder)?;
    if ty.bits() < 32 {
        return Err(wrong_type(ty));
    }
    Ok(active_lanes(decoder.signature(ty, [ty, Type::B32, Type::B32])?, move |[x, start, length]| {
        let (start, length) = (start & 0xff, (length & 0xff).min(64));
        let field = low(ty.integer(x) >> start.min(64)) & ones(length);
        let negative = ty.is_signed() && length > 0 && field >> (length - 1) != 0;
        if negative { field | !ones(length) } else { field }
    }))
}

pub(super) fn insert_field(decoder: &mut Decoder) -> Decoded<Action> {
    let ty @ Type::Bits(32..) = decoder.ty()? else { return Err("expected `.b32` or `.b64`".into()) };
    Ok(active_lanes(
        decoder.signature(ty, [ty, ty, Type::B32, Type::B32])?,
        |[field, base, start, length]| {
            let start = start as u32 & 0xff;
            let place = ones(length & 0xff).unbounded_shl(start);
            base & !place | field.unbounded_shl(start) & place
        },
    ))
}
