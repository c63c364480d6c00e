//! Reads a kernel's signature, and refuses one that has no meaning.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{
    AttrStyle, Attribute, Error, FnArg, GenericArgument, Ident, ItemFn, Meta, Pat, PatIdent, PathArguments,
    Result, ReturnType, Safety, Signature, Token, Type, TypeReference,
};

use crate::shape::{Extent, parse_shape};

pub(crate) struct KernelFn {
    pub(crate) function: ItemFn,
    pub(crate) parameters: Vec<Parameter>,
}

pub(crate) struct Parameter {
    /// Without `#[constant]`.
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) mutability: Option<Token![mut]>,
    pub(crate) name: Ident,
    pub(crate) kind: ParameterKind,
}

pub(crate) enum ParameterKind {
    Tensor(Tensor),
    Scalar(Type),
    Constant(Type),
}

pub(crate) struct Tensor {
    pub(crate) element: Type,
    pub(crate) shape: Vec<Extent>,
    pub(crate) writable: bool,
    pub(crate) optional: bool,
}

impl KernelFn {
    pub(crate) fn parse(options: TokenStream, item: TokenStream) -> Result<Self> {
        if !options.is_empty() {
            return Err(Error::new_spanned(options, "`#[kernel]` takes no options"));
        }
        let mut function: ItemFn = syn::parse2(item)?;
        // `#![allow(..)]` at the top of the body means what it would above the function.
        function.attrs.iter_mut().for_each(|attribute| attribute.style = AttrStyle::Outer);
        check_is_plain(&function.sig)?;
        let parameters = function.sig.inputs.iter().map(Parameter::parse).collect::<Result<_>>()?;
        let kernel = Self { function, parameters };
        kernel.check_axis_names()?;
        Ok(kernel)
    }

    pub(crate) fn tensors(&self) -> impl Iterator<Item = (&Ident, &Tensor)> {
        self.parameters.iter().filter_map(|parameter| match &parameter.kind {
            ParameterKind::Tensor(tensor) => Some((&parameter.name, tensor)),
            _ => None,
        })
    }

    /// Each axis name, where it first stands alone as a dimension.
    pub(crate) fn axes(&self) -> Vec<&Ident> {
        let mut axes = Vec::new();
        for name in self.extents().filter_map(Extent::bound_axis) {
            if !axes.contains(&name) {
                axes.push(name);
            }
        }
        axes
    }

    fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.tensors().flat_map(|(_, tensor)| &tensor.shape)
    }

    fn check_axis_names(&self) -> Result<()> {
        let bound = self.axes();
        for name in self.extents().flat_map(Extent::axes) {
            if self.parameters.iter().any(|parameter| parameter.name == *name) {
                let message = format!("`{name}` names both an axis and a parameter; rename one of them");
                return Err(Error::new_spanned(name, message));
            }
            if !bound.contains(&name) {
                let message = format!(
                    "no argument gives the extent of `{name}`; some tensor must have `{name}` by itself as a dimension"
                );
                return Err(Error::new_spanned(name, message));
            }
        }
        Ok(())
    }
}

fn check_is_plain(signature: &Signature) -> Result<()> {
    let refuse = |tokens: &dyn ToTokens, message: &str| Err(Error::new_spanned(tokens, message));
    if let Some(token) = &signature.constness {
        return refuse(token, "a kernel cannot be `const`");
    }
    if let Some(token) = &signature.asyncness {
        return refuse(token, "a kernel cannot be `async`");
    }
    if let Safety::Unsafe(token) = &signature.safety {
        return refuse(token, "a kernel cannot be `unsafe`: every load and store is bounded");
    }
    if let Some(abi) = &signature.abi {
        return refuse(abi, "a kernel cannot be `extern`");
    }
    if let Some(lifetime) = signature.generics.lifetimes().next() {
        return refuse(lifetime, "a kernel takes no lifetime parameters");
    }
    if let ReturnType::Type(_, output) = &signature.output {
        return refuse(output, "a kernel returns nothing; it writes its results to `&mut` tensors");
    }
    Ok(())
}

