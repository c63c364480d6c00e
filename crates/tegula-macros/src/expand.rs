//! Generates two functions from `fn name`: the launcher `name`, and `name_kernel`, which holds the user's body.
//!
//! A call that records something is given the span of the user's words, so that `#[track_caller]` points errors
//! at them.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, GenericParam, Generics, Ident, ItemFn, Meta, parse_quote};

use crate::shape::{Extent, Operator};
use crate::signature::{KernelFn, Parameter, ParameterKind, Tensor};
use crate::source::SourceText;

pub(crate) fn expand(kernel: &KernelFn, source: Option<SourceText>) -> TokenStream {
    let mut generics = kernel.function.sig.generics.clone();
    // Traces are told apart by `TypeId`.
    generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!('static)));
    let name = &kernel.function.sig.ident;
    let value_name = format_ident!("{}_kernel", name, span = name.span());
    let launcher = launcher(kernel, &generics, &value_name);
    let value = kernel_value(kernel, &generics, &value_name, source);
    quote!(#launcher #value)
}

fn launcher(kernel: &KernelFn, generics: &Generics, value_name: &Ident) -> TokenStream {
    let ItemFn { attrs, vis, sig, .. } = &kernel.function;
    let (name, where_clause) = (&sig.ident, &generics.where_clause);
    // An expectation is about the body, which is not here.
    let attributes = attrs.iter().filter(|attribute| !attribute.path().is_ident("expect"));
    let inputs = kernel.parameters.iter().map(launcher_input);
    let generic_arguments = generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(parameter) => parameter.ident.to_token_stream(),
        GenericParam::Const(parameter) => parameter.ident.to_token_stream(),
        GenericParam::Lifetime(parameter) => parameter.lifetime.to_token_stream(),
    });
    let constants = constants(kernel).map(|(parameter, _)| &parameter.name);
    let optional = optional_tensors(kernel);
    let value = quote!(#value_name::<#(#generic_arguments),*>(#(#constants,)* #(#optional.is_some()),*));
    let arguments = kernel.parameters.iter().filter_map(launch_argument);
    let launch = if optional_tensors(kernel).next().is_none() {
        let arguments = arguments.map(|(argument, _)| argument);
        quote!(#value.launch(&mut [#(#arguments),*]))
    } else {
        let arguments = arguments.map(|(argument, optional)| match optional {
            true => argument,
            false => quote!(::core::option::Option::Some(#argument)),
        });
        quote!(::tegula::__private::generated::launch_present(&#value, [#(#arguments),*]))
    };
    quote! {
        #(#attributes)*
        #[allow(dead_code, clippy::too_many_arguments, clippy::multiple_bound_locations)]
        #[allow(clippy::missing_errors_doc, clippy::used_underscore_binding)]
        #vis fn #name #generics(#(#inputs),*) -> ::tegula::Result<()> #where_clause {
            #launch
        }
    }
}

fn launcher_input(Parameter { name, kind, .. }: &Parameter) -> TokenStream {
    match kind {
        ParameterKind::Scalar(written) | ParameterKind::Constant(written) => quote!(#name: #written),
        ParameterKind::Tensor(Tensor { element, writable, optional, .. }) => {
            let view = match writable {
                true => quote!(&mut dyn ::tegula::AsViewMut<#element>),
                false => quote!(&dyn ::tegula::AsView<#element>),
            };
            if *optional { quote!(#name: ::core::option::Option<#view>) } else { quote!(#name: #view) }
        }
    }
}

/// The `Arg` that the launcher passes for a parameter, and whether it is within an `Option`.
fn launch_argument(Parameter { name, kind, .. }: &Parameter) -> Option<(TokenStream, bool)> {
    let text = name.unraw().to_string();
    match kind {
        ParameterKind::Constant(_) => None,
        ParameterKind::Scalar(written) => {
            let convert = quote!(<#written as ::tegula::__private::generated::ScalarParameter>::argument);
            Some((quote!(#convert(#name, #text)?), false))
        }
        ParameterKind::Tensor(tensor) => {
            let wrap =
                if tensor.writable { quote!(::tegula::Arg::output) } else { quote!(::tegula::Arg::input) };
            let argument =
                if tensor.optional { quote!(#name.map(|view| #wrap(view))) } else { quote!(#wrap(#name)) };
            Some((argument, tensor.optional))
        }
    }
}

fn kernel_value(
    kernel: &KernelFn,
    generics: &Generics,
    value_name: &Ident,
    source: Option<SourceText>,
) -> TokenStream {
    let ItemFn { attrs, vis, sig, block, .. } = &kernel.function;
    let where_clause = &generics.where_clause;
    let name = sig.ident.unraw().to_string();
    let doc = format!("The kernel that `{name}` launches, as a value.");
    let attributes = attrs.iter().filter(|attribute| concerns_both_functions(attribute));
    let constants = constants(kernel).map(|(Parameter { name, .. }, written)| quote!(#name: #written));
    let flags = optional_tensors(kernel).map(presence_flag);
    let key = trace_key(kernel, generics);
    let source = source_argument(source, &sig.ident);
    let axes = kernel.axes().into_iter().map(|axis| bind_axis(kernel, axis));
    let parameters = kernel.parameters.iter().map(bind_parameter);
    let statements = &block.stmts;
    let body = quote!(|| { #(#axes)* #(#parameters)* #(#statements)* });
    let trace =
        quote_spanned!(sig.ident.span()=> ::tegula::__private::generated::trace(#name, #source, #body));
    let trace = with_constants(kernel, generics, trace);
    quote! {
        #[doc = #doc]
        #(#attributes)*
        #[allow(unreachable_pub, clippy::too_many_arguments, clippy::multiple_bound_locations)]
        #[allow(clippy::fn_params_excessive_bools, clippy::must_use_candidate)]
        #vis fn #value_name #generics(#(#constants,)* #(#flags: bool),*) -> ::tegula::Kernel #where_clause {
            static __TEGULA_TRACES: ::tegula::__private::generated::TraceTable =
                ::tegula::__private::generated::TraceTable::new();
            __TEGULA_TRACES.get_or_trace(#key, || #trace)
        }
    }
}

/// Tells the traced kernel its constants, by which tuning records tell it from the function's others.
fn with_constants(kernel: &KernelFn, generics: &Generics, trace: TokenStream) -> TokenStream {
    let generic = generics.const_params().map(|parameter| &parameter.ident);
    let names: Vec<&Ident> = generic.chain(constants(kernel).map(|(parameter, _)| &parameter.name)).collect();
    if names.is_empty() {
        return trace;
    }
    let texts = names.iter().map(|name| name.unraw().to_string());
    quote!(::tegula::__private::note_constants(#trace, {
        #[allow(unused_imports)]
        use ::tegula::__private::generated::Nameless as _;
        [#((::core::convert::Into::into(#texts), ::tegula::__private::generated::Constant(#names).text())),*]
    }))
}

/// Lint levels, conditions and `#[doc(hidden)]`.
fn concerns_both_functions(attribute: &Attribute) -> bool {
    let names = ["allow", "warn", "deny", "forbid", "expect", "cfg"];
    names.iter().any(|name| attribute.path().is_ident(name))
        || matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("doc") && list.tokens.to_string() == "hidden")
}

/// Nested pairs of all that a trace depends on. Type parameters are in the key's own type.
fn trace_key(kernel: &KernelFn, generics: &Generics) -> TokenStream {
    let types = generics.type_params().map(|parameter| &parameter.ident);
    let const_generics = generics.const_params().map(|parameter| parameter.ident.to_token_stream());
    let constants = constants(kernel).map(|(Parameter { name, .. }, written)| {
        let key = quote_spanned!(Span::call_site().located_at(written.span())=> key);
        quote!({
            #[allow(unused_imports)]
            use ::tegula::__private::generated::KeyByEquality as _;
            ::tegula::__private::generated::Constant(#name).#key()
        })
    });
    let flags = optional_tensors(kernel).map(|name| presence_flag(name).into_token_stream());
    let of_types = quote!(::core::marker::PhantomData::<fn(#(*const #types),*)>);
    const_generics.chain(constants).chain(flags).fold(of_types, |rest, part| quote!((#part, #rest)))
}

fn source_argument(source: Option<SourceText>, name: &Ident) -> TokenStream {
    let Some(SourceText { text, first_line }) = source else { return quote!(::core::option::Option::None) };
    let (first_line, name_line) = (first_line as u32, name.span().unwrap().line() as u32);
    quote!(::core::option::Option::Some(::tegula::__private::generated::SourceText {
        text: #text,
        first_line: #first_line,
        name_line: #name_line,
    }))
}

fn bind_axis(kernel: &KernelFn, axis: &Ident) -> TokenStream {
    let holders: Vec<_> = kernel
        .tensors()
        .filter(|(_, tensor)| tensor.shape.iter().any(|extent| extent.bound_axis() == Some(axis)))
        .collect();
    let present = if holders.iter().all(|(_, tensor)| tensor.optional) {
        let flags = holders.iter().map(|(name, _)| presence_flag(name));
        quote!(#(#flags)||*)
    } else {
        quote!(true)
    };
    let text = axis.unraw().to_string();
    let value = quote_spanned!(axis.span()=> ::tegula::__private::generated::named_axis(#text, #present));
    quote!(let #axis = #value;)
}

fn bind_parameter(Parameter { attributes, mutability, name, kind }: &Parameter) -> TokenStream {
    let text = name.unraw().to_string();
    let value = match kind {
        ParameterKind::Constant(_) if mutability.is_none() => return TokenStream::new(),
        ParameterKind::Constant(_) => name.to_token_stream(),
        ParameterKind::Scalar(written) => {
            quote_spanned!(name.span()=> ::tegula::__private::generated::scalar::<#written>(#text))
        }
        ParameterKind::Tensor(Tensor { element, shape, writable, optional }) => {
            let declare = Ident::new(if *writable { "output" } else { "input" }, name.span());
            let shape = shape.iter().map(|extent| extent_value(extent, name.span()));
            let tensor = quote_spanned!(name.span()=> ::tegula::__private::generated::#declare::<#element>(#text, &[#(#shape),*]));
            let flag = presence_flag(name);
            if *optional { quote!(#flag.then(|| #tensor)) } else { tensor }
        }
    };
    quote!(#(#attributes)* let #mutability #name = #value;)
}

/// An expression of type `Tile<i64>`. What has no span of its own takes `span`.
fn extent_value(extent: &Extent, span: Span) -> TokenStream {
    match extent {
        Extent::Axis(name) => quote_spanned!(name.span()=> ::tegula::Axis::len(#name)),
        Extent::Literal(number) => {
            quote_spanned!(span=> ::tegula::__private::generated::fixed_extent(#number))
        }
        Extent::Constant(path) => {
            quote_spanned!(path.span()=> ::tegula::__private::generated::fixed_extent(#path))
        }
        Extent::Arithmetic { left, operator, right, span } => {
            let (left, right, text) =
                (extent_value(left, *span), extent_value(right, *span), extent.to_string());
            match operator {
                Operator::Add => quote_spanned!(*span=> ::core::ops::Add::add(#left, #right)),
                Operator::Sub => quote_spanned!(*span=> ::core::ops::Sub::sub(#left, #right)),
                Operator::Mul => quote_spanned!(*span=> ::core::ops::Mul::mul(#left, #right)),
                Operator::Div => {
                    quote_spanned!(*span=> ::tegula::__private::generated::exact_quotient(#left, #right, #text))
                }
            }
        }
    }
}

fn constants(kernel: &KernelFn) -> impl Iterator<Item = (&Parameter, &syn::Type)> {
    kernel.parameters.iter().filter_map(|parameter| match &parameter.kind {
        ParameterKind::Constant(written) => Some((parameter, written)),
        _ => None,
    })
}

fn optional_tensors(kernel: &KernelFn) -> impl Iterator<Item = &Ident> {
    kernel.tensors().filter(|(_, tensor)| tensor.optional).map(|(name, _)| name)
}

/// Whether an optional tensor is present. Hygiene keeps it apart from the user's names.
fn presence_flag(tensor: &Ident) -> Ident {
    format_ident!("has_{}", tensor, span = Span::mixed_site())
}
