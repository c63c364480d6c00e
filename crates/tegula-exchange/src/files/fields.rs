//! Numbers and names in JSON, as other programs write them.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::fabric::Preset;
use crate::phase::Width;

/// An integer, which may be written as `128.0`.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(transparent)]
pub(super) struct Whole<T>(pub(super) T);

/// One of a few words, in any case.
#[derive(Clone, Copy, Default)]
pub(super) struct Named<T>(pub(super) T);

pub(super) trait Names: Copy + PartialEq + 'static {
    /// Every value.
    const NAMES: &[(&str, Self)];
}

impl Names for Width {
    const NAMES: &[(&str, Self)] = &[("Word32", Self::Word32), ("Paired64", Self::Paired64)];
}

impl Names for Preset {
    const NAMES: &[(&str, Self)] = &[("ipu", Self::Ipu), ("ranks", Self::Ranks)];
}

struct Expect<T>(PhantomData<T>);

impl<'de, T: TryFrom<i128>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Expect::<Self>(PhantomData))
    }
}

impl<T: TryFrom<i128>> Visitor<'_> for Expect<Whole<T>> {
    type Value = Whole<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number")
    }

    fn visit_i128<E: Error>(self, value: i128) -> Result<Whole<T>, E> {
        T::try_from(value).map(Whole).map_err(|_| E::custom(format_args!("{value} is out of range")))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Whole<T>, E> {
        self.visit_i128(value.into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Whole<T>, E> {
        self.visit_i128(value.into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Whole<T>, E> {
        // From 2^53 on, the text may have been rounded.
        if value.fract() == 0.0 && value.abs() < (1u64 << 53) as f64 {
            return self.visit_i128(value as i128);
        }
        Err(E::invalid_value(Unexpected::Float(value), &self))
    }
}

impl<'de, T: Names> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Expect::<Self>(PhantomData))
    }
}

impl<T: Names> Visitor<'_> for Expect<Named<T>> {
    type Value = Named<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(T::NAMES.iter().map(|(name, _)| format!("`{name}`"))).join(" or "))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Named<T>, E> {
        let found = T::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|&(_, value)| Named(value)).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

impl<T: Names> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::NAMES.iter().find(|&&(_, value)| value == self.0).map(|(name, _)| name).serialize(serializer)
    }
}
