//! A warp's registers, as arrays of 32 lanes.

use std::array::from_fn;

/// Reads as NaN in every float format, and as a huge number or address otherwise.
pub(crate) const POISON: u64 = 0x7ffb_7ffb_7ffb_7ffb;

/// A set of lanes, a bit for each.
pub(crate) type Lanes = u32;

pub(crate) const ALL_LANES: Lanes = u32::MAX;

pub(crate) const LANE_BITS: [u32; 32] = {
    let mut bits = [1; 32];
    let mut lane = 0;
    while lane < 32 {
        bits[lane] <<= lane;
        lane += 1;
    }
    bits
};

#[inline(always)]
pub(crate) fn each(mut lanes: Lanes) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize % 32);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

/// A slot holds 32 bits for each lane. A register of 64 bits takes two, and a predicate is all ones or zero.
/// The bits of a slot beyond its register's width mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register {
    pub slot: u32,
    pub bits: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Predicate {
    pub register: Register,
    pub negated: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub base: Register,
    pub offset: i64,
}

/// What a slot holds when a block starts.
#[derive(Clone, Copy)]
pub(crate) enum Initial {
    Value(u32),
    PoisonPredicate,
    Lane,
    Thread,
    Threads,
    Block,
    Blocks,
}

impl Initial {
    pub(crate) const POISON: Self = Self::Value(POISON as u32);
}

#[derive(Default)]
pub(crate) struct Registers {
    pub slots: Vec<[u32; 32]>,
}

impl Registers {
    #[inline(always)]
    pub(crate) fn low(&self, register: Register) -> &[u32; 32] {
        &self.slots[register.slot as usize]
    }

    #[inline(always)]
    fn blend(&mut self, slot: u32, lanes: Lanes, values: [u32; 32]) {
        let slot = &mut self.slots[slot as usize];
        if lanes == ALL_LANES {
            *slot = values;
        } else {
            blend_some(slot, lanes, &values);
        }
    }

    #[inline(always)]
    pub(crate) fn read<T: Word>(&self, register: Register) -> [T; 32] {
        let low = self.low(register);
        let mut values = [T::from_raw(0); 32];
        if size_of::<T>() == 8 && register.bits == 64 {
            let high = &self.slots[register.slot as usize + 1];
            for lane in 0..32 {
                values[lane] = T::from_raw(u64::from(high[lane]) << 32 | u64::from(low[lane]));
            }
        } else {
            for lane in 0..32 {
                values[lane] = T::from_raw(low[lane].into());
            }
        }
        values
    }

    #[inline(always)]
    pub(crate) fn write<T: Word>(&mut self, register: Register, lanes: Lanes, values: [T; 32]) {
        self.blend(register.slot, lanes, from_fn(|lane| values[lane].raw() as u32));
        if size_of::<T>() == 8 && register.bits == 64 {
            self.blend(register.slot + 1, lanes, from_fn(|lane| (values[lane].raw() >> 32) as u32));
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, register: Register, lane: usize) -> u64 {
        let high = if register.bits == 64 { self.slots[register.slot as usize + 1][lane] } else { 0 };
        u64::from(high) << 32 | u64::from(self.low(register)[lane])
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, register: Register, lane: usize, value: u64) {
        self.slots[register.slot as usize][lane] = value as u32;
        if register.bits == 64 {
            self.slots[register.slot as usize + 1][lane] = (value >> 32) as u32;
        }
    }

    /// The lanes in which `predicate` holds.
    #[inline(always)]
    pub(crate) fn test(&self, predicate: Predicate) -> Lanes {
        let values = self.low(predicate.register).iter().zip(&LANE_BITS);
        let lanes = values.fold(0, |lanes, (value, bit)| lanes | value & bit);
        if predicate.negated { !lanes } else { lanes }
    }

    pub(crate) fn set_predicate(&mut self, register: Register, lanes: Lanes, holds: Lanes) {
        self.write(register, lanes, LANE_BITS.map(|bit| holds & bit != 0));
    }

    /// Sums wrap at the width of the base register.
    #[inline(always)]
    pub(crate) fn address(&self, address: Address, lane: usize) -> u64 {
        self.get(address.base, lane).wrapping_add_signed(address.offset)
            & u64::MAX >> (64 - address.base.bits)
    }
}

#[inline(never)]
fn blend_some(slot: &mut [u32; 32], lanes: Lanes, values: &[u32; 32]) {
    for lane in 0..32 {
        let chosen = (lanes & LANE_BITS[lane] != 0).raw() as u32;
        slot[lane] = values[lane] & chosen | slot[lane] & !chosen;
    }
}

/// A Rust type that stands for a register's value in one lane.
pub(crate) trait Word: Copy + 'static {
    fn from_raw(raw: u64) -> Self;

    fn raw(self) -> u64;
}

macro_rules! words {
    ($($word:ty: $from_raw:expr, $raw:expr;)*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn from_raw(raw: u64) -> Self {
                $from_raw(raw)
            }

            #[inline(always)]
            fn raw(self) -> u64 {
                $raw(self)
            }
        }
    )*};
}

words! {
    bool: |raw| raw != 0, |value| u64::from(value).wrapping_neg();
    u16: |raw| raw as u16, u64::from;
    i16: |raw| raw as i16, |value| value as u64;
    u32: |raw| raw as u32, u64::from;
    i32: |raw| raw as i32, |value| value as u64;
    u64: |raw| raw, |value| value;
    i64: |raw| raw as i64, |value| value as u64;
    f32: |raw| f32::from_bits(raw as u32), |value: f32| value.to_bits().into();
    f64: f64::from_bits, f64::to_bits;
}
