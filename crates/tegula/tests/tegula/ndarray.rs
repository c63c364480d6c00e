//! Views of `ndarray`'s arrays.

use ndarray::{Array, Array2, ArrayD, arr0, array, s};
use tegula::prelude::*;
use tegula::{ErrorKind, Result};

#[path = "../../examples/ndarray.rs"]
mod example;

#[kernel]
fn add(x: &[i32; (m, n)], w: &[i32; (m, n)], y: &mut [i32; (m, n)]) {
    parallel((m, n), |(i, j)| y.store((i, j), x.load((i, j)) + w.load((i, j))));
}

#[test]
fn the_example_runs() -> Result<()> {
    example::main()
}

#[test]
fn views_keep_their_address_and_strides() -> Result<()> {
    let matrix = Array::from_iter(0..24).into_shape_with_order((4, 6)).unwrap();
    let (part, row) = (matrix.slice(s![..;-1, 1..;2]), array![100, 200, 300]);
    let view = View::from_ndarray(part)?;
    assert_eq!((view.as_ptr(), view.shape(), view.strides()), (part.as_ptr(), &[4, 3][..], &[-6, 2][..]));

    let mut sums = Array2::zeros((3, 5));
    let mut output = ViewMut::from_ndarray(sums.slice_mut(s![.., 1..]).reversed_axes())?;
    add(&view, &View::from_ndarray(row.broadcast((4, 3)).unwrap())?, &mut output)?;
    assert_eq!(sums.slice(s![.., 1..]).t(), &part + &row);
    assert_eq!(sums.column(0), array![0, 0, 0]);
    Ok(())
}

#[test]
fn any_rank_up_to_eight_is_taken() -> Result<()> {
    assert_eq!(View::from_ndarray(&arr0(1.5f32))?.to_vec()?, [1.5]);
    assert_eq!(View::from_ndarray(&array![u4::from_bits(3), u4::from_bits(9)])?.to_vec()?[1].to_bits(), 9);
    let (empty, mut output) = (Array2::<i32>::zeros((0, 3)), ArrayD::<i32>::zeros(vec![0, 3]));
    add(
        &View::from_ndarray(&empty)?,
        &View::from_ndarray(&empty)?,
        &mut ViewMut::from_ndarray(&mut output)?,
    )?;
    assert_eq!(View::from_ndarray(&ArrayD::<u8>::zeros(vec![1; 9])).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}
