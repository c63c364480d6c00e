//! Distances between points, straight from and into `ndarray`'s arrays.
//!
//! ```sh
//! cargo run -p tegula --features ndarray --example ndarray
//! ```

use ndarray::{Array2, array, s};
use tegula::prelude::*;

/// The Euclidean distance from each row of `a` to each row of `b`.
#[kernel]
fn distances(a: &[f32; (m, d)], b: &[f32; (n, d)], out: &mut [f32; (m, n)]) {
    parallel((m, n), |(i, j)| {
        let difference = a.load((i, d)) - b.load((j, d));
        out.store((i, j), (difference * difference).sum(d).sqrt());
    });
}

pub(crate) fn main() -> tegula::Result<()> {
    let points = array![[0.0f32, 0.0], [3.0, 4.0], [6.0, 8.0]];
    let centres_in_columns = array![[0.0f32, 6.0], [0.0, 8.0]];
    let mut table = Array2::zeros((3, 4));

    // Neither the transposed input nor the output's every other column is copied.
    distances(
        &View::from_ndarray(&points)?,
        &View::from_ndarray(centres_in_columns.t())?,
        &mut ViewMut::from_ndarray(table.slice_mut(s![.., ..;2]))?,
    )?;

    println!("{table}");
    assert_eq!(table, array![[0.0, 0.0, 10.0, 0.0], [5.0, 0.0, 5.0, 0.0], [10.0, 0.0, 0.0, 0.0]]);
    Ok(())
}
