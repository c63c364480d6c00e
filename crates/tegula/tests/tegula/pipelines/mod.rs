//! Products in the loops and branches that a GPU overlaps, held to the interpreter.

use std::ops::Range;

use tegula::prelude::*;

/// Makes a test of each function, in `f16` and `f32`.
macro_rules! agree {
    ($($body:ident),* $(,)?) => {
        mod agree {
            use tegula::prelude::*;

            use crate::pipelines::{Arguments, assert_devices_agree};

            $(#[test]
            fn $body() {
                #[kernel]
                fn run<T: Float<Wide = f32>>(
                    q: &[T; (m, d)],
                    a: &[T; (m, n)],
                    k: &[T; (n, d)],
                    v: &[T; (n, d)],
                    y: &mut [f32; (m, d)],
                    end: i64,
                    #[constant] start: i64,
                ) {
                    super::$body(Arguments { q, a, k, v, y, m, d, seen: n.range(start, end) });
                }

                assert_devices_agree::<f16>(f16::from_f32, |[q, a, k, v], y, [start, end]| {
                    run(q, a, k, v, y, end, start)
                });
                assert_devices_agree::<f32>(f32::from, |[q, a, k, v], y, [start, end]| {
                    run(q, a, k, v, y, end, start)
                });
            })*
        }
    };
}

mod chains;
mod control;
mod operands;

/// What every kernel here has. `a`, `k` and `v` hold NaN along `n` outside `seen`.
#[derive(Clone, Copy)]
struct Arguments<T: Element> {
    q: In<T>,
    a: In<T>,
    k: In<T>,
    v: In<T>,
    y: Out<f32>,
    m: Axis,
    d: Axis,
    seen: Axis,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Rows,
    Columns,
    /// Every row of `q` and of `a` is the first.
    Repeated,
}

/// The extents `m`, `n` and `d`, and the range of `n` that is seen: several steps, part of one, or none.
const CASES: &[([usize; 3], Range<usize>, Layout)] = &[
    ([130, 200, 16], 0..170, Layout::Rows),
    ([20, 136, 64], 3..9, Layout::Rows),
    ([20, 136, 64], 0..0, Layout::Rows),
    ([9, 45, 13], 0..45, Layout::Rows),
    ([40, 72, 24], 0..67, Layout::Columns),
    ([17, 40, 8], 0..33, Layout::Repeated),
    ([1, 24, 8], 0..20, Layout::Rows),
    ([8, 1, 8], 0..1, Layout::Rows),
    ([8, 24, 1], 0..20, Layout::Columns),
    ([8, 0, 8], 0..0, Layout::Rows),
    ([8, 16, 0], 0..16, Layout::Rows),
];

/// Keeps scores exact in any float type.
fn weights<T: Float>(scores: Tile<f32>) -> Tile<T> {
    scores.clamp(-2.0, 2.0).cast()
}

/// Each is −1, 0 or 1, so that sums are exact in any order.
fn sign(row: usize, column: usize, seed: usize) -> f32 {
    ((row * row * 31 + row * column * 7 + column * column * 13 + seed * 101) % 1009 % 3) as f32 - 1.0
}

fn assert_devices_agree<T: Element>(
    convert: fn(f32) -> T,
    launch: impl Fn([&View<'_, T>; 4], &mut Tensor<f32>, [i64; 2]) -> tegula::Result<()>,
) {
    for (case, &([m, n, d], ref seen, layout)) in CASES.iter().enumerate() {
        println!("{} {layout:?} {:?}, seeing {seen:?}", std::any::type_name::<T>(), [m, n, d]);
        let shapes = [[m, d], [m, n], [n, d], [n, d]];
        let element = |number: usize, row: usize, column: usize| {
            let is_seen = number == 0 || seen.contains(if number == 1 { &column } else { &row });
            convert(if is_seen { sign(row, column, number) } else { f32::NAN })
        };
        let run = |device: &Device| {
            let tensors = [0, 1, 2, 3].map(|number| {
                let [rows, columns] = shapes[number];
                let (shape, place): (_, &dyn Fn(usize) -> T) = match layout {
                    Layout::Columns => {
                        ([columns, rows], &|place| element(number, place % rows, place / rows))
                    }
                    _ => ([rows, columns], &|place| element(number, place / columns, place % columns)),
                };
                Tensor::from_slice(device, &(0..rows * columns).map(place).collect::<Vec<T>>(), shape)
                    .unwrap()
            });
            let views = [0, 1, 2, 3].map(|number| match (layout, tensors[number].view()) {
                (Layout::Columns, view) => view.permute([1, 0]).unwrap(),
                (Layout::Repeated, view) if number < 2 => {
                    view.slice(0, 0..1).unwrap().broadcast(shapes[number]).unwrap()
                }
                (_, view) => view,
            });
            let mut y = Tensor::zeros(device, [m, d])?;
            launch(views.each_ref(), &mut y, [seen.start as i64, seen.end as i64])?;
            y.to_vec()
        };
        let expected = run(&Device::reference().unwrap()).unwrap_or_else(|error| panic!("{error}"));
        // Compiling for the processor takes long, so it has only the first case. wgpu has no pipelines.
        let left_out = ["cpu", "reference", "wgpu", "wgpu_least"];
        for device in tegula_testing::devices_but(&left_out[usize::from(case == 0)..]) {
            let actual = run(&device).unwrap_or_else(|error| panic!("{error}"));
            let difference =
                expected.iter().zip(&actual).enumerate().find(|(_, (left, right))| left != right);
            assert_eq!(difference, None);
        }
    }
}

/// The copy engine clips a row only to whole vectors.
#[test]
fn totals_do_not_spill_past_a_row_that_ends_inside_a_vector() -> tegula::Result<()> {
    #[kernel]
    fn product(a: &[f16; (m, k)], b: &[f16; (n, k)], c: &mut [f32; (m, n)]) {
        parallel((m.tile(64), n.tile(64)), |(i, j)| c.store((i, j), dot(a.load((i, k)), b.load((j, k)), k)));
    }
    for device in crate::common::devices() {
        let ones = |rows| Tensor::from_slice(&device, &vec![f16::ONE; rows * 16], [rows, 16]);
        let mut padded = Tensor::from_slice(&device, &[-1.0; 64 * 72], [64, 72])?;
        product(&ones(64)?, &ones(70)?, &mut padded.view_mut().slice(1, 0..70)?)?;
        let row: Vec<f32> = (0..72).map(|column| if column < 70 { 16.0 } else { -1.0 }).collect();
        assert_eq!(padded.to_vec()?, row.repeat(64));
    }
    Ok(())
}
