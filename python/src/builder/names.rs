//! The names by which the package's Python half asks for types and operations.

use pyo3::prelude::*;
use tegula_ir::Elementwise::{Binary, Compare, Math, MulAdd, Select, Unary};
use tegula_ir::{BinaryOp, CompareOp, DType, Division, Elementwise, MathFn, ReduceOp, UnaryOp, Write};

use crate::errors::Error;

pub(crate) fn dtype_named(name: &str) -> PyResult<DType> {
    DType::from_name(name).ok_or_else(|| unknown(name))
}

pub(super) fn elementwise(name: &str) -> PyResult<Elementwise> {
    Ok(match name {
        "neg" => Unary(UnaryOp::Neg),
        "not" => Unary(UnaryOp::Not),
        "abs" => Unary(UnaryOp::Abs),
        "floor" => Unary(UnaryOp::Floor),
        "ceil" => Unary(UnaryOp::Ceil),
        "round_ties_even" => Unary(UnaryOp::RoundTiesEven),
        "sqrt" => Unary(UnaryOp::Sqrt),
        "add" => Binary(BinaryOp::Add),
        "sub" => Binary(BinaryOp::Sub),
        "mul" => Binary(BinaryOp::Mul),
        "div" => Binary(BinaryOp::Div),
        "rem" => Binary(BinaryOp::Rem),
        "and" => Binary(BinaryOp::And),
        "or" => Binary(BinaryOp::Or),
        "xor" => Binary(BinaryOp::Xor),
        "shl" => Binary(BinaryOp::Shl),
        "shr" => Binary(BinaryOp::Shr),
        "minimum" => Binary(BinaryOp::Minimum),
        "maximum" => Binary(BinaryOp::Maximum),
        "lt" => Compare(CompareOp::Lt),
        "le" => Compare(CompareOp::Le),
        "gt" => Compare(CompareOp::Gt),
        "ge" => Compare(CompareOp::Ge),
        "eq" => Compare(CompareOp::Eq),
        "ne" => Compare(CompareOp::Ne),
        "rsqrt" => Math(MathFn::Rsqrt),
        "exp" => Math(MathFn::Exp),
        "exp2" => Math(MathFn::Exp2),
        "exp_m1" => Math(MathFn::ExpM1),
        "ln" => Math(MathFn::Ln),
        "log2" => Math(MathFn::Log2),
        "ln_1p" => Math(MathFn::Ln1p),
        "tanh" => Math(MathFn::Tanh),
        "sigmoid" => Math(MathFn::Sigmoid),
        "erf" => Math(MathFn::Erf),
        "sin" => Math(MathFn::Sin),
        "cos" => Math(MathFn::Cos),
        "exp2_approx" => Math(MathFn::Exp2Approx),
        "tanh_approx" => Math(MathFn::TanhApprox),
        "round_to_tf32" => Math(MathFn::RoundToTf32),
        "powf" => Math(MathFn::Pow),
        "mul_add" => MulAdd,
        "select" => Select,
        _ => return Err(unknown(name)),
    })
}

pub(super) fn conversion(name: &str, to: DType) -> PyResult<Elementwise> {
    Ok(match name {
        "cast" => Elementwise::Cast(to),
        "saturating_cast" => Elementwise::SaturatingCast(to),
        "bitcast" => Elementwise::Bitcast(to),
        _ => return Err(unknown(name)),
    })
}

pub(super) fn division(name: &str) -> Option<Division> {
    Some(match name {
        "div_euclid" => Division::DivEuclid,
        "rem_euclid" => Division::RemEuclid,
        "div_ceil" => Division::DivCeil,
        "div_floor" => Division::DivFloor,
        "mod_floor" => Division::ModFloor,
        _ => return None,
    })
}

pub(super) fn reduction(name: &str) -> PyResult<ReduceOp> {
    Ok(match name {
        "sum" => ReduceOp::Sum,
        "product" => ReduceOp::Product,
        "max" => ReduceOp::Max,
        "min" => ReduceOp::Min,
        "any" => ReduceOp::Any,
        "all" => ReduceOp::All,
        "argmax" => ReduceOp::ArgMax,
        "argmin" => ReduceOp::ArgMin,
        _ => return Err(unknown(name)),
    })
}

/// An atomic update goes by the name of its reduction.
pub(super) fn write(name: &str) -> PyResult<Write> {
    match name {
        "store" => Ok(Write::Exclusive),
        "scatter" => Ok(Write::Scatter),
        _ => reduction(name).map(Write::Atomic),
    }
}

pub(super) fn unknown(name: &str) -> PyErr {
    Error::new_err(format!("the builder does not know `{name}`"))
}
