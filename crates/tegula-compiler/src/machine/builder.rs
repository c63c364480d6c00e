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

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tegula_ir::{DType, Scalar};

use super::{Block, Expr, Place, Program, Reg, RegDef, Statement, Type, prune};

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
    /// Whether the target has an instruction for [`Expr::ScaleByPowerOfTwo`].
    pub(super) scales_by_power_of_two: bool,
}

impl Builder {
    /// A builder with the program's body open, and that body's parameters.
    pub(crate) fn new(scales_by_power_of_two: bool) -> (Self, [Reg; 2]) {
        let mut builder = Self {
            regs: PrimaryMap::new(),
            depths: SecondaryMap::new(),
            open: Vec::new(),
            known: HashMap::new(),
            load_floor: 0,
            vector_floor: 0,
            epoch: 0,
            scales_by_power_of_two,
        };
        let params = builder.open_block(&[Type::Pointer; 2]);
        (builder, [params[0], params[1]])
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
        let reg = self.add_reg(ty, Some(expr.clone()), depth);
        if !expr.is_literal() {
            self.open[depth].statements.push(Statement::Let(reg));
        }
        self.known.insert(key, reg);
        reg
    }

    fn add_reg(&mut self, ty: Type, expr: Option<Expr>, depth: usize) -> Reg {
        let reg = self.regs.push(RegDef { ty, expr });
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
        examples.iter().map(|&example| self.add_reg(self.type_of(example), None, self.depth())).collect()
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
        self.load_floor = self.load_floor.min(self.open.len().saturating_sub(1));
        block
    }
}
