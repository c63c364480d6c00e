//! `setp`.

use super::lanewise::{by_integer, wrong_type};
use super::rounding::widen;
use super::{Action, compute};
use crate::machine::{LANE_BITS, Lanes, Register, Registers, Word, vectorised};
use crate::ptx::{Decoded, Decoder, Type};

/// For which outcomes a comparison holds: less, equal, greater and unordered.
type Outcomes = [bool; 4];

fn outcomes(name: &str, ty: Type) -> Option<Outcomes> {
    let (name, unordered) =
        name.strip_suffix('u').filter(|_| ty.is_float()).map_or((name, false), |name| (name, true));
    let [less, equal, greater] = match (name, ty) {
        ("eq", _) => [false, true, false],
        ("ne", _) => [true, false, true],
        (_, Type::Bits(_)) => return None,
        ("lt", _) | ("lo", Type::Unsigned(_)) => [true, false, false],
        ("le", _) | ("ls", Type::Unsigned(_)) => [true, true, false],
        ("gt", _) | ("hi", Type::Unsigned(_)) => [false, false, true],
        ("ge", _) | ("hs", Type::Unsigned(_)) => [false, true, true],
        ("num", _) if ty.is_float() => [true; 3],
        ("nan", _) if ty.is_float() => return Some([false, false, false, true]),
        _ => return None,
    };
    Some([less, equal, greater, unordered])
}

#[inline(always)]
fn holding<T: PartialOrd>(x: [T; 32], y: [T; 32], outcomes: Outcomes) -> Lanes {
    let (mut less, mut equal, mut greater) = (0, 0, 0);
    for ((x, y), bit) in x.iter().zip(&y).zip(LANE_BITS) {
        less |= if x < y { bit } else { 0 };
        equal |= if x == y { bit } else { 0 };
        greater |= if x > y { bit } else { 0 };
    }
    let by_outcome = [less, equal, greater, !(less | equal | greater)].into_iter().zip(outcomes);
    by_outcome.fold(0, |holding, (lanes, holds)| if holds { holding | lanes } else { holding })
}

type Test = fn(&Registers, Type, [Register; 2], Outcomes) -> Lanes;

fn test<T: Word + PartialOrd>(
    registers: &Registers,
    _: Type,
    [x, y]: [Register; 2],
    outcomes: Outcomes,
) -> Lanes {
    vectorised(
        #[inline(always)]
        || holding::<T>(registers.read(x), registers.read(y), outcomes),
    )
}

fn test_halves(registers: &Registers, ty: Type, sources: [Register; 2], outcomes: Outcomes) -> Lanes {
    let [x, y] = sources.map(|source| registers.low(source).map(|raw| widen(ty, raw.into())));
    holding(x, y, outcomes)
}

pub(super) fn set_predicate(decoder: &mut Decoder) -> Decoded<Action> {
    let ty = decoder.ty()?;
    let outcomes =
        decoder.modifier(|name| outcomes(name, ty)).ok_or("expected a comparison that suits the type")?;
    let test: Test = match ty {
        Type::F32 => test::<f32>,
        Type::F64 => test::<f64>,
        Type::F16 => test_halves,
        Type::Bf16 => decoder.needs_sm_90().map(|()| test_halves)?,
        Type::F16x2 | Type::Bf16x2 => return Err(wrong_type(ty)),
        _ => by_integer!(ty, T => test::<T>),
    };
    let (destination, opposite) = decoder.destination_pair(Type::Pred)?;
    let sources = [decoder.source(ty)?, decoder.source(ty)?];
    let combiner = decoder.choice(&["and", "or", "xor"]);
    let other = combiner.map(|_| decoder.predicate()).transpose()?;
    let combine: fn(Lanes, Lanes) -> Lanes = match combiner {
        Some("and") => |x, y| x & y,
        Some("or") => |x, y| x | y,
        _ => |x, y| x ^ y,
    };
    Ok(compute(move |registers, lanes| {
        let holds = test(registers, ty, sources, outcomes);
        let other = other.map_or(0, |other| registers.test(other));
        registers.set_predicate(destination, lanes, combine(holds, other));
        if let Some(opposite) = opposite {
            registers.set_predicate(opposite, lanes, combine(!holds, other));
        }
    }))
}
