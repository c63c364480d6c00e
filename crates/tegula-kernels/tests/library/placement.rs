//! Puts an array on a device in a chosen layout, among guard elements.

use tegula::{Arg, DType, Device, Element, Result, Tensor, ViewMut, bf16, f8e4m3, f8e5m2, f16};

/// Elements before and after each array. A whole number of cache lines for every type.
const GUARD: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Dense,
    /// The last two dimensions change places in memory.
    Transposed,
    /// Every stride is negative.
    Flipped,
    /// Rows have gaps between them, and the first starts just past an aligned address.
    Offset,
    /// Every other element of each row.
    Stepped,
}

impl Layout {
    /// The row-major block of memory that an array of `shape` is cut from.
    fn block(self, shape: &[usize]) -> Vec<usize> {
        let mut block = shape.to_vec();
        match (self, &mut block[..]) {
            (Self::Transposed, [.., rows, columns]) => std::mem::swap(rows, columns),
            (Self::Offset, [.., columns]) => *columns += 3,
            (Self::Stepped, [.., columns]) => *columns *= 2,
            _ => {}
        }
        block
    }

    fn cut<'a, T: Element>(self, memory: ViewMut<'a, T>, shape: &[usize]) -> Result<ViewMut<'a, T>> {
        let (end, last) = (memory.len() - GUARD, shape.len() - 1);
        let block = memory.slice(0, GUARD..end)?.reshape(self.block(shape))?;
        match self {
            Self::Transposed if last > 0 => {
                block.permute(Vec::from_iter((0..last - 1).chain([last, last - 1])))
            }
            Self::Dense | Self::Transposed => Ok(block),
            Self::Flipped => (0..=last).try_fold(block, ViewMut::flip),
            Self::Offset => block.slice(last, 1..=shape[last]),
            Self::Stepped => block.step_by(last, 2),
        }
    }
}

/// An array on a device.
pub(crate) struct Placed<T> {
    memory: Tensor<T>,
    layout: Layout,
    shape: Vec<usize>,
    /// Where in the memory each element is, in row-major order.
    offsets: Vec<u64>,
    initial: Vec<T>,
}

impl<T: Element> Placed<T> {
    pub(crate) fn new(device: &Device, layout: Layout, shape: &[usize], elements: &[T], guard: T) -> Self {
        let length = 2 * GUARD + layout.block(shape).iter().product::<usize>();
        let mut positions: Vec<u64> = (0..length as u64).collect();
        let positions = ViewMut::from_slice(&mut positions, [length]).unwrap();
        let offsets = layout.cut(positions, shape).unwrap().to_vec().unwrap();
        assert_eq!(offsets.len(), elements.len());
        let mut initial = vec![guard; length];
        offsets.iter().zip(elements).for_each(|(&offset, &element)| initial[offset as usize] = element);
        let memory = Tensor::from_slice(device, &initial, [length]).unwrap();
        Self { memory, layout, shape: shape.to_vec(), offsets, initial }
    }

    pub(crate) fn view(&mut self) -> ViewMut<'_, T> {
        self.layout.cut(self.memory.view_mut(), &self.shape).unwrap()
    }

    /// The elements, if every guard still has its bits.
    pub(crate) fn read(&self) -> Option<Vec<T>> {
        let mut memory = self.memory.to_vec().unwrap();
        let restore =
            |&offset: &u64| std::mem::replace(&mut memory[offset as usize], self.initial[offset as usize]);
        let elements = self.offsets.iter().map(restore).collect();
        (bytes(&memory) == bytes(&self.initial)).then_some(elements)
    }
}

pub(crate) fn bytes<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: no element type has padding.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

/// An element type that the `f64` references can stand in for.
pub(crate) trait Real: Element {
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! reals {
    ($($rust:ty: $dtype:ident, $from:expr, $to:expr;)*) => {
        $(impl Real for $rust {
            fn from_f64(value: f64) -> Self {
                $from(value)
            }

            fn to_f64(self) -> f64 {
                $to(self)
            }
        })*

        /// As [`Placed::new`], with `values` rounded to `dtype`.
        pub(crate) fn place(
            device: &Device,
            (dtype, layout, shape): (DType, Layout, &[usize]),
            values: &[f64],
            guard: f64,
        ) -> Box<dyn AnyPlaced> {
            match dtype {
                $(DType::$dtype => {
                    let elements: Vec<$rust> = values.iter().copied().map(Real::from_f64).collect();
                    Box::new(Placed::new(device, layout, shape, &elements, Real::from_f64(guard)))
                })*
                other => panic!("no reference computes in {other}"),
            }
        }
    };
}

reals! {
    bool: Bool, |value: f64| value != 0.0, f64::from;
    i8: I8, |value| value as i8, f64::from;
    f8e4m3: F8E4M3, f8e4m3::from_f64, f64::from;
    f8e5m2: F8E5M2, f8e5m2::from_f64, f64::from;
    i64: I64, |value| value as i64, |value| value as f64;
    f16: F16, f16::from_f64, f64::from;
    bf16: BF16, bf16::from_f64, f64::from;
    f32: F32, |value| value as f32, f64::from;
    f64: F64, f64::from, f64::from;
}

/// A [`Placed`] of any [`Real`] type.
pub(crate) trait AnyPlaced {
    fn values(&self) -> Option<Vec<f64>>;
    fn borrow(&mut self) -> Box<dyn AnyView + '_>;
}

pub(crate) trait AnyView {
    fn arg(&mut self, is_output: bool) -> Arg<'_>;
}

impl<T: Real> AnyPlaced for Placed<T> {
    fn values(&self) -> Option<Vec<f64>> {
        Some(self.read()?.into_iter().map(Real::to_f64).collect())
    }

    fn borrow(&mut self) -> Box<dyn AnyView + '_> {
        Box::new(self.view())
    }
}

impl<T: Element> AnyView for ViewMut<'_, T> {
    fn arg(&mut self, is_output: bool) -> Arg<'_> {
        if is_output { Arg::output(self) } else { Arg::input(self) }
    }
}
