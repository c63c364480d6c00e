//! Writes the entries of Machine IR as WGSL.
//!
//! Every integer of up to 32 bits, and every narrow float's bits, is a `u32`, extended by its sign if it has one. A
//! 64-bit integer is a `Wide`: a `u64` if the adapter has them, and else a pair of words. An address is the number of
//! a byte in its binding.
//!
//! Bind group 0 has the parameters, after 16 bytes that hold the number of programs and then zeros. Group 1 has the
//! [views](views) of memory.

mod cast;
mod cooperative;
mod elementwise;
mod library;
mod memory;
mod views;

use std::collections::HashMap;
use std::fmt::Write;

use tegula_ir::{DType, Diagnostic, DiagnosticKind};

use self::views::Views;
use super::Features;
use super::entries::{self, Source};
use super::parameters::MAX_BYTES;
use crate::machine::gpu::{Instruction, Memory};
use crate::machine::{Block, Expr, Program, Reg, Statement};

/// The module, and what each binding of each entry holds.
pub(super) fn emit(
    program: &Program,
    kernel: &str,
    features: Features,
) -> Result<(String, Vec<Vec<Memory>>), Diagnostic> {
    let (mut entries, mut bindings) = (String::new(), Vec::new());
    for (number, source) in entries::of(program, kernel)?.iter().enumerate() {
        let views = Views::of(program, source, number, features);
        bindings.push(views.bindings());
        let mut emitter = Emitter {
            program,
            features,
            views,
            code: String::new(),
            depth: 0,
            names: HashMap::new(),
            count: 0,
            obstacle: None,
        };
        emitter.entry(source);
        if let Some(obstacle) = emitter.obstacle.or_else(|| emitter.views.obstacle(features)) {
            return Err(obstacle.report(kernel));
        }
        entries += &(emitter.views.declarations() + &emitter.code);
    }
    let mut globals =
        format!("@group(0) @binding(0) var<uniform> parameters: array<vec4<u32>, {}>;\n", 1 + MAX_BYTES / 16);
    if features.cuts_loops {
        globals += "@group(0) @binding(1) var<storage, read_write> was_cut_short: u32;\n";
    }
    Ok((library::complete(globals + &entries, features), bindings))
}

/// Why an entry cannot be written.
#[derive(Clone, Copy)]
enum Obstacle {
    NoDoubles,
    NoWideAtomics,
    TooManyBindings { needed: usize, limit: u32 },
    Unexpected,
}

impl Obstacle {
    fn report(self, kernel: &str) -> Diagnostic {
        let (need, help) = match self {
            Self::NoDoubles => ("computes in `f64`, which this adapter lacks".to_owned(), "use `f32`"),
            Self::NoWideAtomics => (
                "needs 64-bit atomic operations other than an integer sum, which this adapter lacks"
                    .to_owned(),
                "update a 32-bit type",
            ),
            Self::TooManyBindings { needed, limit } => (
                format!("needs {needed} buffers in one nest, but this adapter binds at most {limit}"),
                "put tensors of one type together, or split the nest",
            ),
            Self::Unexpected => {
                let message = format!("Tegula generated an operation for `{kernel}` that WGSL lacks");
                return Diagnostic::new(DiagnosticKind::Internal, message);
            }
        };
        Diagnostic::new(DiagnosticKind::Argument, format!("`{kernel}` {need}"))
            .with_help(format!("{help}, or run it on another device"))
    }
}

/// The types of WGSL that values have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bool,
    Word,
    Wide,
    Float,
    Double,
}

impl Kind {
    fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::F32 => Self::Float,
            DType::F64 => Self::Double,
            DType::I64 | DType::U64 => Self::Wide,
            _ => Self::Word,
        }
    }

    fn name(self) -> &'static str {
        ["bool", "u32", "Wide", "f32", "f64"][self as usize]
    }
}

struct Emitter<'a> {
    program: &'a Program,
    features: Features,
    views: Views,
    code: String,
    /// How many braces are open.
    depth: usize,
    names: HashMap<Reg, String>,
    count: u32,
    obstacle: Option<Obstacle>,
}

/// Appends one line.
macro_rules! statement {
    ($emitter:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $emitter.line(&text)
    }};
}
use statement;

