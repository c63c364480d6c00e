//! Runs code on tensors that touch unmapped pages, so that even a read whose value is thrown away shows.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use tegula_fuzz::Buffers;
use tegula_ir::{Argument, TensorArgument};

/// A multiple of every system's page, and wider than any unrolled access.
const FENCE_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Side {
    Before,
    After,
}

/// Calls `launch` in a child process, whose death is then a failure like any other.
pub(crate) fn run(
    buffers: &mut Buffers,
    side: Side,
    launch: impl FnOnce(&[Argument<'_>]),
) -> Result<(), String> {
    // SAFETY: the child only maps and allocates memory, which the C library keeps usable, and never returns.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "{}", std::io::Error::last_os_error());
    if child == 0 {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut arguments = buffers.arguments();
            for argument in &mut arguments {
                if let Argument::Tensor(tensor) = argument {
                    move_to_fence(tensor, side);
                }
            }
            launch(&arguments);
        }));
        // SAFETY: this ends the child without running anything of the parent's.
        unsafe { libc::_exit(outcome.is_err().into()) }
    }
    let mut status = 0;
    // SAFETY: the call only writes `status`.
    assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
    match status {
        0 => Ok(()),
        _ => Err(format!("with an unmapped page on the side {side:?}, the launch ends with status {status}")),
    }
}

/// The bytes from a tensor's first element in memory to its origin, and from there to the end of its last.
pub(crate) fn reach(tensor: &TensorArgument<'_>) -> [usize; 2] {
    if tensor.shape.contains(&0) {
        return [0, 0];
    }
    let spans =
        || tensor.shape.iter().zip(tensor.strides).map(|(&length, stride)| (length as isize - 1) * stride);
    let (before, after) = (spans().map(|span| -span.min(0)), spans().map(|span| span.max(0)));
    [before.sum::<isize>(), after.sum::<isize>() + 1].map(|elements| elements as usize * tensor.dtype.bytes())
}

fn move_to_fence(tensor: &mut TensorArgument<'_>, side: Side) {
    let [before, after] = reach(tensor);
    let room = (before + after).next_multiple_of(FENCE_BYTES);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, the copy stays within its opened part, and the source is the tensor's own reach.
    unsafe {
        let mapping = libc::mmap(ptr::null_mut(), room + 2 * FENCE_BYTES, libc::PROT_NONE, flags, -1, 0);
        assert_ne!(mapping, libc::MAP_FAILED);
        let open = mapping.byte_add(FENCE_BYTES);
        assert_eq!(libc::mprotect(open, room, libc::PROT_READ | libc::PROT_WRITE), 0);
        let first = open.cast::<u8>().add(match side {
            Side::Before => 0,
            Side::After => room - before - after,
        });
        first.copy_from(tensor.address.sub(before), before + after);
        tensor.address = first.add(before);
    }
}
