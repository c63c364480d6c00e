//! Integer divisions that do not truncate, as corrections of the one that does.
//!
//! Every correction tests the divisor's sign strictly, so dividing by zero still gives 0, with the dividend as
//! the remainder.

use super::Builder;
use super::elementwise::Domain;
use crate::{BinaryOp, CompareOp, Elementwise, UnaryOp, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    DivEuclid,
    RemEuclid,
    DivCeil,
    DivFloor,
    ModFloor,
}

impl Division {
    fn name(self) -> &'static str {
        match self {
            Self::DivEuclid => "div_euclid",
            Self::RemEuclid => "rem_euclid",
            Self::DivCeil => "div_ceil",
            Self::DivFloor => "div_floor",
            Self::ModFloor => "mod_floor",
        }
    }
}

impl Builder {
    pub fn divide(&mut self, division: Division, dividend: Value, divisor: Value) -> Value {
        self.attempt_tile(|builder| {
            let dtype = builder.common_dtype(division.name(), &[dividend, divisor])?;
            builder.check_domain(division.name(), Domain::Integer, dtype)?;
            Ok(builder.emit_division(division, dividend, divisor))
        })
    }

    fn emit_division(&mut self, division: Division, dividend: Value, divisor: Value) -> Value {
        use CompareOp::{Gt, Lt};
        let quotient = self.emit_binary(BinaryOp::Div, dividend, divisor);
        let remainder = self.emit_binary(BinaryOp::Rem, dividend, divisor);
        let signless = self.value_facts[dividend].non_negative && self.value_facts[divisor].non_negative;
        // 1 where the remainder and the divisor compare with zero as asked, else 0.
        let signs_are = |builder: &mut Self, remainder_sign, divisor_sign| {
            let remainder_holds = builder.emit_compare_with_zero(remainder_sign, remainder);
            let divisor_holds = builder.emit_compare_with_zero(divisor_sign, divisor);
            let both = builder.emit_binary(BinaryOp::And, remainder_holds, divisor_holds);
            builder.emit_cast(both, builder.kernel.dtype(quotient))
        };
        match division {
            Division::DivEuclid | Division::DivFloor if signless => quotient,
            Division::RemEuclid | Division::ModFloor if signless => remainder,
            Division::DivEuclid => {
                let (down, up) = (signs_are(self, Lt, Gt), signs_are(self, Lt, Lt));
                let step = self.emit_binary(BinaryOp::Sub, up, down);
                self.emit_binary(BinaryOp::Add, quotient, step)
            }
            Division::RemEuclid => {
                let negative = self.emit_compare_with_zero(Lt, remainder);
                let size = self.emit_map(Elementwise::Unary(UnaryOp::Abs), &[divisor]);
                let raised = self.emit_binary(BinaryOp::Add, remainder, size);
                self.emit_map(Elementwise::Select, &[negative, raised, remainder])
            }
            Division::DivCeil => {
                let (both_positive, both_negative) = (signs_are(self, Gt, Gt), signs_are(self, Lt, Lt));
                let step = self.emit_binary(BinaryOp::Or, both_positive, both_negative);
                self.emit_binary(BinaryOp::Add, quotient, step)
            }
            Division::DivFloor => {
                let (negative_remainder, negative_divisor) =
                    (signs_are(self, Lt, Gt), signs_are(self, Gt, Lt));
                let step = self.emit_binary(BinaryOp::Or, negative_remainder, negative_divisor);
                self.emit_binary(BinaryOp::Sub, quotient, step)
            }
            Division::ModFloor => {
                let floor = self.emit_division(Division::DivFloor, dividend, divisor);
                let multiple = self.emit_binary(BinaryOp::Mul, floor, divisor);
                self.emit_binary(BinaryOp::Sub, dividend, multiple)
            }
        }
    }
}
