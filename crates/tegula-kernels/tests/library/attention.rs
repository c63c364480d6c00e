//! Attention.

use tegula::DType::{BF16, F16, F32};
use tegula::{Arg, ErrorKind, Tensor};
use tegula_kernels::catalogue::Value;

use crate::harness::{Array, Case, Expected, case, check, drift, exactly, rounding, within};
use crate::placement::Layout::{Dense, Flipped, Offset, Stepped, Transposed};
use crate::products::dot;

/// Batch, key heads, query heads for each of those, queries, keys, the width of a key and that of a value.
const CASES: &[Case<7>] = &[
    case(F32, [2, 1, 2, 7, 11, 5, 6], &[Dense]),
    case(F32, [1, 2, 1, 11, 4, 5, 6], &[Dense]),
    case(F32, [1, 1, 2, 0, 11, 5, 6], &[Dense]),
    case(F32, [1, 1, 2, 7, 0, 5, 6], &[Dense]),
    case(F32, [1, 1, 1, 1, 1, 1, 1], &[Dense]),
    case(F32, [1, 2, 1, 9, 9, 4, 3], &[Transposed, Dense]),
    case(F32, [2, 1, 1, 5, 10, 3, 7], &[Flipped, Stepped]),
    case(F16, [1, 1, 3, 6, 13, 8, 8], &[Offset]),
    case(BF16, [1, 2, 2, 5, 9, 7, 4], &[Dense, Transposed]),
    case(F32, [1, 2, 1, 203, 301, 32, 24], &[Dense]),
    case(F32, [1, 2, 4, 1, 2053, 80, 80], &[Dense]),
    case(F32, [2, 2, 3, 1, 37, 5, 6], &[Dense, Stepped]),
    case(F32, [1, 1, 2, 1, 0, 5, 6], &[Dense]),
    case(BF16, [2, 1, 7, 1, 1100, 64, 64], &[Dense]),
    case(BF16, [1, 1, 2, 130, 130, 64, 64], &[Dense]),
];

fn inputs(case: &Case<7>) -> [Array; 3] {
    let [batch, kv_heads, group, queries, keys, d, dv] = case.sizes;
    [
        Array::random(1, &[batch, kv_heads * group, queries, d], 2.0),
        Array::random(2, &[batch, kv_heads, keys, d], 2.0),
        Array::random(3, &[batch, kv_heads, keys, dv], 2.0),
    ]
}

fn reference(case: &Case<7>, inputs: &[Array], scale: f64, causal: bool) -> Vec<Expected> {
    let [_, _, group, queries, keys, _, dv] = case.sizes;
    // The weights may be rounded to the inputs' type before they meet the values.
    let weight_rounding = rounding(case.dtype).0 / rounding(F32).0;
    let attend = |(number, query): (usize, &[f64])| -> Vec<Expected> {
        let first_key = number / queries / group * keys;
        let visible = if causal { (number % queries + keys + 1).saturating_sub(queries) } else { keys };
        if visible == 0 {
            return vec![exactly(0.0); dv];
        }
        let seen = first_key..first_key + visible;
        let scores: Vec<Expected> = seen.clone().map(|key| dot(query, inputs[1].row(key).iter())).collect();
        let top = scores.iter().map(|score| score.value * scale).fold(f64::NEG_INFINITY, f64::max);
        let weights: Vec<f64> = scores.iter().map(|score| (score.value * scale - top).exp()).collect();
        let total: f64 = weights.iter().sum();
        let score_slack = scores.iter().map(|score| score.slack * scale.abs()).fold(0.0, f64::max);
        let growth = 1.0 + (64.0 + 2.0 * score_slack + 2.0 * weight_rounding) / drift(visible);
        let mixed = |column| dot(&weights, seen.clone().map(|key| &inputs[2].row(key)[column]));
        (0..dv).map(mixed).map(|sum| within(sum.value / total, sum.slack / total * growth)).collect()
    };
    inputs[0].rows().enumerate().flat_map(attend).collect()
}

fn check_attention(case: &Case<7>, inputs: &[Array], scale: f64, causal: bool) {
    let values = [Value::Float(scale), Value::Bool(causal)];
    check("attention", case, inputs, &values, |inputs| reference(case, inputs, scale, causal));
}

#[test]
fn without_a_mask() {
    CASES.iter().for_each(|case| check_attention(case, &inputs(case), 0.25, false));
}

#[test]
fn causal() {
    CASES.iter().for_each(|case| check_attention(case, &inputs(case), 0.25, true));
}

#[test]
fn any_scale_is_safe() {
    for scale in [64.0, 0.0, -0.5] {
        for causal in [false, true] {
            check_attention(&CASES[0], &inputs(&CASES[0]), scale, causal);
        }
    }
}

