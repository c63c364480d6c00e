//! Elements of any type, as bytes and as numbers.

use std::ops::RangeInclusive;

use fastrand::Rng;
use tegula::{DType, bf16, f8e4m3, f8e5m2, f16};

use crate::array::{Array, ByteOrder, Layout};
use crate::bytes::Bytes;
use crate::error::Result;
use crate::shape;

/// Random elements repeat after this many. It is prime, so that no two rows of a usual shape are alike.
const PERIOD: usize = 262_147;

/// All ones is a NaN that no kernel makes from finite inputs.
const POISON: u8 = 0xff;

/// Floats are bell-shaped with a variance of 1, integers small, an `i64` fit to be an index, and most bools true.
pub(crate) fn random(layout: &Layout, random: &mut Rng) -> Result<Array> {
    let width = shape::element_bytes(layout.dtype);
    filled(layout, |buffer| {
        let (period, rest) = buffer.split_at_mut(buffer.len().min(PERIOD * width));
        for element in period.chunks_exact_mut(width) {
            let bell = (0..3).map(|_| random.f64()).sum::<f64>() * 2.0 - 3.0;
            match layout.dtype {
                DType::F16 => element.copy_from_slice(&f16::from_f64(bell).to_ne_bytes()),
                DType::BF16 => element.copy_from_slice(&bf16::from_f64(bell).to_ne_bytes()),
                DType::F32 => element.copy_from_slice(&(bell as f32).to_ne_bytes()),
                DType::F64 => element.copy_from_slice(&bell.to_ne_bytes()),
                DType::F8E4M3 => element[0] = f8e4m3::from_f64(bell).to_bits(),
                DType::F8E5M2 => element[0] = f8e5m2::from_f64(bell).to_bits(),
                DType::F4E2M1 | DType::U4 => element[0] = random.u8(..),
                DType::E8M0 => element[0] = random.u8(120..=123),
                DType::I64 => element.copy_from_slice(&random.i64(0..8).to_ne_bytes()),
                DType::Bool => element[0] = u8::from(bell > -0.7),
                _ => {
                    element.copy_from_slice(&((bell * 40.0) as i64).to_le_bytes()[..width]);
                    if ByteOrder::NATIVE == ByteOrder::Big {
                        element.reverse();
                    }
                }
            }
        }
        rest.chunks_mut(PERIOD * width).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
    })
}

/// `i64`s drawn from `range`.
pub(super) fn indices(layout: &Layout, range: RangeInclusive<i64>, random: &mut Rng) -> Result<Array> {
    filled(layout, |buffer| {
        buffer.as_chunks_mut().0.fill_with(|| random.i64(range.clone()).to_ne_bytes());
    })
}

/// An output that shows which of its floats were never written.
pub(super) fn poisoned(layout: &Layout) -> Result<Array> {
    filled(layout, |buffer| buffer.fill(POISON))
}

pub(super) fn count_poisoned(array: &Array) -> usize {
    fn count<const WIDTH: usize>(bytes: &[u8]) -> usize {
        bytes.as_chunks::<WIDTH>().0.iter().filter(|&&element| element == [POISON; WIDTH]).count()
    }
    match array.layout().dtype {
        DType::F16 | DType::BF16 => count::<2>(array.bytes()),
        DType::F32 => count::<4>(array.bytes()),
        DType::F64 => count::<8>(array.bytes()),
        _ => 0,
    }
}

fn filled(layout: &Layout, fill: impl FnOnce(&mut [u8])) -> Result<Array> {
    let bytes = Bytes::build(layout.byte_count()?, |buffer| {
        fill(buffer);
        Ok(())
    })?;
    Array::new(layout.clone(), bytes, ByteOrder::NATIVE)
}

/// The elements in memory order, and the distance from 1 to the next number, if they are floats.
pub(super) fn floats(array: &Array) -> Option<(Vec<f64>, f64)> {
    fn decode<const WIDTH: usize, T: Into<f64>>(bytes: &[u8], from_bytes: fn([u8; WIDTH]) -> T) -> Vec<f64> {
        bytes.as_chunks().0.iter().map(|&element| from_bytes(element).into()).collect()
    }
    let bytes = array.bytes();
    match array.layout().dtype {
        DType::F16 => Some((decode(bytes, f16::from_ne_bytes), f16::EPSILON.into())),
        DType::BF16 => Some((decode(bytes, bf16::from_ne_bytes), bf16::EPSILON.into())),
        DType::F32 => Some((decode(bytes, f32::from_ne_bytes), f32::EPSILON.into())),
        DType::F64 => Some((decode(bytes, f64::from_ne_bytes), f64::EPSILON)),
        _ => None,
    }
}