impl Parameter {
    fn parse(input: &FnArg) -> Result<Self> {
        let FnArg::Typed(typed) = input else {
            return Err(Error::new_spanned(input, "a kernel is a free function, with no `self`"));
        };
        let Pat::Ident(PatIdent { by_ref: None, subpat: None, mutability, ident, .. }) = &*typed.pat else {
            return Err(Error::new_spanned(&typed.pat, "a kernel's parameter needs a plain name"));
        };
        let (markers, attributes): (Vec<_>, Vec<_>) =
            typed.attrs.iter().cloned().partition(|attribute| attribute.path().is_ident("constant"));
        if let Some(marker) = markers.iter().find(|marker| !matches!(marker.meta, Meta::Path(_))) {
            return Err(Error::new_spanned(marker, "`#[constant]` takes no options"));
        }
        if let Some(condition) = attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            return Err(Error::new_spanned(
                condition,
                "put `#[cfg]` on the whole kernel, not on a parameter",
            ));
        }
        let kind = match (ungroup(&typed.ty), option_of(&typed.ty)) {
            (written, _) if !markers.is_empty() => ParameterKind::Constant(written.clone()),
            (Type::Reference(reference), _) => ParameterKind::Tensor(Tensor::parse(reference, false)?),
            (_, Some(Type::Reference(reference))) => ParameterKind::Tensor(Tensor::parse(reference, true)?),
            (written @ Type::Path(_), None) => ParameterKind::Scalar(written.clone()),
            (written, _) => return Err(not_a_parameter(written)),
        };
        Ok(Self { attributes, mutability: *mutability, name: ident.clone(), kind })
    }
}

impl Tensor {
    fn parse(reference: &TypeReference, optional: bool) -> Result<Self> {
        let Type::Array(array) = ungroup(&reference.elem) else { return Err(not_a_parameter(reference)) };
        Ok(Self {
            element: (*array.elem).clone(),
            shape: parse_shape(&array.len)?,
            writable: reference.mutability.is_some(),
            optional,
        })
    }
}

fn not_a_parameter(written: impl ToTokens) -> Error {
    Error::new_spanned(
        written,
        "expected a tensor with its shape, as in `&[f32; (m, n)]`, `&mut [T; n]` or `Option<&[T; n]>`; \
         a number or `bool`; or a `#[constant]`",
    )
}

/// The type inside the invisible brackets that a `macro_rules!` puts around it.
fn ungroup(written: &Type) -> &Type {
    if let Type::Group(group) = written { ungroup(&group.elem) } else { written }
}

/// The `T` of `Option<T>`.
fn option_of(written: &Type) -> Option<&Type> {
    let Type::Path(path) = ungroup(written) else { return None };
    let segment = path.path.segments.last().filter(|segment| segment.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(ungroup(inner)) } else { None }
}

#[cfg(test)]
mod tests {
    use quote::quote;

    use super::*;

    #[track_caller]
    fn assert_refused(item: TokenStream, expected: &str) {
        let message = KernelFn::parse(TokenStream::new(), item).err().expect("a mistake").to_string();
        assert!(message.starts_with(expected), "{message}");
    }

    #[test]
    fn a_kernel_is_a_plain_function() {
        assert_refused(quote! { const fn f() {} }, "a kernel cannot be `const`");
        assert_refused(quote! { async fn f() {} }, "a kernel cannot be `async`");
        assert_refused(quote! { unsafe fn f() {} }, "a kernel cannot be `unsafe`");
        assert_refused(quote! { extern "C" fn f() {} }, "a kernel cannot be `extern`");
        assert_refused(quote! { fn f<'a>() {} }, "a kernel takes no lifetime parameters");
        assert_refused(quote! { fn f() -> f32 {} }, "a kernel returns nothing");
        assert_refused(quote! { fn f(&self) {} }, "a kernel is a free function");
        let error = KernelFn::parse(quote! { fast }, quote! { fn f() {} }).err().expect("a mistake");
        assert_eq!(error.to_string(), "`#[kernel]` takes no options");
    }

    #[test]
    fn a_parameter_has_one_of_the_known_forms() {
        assert_refused(quote! { fn f(x: &[f32]) {} }, "expected a tensor with its shape");
        assert_refused(quote! { fn f(x: [f32; n]) {} }, "expected a tensor with its shape");
        assert_refused(quote! { fn f(x: Option<f32>) {} }, "expected a tensor with its shape");
        assert_refused(quote! { fn f((a, b): (f32, f32)) {} }, "a kernel's parameter needs a plain name");
        assert_refused(quote! { fn f(#[constant(1)] a: i64) {} }, "`#[constant]` takes no options");
        assert_refused(quote! { fn f(#[cfg(unix)] a: i64) {} }, "put `#[cfg]` on the whole kernel");
    }

    #[test]
    fn a_shape_is_arithmetic_on_bound_names() {
        assert_refused(quote! { fn f(x: &[f32; n], n: i64) {} }, "`n` names both an axis and a parameter");
        assert_refused(quote! { fn f(x: &[f32; (2, x)]) {} }, "`x` names both an axis and a parameter");
        assert_refused(quote! { fn f(x: &[f32; 2 * n]) {} }, "no argument gives the extent of `n`");
        assert_refused(quote! { fn f(x: &[f32; (n, n % 2)]) {} }, "an extent may use only");
        assert_refused(quote! { fn f(x: &[f32; (n, n.len())]) {} }, "an extent is an axis name");
        assert_refused(quote! { fn f(x: &[f32; -1]) {} }, "an extent is an axis name");
    }
}
