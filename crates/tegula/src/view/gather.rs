//! Copies of strided arrays to the host, in row-major order.

use smallvec::SmallVec;

use super::Layout;
use super::layout::MAX_RANK;
use crate::Result;
use crate::backend::Backend;
use crate::memory::out_of_memory;

/// The most host memory that a copy from a GPU uses for the gaps between elements.
const STAGING_BYTES: usize = 16 << 20;
/// Starting a copy from a GPU takes about as long as moving this much.
const BYTES_WORTH_A_COPY: usize = 128 << 10;

/// Copies the bytes of a strided array to `target` in row-major order.
///
/// # Safety
///
/// The array must be readable and not empty, and `target` must have room for it elsewhere.
pub(super) unsafe fn gather<T>(
    source: *const T,
    shape: &[usize],
    strides: &[isize],
    target: *mut T,
) -> Result<()> {
    let dense = Layout::row_major(shape)?;
    // SAFETY: the caller's promise is the same.
    unsafe { copy(shape, source, strides, target, dense.strides()) };
    Ok(())
}

/// As [`gather`], from a GPU's memory.
///
/// # Safety
///
/// As for [`gather`]. The array must be within one allocation of the GPU.
pub(super) unsafe fn download<T>(
    gpu: &Backend,
    source: *const T,
    shape: &[usize],
    strides: &[isize],
    target: *mut T,
) -> Result<()> {
    if let (&[length], [1]) = (shape, strides) {
        // SAFETY: the array is these neighbouring elements. The target is initialised before it is borrowed.
        return unsafe {
            target.write_bytes(0, length);
            gpu.download(
                source.cast(),
                std::slice::from_raw_parts_mut(target.cast(), length * size_of::<T>()),
            )
        };
    }
    let dense = Layout::row_major(shape)?;
    let mut download = Download { gpu, strides, target_strides: dense.strides(), staging: Vec::new() };
    // SAFETY: the caller's promise is the same.
    unsafe { download.part(source, shape, target) }
}

/// Fetches whole ranges of addresses, gaps and all, and picks the elements out on the host.
struct Download<'a> {
    gpu: &'a Backend,
    strides: &'a [isize],
    target_strides: &'a [isize],
    staging: Vec<u8>,
}

impl Download<'_> {
    /// # Safety
    ///
    /// The part must be one of the array that [`download`] was given, with `target` its place in the copy.
    unsafe fn part<T>(&mut self, source: *const T, shape: &[usize], target: *mut T) -> Result<()> {
        let reaches =
            || shape.iter().zip(self.strides).map(|(&length, stride)| (length - 1).cast_signed() * stride);
        let before: usize = reaches().map(|reach| reach.min(0).unsigned_abs()).sum();
        let bytes = (reaches().map(isize::unsigned_abs).sum::<usize>() + 1) * size_of::<T>();

        // Halving the dimension with the longest stride leaves out the widest gaps.
        let moving = (0..shape.len()).filter(|&dimension| shape[dimension] > 1);
        if let Some(widest) = moving.max_by_key(|&dimension| self.strides[dimension].unsigned_abs()) {
            let count: usize = shape.iter().product();
            let gap_bytes = bytes.saturating_sub(count.saturating_mul(size_of::<T>()));
            if bytes > STAGING_BYTES || gap_bytes / shape[widest] > BYTES_WORTH_A_COPY {
                let (mut half, middle) = (SmallVec::<[_; MAX_RANK]>::from_slice(shape), shape[widest] / 2);
                for (start, length) in [(0, middle), (middle.cast_signed(), shape[widest] - middle)] {
                    half[widest] = length;
                    let source = source.wrapping_offset(start * self.strides[widest]);
                    // SAFETY: a half of a part is a part.
                    unsafe {
                        self.part(source, &half, target.wrapping_offset(start * self.target_strides[widest]))
                    }?;
                }
                return Ok(());
            }
        }

        let missing = bytes.saturating_sub(self.staging.len());
        self.staging.try_reserve_exact(missing).map_err(|_| out_of_memory(bytes as u128))?;
        self.staging.resize(self.staging.len() + missing, 0);
        // SAFETY: the range runs from one element of an allocation to another, and so holds the whole part.
        unsafe {
            self.gpu.download(source.wrapping_sub(before).cast(), &mut self.staging[..bytes])?;
            let staged = self.staging.as_ptr().cast::<T>().wrapping_add(before);
            copy(shape, staged, self.strides, target, self.target_strides);
        }
        Ok(())
    }
}

/// Copies bytes, so neither array need be aligned or hold valid elements.
///
/// # Safety
///
/// The source must be readable, and the target writable and elsewhere.
unsafe fn copy<T>(
    shape: &[usize],
    source: *const T,
    strides: &[isize],
    target: *mut T,
    target_strides: &[isize],
) {
    let run = match (shape, strides, target_strides) {
        (&[length], [1], [1]) => length,
        ([length, shape @ ..], [stride, strides @ ..], [target_stride, target_strides @ ..]) => {
            for index in 0..length.cast_signed() {
                let source = source.wrapping_offset(index * stride);
                // SAFETY: each row is a part of its array.
                unsafe {
                    copy(
                        shape,
                        source,
                        strides,
                        target.wrapping_offset(index * target_stride),
                        target_strides,
                    )
                };
            }
            return;
        }
        _ => 1,
    };
    // SAFETY: each array is these `run` neighbouring elements.
    unsafe { target.cast::<u8>().copy_from_nonoverlapping(source.cast(), run * size_of::<T>()) };
}
