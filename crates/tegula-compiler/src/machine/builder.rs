//! Builds Machine IR that is already folded, value-numbered and hoisted.
//!
//! An expression goes into the outermost open block that has its operands, not into the current one. In
//!
//! ```text
//! for row { for column { load(base + row * stride + column * 4) } }
//! ```
//!
//! `base + row * stride` lands between the two loops, however often and wherever it is asked for. Lowering can
//! therefore evaluate a whole expression at every point without a thought for what is invariant.

use std::collections::HashMap;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use smallvec::SmallVec;
use tegula_ir::{DType, Scalar};

use super::{AtomicOp, Block, Expr, Place, Program, Reg, RegDef, Statement, Type, prune};
use crate::facts::Facts;

/// Each expression that moves from a GPU to its host may take a parameter, of which there are about 500.
const MAX_MOVED_TO_HOST: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processor {
    Cpu {
        /// Whether it has an instruction for [`Expr::ScaleByPowerOfTwo`].
        scales_by_power_of_two: bool,
        /// Intel's cores do, and x86 code may run on one.
        underflows_slowly: bool,
    },
    Gpu {
        /// Whether it promises only what WGSL does. Its addresses then have 32 bits.
        is_portable: bool,
    },
}

impl Processor {
    pub(super) const PORTABLE: Self = Self::Gpu { is_portable: true };

    pub(super) fn is_gpu(self) -> bool {
        matches!(self, Self::Gpu { .. })
    }
}

/// The open [`Statement::Launch`].
#[derive(Clone, Copy)]
struct Device {
    depth: usize,
    /// What the host cannot work out stays in the block at this depth, where it takes registers for less long.
    floor: usize,
    moved_to_host: u32,
}

pub(crate) struct Builder {
    regs: PrimaryMap<Reg, RegDef>,
    depths: SecondaryMap<Reg, usize>,
    /// The open blocks, outermost first.
    open: Vec<Block>,
    known: HashMap<(Type, Expr), Reg>,
    /// No load moves out of the block at this depth.
    load_floor: usize,
    /// No vector moves out of the block at this depth.
    pub(super) vector_floor: usize,
    epoch: u32,
    pub(super) processor: Processor,
    device: Option<Device>,
    /// The floors to restore, each with the depth of the block that replaced it.
    outer_floors: Vec<(usize, usize)>,
    facts: SecondaryMap<Reg, Facts>,
    pub(super) low_halves: HashMap<Reg, Reg>,
    /// The 16-bit float that each `f32` was widened from.
    pub(super) narrow_forms: HashMap<Reg, Reg>,
    out_of_scope: EntitySet<Reg>,
}

impl Builder {
    /// A builder with the program's body open, and that body's parameters.
    pub(crate) fn new(processor: Processor, param_types: &[Type]) -> (Self, Vec<Reg>) {
        let mut builder = Self {
            regs: PrimaryMap::new(),
            depths: SecondaryMap::new(),
            open: Vec::new(),
            known: HashMap::new(),
            load_floor: 0,
            vector_floor: 0,
            epoch: 0,
            processor,
            device: None,
            outer_floors: Vec::new(),
            facts: SecondaryMap::new(),
            low_halves: HashMap::new(),
            narrow_forms: HashMap::new(),
            out_of_scope: EntitySet::new(),
        };
        let params = builder.open_block(param_types);
        (builder, params)
    }

    pub(crate) fn finish(mut self) -> Program {
        let body = self.close_block(Vec::new());
        let mut program = Program { regs: self.regs, body };
        prune::remove_unused(&mut program);
        program
    }

    pub(crate) fn type_of(&self, reg: Reg) -> Type {
        self.regs[reg].ty
    }

    pub(crate) fn lanes(&self, reg: Reg) -> u32 {
        self.type_of(reg).lanes()
    }

    /// How many blocks lie around the register's definition.
    pub(crate) fn depth_of(&self, reg: Reg) -> usize {
        self.depths[reg]
    }

    pub(crate) fn facts(&self, reg: Reg) -> Facts {
        self.facts[reg]
    }

