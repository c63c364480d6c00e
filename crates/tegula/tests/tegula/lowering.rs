//! Kernels that reach the plans which only large shapes, or unusual orders of loads and stores, select.

use tegula::Arg;
use tegula::prelude::*;

/// Small integers, so that sums are exact in any order.
fn integers<const RANK: usize>(device: &Device, shape: [usize; RANK]) -> Tensor<f32> {
    let elements: Vec<f32> =
        (0..shape.iter().product()).map(|place: usize| (place * 7919 % 13) as f32 - 6.0).collect();
    Tensor::from_slice(device, &elements, shape).unwrap()
}

/// Holds every other device to the interpreter.
fn assert_devices_agree(run: impl Fn(&Device) -> tegula::Result<Vec<f32>>) {
    assert_devices_agree_but(&[], run);
}

fn assert_devices_agree_but(left_out: &[&str], run: impl Fn(&Device) -> tegula::Result<Vec<f32>>) {
    let expected = run(&Device::reference().unwrap()).unwrap();
    assert!(expected.iter().any(|&element| element != 0.0));
    for device in tegula_testing::devices_but(&[left_out, &["reference"]].concat()) {
        let actual = run(&device).unwrap_or_else(|error| panic!("{error}"));
        let difference = expected.iter().zip(&actual).position(|(left, right)| left != right);
        assert!(expected == actual, "first at {difference:?}");
    }
}

#[test]
fn an_index_keeps_its_value_when_its_source_is_overwritten() {
    #[kernel]
    fn append(x: &[f32; (rows, d)], next: &mut [i64; rows], ring: &mut [f32; (rows, len)], slots: i64) {
        parallel(rows, |r| {
            let position = next.load(r);
            let start = (position % slots) * d.len();
            next.store(r, position + 1);
            ring.store((r, start + d), x.load((r, d)));
        });
    }

    assert_devices_agree(|device| {
        let positions: Vec<i64> = (0..64).map(|row| row % 3 - 1).collect();
        let (mut next, mut ring) =
            (Tensor::from_slice(device, &positions, [64])?, Tensor::zeros(device, [64, 1024])?);
        append(&integers(device, [64, 256]), &mut next, &mut ring, 4)?;
        ring.to_vec()
    });
}

#[test]
fn few_long_columns_are_summed_in_chunks() {
    #[kernel]
    fn column_sums(x: &[f32; (m, n)], y: &mut [f32; n]) {
        parallel(n, |j| y.store(j, x.load((m, j)).sum(m)));
    }

    assert_devices_agree(|device| {
        let mut y = Tensor::zeros(device, [37])?;
        column_sums(&integers(device, [20_011, 37]), &mut y)?;
        y.to_vec()
    });
}

#[test]
fn a_reduction_over_two_operands_is_tiled_like_a_product() {
    #[kernel]
    fn shortest(a: &[f32; (m, k)], b: &[f32; (n, k)], y: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| y.store((i, j), (a.load((i, k)) + b.load((j, k)) * 3.0).min(k)));
    }

    assert_devices_agree(|device| {
        let mut y = Tensor::zeros(device, [70, 83])?;
        shortest(&integers(device, [70, 5]), &integers(device, [83, 5]), &mut y)?;
        y.to_vec()
    });
}

#[test]
fn a_product_may_sum_over_several_long_axes() {
    #[kernel]
    fn gradient(x: &[f32; (h, w, c)], g: &[f32; (h, w, o)], y: &mut [f32; (c, o)]) {
        parallel((c, o), |(i, j)| y.store((i, j), dot(x.load((h, w, i)), g.load((h, w, j)), (h, w))));
    }

    assert_devices_agree(|device| {
        let mut y = Tensor::zeros(device, [17, 19])?;
        gradient(&integers(device, [66, 67, 17]), &integers(device, [66, 67, 19]), &mut y)?;
        y.to_vec()
    });
}

#[test]
fn a_window_slides_over_the_border_and_the_interior() {
    #[kernel]
    fn blur(x: &[f32; (m, n)], weights: &[f32; (r, s)], y: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| {
            y.store((i, j), (x.load((i + r - 1, j - s + 2)) * weights.load((r, s))).sum((r, s)))
        });
    }

    assert_devices_agree(|device| {
        let mut y = Tensor::zeros(device, [5, 700])?;
        blur(&integers(device, [5, 700]), &integers(device, [3, 5]), &mut y)?;
        y.to_vec()
    });
}

#[test]
fn a_skinny_product_stores_the_tiles_that_cross_its_operands_border() {
    #[kernel]
    fn shifted(a: &[f32; (m, k)], b: &[f32; (k, n)], c: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| c.store((i, j), dot(a.load((i, k)), b.load((k, j - 1)), k)));
    }

    for rows in [1, 3] {
        assert_devices_agree(|device| {
            let mut c = Tensor::zeros(device, [rows, 512])?;
            shifted(&integers(device, [rows, 9]), &integers(device, [9, 512]), &mut c)?;
            c.to_vec()
        });
    }
}

