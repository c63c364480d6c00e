//! The language: typed handles whose methods record into the builder of the kernel being traced.
//!
//! Nothing here checks a rule. Rust's types catch what they can early, and the builder has the last word.

/// Calls `$implement!` for each tuple length from 1 to 12, with a type and a variable name for each member.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        for_each_tuple!($implement: A a, B b, C c, D d, E e, F f, G g, H h, I i, J j, K k, L l);
    };
    ($implement:ident:) => {};
    ($implement:ident: $first:ident $first_name:ident $(, $rest:ident $rest_name:ident)*) => {
        $implement!($first $first_name $(, $rest $rest_name)*);
        for_each_tuple!($implement: $($rest $rest_name),*);
    };
}

mod axis;
mod combine;
mod control;
mod custom;
mod debug;
#[doc(hidden)]
pub mod generated;
mod math;
mod memory;
mod number;
mod operators;
mod random;
mod rearrange;
mod sealed;
mod span;
mod tile;
mod trace;
mod trace_table;

pub use axis::{Axes, Axis, Block, OneAxis, axis};
pub use combine::{dot, mma, mma_tf32};
pub use control::{Carry, branch, fold, parallel, require, serial, when};
pub use custom::{reduce, scan};
pub use debug::{debug_assert, debug_print};
pub use memory::{In, Index, Out, Position, scratch};
pub use number::{Bitwise, Count, Float, Integer, Number};
pub use random::{random, uniform};
pub use span::{Direction, Each, Reversed, Span, Tiled};
pub use tile::{Operand, Tile, full, zeros};

/// Turns a function into a kernel.
///
/// The body is ordinary Rust. It runs once, on the first launch, and records what the kernel does. The attribute
/// rewrites only the signature:
///
/// | Parameter | In the body | In the launcher |
/// |---|---|---|
/// | `x: &[T; (m, n)]` | an [`In<T>`]; `m` and `n` are each an [`Axis`] | [`&dyn AsView<T>`](crate::AsView) |
/// | `y: &mut [T; (m, 2 * n)]` | an [`Out<T>`] | [`&mut dyn AsViewMut<T>`](crate::AsViewMut) |
/// | `bias: Option<&[T; n]>` | an `Option<In<T>>` | `Option<&dyn AsView<T>>` |
/// | `eps: f32` | a [`Tile<f32>`] with no axes; `usize` arrives as `i64` | `f32` |
/// | `#[constant] causal: bool` | the value itself: an element, or any `Copy + Eq` type | `bool` |
///
/// `fn name` becomes two functions. `name(..)` launches the kernel and returns a [`Result`](crate::Result).
/// `name_kernel(..)` gives it as a [`Kernel`](crate::Kernel); it takes the constants, and then whether each
/// optional tensor is present. The body is traced once for each combination of those and of generic arguments.
///
/// ```
/// use tegula::prelude::*;
///
/// #[kernel]
/// fn scale<T: Float>(x: &[T; n], y: &mut [T; n], factor: f32) {
///     parallel(n, |i| y.store(i, x.load(i) * factor.cast()));
/// }
///
/// let device = Device::best()?;
/// let x = Tensor::from_slice(&device, &[1.0f32, 2.0], [2])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// scale(&x, &mut y, 3.0)?;
/// assert_eq!(y.to_vec()?, [3.0, 6.0]);
/// # Ok::<(), tegula::Error>(())
/// ```
///
/// # Panics
///
/// A mistake in a kernel is an error of each launch, never a panic. The functions of the language do panic if
/// they are called while no kernel is being traced.
pub use tegula_macros::kernel;

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/tutorial.md")]
struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/language.md")]
struct Reference;
