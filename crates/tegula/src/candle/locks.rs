//! Holds the locks of candle's storages while a kernel uses them.
//!
//! candle lends a storage for writing only inside a call of `InplaceOp1`, so each tensor takes one level of recursion.

use std::cell::RefCell;

use candle_core::{CpuStorage, InplaceOp1, Layout, Storage, Tensor};
use tegula_ir::binding::reach;

use super::{from_candle, unreachable_device};
use crate::{Error, Parameter, Result, Role};

/// A tensor's element at index zero, while its storage is locked.
#[derive(Clone, Copy)]
pub(super) struct Borrowed {
    pub(super) address: *mut u8,
}

/// All of a storage.
pub(super) struct Elements {
    pub(super) start: *mut u8,
    pub(super) count: usize,
    pub(super) bytes_each: usize,
}

/// The rest of the recursion.
pub(super) type Then<'a> = &'a mut dyn FnMut(Elements) -> Result<()>;

/// Gives `run` the memory of each tensor.
pub(super) fn with_memory(
    kernel: &str,
    tensors: &[(&Parameter, &Tensor)],
    run: &mut dyn FnMut(&[Borrowed]) -> Result<()>,
) -> Result<()> {
    // Locking in the order of the storages' addresses keeps two launches from waiting for each other.
    let storage_of =
        |number: usize| std::ptr::from_ref::<Storage>(&tensors[number].1.storage_and_layout().0).addr();
    let mut order = Vec::from_iter((0..tensors.len()).map(|number| (storage_of(number), number)));
    order.sort_unstable();
    for pair in order.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let [first, second] = [pair[0], pair[1]].map(|(_, number)| tensors[number].0);
        if first.role() == Role::Output || second.role() == Role::Output {
            let (first, second) = (first.name(), second.name());
            return Err(Error::argument(format!(
                "`{kernel}`: `{first}` and `{second}` share their storage, and one is an output"
            ))
            .with_help("give the output a tensor of its own, such as a `copy()`"));
        }
    }
    let mut memory = vec![Borrowed { address: std::ptr::null_mut() }; tensors.len()];
    lock(tensors, &order, &mut memory, run)
}

fn lock(
    tensors: &[(&Parameter, &Tensor)],
    order: &[(usize, usize)],
    memory: &mut [Borrowed],
    run: &mut dyn FnMut(&[Borrowed]) -> Result<()>,
) -> Result<()> {
    let Some(&(storage, first)) = order.first() else { return run(memory) };
    // A storage is locked once, since a second reader would wait behind any writer that had come in between.
    let (sharers, rest) = order.split_at(order.partition_point(|&(other, _)| other == storage));
    let then: Then<'_> = &mut |elements| {
        for &(_, number) in sharers {
            memory[number] = elements.of(tensors[number].0, tensors[number].1.layout())?;
        }
        lock(tensors, rest, memory, run)
    };
    let (parameter, tensor) = tensors[first];
    if parameter.role() == Role::Output {
        let writer = Writer { then: RefCell::new(then), outcome: RefCell::new(Ok(())) };
        tensor.inplace_op1(&writer).map_err(from_candle)?;
        return writer.outcome.into_inner();
    }
    match &*tensor.storage_and_layout().0 {
        Storage::Cpu(storage) => then(host_elements!(storage, as_ptr)),
        #[cfg(feature = "candle-cuda")]
        Storage::Cuda(storage) => super::cuda::read(storage, then),
        _ => Err(unreachable_device(tensor.device())),
    }
}

struct Writer<'a> {
    then: RefCell<Then<'a>>,
    outcome: RefCell<Result<()>>,
}

impl InplaceOp1 for Writer<'_> {
    fn name(&self) -> &'static str {
        "tegula"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> candle_core::Result<()> {
        *self.outcome.borrow_mut() = self.then.borrow_mut()(host_elements!(storage, as_mut_ptr));
        Ok(())
    }

    #[cfg(feature = "candle-cuda")]
    fn cuda_fwd(&self, storage: &mut candle_core::CudaStorage, _: &Layout) -> candle_core::Result<()> {
        *self.outcome.borrow_mut() = super::cuda::write(storage, *self.then.borrow_mut());
        Ok(())
    }
}

impl Elements {
    fn on_host<T>(start: *const T, count: usize) -> Self {
        Self { start: start.cast_mut().cast(), count, bytes_each: size_of::<T>() }
    }

    /// Safe code can give a tensor a shape that its storage is too small for.
    fn of(&self, parameter: &Parameter, layout: &Layout) -> Result<Borrowed> {
        let strides = Vec::from_iter(layout.stride().iter().map(|stride| stride.cast_signed()));
        let is_within = layout.dims().contains(&0)
            || reach(layout.dims(), &strides).is_some_and(|reach| {
                let last = layout.start_offset().checked_add_signed(*reach.end());
                *reach.start() == 0 && last.is_some_and(|last| last < self.count)
            });
        if !is_within {
            return Err(Error::argument(format!("`{}` reaches beyond its storage", parameter.name())));
        }
        Ok(Borrowed { address: self.start.wrapping_add(layout.start_offset().wrapping_mul(self.bytes_each)) })
    }
}

macro_rules! host_elements {
    ($storage:expr, $pointer:ident) => {
        each_type!(CpuStorage, $storage, elements => Elements::on_host(elements.$pointer(), elements.len()))
    };
}
use host_elements;

/// One expression for every variant of a storage of candle's.
macro_rules! each_type {
    ($kind:ident, $storage:expr, $elements:ident => $result:expr) => {
        each_type!($kind, $storage, $elements => $result; U8 U32 I16 I32 I64 BF16 F16 F32 F64 F8E4M3 F6E2M3 F6E3M2 F4 F8E8M0)
    };
    ($kind:ident, $storage:expr, $elements:ident => $result:expr; $($variant:ident)*) => {
        match $storage {
            $($kind::$variant($elements) => $result,)*
        }
    };
}
pub(super) use each_type;
