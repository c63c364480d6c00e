//! `ex2.approx`, as the interpreter computes it, for a warp at a time.

use std::array::from_fn;

use tegula_ir::scalar::{Arithmetic, evaluate, expand_math};
use tegula_ir::{BinaryOp, DType, Elementwise, MathFn, Scalar};

use super::{Action, compute};
use crate::machine::vectorised;
use crate::ptx::{Decoded, Decoder, Type};

/// Carries out the steps of an expansion on 32 values of at most 32 bits.
struct Lanewise;

impl Arithmetic for Lanewise {
    type Value = (DType, [u32; 32]);

    fn constant(&mut self, value: Scalar) -> Self::Value {
        (value.dtype(), [value.bits() as u32; 32])
    }

    fn dtype(&self, (dtype, _): Self::Value) -> DType {
        dtype
    }

    fn apply(&mut self, op: Elementwise, operands: &[Self::Value]) -> Self::Value {
        let [x, y, z] = from_fn(|place| &operands[place.min(operands.len() - 1)]);
        let bits = match (op, x.0) {
            (Elementwise::MulAdd, DType::F32) => on_singles([&x.1, &y.1, &z.1], f32::mul_add),
            (Elementwise::Binary(BinaryOp::Add), DType::F32) => {
                on_singles([&x.1, &y.1, &z.1], |x, y, _| x + y)
            }
            (Elementwise::Binary(BinaryOp::Sub), DType::F32) => {
                on_singles([&x.1, &y.1, &z.1], |x, y, _| x - y)
            }
            (Elementwise::Binary(BinaryOp::Mul), DType::F32) => {
                on_singles([&x.1, &y.1, &z.1], |x, y, _| x * y)
            }
            (Elementwise::Bitcast(_), _) => x.1,
            _ => from_fn(|lane| {
                let scalars = [x, y, z].map(|(dtype, bits)| Scalar::from_bits(*dtype, bits[lane].into()));
                evaluate(op, &scalars[..operands.len()]).bits() as u32
            }),
        };
        (op.result_dtype(z.0), bits)
    }
}

fn on_singles([x, y, z]: [&[u32; 32]; 3], function: impl Fn(f32, f32, f32) -> f32) -> [u32; 32] {
    let mut results = [0; 32];
    vectorised(
        #[inline(always)]
        || {
            for (lane, result) in results.iter_mut().enumerate() {
                *result = function(f32::from_bits(x[lane]), f32::from_bits(y[lane]), f32::from_bits(z[lane]))
                    .to_bits();
            }
        },
    );
    results
}

pub(super) fn exp2(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.require(&["approx", "ftz", "f32"])?;
    let (destination, [source]) = decoder.signature(Type::F32, [Type::F32])?;
    Ok(compute(move |registers, lanes| {
        let (_, powers) =
            expand_math(&mut Lanewise, MathFn::Exp2Approx, &[(DType::F32, *registers.low(source))]);
        registers.write(destination, lanes, powers.map(|bits| super::float::canonical(f32::from_bits(bits))));
    }))
}
