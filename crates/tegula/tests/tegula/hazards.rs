//! Ways that kernel compilers go wrong, each with a small input and its right answer.

use std::time::Duration;

use tegula::prelude::*;
use tegula::{Arg, TuneOptions};

use crate::common::devices;
use crate::numbers::{convert, saturate};
use crate::vectors::{check, outputs};

const NAN: f32 = f32::NAN;
const INFINITY: f32 = f32::INFINITY;

#[kernel]
fn copy(x: &[i32; n], y: &mut [i32; n]) {
    parallel(n, |i| y.store(i, x.load(i)));
}

#[kernel]
fn scaled_softmax<T: Float>(x: &[T; n], y: &mut [T; n], scale: f32, #[constant] block: i64) {
    parallel(n.tile(block), |i| {
        let scores = x.load(i).cast::<f32>() * scale;
        let weights = (scores - scores.max(i)).exp();
        y.store(i, (weights / weights.sum(i)).cast());
    });
}

/// One query's attention over the first `length` keys, in blocks of 2.
#[kernel]
fn attend(scores: &[f32; keys], values: &[f32; keys], y: &mut [f32; 1], length: i64) {
    let init = (full::<f32>((), -INFINITY), zeros::<f32>(()), zeros::<f32>(()));
    let (_, total, sum) = serial(keys.range(0, length).tile(2), init, |(top, total, sum), j| {
        let new_top = top.maximum(scores.load(j).max(j));
        let base = new_top.eq(-INFINITY).select(0.0, new_top);
        let (weights, fade) = ((scores.load(j) - base).exp2_approx(), (top - base).exp2_approx());
        (new_top, total * fade + weights.sum(j), mma(weights, values.load(j), sum * fade))
    });
    y.store(0, total.eq(0.0).select(0.0, sum / total));
}

#[test]
fn a_type_needs_no_value_to_pad_with() {
    let [ones, thirds] = [1.0, 1.0 / 3.0].map(|value| [f8e4m3::from_f32(value); 3]);
    check([&ones], &thirds, |[x], y| scaled_softmax(x, y, 1.0, 4));
}

#[test]
fn an_8_bit_float_saturates_only_when_asked() {
    let x = [INFINITY, -INFINITY, 65504.0, 1.0].map(f16::from_f32);
    check([&x], &[0x7c, 0xfc, 0x7c, 0x3c].map(f8e5m2::from_bits), |[x], y| convert(x, y));
    check([&x], &[57344.0, -57344.0, 57344.0, 1.0].map(f8e5m2::from_f32), |[x], y| saturate(x, y));
}

#[test]
fn padding_never_enters_a_sum_after_arithmetic() {
    #[kernel]
    fn variance(x: &[f32; n], y: &mut [f32; 1]) {
        parallel(n.tile(4), |i| {
            let deviation = x.load(i) - x.load(i).mean(i);
            y.store(i.number(), (deviation * deviation).mean(i));
        });
    }
    check([&[2.0, 4.0, 6.0]], &[8.0 / 3.0], |[x], y| variance(x, y));
}

#[test]
fn a_ragged_block_needs_no_value_to_pad_with() {
    let third = f16::from_f32(1.0 / 3.0);
    check([&[f16::ONE; 3]], &[third; 3], |[x], y| scaled_softmax(x, y, 1.0, 4));
    check([&[f16::MIN; 3]], &[third; 3], |[x], y| scaled_softmax(x, y, 1.0, 4));
}

#[test]
fn idle_lanes_do_not_trap() {
    #[kernel]
    fn remainder(a: &[i32; n], b: &[i32; n], y: &mut [i32; n]) {
        parallel(n.tile(8), |i| y.store(i, a.load(i) % b.load(i)));
    }
    check([&[10, 11, 12], &[3, 4, 5]], &[1, 3, 2], |[a, b], y| remainder(a, b, y));
}

#[test]
fn stale_data_past_a_length_is_never_read() {
    check([&[0.0, 0.0, 0.0, NAN], &[1.0, 2.0, 6.0, NAN]], &[3.0], |[scores, values], y| {
        attend(scores, values, y, 3)
    });
}

#[test]
fn a_wholly_masked_block_adds_nothing() {
    let values = [9.0, 9.0, 2.0, 4.0];
    for (scores, expected) in [([-INFINITY, -INFINITY, 0.0, 0.0], 3.0), ([-INFINITY; 4], 0.0)] {
        check([&scores, &values], &[expected], |[scores, values], y| attend(scores, values, y, 4));
    }
}

