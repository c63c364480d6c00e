//! The `#[kernel]` attribute.
//!
//! This crate is internal to Tegula and may change in any release. Use the `tegula` crate, which documents the
//! attribute.

mod expand;
mod shape;
mod signature;
mod source;

use proc_macro::TokenStream;

use signature::KernelFn;
use source::SourceText;

#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let source = SourceText::of(item.clone());
    let expansion =
        KernelFn::parse(options.into(), item.into()).map(|kernel| expand::expand(&kernel, source));
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
