//! Attention.

use std::f32::consts::LOG2_E;

use tegula::prelude::*;

/// `out = softmax(scale · q · kᵀ) · v`, for each batch and head, without ever holding all the scores.
///
/// Consecutive query heads share a key and value head, so `kv_heads` must divide `heads`. The `causal` mask is
/// aligned bottom right: the last query sees every key. A query that sees no key, or only scores of −∞, gets 0.
#[kernel]
pub fn attention<T: Float<Wide = f32>>(
    q: &[T; (batch, heads, queries, d)],
    k: &[T; (batch, kv_heads, keys, d)],
    v: &[T; (batch, kv_heads, keys, dv)],
    out: &mut [T; (batch, heads, queries, dv)],
    scale: f32,
    #[constant] causal: bool,
) {
    require((heads.len() % kv_heads.len()).eq(0), "`heads` must be a multiple of `kv_heads`");
    let group = heads.len() / kv_heads.len();
    let shift = keys.len() - queries.len();
    let rate = scale * LOG2_E;
    parallel((batch.each(), heads.each(), queries), |(b, h, i)| {
        let query = q.load((b, h, i, d));
        let seen = if causal { keys.range(0, i.end() + shift) } else { keys };
        let init = (full::<f32>(i, f32::NEG_INFINITY), zeros::<f32>(i), zeros::<f32>((i, dv)));
        let (_, total, acc) = serial(seen, init, |(top, total, acc), j| {
            // Scaling comes before the maximum, so that `scale` may have any sign.
            let mut scores = dot(query, k.load((b, h / group, j, d)), d) * rate;
            if causal {
                scores = j.le(i + shift).select(scores, f32::NEG_INFINITY);
            }
            let new_top = top.maximum(scores.max(j));
            // A row with nothing but −∞ so far would subtract −∞ from itself.
            let base = new_top.eq(f32::NEG_INFINITY).select(0.0, new_top);
            let (weights, fade) = ((scores - base).exp2_approx(), (top - base).exp2_approx());
            let acc = mma(weights.cast(), v.load((b, h / group, j, dv)), acc * fade);
            (new_top, total * fade + weights.sum(j), acc)
        });
        out.store((b, h, i, dv), total.eq(0.0).select(0.0, acc * (1.0 / total)).cast());
    });
}