    /// Adds facts that hold wherever the register is in scope.
    pub(crate) fn assume(&mut self, reg: Reg, more: Facts) {
        let Facts { low, high, zeros } = self.facts[reg];
        self.facts[reg] =
            Facts { low: low.max(more.low), high: high.min(more.high), zeros: zeros.max(more.zeros) };
    }

    pub(crate) fn is_on_host(&self, reg: Reg) -> bool {
        self.device.is_none_or(|device| self.depths[reg] < device.depth)
    }

    pub(super) fn is_in_scope(&self, reg: Reg) -> bool {
        !self.out_of_scope.contains(reg)
    }

    /// Opens the body of a launch.
    pub(super) fn open_device(&mut self, param_types: &[Type]) -> Vec<Reg> {
        let params = self.open_block(param_types);
        self.device = Some(Device { depth: self.depth(), floor: self.depth(), moved_to_host: 0 });
        params
    }

    /// Builds expressions of the host's registers that the host itself needs.
    pub(crate) fn on_host<R>(&mut self, build: impl FnOnce(&mut Self) -> R) -> R {
        let device = self.device.take();
        let result = build(self);
        self.device = device;
        result
    }

    /// Until the current block ends, a GPU's expressions leave it only for the host.
    pub(crate) fn stop_hoisting(&mut self) {
        let depth = self.depth();
        if let Some(device) = &mut self.device {
            self.outer_floors.push((depth, std::mem::replace(&mut device.floor, depth)));
        }
    }

    pub(super) fn expr(&self, reg: Reg) -> Option<&Expr> {
        self.regs[reg].expr.as_ref()
    }

    pub(crate) fn as_constant(&self, reg: Reg) -> Option<Scalar> {
        match self.expr(reg)? {
            Expr::Constant(value) => Some(*value),
            _ => None,
        }
    }

    pub(crate) fn as_int(&self, reg: Reg) -> Option<i64> {
        self.as_constant(reg)
            .filter(|value| value.dtype() == DType::I64)
            .map(|value| value.bits().cast_signed())
    }

    /// Promises that no load from here to the next call reads what is stored in that time.
    /// Such loads may merge, and move up as far as here.
    pub(crate) fn begin_stable_memory(&mut self) {
        self.load_floor = self.depth();
        self.epoch += 1;
    }

    /// A load from [stable memory](Self::begin_stable_memory) that is valid only inside the block at `floor`.
    pub(crate) fn load(&mut self, ty: Type, place: Place, floor: usize) -> Reg {
        self.define_from(floor.max(self.load_floor), ty, Expr::Load { place, epoch: self.epoch })
    }

    /// A load that stays where it is, and sees every store before it.
    pub(crate) fn load_latest(&mut self, ty: Type, place: Place) -> Reg {
        let reg = self.add_reg(ty, Some(Expr::Load { place, epoch: u32::MAX }), self.depth());
        self.push(Statement::Let(reg));
        reg
    }

    pub(crate) fn store(&mut self, place: Place, value: Reg) {
        self.push(Statement::Store { place, value, streaming: false });
    }

    pub(crate) fn atomic(&mut self, op: AtomicOp, dtype: DType, pointer: Reg, operands: &[Reg]) -> Reg {
        let result = self.result_of_type(Type::scalar(dtype));
        self.push(Statement::Atomic { op, pointer, operands: operands.to_vec(), result });
        result
    }

    pub(crate) fn push(&mut self, statement: Statement) {
        let depth = self.depth();
        self.open[depth].statements.push(statement);
    }

    /// A register that nothing defines, which the verifier reports.
    pub(crate) fn undefined(&mut self, dtype: DType) -> Reg {
        self.add_reg(Type::scalar(dtype), None, 0)
    }

    pub(super) fn define(&mut self, ty: Type, expr: Expr) -> Reg {
        self.define_from(0, ty, expr)
    }

