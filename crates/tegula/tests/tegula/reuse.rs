//! Reductions and products that a GPU plans in ways of their own, at sizes that call for them. Small integers keep every sum exact.

use tegula::prelude::*;
use tegula::{Arg, Kernel};

use crate::common::device;

fn integers<T>(count: usize, convert: impl Fn(u8) -> T) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| convert(random.u8(..))).collect()
}

fn small(device: &Device, shape: &[usize]) -> Tensor<f32> {
    Tensor::from_slice(device, &integers(shape.iter().product(), |byte| f32::from(byte % 7) - 3.0), shape)
        .unwrap()
}

/// Holds every GPU to the interpreter, and sm_90's plan to having `planned` in it.
fn check<A: Element, B: Element>(
    kernel: &Kernel,
    inputs: impl Fn(&Device) -> (Tensor<A>, Tensor<B>),
    (shape, planned): (&[usize], &str),
) {
    let run = |device: &Device| {
        let ((a, b), mut y) = (inputs(device), Tensor::<f32>::zeros(device, shape).unwrap());
        let mut args = [Arg::input(&a), Arg::input(&b), Arg::output(&mut y)];
        kernel.launch(&mut args).unwrap();
        let plan = kernel.explain(&args).unwrap().plan().to_owned();
        (plan, y.to_vec().unwrap())
    };
    let (_, expected) = run(&Device::reference().unwrap());
    for name in ["sm_80", "sm_90", "cuda", "wgpu"] {
        let Some((plan, actual)) = device(name).as_ref().map(run) else { continue };
        assert!(actual == expected, "on {name}, with {plan}");
        assert!(name != "sm_90" || plan.contains(planned), "{plan}");
    }
}

#[test]
fn pairwise_distances_are_summed_within_threads() {
    #[kernel]
    fn distances(a: &[f32; (m, d)], b: &[f32; (n, d)], y: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| y.store((i, j), (a.load((i, d)) - b.load((j, d))).abs().sum(d)));
    }
    let inputs = |device: &Device| (small(device, &[190, 19]), small(device, &[201, 19]));
    check(&distances_kernel(), inputs, (&[190, 201], "× 8 d), lanes"));
}

#[test]
fn a_filter_is_summed_within_threads() {
    #[kernel]
    fn filter(image: &[f32; (height, width)], weights: &[f32; (rows, cols)], y: &mut [f32; (height, width)]) {
        parallel((height, width), |(i, j)| {
            let terms = image.load((i + rows - 1, j + cols - 2)) * weights.load((rows, cols));
            y.store((i, j), terms.sum((rows, cols)));
        });
    }
    let inputs = |device: &Device| (small(device, &[150, 200]), small(device, &[3, 5]));
    check(&filter_kernel(), inputs, (&[150, 200], "height × 4 rows × 8 cols), lanes (32 width)"));
}

#[test]
fn a_segment_gets_one_warp_however_long_it_turns_out() {
    #[kernel]
    fn segments(x: &[f32; n], starts: &[i32; rows + 1], y: &mut [f32; rows]) {
        parallel(rows.each(), |r| {
            let segment = n.range(starts.load(r).cast::<i64>(), starts.load(r + 1).cast::<i64>());
            y.store(r, x.load(segment).sum(segment));
        });
    }
    let starts = Vec::from_iter((0..=300).map(|row| row * 3 + if row > 100 { 5000 } else { 0 }));
    let inputs =
        |device: &Device| (small(device, &[5900]), Tensor::from_slice(device, &starts, [301]).unwrap());
    check(&segments_kernel(), inputs, (&[300], "32 threads"));
}

#[test]
fn bytes_that_a_kernel_unpacks_itself_share_their_loads() {
    #[kernel]
    fn unpacking(x: &[f32; k], packed: &[u8; (n, bytes)], y: &mut [f32; n]) {
        parallel(n, |j| {
            let levels = (packed.load_if((j, k / 2), (k % 8).ne(6), 0) >> (k % 2 * 4).cast::<u8>()) & 15;
            y.store(j, (levels.cast::<bf16>().cast::<f32>() * x.load(k)).sum(k));
        });
    }
    for (k, bytes) in [(1100, 560), (1100, 512), (37, 19)] {
        let packed = integers(70 * bytes, |byte| byte);
        let inputs = |device: &Device| {
            (small(device, &[k]), Tensor::from_slice(device, &packed, [70, bytes]).unwrap())
        };
        check(&unpacking_kernel(), inputs, (&[70], ""));
    }
}

