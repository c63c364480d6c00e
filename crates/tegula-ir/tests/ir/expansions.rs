//! What code generators rely on when they expand casts and maths functions.

use tegula_ir::scalar::{Arithmetic, evaluate, expand_cast, expand_math};
use tegula_ir::{DType, Elementwise, MathFn, Scalar};

/// Evaluates as a processor would: it has only the primitive operations, and counts them.
#[derive(Default)]
struct Processor {
    scales: bool,
    operations: usize,
}

impl Arithmetic for Processor {
    type Value = Scalar;

    fn constant(&mut self, value: Scalar) -> Scalar {
        value
    }

    fn dtype(&self, value: Scalar) -> DType {
        value.dtype()
    }

    fn apply(&mut self, op: Elementwise, operands: &[Scalar]) -> Scalar {
        let from = operands[operands.len() - 1].dtype();
        let is_primitive = match op {
            Elementwise::Math(_) | Elementwise::SaturatingCast(_) => false,
            Elementwise::Cast(to) if from.is_narrow_float() || to.is_narrow_float() => {
                matches!((from, to), (DType::F16, DType::F32) | (DType::F32, DType::F16))
            }
            Elementwise::Bitcast(to) => to.bits() == from.bits(),
            Elementwise::Select => operands[0].dtype() == DType::Bool && operands[1].dtype() == from,
            _ => operands.iter().all(|operand| operand.dtype() == from) && !from.is_narrow_float(),
        };
        assert!(is_primitive, "{op:?} on {operands:?}");
        self.operations += usize::from(!matches!(op, Elementwise::Bitcast(_)));
        evaluate(op, operands)
    }

    fn scale_by_power_of_two(&mut self, x: Scalar, exponent: Scalar) -> Option<Scalar> {
        self.operations += usize::from(self.scales);
        let (value, exponent) = (as_f64(x), as_f64(exponent));
        let scaled = if exponent.is_nan() { f64::NAN } else { libm::scalbn(value, exponent as i32) };
        self.scales.then(|| cast(scaled.into(), x.dtype()))
    }
}

fn cast(x: Scalar, to: DType) -> Scalar {
    evaluate(Elementwise::Cast(to), &[x])
}

fn as_f64(x: Scalar) -> f64 {
    f64::from_bits(cast(x, DType::F64).bits())
}

fn same(left: Scalar, right: Scalar) -> bool {
    left == right || (left.dtype() == right.dtype() && as_f64(left).is_nan() && as_f64(right).is_nan())
}

fn check_casts(x: Scalar, targets: &[DType]) {
    for op in targets
        .iter()
        .filter(|to| to.is_writable())
        .flat_map(|&to| [Elementwise::Cast(to), Elementwise::SaturatingCast(to)])
    {
        let (expanded, defined) = (expand_cast(&mut Processor::default(), op, x), evaluate(op, &[x]));
        assert!(same(expanded, defined), "{op:?} of {x:x?} gave {expanded:x?}, not {defined:x?}");
    }
}

#[test]
fn expanded_casts_agree_on_every_narrow_value() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.bits() <= 16) {
        (0..1 << dtype.bits()).for_each(|bits| check_casts(Scalar::from_bits(dtype, bits), DType::ALL));
    }
}

#[test]
fn expanded_casts_agree_on_wide_values() {
    let mut random = fastrand::Rng::with_seed(1);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.bits() > 16) {
        for _ in 0..20_000 {
            // Runs of zeros or ones at either end reach the limits and the special values.
            let bits = (random.u64(..) >> random.u32(..64)) << random.u32(..64);
            check_casts(Scalar::from_bits(dtype, if random.bool() { bits } else { !bits }), DType::ALL);
        }
    }
}

#[test]
fn casts_round_once_around_every_narrow_midpoint() {
    for (narrow, infinity) in
        [(DType::F16, 0x7c00), (DType::BF16, 0x7f80), (DType::F8E4M3, 0x7f), (DType::F8E5M2, 0x7c)]
    {
        let sign = 1 << (narrow.bits() - 1);
        let value = |bits| as_f64(Scalar::from_bits(narrow, bits));
        for below in (0..infinity).flat_map(|bits| [bits, bits | sign]) {
            let neighbour = if value(below + 1).is_finite() { below + 1 } else { below - 1 };
            let midpoint = value(below) + (value(neighbour) - value(below)).copysign(value(below)) / 2.0;
            for wide in [DType::F32, DType::F64, DType::I32, DType::U32, DType::I64, DType::U64] {
                let exact = cast(midpoint.into(), wide);
                if as_f64(exact) != midpoint {
                    continue;
                }
                let outward: i64 = if wide.is_integer() && midpoint < 0.0 { -1 } else { 1 };
                for (step, nearest) in [(-outward, below), (0, below + below % 2), (outward, below + 1)] {
                    let x = Scalar::from_bits(wide, exact.bits().wrapping_add_signed(step));
                    assert_eq!(cast(x, narrow).bits(), nearest, "{x:x?} to {narrow}");
                    check_casts(x, &[narrow]);
                }
            }
        }
    }
}

#[test]
fn an_instruction_that_scales_changes_no_bit() {
    let mut random = fastrand::Rng::with_seed(2);
    let special = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for (dtype, reach) in [(DType::F32, 300.0), (DType::F64, 2200.0)] {
        let mut draw = || match random.u8(..8) {
            0 => cast(special[random.usize(..special.len())].into(), dtype),
            1 | 2 => Scalar::from_bits(dtype, random.u64(..)),
            3 => cast((random.f64() * 3.0).into(), dtype),
            _ => cast(((random.f64() * 2.0 - 1.0) * reach).into(), dtype),
        };
        for function in [MathFn::Exp, MathFn::Exp2, MathFn::Exp2Approx, MathFn::Erf, MathFn::Pow, MathFn::Rem]
        {
            for _ in 0..20_000 {
                let operands = &[draw(), draw()][..Elementwise::Math(function).arity()];
                let scaled = expand_math(&mut Processor { scales: true, operations: 0 }, function, operands);
                let plain = evaluate(Elementwise::Math(function), operands);
                assert!(same(scaled, plain), "{function:?} of {operands:x?}: {scaled:x?} and {plain:x?}");
            }
        }
    }
}

#[test]
fn hot_functions_take_the_operations_that_they_state() {
    let count = |function, scales| {
        let mut processor = Processor { scales, operations: 0 };
        expand_math(&mut processor, function, &[1.0_f32.into()]);
        processor.operations
    };
    assert_eq!(count(MathFn::Exp, true), 13);
    assert_eq!(count(MathFn::Exp, false), 18);
    assert_eq!(count(MathFn::Exp2Approx, false), 12);
    assert_eq!(count(MathFn::Sigmoid, false), 15);
    assert_eq!(count(MathFn::Tanh, false), 19);
    assert_eq!(count(MathFn::TanhApprox, false), 11);
    assert_eq!(count(MathFn::Erf, false), 16);
}

/// A rational function wobbles by its rounding errors, so every input near its limit is tried.
#[test]
fn rational_functions_reach_one_and_never_pass_it() {
    for (function, start, end) in [(MathFn::Erf, 3.5_f32, 4.0_f32), (MathFn::TanhApprox, 6.5, 7.1)] {
        let at = |bits: u32| as_f64(evaluate(Elementwise::Math(function), &[f32::from_bits(bits).into()]));
        assert!((start.to_bits()..end.to_bits()).all(|bits| at(bits) <= 1.0), "{function:?}");
        assert_eq!(at(end.to_bits()), 1.0, "{function:?}");
    }
}
