//! How a mistake is shown. Tests run in the crate's directory, where the paths of its sources lead nowhere.

use tegula::prelude::*;

use super::vector;
use crate::common::devices;

#[kernel]
fn row_sums(x: &[f32; (m, n)], y: &mut [f32; m]) {
    parallel((m, n), |(i, j)| {
        let values = x.load((i, j));
        y.store(i, values.sum(j).sum(m));
    });
}

fn total(values: Tile<f32>, axis: Axis) -> Tile<f32> {
    values.sum(axis)
}

#[kernel]
fn through_a_helper(_x: &[f32; n], value: f32) {
    let _ = total(value, n);
}

#[test]
fn every_launch_reports_the_first_mistake_with_its_source() {
    let expected = format!(
        "\
`sum` combines positions along the block of `n` (line 10), so the result would depend on the block size
  --> {}:12:27
   |
10 |     parallel((m, n), |(i, j)| {{
   |     -------- the compiler chooses the size of this block
11 |         let values = x.load((i, j));
12 |         y.store(i, values.sum(j).sum(m));
   |                           ^^^
   |
   = help: use the whole axis, walk the axis with `serial`, or pin the block's size with `.tile(n)`",
        file!()
    );
    for device in devices() {
        let (x, mut y) = (Tensor::zeros(&device, [1, 1]).unwrap(), vector(&device, &[5.0]));
        for _ in 0..2 {
            assert_eq!(row_sums(&x, &mut y).unwrap_err().to_string(), expected);
        }
        assert_eq!(y.to_vec().unwrap(), [5.0]);
    }
}

#[test]
fn a_mistake_in_a_helper_is_placed_there() {
    let report = through_a_helper_kernel().name().unwrap_err().to_string();
    assert!(report.contains(&format!("--> {}:17:12", file!())), "{report}");
}
