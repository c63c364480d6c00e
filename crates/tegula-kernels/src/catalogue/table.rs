//! The list of library kernels.

use tegula::{Element, bf16, e8m0, f4e2m1, f8e4m3, f8e5m2, f16, u4};

use super::entry::Instance;
use super::{Entry, Parameter, Value};

/// An entry from its name, its type parameters with the sets that they range over, its tensors, its summary,
/// and a function from its constants to the kernel.
macro_rules! entry {
    ($name:ident<$($T:ident: $set:ident),+>($($input:ident: $In:ty),+) -> ($($output:ident: $Out:ty),+),
     $summary:literal, $trace:expr) => {{
        let mut instances = Vec::new();
        for_each!($($T: $set,)+ {
            instances.push(Instance::new(&[$(<$In>::DTYPE,)+ $(<$Out>::DTYPE),+], $trace));
        });
        let tensors = vec![
            $(Parameter::input(stringify!($input)),)+
            $(Parameter::output(stringify!($output)),)+
        ];
        Entry::new(stringify!($name), $summary, tensors, instances)
    }};
}

/// Repeats a block for each combination of types.
macro_rules! for_each {
    ($block:block) => { $block };
    ($T:ident: floats, $($rest:tt)+) => { for_each!($T: [f16, bf16, f32], $($rest)+) };
    ($T:ident: floats_and_f64, $($rest:tt)+) => { for_each!($T: [f16, bf16, f32, f64], $($rest)+) };
    ($T:ident: elements, $($rest:tt)+) => {
        for_each!($T: [bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2], $($rest)+)
    };
    ($T:ident: readable, $($rest:tt)+) => {{
        for_each!($T: elements, $($rest)+);
        for_each!($T: [f4e2m1, u4, e8m0], $($rest)+)
    }};
    ($T:ident: bytes, $($rest:tt)+) => { for_each!($T: [i8, f8e4m3, f8e5m2], $($rest)+) };
    ($T:ident: [$($rust:ty),+], $block:block) => {{
        $({
            type $T = $rust;
            $block
        })+
    }};
    ($T:ident: $set:tt, $($rest:tt)+) => { for_each!($T: $set, { for_each!($($rest)+) }) };
}

pub(super) fn entries() -> Vec<Entry> {
    let groups = [
        ("Pointwise", pointwise()),
        ("Fused pointwise", fused_pointwise()),
        ("Per row", per_row()),
        ("Products", products()),
        ("Attention", attention()),
        ("Experts", experts()),
    ];
    let label =
        |(group, entries): (_, Vec<Entry>)| entries.into_iter().map(move |entry| entry.in_group(group));
    groups.into_iter().flat_map(label).collect()
}

fn pointwise() -> Vec<Entry> {
    vec![
        entry!(copy<T: elements>(x: T) -> (y: T), "y = x, bit for bit", |_| crate::copy_kernel::<T>()),
        entry!(cast<T: readable, U: elements>(x: T) -> (y: U),
            "y = x, converted to the type of y", |_| crate::cast_kernel::<T, U>()),
        entry!(add<T: floats>(a: T, b: T) -> (y: T), "y = a + b", |_| crate::add_kernel::<T>()),
        entry!(exp<T: floats>(x: T) -> (y: T), "y = exp(x)", |_| crate::exp_kernel::<T>()),
        entry!(saxpy<T: floats>(x: T, z: T) -> (y: T), "y = alpha * x + z", |_| crate::saxpy_kernel::<T>())
            .with(Parameter::float("alpha", None)),
        entry!(clamp<T: floats>(x: T) -> (y: T),
            "y = x, held between lo and hi", |_| crate::clamp_kernel::<T>())
        .with(Parameter::float("lo", None))
        .with(Parameter::float("hi", None)),
        entry!(transpose<T: elements>(x: T) -> (y: T),
            "y = x, with rows and columns swapped", |_| crate::transpose_kernel::<T>()),
    ]
}

fn fused_pointwise() -> Vec<Entry> {
    vec![
        entry!(gelu_add<T: floats>(a: T, b: T) -> (y: T),
            "y = gelu(a + b)", |_| crate::gelu_add_kernel::<T>()),
        entry!(gelu_residual<T: floats>(x: T, u: T) -> (y: T),
            "y = gelu(x) + u", |_| crate::gelu_residual_kernel::<T>()),
        entry!(swiglu<T: floats>(g: T, u: T) -> (y: T), "y = silu(g) * u", |_| crate::swiglu_kernel::<T>()),
    ]
}

