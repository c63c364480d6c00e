//! The worked example: does fusing the activation of `moe` into its first product pay?

use std::time::Duration;

use fastrand::Rng;
use tegula::{Arg, Comparison, DType, Decision, Device, Element, Gate, Graph, Tensor, View, bf16};

use super::staged_moe::{GROUP, activation, combine, down, gate_up, gate_up_activation};
use super::{Options, times};
use crate::array::Layout;
use crate::call::words;
use crate::commands::bench::{SEED, elements};
use crate::error::{Result, error};

/// For a step of a model with so many layers.
pub(super) const THRESHOLD: Duration = Duration::from_micros(500);
pub(super) const LAYERS: u32 = 43;

const TOKENS: usize = 2;
const TOP: usize = 6;
/// Each fourth expert is local.
const ALL_EXPERTS: usize = 160;
const LOCAL_EXPERTS: usize = 40;
const LIMIT: f32 = 10.0;

const PATTERNS: [(&str, [[i64; TOP]; TOKENS]); 7] = [
    ("the same three", [[0, 1, 4, 3, 8, 5], [7, 8, 9, 0, 11, 4]]),
    ("three disjoint", [[0, 1, 4, 3, 8, 5], [12, 7, 16, 9, 20, 11]]),
    ("two of three shared", [[0, 1, 4, 3, 8, 5], [0, 7, 4, 9, 44, 11]]),
    ("a duplicate", [[16, 1, 16, 3, 8, 5], [12, 7, 24, 9, 20, 11]]),
    ("one expert", [[28; TOP]; TOKENS]),
    ("twelve distinct", [[0, 4, 8, 12, 16, 20], [24, 28, 32, 36, 40, 44]]),
    ("all remote", [[1, 3, 5, 7, 9, 11], [13, 15, 17, 19, 21, 23]]),
];

pub(super) fn decide(gate: &Gate, options: &Options, device: &Device) -> Result<Decision> {
    let (hidden, inner) = extents(options, device)?;
    let layer = Layer::random(device, hidden, inner)?;
    let mut scenarios = Vec::new();
    for (name, routes) in PATTERNS {
        let routes = Tensor::from_slice(device, routes.as_flattened(), [TOKENS, TOP])?;
        let mut y = Tensor::zeros(device, [TOKENS, hidden])?;
        let current = layer.record(&routes, &mut y, false)?;
        current.replay()?;
        layer.check(&routes, &y).map_err(|error| error.about(name))?;
        scenarios.push((name, routes, y, current));
    }
    if options.built.is_none() {
        let graphs = scenarios.iter().map(|(name, .., current)| (*name, current));
        return times::bound(gate, options, &Vec::from_iter(graphs));
    }

    let built = scenarios.iter_mut().map(|(_, routes, y, _)| layer.record(routes, y, true));
    let built = built.collect::<Result<Vec<_>>>()?;
    let comparisons = scenarios.iter().zip(&built).map(|((name, _, y, current), built)| {
        Comparison::new(*name, current, built).output(Arg::input(y), Arg::input(y))
    });
    Ok(gate.confirm(&Vec::from_iter(comparisons))?)
}

fn extents(options: &Options, device: &Device) -> Result<(usize, usize)> {
    let mut words = options.example.iter().map(String::as_str);
    if let Some(other) = words.next().filter(|&name| name != "moe") {
        return Err(
            error!("there is no example `{other}`").help("`moe` is the one; for other kernels use `--stage`")
        );
    }
    if let Some(word) = options.built.iter().flatten().next() {
        return Err(error!("`moe` has its own fused kernel, and takes no `{word}` after `--built`"));
    }
    // The interpreter would take hours over the real shape.
    let (mut hidden, mut inner) = if *device == Device::reference()? { (64, 32) } else { (4096, 2048) };
    for word in words {
        let (length, name, text) = match word.split_once('=') {
            Some((name @ "hidden", text)) => (&mut hidden, name, text),
            Some((name @ "inner", text)) => (&mut inner, name, text),
            _ => {
                return Err(error!("`moe` takes no `{word}`").help("it takes `hidden=4096` and `inner=2048`"));
            }
        };
        *length = words::parse_length(name, text)?;
        if !length.is_multiple_of(GROUP as usize) || u32::try_from(*length).is_err() {
            return Err(error!("`{name}` must be a multiple of {GROUP} below 2^32, not {length}"));
        }
    }
    Ok((hidden, inner))
}

