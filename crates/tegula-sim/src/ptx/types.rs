//! PTX's fundamental types.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Pred,
    Bits(u32),
    Unsigned(u32),
    Signed(u32),
    F16,
    Bf16,
    F16x2,
    Bf16x2,
    F32,
    F64,
}

impl Type {
    pub(crate) const B32: Self = Self::Bits(32);
    pub(crate) const B64: Self = Self::Bits(64);

    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match (name, name.split_at_checked(1)?) {
            ("pred", _) => Self::Pred,
            ("f16", _) => Self::F16,
            ("bf16", _) => Self::Bf16,
            ("f16x2", _) => Self::F16x2,
            ("bf16x2", _) => Self::Bf16x2,
            ("f32", _) => Self::F32,
            ("f64", _) => Self::F64,
            (_, ("b", bits @ ("8" | "16" | "32" | "64"))) => Self::Bits(bits.parse().ok()?),
            (_, ("u", bits @ ("8" | "16" | "32" | "64"))) => Self::Unsigned(bits.parse().ok()?),
            (_, ("s", bits @ ("8" | "16" | "32" | "64"))) => Self::Signed(bits.parse().ok()?),
            _ => return None,
        })
    }

    pub(crate) fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::Bits(bits) | Self::Unsigned(bits) | Self::Signed(bits) => bits,
            Self::F16 | Self::Bf16 => 16,
            Self::F16x2 | Self::Bf16x2 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    pub(crate) fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    pub(crate) fn is_float(self) -> bool {
        !matches!(self, Self::Pred | Self::Bits(_) | Self::Unsigned(_) | Self::Signed(_))
    }

    /// The type of one half of a packed pair, or else the type itself.
    pub(crate) fn element(self) -> Self {
        match self {
            Self::F16x2 => Self::F16,
            Self::Bf16x2 => Self::Bf16,
            other => other,
        }
    }

    /// A function that extends the type's bits to 64, as its sign demands. Made once, it is quick for each lane.
    #[inline]
    pub(crate) fn extender(self) -> impl Fn(u64) -> u64 + Copy + use<> {
        let (mask, sign) = (u64::MAX >> (64 - self.bits()), u64::from(self.is_signed()) << (self.bits() - 1));
        move |raw| ((raw & mask) ^ sign).wrapping_sub(sign)
    }

    /// The integer that the low bits of `raw` stand for.
    #[inline]
    pub(crate) fn integer(self, raw: u64) -> i128 {
        let extended = self.extender()(raw);
        if self.is_signed() { i128::from(extended as i64) } else { i128::from(extended) }
    }

    pub(crate) fn saturate(self, value: i128) -> u64 {
        let least = if self.is_signed() { -1 << (self.bits() - 1) } else { 0 };
        value.clamp(least, least + (1 << self.bits()) - 1) as u64
    }
}