#[test]
fn a_nan_reaches_only_the_queries_that_see_it() {
    let [mut q, mut k, v] = inputs(&CASES[0]);
    q.values[0] = f64::NAN;
    *k.values.last_mut().unwrap() = f64::NAN;
    check_attention(&CASES[0], &[q, k, v], 0.25, true);
}

#[test]
fn paged_attention_follows_the_table_and_reads_nothing_past_a_length() {
    // Sequences, key heads, query heads for each of those, slots, the rows of a page, and the two widths.
    for paged in
        [case(F32, [5, 2, 3, 4, 3, 5, 6], &[Dense, Flipped]), case(BF16, [2, 1, 4, 70, 16, 64, 64], &[Dense])]
    {
        let [batch, kv_heads, group, slots, page, d, dv] = paged.sizes;
        let (pages, room) = (batch * slots, (slots * page) as f64);
        let mut table: Vec<f64> = (0..pages).rev().map(|number| number as f64).collect();
        (table[1], table[slots + 2]) = (-1.0, 1e15);
        let lengths = [room - 4.0, room + 9.0, 0.0, -3.0, 1.0][..batch].to_vec();
        let [mut k, mut v] =
            [d, dv].map(|width| Array::random(width as u64, &[pages, kv_heads, page, width], 2.0));
        let last_of_first = (table[slots - 1] as usize * kv_heads + 1) * page - 1;
        (k.values[last_of_first * d], v.values[last_of_first * dv]) = (f64::NAN, f64::NAN);
        let (table, lengths) = (
            Array { shape: vec![batch, slots], values: table },
            Array { shape: vec![batch], values: lengths },
        );
        let inputs = [Array::random(1, &[batch, kv_heads * group, d], 2.0), k, v, table, lengths];

        check("paged_attention", &paged, &inputs, &[Value::Float(0.25)], |inputs| {
            let attend = |sequence: usize| {
                let keys = inputs[4][sequence].clamp(0.0, room) as usize;
                let gathered = |cache: &Array| {
                    let row = |place: usize| match inputs[3].row(sequence)[place % keys / page] {
                        number if number < 0.0 || number >= pages as f64 => vec![0.0; cache.columns()],
                        number => cache
                            .row((number as usize * kv_heads + place / keys) * page + place % keys % page)
                            .to_vec(),
                    };
                    Array {
                        shape: vec![kv_heads * keys, cache.columns()],
                        values: (0..kv_heads * keys).flat_map(row).collect(),
                    }
                };
                let heads = kv_heads * group;
                let queries = Array {
                    shape: vec![heads, d],
                    values: inputs[0][sequence * heads * d..][..heads * d].to_vec(),
                };
                let dense = case(paged.dtype, [1, kv_heads, group, 1, keys, d, dv], &[Dense]);
                reference(&dense, &[queries, gathered(&inputs[1]), gathered(&inputs[2])], 0.25, false)
            };
            (0..batch).flat_map(attend).collect()
        });
    }
}

#[test]
fn only_decoding_over_a_long_cache_is_cut_into_runs() {
    for device in tegula_testing::devices_but(&["reference"]) {
        for (queries, keys, is_cut) in [(1, 4096, true), (1, 60, false), (2, 4096, false)] {
            let zeros = |heads, length| Tensor::<f32>::zeros(&device, [1, heads, length, 64]).unwrap();
            let (q, cache, mut out) = (zeros(4, queries), zeros(1, keys), zeros(4, queries));
            let args = [
                Arg::input(&q),
                Arg::input(&cache),
                Arg::input(&cache),
                Arg::output(&mut out),
                Arg::scalar(1.0_f32),
            ];
            let explanation = tegula_kernels::attention_kernel::<f32>(true).explain(&args).unwrap();
            assert_eq!(explanation.ir().contains("of runs"), is_cut, "{}", explanation.ir());
            assert_eq!(explanation.ir().matches(" mma ").count(), 2, "only one arm is compiled");
        }
    }
}

#[test]
fn heads_must_form_whole_groups() {
    for device in tegula_testing::devices() {
        let heads = |count| Tensor::<f32>::zeros(&device, [1, count, 2, 4]).unwrap();
        for kv_heads in [4, 0] {
            let (k, v) = (heads(kv_heads), heads(kv_heads));
            let error = tegula_kernels::attention(&heads(6), &k, &v, &mut heads(6), 1.0, false).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Argument);
            assert!(error.message().contains(&format!("`heads` = 6, `kv_heads` = {kv_heads}")), "{error}");
        }
    }
}
