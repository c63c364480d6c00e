//! A mixture of experts in four nests, which needs `top_k`, scatters and a `parallel` over loaded bounds together.

use tegula::prelude::*;

use super::assert_writes;

/// Each token goes through the matrices of its `top` best experts, weighted by their scores.
#[kernel]
fn mixture(
    x: &[f32; (tokens, d)],
    scores: &[f32; (tokens, experts)],
    w: &[f32; (experts, f, d)],
    y: &mut [f32; (tokens, f)],
    #[constant] top: i64,
) {
    let (pick, routes) = (axis(top), axis(tokens.len() * top));
    let (choice, weight) = (scratch::<i64>((tokens, pick)), scratch::<f32>((tokens, pick)));
    let (count, first) = (scratch::<i64>(experts), scratch::<i64>(experts));
    let (source, results) = (scratch::<i64>(routes), scratch::<f32>((routes, f)));
    let chose = |e: Tile<i64>| choice.load((routes / top, routes % top)).eq(e);

    parallel(tokens, |t| {
        let (best, id) = scores.load((t, experts)).top_k(experts, pick);
        choice.store((t, pick), id);
        weight.store((t, pick), best);
        count.atomic_add(id, 1);
    });
    parallel(experts.each(), |e| {
        let start = experts.lt(e).select(count.load(experts), 0).sum(experts);
        first.store(e, start);
        source.scatter_if(start + chose(e).cast::<i64>().cumsum(routes) - 1, routes, chose(e));
    });
    parallel(experts.each(), |e| {
        parallel((routes.range(first.load(e), first.load(e) + count.load(e)), f), |(r, j)| {
            let step = |acc, l: Block| mma(x.load((source.load(r) / top, l)), w.load((e, j, l)), acc);
            results.scatter((source.load(r), j), serial(d, zeros((r, j)), step));
        });
    });
    parallel((tokens, f), |(t, j)| {
        y.store((t, j), (results.load((t * top + pick, j)) * weight.load((t, pick))).sum(pick));
    });
}

#[test]
fn tokens_reach_their_experts_and_come_back() {
    let (tokens, experts, f, d) = (13, 5, 19, 11);
    let small =
        |count: usize, step: usize| Vec::from_iter((0..count).map(|place| (place * step % 7) as f32 - 3.0));
    let (x, scores, w) = (small(tokens * d, 3), small(tokens * experts, 2), small(experts * f * d, 5));
    let mut expected = Vec::new();
    for (row, scores) in x.chunks(d).zip(scores.chunks(experts)) {
        let mut order = Vec::from_iter(0..experts);
        order.sort_by(|&left, &right| scores[right].total_cmp(&scores[left]));
        let product = |expert: usize, j: usize| -> f32 {
            row.iter().zip(&w[(expert * f + j) * d..]).map(|(x, w)| x * w).sum()
        };
        expected.extend(
            (0..f).map(|j| order[..2].iter().map(|&expert| scores[expert] * product(expert, j)).sum::<f32>()),
        );
    }
    assert_writes([tokens, f], &expected, |device, y| {
        let (x, scores) = (
            Tensor::from_slice(device, &x, [tokens, d])?,
            Tensor::from_slice(device, &scores, [tokens, experts])?,
        );
        mixture(&x, &scores, &Tensor::from_slice(device, &w, [experts, f, d])?, y, 2)
    });
}
