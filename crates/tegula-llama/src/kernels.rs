//! The model's own kernels. Each serves both a whole prompt and a single token.
//!
//! Weights are read in the type `W` that they were published in, and are widened on their way into a product.
//! Everything else is `f32`. `length` counts the tokens so far, these included. It is a tensor, so that one
//! recorded step is right at every position.

use tegula::prelude::*;

/// Starts the residual stream `x` from the tokens' embeddings, and counts them into `length`.
#[kernel]
pub(crate) fn embed<W: Float>(
    ids: &[i64; tokens],
    table: &[W; (vocabulary, hidden)],
    x: &mut [f32; (tokens, hidden)],
    length: &mut [i64; ()],
) {
    parallel(tokens, |t| x.store((t, hidden), table.load((ids.load(t), hidden)).cast()));
    length.store((), length.load(()) + tokens.len());
}

/// Normalises `x` and projects it to queries, keys and values. Queries and keys are turned by their position's
/// angles, and keys and values go straight into the cache.
#[kernel]
pub(crate) fn project_heads<W: Float>(
    x: &[f32; (tokens, hidden)],
    gain: &[f32; hidden],
    wq: &[W; (heads * d, hidden)],
    wk: &[W; (kv_heads * d, hidden)],
    wv: &[W; (kv_heads * d, hidden)],
    turns: &[f32; (capacity, 2, d / 2)],
    length: &[i64; ()],
    queries: &mut [f32; (heads, tokens, d)],
    keys: &mut [f32; (kv_heads, capacity, d)],
    values: &mut [f32; (kv_heads, capacity, d)],
    eps: f32,
) {
    let half = axis(d.len() / 2).named("half");
    let start = length.load(()) - tokens.len();
    let project = |w: In<W>, out: Out<f32>, heads: Axis, first_row: Tile<i64>, turn: bool| {
        parallel((heads.each(), tokens, half), |(h, t, i)| {
            let row = Normed::new(x.load((t, hidden)), gain, hidden, eps);
            let mut low = row.times(w, h * d.len() + i);
            let mut high = row.times(w, h * d.len() + i + half.len());
            if turn {
                let (cos, sin) = (turns.load((start + t, 0, i)), turns.load((start + t, 1, i)));
                (low, high) = (low * cos - high * sin, high * cos + low * sin);
            }
            out.store((h, first_row + t, i), low);
            out.store((h, first_row + t, i + half.len()), high);
        });
    };
    project(wq, queries, heads, zeros(()), true);
    project(wk, keys, kv_heads, start, true);
    project(wv, values, kv_heads, start, false);
}

/// Attention of the newest token over the cache. The heads of a group read their keys and values together.
#[kernel]
pub(crate) fn attend_newest(
    queries: &[f32; (kv_heads, group, d)],
    keys: &[f32; (kv_heads, capacity, d)],
    values: &[f32; (kv_heads, capacity, d)],
    length: &[i64; ()],
    out: &mut [f32; (kv_heads, group, d)],
    scale: f32,
) {
    parallel((kv_heads.each(), group), |(h, g)| {
        let query = queries.load((h, g, d)) * scale;
        let step = |mix, j: Block| {
            let scores = dot(query, keys.load((h, j, d)), d);
            let top = scores.max(j);
            let weights = (scores - top).exp();
            merge(mix, [top, weights.sum(j), dot(weights, values.load((h, j, d)), j)])
        };
        let nothing = [full(g, f32::MIN), zeros(g), zeros((g, d))];
        let [_, total, sum] = fold(capacity.range(0, length.load(())), nothing, step, merge);
        out.store((h, g, d), sum / total);
    });
}

/// A softmax over some keys: their top score, and relative to it the sums of weights and of weighted values.
type Mix = [Tile<f32>; 3];

fn merge([top_a, total_a, sum_a]: Mix, [top_b, total_b, sum_b]: Mix) -> Mix {
    let top = top_a.maximum(top_b);
    let (fade_a, fade_b) = ((top_a - top).exp(), (top_b - top).exp());
    [top, total_a * fade_a + total_b * fade_b, sum_a * fade_a + sum_b * fade_b]
}

/// `y = silu(n · gateᵀ) · (n · upᵀ)`, where `n` is `x` normalised.
#[kernel]
pub(crate) fn project_gated<W: Float>(
    x: &[f32; (tokens, hidden)],
    gain: &[f32; hidden],
    gate: &[W; (inner, hidden)],
    up: &[W; (inner, hidden)],
    y: &mut [f32; (tokens, inner)],
    eps: f32,
) {
    parallel((tokens, inner), |(t, j)| {
        let row = Normed::new(x.load((t, hidden)), gain, hidden, eps);
        let (gate, up) = (row.times(gate, j.index()), row.times(up, j.index()));
        y.store((t, j), gate * gate.sigmoid() * up);
    });
}

/// `x += y · wᵀ`
#[kernel]
pub(crate) fn add_projection<W: Float>(
    y: &[f32; (tokens, inner)],
    w: &[W; (hidden, inner)],
    x: &mut [f32; (tokens, hidden)],
) {
    parallel((tokens, hidden), |(t, j)| {
        x.store((t, j), x.load((t, j)) + dot(y.load((t, inner)), w.load((j, inner)).cast(), inner));
    });
}

/// `logits = n · wᵀ`, where `n` is `x` normalised.
#[kernel]
pub(crate) fn project_logits<W: Float>(
    x: &[f32; (tokens, hidden)],
    gain: &[f32; hidden],
    w: &[W; (vocabulary, hidden)],
    logits: &mut [f32; (tokens, vocabulary)],
    eps: f32,
) {
    parallel((tokens, vocabulary), |(t, j)| {
        logits.store((t, j), Normed::new(x.load((t, hidden)), gain, hidden, eps).times(w, j.index()));
    });
}

/// The likeliest token, or −1 if a logit is NaN or +∞.
#[kernel]
pub(crate) fn choose(logits: &[f32; (tokens, vocabulary)], ids: &mut [i64; tokens]) {
    parallel(tokens, |t| {
        let best = logits.load((t, vocabulary)).argmax(vocabulary);
        ids.store(t, logits.load((t, best)).lt(f32::INFINITY).select(best, -1));
    });
}

/// Rows after RMSNorm. Their scale is applied after a product, which therefore need not wait for it.
struct Normed {
    rows: Tile<f32>,
    scale: Tile<f32>,
    hidden: Axis,
}

impl Normed {
    fn new(x: Tile<f32>, gain: In<f32>, hidden: Axis, eps: Tile<f32>) -> Self {
        Self { rows: x * gain.load(hidden), scale: ((x * x).mean(hidden) + eps).rsqrt(), hidden }
    }

    /// The products with the rows of `w` that `outputs` names.
    fn times<W: Float>(&self, w: In<W>, outputs: Tile<i64>) -> Tile<f32> {
        dot(self.rows, w.load((outputs, self.hidden)).cast(), self.hidden) * self.scale
    }
}
