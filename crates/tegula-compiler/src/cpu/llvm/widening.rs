//! Widening to `f32` by shuffles, which bounds the speed of a product with few rows.

use tegula_ir::{BinaryOp, DType, Elementwise};

use super::Emitter;
use super::elementwise::integer;
use super::syntax::{Operand, lane_list, type_name};
use crate::cpu::Isa;
use crate::machine::{Expr, Reg, Type};

/// An index for which `vpshufb` gives zero.
const NO_BYTE: u32 = 0x80;

fn vector(dtype: DType, lanes: u32) -> Type {
    Type::Data { dtype, lanes }
}

impl Emitter<'_> {
    /// `vpermps`. With eight lanes the sign is flipped afterwards, by an `xor` with the whole index. The table is
    /// prepared so that the index's other bits cancel.
    pub(super) fn look_up(&mut self, table: Operand, index: Operand, ty: Type) -> Operand {
        let (name, words) = (type_name(ty), Type::Data { dtype: DType::U32, lanes: ty.lanes() });
        if ty.lanes() == 16 {
            return self.intrinsic(&name, "x86.avx512.permvar.sf.512", &[table, index]);
        }
        let (bits, numbers) = (
            self.convert("bitcast", &table, &index.ty),
            lane_list(DType::U32, (0..8).map(|lane| lane << 28)),
        );
        let prepared = self.instruction("xor", &bits, &numbers);
        let found = self.intrinsic(&index.ty, "x86.avx2.permd", &[prepared, index.clone()]);
        let on_top = self.instruction("shl", &index, &integer(28, words));
        let signed = self.instruction("xor", &found, &on_top);
        self.convert("bitcast", &signed, &name)
    }

    /// The eight halves, if `expr` moves them from memory to the tops of words, as widening a `bf16` does.
    pub(super) fn as_loaded_high_halves(&self, expr: &Expr) -> Option<Reg> {
        let definition = |reg: Reg| self.program.regs[reg].expr.as_ref();
        let Expr::Map(Elementwise::Binary(BinaryOp::Shl), shift) = expr else { return None };
        let Expr::Map(Elementwise::Cast(DType::U32), narrow) = definition(shift[0])? else { return None };
        let Expr::Map(Elementwise::Bitcast(DType::U16), source) = definition(narrow[0])? else { return None };
        let is_loaded = matches!(definition(source[0])?, Expr::Load { place, .. } if place.mask.is_none());
        let fits = self.isa == Isa::Avx2 && self.ty(narrow[0]).lanes() == 8;
        (is_loaded && fits && self.program.constant(shift[1])?.bits() == 16).then_some(narrow[0])
    }

    /// The load fills both halves of a register for nothing, so one shuffle does the work of three operations.
    pub(super) fn raise_halves(&mut self, halves: Reg) -> Operand {
        let bytes = self.reinterpret(&self.operand(halves), vector(DType::U8, 16));
        let picks = (0..8).flat_map(|lane| [NO_BYTE, NO_BYTE, 2 * lane, 2 * lane + 1]);
        let raised = self.pick_bytes(&bytes, &lane_list(DType::U8, picks));
        self.reinterpret(&raised, vector(DType::U32, 8))
    }

    pub(super) fn look_up_run(&mut self, tables: [Operand; 2], bytes: &Operand) -> Operand {
        let [first, second] = match self.isa {
            Isa::Neon => self.look_up_in_order(&tables, bytes),
            Isa::Avx2 | Isa::Avx512 => self.look_up_in_halves(&tables, bytes),
        };
        let words = self.rearrange(&first, &second, DType::U32, 0..32);
        self.reinterpret(&words, vector(DType::F32, 32))
    }

    /// No shuffle crosses the middle of a register. So the nibbles are first dealt out in the order that the later
    /// steps undo: each half of a register gets four of every eight, and a word gets one each of two vectors.
    fn look_up_in_halves(&mut self, tables: &[Operand; 2], bytes: &Operand) -> [Operand; 2] {
        let element = |byte: u32| 16 * (byte / 8 % 2) + 8 * (byte % 2) + 4 * (byte / 16) + byte / 2 % 4;
        let dealt = self.pick_bytes(bytes, &lane_list(DType::U8, (0..32).map(|byte| element(byte) / 2)));
        let pairs = vector(DType::U16, 16);
        let even = self.reinterpret(&dealt, pairs);
        let odd = self.instruction("lshr", &even, &integer(4, pairs));
        let both = self.rearrange(&even, &odd, DType::U16, (0..16).map(|pair| pair + pair % 2 * 16));
        let nibbles = self.instruction("and", &both, &integer(0x0f0f, pairs));
        let indices = self.reinterpret(&nibbles, vector(DType::U8, 32));
        let [low, high] = tables.each_ref().map(|table| self.pick_bytes(table, &indices));
        [0, 8].map(|first| {
            let sources = (first..first + 8).chain(first + 16..first + 24);
            let joined = self.rearrange(&low, &high, DType::U8, sources.flat_map(|byte| [byte, byte + 32]));
            let ty = vector(DType::U32, 8);
            let words = self.reinterpret(&joined, ty);
            let earlier = self.instruction("shl", &words, &integer(16, ty));
            let later = self.instruction("and", &words, &integer(0xffff_0000, ty));
            self.rearrange(&earlier, &later, DType::U32, 0..16)
        })
    }

    fn look_up_in_order(&mut self, tables: &[Operand; 2], bytes: &Operand) -> [Operand; 2] {
        let (narrow, wide) = (vector(DType::U8, 16), vector(DType::U32, 16));
        let even = self.instruction("and", bytes, &integer(0xf, narrow));
        let odd = self.instruction("lshr", bytes, &integer(4, narrow));
        let zip = |bytes: std::ops::Range<u32>| bytes.flat_map(|byte| [byte, byte + 16]);
        [0..8, 8..16].map(|half| {
            let indices = self.rearrange(&even, &odd, DType::U8, zip(half));
            let [low, high] = tables.each_ref().map(|table| self.pick_bytes(table, &indices));
            let joined = self.rearrange(&low, &high, DType::U8, zip(0..16));
            let halves = self.reinterpret(&joined, vector(DType::U16, 16));
            let words = self.convert("zext", &halves, &type_name(wide));
            self.instruction("shl", &words, &integer(16, wide))
        })
    }

    /// A register of the bytes that `indices` choose from a table of 16.
    fn pick_bytes(&mut self, table: &Operand, indices: &Operand) -> Operand {
        if self.isa == Isa::Neon {
            return self.intrinsic(&indices.ty, "aarch64.neon.tbl1.v16i8", &[table.clone(), indices.clone()]);
        }
        let twice = self.rearrange(table, table, DType::U8, (0..32).map(|byte| byte % 16));
        self.intrinsic(&indices.ty, "x86.avx2.pshuf.b", &[twice, indices.clone()])
    }

    fn rearrange(
        &mut self,
        first: &Operand,
        second: &Operand,
        dtype: DType,
        picks: impl Iterator<Item = u32>,
    ) -> Operand {
        let picks: Vec<u32> = picks.collect();
        self.shuffle(first, second, vector(dtype, picks.len() as u32), &picks)
    }

    fn reinterpret(&mut self, value: &Operand, ty: Type) -> Operand {
        self.convert("bitcast", value, &type_name(ty))
    }
}
