//! `cvt`.

use super::Action;
use super::float::canonical;
use super::lanewise::{active_lanes, all_lanes};
use super::rounding::{Rounding, flush, from_f16, narrow, round, widen};
use crate::machine::Register;
use crate::ptx::{Decoded, Decoder, Type};

pub(super) fn convert(decoder: &mut Decoder) -> Decoded<Action> {
    let (to, from) = (decoder.ty()?, decoder.ty()?);
    if [to, from].iter().any(|ty| matches!(ty, Type::Pred | Type::Bits(_))) || from != from.element() {
        return Err(format!("there is no conversion from {from:?} to {to:?}"));
    }
    if [to, from].contains(&Type::Bf16) && ![to, from].contains(&Type::F32) {
        decoder.needs_sm_90()?;
    }
    let (destination, source) = (decoder.operand()?, decoder.operand()?);
    let operands = (decoder.write_extended(&destination, to)?, [decoder.read_low(&source, from)?]);
    if let Some(action) = common(to, from, operands, decoder)? {
        return Ok(action);
    }
    let to_float =
        |decoder: &mut Decoder| decoder.modifier(Rounding::named).ok_or("expected a rounding such as `.rn`");
    let to_integer =
        |decoder: &mut Decoder| decoder.modifier(|name| Rounding::named(name.strip_suffix('i')?));
    let flushes = (from == Type::F32 || to == Type::F32) && decoder.flag("ftz");
    let flushed = move |ty, raw| if flushes && ty == Type::F32 { flush(ty, raw) } else { raw };
    let value = move |raw| widen(from, flushed(from, raw));
    Ok(match (to.is_float(), from.is_float()) {
        (false, false) if decoder.flag("sat") => {
            active_lanes(operands, move |[x]| to.saturate(from.integer(x)))
        }
        (false, false) => {
            let (extend_source, extend_result) = (from.extender(), to.extender());
            all_lanes(operands, move |[x]| extend_result(extend_source(x)))
        }
        (false, true) => {
            let rounding = to_integer(decoder).ok_or("expected a rounding such as `.rzi`")?;
            decoder.flag("sat");
            let of_nan =
                if from == Type::F64 || to.bits() == 64 { to.extender()(1 << (to.bits() - 1)) } else { 0 };
            active_lanes(operands, move |[x]| match value(x) {
                value if value.is_nan() => of_nan,
                value => to.saturate(rounding.to_integer(value) as i128),
            })
        }
        (true, false) => {
            let rounding = to_float(decoder)?;
            active_lanes(operands, move |[x]| {
                let integer = from.integer(x);
                round(to, integer < 0, integer.unsigned_abs() as u64, 0, rounding)
            })
        }
        (true, true) if to != to.element() => {
            let (rounding, low) = (to_float(decoder)?, decoder.source(from)?);
            let half = move |raw| narrow(to.element(), value(raw), rounding);
            active_lanes((operands.0, [operands.1[0], low]), move |[high, low]| half(high) << 16 | half(low))
        }
        (true, true) => {
            let integral = if to == from { to_integer(decoder) } else { None };
            let rounding = match to.bits().cmp(&from.bits()) {
                std::cmp::Ordering::Less => to_float(decoder)?,
                std::cmp::Ordering::Equal if to != from => to_float(decoder).unwrap_or(Rounding::Nearest),
                _ => Rounding::Nearest,
            };
            let saturates = decoder.flag("sat");
            active_lanes(operands, move |[x]| {
                let value = match integral.map_or(value(x), |rounding| rounding.to_integer(value(x))) {
                    value if !saturates => value,
                    value if value > 0.0 => value.min(1.0),
                    _ => 0.0,
                };
                flushed(to, narrow(to, value, rounding))
            })
        }
    })
}

/// The vector forms of the conversions that nearly every kernel has.
fn common(
    to: Type,
    from: Type,
    operands: (Register, [Register; 1]),
    decoder: &mut Decoder,
) -> Decoded<Option<Action>> {
    Ok(Some(match (to, from) {
        _ if decoder.has("ftz") || decoder.has("sat") => return Ok(None),
        (Type::F32, Type::Bf16) => all_lanes(operands, |[x]: [u32; 1]| x << 16),
        (Type::F32, Type::F16) => all_lanes(operands, |[x]: [u16; 1]| canonical(from_f16(x))),
        (Type::Bf16, Type::F32) if decoder.flag("rn") => all_lanes(operands, |[x]| nearest_bf16(x)),
        (Type::Bf16x2, Type::F32) if decoder.flag("rn") => {
            let operands = (operands.0, [operands.1[0], decoder.source(from)?]);
            all_lanes(operands, |[high, low]| nearest_bf16(high) << 16 | nearest_bf16(low))
        }
        _ => return Ok(None),
    }))
}

#[inline(always)]
fn nearest_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { 0x7fff } else { (bits + 0x7fff + (bits >> 16 & 1)) >> 16 }
}
