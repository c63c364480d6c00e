//! How much a launch has to do.

use std::fmt;

use tegula_ir::Counts;

use super::copies::dense_bytes;
use super::units::amount;
use crate::backend::Call;
use crate::{Arg, Device, Kernel, Result};

/// The bytes and operations that a launch needs on any device, from [`Kernel::work`].
#[derive(Clone, Debug, PartialEq)]
pub struct Work(pub(crate) Counts);

impl Kernel {
    /// Counts what a [`launch`](Self::launch) with these arguments has to do, without running it.
    ///
    /// The counts follow the kernel's own ranges, conditions and indices. So it reads the elements that decide
    /// those, such as lengths and routes, and no others.
    pub fn work(&self, args: &[Arg<'_>]) -> Result<Work> {
        self.traced()?.with_call(args, Work::of)
    }
}

impl Work {
    pub(crate) fn of(device: &Device, call: Call<'_>) -> Result<Self> {
        // SAFETY: the tensors of a call are borrowed, on its device.
        let fetch = |place: usize| unsafe { dense_bytes(device, call.arguments[place]) };
        tegula_ir::count_work(call.ir, call.arguments, call.extents, fetch).map(Self)
    }

    pub(crate) fn without_elements(call: Call<'_>) -> Result<Self> {
        tegula_ir::count_work(call.ir, call.arguments, call.extents, |_| Ok(Vec::new())).map(Self)
    }

    /// The bytes of the arguments' elements that are read. Each counts once, and scratch tensors not at all.
    pub fn bytes_read(&self) -> u64 {
        total(self.0.traffic.iter().map(|traffic| traffic.read))
    }

    /// The bytes of the arguments' elements that are written. Each counts once.
    pub fn bytes_written(&self) -> u64 {
        total(self.0.traffic.iter().map(|traffic| traffic.written))
    }

    /// The bytes that are read, and those that are written.
    pub fn bytes(&self) -> u64 {
        self.bytes_read().saturating_add(self.bytes_written())
    }

    /// The operations of matrix products: two for each multiply-add.
    pub fn product_operations(&self) -> u64 {
        total(self.0.products.values().copied())
    }

    /// All arithmetic, with that of products. A function such as `exp` is one operation. Casts and the working out
    /// of indices are none.
    pub fn operations(&self) -> u64 {
        total(self.0.products.values().chain(self.0.others.values()).copied())
    }

    /// Whether the counts may be too high: a masked load or store counts in full, and so does a range or an index
    /// that would take more than about a second to work out.
    pub fn is_estimate(&self) -> bool {
        self.0.is_estimate
    }
}

fn total(parts: impl Iterator<Item = f64>) -> u64 {
    parts.sum::<f64>().round() as u64
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [read, written] =
            [self.bytes_read(), self.bytes_written()].map(|bytes| amount(bytes as f64, "B"));
        let about = if self.is_estimate() { "about " } else { "" };
        write!(f, "{about}{read} read, {written} written, {}", amount(self.operations() as f64, "FLOP"))?;
        let products = self.0.products.iter();
        let products =
            products.map(|(dtype, &count)| format!("{} in {dtype} products", amount(count, "FLOP")));
        match Vec::from_iter(products).join(", ") {
            products if products.is_empty() => Ok(()),
            products => write!(f, " ({products})"),
        }
    }
}
