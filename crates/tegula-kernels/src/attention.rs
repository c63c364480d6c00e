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
    let prefill = || {
        parallel((batch.each(), heads.each(), queries), |(b, h, i)| {
            let query = q.load((b, h, i, d));
            let seen = if causal { keys.range(0, i.end() + shift) } else { keys };
            let mix = serial(seen, nothing_seen(i, dv), |mix, j| {
                // Scaling comes before the maximum, so that `scale` may have any sign.
                let mut scores = dot(query, k.load((b, h / group, j, d)), d) * rate;
                if causal {
                    scores = j.le(i + shift).select(scores, f32::NEG_INFINITY);
                }
                absorb(mix, scores, j, || v.load((b, h / group, j, dv)))
            });
            out.store((b, h, i, dv), normalise(mix));
        });
    };
    // One query sees every key, and the heads of a group take the place of the queries.
    let members = axis(group).named("group");
    let decode = || {
        parallel((batch.each(), kv_heads.each(), members), |(b, h, i)| {
            let query = q.load((b, h * members.len() + i, 0, d));
            let step = |mix, j: Block| {
                let scores = dot(query, k.load((b, h, j, d)), d) * rate;
                absorb(mix, scores, j, || v.load((b, h, j, dv)))
            };
            let mix = fold(keys, nothing_seen(i, dv), step, merge);
            out.store((b, h * members.len() + i, 0, dv), normalise(mix));
        });
    };
    branch(queries.len().eq(1), decode, prefill);
}

/// [`attention`] for one query a sequence, whose keys and values lie in pages.
///
/// Sequence `b` has `lengths[b]` keys, of which key `j` is row `j % page` of the page `table[b, j / page]`. A length
/// is clamped to what its slots hold, and a page that does not exist reads as zeros.
#[kernel]
pub fn paged_attention<T: Float<Wide = f32>>(
    q: &[T; (batch, heads, d)],
    k_pages: &[T; (pages, kv_heads, page, d)],
    v_pages: &[T; (pages, kv_heads, page, dv)],
    table: &[i64; (batch, slots)],
    lengths: &[i64; batch],
    out: &mut [T; (batch, heads, dv)],
    scale: f32,
) {
    require((heads.len() % kv_heads.len()).eq(0), "`heads` must be a multiple of `kv_heads`");
    let members = axis(heads.len() / kv_heads.len()).named("group");
    let keys = axis(slots.len() * page.len()).named("keys");
    let rate = scale * LOG2_E;
    parallel((batch.each(), kv_heads.each(), members), |(b, h, i)| {
        let query = q.load((b, h * members.len() + i, d));
        let step = |mix, j: Block| {
            let slot = j / page.len();
            let (number, row) = (table.load((b, slot)), j - slot * page.len());
            let scores = dot(query, k_pages.load((number, h, row, d)), d) * rate;
            absorb(mix, scores, j, || v_pages.load((number, h, row, dv)))
        };
        let mix = fold(keys.range(0, lengths.load(b)), nothing_seen(i, dv), step, merge);
        out.store((b, h * members.len() + i, dv), normalise(mix));
    });
}

/// A softmax in the making: each query's greatest score, and the sums of its weights and of its weighted values.
/// Scores are to base 2, and weights are relative to the greatest.
type Mix = (Tile<f32>, Tile<f32>, Tile<f32>);

fn nothing_seen(queries: Block, width: Axis) -> Mix {
    (full(queries, f32::NEG_INFINITY), zeros(queries), zeros((queries, width)))
}

/// Takes in a block of keys. The values are loaded last, so that they are held for the shortest time.
fn absorb<T: Float<Wide = f32>>(
    (top, total, acc): Mix,
    scores: Tile<f32>,
    keys: Block,
    values: impl Fn() -> Tile<T>,
) -> Mix {
    let new_top = top.maximum(scores.max(keys));
    let base = finite_base(new_top);
    let (weights, fade) = ((scores - base).exp2_approx(), (top - base).exp2_approx());
    let acc = mma(weights.cast(), values(), acc * fade);
    (new_top, total * fade + weights.sum(keys), acc)
}

fn merge(first: Mix, second: Mix) -> Mix {
    let top = first.0.maximum(second.0);
    let [first_fade, second_fade] = [first.0, second.0].map(|own| (own - finite_base(top)).exp2_approx());
    (top, first.1 * first_fade + second.1 * second_fade, first.2 * first_fade + second.2 * second_fade)
}

/// A row with nothing but −∞ so far would subtract −∞ from itself.
fn finite_base(top: Tile<f32>) -> Tile<f32> {
    top.eq(f32::NEG_INFINITY).select(0.0, top)
}

fn normalise<T: Float>((_, total, acc): Mix) -> Tile<T> {
    total.eq(0.0).select(0.0, acc * (1.0 / total)).cast()
}
