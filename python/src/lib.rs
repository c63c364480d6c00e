//! `tegula._native`: the library's kernels as Python functions.

mod arrays;
mod call;
mod docstring;
mod errors;
mod exchange;
mod function;
mod generator;
mod gpu;
mod launcher;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tegula_kernels::catalogue;

// Arrays are read without locks of their own, so a free-threaded interpreter must turn its GIL on.
#[pymodule(name = "_native", gil_used = true)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    generator::install();
    let kernels = PyDict::new(module.py());
    for entry in catalogue::entries() {
        kernels.set_item(entry.name(), function::for_entry(module.py(), entry)?)?;
    }
    module.add("kernels", kernels)?;
    module.add_function(wrap_pyfunction!(exchange::plan_reshard, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