#[test]
fn negatives_divide_alike_as_constants_and_at_run_time() {
    const DIVIDENDS: [i32; 4] = [-7, 7, -7, -8];
    const DIVISORS: [i32; 4] = [2, -2, -2, 2];
    #[kernel]
    fn divide(a: &[i32; 4], b: &[i32; 4], y: &mut [i32; 12], #[constant] known: (bool, bool)) {
        for place in 0..4_usize {
            let a = if known.0 { full((), DIVIDENDS[place]) } else { a.load(place) };
            let b = if known.1 { full((), DIVISORS[place]) } else { b.load(place) };
            y.store(place, a / b);
            y.store(place + 4, a.div_euclid(b));
            y.store(place + 8, a.div_ceil(b));
        }
    }
    let expected = [[-3, -3, 3, -4], [-4, -3, 4, -4], [-3, -3, 4, -4]].concat();
    for known in [(false, false), (false, true), (true, true)] {
        check([&DIVIDENDS, &DIVISORS], &expected, |[a, b], y| divide(a, b, y, known));
    }
}

#[test]
fn argmax_gives_the_first_nan_or_the_first_maximum() {
    #[kernel]
    fn argmax(x: &[f32; n], y: &mut [i64; 1]) {
        y.store(0, x.load(n).argmax(n));
    }
    for (row, position) in [(&[NAN, 5.0][..], 0), (&[5.0, NAN], 1), (&[7.0, 7.0, 1.0], 0), (&[-0.0, 0.0], 0)]
    {
        check([row], &[position], |[x], y| argmax(x, y));
    }
}

#[test]
fn fusion_keeps_a_rounding() {
    #[kernel]
    fn through<T: Float>(x: &[f32; n], y: &mut [f32; n]) {
        parallel(n, |i| y.store(i, x.load(i).cast::<T>().cast()));
    }
    check([&[257.0, 259.0]], &[256.0, 260.0], |[x], y| through::<bf16>(x, y));
    check([&[2049.0, 2051.0, 70000.0]], &[2048.0, 2052.0, INFINITY], |[x], y| through::<f16>(x, y));
}

#[test]
fn no_implicit_fma_gives_a_value_two_roundings() {
    check([&[1e10_f32, 0.0]], &[1.0, 0.0], |[x], y| scaled_softmax(x, y, 3.0, 2));
}

#[test]
fn a_literal_is_not_rounded_to_f32() {
    #[kernel]
    fn seven_tenths(x: &[f64; n], y: &mut [i64; n]) {
        parallel(n, |i| y.store(i, (0.7 * x.load(i)).cast()));
    }
    check([&[10.0]], &[7], |[x], y| seven_tenths(x, y));
}

#[test]
fn a_narrowing_cast_saturates_only_when_asked() {
    let wide = [INFINITY, -INFINITY, 65520.0, 1.0];
    check([&wide], &[f16::INFINITY, f16::NEG_INFINITY, f16::INFINITY, f16::ONE], |[x], y| convert(x, y));
    check([&wide], &[f16::MAX, f16::MIN, f16::MAX, f16::ONE], |[x], y| saturate(x, y));
}

#[test]
fn a_cast_to_bool_looks_at_every_byte() {
    check([&[512_i32, 0, i32::MIN]], &[true, false, true], |[x], y| convert(x, y));
}

#[test]
fn a_misaligned_view_works_after_an_aligned_one() {
    let source: Vec<i32> = (0..80).collect();
    for (start, length) in [(0, 8), (1, 8), (0, 64), (1, 64)] {
        let window = start..start + length;
        check([&source], &source[window.clone()], |[x], y| copy(&x.view().slice(0, window.clone())?, y));
    }
}

#[test]
fn size_one_changes_no_type_or_shape() {
    #[kernel]
    fn mixed(a: &[f32; (m, k)], b: &[f32; (k, n)], y: &mut [f32; (m, n)], divisor: i64) {
        parallel(m, |i| {
            let product = dot(a.load((i, k)), b.load((k, n)), k);
            y.store((i, n), product.cumsum(n) + product.max(n) + (3 / divisor).cast::<f32>());
        });
    }
    for device in devices() {
        for sizes in 0..16_usize {
            let [m, k, n, divisor] = [0, 1, 2, 3].map(|bit| 1 + (sizes >> bit & 1));
            let a = Tensor::from_slice(&device, &vec![2.0; m * k], [m, k]).unwrap();
            let b = Tensor::from_slice(&device, &vec![3.0; k * n], [k, n]).unwrap();
            let mut y = Tensor::zeros(&device, [m, n]).unwrap();
            mixed(&a, &b, &mut y, divisor as i64).unwrap();
            let expected: Vec<f32> =
                (0..m * n).map(|at| (6 * k * (at % n + 2) + 3 / divisor) as f32).collect();
            assert_eq!(y.to_vec().unwrap(), expected, "{}: {m}×{k}×{n} by {divisor}", device.name());
        }
    }
}

