//! Turns a function of one lane's values into an instruction.

use super::{Action, compute};
use crate::machine::{Register, Word, each, vectorised};
use crate::ptx::Type;

/// Computes all 32 lanes as vectors, and keeps the active ones. For what is cheap and common.
pub(super) fn all_lanes<T: Word, R: Word, const N: usize>(
    (destination, sources): (Register, [Register; N]),
    function: impl Fn([T; N]) -> R + Send + Sync + 'static,
) -> Action {
    compute(move |registers, lanes| {
        vectorised(
            #[inline(always)]
            || {
                let mut values = [[T::from_raw(0); 32]; N];
                for (values, source) in values.iter_mut().zip(sources) {
                    *values = registers.read(source);
                }
                let mut results = [R::from_raw(0); 32];
                for (lane, result) in results.iter_mut().enumerate() {
                    *result = function(std::array::from_fn(|place| values[place][lane]));
                }
                registers.write(destination, lanes, results);
            },
        );
    })
}

/// Computes only the active lanes, one by one, on raw bits. For what is costly or rare.
pub(super) fn active_lanes<const N: usize>(
    (destination, sources): (Register, [Register; N]),
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Action {
    compute(move |registers, lanes| {
        for lane in each(lanes) {
            let result = function(sources.map(|source| registers.get(source, lane)));
            registers.set(destination, lane, result);
        }
    })
}

/// Evaluates `$body` with `$word` as the unsigned type that carries a value of `$ty`.
macro_rules! by_width {
    ($ty:expr, $word:ident => $body:expr) => {
        if $ty.bits() == 64 {
            type $word = u64;
            $body
        } else {
            type $word = u32;
            $body
        }
    };
}

/// Evaluates `$body` with `$word` as the Rust type of the integer type `$ty`.
macro_rules! by_integer {
    ($ty:expr, $word:ident => $body:expr) => {
        by_integer!($ty, $word => $body; (16, false) u16, (16, true) i16, (32, false) u32, (32, true) i32,
            (64, false) u64, (64, true) i64)
    };
    ($ty:expr, $word:ident => $body:expr; $($pattern:tt $rust:ty),*) => {
        match ($ty.bits(), $ty.is_signed()) {
            $($pattern => {
                type $word = $rust;
                $body
            })*
            _ => return Err($crate::instructions::lanewise::wrong_type($ty)),
        }
    };
}

pub(super) use {by_integer, by_width};

pub(super) fn wrong_type(ty: Type) -> String {
    format!("the instruction has no form for {ty:?}")
}
