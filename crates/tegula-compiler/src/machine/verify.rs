//! Checks scopes and types in Machine IR, so that a fault in lowering is an error and not wrong code.

use cranelift_entity::EntitySet;
use tegula_ir::{DType, Diagnostic, DiagnosticKind, Elementwise};

use super::gpu::{Instruction, Space};
use super::{Block, Expr, Place, Program, Reg, Statement, Type};

pub(crate) fn verify(program: &Program) -> Result<(), Diagnostic> {
    Verifier { program, in_scope: EntitySet::new() }.block(&program.body).map_err(|fault| {
        Diagnostic::new(DiagnosticKind::Internal, format!("Tegula generated invalid Machine IR: {fault}"))
    })
}

struct Verifier<'a> {
    program: &'a Program,
    in_scope: EntitySet<Reg>,
}

impl Verifier<'_> {
    fn block(&mut self, block: &Block) -> Result<(), String> {
        self.in_scope.extend(block.params.iter().copied());
        for statement in &block.statements {
            self.available(&statement.operands(&self.program.regs))?;
            for inner in statement.blocks() {
                self.block(inner)?;
            }
            if !self.is_well_typed(statement) {
                let operands = statement.operands(&self.program.regs);
                let types: Vec<Type> = operands.iter().map(|&operand| self.ty(operand)).collect();
                let exprs: Vec<_> =
                    statement.results().iter().map(|&reg| &self.program.regs[reg].expr).collect();
                return Err(format!("{exprs:?} has the operands {operands:?} of types {types:?}"));
            }
            self.in_scope.extend(statement.results().iter().copied());
        }
        self.available(&block.yields)?;
        for &reg in block.params.iter().chain(block.statements.iter().flat_map(Statement::results)) {
            self.in_scope.remove(reg);
        }
        Ok(())
    }

    fn available(&self, regs: &[Reg]) -> Result<(), String> {
        match regs.iter().find(|&&reg| !self.in_scope.contains(reg) && !self.program.is_literal(reg)) {
            Some(reg) => Err(format!("{reg} is used outside its block")),
            None => Ok(()),
        }
    }

    fn is_well_typed(&self, statement: &Statement) -> bool {
        let truth = Type::scalar(DType::Bool);
        match statement {
            Statement::Let(reg) => match &self.program.regs[*reg].expr {
                Some(Expr::Map(op, operands)) => self.fits_map(*op, operands),
                Some(Expr::Load { place, .. }) => {
                    self.fits_place(*place, self.ty(*reg))
                        && (place.mask.is_none() || self.ty(*reg).lanes() > 1)
                }
                Some(Expr::Offset(pointer, bytes)) => {
                    self.ty(*pointer) == Type::Pointer && self.ty(*bytes) == Type::scalar(DType::I64)
                }
                Some(Expr::Shuffle(first, second, _) | Expr::ScaleByPowerOfTwo(first, second)) => {
                    self.ty(*first) == self.ty(*second)
                }
                expr => expr.is_some(),
            },
            Statement::Store { place, value, streaming } => {
                self.fits_place(*place, self.ty(*value))
                    && !(*streaming && *place != Place::at(place.pointer))
            }
            Statement::Atomic { pointer, operands, result, .. } => {
                self.ty(*pointer) == Type::Pointer
                    && operands.iter().all(|&operand| self.ty(operand) == self.ty(*result))
            }
            Statement::For { init, body, .. } => self.same_types(init, &body.yields),
            Statement::Repeat { init, body, .. } => body
                .yields
                .split_first()
                .is_some_and(|(&again, carry)| self.ty(again) == truth && self.same_types(init, carry)),
            Statement::If { condition, then, otherwise, .. } => {
                self.ty(*condition) == truth && self.same_types(&then.yields, &otherwise.yields)
            }
            Statement::Fork { body, .. } => {
                self.program.free_regs(body).iter().all(|&reg| self.ty(reg).lanes() == 1)
            }
            Statement::Instruction { op, operands, guard, results } => {
                guard.is_none_or(|guard| self.ty(guard) == truth)
                    && self.fits_instruction(*op, operands, results)
            }
            Statement::Launch { .. }
            | Statement::Prefetch(_)
            | Statement::Fence
            | Statement::Workspace { .. } => true,
        }
    }

    fn fits_instruction(&self, op: Instruction, operands: &[Reg], results: &[Reg]) -> bool {
        let fits_access = |space: Space, elements: &[Reg]| {
            let (address, dtype) = (self.ty(operands[0]).dtype(), self.ty(elements[0]).dtype());
            (address == DType::I32 || address == DType::I64 && !space.is_shared())
                && dtype != DType::Bool
                && elements.iter().all(|&element| self.ty(element).dtype() == dtype)
                && [1, 2, 4].contains(&elements.len())
                && elements.len() * dtype.bytes() <= 16
        };
        match op {
            Instruction::Assign => {
                let (variables, values) = operands.split_at(operands.len() / 2);
                self.same_types(variables, values)
            }
            Instruction::Read | Instruction::Exchange(_) | Instruction::Broadcast => {
                self.same_types(operands, results)
            }
            Instruction::Load(space) => fits_access(space, results),
            Instruction::Store(space) => {
                !matches!(space, Space::Constant(_)) && fits_access(space, &operands[2..])
            }
            _ => true,
        }
    }

    fn fits_map(&self, op: Elementwise, operands: &[Reg]) -> bool {
        let (condition, values) = operands.split_at(usize::from(op == Elementwise::Select));
        let ty = self.ty(values[0]);
        operands.len() == op.arity()
            && !matches!(op, Elementwise::Math(_) | Elementwise::SaturatingCast(_))
            && values.iter().all(|&value| self.ty(value) == ty)
            && condition
                .iter()
                .all(|&mask| self.ty(mask) == Type::Data { dtype: DType::Bool, lanes: ty.lanes() })
    }

    fn fits_place(&self, place: Place, ty: Type) -> bool {
        let has = |reg: Option<Reg>, dtype| {
            reg.is_none_or(|reg| self.ty(reg) == Type::Data { dtype, lanes: ty.lanes() })
        };
        self.ty(place.pointer) == Type::Pointer
            && ty.dtype() != DType::Bool
            && has(place.lane_offsets, DType::I64)
            && has(place.mask, DType::Bool)
    }

    fn same_types(&self, left: &[Reg], right: &[Reg]) -> bool {
        left.iter().map(|&reg| self.ty(reg)).eq(right.iter().map(|&reg| self.ty(reg)))
    }

    fn ty(&self, reg: Reg) -> Type {
        self.program.regs[reg].ty
    }
}