#[test]
fn a_product_over_a_window_may_pack_it() {
    #[kernel]
    fn smoothed(x: &[f32; (m, n)], w: &[f32; k], y: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| y.store((i, j), dot(x.load((i, j + k - 1)), w.load(k), k)));
    }

    assert_devices_agree_but(&["sm_80", "sm_89", "sm_90", "cuda", "wgpu", "wgpu_least"], |device| {
        let (x, w, mut y) =
            (integers(device, [20, 70]), integers(device, [5]), Tensor::zeros(device, [20, 70])?);
        let kernel = smoothed_kernel().pinned(&"lanes.k=n,pack.k=lanes".parse()?);
        kernel.launch(&mut [Arg::input(&x), Arg::input(&w), Arg::output(&mut y)])?;
        y.to_vec()
    });
}

#[test]
fn threads_that_hold_copies_of_a_small_product_leave_its_shifted_store_to_one() {
    #[kernel]
    fn shifted(a: &[f32; (m, k)], b: &[f32; (k, n)], c: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| c.store((i, j - 1), dot(a.load((i, k)), b.load((k, j)), k)));
    }

    assert_devices_agree(|device| {
        let (a, b, mut c) =
            (integers(device, [2, 8]), integers(device, [8, 32]), Tensor::zeros(device, [2, 32])?);
        let kernel = shifted_kernel().pinned(&"threads=256".parse()?);
        kernel.launch(&mut [Arg::input(&a), Arg::input(&b), Arg::output(&mut c)])?;
        c.to_vec()
    });
}

#[test]
fn groups_of_positions_share_elements() {
    #[kernel]
    fn spread(x: &[f32; (m, k)], y: &mut [f32; (m, n)], #[constant] group: i64, #[constant] offset: i64) {
        parallel((m, n), |(i, j)| {
            let shared = x.load((i, (j + offset) / group));
            y.store((i, j), shared * ((j + offset) % group + (j & (group - 1)) + 1).cast::<f32>());
        });
    }

    for (group, offset) in [(2, 0), (2, 1), (4, 4), (8, 0), (32, 8), (2, -6)] {
        assert_devices_agree_but(&["wgpu", "wgpu_least"], |device| {
            let mut y = Tensor::zeros(device, [3, 1003])?;
            spread(&integers(device, [3, 990 / group as usize]), &mut y, group, offset)?;
            y.to_vec()
        });
    }
}

#[test]
fn a_pooling_window_reads_its_fill_beyond_the_border() {
    #[kernel]
    fn pool(x: &[f32; (c, m, n)], y: &mut [f32; (c, m, n)], side: i64) {
        let (r, s) = (axis(side), axis(side));
        parallel((c, m, n), |(l, i, j)| {
            y.store((l, i, j), x.load_or((l, i - 2 * r + 1, j + s - 2), -9.0).min((r, s)))
        });
    }

    for (shape, side) in [([2, 13, 37], 3), ([1, 101, 300], 2), ([3, 3, 5], 7)] {
        assert_devices_agree(|device| {
            let mut y = Tensor::zeros(device, shape)?;
            pool(&integers(device, shape), &mut y, side)?;
            y.to_vec()
        });
    }
}

#[test]
fn a_long_chain_of_reductions_over_a_long_axis_compiles() {
    #[kernel]
    fn lower(x: &[f32; n], y: &mut [f32; n]) {
        y.store(n, (0..100).fold(x.load(n), |v, step| (v - v.max(n)).abs() + f64::from(step % 3)));
    }

    // lavapipe takes minutes to compile a shader with hundreds of barriers.
    assert_devices_agree_but(&["wgpu", "wgpu_least"], |device| {
        let mut y = Tensor::zeros(device, [9001])?;
        lower(&integers(device, [9001]), &mut y)?;
        y.to_vec()
    });
}

#[test]
fn bf16_products_of_odd_depth_ignore_what_follows_their_rows() {
    #[kernel]
    fn product(a: &[bf16; (m, k)], b: &[bf16; (k, n)], c: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| c.store((i, j), dot(a.load((i, k)), b.load((k, j)), k)));
    }

    // `depth` columns of integers, then one of NaN.
    let padded = |device: &Device, rows: usize, depth: usize| {
        let element = |place: usize| {
            if place % (depth + 1) == depth { bf16::NAN } else { bf16::from_f32((place % 5) as f32) }
        };
        Tensor::from_slice(
            device,
            &(0..rows * (depth + 1)).map(element).collect::<Vec<_>>(),
            [rows, depth + 1],
        )
    };
    for depth in [3, 33, 1025] {
        assert_devices_agree(|device| {
            let (a, b, mut c) =
                (padded(device, 21, depth)?, padded(device, 67, depth)?, Tensor::zeros(device, [21, 67])?);
            product(&a.view().slice(1, 0..depth)?, &b.view().slice(1, 0..depth)?.permute([1, 0])?, &mut c)?;
            c.to_vec()
        });
    }
}