#[test]
fn a_program_sees_its_own_store() {
    #[kernel]
    fn mirror(y: &mut [i64; n]) {
        let staged = scratch::<i64>((axis(1), n));
        parallel(axis(1).each(), |row| {
            staged.store((row, n), n);
            y.store(row * n.len() + n, staged.load((row, n.len() - 1 - n)));
        });
    }
    check::<i64, _, 0>([], &(0..256).rev().collect::<Vec<_>>(), |[], y| mirror(y));
}

#[test]
fn a_recurrence_never_swaps_operands() {
    #[kernel]
    fn recurrence(a: &[i64; n], b: &[i64; n], y: &mut [i64; n], #[constant] reversed: bool) {
        let steps = if reversed { n.each().rev() } else { n.each() };
        let _ = serial(steps, zeros::<i64>(()), |state, i| {
            let state = a.load(i) * state + b.load(i);
            y.store(i, state);
            state
        });
    }
    check([&[2, 3, 5], &[1; 3]], &[1, 4, 21], |[a, b], y| recurrence(a, b, y, false));
    check([&[2, 3, 5], &[1; 3]], &[9, 4, 1], |[a, b], y| recurrence(a, b, y, true));
    for length in [31, 33, 65] {
        let factors: Vec<i64> = (2..).take(length).collect();
        let states = factors.iter().scan(0_i64, |state, &factor| {
            *state = state.wrapping_mul(factor).wrapping_add(1);
            Some(*state)
        });
        check([&factors, &vec![1; length]], &states.collect::<Vec<_>>(), |[a, b], y| {
            recurrence(a, b, y, false)
        });
    }
}

#[test]
fn a_scan_runs_in_the_direction_asked() {
    #[kernel]
    fn sum_from_the_end(x: &[i32; n], y: &mut [i32; n]) {
        y.store(n, x.load(n).cumsum(n.rev()));
    }
    for length in [3, 31, 33, 65] {
        let row: Vec<i32> = (1..).take(length).collect();
        let sums: Vec<i32> = (0..length).map(|start| row[start..].iter().sum()).collect();
        check([&row], &sums, |[x], y| sum_from_the_end(x, y));
    }
}

#[kernel]
fn hundred_plus_first(x: &[i32; n], y: &mut [i32; 1], count: i64) {
    y.store(0, serial(n.range(0, count), full::<i32>((), 100), |sum, i| sum + x.load(i).sum(i)));
}

#[test]
fn a_reduction_drops_no_lanes() {
    #[kernel]
    fn total(x: &[i32; n], y: &mut [i32; 1]) {
        y.store(0, x.load(n).sum(n));
    }
    check([&(1..=40).collect::<Vec<_>>()], &[820], |[x], y| total(x, y));
}

#[test]
fn a_loop_may_have_few_trips_or_none() {
    for (count, sum) in (0..).zip([100, 101, 103, 106, 110, 115]) {
        check([&[1, 2, 3, 4, 5]], &[sum], |[x], y| hundred_plus_first(x, y, count));
    }
}

#[test]
fn a_write_never_moves_past_a_read() {
    #[kernel]
    fn delay(x: &[i32; n], y: &mut [i32; n]) {
        let buffer = scratch::<i32>(());
        buffer.store((), 7);
        serial(n.each(), (), |(), i| {
            y.store(i, buffer.load(()));
            buffer.store((), x.load(i));
        });
    }
    check([&[1, 2, 3]], &[7, 1, 2], |[x], y| delay(x, y));
}

#[test]
fn a_grid_dimension_may_pass_65535() {
    #[kernel]
    fn own_index(y: &mut [i64; (a, b, c)]) {
        parallel((a.each(), b.each(), c.each()), |(i, j, k)| y.store((i, j, k), i + j + k));
    }
    let indices: Vec<i64> = (0..70_000).collect();
    for shape in [[70_000, 1, 1], [1, 70_000, 1], [1, 1, 70_000]] {
        check::<i64, _, 0>([], &indices, |[], y| own_index(&mut y.view_mut().reshape(shape)?));
    }
}

