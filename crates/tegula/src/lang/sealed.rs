//! Keeps other crates from implementing the language's traits.
//!
//! Type inference in kernels leans on exactly which types fit each trait, so those sets are closed.

use super::{Axis, Block, Each, Reversed, Tile, Tiled};
use crate::Element;

pub trait Sealed {}

impl<T: Element> Sealed for T {}
impl<T> Sealed for Tile<T> {}
impl<T, const N: usize> Sealed for [T; N] {}
impl Sealed for () {}
impl Sealed for usize {}
impl Sealed for isize {}
impl Sealed for Axis {}
impl Sealed for Block {}
impl Sealed for Each {}
impl Sealed for Reversed {}
impl Sealed for Tiled {}

macro_rules! seal_tuple {
    ($($member:ident $name:ident),*) => {
        impl<$($member),*> Sealed for ($($member,)*) {}
    };
}

for_each_tuple!(seal_tuple);
