//! Writes the entries of Machine IR as PTX. The driver allocates registers and schedules.
//!
//! A `bool` is a predicate and a narrow float has 16 bits. An integer narrower than 32 bits is kept extended to 32.

mod elementwise;
mod instructions;

use std::collections::HashMap;
use std::fmt::Write;

use tegula_ir::{DType, Diagnostic};

use super::Target;
use super::entries::{self, Source};
use super::parameters::{MAP_BYTES, Parameters};
use crate::machine::gpu::{Grid, Instruction};
use crate::machine::{Block, Expr, Program, Reg, Statement};

pub(super) fn emit(program: &Program, name: &str, target: &Target) -> Result<String, Diagnostic> {
    let mut module = format!(".version 8.0\n.target {}\n.address_size 64\n\n", target.architecture());
    module.push_str(".extern .shared .align 1024 .b8 shared[];\n");
    for Source { name, grid, parameters, body } in entries::of(program, name)? {
        let emitter = Emitter {
            program,
            code: String::new(),
            side_lines: String::new(),
            names: HashMap::new(),
            counts: [0; 4],
            labels: 0,
        };
        module.push_str(&emitter.entry(&name, grid, &parameters, body));
    }
    Ok(module)
}

/// The kinds of register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum File {
    Predicate,
    Half,
    Word,
    Double,
}

impl File {
    const ALL: [Self; 4] = [Self::Predicate, Self::Half, Self::Word, Self::Double];

    fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Predicate,
            _ if dtype.is_half_float() => Self::Half,
            _ if dtype.bytes() == 8 => Self::Double,
            _ => Self::Word,
        }
    }

    fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%d"][self as usize]
    }

    fn bits(self) -> &'static str {
        ["pred", "b16", "b32", "b64"][self as usize]
    }
}

struct Emitter<'a> {
    program: &'a Program,
    code: String,
    /// What goes after the end of `code`.
    side_lines: String,
    names: HashMap<Reg, String>,
    /// How many registers of each file are taken.
    counts: [u32; 4],
    labels: u32,
}

/// Appends one instruction.
macro_rules! instruction {
    ($emitter:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $emitter.line(&text)
    }};
}
use instruction;

