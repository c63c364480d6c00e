//! Compiles steps that have no effect.
//!
//! The function reads the arguments as words: a scalar's bits, or a tensor's address, lengths and strides. It writes
//! whether they meet every need, and then the chosen values.

use tegula_bundle::{Signature, Step, Value};
use tegula_ir::{DType, Elementwise, Scalar};

use crate::machine::{Builder, Place, Processor, Program, Reg, Type};

/// How many words the arguments before `parameter` take.
pub(super) fn first_word(signature: &Signature, parameter: usize) -> usize {
    signature.parameters[..parameter].iter().map(|earlier| 1 + 2 * earlier.shape.len()).sum()
}

/// The parameter and dimension that bind an extent.
pub(super) fn binder(signature: &Signature, extent: usize) -> (usize, usize) {
    let is_extent = |&length: &Value| signature.values[length] == Step::Extent(extent);
    let mut parameters = signature.parameters.iter().enumerate();
    let found =
        parameters.find_map(|(place, parameter)| Some((place, parameter.shape.iter().position(is_extent)?)));
    found.unwrap_or_default()
}

pub(super) fn lower(signature: &Signature, steps: &[Step], results: &[Value]) -> Program {
    let (mut code, params) = Builder::new(
        Processor::Cpu { scales_by_power_of_two: false, underflows_slowly: false },
        &[Type::Pointer; 2],
    );
    let (input, output) = (params[0], params[1]);
    let read = |code: &mut Builder, parameter: usize, word: usize, dtype: DType| {
        let place = word_at(code, input, first_word(signature, parameter) + word);
        let stored = code.load(Type::scalar(if dtype == DType::Bool { DType::U8 } else { dtype }), place, 0);
        code.cast(stored, dtype)
    };

    let (mut stack, mut is_admitted) = (Vec::<Reg>::new(), code.literal(true));
    for step in steps {
        stack.push(match *step {
            Step::Constant(dtype, bits) => code.literal(Scalar::from_bits(dtype.0, bits)),
            Step::Extent(extent) => {
                let (parameter, dimension) = binder(signature, extent);
                read(&mut code, parameter, 1 + dimension, DType::I64)
            }
            Step::Scalar(parameter) => read(&mut code, parameter, 0, signature.parameters[parameter].dtype.0),
            Step::Address(parameter) => read(&mut code, parameter, 0, DType::I64),
            Step::Length(parameter, dimension) => read(&mut code, parameter, 1 + dimension, DType::I64),
            Step::Stride(parameter, dimension) => read(
                &mut code,
                parameter,
                1 + signature.parameters[parameter].shape.len() + dimension,
                DType::I64,
            ),
            Step::Apply(op, ref operands) => {
                code.map(op.0, &Vec::from_iter(operands.iter().map(|&operand| stack[operand])))
            }
            Step::Need(condition) => {
                is_admitted = code.and(is_admitted, stack[condition]);
                continue;
            }
            Step::Workspace { .. } | Step::Repeat { .. } | Step::If { .. } | Step::Grid(_) => {
                unreachable!("only a GPU's action has effects")
            }
        });
    }
    for (number, value) in
        [is_admitted].into_iter().chain(results.iter().map(|&value| stack[value])).enumerate()
    {
        let bits = match code.type_of(value).dtype() {
            DType::Bool => value,
            dtype => code.map(Elementwise::Bitcast(dtype.as_unsigned()), &[value]),
        };
        let (word, place) = (code.cast(bits, DType::U64), word_at(&mut code, output, number));
        code.store(place, word);
    }
    code.finish()
}

fn word_at(code: &mut Builder, words: Reg, number: usize) -> Place {
    let offset = code.int(8 * number as i64);
    Place::at(code.offset(words, offset))
}
