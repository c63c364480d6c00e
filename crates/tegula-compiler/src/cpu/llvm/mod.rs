//! Writes Machine IR as LLVM IR text.
//!
//! LLVM only selects instructions and allocates registers. The text never asks for anything that the target
//! would turn into a library call, because objects are loaded with no linker.

mod control;
mod elementwise;
mod memory;
mod outline;
mod syntax;
mod widening;

use std::collections::{BTreeSet, HashMap};

use tegula_ir::DType;

use self::syntax::{Operand, type_name};
use super::{Isa, Target};
use crate::machine::{Expr, Program, Reg, Type, ZERO_BYTES};

/// Blocks with more statements than `longest_block` are cut into functions.
pub(super) fn emit(programs: &[(&str, &Program)], target: &Target, longest_block: usize) -> String {
    let (mut finished, mut declarations, mut names) = (String::new(), BTreeSet::new(), 0);
    for &(symbol, program) in programs {
        let function = Function::default();
        let mut emitter = Emitter {
            symbol,
            program,
            isa: target.isa,
            longest_block,
            function,
            finished,
            declarations,
            names,
        };
        emitter.define_function(&format!("i32 @{symbol}"), &emitter.operands(&program.body.params), |this| {
            this.block(&program.body);
            this.line("ret i32 0");
        });
        Emitter { finished, declarations, names, .. } = emitter;
        let tables =
            program.regs.iter().filter_map(|(reg, def)| define_table(symbol, reg, def.expr.as_ref()?));
        declarations.extend(tables);
    }
    let declarations: String = declarations.into_iter().map(|declaration| declaration + "\n").collect();
    let extensions =
        [(target.multiplies_bf16_pairs, "+avx512bf16"), (target.multiplies_byte_quads, "+avx512vnni")];
    let features =
        match Vec::from_iter(extensions.iter().filter_map(|&(is_there, name)| is_there.then_some(name))) {
            names if names.is_empty() => String::new(),
            names => format!("\"target-features\"=\"{}\" ", names.join(",")),
        };
    let bits = target.isa.vector_bytes() * 8;
    format!(
        "{finished}{declarations}\n\
         @zeros = private constant [{ZERO_BYTES} x i8] zeroinitializer, align 64\n\
         attributes #0 = {{ nounwind {features}\"tune-cpu\"=\"{}\" \"min-legal-vector-width\"=\"{bits}\" \
         \"prefer-vector-width\"=\"{bits}\" \"probe-stack\"=\"inline-asm\" \"no-builtins\" }}\n\
         !0 = !{{i32 1}}\n",
        target.tuning
    )
}

fn define_table(symbol: &str, reg: Reg, expr: &Expr) -> Option<String> {
    let Expr::Table(bytes) = expr else { return None };
    let text: String = bytes.iter().map(|byte| format!("\\{byte:02X}")).collect();
    Some(format!("@{symbol}.{reg} = private constant [{} x i8] c\"{text}\", align 64", bytes.len()))
}

struct Emitter<'a> {
    symbol: &'a str,
    program: &'a Program,
    isa: Isa,
    longest_block: usize,
    function: Function,
    finished: String,
    declarations: BTreeSet<String>,
    names: u32,
}

/// The function being written.
#[derive(Default)]
struct Function {
    allocations: String,
    text: String,
    label: String,
    /// Registers that are another name for a value.
    aliases: HashMap<Reg, Operand>,
}