impl Emitter<'_> {
    fn entry(&mut self, Source { name, grid, parameters, body }: &Source<'_>) {
        statement!(self, "\n@compute @workgroup_size({})", grid.threads);
        statement!(self, "fn {name}(");
        self.line("    @builtin(local_invocation_index) thread: u32,");
        self.line("    @builtin(workgroup_id) place: vec3<u32>,");
        self.line("    @builtin(num_workgroups) grid: vec3<u32>,");
        self.line(") {");
        // A long grid is folded into rows.
        let sources = ["thread", "place.y * grid.x + place.x", "parameters[0].x", "0u"];
        body.params.iter().zip(sources).for_each(|(&param, source)| self.define(param, source));
        statement!(self, "if {} >= {} {{ return; }}", self.name(body.params[1]), self.name(body.params[2]));
        for &(offset, reg) in &parameters.fields {
            let (quad, components) =
                (1 + offset / 16, if offset % 16 == 0 { ["x", "y"] } else { ["z", "w"] });
            let words = components.map(|component| format!("parameters[{quad}].{component}"));
            let value = cast::from_words(&words, self.dtype(reg));
            self.define(reg, &value);
        }
        self.block(body);
        if self.features.cuts_loops {
            self.line("if loops_are_cut() { was_cut_short = 1u; }");
        }
        self.line("}");
    }

    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            match statement {
                &Statement::Let(reg) => {
                    let value = match &self.program.regs[reg].expr {
                        Some(Expr::Map(op, operands)) => self.elementwise(*op, operands),
                        Some(Expr::Intrinsic(op, operands)) => self.intrinsic(*op, operands, self.dtype(reg)),
                        _ => self.refuse(Obstacle::Unexpected),
                    };
                    self.define(reg, &value);
                }
                Statement::Instruction { op, operands, guard, results } => {
                    self.instruction(*op, operands, *guard, results);
                }
                Statement::For { start, end, step, body, .. } => self.count([*start, *end, *step], body),
                Statement::Repeat { body, .. } => {
                    self.line("loop {");
                    self.block(body);
                    statement!(self, "if !{} {{ break; }}", self.value(body.yields[0]));
                    self.line("}");
                }
                Statement::If { condition, then, otherwise, results } => {
                    self.branch(*condition, [then, otherwise], results);
                }
                _ => drop(self.refuse(Obstacle::Unexpected)),
            }
        }
    }

    /// None of the three numbers is negative.
    fn count(&mut self, range: [Reg; 3], body: &Block) {
        let (index, dtype) = (self.name(body.params[0]), self.dtype(range[0]).as_unsigned());
        let [start, end, step] = range.map(|reg| self.value(reg));
        let (goes_on, next) = (self.less(&index, &end, dtype), self.sum(&index, &step, dtype));
        // NVIDIA's driver 580 crashes on cooperative matrices in a loop whose 64-bit counter it can follow.
        let is_hidden = dtype.bits() == 64 && self.features.u64;
        let next = if is_hidden { format!("wide(opaque(low({next})), high({next}))") } else { next };
        statement!(self, "for (var {index} = {start}; {goes_on}; {index} = {next}) {{");
        self.block(body);
        self.line("}");
    }

    fn branch(&mut self, condition: Reg, [then, otherwise]: [&Block; 2], results: &[Reg]) {
        self.declare(results);
        statement!(self, "if {} {{", self.value(condition));
        self.block(then);
        self.assign(results, &then.yields);
        if !(otherwise.statements.is_empty() && results.is_empty()) {
            self.line("} else {");
            self.block(otherwise);
            self.assign(results, &otherwise.yields);
        }
        self.line("}");
    }

    fn instruction(&mut self, op: Instruction, operands: &[Reg], guard: Option<Reg>, results: &[Reg]) {
        match op {
            Instruction::Seldom => {}
            Instruction::Declare => self.declare(results),
            Instruction::Assign => {
                let (variables, values) = operands.split_at(operands.len() / 2);
                self.assign(variables, values);
            }
            Instruction::Read => {
                for (&result, &variable) in results.iter().zip(operands) {
                    let value = self.name(variable);
                    self.define(result, &value);
                }
            }
            Instruction::Exchange(lanes) => {
                let value = format!("subgroupShuffleXor({}, {lanes}u)", self.value(operands[0]));
                self.define(results[0], &value);
            }
            Instruction::Barrier { orders_global, .. } => {
                self.line(if orders_global {
                    "storageBarrier(); workgroupBarrier();"
                } else {
                    "workgroupBarrier();"
                });
            }
            Instruction::Cooperative(step) => self.cooperate(step, operands, results),
            _ => self.access(op, operands, guard, results),
        }
    }

    fn declare(&mut self, variables: &[Reg]) {
        for &variable in variables {
            statement!(self, "var {}: {};", self.name(variable), Kind::of(self.dtype(variable)).name());
        }
    }

    fn assign(&mut self, variables: &[Reg], values: &[Reg]) {
        for (&variable, &value) in variables.iter().zip(values) {
            statement!(self, "{} = {};", self.name(variable), self.value(value));
        }
    }

    fn define(&mut self, reg: Reg, value: &str) {
        statement!(self, "let {} = {value};", self.name(reg));
    }

    fn temporary(&mut self, value: &str) -> String {
        let name = self.new_name();
        statement!(self, "let {name} = {value};");
        name
    }

    fn dtype(&self, reg: Reg) -> DType {
        self.program.regs[reg].ty.dtype()
    }

    fn new_name(&mut self) -> String {
        self.count += 1;
        format!("r{}", self.count)
    }

    /// Names are given in order of use, so that equal code is equal text.
    fn name(&mut self, reg: Reg) -> String {
        if !self.names.contains_key(&reg) {
            let name = self.new_name();
            self.names.insert(reg, name);
        }
        self.names[&reg].clone()
    }

    /// A name or a literal.
    fn value(&mut self, reg: Reg) -> String {
        if self.dtype(reg) == DType::F64 && !self.features.f64 {
            return self.refuse(Obstacle::NoDoubles);
        }
        match self.program.constant(reg) {
            Some(value) => self.literal(value),
            None => self.name(reg),
        }
    }

    fn refuse(&mut self, obstacle: Obstacle) -> String {
        self.obstacle.get_or_insert(obstacle);
        String::new()
    }

    fn line(&mut self, text: &str) {
        self.depth -= usize::from(text.starts_with('}'));
        let _ = writeln!(self.code, "{:1$}{text}", "", 4 * self.depth);
        self.depth += usize::from(text.ends_with('{'));
    }
}
