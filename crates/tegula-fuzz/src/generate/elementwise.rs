//! Elementwise operations, and what they do to the parts of a float that the language leaves open.

use tegula_ir::{BinaryOp, CompareOp, DType, Division, Elementwise, MathFn, Scalar, UnaryOp};

use super::dims::Dim;
use super::{Fidelity, Generator, Tile};
use crate::chance::Chance;
use crate::contents::convert;
use crate::options::Feature;

const COMPARISONS: &[CompareOp] = {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    &[Lt, Le, Gt, Ge, Eq, Ne]
};
const FUNCTIONS: &[MathFn] = {
    use MathFn::*;
    &[Rsqrt, Exp, Exp2, ExpM1, Ln, Log2, Ln1p, Tanh, Sigmoid, Erf, Sin, Cos, Exp2Approx, TanhApprox, Pow, Rem]
};
const DIVISIONS: &[Division] = {
    use Division::{DivCeil, DivEuclid, DivFloor, ModFloor, RemEuclid};
    &[DivEuclid, RemEuclid, DivCeil, DivFloor, ModFloor]
};

impl Generator<'_> {
    pub(super) fn elementwise(&mut self, dtype: DType, dims: &[Dim], depth: u32) -> Tile {
        let (op, from) = self.operation(dtype);
        let first_dtype = if op == Elementwise::Select { DType::Bool } else { from };
        let mut operands = vec![self.tile(first_dtype, dims, depth)];
        operands.extend((1..op.arity()).map(|_| self.partial_tile(from, dims, depth)));
        if let [dividend, divisor] = operands[..]
            && dtype.is_integer()
            && self.rng.percent(12)
        {
            let division = self.rng.pick(DIVISIONS);
            return Tile::unknown(self.builder.divide(division, dividend.value, divisor.value), dtype);
        }
        if op != Elementwise::Select {
            self.rng.shuffle(&mut operands);
        }
        self.apply(op, &operands)
    }

    /// An operation that gives `dtype`, and the type of its operands.
    fn operation(&mut self, dtype: DType) -> (Elementwise, DType) {
        use UnaryOp::{Abs, Ceil, Floor, Neg, Not, RoundTiesEven, Sqrt};
        let is_bool = dtype == DType::Bool;
        let op = match self.rng.u32(..100) {
            0..10 => Elementwise::Select,
            10..20 => return (Elementwise::Cast(dtype), self.dtype()),
            20..24 => return (Elementwise::SaturatingCast(dtype), self.dtype()),
            24..27 if !is_bool => {
                return (Elementwise::Bitcast(dtype), self.dtype_where(|from| from.bits() == dtype.bits()));
            }
            24..75 if is_bool => {
                return (Elementwise::Compare(self.rng.pick(COMPARISONS)), self.number_dtype());
            }
            75..80 if is_bool => Elementwise::Unary(Not),
            27..32 => Elementwise::MulAdd,
            32..45 if dtype.is_float() => {
                Elementwise::Unary(self.rng.pick(&[Neg, Abs, Floor, Ceil, RoundTiesEven, Sqrt]))
            }
            32..42 => Elementwise::Unary(self.rng.pick(&[Neg, Abs, Not])),
            45..65 if dtype.is_float() && self.options.has(Feature::Maths) => {
                Elementwise::Math(match self.rng.pick(FUNCTIONS) {
                    MathFn::Exp2Approx if !self.options.has(Feature::Exp2Approx) => MathFn::Exp2,
                    function => function,
                })
            }
            _ => Elementwise::Binary(self.binary_op(dtype)),
        };
        (op, dtype)
    }

    fn binary_op(&mut self, dtype: DType) -> BinaryOp {
        use BinaryOp::*;
        self.rng.pick(match dtype {
            DType::Bool => &[And, Or, Xor],
            _ if dtype.is_float() => &[Add, Add, Sub, Mul, Mul, Div, Minimum, Maximum],
            _ => &[Add, Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Minimum, Maximum],
        })
    }

    /// Any binary operation on `left` and `right`, in the type of `left`.
    pub(super) fn mix(&mut self, left: Tile, right: Tile) -> Tile {
        let (op, right) = (self.binary_op(left.dtype), self.cast(right, left.dtype));
        self.binary(op, left, right)
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Tile, right: Tile) -> Tile {
        self.apply(Elementwise::Binary(op), &[left, right])
    }

    pub(super) fn cast(&mut self, tile: Tile, dtype: DType) -> Tile {
        if tile.dtype == dtype { tile } else { self.apply(Elementwise::Cast(dtype), &[tile]) }
    }

    pub(super) fn literal(&mut self, number: f64, dtype: DType) -> Tile {
        let value = self.builder.constant(convert(number, dtype));
        Tile {
            value,
            dtype,
            fidelity: Fidelity::Bits,
            bound: (number.fract() == 0.0).then_some(number.abs()),
        }
    }

    pub(super) fn apply(&mut self, op: Elementwise, operands: &[Tile]) -> Tile {
        let (op, operands) = self.within_promises(op, operands);
        let operands: Vec<Tile> = operands.iter().map(|&operand| self.fit_for(op, operand)).collect();
        let values: Vec<_> = operands.iter().map(|operand| operand.value).collect();
        let dtype = op.result_dtype(operands[operands.len() - 1].dtype);
        let own = match op {
            Elementwise::Select | Elementwise::Bitcast(_) => Fidelity::Bits,
            Elementwise::Binary(BinaryOp::Minimum | BinaryOp::Maximum) => Fidelity::AnyZero,
            _ => Fidelity::AnyNan,
        };
        let floats = operands.iter().filter(|operand| operand.dtype.is_float());
        let fidelity = floats.map(|operand| operand.fidelity).fold(own, Fidelity::max);
        // Rounding to a narrow type keeps a number whole, but may take it a little further from zero.
        let bound = whole_bound(op, &operands).map(|bound| if bound > 256.0 { bound * 1.01 } else { bound });
        Tile { value: self.builder.map(op, &values), dtype, fidelity, bound }
    }

    /// Another operation in place of one that needs [`Feature::ExactFloats`], if the case is without it.
    fn within_promises<'t>(&self, op: Elementwise, operands: &'t [Tile]) -> (Elementwise, &'t [Tile]) {
        let dtype = op.result_dtype(operands[operands.len() - 1].dtype);
        match op {
            _ if self.options.has(Feature::ExactFloats) || !dtype.is_float() => (op, operands),
            Elementwise::Binary(BinaryOp::Div) | Elementwise::MulAdd => {
                (Elementwise::Binary(BinaryOp::Mul), &operands[..2])
            }
            Elementwise::Unary(UnaryOp::Sqrt) => (Elementwise::Unary(UnaryOp::Abs), operands),
            Elementwise::Bitcast(to) => (Elementwise::Cast(to), operands),
            _ => (op, operands),
        }
    }

    /// `operand`, with whatever is open about it settled if `op` could tell.
    fn fit_for(&mut self, op: Elementwise, operand: Tile) -> Tile {
        let sees_nan = matches!(op, Elementwise::Bitcast(_));
        let sees_zero = sees_nan
            || matches!(
                op,
                Elementwise::Binary(BinaryOp::Div) | Elementwise::Math(MathFn::Rsqrt | MathFn::Pow)
            );
        let mut tile = operand;
        if !tile.dtype.is_float() {
            return tile;
        }
        if sees_zero && tile.fidelity == Fidelity::AnyZero {
            let zero = self.builder.constant(Scalar::zero(tile.dtype));
            let value = self.builder.binary(BinaryOp::Add, tile.value, zero);
            tile = Tile { value, fidelity: Fidelity::AnyNan, ..tile };
        }
        if sees_nan && tile.fidelity == Fidelity::AnyNan {
            let (is_nan, one) = (self.builder.is_nan(tile.value), self.literal(1.0, tile.dtype));
            let value = self.builder.select(is_nan, one.value, tile.value);
            tile = Tile { value, fidelity: Fidelity::Bits, ..tile };
        }
        tile
    }
}

fn whole_bound(op: Elementwise, operands: &[Tile]) -> Option<f64> {
    let bound = |place: usize| operands[place].bound.filter(|_| operands[place].dtype.is_float());
    match op {
        Elementwise::Cast(_) if operands[0].dtype.bits() == 8 => Some(255.0),
        Elementwise::Cast(_) => bound(0),
        Elementwise::Unary(op) if op != UnaryOp::Sqrt => bound(0),
        Elementwise::Binary(BinaryOp::Add | BinaryOp::Sub) => Some(bound(0)? + bound(1)?),
        Elementwise::Binary(BinaryOp::Mul) => Some(bound(0)? * bound(1)?),
        Elementwise::Binary(BinaryOp::Minimum | BinaryOp::Maximum) => Some(bound(0)?.max(bound(1)?)),
        Elementwise::MulAdd => Some(bound(0)? * bound(1)? + bound(2)?),
        Elementwise::Select => Some(bound(1)?.max(bound(2)?)),
        _ => None,
    }
}
