//! Views, held to a model that lists the element at each index.

use tegula::{Device, ErrorKind, Tensor, View, ViewMut};

const NUMBERS: [i32; 24] =
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23];

fn matrix() -> View<'static, i32> {
    View::from_slice(&NUMBERS[..6], [2, 3]).unwrap()
}

#[track_caller]
fn check(view: tegula::Result<View<'_, i32>>, shape: &[usize], elements: &[i32]) {
    let view = view.unwrap();
    assert_eq!((view.shape(), &view.to_vec().unwrap()[..]), (shape, elements));
}

#[track_caller]
fn refused<V: std::fmt::Debug>(view: tegula::Result<V>, message: &str) {
    let error = view.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert!(error.message().contains(message), "{error}");
}

#[test]
fn rearranging_picks_the_right_elements() {
    check(matrix().slice(1, 1..), &[2, 2], &[1, 2, 4, 5]);
    check(matrix().slice(0, ..=0), &[1, 3], &[0, 1, 2]);
    check(matrix().slice(1, 3..3), &[2, 0], &[]);
    check(matrix().select(1, 2), &[2], &[2, 5]);
    check(matrix().select(0, 1).and_then(|row| row.select(0, 1)), &[], &[4]);
    check(matrix().step_by(1, 2), &[2, 2], &[0, 2, 3, 5]);
    check(matrix().step_by(1, usize::MAX), &[2, 1], &[0, 3]);
    check(matrix().flip(1), &[2, 3], &[2, 1, 0, 5, 4, 3]);
    check(matrix().slice(0, ..0).and_then(|empty| empty.flip(0)), &[0, 3], &[]);
    check(matrix().permute([1, 0]), &[3, 2], &[0, 3, 1, 4, 2, 5]);
    check(matrix().reshape([3, 1, 2]), &[3, 1, 2], &[0, 1, 2, 3, 4, 5]);
    check(matrix().slice(1, ..1).and_then(|column| column.broadcast([1, 2, 2])), &[1, 2, 2], &[0, 0, 3, 3]);
    let (left, right) = matrix().split_at(1, 1).unwrap();
    check(Ok(left), &[2, 1], &[0, 3]);
    check(Ok(right), &[2, 2], &[1, 2, 4, 5]);
    check(View::from_strided_slice(&NUMBERS, 9, [2, 3], [0, -4]), &[2, 3], &[9, 5, 1, 9, 5, 1]);
    check(View::from_strided_slice(&NUMBERS, 99, [0, 2], [1, isize::MIN]), &[0, 2], &[]);
}

#[test]
fn a_mutable_view_rearranges_like_a_shared_one() {
    let mut tensor = Tensor::from_slice(&Device::cpu().unwrap(), &NUMBERS, [24]).unwrap();
    macro_rules! rearranged {
        ($view:expr) => {{
            let view = $view.reshape([2, 3, 4]).unwrap().permute([2, 0, 1]).unwrap().flip(0).unwrap();
            let view = view.step_by(2, 2).unwrap().select(1, 1).unwrap().slice(0, 1..).unwrap();
            let (first, rest) = view.split_at(0, 1).unwrap();
            assert_eq!((rest.shape(), rest.strides(), rest.len()), (&[2, 2][..], &[-1, 8][..], 4));
            (first.to_vec().unwrap(), rest.to_vec().unwrap())
        }};
    }
    assert_eq!(rearranged!(tensor.view()), (vec![14, 22], vec![13, 21, 12, 20]));
    assert_eq!(rearranged!(tensor.view_mut()), (vec![14, 22], vec![13, 21, 12, 20]));
}

