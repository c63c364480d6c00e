//! Tensors as a kernel sees them: loads, stores and indices.

use std::marker::PhantomData;
use std::ops::Deref;

use tegula_ir::{ReduceOp, Subscript, TensorId, Value, Write};

use super::sealed::Sealed;
use super::trace::{Handle, Trace, record};
use super::{Axes, Axis, Block, Count, Integer, Number, OneAxis, Operand, Tile};
use crate::Element;

/// A tensor that a kernel reads: what a parameter `x: &[T; (m, n)]` is in its body.
///
/// A load takes an [`Index`] and gives a tile over all the axes in it. Each dimension is bounded on its own,
/// and negative indices do not wrap. The tile keeps its value whatever is stored later.
#[derive(Clone, Copy, Debug)]
pub struct In<T> {
    handle: Handle<TensorId>,
    element: PhantomData<T>,
}

/// A tensor that a kernel writes: a parameter `y: &mut [T; (m, n)]`, or a [`scratch`].
///
/// It dereferences to an [`In`], so it can be read too. Elements that are not written keep their values.
#[derive(Clone, Copy, Debug)]
pub struct Out<T>(pub(super) In<T>);

/// A tensor with the extents of `axes`, which lives for one launch and reads as zero until it is written.
///
/// It must be made at the top level of a kernel, from whole axes.
#[track_caller]
pub fn scratch<T: Element>(axes: impl Axes) -> Out<T> {
    Out(In::record(|trace| {
        let axes = axes.list(trace);
        trace.builder.scratch(T::DTYPE, &axes)
    }))
}

impl<T: Element> In<T> {
    /// The elements at `index`, and zero outside the tensor.
    #[track_caller]
    pub fn load(self, index: impl Index) -> Tile<T> {
        Tile::record(|trace| self.read(trace, index, None, None))
    }

    /// The elements at `index`, and `fill` outside the tensor.
    #[track_caller]
    pub fn load_or(self, index: impl Index, fill: impl Operand<T>) -> Tile<T> {
        Tile::record(|trace| {
            let fill = fill.value(trace);
            self.read(trace, index, None, Some(fill))
        })
    }

    /// The elements at `index` where `mask` is true. Elsewhere, and outside the tensor, it reads nothing and
    /// gives `fill`.
    #[track_caller]
    pub fn load_if(self, index: impl Index, mask: impl Operand<bool>, fill: impl Operand<T>) -> Tile<T> {
        Tile::record(|trace| {
            let (mask, fill) = (mask.value(trace), fill.value(trace));
            self.read(trace, index, Some(mask), Some(fill))
        })
    }

    #[track_caller]
    pub(super) fn record(step: impl FnOnce(&mut Trace) -> TensorId) -> Self {
        record(|trace| {
            let tensor = step(trace);
            Self { handle: trace.handle(tensor), element: PhantomData }
        })
    }

    fn read(self, trace: &mut Trace, index: impl Index, mask: Option<Value>, fill: Option<Value>) -> Value {
        let (tensor, index) = (trace.resolve(self.handle, "tensor"), index.subscripts(trace));
        trace.builder.load(tensor, &index, mask, fill)
    }
}

impl<T: Element> Out<T> {
    /// Writes `value` at `index`, and nothing outside the tensor.
    ///
    /// The value is repeated along the axes of the index that it lacks, and may have no others. No two
    /// positions may write one element.
    #[track_caller]
    pub fn store(self, index: impl Index, value: impl Operand<T>) {
        record(|trace| self.write(trace, Write::Exclusive, index, value, None));
    }

    /// Like [`store`](Self::store), but only where `mask` is true.
    #[track_caller]
    pub fn store_if(self, index: impl Index, value: impl Operand<T>, mask: impl Operand<bool>) {
        record(|trace| {
            let mask = mask.value(trace);
            self.write(trace, Write::Exclusive, index, value, Some(mask));
        });
    }

    /// Like [`store`](Self::store), but positions and programs may meet. The element then gets one of their
    /// values, whole.
    ///
    /// The `parallel` around it may do nothing else to this tensor, and may not read it.
    #[track_caller]
    pub fn scatter(self, index: impl Index, value: impl Operand<T>) {
        record(|trace| self.write(trace, Write::Scatter, index, value, None));
    }

