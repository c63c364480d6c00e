//! A mixture of experts.
//!
//! The routes are first dealt into *groups*, each of one expert's routes in their order, so that a group is one
//! matrix product. With room for two in a group:
//!
//! ```text
//! local expert of each route   1  −  0  1  1
//! groups                       expert 0: [2]   expert 1: [0, 3]   expert 1: [4]
//! ```

use tegula::prelude::*;

use crate::quantised::{GROUP, mma_mxfp4};

/// Beyond this many routes in a group, reading the weights once more costs little.
const LARGEST_GROUP: i64 = 64;

/// For each token, the weighted sum of the SwiGLU experts that it is routed to.
///
/// `expert_map` gives each expert's place in the weights, or −1 if it lives elsewhere. A route to such an expert,
/// or to one that does not exist, adds nothing. `w13` has the gate rows and then the up rows, and each 32 weights
/// of a row share a scale. With `R` for rounding to `bf16`, each route computes:
///
/// 1. `g = min(R(x · gate), limit)` and `u = clamp(R(x · up), −limit, limit)`;
/// 2. `h = R(R(g / (1 + exp(−g))) · u)`;
/// 3. `d = R(h · w2)`.
///
/// Then `y = R(Σ weight · d)`, summed in `f32` in the order of the routes.
#[kernel]
#[allow(clippy::too_many_arguments)]
pub fn moe<T: Float>(
    x: &[bf16; (tokens, hidden)],
    routes: &[i64; (tokens, top)],
    weights: &[T; (tokens, top)],
    expert_map: &[i64; all_experts],
    w13: &[f4e2m1; (experts, 2 * inner, hidden)],
    s13: &[e8m0; (experts, 2 * inner, hidden / GROUP)],
    w2: &[f4e2m1; (experts, hidden, inner)],
    s2: &[e8m0; (experts, hidden, inner / GROUP)],
    y: &mut [bf16; (tokens, hidden)],
    limit: f32,
) {
    let local = |token: Tile<i64>, pick: Tile<i64>| expert_map.load_or(routes.load((token, pick)), -1);
    let groups = Groups::deal(tokens, top, experts, local);
    let activations = scratch::<bf16>((groups.all, groups.slots, inner));
    let outputs = scratch::<bf16>((groups.all, groups.slots, hidden));

    groups.for_each(inner, |group, expert, slots, j| {
        let (token, zero) = (groups.tokens.load((group, slots)), zeros::<f32>((slots, j)));
        let (gate, up) = serial(hidden, (zero, zero), |(gate, up), l| {
            let input = x.load((token, l));
            let add = |row: Tile<i64>, acc| {
                mma_mxfp4(input, w13.load((expert, row, l)), s13.load((expert, row, l / GROUP)), acc)
            };
            (add(j.index(), gate), add(j + inner.len(), up))
        });
        let (gate, up) = (rounded(gate).minimum(limit), rounded(up).clamp(-limit, limit));
        activations.store((group, slots, j), (rounded(gate / (1.0 + (-gate).exp())) * up).cast());
    });
    groups.for_each(hidden, |group, expert, slots, j| {
        let down = serial(inner, zeros::<f32>((slots, j)), |acc, l| {
            let input = activations.load((group, slots, l));
            mma_mxfp4(input, w2.load((expert, j, l)), s2.load((expert, j, l / GROUP)), acc)
        });
        outputs.store((group, slots, j), down.cast());
    });
    parallel((tokens.each(), hidden), |(token, j)| {
        let total = serial(top.each(), zeros::<f32>(j), |total, pick| {
            let expert = local(token, pick);
            let (group, slot) = groups.place_of(expert, token * top.len() + pick);
            let part = weights.load((token, pick)).cast::<f32>() * outputs.load((group, slot, j)).cast();
            (expert.ge(0) & expert.lt(experts.len())).select(total + part, total)
        });
        y.store((token, j), total.cast());
    });
}

fn rounded(value: Tile<f32>) -> Tile<f32> {
    value.cast::<bf16>().cast()
}

#[derive(Clone, Copy)]
struct Groups {
    /// As many as any routing can need. Those left over are empty.
    all: Axis,
    slots: Axis,
    /// For each expert and route, how many of the routes up to and including that one go to the expert.
    ranks: Out<i32>,
    /// The first group of each expert.
    firsts: Out<i64>,
    /// The expert of each group.
    owners: Out<i64>,
    sizes: Out<i64>,
    /// The token in each slot of each group.
    tokens: Out<i64>,
}

impl Groups {
    fn deal(
        tokens: Axis,
        top: Axis,
        experts: Axis,
        local: impl Fn(Tile<i64>, Tile<i64>) -> Tile<i64>,
    ) -> Self {
        let routes = axis(tokens.len() * top.len()).named("routes");
        require(routes.len().le(i64::from(i32::MAX)), "fewer than 2^31 routes");
        // A few tokens seldom share an expert, and a product of one row is the quickest.
        let slots = axis((tokens.len() / 4).clamp(1, LARGEST_GROUP)).named("slots");
        let all = axis(routes.len().minimum(routes.len() / slots.len() + experts.len())).named("groups");
        let (ranks, firsts) = (scratch::<i32>((experts, routes)), scratch::<i64>(experts));
        let (owners, sizes, members) =
            (scratch::<i64>(all), scratch::<i64>(all), scratch::<i64>((all, slots)));
        let count = |expert: Tile<i64>| ranks.load((expert, routes.len() - 1)).cast::<i64>();

        parallel(experts.each(), |expert| {
            let chosen = local(routes / top.len(), routes % top.len()).eq(expert);
            ranks.store((expert, routes), chosen.cast::<i32>().cumsum(routes));
        });
        let needed = count(experts.index()).div_ceil(slots.len());
        firsts.store(experts, needed.cumsum(experts) - needed);
        parallel(all.each(), |group| {
            let expert = firsts.load(experts).le(group).cast::<i64>().sum(experts) - 1;
            let earlier = (group - firsts.load(expert)) * slots.len();
            let size = (count(expert) - earlier).clamp(0, slots.len());
            owners.store(group, expert);
            sizes.store(group, size);
            // The route of a given rank comes after all those whose rank is lower.
            let filled = slots.range(0, size);
            let route = ranks.load((expert, routes)).le((earlier + filled).cast()).cast::<i32>().sum(routes);
            members.store((group, filled), route.cast::<i64>() / top.len());
        });
        Self { all, slots, ranks, firsts, owners, sizes, tokens: members }
    }

    /// Runs `body` on each group that is not empty, with its expert, its filled slots and a block of `columns`.
    fn for_each(self, columns: Axis, body: impl Fn(Tile<i64>, Tile<i64>, Axis, Block)) {
        // Empty groups come last. With the columns outermost, every thread gets its share of the others.
        parallel((columns, self.all.each()), |(j, group)| {
            let size = self.sizes.load(group);
            when(size.gt(0), || body(group, self.owners.load(group), self.slots.range(0, size), j));
        });
    }

    /// The group and the slot of a route that goes to `expert`.
    fn place_of(self, expert: Tile<i64>, route: Tile<i64>) -> (Tile<i64>, Tile<i64>) {
        let earlier = self.ranks.load((expert, route)).cast::<i64>() - 1;
        (self.firsts.load(expert) + earlier / self.slots.len(), earlier % self.slots.len())
    }
}