/// The two kernels have one name, one signature and one place in the source.
#[test]
fn a_changed_helper_is_not_served_from_a_cache() {
    macro_rules! check_with_helper_adding {
        ($($amount:literal),*) => {$({
            fn helper(x: Tile<i32>) -> Tile<i32> {
                x + $amount
            }
            #[kernel]
            fn bump(x: &[i32; n], y: &mut [i32; n]) {
                parallel(n, |i| y.store(i, helper(x.load(i))));
            }
            check([&[10]], &[10 + $amount], |[x], y| bump(x, y));
        })*};
    }
    check_with_helper_adding!(1, 2);
}

#[test]
fn threads_that_compile_one_kernel_get_their_own_results() {
    #[kernel]
    fn triple(x: &[i32; n], y: &mut [i32; n]) {
        parallel(n, |i| y.store(i, x.load(i) * 3));
    }
    let start = std::sync::Barrier::new(4);
    std::thread::scope(|scope| {
        for own in 1..=4 {
            let start = &start;
            scope.spawn(move || {
                start.wait();
                check([&[own; 100]], &[3 * own; 100], |[x], y| triple(x, y));
            });
        }
    });
}

#[test]
fn a_maximum_starts_from_minus_infinity() {
    #[kernel]
    fn greatest(x: &[f32; n], y: &mut [f32; 1]) {
        y.store(0, x.load(n).max(n));
    }
    check([&[-3.0, -2.0]], &[-2.0], |[x], y| greatest(x, y));
    check([&[-INFINITY]], &[-INFINITY], |[x], y| greatest(x, y));
}

#[test]
fn a_huge_block_costs_only_what_exists() {
    #[kernel]
    fn block_sums(x: &[i32; (m, n)], y: &mut [i32; 1], #[constant] width: i64) {
        parallel((m.tile(4), n.tile(width)), |(i, j)| {
            when(i.number().eq(0), || y.store(j.number() + i.number() * n.len(), x.load((i, j)).sum((i, j))));
        });
    }
    for width in [256, 65_536, 1 << 40, i64::MAX] {
        check([&[1; 4 * 100]], &[400], |[x], y| block_sums(&x.view().reshape([4, 100])?, y, width));
    }
}

#[test]
fn a_widened_shift_is_not_narrowed() {
    #[kernel]
    fn shift(x: &[i8; n], y: &mut [i8; n]) {
        parallel(n, |i| y.store(i, (x.load(i).cast::<i32>() << 9).cast()));
    }
    check([&[3]], &[0], |[x], y| shift(x, y));
}

#[test]
fn an_overhanging_window_does_not_slide_back() {
    #[kernel]
    fn window(x: &[i32; n], y: &mut [i32; width], start: i64) {
        parallel(width, |i| y.store(i, x.load_or(i + start, -1)));
    }
    check([&[10, 20, 30, 40]], &[30, 40, -1, -1], |[x], y| window(x, y, 2));
    check([&[10, 20, 30, 40]], &[-1, -1, -1, 10], |[x], y| window(x, y, -3));
}

#[test]
fn a_long_sum_does_not_stall() {
    #[kernel]
    fn mean(x: &[f32; n], y: &mut [f32; 1]) {
        y.store(0, x.load(n).mean(n));
    }
    for (device, mean) in outputs([&vec![0.1; 1 << 20]], 1, |[x], y| mean(x, y)) {
        assert!((mean[0] - 0.1).abs() < 1e-4, "{device}: {}", mean[0]);
    }
}

#[kernel]
fn double_in_place(x: &mut [i32; n]) {
    parallel(n, |i| x.store(i, x.load(i) * 2));
}

fn tune_and_double(device: &Device, elements: &[i32]) -> Vec<i32> {
    let mut x = Tensor::from_slice(device, elements, [elements.len()]).unwrap();
    let options = TuneOptions::new().budget(Duration::from_millis(300));
    let tuning = double_in_place_kernel().tune_with(&[Arg::output(&mut x)], options).unwrap();
    assert_eq!(tuning.rejected(), 0, "{tuning}");
    double_in_place(&mut x).unwrap();
    x.to_vec().unwrap()
}

#[test]
fn tuning_does_not_repeat_an_update_in_place() {
    for device in devices() {
        assert_eq!(tune_and_double(&device, &[1, 2, 3]), [2, 4, 6]);
    }
}

#[test]
fn two_threads_that_tune_one_kernel_each_get_their_own_result() {
    for device in devices() {
        std::thread::scope(|scope| {
            for value in [5, 7] {
                let device = &device;
                scope.spawn(move || assert_eq!(tune_and_double(device, &[value; 200]), [2 * value; 200]));
            }
        });
    }
}
