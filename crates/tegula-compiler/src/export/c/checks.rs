//! A signature's checks of shapes and requirements, as steps that give the number of the first to fail.
//!
//! As in any launch, arithmetic on `i64` that overflows has no value, and a check that needs one fails.

use tegula_bundle::{Signature, Step, Value};
use tegula_ir::CompareOp::{Eq, Ge, Le, Ne};
use tegula_ir::binding::dimension_names;
use tegula_ir::index::MAX_SIZE;
use tegula_ir::scalar::Arithmetic;
use tegula_ir::{BinaryOp, DType, Elementwise, Param, Scalar, UnaryOp};

use crate::export::Script;

pub(super) struct Checks {
    pub(super) steps: Vec<Step>,
    /// 0 if all is well, and otherwise one more than the number of a message.
    pub(super) failure: Value,
    pub(super) messages: Vec<String>,
}

/// A value, and whether it is free of overflow.
#[derive(Clone, Copy)]
struct Checked {
    value: Value,
    is_known: Value,
}

impl Checks {
    pub(super) fn of(signature: &Signature) -> Self {
        let (mut script, kernel) = (Script::default(), signature.to_kernel());
        let values = checked_values(&mut script, signature);
        let (mut repeated, mut derived) = (Vec::new(), Vec::new());
        for (place, (parameter, &param)) in signature.parameters.iter().zip(&kernel.params).enumerate() {
            let Param::Tensor(tensor) = param else { continue };
            for (dimension, name) in dimension_names(&kernel, tensor).into_iter().enumerate() {
                let (expected, given) = (parameter.shape[dimension], Step::Length(place, dimension));
                let given = script.give(given, DType::I64);
                let value = script.compare(Eq, given, values[expected].value);
                let message = format!("dimension {dimension} of `{}` must be `{name}`", parameter.name);
                let list = if matches!(signature.values[expected], Step::Extent(_)) {
                    &mut repeated
                } else {
                    &mut derived
                };
                list.push((Checked { value, ..values[expected] }, message));
            }
        }
        // The order is that of any launch: an unmet requirement explains a wrong extent best.
        let mut checks = repeated;
        checks.extend(signature.requirements.iter().map(|needed| {
            (values[needed.condition], format!("a requirement is not met: {}", needed.message))
        }));
        checks.extend(derived);
        for &length in &signature.lengths {
            let bounds = [(Ge, 0), (Le, MAX_SIZE)]
                .map(|(op, bound)| script.compare_int(op, values[length].value, bound));
            let value = script.binary(BinaryOp::And, bounds[0], bounds[1]);
            checks.push((
                Checked { value, ..values[length] },
                "a computed extent is negative or too large".to_owned(),
            ));
        }

        let mut failure = script.int(0);
        for (number, (check, _)) in checks.iter().enumerate().rev() {
            let (passes, own) =
                (script.binary(BinaryOp::And, check.value, check.is_known), script.int(number as i64 + 1));
            failure = script.select(passes, failure, own);
        }
        Self {
            steps: script.take_steps(),
            failure,
            messages: checks.into_iter().map(|(_, text)| text).collect(),
        }
    }
}

fn checked_values(script: &mut Script, signature: &Signature) -> Vec<Checked> {
    let (mut values, is_known) = (Vec::<Checked>::new(), script.constant(true.into()));
    for step in &signature.values {
        let value = match *step {
            Step::Apply(op, ref operands) => {
                values.push(apply(
                    script,
                    op.0,
                    &Vec::from_iter(operands.iter().map(|&operand| values[operand])),
                ));
                continue;
            }
            Step::Constant(dtype, bits) => script.constant(Scalar::from_bits(dtype.0, bits)),
            Step::Scalar(place) => script.give(step.clone(), signature.parameters[place].dtype.0),
            _ => script.give(step.clone(), DType::I64),
        };
        values.push(Checked { value, is_known });
    }
    values
}

