//! The builder's operations for narrow elements that share a GPU's register.

use tegula_ir::scalar::{Arithmetic, evaluate};
use tegula_ir::{BinaryOp, DType, Elementwise, Scalar};

use super::gpu::Intrinsic;
use super::{Builder, Expr, Processor, Reg};

/// How many operations back a pair is worked out as a pair.
const REACH: u32 = 4;

impl Builder {
    /// Narrow elements as whole words.
    pub(crate) fn pack(&mut self, elements: &[Reg]) -> Vec<Reg> {
        let per_word = 4 / self.dtype(elements[0]).bytes();
        elements.chunks(per_word).map(|parts| self.pack_word(parts, REACH)).collect()
    }

    fn pack_word(&mut self, parts: &[Reg], reach: u32) -> Reg {
        let dtype = self.dtype(parts[0]);
        let source_word = |(place, &part): (u32, &Reg)| match self.expr(part) {
            Some(Expr::Intrinsic(op, word)) if *op == Intrinsic::Part(place) => Some(word[0]),
            _ => None,
        };
        let words: Option<Vec<Reg>> = (0..).zip(parts).map(source_word).collect();
        if let Some(words) = words.filter(|words| words.iter().all(|&word| word == words[0])) {
            return words[0];
        }
        match parts.iter().map(|&part| self.before_rounding(part)).collect::<Option<Vec<Reg>>>() {
            Some(wide) if let Some(word) = self.compute_in_pairs(&wide, dtype, reach) => word,
            Some(wide) => self.intrinsic(Intrinsic::RoundPair(dtype), &wide, DType::U32),
            None => self.intrinsic(Intrinsic::Pack, parts, DType::U32),
        }
    }

    /// The two `f32`s rounded to `dtype`, if each is the sum, difference or product of two such elements. An `f32` has
    /// over twice their bits, so rounding to it first makes no difference.
    fn compute_in_pairs(&mut self, wide: &[Reg], dtype: DType, reach: u32) -> Option<Reg> {
        use BinaryOp::{Add, Mul, Sub};
        let parts = |reg: Reg| match self.expr(reg)? {
            Expr::Map(Elementwise::Binary(op @ (Add | Sub | Mul)), operands) => {
                Some((*op, [operands[0], operands[1]]))
            }
            _ => None,
        };
        let ((op, low), (other_op, high)) = (parts(wide[0])?, parts(wide[1])?);
        (op == other_op && reach > 0 && self.processor != Processor::PORTABLE).then_some(())?;
        let [left, right] =
            [0, 1].map(|side| Some([self.as_narrow(low[side], dtype)?, self.as_narrow(high[side], dtype)?]));
        let [left, right] = [left?, right?].map(|pair| self.pack_word(&pair, reach - 1));
        let mut twice = |value: f32| {
            let bits = evaluate(Elementwise::Cast(dtype), &[value.into()]).bits() as u32;
            self.literal(bits << 16 | bits)
        };
        let operands = match op {
            Add => [left, twice(1.0), right],
            Sub => [right, twice(-1.0), left],
            _ => [left, right, twice(-0.0)],
        };
        Some(self.intrinsic(Intrinsic::MulAddPair(dtype), &operands, DType::U32))
    }

    /// An element of `dtype` that is known to equal this `f32`.
    fn as_narrow(&mut self, wide: Reg, dtype: DType) -> Option<Reg> {
        if let Some(constant) = self.as_constant(wide) {
            let narrow = evaluate(Elementwise::Cast(dtype), &[constant]);
            return (evaluate(Elementwise::Cast(DType::F32), &[narrow]) == constant)
                .then(|| self.literal(narrow));
        }
        self.narrow_forms
            .get(&wide)
            .copied()
            .filter(|&narrow| self.is_in_scope(narrow) && self.dtype(narrow) == dtype)
    }

    pub(crate) fn unpack(&mut self, words: &[Reg], dtype: DType) -> Vec<Reg> {
        let places = words.iter().flat_map(|&word| (0..32 / dtype.bits()).map(move |place| (word, place)));
        let part = |(word, place): (Reg, u32)| match self.as_constant(word) {
            Some(word) if word.bits() == 0 => self.literal(Scalar::zero(dtype)),
            _ => self.intrinsic(Intrinsic::Part(place), &[word], dtype),
        };
        places.map(part).collect()
    }
}
