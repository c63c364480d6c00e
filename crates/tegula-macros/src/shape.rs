//! The shape in a tensor parameter's type: the `(m, 2 * n)` of `&[T; (m, 2 * n)]`.

use std::fmt;

use proc_macro2::Span;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{BinOp, Error, Expr, ExprLit, ExprPath, Ident, Lit, Result};

/// The length of one dimension.
pub(crate) enum Extent {
    Axis(Ident),
    Literal(i64),
    Constant(ExprPath),
    Arithmetic { left: Box<Extent>, operator: Operator, right: Box<Extent>, span: Span },
}

#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
}

pub(crate) fn parse_shape(shape: &Expr) -> Result<Vec<Extent>> {
    match shape {
        Expr::Group(group) => parse_shape(&group.expr),
        Expr::Tuple(tuple) => tuple.elems.iter().map(Extent::parse).collect(),
        single => Ok(vec![Extent::parse(single)?]),
    }
}

impl Extent {
    /// The axis whose extent this dimension gives, if it is a name alone.
    pub(crate) fn bound_axis(&self) -> Option<&Ident> {
        if let Self::Axis(name) = self { Some(name) } else { None }
    }

    /// Every axis that it mentions.
    pub(crate) fn axes(&self) -> Vec<&Ident> {
        match self {
            Self::Axis(name) => vec![name],
            Self::Literal(_) | Self::Constant(_) => Vec::new(),
            Self::Arithmetic { left, right, .. } => [left.axes(), right.axes()].concat(),
        }
    }

    fn parse(extent: &Expr) -> Result<Self> {
        match extent {
            Expr::Group(group) => Self::parse(&group.expr),
            Expr::Paren(paren) => Self::parse(&paren.expr),
            Expr::Lit(ExprLit { lit: Lit::Int(literal), .. }) => literal.base10_parse().map(Self::Literal),
            Expr::Path(path) => Ok(match path.path.get_ident() {
                Some(name) if !name.unraw().to_string().starts_with(char::is_uppercase) => {
                    Self::Axis(name.clone())
                }
                _ => Self::Constant(path.clone()),
            }),
            Expr::Binary(binary) => {
                let operator = match binary.op {
                    BinOp::Add(_) => Operator::Add,
                    BinOp::Sub(_) => Operator::Sub,
                    BinOp::Mul(_) => Operator::Mul,
                    BinOp::Div(_) => Operator::Div,
                    _ => {
                        return Err(Error::new_spanned(
                            binary.op,
                            "an extent may use only `+`, `-`, `*` and `/`",
                        ));
                    }
                };
                let (left, right) = (Self::parse(&binary.left)?.into(), Self::parse(&binary.right)?.into());
                Ok(Self::Arithmetic { left, operator, right, span: binary.span() })
            }
            _ => Err(Error::new_spanned(
                extent,
                "an extent is an axis name, an integer, an upper-case constant, or arithmetic on these",
            )),
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = |extent: &Self| match extent {
            Self::Arithmetic { .. } => format!("({extent})"),
            _ => extent.to_string(),
        };
        match self {
            Self::Axis(name) => name.unraw().fmt(f),
            Self::Literal(number) => number.fmt(f),
            Self::Constant(path) => f.write_str(&path.to_token_stream().to_string().replace(" :: ", "::")),
            Self::Arithmetic { left, operator, right, .. } => {
                let sign = match operator {
                    Operator::Add => '+',
                    Operator::Sub => '-',
                    Operator::Mul => '*',
                    Operator::Div => '/',
                };
                write!(f, "{} {sign} {}", operand(left), operand(right))
            }
        }
    }
}
