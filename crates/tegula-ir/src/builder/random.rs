//! Counter-based random numbers, as elementwise operations: Philox4x32-10, of Salmon, Moraes, Dror and Shaw.

use super::elementwise::Domain;
use super::{Builder, Checked};
use crate::{BinaryOp, DType, Scalar, Value};

const ROUNDS: usize = 10;
const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

impl Builder {
    /// Word 0 of the generator, as `u32`. The key is `seed` and the counter is `index`, each as 64 bits.
    pub fn random(&mut self, seed: Value, index: Value) -> Value {
        self.attempt_tile(|builder| builder.philox("random", seed, index))
    }

    /// The top 23 bits of [`random`](Self::random), as the middle of one of as many equal parts of 0 to 1.
    pub fn uniform(&mut self, seed: Value, index: Value) -> Value {
        self.attempt_tile(|builder| {
            let bits = builder.philox("uniform", seed, index)?;
            let part = builder.with_constant(BinaryOp::Shr, bits, 9_u32);
            // Processors convert signed integers faster.
            let part = builder.emit_cast(part, DType::I32);
            let part = builder.emit_cast(part, DType::F32);
            let middle = builder.with_constant(BinaryOp::Add, part, 0.5_f32);
            Ok(builder.with_constant(BinaryOp::Mul, middle, f32::EPSILON))
        })
    }

    pub(super) fn with_constant(&mut self, op: BinaryOp, value: Value, constant: impl Into<Scalar>) -> Value {
        let constant = self.emit_constant(constant);
        self.emit_binary(op, value, constant)
    }

    fn philox(&mut self, name: &str, seed: Value, index: Value) -> Checked<Value> {
        for operand in [seed, index] {
            self.check_domain(name, Domain::Integer, self.check_value(operand)?)?;
        }
        let (mut key, [low, high], zero) = (self.halves(seed), self.halves(index), self.emit_constant(0_u32));
        let mut words = [low, high, zero, zero];
        for _ in 0..ROUNDS {
            let [[first_low, first_high], [second_low, second_high]] = [0, 1].map(|pair| {
                let wide = self.emit_cast(words[2 * pair], DType::U64);
                let product = self.with_constant(BinaryOp::Mul, wide, MULTIPLIERS[pair]);
                self.halves(product)
            });
            let mut mix = |high, word, key| {
                let keyed = self.emit_binary(BinaryOp::Xor, word, key);
                self.emit_binary(BinaryOp::Xor, high, keyed)
            };
            words = [
                mix(second_high, words[1], key[0]),
                second_low,
                mix(first_high, words[3], key[1]),
                first_low,
            ];
            key = [0, 1].map(|half| self.with_constant(BinaryOp::Add, key[half], KEY_STEPS[half]));
        }
        Ok(words[0])
    }

    /// The low and the high 32 bits of an integer.
    fn halves(&mut self, value: Value) -> [Value; 2] {
        let wide = self.emit_cast(value, DType::U64);
        let high = self.with_constant(BinaryOp::Shr, wide, 32_u64);
        [wide, high].map(|half| self.emit_cast(half, DType::U32))
    }
}