    fn define_from(&mut self, floor: usize, ty: Type, expr: Expr) -> Reg {
        let key = (ty, expr);
        if let Some(&reg) = self.known.get(&key) {
            return reg;
        }
        let expr = &key.1;
        let floor = if ty.lanes() > 1 && !expr.is_literal() { floor.max(self.vector_floor) } else { floor };
        let depth = expr.operands().iter().map(|&operand| self.depths[operand]).fold(floor, usize::max);
        let here = self.depth();
        let depth = match &mut self.device {
            // NVIDIA's driver gave wrong results for a kernel that kept 32 of these throughout.
            Some(device) if ty.dtype() == DType::Bool && depth < device.depth && !expr.is_literal() => here,
            Some(device) if !expr.is_literal() => device.place(expr, depth),
            _ => depth,
        };
        let reg = self.add_reg(ty, Some(expr.clone()), depth);
        if !expr.is_literal() {
            self.open[depth].statements.push(Statement::Let(reg));
        }
        self.known.insert(key, reg);
        reg
    }

    fn add_reg(&mut self, ty: Type, expr: Option<Expr>, depth: usize) -> Reg {
        let facts = match &expr {
            Some(Expr::Constant(value)) => Facts::of_constant(*value),
            Some(Expr::Map(op, operands)) if self.processor.is_gpu() => {
                let known: SmallVec<[Facts; 3]> =
                    operands.iter().map(|&operand| self.facts[operand]).collect();
                Facts::of_result(*op, self.type_of(operands[operands.len() - 1]).dtype(), &known)
            }
            _ => Facts::of_type(ty.dtype()),
        };
        let reg = self.regs.push(RegDef { ty, expr });
        self.facts[reg] = facts;
        self.depths[reg] = depth;
        reg
    }

    /// Keeps the current block's vectors apart from those outside it, since only scalars pass to other threads.
    /// Returns the floor to restore afterwards.
    pub(super) fn confine_vectors(&mut self) -> usize {
        self.known.retain(|(ty, expr), _| ty.lanes() == 1 || expr.is_literal());
        let depth = self.depth();
        std::mem::replace(&mut self.vector_floor, depth)
    }

    pub(super) fn depth(&self) -> usize {
        self.open.len() - 1
    }

    /// New registers in the current block, of the same types as `examples`.
    pub(super) fn results_like(&mut self, examples: &[Reg]) -> Vec<Reg> {
        examples.iter().map(|&example| self.result_of_type(self.type_of(example))).collect()
    }

    pub(super) fn result_of_type(&mut self, ty: Type) -> Reg {
        self.add_reg(ty, None, self.depth())
    }

    pub(super) fn open_block(&mut self, param_types: &[Type]) -> Vec<Reg> {
        let params: Vec<Reg> =
            param_types.iter().map(|&ty| self.add_reg(ty, None, self.open.len())).collect();
        self.open.push(Block { params: params.clone(), ..Block::default() });
        params
    }

    pub(super) fn close_block(&mut self, yields: Vec<Reg>) -> Block {
        let block = Block { yields, ..self.open.pop().unwrap_or_default() };
        for statement in &block.statements {
            if let Statement::Let(reg) = statement
                && let RegDef { ty, expr: Some(expr) } = &self.regs[*reg]
            {
                self.known.remove(&(*ty, expr.clone()));
            }
        }
        self.out_of_scope.extend(block.statements.iter().flat_map(Statement::results).copied());
        self.load_floor = self.load_floor.min(self.open.len().saturating_sub(1));
        while let Some((_, floor)) = self.outer_floors.pop_if(|(depth, _)| *depth >= self.open.len()) {
            self.device = self.device.map(|device| Device { floor, ..device });
        }
        self.device = self.device.filter(|device| device.depth < self.open.len());
        block
    }
}

impl Device {
    /// The depth for an expression whose deepest operand is at `depth`.
    fn place(&mut self, expr: &Expr, depth: usize) -> usize {
        let suits_host = depth < self.depth && matches!(expr, Expr::Map(..) | Expr::AddressOf(_));
        if suits_host && self.moved_to_host < MAX_MOVED_TO_HOST {
            self.moved_to_host += 1;
            depth
        } else {
            depth.max(self.floor)
        }
    }
}
