//! Attention with a mask of its own.

use std::f32::consts::LOG2_E;

use tegula::prelude::*;

use crate::{Contender, Outcome, check, compare, random};

const WIDTH: usize = 128;
const GROUP: usize = 4;
const CHECKED_QUERIES: usize = 64;
/// Large enough for a few keys to dominate, so that a misplaced edge of the window shows.
const SCALE: f32 = 0.5;

/// Causal attention in which a query sees only the `window` keys that end at its own position.
#[kernel]
fn sliding_window<T: Float<Wide = f32>>(
    q: &[T; (batch, heads, queries, d)],
    k: &[T; (batch, kv_heads, keys, d)],
    v: &[T; (batch, kv_heads, keys, dv)],
    out: &mut [T; (batch, heads, queries, dv)],
    scale: f32,
    window: i64,
) {
    require((heads.len() % kv_heads.len()).eq(0), "`heads` must be a multiple of `kv_heads`");
    require(scale.gt(0.0), "`scale` must be positive");
    let group = heads.len() / kv_heads.len();
    let shift = keys.len() - queries.len();
    let rate = scale * LOG2_E;
    parallel((batch.each(), heads.each(), queries), |(b, h, i)| {
        let query = q.load((b, h, i, d));
        let seen = keys.range(i.start() + shift - window + 1, i.end() + shift);
        let init = (full::<f32>(i, f32::NEG_INFINITY), zeros::<f32>(i), zeros::<f32>((i, dv)));
        let (_, total, acc) = serial(seen, init, |(top, total, acc), j| {
            let scores = mma(query, k.load((b, h / group, j, d)), zeros::<f32>((i, j)));
            let visible = j.le(i + shift) & j.gt(i + shift - window);
            let scores = visible.select(scores, f32::NEG_INFINITY);
            let new_top = top.maximum(scores.max(j));
            // A row that has seen no key yet would subtract −∞ from itself.
            let base = new_top.eq(f32::NEG_INFINITY).select(0.0, new_top);
            let (weights, fade) =
                (((scores - base) * rate).exp2_approx(), ((top - base) * rate).exp2_approx());
            let acc = mma(weights.cast(), v.load((b, h / group, j, dv)), acc * fade);
            (new_top, total * fade + weights.sum(j), acc)
        });
        out.store((b, h, i, dv), total.eq(0.0).select(0.0, acc / total).cast());
    });
}

/// One query's result in f64, from the keys and values that it sees.
fn attend(query: &[bf16], keys: &[bf16], values: &[bf16]) -> Vec<f64> {
    let (mut mixed, mut total) = (vec![0.0; WIDTH], 0.0);
    for (key, value) in keys.chunks(WIDTH).zip(values.chunks(WIDTH)) {
        let score: f64 = query.iter().zip(key).map(|(left, right)| left.to_f64() * right.to_f64()).sum();
        let weight = (f64::from(SCALE) * score).exp();
        total += weight;
        mixed.iter_mut().zip(value).for_each(|(sum, element)| *sum += weight * element.to_f64());
    }
    mixed.iter().map(|sum| sum / total).collect()
}

pub(crate) fn run(device: &Device, heads: usize, length: usize, window: usize) -> Outcome {
    println!("Causal attention of {heads} heads over {length} keys, with a window of {window} and without");
    let (shape, shared_shape) = ([1, heads, length, WIDTH], [1, heads / GROUP, length, WIDTH]);
    let (host_q, q) = random(device, &shape, 1)?;
    let (host_k, k) = random(device, &shared_shape, 2)?;
    let (host_v, v) = random(device, &shared_shape, 3)?;
    let (mut out, mut causal_out) = (Tensor::zeros(device, shape)?, Tensor::zeros(device, shape)?);

    sliding_window(&q, &k, &v, &mut out, SCALE, window as i64)?;
    let found = out.to_vec()?;
    let mut generator = fastrand::Rng::with_seed(0);
    let sampled = (0..CHECKED_QUERIES).map(|_| [generator.usize(..heads), generator.usize(..length)]);
    for [head, position] in sampled.chain([[0, 0], [0, window - 1], [0, window], [heads - 1, length - 1]]) {
        let start = (head * length + position) * WIDTH;
        let last_seen = head / GROUP * length + position;
        let seen = (last_seen - position.min(window - 1)) * WIDTH..(last_seen + 1) * WIDTH;
        let expected = attend(&host_q[start..][..WIDTH], &host_k[seen.clone()], &host_v[seen]);
        // The weights are rounded to bf16, and their errors follow the size of the whole row.
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        for (column, &expected) in expected.iter().enumerate() {
            let slack = bf16::EPSILON.to_f64() * largest;
            check("sliding_window", &[head, position, column], found[start + column], expected, slack)?;
        }
    }

    // Only the pairs of a query and a key that it sees count.
    let operations =
        |reach: usize| 4 * heads * WIDTH * (1..=length).map(|seen| seen.min(reach)).sum::<usize>();
    let launch = &mut || sliding_window(&q, &k, &v, &mut out, SCALE, window as i64);
    let variation = Contender { name: "sliding_window", operations: operations(window), launch };
    let launch = &mut || tegula_kernels::attention(&q, &k, &v, &mut causal_out, SCALE, true);
    compare(device, variation, Contender { name: "attention", operations: operations(length), launch })
}
