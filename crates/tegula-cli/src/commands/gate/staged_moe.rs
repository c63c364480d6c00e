//! The library's `moe` as separate launches, for a few tokens: each route is a product of one row.

#![allow(clippy::too_many_arguments)]

use tegula::prelude::*;

/// How many weights share one scale.
pub(super) const GROUP: i64 = 32;

#[kernel]
pub(super) fn gate_up(
    x: &[bf16; (tokens, hidden)],
    routes: &[i64; (tokens, top)],
    expert_map: &[i64; all_experts],
    w13: &[f4e2m1; (experts, 2 * inner, hidden)],
    s13: &[e8m0; (experts, 2 * inner, hidden / GROUP)],
    gates: &mut [bf16; (tokens, top, inner)],
    ups: &mut [bf16; (tokens, top, inner)],
) {
    for_local_routes(routes, expert_map, (inner, tokens, top), |token, pick, expert, j| {
        let (gate, up) = project((w13, s13), expert, (j, inner), hidden, |l| x.load((token, l)));
        gates.store((token, pick, j), gate);
        ups.store((token, pick, j), up);
    });
}

#[kernel]
pub(super) fn activation(
    routes: &[i64; (tokens, top)],
    expert_map: &[i64; all_experts],
    gates: &[bf16; (tokens, top, inner)],
    ups: &[bf16; (tokens, top, inner)],
    h: &mut [bf16; (tokens, top, inner)],
    limit: f32,
) {
    for_local_routes(routes, expert_map, (inner, tokens, top), |token, pick, _, j| {
        let at = (token, pick, j);
        h.store(at, swiglu(gates.load(at), ups.load(at), limit));
    });
}

/// [`gate_up`] and [`activation`] as one launch.
#[kernel]
pub(super) fn gate_up_activation(
    x: &[bf16; (tokens, hidden)],
    routes: &[i64; (tokens, top)],
    expert_map: &[i64; all_experts],
    w13: &[f4e2m1; (experts, 2 * inner, hidden)],
    s13: &[e8m0; (experts, 2 * inner, hidden / GROUP)],
    h: &mut [bf16; (tokens, top, inner)],
    limit: f32,
) {
    for_local_routes(routes, expert_map, (inner, tokens, top), |token, pick, expert, j| {
        let (gate, up) = project((w13, s13), expert, (j, inner), hidden, |l| x.load((token, l)));
        h.store((token, pick, j), swiglu(gate, up, limit));
    });
}

#[kernel]
pub(super) fn down(
    h: &[bf16; (tokens, top, inner)],
    routes: &[i64; (tokens, top)],
    expert_map: &[i64; all_experts],
    w2: &[f4e2m1; (experts, hidden, inner)],
    s2: &[e8m0; (experts, hidden, inner / GROUP)],
    parts: &mut [bf16; (tokens, top, hidden)],
) {
    for_local_routes(routes, expert_map, (hidden, tokens, top), |token, pick, expert, j| {
        let part = serial(inner, zeros::<f32>(j), |acc, l| {
            mma(h.load((token, pick, l)), weights_of((w2, s2), expert, j.index(), l), acc)
        });
        parts.store((token, pick, j), part.cast());
    });
}

#[kernel]
pub(super) fn combine(
    parts: &[bf16; (tokens, top, hidden)],
    routes: &[i64; (tokens, top)],
    weights: &[f32; (tokens, top)],
    expert_map: &[i64; all_experts],
    y: &mut [bf16; (tokens, hidden)],
) {
    parallel((tokens.each(), hidden), |(token, j)| {
        let total = serial(top.each(), zeros::<f32>(j), |total, pick| {
            let part = weights.load((token, pick)) * parts.load((token, pick, j)).cast();
            expert_map.load_or(routes.load((token, pick)), -1).ge(0).select(total + part, total)
        });
        y.store((token, j), total.cast());
    });
}

/// Runs `body` on each token and pick whose expert is here, with that expert and a block of `columns`.
fn for_local_routes(
    routes: In<i64>,
    expert_map: In<i64>,
    (columns, tokens, top): (Axis, Axis, Axis),
    body: impl Fn(Tile<i64>, Tile<i64>, Tile<i64>, Block),
) {
    parallel((columns, tokens.each(), top.each()), |(j, token, pick)| {
        let expert = expert_map.load_or(routes.load((token, pick)), -1);
        when(expert.ge(0), || body(token, pick, expert, j));
    });
}

type Mxfp4 = (In<f4e2m1>, In<e8m0>);

fn weights_of((weights, scales): Mxfp4, expert: Tile<i64>, row: Tile<i64>, l: Block) -> Tile<bf16> {
    (weights.load((expert, row, l)).cast::<f32>() * scales.load((expert, row, l / GROUP)).cast()).cast()
}

/// The products of one token with a block of an expert's gate rows, and with that of its up rows.
fn project(
    w13: Mxfp4,
    expert: Tile<i64>,
    (j, inner): (Block, Axis),
    hidden: Axis,
    input: impl Fn(Block) -> Tile<bf16>,
) -> (Tile<bf16>, Tile<bf16>) {
    let (gate, up) = serial(hidden, (zeros::<f32>(j), zeros::<f32>(j)), |(gate, up), l| {
        let add = |row, acc| mma(input(l), weights_of(w13, expert, row, l), acc);
        (add(j.index(), gate), add(j + inner.len(), up))
    });
    (gate.cast(), up.cast())
}

fn swiglu(gate: Tile<bf16>, up: Tile<bf16>, limit: Tile<f32>) -> Tile<bf16> {
    let (gate, up) = (gate.cast::<f32>().minimum(limit), up.cast::<f32>().clamp(-limit, limit));
    ((gate / (1.0 + (-gate).exp())).cast::<bf16>().cast::<f32>() * up).cast()
}
