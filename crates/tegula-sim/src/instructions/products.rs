//! The arithmetic of the matrix units.

use std::array::from_fn;

use super::matrix::{Square, square_of};
use super::rounding::from_f16;
use crate::machine::{Register, Registers};
use crate::ptx::{Decoded, Decoder};

/// The type of both operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Factor {
    F16,
    Bf16,
    S8,
    U8,
    E4m3,
    E5m2,
}

impl Factor {
    /// Takes the modifiers for the types of the accumulators and of both operands.
    pub(super) fn decode(decoder: &mut Decoder) -> Decoded<Self> {
        let names = ["f16", "bf16", "s8", "u8", "e4m3", "e5m2"];
        let factors = [Self::F16, Self::Bf16, Self::S8, Self::U8, Self::E4m3, Self::E5m2];
        let name = decoder.one_of(&names)?;
        let factor = factors[names.iter().position(|&own| own == name).unwrap_or_default()];
        decoder.require(&[name, if factor.is_integer() { "s32" } else { "f32" }])?;
        Ok(factor)
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self, Self::S8 | Self::U8)
    }

    /// How many steps of K one instruction takes.
    pub(super) fn depth(self) -> usize {
        if matches!(self, Self::F16 | Self::Bf16) { 16 } else { 32 }
    }

    /// Eight rows of A or columns of B, along the `number`th 16 steps of K. `halves` have K along their rows.
    #[inline(always)]
    fn strip(self, halves: &[Square; 2], number: usize) -> [[f32; 16]; 8] {
        let mut strip = [[0.0; 16]; 8];
        for (row, values) in strip.iter_mut().enumerate() {
            let (both, bytes) = ([halves[0][row], halves[1][row]], halves[number][row].map(u16::to_le_bytes));
            let pairs = values.iter_mut().zip(both.as_flattened());
            match self {
                Self::F16 => pairs.for_each(|(value, &bits)| *value = from_f16(bits)),
                Self::Bf16 => pairs.for_each(|(value, &bits)| *value = f32::from_bits(u32::from(bits) << 16)),
                _ => *values = from_fn(|step| self.value_of(bytes.as_flattened()[step])),
            }
        }
        strip
    }

    #[inline(always)]
    fn value_of(self, byte: u8) -> f32 {
        match self {
            Self::S8 => byte.cast_signed().into(),
            Self::E5m2 => from_f16(u16::from(byte) << 8),
            Self::E4m3 if byte & 0x7f == 0x7f => f32::NAN,
            Self::E4m3 => from_f16(u16::from(byte & 0x80) << 8 | u16::from(byte & 0x7f) << 7) * 256.0,
            _ => byte.into(),
        }
    }
}

/// A warp's 16 rows of A.
pub(super) struct Left {
    factor: Factor,
    /// By step of K, in sixteens, and then by row.
    values: [[[f32; 16]; 16]; 2],
}

impl Left {
    #[inline(always)]
    pub(super) fn new(factor: Factor, top: &[Square; 2], bottom: &[Square; 2]) -> Self {
        let mut values = [[[0.0; 16]; 16]; 2];
        for (number, values) in values.iter_mut().enumerate().take(factor.depth() / 16) {
            let strips = [factor.strip(top, number), factor.strip(bottom, number)];
            *values = from_fn(|step| from_fn(|row| strips[row / 8][row % 8][step]));
        }
        Self { factor, values }
    }

    #[inline(always)]
    pub(super) fn in_registers(factor: Factor, registers: &Registers, fragments: &[Register]) -> Self {
        let square = |place: usize| square_of(registers.low(fragments[place]));
        Self::new(factor, &[square(0), square(2)], &[square(1), square(3)])
    }

    /// Adds the product with eight columns of B to four registers' worth of accumulators.
    ///
    /// It rounds to nearest after each step. Tensor cores round less often, and in an unspecified way. One
    /// instruction's sum of integers is exact in an `f32`.
    #[inline(always)]
    pub(super) fn multiply_add(&self, right: &[Square; 2], accumulators: &mut [[u32; 32]; 4]) {
        let place = |column: usize, row: usize| (row / 8 * 2 + column % 2, row % 8 * 4 + column / 2);
        let (mut sums, is_integer) = ([[0.0f32; 16]; 8], self.factor.is_integer());
        for (column, sums) in sums.iter_mut().enumerate().filter(|_| !is_integer) {
            for (row, sum) in sums.iter_mut().enumerate() {
                let (register, lane) = place(column, row);
                *sum = f32::from_bits(accumulators[register][lane]);
            }
        }
        for (number, values) in self.values.iter().enumerate().take(self.factor.depth() / 16) {
            let right = self.factor.strip(right, number);
            for (step, left) in values.iter().enumerate() {
                for (sums, right) in sums.iter_mut().zip(&right) {
                    for (sum, left) in sums.iter_mut().zip(left) {
                        *sum = left.mul_add(right[step], *sum);
                    }
                }
            }
        }
        for (column, sums) in sums.iter().enumerate() {
            for (row, &sum) in sums.iter().enumerate() {
                let (register, lane) = place(column, row);
                let total = &mut accumulators[register][lane];
                *total = if is_integer { total.wrapping_add_signed(sum as i32) } else { sum.to_bits() };
            }
        }
    }
}