    /// Like [`scatter`](Self::scatter), but only where `mask` is true.
    #[track_caller]
    pub fn scatter_if(self, index: impl Index, value: impl Operand<T>, mask: impl Operand<bool>) {
        record(|trace| {
            let mask = mask.value(trace);
            self.write(trace, Write::Scatter, index, value, Some(mask));
        });
    }

    fn write(
        self,
        trace: &mut Trace,
        write: Write,
        index: impl Index,
        value: impl Operand<T>,
        mask: Option<Value>,
    ) {
        let tensor = trace.resolve(self.0.handle, "tensor");
        let (index, value) = (index.subscripts(trace), value.value(trace));
        trace.builder.write(write, tensor, &index, value, mask);
    }
}

/// An atomic update combines each position's value with the element at `index`, once and in no particular order.
/// Nothing is written outside the tensor, which holds floats of at least 16 bits or integers of at least 32.
///
/// The `parallel` around it may only update this tensor with the same operator, and may not read it. The value may
/// be a reduction with that operator over an unpinned `parallel` block.
impl<T: Number> Out<T> {
    /// Adds `value` to the elements at `index`.
    #[track_caller]
    pub fn atomic_add(self, index: impl Index, value: impl Operand<T>) {
        record(|trace| self.write(trace, Write::Atomic(ReduceOp::Sum), index, value, None));
    }

    /// Raises the elements at `index` to `value`. NaN wins.
    #[track_caller]
    pub fn atomic_max(self, index: impl Index, value: impl Operand<T>) {
        record(|trace| self.write(trace, Write::Atomic(ReduceOp::Max), index, value, None));
    }

    /// Lowers the elements at `index` to `value`. NaN wins.
    #[track_caller]
    pub fn atomic_min(self, index: impl Index, value: impl Operand<T>) {
        record(|trace| self.write(trace, Write::Atomic(ReduceOp::Min), index, value, None));
    }
}

impl<T> Deref for Out<T> {
    type Target = In<T>;

    fn deref(&self) -> &In<T> {
        &self.0
    }
}

/// An index into one dimension, a bound or an extent: a tile of any integer type, an [`Axis`], a [`Block`], or a
/// plain integer.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer tile, an axis, a block or an integer",
    note = "`cast` a tile to an integer type"
)]
pub trait Position: Sealed + Copy {
    #[doc(hidden)]
    fn integer(self, trace: &mut Trace) -> Value;

    #[doc(hidden)]
    fn subscript(self, trace: &mut Trace) -> Subscript {
        self.integer(trace).into()
    }
}

/// The index of a load or store: a tuple with one [`Position`] for each dimension. Rank 1 needs no tuple, and
/// rank 0 is `()`.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot index a tensor",
    note = "give one integer tile, axis, block or integer for each dimension, in a tuple"
)]
pub trait Index: Sealed + Copy {
    #[doc(hidden)]
    fn subscripts(self, trace: &mut Trace) -> Vec<Subscript>;
}

impl<T: Integer> Position for Tile<T> {
    fn integer(self, trace: &mut Trace) -> Value {
        self.value(trace)
    }
}

#[diagnostic::do_not_recommend]
impl<N: Count> Position for N {
    fn integer(self, trace: &mut Trace) -> Value {
        trace.builder.constant(self.written())
    }
}

macro_rules! bare_positions {
    ($($kind:ty),*) => {$(
        impl Position for $kind {
            fn integer(self, trace: &mut Trace) -> Value {
                self.value(trace)
            }

            fn subscript(self, trace: &mut Trace) -> Subscript {
                self.resolve(trace).into()
            }
        }
    )*};
}

bare_positions!(Axis, Block);

impl Index for () {
    fn subscripts(self, _: &mut Trace) -> Vec<Subscript> {
        Vec::new()
    }
}

impl<P: Position> Index for P {
    fn subscripts(self, trace: &mut Trace) -> Vec<Subscript> {
        vec![self.subscript(trace)]
    }
}

macro_rules! tuple_of_positions {
    ($($member:ident $name:ident),*) => {
        impl<$($member: Position),*> Index for ($($member,)*) {
            fn subscripts(self, trace: &mut Trace) -> Vec<Subscript> {
                let ($($name,)*) = self;
                vec![$($name.subscript(trace)),*]
            }
        }
    };
}

for_each_tuple!(tuple_of_positions);
