//! Gives each register, constant and special register of an entry its place in the register file.

use std::collections::HashMap;

use super::Type;
use crate::machine::{Initial, Register};

#[derive(Default)]
struct Scope<'a> {
    singles: HashMap<&'a str, Type>,
    ranges: HashMap<&'a str, (u32, Type)>,
    /// Only registers that are used take up room.
    placed: HashMap<&'a str, Register>,
}

impl Scope<'_> {
    fn declared(&self, name: &str) -> Option<Type> {
        let in_range = || {
            let digits = name.trim_end_matches(|letter: char| letter.is_ascii_digit()).len();
            (digits..name.len()).find_map(|cut| {
                let &(count, ty) = self.ranges.get(&name[..cut])?;
                (name[cut..].parse::<u32>().ok()? < count).then_some(ty)
            })
        };
        self.singles.get(name).copied().or_else(in_range)
    }
}

#[derive(Default)]
pub(super) struct Names<'a> {
    scopes: Vec<Scope<'a>>,
    constants: HashMap<(u64, u32), Register>,
    specials: HashMap<&'a str, Register>,
    /// The address of each parameter and shared symbol, in its own space.
    pub symbols: HashMap<&'a str, u64>,
    /// What each slot holds when a block starts.
    pub slots: Vec<Initial>,
}

impl<'a> Names<'a> {
    pub(super) fn open(&mut self) {
        self.scopes.push(Scope::default());
    }

    pub(super) fn close(&mut self) {
        self.scopes.pop();
    }

    pub(super) fn declare(&mut self, name: &'a str, count: Option<u32>, ty: Type) -> Result<(), String> {
        let scope = self.scopes.last_mut().expect("a body opens a scope");
        let repeated = match count {
            Some(count) => scope.ranges.insert(name, (count, ty)).is_some(),
            None => scope.singles.insert(name, ty).is_some(),
        };
        if repeated { Err(format!("`{name}` is declared twice")) } else { Ok(()) }
    }

    pub(super) fn register(&mut self, name: &'a str) -> Result<Register, String> {
        for scope in self.scopes.iter_mut().rev() {
            if let Some(&register) = scope.placed.get(name) {
                return Ok(register);
            }
            if let Some(ty) = scope.declared(name) {
                let poison = if ty == Type::Pred { Initial::PoisonPredicate } else { Initial::POISON };
                let register = place(&mut self.slots, ty.bits(), [poison; 2]);
                scope.placed.insert(name, register);
                return Ok(register);
            }
        }
        Err(format!("`{name}` is not a declared register"))
    }

    pub(super) fn special(&mut self, name: &'a str) -> Option<Register> {
        let initial = match name {
            "%tid.x" => Initial::Thread,
            "%laneid" => Initial::Lane,
            "%ntid.x" => Initial::Threads,
            "%ctaid.x" => Initial::Block,
            "%nctaid.x" => Initial::Blocks,
            _ => return None,
        };
        Some(*self.specials.entry(name).or_insert_with(|| place(&mut self.slots, 32, [initial; 2])))
    }

    /// Constants live in registers too, so that instructions have one kind of operand.
    pub(super) fn constant(&mut self, value: u64, bits: u32) -> Register {
        let value = if bits == 1 && value != 0 { u64::MAX } else { value };
        let halves = [Initial::Value(value as u32), Initial::Value((value >> 32) as u32)];
        *self.constants.entry((value, bits)).or_insert_with(|| place(&mut self.slots, bits, halves))
    }

    /// A register that nothing reads, for `_`.
    pub(super) fn sink(&mut self, bits: u32) -> Register {
        place(&mut self.slots, bits, [Initial::POISON; 2])
    }
}

fn place(slots: &mut Vec<Initial>, bits: u32, halves: [Initial; 2]) -> Register {
    let slot = slots.len() as u32;
    slots.extend(&halves[..bits.div_ceil(32) as usize]);
    Register { slot, bits }
}
