//! Float arithmetic.

use super::Action;
use super::lanewise::{active_lanes, all_lanes, wrong_type};
use super::rounding::{Rounding, flush, narrow, widen};
use crate::machine::Register;
use crate::ptx::{Decoded, Decoder, Type};

pub(super) fn arithmetic(name: &str, decoder: &mut Decoder) -> Decoded<Action> {
    let ty = decoder.ty()?;
    let flushes = decoder.flag("ftz");
    let keeps_nan = matches!(name, "min" | "max") && decoder.flag("NaN");
    if ty == Type::F64 && (flushes || keeps_nan) {
        return Err(wrong_type(ty));
    }
    match name {
        "add" | "sub" | "mul" => drop(decoder.flag("rn")),
        "fma" | "mad" => decoder.require(&["rn"])?,
        "rcp" if ty == Type::F32 && flushes && decoder.flag("approx") => {}
        "div" | "sqrt" | "rcp" if matches!(ty, Type::F32 | Type::F64) => decoder.require(&["rn"])?,
        "div" | "sqrt" | "rcp" => return Err("this form is not simulated".into()),
        _ => {}
    }
    let (destination, [x]) = decoder.signature(ty, [ty])?;
    let y = if matches!(name, "neg" | "abs" | "sqrt" | "rcp") { x } else { decoder.source(ty)? };
    let z = if matches!(name, "fma" | "mad") { decoder.source(ty)? } else { x };
    if ty == Type::F32
        && !flushes
        && let Some(action) = common_single(name, keeps_nan, destination, [x, y, z])
    {
        return Ok(action);
    }
    if ty == Type::F64 && name == "fma" {
        return Ok(all_lanes((destination, [x, y, z]), |[x, y, z]: [f64; 3]| x.mul_add(y, z)));
    }
    Ok(in_double(operation(name, ty, keeps_nan), ty, flushes, (destination, [x, y, z])))
}

#[inline(always)]
pub(super) fn canonical(value: f32) -> u32 {
    if value.is_nan() { 0x7fff_ffff } else { value.to_bits() }
}

/// The vector forms of what kernels spend their time in.
fn common_single(
    name: &str,
    keeps_nan: bool,
    destination: Register,
    [x, y, z]: [Register; 3],
) -> Option<Action> {
    let binary = (destination, [x, y]);
    Some(match name {
        "add" => all_lanes(binary, |[x, y]: [f32; 2]| canonical(x + y)),
        "sub" => all_lanes(binary, |[x, y]: [f32; 2]| canonical(x - y)),
        "mul" => all_lanes(binary, |[x, y]: [f32; 2]| canonical(x * y)),
        "div" => all_lanes(binary, |[x, y]: [f32; 2]| canonical(x / y)),
        "neg" => all_lanes(binary, |[x, _]: [f32; 2]| canonical(-x)),
        "abs" => all_lanes(binary, |[x, _]: [f32; 2]| canonical(x.abs())),
        "copysign" => all_lanes(binary, |[x, y]: [f32; 2]| y.copysign(x)),
        "fma" | "mad" => {
            all_lanes((destination, [x, y, z]), |[x, y, z]: [f32; 3]| canonical(x.mul_add(y, z)))
        }
        "min" | "max" => {
            let greatest = name == "max";
            all_lanes(binary, move |[x, y]: [f32; 2]| {
                canonical(extreme(x.into(), y.into(), greatest, keeps_nan) as f32)
            })
        }
        _ => return None,
    })
}

/// −0 counts as less than +0.
#[inline(always)]
fn extreme(x: f64, y: f64, greatest: bool, keeps_nan: bool) -> f64 {
    let x_is_less = x < y || (x == y && x.is_sign_negative());
    let takes_x = if x.is_nan() || y.is_nan() { x.is_nan() == keeps_nan } else { x_is_less != greatest };
    if takes_x { x } else { y }
}

type Operation = fn([f64; 3]) -> f64;

/// Each result is exact, or close enough that rounding it again to a narrower type does no harm.
fn operation(name: &str, ty: Type, keeps_nan: bool) -> Operation {
    match (name, keeps_nan) {
        ("add", _) => |[x, y, _]| x + y,
        ("sub", _) => |[x, y, _]| x - y,
        ("mul", _) => |[x, y, _]| x * y,
        ("div", _) => |[x, y, _]| x / y,
        ("neg", _) => |[x, ..]| -x,
        ("abs", _) => |[x, ..]| x.abs(),
        ("sqrt", _) => |[x, ..]| x.sqrt(),
        ("rcp", _) => |[x, ..]| x.recip(),
        ("copysign", _) => |[x, y, _]| y.copysign(x),
        ("min", false) => |[x, y, _]| extreme(x, y, false, false),
        ("min", true) => |[x, y, _]| extreme(x, y, false, true),
        ("max", false) => |[x, y, _]| extreme(x, y, true, false),
        ("max", true) => |[x, y, _]| extreme(x, y, true, true),
        _ if ty == Type::F64 => |[x, y, z]| x.mul_add(y, z),
        _ => |[x, y, z]| sum_rounded_to_odd(x * y, z),
    }
}

/// An inexact sum gets an odd last bit, so that it never looks like a tie.
fn sum_rounded_to_odd(x: f64, y: f64) -> f64 {
    let sum = x + y;
    let y_part = sum - x;
    let error = (x - (sum - y_part)) + (y - y_part);
    match sum.to_bits() % 2 {
        0 if error > 0.0 => sum.next_up(),
        0 if error < 0.0 => sum.next_down(),
        _ => sum,
    }
}

fn in_double(operation: Operation, ty: Type, flushes: bool, operands: (Register, [Register; 3])) -> Action {
    let element = ty.element();
    let flushed = move |raw| if flushes { flush(element, raw) } else { raw };
    let apply = move |values: [u64; 3]| {
        flushed(narrow(element, operation(values.map(|raw| widen(element, flushed(raw)))), Rounding::Nearest))
    };
    active_lanes(operands, move |values| {
        let high = if ty == element { 0 } else { apply(values.map(|raw| raw >> 16)) << 16 };
        high | apply(values)
    })
}