fn apply(script: &mut Script, op: Elementwise, operands: &[Checked]) -> Checked {
    let plain = Vec::from_iter(operands.iter().map(|operand| operand.value));
    let (value, dtype) = (script.apply(op, &plain), script.dtype(plain[0]));
    let mut is_known = all(script, operands.iter().map(|operand| operand.is_known));
    // Where the known operands decide the result, the others do not matter.
    match op {
        Elementwise::Select => {
            let is_arm_known = script.select(plain[0], operands[1].is_known, operands[2].is_known);
            is_known = all(script, [operands[0].is_known, is_arm_known]);
        }
        Elementwise::Binary(logic @ (BinaryOp::And | BinaryOp::Or)) if dtype == DType::Bool => {
            for operand in operands {
                let is_decisive =
                    if logic == BinaryOp::Or { operand.value } else { script.not(operand.value) };
                let decides = all(script, [operand.is_known, is_decisive]);
                is_known = script.binary(BinaryOp::Or, is_known, decides);
            }
        }
        _ if dtype == DType::I64 => {
            let is_exact = is_exact(script, op, &plain, value);
            is_known = all(script, [is_known, is_exact]);
        }
        _ => {}
    }
    Checked { value, is_known }
}

/// Whether an operation on `i64` did not wrap.
fn is_exact(script: &mut Script, op: Elementwise, operands: &[Value], result: Value) -> Value {
    let divides_exactly = |script: &mut Script, dividend, divisor| {
        let reasons =
            [(dividend, i64::MIN), (divisor, -1)].map(|(value, bad)| script.compare_int(Ne, value, bad));
        script.binary(BinaryOp::Or, reasons[0], reasons[1])
    };
    // A sum wraps if its sign differs from those of both terms.
    let adds_exactly = |script: &mut Script, terms: [Value; 2], sum| {
        let changes = terms.map(|term| script.binary(BinaryOp::Xor, term, sum));
        let both = script.binary(BinaryOp::And, changes[0], changes[1]);
        script.compare_int(Ge, both, 0)
    };
    match (op, operands) {
        (Elementwise::Unary(UnaryOp::Neg | UnaryOp::Abs), &[x]) => script.compare_int(Ne, x, i64::MIN),
        (Elementwise::Binary(BinaryOp::Add), &[x, y]) => adds_exactly(script, [x, y], result),
        (Elementwise::Binary(BinaryOp::Sub), &[x, y]) => adds_exactly(script, [result, y], x),
        (Elementwise::Binary(BinaryOp::Div), &[x, y]) => divides_exactly(script, x, y),
        (Elementwise::Binary(BinaryOp::Mul), &[x, y]) => {
            let back = script.binary(BinaryOp::Div, result, x);
            let returns = [script.compare(Eq, back, y), divides_exactly(script, result, x)];
            let (returns, is_zero) = (all(script, returns), script.compare_int(Eq, x, 0));
            script.binary(BinaryOp::Or, returns, is_zero)
        }
        (Elementwise::Binary(BinaryOp::Shl), &[x, count]) => {
            let back = script.binary(BinaryOp::Shr, result, count);
            let tests = [
                script.compare_int(Ge, count, 0),
                script.compare_int(Le, count, 63),
                script.compare(Eq, back, x),
            ];
            all(script, tests)
        }
        (Elementwise::MulAdd, &[x, y, addend]) => {
            let product = script.binary(BinaryOp::Mul, x, y);
            let multiplies = is_exact(script, Elementwise::Binary(BinaryOp::Mul), &[x, y], product);
            let adds = adds_exactly(script, [product, addend], result);
            all(script, [multiplies, adds])
        }
        _ => script.constant(true.into()),
    }
}

fn all(script: &mut Script, conditions: impl IntoIterator<Item = Value>) -> Value {
    let truth = script.constant(true.into());
    conditions.into_iter().fold(truth, |all, next| script.binary(BinaryOp::And, all, next))
}
