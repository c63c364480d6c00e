//! Rust's operators on tiles, axes and blocks.
//!
//! Of the floats only `f64` may stand on the left: with `f32` too, `(0.5 * x).exp()` would not infer.

use std::ops;

use tegula_ir::{BinaryOp, Elementwise, UnaryOp};

use super::tile::binary;
use super::{Axis, Bitwise, Block, Float, Integer, Number, Operand, Tile};

/// `impl $operator<$right> for $left`, giving a tile of `$element`.
macro_rules! binary_operator {
    ($operator:ident $method:ident $op:ident, [$($generics:tt)*] $left:ty, $right:ty => $element:ty) => {
        impl<$($generics)*> ops::$operator<$right> for $left {
            type Output = Tile<$element>;

            #[track_caller]
            fn $method(self, right: $right) -> Tile<$element> {
                binary::<$element, $element>(Elementwise::Binary(BinaryOp::$op), self, right)
            }
        }
    };
}

/// An operator for tiles of `$family`, and for axes, blocks and plain integers on its left.
macro_rules! binary_operators {
    ($family:ident: $($operator:ident $method:ident $assign:ident $assign_method:ident => $op:ident;)*) => {$(
        binary_operator!($operator $method $op, [T: $family, R: Operand<T>] Tile<T>, R => T);
        binary_operator!($operator $method $op, [R: Operand<i64>] Axis, R => i64);
        binary_operator!($operator $method $op, [R: Operand<i64>] Block, R => i64);
        binary_operator!($operator $method $op, [] i64, Axis => i64);
        binary_operator!($operator $method $op, [] i64, Block => i64);
        binary_operators!(plain $operator $method $op: i8 i16 i32 i64 u8 u16 u32 u64);

        impl<T: $family, R: Operand<T>> ops::$assign<R> for Tile<T> {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = ops::$operator::$method(*self, right);
            }
        }
    )*};
    (plain $operator:ident $method:ident $op:ident: $($plain:ty)*) => {$(
        binary_operator!($operator $method $op, [] $plain, Tile<$plain> => $plain);
    )*};
}

binary_operators! { Number:
    Add add AddAssign add_assign => Add;
    Sub sub SubAssign sub_assign => Sub;
    Mul mul MulAssign mul_assign => Mul;
    Div div DivAssign div_assign => Div;
    Rem rem RemAssign rem_assign => Rem;
}

binary_operators! { Bitwise:
    BitAnd bitand BitAndAssign bitand_assign => And;
    BitOr bitor BitOrAssign bitor_assign => Or;
    BitXor bitxor BitXorAssign bitxor_assign => Xor;
}

binary_operators! { Integer:
    Shl shl ShlAssign shl_assign => Shl;
    Shr shr ShrAssign shr_assign => Shr;
}

binary_operator!(Add add Add, [T: Float] f64, Tile<T> => T);
binary_operator!(Sub sub Sub, [T: Float] f64, Tile<T> => T);
binary_operator!(Mul mul Mul, [T: Float] f64, Tile<T> => T);
binary_operator!(Div div Div, [T: Float] f64, Tile<T> => T);
binary_operator!(Rem rem Rem, [T: Float] f64, Tile<T> => T);
binary_operators!(plain BitAnd bitand And: bool);
binary_operators!(plain BitOr bitor Or: bool);
binary_operators!(plain BitXor bitxor Xor: bool);

macro_rules! unary_operator {
    ($operator:ident $method:ident, $family:ident) => {
        unary_operator!($operator $method, [T: $family] Tile<T> => T);
        unary_operator!($operator $method, [] Axis => i64);
        unary_operator!($operator $method, [] Block => i64);
    };
    ($operator:ident $method:ident, [$($generics:tt)*] $operand:ty => $element:ty) => {
        impl<$($generics)*> ops::$operator for $operand {
            type Output = Tile<$element>;

            #[track_caller]
            fn $method(self) -> Tile<$element> {
                self.unary(Elementwise::Unary(UnaryOp::$operator))
            }
        }
    };
}

unary_operator!(Neg neg, Number);
unary_operator!(Not not, Bitwise);
