//! `tegula._native`: launches kernels on Python's arrays, and lends Python the builder of kernels.

mod arrays;
mod builder;
mod errors;
mod exchange;
mod generator;
mod gpu;
mod launcher;
mod library;
mod tensor;

use pyo3::prelude::*;

// Arrays are read without locks of their own, so a free-threaded interpreter must turn its GIL on.
#[pymodule(name = "_native", gil_used = true)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    generator::install();
    launcher::tuning::warn_of_notices();
    module.add_class::<builder::Builder>()?;
    module.add_class::<launcher::Launcher>()?;
    module.add_class::<launcher::Traced>()?;
    module.add_class::<launcher::tuning::Tuned>()?;
    module.add_class::<tensor::Storage>()?;
    module.add_function(wrap_pyfunction!(builder::dtypes, module)?)?;
    module.add_function(wrap_pyfunction!(builder::register_source, module)?)?;
    module.add_function(wrap_pyfunction!(builder::report, module)?)?;
    module.add_function(wrap_pyfunction!(exchange::plan_reshard, module)?)?;
    module.add_function(wrap_pyfunction!(launcher::holds, module)?)?;
    module.add_function(wrap_pyfunction!(launcher::tuning::load_tuning, module)?)?;
    module.add_function(wrap_pyfunction!(library::library, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
