//! The mixture of experts.

use tegula::{Device, Tensor, bf16};

use crate::harness::Array;
use crate::quantised::Mxfp4;

const HIDDEN: usize = 64;
const INNER: usize = 32;
const TOP: usize = 6;
const LOCAL: usize = 12;
const LIMIT: f32 = 10.0;

/// Even experts are local, in reverse order, and odd ones remote. The last one's place does not exist.
fn expert_map() -> Vec<i64> {
    let place = |expert: i64| if expert % 2 == 0 { LOCAL as i64 - 1 - expert / 2 } else { -1 };
    (0..2 * LOCAL as i64).map(place).chain([LOCAL as i64]).collect()
}

fn rounded(value: f32) -> f32 {
    bf16::from_f32(value).to_f32()
}

struct Layer {
    x: Vec<bf16>,
    routes: Vec<i64>,
    weights: Vec<f32>,
    w13: Mxfp4,
    w2: Mxfp4,
}

impl Layer {
    /// `x` holds eighths, so the first products are exact in any order. They reach well past the limit.
    fn new(routes: Vec<i64>) -> Self {
        let x = Array::random(1, &[routes.len() / TOP * HIDDEN], 16.0).map(|value| value.round() / 8.0);
        Self {
            x: x.iter().map(|&value| bf16::from_f64(value)).collect(),
            weights: Array::random(2, &[routes.len()], 1.0).iter().map(|&weight| weight as f32).collect(),
            routes,
            w13: Mxfp4::random(3, &[LOCAL, 2 * INNER, HIDDEN], -2),
            w2: Mxfp4::random(4, &[LOCAL, HIDDEN, INNER], -4),
        }
    }

    /// Each output, and how far the order of the last product's sum may move it.
    fn expected(&self) -> Vec<(f32, f32)> {
        let (map, w13, w2) = (expert_map(), self.w13.exact(), self.w2.exact());
        let dot =
            |input: &[f32], row: &[f64]| input.iter().zip(row).map(|(&x, w)| f64::from(x) * w).sum::<f64>();
        let mut y = vec![(0.0, 0.0); self.x.len()];
        for (number, (&route, &weight)) in self.routes.iter().zip(&self.weights).enumerate() {
            let local = usize::try_from(route).ok().and_then(|route| usize::try_from(*map.get(route)?).ok());
            let Some(expert) = local.filter(|&expert| expert < LOCAL) else { continue };
            let start = number / TOP * HIDDEN;
            let input: Vec<f32> = self.x[start..][..HIDDEN].iter().map(|x| x.to_f32()).collect();
            let activation = |j| {
                let [gate, up] =
                    [j, j + INNER].map(|row| rounded(dot(&input, w13.row(expert * 2 * INNER + row)) as f32));
                let gate = if gate > LIMIT { LIMIT } else { gate };
                rounded(rounded(gate / (1.0 + (-gate).exp())) * up.clamp(-LIMIT, LIMIT))
            };
            let activations: Vec<f32> = (0..INNER).map(activation).collect();
            for (j, (total, slack)) in y[start..][..HIDDEN].iter_mut().enumerate() {
                let down = dot(&activations, w2.row(expert * HIDDEN + j)) as f32;
                *total += weight * rounded(down);
                *slack += (weight * (rounded(down + 1e-4) - rounded(down - 1e-4))).abs();
            }
        }
        y
    }

    fn run(&self, device: &Device) -> tegula::Result<Vec<bf16>> {
        let tokens = self.routes.len() / TOP;
        let x = Tensor::from_slice(device, &self.x, [tokens, HIDDEN])?;
        let routes = Tensor::from_slice(device, &self.routes, [tokens, TOP])?;
        let weights = Tensor::from_slice(device, &self.weights, [tokens, TOP])?;
        let map = Tensor::from_slice(device, &expert_map(), [2 * LOCAL + 1])?;
        let ((w13, s13), (w2, s2)) = (self.w13.on(device), self.w2.on(device));
        let mut y = Tensor::from_slice(device, &vec![bf16::NAN; self.x.len()], [tokens, HIDDEN])?;
        tegula_kernels::moe(&x, &routes, &weights, &map, &w13, &s13, &w2, &s2, &mut y, LIMIT)?;
        y.to_vec()
    }

    /// Nearly every output has no slack, and so must have the very bits.
    fn check(&self, name: &str) {
        let expected = self.expected();
        for device in tegula_testing::devices() {
            let y = self.run(&device).unwrap_or_else(|error| panic!("{name}: {error}"));
            for (place, (actual, &(total, slack))) in y.iter().map(|y| y.to_f32()).zip(&expected).enumerate()
            {
                let is_right = (rounded(total - slack)..=rounded(total + slack)).contains(&actual);
                assert!(
                    is_right || (actual.is_nan() && total.is_nan()),
                    "{name} at {place}: {actual}, not {total}"
                );
            }
        }
    }
}

#[test]
fn two_tokens_in_every_route_pattern() {
    let patterns = [
        ("the same three", [[0, 1, 2, 3, 4, 5], [7, 4, 9, 0, 11, 2]]),
        ("three disjoint", [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]),
        ("two of three shared", [[0, 1, 2, 3, 4, 5], [0, 7, 2, 9, 22, 11]]),
        ("a duplicate", [[8, 1, 8, 3, 4, 5], [6, 7, 8, 9, 10, 11]]),
        ("one expert", [[14; TOP]; 2]),
        ("twelve distinct", [[0, 2, 4, 6, 8, 10], [12, 14, 16, 18, 20, 22]]),
        ("all remote", [[1, 3, 5, 7, 9, 11], [13, 15, 17, 19, 21, 23]]),
        ("experts that do not exist", [[-1, 24, 25, 2, i64::MAX, i64::MIN], [0, 1 << 32, -2, 24, 4, 99]]),
    ];
    for (name, routes) in patterns {
        Layer::new(routes.concat()).check(name);
    }
}

#[test]
fn many_tokens_fill_several_groups_of_an_expert() {
    let mut random = fastrand::Rng::with_seed(5);
    for tokens in [0, 1, 37] {
        let route = |_| if random.bool() { 6 } else { random.i64(..24).rem_euclid(24) };
        Layer::new((0..tokens * TOP).map(route).collect()).check("random routes");
    }
}

#[test]
fn nan_passes_the_clamps_and_stays_with_its_token_and_its_route() {
    let mut layer = Layer::new([[0, 1, 2, 3, 4, 5]; 2].concat());
    (layer.x[3], layer.weights[TOP + 1]) = (bf16::NAN, f32::NAN);
    assert!(
        layer.expected().iter().enumerate().all(|(place, (total, _))| total.is_nan() == (place < HIDDEN))
    );
    layer.check("NaN");
}
