//! Whole kernels of the kind that people write.

use tegula::prelude::*;

use super::{assert_writes, vector};
use crate::common::devices;

#[test]
fn matmul() {
    #[kernel]
    fn matmul<T: Float>(a: &[T; (m, k)], b: &[T; (k, n)], c: &mut [T; (m, n)]) {
        parallel((m, n), |(i, j)| {
            let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
            c.store((i, j), acc.cast());
        });
    }

    assert_writes([2, 2], &[22.0f32, 28.0, 49.0, 64.0], |device, c| {
        let elements = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
        matmul(
            &Tensor::from_slice(device, &elements, [2, 3])?,
            &Tensor::from_slice(device, &elements, [3, 2])?,
            c,
        )
    });
}

#[test]
fn rms_norm() {
    #[kernel]
    fn rms_norm<T: Float>(x: &[T; (rows, cols)], w: &[T; cols], y: &mut [T; (rows, cols)], eps: f32) {
        parallel(rows, |r| {
            let v = x.load((r, cols)).cast::<f32>();
            let scale = ((v * v).mean(cols) + eps).rsqrt();
            y.store((r, cols), (v * scale * w.load(cols).cast()).cast());
        });
    }

    assert_writes([1, 2], &[0.25, -5.25].map(f16::from_f32), |device, y| {
        let x = Tensor::from_slice(device, &[2.0, -14.0].map(f16::from_f32), [1, 2])?;
        rms_norm(&x, &vector(device, &[2.0, 6.0].map(f16::from_f32)), y, 156.0)
    });
}

#[test]
fn padded_strided_convolution() {
    #[kernel]
    fn convolve(image: &[i32; (c, h, w)], filter: &[i32; (c, r, s)], y: &mut [i32; (rows, cols)]) {
        parallel((rows, cols), |(oh, ow)| {
            let window = image.load((c, oh * 2 + r - 1, ow * 2 + s - 1));
            y.store((oh, ow), dot(window, filter.load((c, r, s)), (c, r, s)));
        });
    }

    assert_writes([2, 2], &[14, 30, 57, 99], |device, y| {
        let image = Tensor::from_slice(device, &(1..=16).collect::<Vec<_>>(), [1, 4, 4])?;
        convolve(&image, &Tensor::from_slice(device, &[1; 9], [1, 3, 3])?, y)
    });
}

#[test]
fn nests_meet_in_scratch() {
    #[kernel]
    fn segment_sums(x: &[i32; n], lengths: &[u8; segments], y: &mut [i32; segments]) {
        let ends = scratch::<i64>(segments);
        ends.store(segments, lengths.load(segments).cast::<i64>().cumsum(segments));
        parallel(segments.each(), |s| {
            let owned = n.range(ends.load(s - 1), ends.load(s));
            y.store(s, x.load(owned).sum(owned));
        });
    }

    assert_writes([4], &[3, 0, 12, 6], |device, y| {
        segment_sums(&vector(device, &[1, 2, 3, 4, 5, 6]), &vector(device, &[2, 0, 3, 9]), y)
    });
}

/// Causal grouped-query attention in which each query sees the `window` keys that end at its own position.
#[kernel]
fn attention<T: Float<Wide = f32>>(
    q: &[T; (batch, heads, queries, d)],
    k: &[T; (batch, kv_heads, keys, d)],
    v: &[T; (batch, kv_heads, keys, dv)],
    out: &mut [T; (batch, heads, queries, dv)],
    scale: f32,
    window: i64,
) {
    require((heads.len() % kv_heads.len()).eq(0), "whole head groups");
    let group = heads.len() / kv_heads.len();
    let shift = keys.len() - queries.len();
    require(scale.gt(0.0), "a positive scale");
    let rate = scale * std::f32::consts::LOG2_E;
    parallel((batch.each(), heads.each(), queries), |(b, h, i)| {
        let qi = q.load((b, h, i, d));
        let seen = keys.range(i.start() + shift - window + 1, i.end() + shift);
        let init = (full::<f32>(i, f32::NEG_INFINITY), zeros::<f32>(i), zeros::<f32>((i, dv)));
        let (_, total, acc) = serial(seen, init, |(top, total, acc), j| {
            let s = mma(qi, k.load((b, h / group, j, d)), zeros::<f32>((i, j)));
            let visible = j.le(i + shift) & j.gt(i + shift - window);
            let s = visible.select(s, f32::NEG_INFINITY);
            let new_top = top.maximum(s.max(j));
            let base = new_top.eq(f32::NEG_INFINITY).select(0.0, new_top);
            let (p, fade) = (((s - base) * rate).exp2_approx(), ((top - base) * rate).exp2_approx());
            let acc = mma(p.cast(), v.load((b, h / group, j, dv)), acc * fade);
            (new_top, total * fade + p.sum(j), acc)
        });
        out.store((b, h, i, dv), total.eq(0.0).select(0.0, acc / total).cast());
    });
}

#[test]
fn sliding_window_attention() {
    let (heads, queries, keys, window, scale) = (2, 9, 7, 4, 0.5);
    let wave = |len, rate: f32| (0..len).map(|place| (place as f32 * rate).sin()).collect::<Vec<_>>();
    let (q, k, v) = (wave(heads * queries, 0.7), wave(keys, 1.3), wave(keys, 2.1));
    let expected = |place: usize| {
        let end = (place % queries + keys + 1).saturating_sub(queries);
        let seen = end.saturating_sub(window)..end;
        let weight = |key: usize| f64::from(scale * q[place] * k[key]).exp();
        let total: f64 = seen.clone().map(weight).sum();
        seen.map(|key| weight(key) / total * f64::from(v[key])).sum::<f64>()
    };
    for device in devices() {
        let tensor =
            |elements: &[f32], heads, len| Tensor::from_slice(&device, elements, [1, heads, len, 1]).unwrap();
        let (q, k, v) = (tensor(&q, heads, queries), tensor(&k, 1, keys), tensor(&v, 1, keys));
        let mut out = Tensor::zeros(&device, q.shape()).unwrap();
        attention(&q, &k, &v, &mut out, scale, window as i64).unwrap();
        for (place, found) in out.to_vec().unwrap().into_iter().enumerate() {
            assert!((f64::from(found) - expected(place)).abs() < 1e-4, "{place} on {}", device.name());
        }
    }
}
