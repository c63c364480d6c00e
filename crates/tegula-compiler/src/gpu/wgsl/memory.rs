//! WGSL for loads, stores and atomic operations.

use tegula_ir::BinaryOp;

use super::cast::from_words;
use super::views::{Element, View};
use super::{Emitter, Obstacle, statement};
use crate::machine::Reg;
use crate::machine::gpu::{Instruction, Space};

/// Where an access starts.
pub(super) struct Place {
    pub(super) view: View,
    /// The number of its first element in the view.
    pub(super) index: String,
    /// For less than a word, the number of its first bit in that element.
    bit: String,
}

impl Emitter<'_> {
    pub(super) fn access(&mut self, op: Instruction, operands: &[Reg], guard: Option<Reg>, results: &[Reg]) {
        let Some(place) = self.place(op, operands, results) else { return };
        let guard = guard.map(|guard| self.value(guard));
        if let Instruction::Load(_) | Instruction::Peek(_) = op {
            return self.load(&place, guard.as_deref(), results);
        }
        self.declare(results);
        statement!(self, "{}{{", guard.map(|guard| format!("if {guard} ")).unwrap_or_default());
        match op {
            Instruction::Store(space) => self.store(&place, space, &operands[2..]),
            Instruction::Update(_, combiner) => self.update(&place, combiner, operands[2]),
            _ => self.compare_and_swap(&place, [operands[2], operands[3]], results[0]),
        }
        self.line("}");
    }

    pub(super) fn place(&mut self, op: Instruction, operands: &[Reg], results: &[Reg]) -> Option<Place> {
        let Some(view) = self.views.find(self.program, op, operands, results) else {
            self.refuse(Obstacle::Unexpected);
            return None;
        };
        let (start, address) = (view.start, &operands[..2]);
        let displacement = self.program.constant(address[1]).map_or(0, |constant| constant.bits() as u32);
        let (base, offset) = (self.value(address[0]), displacement.wrapping_sub(start.unwrap_or(0)));
        let (size, shift) = (view.element.bytes(), view.element.bytes().ilog2());
        let index = match offset {
            0 => format!("({base} >> {shift}u)"),
            // A shared base is small and not negative. This way, many accesses share one shift.
            _ if start.is_some() && offset.cast_signed() > 0 && offset.is_multiple_of(size) => {
                format!("(({base} >> {shift}u) + {}u)", offset / size)
            }
            _ => format!("(({base} + {offset}u) >> {shift}u)"),
        };
        Some(Place { view, index, bit: format!("((({base} + {}u) & 3u) * 8u)", offset % 4) })
    }

    /// A guarded load has no branch, so that loads stay together. It reads the array's start, and drops that.
    fn load(&mut self, place: &Place, guard: Option<&str>, results: &[Reg]) {
        let (dtype, element) = (self.dtype(results[0]), place.view.element);
        let bytes = (results.len() * dtype.bytes()) as u32;
        let index =
            guard.map_or(place.index.clone(), |guard| format!("select(0u, {}, {guard})", place.index));
        let mut words = Vec::new();
        for number in 0..bytes.div_ceil(element.bytes()) {
            let cell = cell(&place.view, &index, number);
            let (value, zero) = match element {
                Element::AtomicWord => (format!("atomicLoad(&{cell})"), "u32"),
                Element::AtomicWide => (format!("atomicLoad(&{cell})"), "u64"),
                Element::Totals => (format!("bitcast<vec4<u32>>({cell})"), "vec4<u32>"),
                _ => (cell, element.name()),
            };
            // As a literal zero is, this one is hidden from the driver.
            let name = self.temporary(
                &guard.map_or(value.clone(), |guard| format!("select({zero}(opaque(0u)), {value}, {guard})")),
            );
            match element {
                Element::Pair | Element::Quad | Element::Totals => {
                    words.extend(
                        "xyzw"
                            .chars()
                            .take(element.bytes() as usize / 4)
                            .map(|part| format!("{name}.{part}")),
                    );
                }
                Element::AtomicWide => words.extend([format!("low({name})"), format!("high({name})")]),
                _ => words.push(name),
            }
        }
        for (number, &result) in results.iter().enumerate() {
            let value = match dtype.bytes() {
                size @ ..4 => {
                    from_words(&[format!("{} >> ({} + {}u)", words[0], place.bit, 8 * size * number)], dtype)
                }
                size => from_words(&words[number * size / 4..], dtype),
            };
            self.define(result, &value);
        }
    }

    fn store(&mut self, place: &Place, space: Space, elements: &[Reg]) {
        let (bytes, element) = (elements.len() * self.dtype(elements[0]).bytes(), place.view.element);
        if bytes < 4 {
            let (bits, target) = (self.packed(elements), cell(&place.view, &place.index, 0));
            if element == Element::Half {
                return statement!(self, "{target} = u16({bits});");
            }
            let (mask, bits) =
                (self.mask(place, bytes), self.temporary(&format!("({bits}) << {}", place.bit)));
            if space.is_shared() {
                return statement!(self, "atomicAnd(&{target}, ~{mask}); atomicOr(&{target}, {bits});");
            }
            // Scatters may collide, and must not tear.
            return self.replace(&target, "false", &format!("(seen & ~{mask}) | {bits}"));
        }
        let words: Vec<String> = elements.iter().flat_map(|&element| self.words(element)).collect();
        for (number, words) in (0..).zip(words.chunks(element.bytes() as usize / 4)) {
            let (target, words) = (cell(&place.view, &place.index, number), words.join(", "));
            match element {
                Element::AtomicWord => statement!(self, "atomicStore(&{target}, {words});"),
                Element::Factors => statement!(self, "{target} = bitcast<vec4<f16>>(vec2<u32>({words}));"),
                Element::Word => statement!(self, "{target} = {words};"),
                _ => statement!(self, "{target} = {}({words});", element.name()),
            }
        }
    }

    fn update(&mut self, place: &Place, combiner: BinaryOp, operand: Reg) {
        let (target, value) = (cell(&place.view, &place.index, 0), self.value(operand));
        match combiner {
            // Nothing reads the element meanwhile, so the carry may arrive late.
            BinaryOp::Add if self.dtype(operand).bytes() == 8 => {
                let before = self.temporary(&format!("atomicAdd(&{target}, low({value}))"));
                let upper = cell(&place.view, &place.index, 1);
                statement!(self, "atomicAdd(&{upper}, high({value}) + u32({before} > ~low({value})));");
            }
            BinaryOp::Maximum => statement!(self, "atomicMax(&{target}, {value});"),
            BinaryOp::Minimum => statement!(self, "atomicMin(&{target}, {value});"),
            _ => statement!(self, "atomicAdd(&{target}, {value});"),
        }
    }

    fn compare_and_swap(&mut self, place: &Place, operands: [Reg; 2], result: Reg) {
        let (dtype, target) = (self.dtype(result), cell(&place.view, &place.index, 0));
        let found = if dtype.bytes() == 8 {
            let [expected, desired] =
                operands.map(|operand| format!("wide({})", self.words(operand).join(", ")));
            self.replace(&target, &format!("seen != {expected}"), &desired);
            vec!["low(seen)".to_owned(), "high(seen)".to_owned()]
        } else {
            let mask = self.mask(place, dtype.bytes());
            let [expected, desired] = operands.map(|operand| {
                let word = self.words(operand).concat();
                self.temporary(&format!("({word} << {}) & {mask}", place.bit))
            });
            self.replace(
                &target,
                &format!("(seen & {mask}) != {expected}"),
                &format!("(seen & ~{mask}) | {desired}"),
            );
            vec![format!("seen >> {}", place.bit)]
        };
        statement!(self, "{} = {};", self.name(result), from_words(&found, dtype));
    }

    fn mask(&mut self, place: &Place, bytes: usize) -> String {
        self.temporary(&format!("{:#x}u << {}", u32::MAX >> (32 - 8 * bytes), place.bit))
    }

    /// Replaces what the variable `seen` finds in an atomic `target`, unless it `is_unwanted`.
    fn replace(&mut self, target: &str, is_unwanted: &str, replacement: &str) {
        statement!(self, "var seen = atomicLoad(&{target});");
        statement!(self, "while !({is_unwanted}) {{");
        statement!(self, "let attempt = atomicCompareExchangeWeak(&{target}, seen, {replacement});");
        self.line("if attempt.exchanged { break; }");
        self.line("seen = attempt.old_value;");
        self.line("}");
    }
}

/// The element that comes `number` after `index`.
fn cell(view: &View, index: &str, number: u32) -> String {
    match number {
        0 => format!("{}[{index}]", view.name),
        _ => format!("{}[{index} + {number}u]", view.name),
    }
}