impl Emitter<'_> {
    fn define_function(&mut self, header: &str, params: &[Operand], body: impl FnOnce(&mut Self)) {
        let outer =
            std::mem::replace(&mut self.function, Function { label: "entry".into(), ..Function::default() });
        body(self);
        let Function { allocations, text, .. } = std::mem::replace(&mut self.function, outer);
        let params = syntax::list(params);
        self.finished += &format!("define {header}({params}) #0 {{\nentry:\n{allocations}{text}}}\n\n");
    }

    fn line(&mut self, instruction: impl AsRef<str>) {
        self.function.text.extend(["  ", instruction.as_ref(), "\n"]);
    }

    fn fresh_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn fresh_value(&mut self, ty: impl Into<String>) -> Operand {
        Operand::new(ty, self.fresh_name("%t"))
    }

    /// Writes an instruction that gives a value of type `ty`.
    fn assign(&mut self, ty: impl Into<String>, instruction: impl AsRef<str>) -> Operand {
        let result = self.fresh_value(ty);
        self.line(format!("{} = {}", result.name, instruction.as_ref()));
        result
    }

    fn convert(&mut self, opcode: &str, value: &Operand, to: &str) -> Operand {
        self.assign(to, format!("{opcode} {value} to {to}"))
    }

    /// Declares an intrinsic, and returns the instruction that calls it.
    fn intrinsic_call(&mut self, result: &str, name: &str, arguments: &[Operand]) -> String {
        let types: Vec<&str> = arguments.iter().map(|argument| argument.ty.as_str()).collect();
        self.declarations.insert(format!("declare {result} @llvm.{name}({})", types.join(", ")));
        format!("call {result} @llvm.{name}({})", syntax::list(arguments))
    }

    fn intrinsic(&mut self, result: &str, name: &str, arguments: &[Operand]) -> Operand {
        let call = self.intrinsic_call(result, name, arguments);
        self.assign(result, call)
    }

    fn effect(&mut self, name: &str, arguments: &[Operand]) {
        let call = self.intrinsic_call("void", name, arguments);
        self.line(call);
    }

    fn stack_slot(&mut self, bytes: usize) -> Operand {
        let slot = self.fresh_value("ptr");
        self.allocate(&slot, bytes);
        slot
    }

    fn allocate(&mut self, slot: &Operand, bytes: usize) {
        self.function.allocations += &format!("  {} = alloca [{bytes} x i8], align 16\n", slot.name);
    }

    fn ty(&self, reg: Reg) -> Type {
        self.program.regs[reg].ty
    }

    fn operand(&self, reg: Reg) -> Operand {
        let ty = self.ty(reg);
        match &self.program.regs[reg].expr {
            Some(Expr::Constant(value)) => syntax::constant(*value, ty.lanes()),
            Some(Expr::Zeros) => Operand::new("ptr", "@zeros"),
            Some(Expr::Table(_)) => Operand::new("ptr", format!("@{}.{reg}", self.symbol)),
            Some(Expr::Iota) => syntax::lane_list(ty.dtype(), 0..ty.lanes()),
            _ => self
                .function
                .aliases
                .get(&reg)
                .cloned()
                .unwrap_or_else(|| Operand::new(type_name(ty), format!("%{reg}"))),
        }
    }

    fn operands(&self, regs: &[Reg]) -> Vec<Operand> {
        regs.iter().map(|&reg| self.operand(reg)).collect()
    }

    fn expression(&mut self, ty: Type, expr: &Expr) -> Option<Operand> {
        let name = type_name(ty);
        Some(match *expr {
            Expr::Constant(_) | Expr::Iota | Expr::Zeros | Expr::Table(_) | Expr::Intrinsic(..) => {
                return None;
            }
            Expr::Splat(value) => self.splat(&self.operand(value), ty),
            Expr::Map(..) if let Some(halves) = self.as_loaded_high_halves(expr) => self.raise_halves(halves),
            Expr::Map(op, ref operands) => self.elementwise(op, operands, ty),
            Expr::ScaleByPowerOfTwo(x, n) => self.scale(self.operand(x), self.operand(n), ty),
            Expr::LookUp(table, index) => self.look_up(self.operand(table), self.operand(index), ty),
            Expr::LookUpRun([low, high, bytes]) => {
                self.look_up_run([low, high].map(|table| self.operand(table)), &self.operand(bytes))
            }
            Expr::AddWordProducts(operands, parts) => {
                self.add_word_products(operands.map(|reg| self.operand(reg)), parts, ty)
            }
            Expr::Shuffle(first, second, ref picks) => {
                self.shuffle(&self.operand(first), &self.operand(second), ty, picks)
            }
            Expr::Lane(vector, lane) => {
                self.assign(name, format!("extractelement {}, i32 {lane}", self.operand(vector)))
            }
            Expr::Offset(pointer, bytes) => self.offset(&self.operand(pointer), &self.operand(bytes)),
            Expr::AddressOf(pointer) => self.convert("ptrtoint", &self.operand(pointer), "i64"),
            Expr::PointerTo(address) => self.convert("inttoptr", &self.operand(address), "ptr"),
            Expr::Load { place, .. } => self.load(place, ty),
        })
    }

    fn add_word_products(&mut self, [total, left, right]: [Operand; 3], parts: DType, ty: Type) -> Operand {
        let name = type_name(ty);
        if parts == DType::U8 {
            // Later versions of LLVM take vectors of bytes, and upgrade this form as they read it.
            return self.intrinsic(&name, "x86.avx512.vpdpbusd.512", &[total, left, right]);
        }
        let halves =
            format!("<{} x {}>", 2 * ty.lanes(), if parts == DType::BF16 { "bfloat" } else { "i16" });
        let [left, right] = [left, right].map(|words| self.convert("bitcast", &words, &halves));
        if parts == DType::BF16 {
            return self.intrinsic(&name, "x86.avx512bf16.dpbf16ps.512", &[total, left, right]);
        }
        let multiply = if self.isa == Isa::Avx512 { "x86.avx512.pmaddw.d.512" } else { "x86.avx2.pmadd.wd" };
        let sums = self.intrinsic(&name, multiply, &[left, right]);
        self.instruction("add", &total, &sums)
    }

    fn splat(&mut self, scalar: &Operand, ty: Type) -> Operand {
        let name = type_name(ty);
        let first = self.assign(&name, format!("insertelement {name} poison, {scalar}, i32 0"));
        self.shuffle(&first, &first, ty, &vec![0; ty.lanes() as usize])
    }

    fn shuffle(&mut self, first: &Operand, second: &Operand, ty: Type, picks: &[u32]) -> Operand {
        let picks = syntax::lane_list(DType::I32, picks.iter().copied());
        self.assign(type_name(ty), format!("shufflevector {first}, {second}, {picks}"))
    }

    fn offset(&mut self, pointer: &Operand, bytes: &Operand) -> Operand {
        self.assign("ptr", format!("getelementptr i8, {pointer}, {bytes}"))
    }

    fn select(&mut self, condition: &Operand, then: &Operand, otherwise: &Operand) -> Operand {
        self.assign(&then.ty, format!("select {condition}, {then}, {otherwise}"))
    }
}
