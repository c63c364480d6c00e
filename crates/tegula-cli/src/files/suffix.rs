//! The type and shape that may end a tensor argument: `:f16:8x4`.

use tegula::DType;

use crate::shape;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Suffix {
    pub(crate) dtype: Option<DType>,
    pub(crate) shape: Option<Vec<usize>>,
}

impl Suffix {
    /// Every way to read `text` as something and then a suffix, from the empty suffix to the longest.
    pub(crate) fn readings(text: &str) -> impl Iterator<Item = (&str, Self)> {
        std::iter::successors(Some((text, Self::default())), |(head, suffix)| {
            let (head, part) = head.rsplit_once(':').unwrap_or(("", head));
            Some((head, suffix.clone().with(part)?))
        })
    }

    /// Cuts the longest suffix off `text`.
    pub(crate) fn split(text: &str) -> (&str, Self) {
        Self::readings(text).last().unwrap_or_default()
    }

    fn with(self, part: &str) -> Option<Self> {
        match parse_dtype(part) {
            Some(dtype) => self.dtype.is_none().then_some(Self { dtype: Some(dtype), ..self }),
            None if self.shape.is_none() => Some(Self { shape: Some(shape::parse(part)?), ..self }),
            None => None,
        }
    }
}

/// Reads a type as Tegula spells it (`f16`), or as NumPy does (`float16`), in either case.
pub(crate) fn parse_dtype(text: &str) -> Option<DType> {
    DType::from_name(&text.to_lowercase().replace("float", "f").replace("uint", "u").replace("int", "i"))
}