fn per_row() -> Vec<Entry> {
    let eps = Parameter::float("eps", Some(1e-5));
    vec![
        entry!(sum<T: floats>(x: T) -> (y: T), "the sum of each row", |_| crate::sum_kernel::<T>()),
        entry!(max<T: floats>(x: T) -> (y: T), "the maximum of each row", |_| crate::max_kernel::<T>()),
        entry!(min<T: floats>(x: T) -> (y: T), "the minimum of each row", |_| crate::min_kernel::<T>()),
        entry!(abs_sum<T: floats>(x: T) -> (y: T),
            "the sum of each row's magnitudes", |_| crate::abs_sum_kernel::<T>()),
        entry!(abs_max<T: floats>(x: T) -> (y: T),
            "the largest magnitude of each row", |_| crate::abs_max_kernel::<T>()),
        entry!(argmax<T: floats>(x: T) -> (y: i64),
            "the position of each row's first maximum", |_| crate::argmax_kernel::<T>()),
        entry!(cumsum<T: floats>(x: T) -> (y: T),
            "the running sum along each row", |_| crate::cumsum_kernel::<T>()),
        entry!(cummax<T: floats>(x: T) -> (y: T),
            "the running maximum along each row", |_| crate::cummax_kernel::<T>()),
        entry!(softmax<T: floats>(x: T) -> (y: T),
            "the softmax of each row", |_| crate::softmax_kernel::<T>()),
        entry!(masked_softmax<T: floats>(x: T, mask: bool) -> (y: T),
            "the softmax of each row where mask is true, and 0 elsewhere",
            |_| crate::masked_softmax_kernel::<T>()),
        entry!(rms_norm<T: floats>(x: T, w: T) -> (y: T),
            "each row over its root mean square, times w", |_| crate::rms_norm_kernel::<T>())
        .with(eps),
        entry!(layer_norm<T: floats>(x: T, w: T, b: T) -> (y: T),
            "each row at mean 0 and variance 1, times w, plus b", |_| crate::layer_norm_kernel::<T>())
        .with(eps),
        entry!(rope<T: floats>(x: T, cos: T, sin: T) -> (y: T),
            "the rotary position embedding of each row's two halves", |_| crate::rope_kernel::<T>()),
        entry!(sort<T: floats>(x: T) -> (values: T, positions: i64),
            "each row in ascending order, and where each value was", |_| crate::sort_kernel::<T>()),
        entry!(top_k<T: floats>(x: T) -> (values: T, positions: i64),
            "the greatest values of each row, and where they are", |_| crate::top_k_kernel::<T>()),
        entry!(cross_entropy<T: floats>(logits: T, target: i64) -> (loss: T),
            "minus the log of each row's softmax at its target", |_| crate::cross_entropy_kernel::<T>()),
        entry!(embedding<T: floats>(table: T, ids: i64) -> (y: T),
            "the rows of table that ids names", |_| crate::embedding_kernel::<T>()),
    ]
}

fn products() -> Vec<Entry> {
    vec![
        entry!(matmul<T: floats_and_f64>(a: T, b: T) -> (c: T),
            "c = the matrix product of a and b", |_| crate::matmul_kernel::<T>()),
        entry!(batch_matmul<T: floats_and_f64>(a: T, b: T) -> (c: T),
            "a matrix product for each index of the first dimension", |_| crate::batch_matmul_kernel::<T>()),
        entry!(linear_gelu<T: floats_and_f64>(x: T, w: T, bias: T) -> (y: T),
            "y = gelu(x times the transpose of w, plus bias)", |_| crate::linear_gelu_kernel::<T>()),
        entry!(matmul_scaled<T: bytes, U: floats>(a: T, b: T, a_scale: f32, b_scale: f32) -> (c: U),
            "c = the product of a and b, with a scale for each row of a and each column of b",
            |_| crate::matmul_scaled_kernel::<T, U>()),
        entry!(linear_mxfp4<T: floats>(x: T, w: f4e2m1, scales: e8m0) -> (y: T),
            "y = x times the transpose of w, which has a scale for each 32 weights of a row",
            |_| crate::linear_mxfp4_kernel::<T>()),
        entry!(conv2d<T: floats>(image: T, filter: T) -> (y: T),
            "the two-dimensional cross-correlation of each image with each filter",
            |_| crate::conv2d_kernel::<T>())
        .with(Parameter::integer("stride", Some(1)))
        .with(Parameter::integer("padding", Some(0))),
    ]
}

fn attention() -> Vec<Entry> {
    vec![
        entry!(attention<T: floats>(q: T, k: T, v: T) -> (out: T),
            "scaled dot-product attention, with grouped heads and an optional causal mask",
            |constants| crate::attention_kernel::<T>(constants == [Value::Bool(true)]))
        .with(Parameter::float("scale", None))
        .with(Parameter::flag("causal")),
        entry!(paged_attention<T: floats>(q: T, k_pages: T, v_pages: T, table: i64, lengths: i64) -> (out: T),
            "attention for one query a sequence, over a cache that is kept in pages",
            |_| crate::paged_attention_kernel::<T>())
        .with(Parameter::float("scale", None)),
    ]
}

fn experts() -> Vec<Entry> {
    vec![
        entry!(moe<T: floats>(
            x: bf16, routes: i64, weights: T, expert_map: i64, w13: f4e2m1, s13: e8m0, w2: f4e2m1, s2: e8m0
        ) -> (y: bf16),
            "the weighted sum of the SwiGLU experts that each token is routed to", |_| crate::moe_kernel::<T>())
        .with(Parameter::float("limit", None)),
    ]
}
