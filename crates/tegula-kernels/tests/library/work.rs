//! The counts of bytes and operations, against formulas for the kernels whose work depends on their data.

use tegula::{Arg, Device, Element, Result, Tensor, bf16, e8m0, f4e2m1};

fn zeros<T: Element>(shape: &[usize]) -> Tensor<T> {
    Tensor::zeros(&Device::cpu().unwrap(), shape).unwrap()
}

fn integers(elements: &[i64], shape: &[usize]) -> Tensor<i64> {
    Tensor::from_slice(&Device::cpu().unwrap(), elements, shape).unwrap()
}

#[test]
fn a_causal_mask_leaves_out_a_triangle() -> Result<()> {
    let (q, kv, mut out) =
        (zeros::<f32>(&[2, 4, 50, 8]), zeros::<f32>(&[2, 2, 70, 8]), zeros(&[2, 4, 50, 8]));
    for (causal, pairs) in [(false, 50 * 70), (true, (21..=70).sum())] {
        let args = [
            Arg::input(&q),
            Arg::input(&kv),
            Arg::input(&kv),
            Arg::output::<f32>(&mut out),
            Arg::scalar(1_f32),
        ];
        let work = tegula_kernels::attention_kernel::<f32>(causal).work(&args)?;
        assert_eq!(work.product_operations(), 2 * 8 * pairs * 16);
        assert_eq!([work.bytes_read(), work.bytes_written()], [4 * (3200 + 2 * 2240), 4 * 3200]);
        assert!(!work.is_estimate());
    }
    Ok(())
}

#[test]
fn pages_count_up_to_each_length() -> Result<()> {
    let (q, pages, mut out) =
        (zeros::<f32>(&[2, 4, 8]), zeros::<f32>(&[9, 2, 16, 8]), zeros::<f32>(&[2, 4, 8]));
    let (table, lengths) = (integers(&[5, 1, 0, 7, 3, 2], &[2, 3]), integers(&[20, 37], &[2]));
    let inputs =
        [Arg::input(&q), Arg::input(&pages), Arg::input(&pages), Arg::input(&table), Arg::input(&lengths)];
    let args = Vec::from_iter(inputs.into_iter().chain([Arg::output(&mut out), Arg::scalar(1_f32)]));
    let work = tegula_kernels::paged_attention_kernel::<f32>().work(&args)?;
    assert_eq!(work.product_operations(), 2 * 4 * 57 * 16);
    assert_eq!(work.bytes_read(), 4 * (64 + 2 * 57 * 16) + 8 * (5 + 2));
    Ok(())
}

#[test]
fn only_the_experts_that_are_routed_to_count() -> Result<()> {
    let (x, weights, mut y) = (zeros::<bf16>(&[2, 64]), zeros::<f32>(&[2, 2]), zeros::<bf16>(&[2, 64]));
    let (w13, s13) = (zeros::<f4e2m1>(&[3, 64, 64]), zeros::<e8m0>(&[3, 64, 2]));
    let (w2, s2) = (zeros::<f4e2m1>(&[3, 64, 32]), zeros::<e8m0>(&[3, 64, 1]));
    let map = integers(&[0, 1, 2, -1], &[4]);
    for (routes, local, experts, looked_up) in [([0, 3, 0, 2], 3, 2, 3), ([1; 4], 4, 1, 1)] {
        let routes = integers(&routes, &[2, 2]);
        let work = tegula_kernels::moe_kernel::<f32>().work(&[
            Arg::input(&x),
            Arg::input(&routes),
            Arg::input(&weights),
            Arg::input(&map),
            Arg::input(&w13),
            Arg::input(&s13),
            Arg::input(&w2),
            Arg::input(&s2),
            Arg::output(&mut y),
            Arg::scalar(10_f32),
        ])?;
        assert_eq!(work.product_operations(), local * 6 * 64 * 32);
        assert_eq!(work.bytes_read(), 256 + 32 + 16 + 8 * looked_up + experts * 3 * 64 * (16 + 1));
        assert!(!work.is_estimate());
    }
    Ok(())
}
