//! The library by name, for tools that choose a kernel and its element types at run time.
//!
//! ```
//! use tegula::{Arg, DType, View, ViewMut};
//! use tegula_kernels::catalogue;
//!
//! let argmax = catalogue::find("argmax").expect("a library kernel");
//! let dtypes = argmax.infer_dtypes(&[Some(DType::F32), None])?;
//! assert_eq!(dtypes, [DType::F32, DType::I64]);
//!
//! let x = View::from_slice(&[3.0f32, 9.0, 4.0], [1, 3])?;
//! let mut best = [0i64];
//! let mut y = ViewMut::from_slice(&mut best, [1])?;
//! argmax.kernel(dtypes, &[])?.launch(&mut [Arg::input(&x), Arg::output(&mut y)])?;
//! assert_eq!(best, [1]);
//! # tegula::Result::<()>::Ok(())
//! ```

mod entry;
mod parameter;
mod table;

use std::sync::LazyLock;

pub use entry::Entry;
pub use parameter::{Kind, Parameter, Value};

/// Every kernel of the library, group by group.
pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(table::entries);
    &ENTRIES
}

/// The kernel called `name`.
pub fn find(name: &str) -> Option<&'static Entry> {
    entries().iter().find(|entry| entry.name() == name)
}