#[test]
fn reductions_of_one_load_share_a_sweep() {
    #[kernel]
    fn moments(x: &[f32; (rows, cols)], w: &[f32; rows], y: &mut [f32; (3, cols)]) {
        parallel(cols.tile(32), |c| {
            let column = x.load((rows, c));
            y.store((0, c), column.sum(rows));
            y.store((1, c), (column * w.load(rows)).sum(rows));
            y.store((2, c), column.argmax(rows).cast());
        });
    }
    let inputs = |device: &Device| (small(device, &[1100, 40]), small(device, &[1100]));
    check(&moments_kernel(), inputs, (&[3, 40], "in the same sweep"));
}

#[test]
fn a_recurrence_loads_several_steps_together() {
    #[kernel]
    fn recurrence(x: &[f32; (time, cols)], gates: &[f32; time], y: &mut [f32; (time, cols)]) {
        parallel(cols, |c| {
            serial(time.each(), zeros::<f32>(c), |state, t| {
                let next = (state * gates.load(t) + x.load((t, c))).clamp(-9.0, 9.0);
                y.store((t, c), next);
                next
            });
        });
    }
    let inputs = |device: &Device| (small(device, &[37, 50]), small(device, &[37]));
    check(&recurrence_kernel(), inputs, (&[37, 50], "steps are made together"));
}

fn small_halves(device: &Device, shape: &[usize]) -> Tensor<f16> {
    let halves = integers(shape.iter().product(), |byte| f16::from_f32(f32::from(byte % 7) - 3.0));
    Tensor::from_slice(device, &halves, shape).unwrap()
}

#[test]
fn the_copy_engine_brings_packed_weights() {
    #[kernel]
    fn along_depth(x: &[f16; (m, k)], w: &[u8; (n, k / 2)], y: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| {
            let total = serial(k, zeros::<f32>((i, j)), |total, l| {
                let levels = (w.load((j, l / 2)) >> (l % 2 * 4).cast::<u8>()) & 15;
                mma(x.load((i, l)), levels.cast::<f16>() - 8.0, total)
            });
            y.store((i, j), total);
        });
    }
    #[kernel]
    fn across_depth(x: &[f16; (m, k)], w: &[u8; (k, n)], y: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| y.store((i, j), dot(x.load((i, k)), w.load((k, j)).cast::<f16>(), k)));
    }
    for (kernel, [rows, columns]) in [(along_depth_kernel(), [80, 208]), (across_depth_kernel(), [416, 80])] {
        let inputs = |device: &Device| {
            let weights = Tensor::from_slice(device, &integers(rows * columns, |byte| byte), [rows, columns]);
            (small_halves(device, &[21, 416]), weights.unwrap())
        };
        check(&kernel, inputs, (&[21, 80], "wgmma, from registers"));
    }
}

#[test]
fn a_search_along_a_wide_product_takes_a_block_at_a_time() {
    #[kernel]
    fn nearest(x: &[f32; (m, d)], w: &[f32; (n, d)], y: &mut [f32; m]) {
        parallel(m, |i| {
            let (point, centres) = (x.load((i, d)), w.load((n, d)));
            let gaps = (centres * centres).sum(d) - dot(point, centres, d) * 2.0;
            // Some rows have a NaN, and many have ties.
            let gaps = (n.index() - 500).eq(i.index() * 9).select(f32::NAN, gaps);
            y.store(i, gaps.argmin(n).cast());
        });
    }
    let inputs = |device: &Device| (small(device, &[70, 8]), small(device, &[601, 8]));
    check(&nearest_kernel(), inputs, (&[70], "product by multiply-adds"));
}

#[test]
fn reductions_in_turn_each_repeat_a_wide_product() {
    #[kernel]
    fn spread(x: &[f32; (m, d)], w: &[f32; (n, d)], y: &mut [f32; m]) {
        parallel(m, |i| {
            let scores = dot(x.load((i, d)).cast::<f16>(), w.load((n, d)).cast(), d);
            y.store(i, (scores.max(n) - scores).sum(n));
        });
    }
    let inputs = |device: &Device| (small(device, &[70, 32]), small(device, &[700, 32]));
    check(&spread_kernel(), inputs, (&[70], "product by wgmma"));
}
