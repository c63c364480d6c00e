//! WGSL for literals, and for turning one type into another.

use tegula_ir::{DType, Scalar};

use super::{Emitter, Kind, Obstacle};
use crate::facts::Facts;
use crate::machine::Reg;
use crate::machine::gpu::Intrinsic;

/// Restores the upper bits of a word that holds a narrower type.
pub(super) fn extended(word: String, dtype: DType) -> String {
    match dtype.bits() {
        bits @ ..32 if dtype.is_signed_integer() => format!("sign_extended({word}, {}u)", 32 - bits),
        bits @ ..32 if dtype != DType::Bool => format!("(({word}) & {:#x}u)", (1 << bits) - 1),
        _ => word,
    }
}

/// The value whose bits are in the first word, or in the first two.
pub(super) fn from_words(words: &[String], dtype: DType) -> String {
    match Kind::of(dtype) {
        Kind::Bool => format!("{} != 0u", words[0]),
        Kind::Word => extended(words[0].clone(), dtype),
        Kind::Float => format!("bitcast<f32>({})", words[0]),
        Kind::Wide => format!("wide({}, {})", words[0], words[1]),
        Kind::Double => format!("bitcast<f64>(wide({}, {}))", words[0], words[1]),
    }
}

impl Emitter<'_> {
    /// The bits of a value. Above those of a narrow one, anything may follow.
    pub(super) fn words(&mut self, reg: Reg) -> Vec<String> {
        let halves = |wide: String| vec![format!("low({wide})"), format!("high({wide})")];
        let x = self.value(reg);
        match Kind::of(self.dtype(reg)) {
            Kind::Bool => vec![format!("u32({x})")],
            Kind::Word => vec![x],
            Kind::Float => vec![format!("bitcast<u32>({x})")],
            Kind::Wide => halves(x),
            Kind::Double => halves(format!("bitcast<u64>({x})")),
        }
    }

    /// WGSL has no literal for an infinity or NaN, and may drop a subnormal one or the sign of a zero. A driver
    /// that sees a zero takes `x * 0` for zero, and `-0 + 0` for −0.
    pub(super) fn literal(&self, value: Scalar) -> String {
        let bits = value.bits();
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        match Kind::of(value.dtype()) {
            Kind::Bool => (bits != 0).to_string(),
            Kind::Word => format!("{}u", value.as_integer().map_or(bits as u32, |integer| integer as u32)),
            Kind::Wide if self.features.u64 => format!("{bits}lu"),
            Kind::Wide => format!("Wide({}u, {}u)", bits as u32, bits >> 32),
            Kind::Float if single.is_normal() => format!("({single:e}f)"),
            Kind::Float => format!("bitcast<f32>(opaque({bits:#x}u))"),
            Kind::Double if double.is_normal() => format!("f64({double:e}lf)"),
            Kind::Double => format!("bitcast<f64>(wide({:#x}u, opaque({:#x}u)))", bits as u32, bits >> 32),
        }
    }

    pub(super) fn bitcast(&mut self, operand: Reg, to: DType) -> String {
        match (Kind::of(self.dtype(operand)), Kind::of(to)) {
            (Kind::Wide, Kind::Wide) => self.value(operand),
            (Kind::Double, Kind::Wide) => format!("bitcast<u64>({})", self.value(operand)),
            _ => from_words(&self.words(operand), to),
        }
    }

    pub(super) fn cast(&mut self, operand: Reg, to: DType) -> String {
        let (from, converted) = (self.dtype(operand), self.convert(operand, to));
        // A driver would join a conversion that rounds with the next one, even across a loop, and so round once or never.
        match to {
            DType::F32 if from.bits() >= 32 => format!("rounded({converted})"),
            DType::F64 if from.bits() == 64 => format!("rounded_double({converted})"),
            _ => converted,
        }
    }

    fn convert(&mut self, operand: Reg, to: DType) -> String {
        let (x, from) = (self.value(operand), self.dtype(operand));
        let (signed, name) = (from.is_signed_integer(), Kind::of(to).name());
        match (Kind::of(from), Kind::of(to)) {
            (Kind::Word, Kind::Float) if from == DType::F16 => format!("from_f16({x})"),
            (Kind::Float, Kind::Word) if to.is_half_float() => format!("to_{}({x})", to.name()),
            _ if from.is_narrow_float() || to.is_narrow_float() => self.refuse(Obstacle::Unexpected),
            (Kind::Word, Kind::Bool) => format!("{x} != 0u"),
            (Kind::Wide, Kind::Bool) => format!("(low({x}) | high({x})) != 0u"),
            (Kind::Float, Kind::Bool) => format!("(bitcast<u32>({x}) << 1u) != 0u"),
            (Kind::Double, Kind::Bool) => format!("(bitcast<u64>({x}) << 1u) != 0lu"),
            (Kind::Bool, Kind::Wide) => format!("wide(u32({x}), 0u)"),
            (Kind::Bool, _) => format!("{name}(u32({x}))"),
            (Kind::Word, Kind::Word) => extended(x, to),
            (Kind::Word, Kind::Wide) if signed => format!("wide_of_signed({x})"),
            (Kind::Word, Kind::Wide) => format!("wide({x}, 0u)"),
            (Kind::Word, _) if signed => format!("{name}(bitcast<i32>({x}))"),
            (Kind::Wide, Kind::Word) => extended(format!("low({x})"), to),
            (Kind::Wide, Kind::Wide) => x,
            (Kind::Wide, Kind::Float) if signed => format!("float_of_signed_wide({x})"),
            (Kind::Wide, Kind::Float) => format!("float_of_wide({x})"),
            (Kind::Wide, Kind::Double) if signed => format!("f64(bitcast<i64>({x}))"),
            (Kind::Float | Kind::Double, Kind::Word | Kind::Wide) => self.truncate(operand, to),
            (Kind::Float, Kind::Double) => format!("to_double({x})"),
            (Kind::Double, Kind::Float) => format!("from_double({x})"),
            _ => format!("{name}({x})"),
        }
    }

    /// WGSL's own conversion stops at the last integer that the float holds, and leaves NaN open.
    fn truncate(&mut self, operand: Reg, to: DType) -> String {
        let (x, from, range) = (self.value(operand), self.dtype(operand), Facts::of_type(to));
        let float = |bound: i128| match from {
            DType::F32 => Scalar::from(bound as f32),
            _ => Scalar::from(bound as f64),
        };
        let raised = format!("max({x}, {})", self.literal(float(range.low)));
        let within = match (Kind::of(to), to.is_signed_integer()) {
            (Kind::Word, true) => format!("bitcast<u32>(i32({raised}))"),
            (Kind::Word, false) => format!("u32({raised})"),
            (_, true) if self.features.u64 => format!("bitcast<u64>(i64({raised}))"),
            (_, false) if self.features.u64 => format!("u64({raised})"),
            _ => format!("wide_of_float({raised})"),
        };
        let [zero, greatest] = [0, range.high as u64].map(|bits| self.literal(Scalar::from_bits(to, bits)));
        let (limit, kind) = (self.literal(float(range.high + 1)), Kind::of(from).name());
        format!("select(select({within}, {greatest}, {x} >= {limit}), {zero}, is_nan_{kind}({x}))")
    }

    pub(super) fn intrinsic(&mut self, op: Intrinsic, operands: &[Reg], dtype: DType) -> String {
        let parts: Vec<String> = operands.iter().map(|&operand| self.value(operand)).collect();
        match op {
            Intrinsic::Exp2 => format!("exp2({})", parts[0]),
            Intrinsic::Reciprocal => format!("1f / {}", parts[0]),
            Intrinsic::RoundPair(narrow) => format!("to_{}_pair({}, {})", narrow.name(), parts[0], parts[1]),
            Intrinsic::MulAddPair(_) => self.refuse(Obstacle::Unexpected),
            Intrinsic::Pack => self.packed(operands),
            Intrinsic::Part(place) => extended(format!("{} >> {}u", parts[0], place * dtype.bits()), dtype),
        }
    }

    /// Narrow elements in one word, the first lowest, with zeros above them.
    pub(super) fn packed(&mut self, elements: &[Reg]) -> String {
        let dtype = self.dtype(elements[0]);
        let part = |(place, &element): (u32, &Reg)| {
            format!("({} << {}u)", extended(self.value(element), dtype.as_unsigned()), place * dtype.bits())
        };
        (0..).zip(elements).map(part).collect::<Vec<_>>().join(" | ")
    }
}