/// All that the scenarios share.
struct Layer {
    x: Tensor<bf16>,
    weights: Tensor<f32>,
    expert_map: Tensor<i64>,
    w13: Tensor<u8>,
    s13: Tensor<u8>,
    w2: Tensor<u8>,
    s2: Tensor<u8>,
    inner: usize,
}

impl Layer {
    /// `x` holds eighths, so the first products are exact in any order, and fusing can change no bit.
    fn random(device: &Device, hidden: usize, inner: usize) -> Result<Self> {
        let mut random = Rng::with_seed(SEED);
        let mut bytes = |dtype: DType, rows: usize, cols: usize| -> Result<Tensor<u8>> {
            let array =
                elements::random(&Layout::row_major(dtype, vec![LOCAL_EXPERTS, rows, cols]), &mut random)?;
            Ok(Tensor::from_slice(
                device,
                array.bytes(),
                [LOCAL_EXPERTS, rows, cols * dtype.bits() as usize / 8],
            )?)
        };
        let group = GROUP as usize;
        let (w13, s13) =
            (bytes(DType::F4E2M1, 2 * inner, hidden)?, bytes(DType::E8M0, 2 * inner, hidden / group)?);
        let (w2, s2) = (bytes(DType::F4E2M1, hidden, inner)?, bytes(DType::E8M0, hidden, inner / group)?);
        let x = Vec::from_iter(
            (0..TOKENS * hidden).map(|_| bf16::from_f32(f32::from(random.i8(-16..=16)) / 8.0)),
        );
        let weights = [(); TOKENS * TOP].map(|()| random.f32());
        let places = Vec::from_iter(
            (0..ALL_EXPERTS as i64).map(|expert| if expert % 4 == 0 { expert / 4 } else { -1 }),
        );
        Ok(Self {
            x: Tensor::from_slice(device, &x, [TOKENS, hidden])?,
            weights: Tensor::from_slice(device, &weights, [TOKENS, TOP])?,
            expert_map: Tensor::from_slice(device, &places, [ALL_EXPERTS])?,
            w13,
            s13,
            w2,
            s2,
            inner,
        })
    }

    fn record(&self, routes: &Tensor<i64>, y: &mut Tensor<bf16>, is_fused: bool) -> Result<Graph> {
        let Self { x, weights, expert_map, .. } = self;
        let per_route = |length| Tensor::<bf16>::zeros(x.device(), [TOKENS, TOP, length]);
        let (mut gates, mut ups, mut h) =
            (per_route(self.inner)?, per_route(self.inner)?, per_route(self.inner)?);
        let mut parts = per_route(x.shape()[1])?;
        let (w13, s13) = (typed(&self.w13)?, typed(&self.s13)?);
        Ok(x.device().record(|| {
            if is_fused {
                gate_up_activation(x, routes, expert_map, &w13, &s13, &mut h, LIMIT)?;
            } else {
                gate_up(x, routes, expert_map, &w13, &s13, &mut gates, &mut ups)?;
                activation(routes, expert_map, &gates, &ups, &mut h, LIMIT)?;
            }
            down(&h, routes, expert_map, &typed(&self.w2)?, &typed(&self.s2)?, &mut parts)?;
            combine(&parts, routes, weights, expert_map, y)
        })?)
    }

    /// The stages must add up to the library's kernel, but for the order of the last product's sums.
    fn check(&self, routes: &Tensor<i64>, y: &Tensor<bf16>) -> Result<()> {
        let Self { x, weights, expert_map, .. } = self;
        let mut expected = Tensor::<bf16>::zeros(x.device(), x.shape())?;
        let (w13, s13, w2, s2) = (typed(&self.w13)?, typed(&self.s13)?, typed(&self.w2)?, typed(&self.s2)?);
        tegula_kernels::moe(x, routes, weights, expert_map, &w13, &s13, &w2, &s2, &mut expected, LIMIT)?;
        let (actual, expected) = (y.to_vec()?, expected.to_vec()?);
        let greatest = expected.iter().map(|element| element.to_f32().abs()).fold(0.0, f32::max);
        let is_close = |(actual, expected): (&bf16, &bf16)| {
            (actual.to_f32() - expected.to_f32()).abs() <= 2.0 * bf16::EPSILON.to_f32() * greatest
        };
        match actual.iter().zip(&expected).all(is_close) {
            true => Ok(()),
            false => Err(error!("the stages do not give the result of the library's `moe`")),
        }
    }
}

fn typed<T: Element>(bytes: &Tensor<u8>) -> tegula::Result<View<'_, T>> {
    bytes.view().reinterpret()
}
