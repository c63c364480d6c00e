//! Tuning, its records, and kernels with pins.

use std::ffi::CString;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use tegula::__private::{handle_notices, kernel_ir};
use tegula::{Arg, Kernel, Pins, TuneOptions};

use crate::errors::exception;

/// As many as a function keeps traces.
const MOST_TWINS: usize = 256;

/// What `tegula.Tuning` wraps.
#[pyclass(frozen, module = "tegula._native")]
pub(crate) struct Tuned(tegula::Tuning);

#[pymethods]
impl Tuned {
    /// The fields of `tegula.Tuning`, in order.
    fn fields(&self) -> (Vec<(String, String)>, f64, f64, usize, usize, f64) {
        let tuning = &self.0;
        let [time, default, elapsed] =
            [tuning.time(), tuning.default_time(), tuning.elapsed()].map(|time| time.as_secs_f64());
        (pairs(tuning.pins()), time, default, tuning.measured(), tuning.rejected(), elapsed)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(exception)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

pub(super) fn pairs(pins: &Pins) -> Vec<(String, String)> {
    pins.iter().map(|(part, value)| (part.to_owned(), value.to_owned())).collect()
}

/// Call it without the GIL. It ends early with whatever `watcher` raises, or with Ctrl-C.
pub(super) fn tune(
    kernel: &Kernel,
    args: &[Arg<'_>],
    budget: Duration,
    watcher: &Py<PyAny>,
) -> PyResult<Tuned> {
    let mut raised = None;
    let tell = |so_far: &tegula::Tuning| {
        let told =
            |py: Python<'_>| py.check_signals().and_then(|()| watcher.call1(py, (Tuned(so_far.clone()),)));
        raised = Python::attach(|py| told(py).err());
        if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let outcome = kernel.tune_with(args, TuneOptions::new().budget(budget).progress(tell));
    outcome.map(Tuned).map_err(|error| raised.unwrap_or_else(|| exception(error)))
}

#[pyfunction]
pub(crate) fn load_tuning(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    py.detach(|| tegula::load_tuning(path)).map_err(exception)
}

pub(crate) fn warn_of_notices() {
    handle_notices(|notice| {
        let text = CString::new(notice.replace('\0', " ")).unwrap_or_default();
        Python::try_attach(|py| {
            // The launch goes on, even where warnings are errors.
            if let Err(error) = PyErr::warn(py, &py.get_type::<PyUserWarning>(), &text, 1) {
                error.write_unraisable(py, None);
            }
        });
    });
}

/// Gives each kernel one twin with these pins, which keeps its compiled code and its tuning.
pub(super) struct Pinning {
    pub(super) pins: Pins,
    /// Only locked under the GIL, so no `fork` finds it held.
    twins: Mutex<Vec<[Kernel; 2]>>,
}

impl Pinning {
    pub(super) fn new(pins: Pins) -> Self {
        Self { pins, twins: Mutex::default() }
    }

    pub(super) fn twin_of(&self, kernel: Kernel) -> Kernel {
        let identity = |kernel: &Kernel| kernel_ir(kernel).ok().map(std::ptr::from_ref);
        let mut twins = self.twins.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some([_, twin]) = twins.iter().find(|[known, _]| identity(known) == identity(&kernel)) {
            return twin.clone();
        }
        if twins.len() == MOST_TWINS {
            twins.remove(0);
        }
        let twin = kernel.pinned(&self.pins);
        twins.push([kernel, twin.clone()]);
        twin
    }
}
