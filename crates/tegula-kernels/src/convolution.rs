//! Convolutions.

use tegula::prelude::*;

/// The cross-correlation of `image` with each of `filter`, as PyTorch's `conv2d` has it.
///
/// `padding` zeros surround the image. Each side of `y` is `(side + 2 · padding − filter's side) / stride + 1`.
/// For channels last, permute the views.
#[kernel]
pub fn conv2d<T: Float>(
    image: &[T; (batch, channels, height, width)],
    filter: &[T; (filters, channels, rows, cols)],
    y: &mut [T; (batch, filters, out_height, out_width)],
    stride: i64,
    padding: i64,
) {
    require(stride.ge(1), "a stride of at least 1");
    require(padding.ge(0), "padding that is not negative");
    for (side, window, out) in [(height, rows, out_height), (width, cols, out_width)] {
        let room = side.len() + padding * 2 - window.len();
        require(room.ge(0), "a filter no larger than the padded image");
        require(
            out.len().eq(room / stride + 1),
            "each side of `y` to be (side + 2 * padding - filter) / stride + 1",
        );
    }
    parallel((batch, out_height, out_width, filters), |(n, i, j, f)| {
        let acc = serial(channels, zeros::<T::Acc>((n, i, j, f)), |acc, c| {
            let window = image.load((n, c, i * stride + rows - padding, j * stride + cols - padding));
            mma(window, filter.load((f, c, rows, cols)), acc)
        });
        y.store((n, f, i, j), acc.cast());
    });
}
