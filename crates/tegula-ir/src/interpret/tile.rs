//! Tiles as dense arrays, and broadcasting.

use smallvec::SmallVec;

use crate::{Axis, DType, Diagnostic, DiagnosticKind, Scalar};

/// Axes with their lengths, in the order of a walk: the last varies fastest.
#[derive(Clone, Default)]
pub(super) struct Shape(SmallVec<[(Axis, usize); 4]>);

impl Shape {
    /// The number of positions, or `usize::MAX` if there are more.
    pub(super) fn count(&self) -> usize {
        self.0.iter().fold(1, |count, &(_, length)| count.saturating_mul(length))
    }

    pub(super) fn then(&self, inner: &Self) -> Self {
        self.0.iter().chain(&inner.0).copied().collect()
    }

    /// How far apart neighbours along `axis` are stored; zero if this shape lacks it.
    fn stride(&self, axis: Axis) -> usize {
        let Some(place) = self.0.iter().position(|&(own, _)| own == axis) else { return 0 };
        self.0[place + 1..].iter().fold(1, |stride, &(_, length)| stride.saturating_mul(length))
    }
}

impl FromIterator<(Axis, usize)> for Shape {
    fn from_iter<I: IntoIterator<Item = (Axis, usize)>>(axes: I) -> Self {
        Self(axes.into_iter().collect())
    }
}

pub(super) struct Tile {
    dtype: DType,
    shape: Shape,
    bits: Vec<u64>,
}

impl Tile {
    pub(super) fn scalar(value: Scalar) -> Self {
        Self { dtype: value.dtype(), shape: Shape::default(), bits: vec![value.bits()] }
    }

    /// Calls `element` once for each position of `shape`, in order.
    pub(super) fn generate(
        dtype: DType,
        shape: Shape,
        mut element: impl FnMut() -> Scalar,
    ) -> Result<Self, Diagnostic> {
        let mut bits = Vec::new();
        bits.try_reserve_exact(shape.count()).map_err(|_| too_large(&shape))?;
        bits.resize_with(shape.count(), || element().bits());
        Ok(Self { dtype, shape, bits })
    }

    /// The same tile, stored in the order of `shape`.
    pub(super) fn arranged(&self, shape: &Shape) -> Result<Self, Diagnostic> {
        let mut elements = self.along(shape);
        Self::generate(self.dtype, shape.clone(), || elements.read())
    }

    /// The element at `place` in the order of storage.
    pub(super) fn get(&self, place: usize) -> Scalar {
        Scalar::from_bits(self.dtype, self.bits[place])
    }

    pub(super) fn elements(&self) -> impl Iterator<Item = Scalar> {
        (0..self.bits.len()).map(|place| self.get(place))
    }

    pub(super) fn set(&mut self, place: usize, element: Scalar) {
        self.bits[place] = element.bits();
    }

    /// The element of a tile with no axes.
    pub(super) fn only(&self) -> Scalar {
        Scalar::from_bits(self.dtype, self.bits[0])
    }

    /// Turns round the innermost axis, whose length is `length`.
    pub(super) fn reverse_rows(&mut self, length: usize) {
        self.bits.chunks_mut(length.max(1)).for_each(<[u64]>::reverse);
    }

    /// Reads the tile at each position of `shape` in turn. `shape` has all of the tile's axes, in any order,
    /// and may have more.
    pub(super) fn along(&self, shape: &Shape) -> Cursor<'_> {
        let wheel = |&(axis, length)| Wheel { length, stride: self.shape.stride(axis), position: 0 };
        Cursor { tile: self, wheels: shape.0.iter().rev().map(wheel).collect(), offset: 0 }
    }
}

fn too_large(shape: &Shape) -> Diagnostic {
    let lengths: Vec<String> = shape.0.iter().map(|(_, length)| length.to_string()).collect();
    let message = format!("the reference device has no memory for a tile of {} elements", lengths.join("×"));
    Diagnostic::new(DiagnosticKind::OutOfMemory, message)
        .with_help("it holds each tile in full, so walk long axes with `serial` or `parallel`")
}

/// An odometer over a shape, which follows the matching element of a tile.
pub(super) struct Cursor<'a> {
    tile: &'a Tile,
    /// The fastest comes first.
    wheels: SmallVec<[Wheel; 4]>,
    offset: usize,
}

struct Wheel {
    length: usize,
    stride: usize,
    position: usize,
}

impl Cursor<'_> {
    /// Gives the current element and moves on. The shape must not be empty.
    #[inline]
    pub(super) fn read(&mut self) -> Scalar {
        let element = Scalar::from_bits(self.tile.dtype, self.tile.bits[self.offset]);
        for wheel in &mut self.wheels {
            if wheel.position + 1 < wheel.length {
                wheel.position += 1;
                self.offset += wheel.stride;
                break;
            }
            self.offset -= wheel.position * wheel.stride;
            wheel.position = 0;
        }
        element
    }

    /// [Reads](Self::read) an `i64`.
    #[inline]
    pub(super) fn read_index(&mut self) -> i64 {
        self.read().bits().cast_signed()
    }
}