#[test]
fn impossible_views_are_errors() {
    refused(matrix().slice(1, 2..4), "the range 2..4 is not within dimension 1 of the shape [2, 3]");
    refused(matrix().slice(1, ..=usize::MAX), "is not within");
    refused(matrix().slice(2, ..), "the shape [2, 3] has no dimension 2");
    refused(matrix().flip(usize::MAX), "has no dimension");
    refused(matrix().select(0, 2), "the index 2 is not within");
    refused(matrix().split_at(0, 3), "is not within");
    refused(matrix().step_by(0, 0), "at least 1");
    refused(matrix().permute([0, 0]), "is not an order");
    refused(matrix().permute([1, 0, 2]), "is not an order");
    refused(matrix().reshape([4]), "has 4 elements, not 6");
    refused(matrix().permute([1, 0]).unwrap().reshape([6]), "no strides give the shape [6]");
    refused(matrix().broadcast([3]), "cannot be broadcast");
    refused(matrix().broadcast([2, 6]), "cannot be broadcast");
    refused(matrix().broadcast([1 << 62, 2, 3]), "too many elements");
    refused(View::from_slice(&NUMBERS, [5, 5]), "has 25 elements, not 24");
    refused(View::from_strided_slice(&NUMBERS, 0, [2, 3], [22, 1]), "0..=24, but the slice has 24");
    refused(View::from_strided_slice(&NUMBERS, 1, [3], [-1]), "-1..=1");
    refused(View::from_strided_slice(&NUMBERS, usize::MAX, [2], [1]), "but the slice has 24");
    refused(View::from_strided_slice(&NUMBERS, 0, [5], [1 << 62]), "too large");
    refused(View::from_strided_slice(&NUMBERS, 0, [5], [1, 1]), "differ in rank");
    refused(ViewMut::from_strided_slice(&mut [0; 4], 0, [2, 2], [0, 1]), "reaches an element twice");
    refused(ViewMut::from_strided_slice(&mut [0; 4], 0, [2, 2], [1, 1]), "reaches an element twice");

    let device = Device::cpu().unwrap();
    // SAFETY: the four bytes are within `NUMBERS`.
    refused(unsafe { View::from_raw_parts(&device, NUMBERS.as_ptr().byte_add(1), [1], [1]) }, "not aligned");
}

/// Whether `offsets`, in row-major order, are a linear function of the index.
fn has_strides(offsets: &[i32], shape: &[usize]) -> bool {
    let Some((&length, inner)) = shape.split_first() else { return true };
    let rows: Vec<&[i32]> = offsets.chunks(offsets.len() / length).collect();
    let shifted = |(index, row): (i32, &&[i32])| {
        let shift = index * (rows[1 % length][0] - rows[0][0]);
        row.iter().zip(rows[0]).all(|(&offset, &first)| offset == first + shift)
    };
    (0..).zip(&rows).all(shifted) && has_strides(rows[0], inner)
}

#[test]
fn reshape_succeeds_exactly_when_no_copy_is_needed() {
    let shapes: [&[usize]; 8] =
        [&[12], &[2, 6], &[6, 2], &[3, 4], &[4, 1, 3], &[2, 2, 3], &[2, 3, 2], &[1, 3, 2, 2, 1]];
    let offsets: Vec<i32> = (0..400).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut reshaped = 0;
    for _ in 0..4000 {
        let (from, to) = (random.choice(shapes).unwrap(), random.choice(shapes).unwrap());
        let strides: Vec<isize> =
            from.iter().map(|_| random.choice([-6, -2, -1, 0, 1, 2, 3, 4, 6, 12]).unwrap()).collect();
        let view = View::from_strided_slice(&offsets, 200, from, &strides).unwrap();
        let elements = view.to_vec().unwrap();
        assert!(has_strides(&elements, from));
        assert_eq!(view.reshape(to).is_ok(), has_strides(&elements, to), "{view:?} to {to:?}");
        if let Ok(other) = view.reshape(to) {
            assert_eq!(other.to_vec().unwrap(), elements, "{view:?} to {to:?}");
            reshaped += usize::from(from != to);
        }
    }
    assert!(reshaped > 500, "only {reshaped} views were reshaped");
}