impl Emitter<'_> {
    fn entry(mut self, name: &str, grid: &Grid, parameters: &Parameters, body: &Block) -> String {
        for &(offset, reg) in &parameters.fields {
            self.parameter(reg, offset);
        }
        for (&param, source) in body.params.iter().zip(["%tid.x", "%ctaid.x", "%nctaid.x", "shared"]) {
            instruction!(self, "mov.u32 {}, {source}", self.name(param));
        }
        self.block(body);

        let mut text =
            format!("\n.visible .entry {name}(.param .align 64 .b8 parameters[{}])\n", parameters.bytes);
        let _ = writeln!(text, ".maxntid {}, 1, 1", grid.threads);
        if let Some(count) = grid.resident_programs {
            let _ = writeln!(text, ".minnctapersm {count}");
        }
        text.push_str("{\n");
        for file in File::ALL {
            let _ = writeln!(
                text,
                "\t.reg .{} {}<{}>;",
                file.bits(),
                file.prefix(),
                self.counts[file as usize].max(1)
            );
        }
        text + &self.code + "\tret;\n" + &self.side_lines + "}\n"
    }

    fn parameter(&mut self, reg: Reg, offset: usize) {
        let (name, dtype) = (self.name(reg), self.dtype(reg));
        if dtype == DType::Bool {
            let word = self.temporary(File::Word);
            instruction!(self, "ld.param.u8 {word}, [parameters+{offset}]");
            instruction!(self, "setp.ne.u32 {name}, {word}, 0");
        } else {
            instruction!(self, "ld.param.{} {name}, [parameters+{offset}]", in_memory(dtype));
        }
    }

    /// The generic address of a tensor map.
    fn tensor_map(&mut self, number: usize) -> String {
        let address = self.temporary(File::Double);
        instruction!(self, "mov.u64 {address}, parameters");
        instruction!(self, "add.u64 {address}, {address}, {}", number * MAP_BYTES);
        instruction!(self, "cvta.param.u64 {address}, {address}");
        address
    }

    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            match statement {
                &Statement::Let(reg) => match &self.program.regs[reg].expr {
                    Some(Expr::Map(op, operands)) => self.elementwise(*op, operands, reg),
                    Some(Expr::Intrinsic(op, operands)) => self.intrinsic(*op, operands, reg),
                    _ => {}
                },
                Statement::Instruction { op, operands, guard, results } => {
                    self.instruction(*op, operands, *guard, results)
                }
                Statement::For { start, end, step, body, .. } => self.repeat([*start, *end, *step], body),
                Statement::Repeat { body, .. } => {
                    let top = self.label();
                    self.place(&top);
                    self.block(body);
                    instruction!(self, "@{} bra {top}", self.register(body.yields[0]));
                }
                Statement::If { condition, then, otherwise, results } => {
                    self.branch(*condition, [then, otherwise], results)
                }
                _ => {}
            }
        }
    }

    /// Loops carry nothing but variables. Lowering has unrolled them as far as is wise.
    fn repeat(&mut self, range: [Reg; 3], body: &Block) {
        let (index, kind) = (self.name(body.params[0]), elementwise::arithmetic(self.dtype(range[0])));
        let [start, end, step] = range.map(|reg| self.operand(reg));
        let (top, done, goes_on) = (self.label(), self.label(), self.temporary(File::Predicate));
        instruction!(self, "mov.{kind} {index}, {start}");
        instruction!(self, "setp.lt.{kind} {goes_on}, {index}, {end}");
        instruction!(self, "@!{goes_on} bra {done}");
        self.place(&top);
        self.line(".pragma \"nounroll\"");
        self.block(body);
        instruction!(self, "add.{kind} {index}, {index}, {step}");
        instruction!(self, "setp.lt.{kind} {goes_on}, {index}, {end}");
        instruction!(self, "@{goes_on} bra {top}");
        self.place(&done);
    }

    /// An arm that seldom runs goes after the end, out of the way of instruction fetch.
    fn branch(&mut self, condition: Reg, [then, otherwise]: [&Block; 2], results: &[Reg]) {
        let is_seldom = |arm: &Block| {
            arm.statements
                .iter()
                .any(|statement| matches!(statement, Statement::Instruction { op: Instruction::Seldom, .. }))
        };
        let (first, second, sense) =
            if is_seldom(then) { (otherwise, then, "") } else { (then, otherwise, "!") };
        let (condition, elsewhere, done) = (self.register(condition), self.label(), self.label());
        instruction!(self, "@{sense}{condition} bra {elsewhere}");
        self.arm(first, results);
        let main_line = is_seldom(second).then(|| std::mem::take(&mut self.code));
        if main_line.is_none() && !(second.statements.is_empty() && results.is_empty()) {
            instruction!(self, "bra {done}");
        }
        self.place(&elsewhere);
        self.arm(second, results);
        if let Some(main_line) = main_line {
            instruction!(self, "bra {done}");
            self.side_lines += &std::mem::replace(&mut self.code, main_line);
        }
        self.place(&done);
    }

    fn arm(&mut self, arm: &Block, results: &[Reg]) {
        self.block(arm);
        results.iter().zip(&arm.yields).for_each(|(&result, &value)| self.copy(result, value));
    }

    fn copy(&mut self, to: Reg, from: Reg) {
        instruction!(self, "mov.{} {}, {}", File::of(self.dtype(to)).bits(), self.name(to), self.bits(from));
    }

    fn dtype(&self, reg: Reg) -> DType {
        self.program.regs[reg].ty.dtype()
    }

    fn temporary(&mut self, file: File) -> String {
        self.counts[file as usize] += 1;
        format!("{}{}", file.prefix(), self.counts[file as usize] - 1)
    }

    /// Names are given in order of use, so that equal code is equal text.
    fn name(&mut self, reg: Reg) -> String {
        if !self.names.contains_key(&reg) {
            let name = self.temporary(File::of(self.dtype(reg)));
            self.names.insert(reg, name);
        }
        self.names[&reg].clone()
    }

    /// A register, or a literal for an instruction of the value's own type.
    fn operand(&mut self, reg: Reg) -> String {
        match self.program.constant(reg) {
            Some(value) if value.dtype() == DType::F32 => format!("0f{:08X}", value.bits()),
            Some(value) if value.dtype() == DType::F64 => format!("0d{:016X}", value.bits()),
            Some(value) if value.dtype() == DType::Bool => self.register(reg),
            _ => self.bits(reg),
        }
    }

    /// A register, or a literal for an instruction that only moves bits.
    fn bits(&mut self, reg: Reg) -> String {
        let Some(value) = self.program.constant(reg) else { return self.name(reg) };
        match value.as_integer().and_then(|integer| i32::try_from(integer).ok()) {
            Some(small) => small.to_string(),
            None => format!("{:#x}", value.bits()),
        }
    }

    fn register(&mut self, reg: Reg) -> String {
        if self.program.constant(reg).is_none() {
            return self.name(reg);
        }
        let file = File::of(self.dtype(reg));
        let name = self.temporary(file);
        instruction!(self, "mov.{} {name}, {}", file.bits(), self.bits(reg));
        name
    }

    fn list(&mut self, regs: &[Reg]) -> String {
        let names: Vec<String> = regs.iter().map(|&reg| self.register(reg)).collect();
        format!("{{{}}}", names.join(", "))
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    fn place(&mut self, label: &str) {
        let _ = writeln!(self.code, "{label}:");
    }

    fn line(&mut self, text: &str) {
        let _ = writeln!(self.code, "\t{text};");
    }
}

/// The type of a load or store, which extends a narrow integer.
fn in_memory(dtype: DType) -> String {
    let kind = match dtype {
        _ if dtype.is_half_float() || dtype.bytes() >= 4 => 'b',
        _ if dtype.is_signed_integer() => 's',
        _ => 'u',
    };
    format!("{kind}{}", dtype.bits())
}
