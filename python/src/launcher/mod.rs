//! The path of a launch, from Python objects to a running kernel.
//!
//! The library's kernels and those written in Python differ only in their [`Source`]. A method that takes a launch's
//! arguments starts with [`Launcher::prepare`], and so serves both.

mod export;
mod guards;
mod outputs;
mod prepared;
mod reports;
mod signature;
mod source;
pub(crate) mod tuning;

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

pub(crate) use self::guards::holds;
use self::prepared::Prepared;
use self::reports::{Benchmark, Explanation};
use self::signature::Signature;
use self::source::Source;
pub(crate) use self::source::Traced;
use self::tuning::{Pinning, Tuned};
use crate::arrays::Place;
use crate::errors::{ArgumentValueError, exception};
use crate::gpu;

/// Holds an item for each parameter. Few kernels have so many that it allocates.
pub(crate) type PerParameter<T> = SmallVec<[T; 8]>;

/// The base of `tegula.Kernel`.
#[pyclass(frozen, subclass, module = "tegula._native")]
pub(crate) struct Launcher {
    signature: Signature,
    source: Source,
    pinning: Option<Pinning>,
}

#[pymethods]
impl Launcher {
    /// Without a tracer, it is the library's kernel of that name.
    #[new]
    #[pyo3(signature = (name, parameters, tracer, pins = Vec::new()))]
    fn new(
        name: String,
        parameters: &Bound<'_, PyAny>,
        tracer: Option<Bound<'_, PyAny>>,
        pins: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let source = Source::new(&name, tracer)?;
        let pins = pins.iter().fold(tegula::Pins::new(), |pins, (part, value)| pins.set(part, value));
        let pinning = (!pins.is_empty()).then(|| Pinning::new(pins));
        Ok(Self { signature: Signature::new(name, parameters)?, source, pinning })
    }

    /// Its own pins, and then those of `text`.
    fn _pins_with(&self, text: &str) -> PyResult<Vec<(String, String)>> {
        let added = text.parse().map_err(exception)?;
        Ok(self.pinning.iter().map(|pinning| &pinning.pins).chain([&added]).flat_map(tuning::pairs).collect())
    }

    fn _plan(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: &Bound<'_, PyDict>,
    ) -> PyResult<Vec<(String, String)>> {
        self.with_arguments(args, Some(kwargs), |kernel, args| Ok(tuning::pairs(kernel.plan(args)?.parts())))
    }

    fn _tune(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: &Bound<'_, PyDict>,
        budget: &Bound<'_, PyAny>,
        watcher: Py<PyAny>,
    ) -> PyResult<Tuned> {
        let budget = (budget.extract().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
            .ok_or_else(|| {
                ArgumentValueError::new_err(format!("`budget` must be a number of seconds, not {budget:?}"))
            })?;
        self.with_ready_arguments(args, Some(kwargs), |kernel, args| {
            Ok(tuning::tune(kernel, args, budget, &watcher))
        })?
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut prepared = Prepared::new(args.py(), &self.signature);
        self.prepare(args, kwargs, &mut prepared)?;
        launch(&mut prepared)?;
        if prepared.left_out.is_empty() { Ok(None) } else { outputs::deliver(&prepared).map(Some) }
    }

    fn _explain(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<Explanation> {
        self.with_arguments(args, Some(kwargs), |kernel, args| Ok((&kernel.explain(args)?).into()))
    }

    fn _bench(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<Benchmark> {
        self.with_ready_arguments(args, Some(kwargs), |kernel, args| Ok((&kernel.bench(args)?).into()))
    }

    /// Interprets the kernel with blocks of 1, of 3 and of whole spans, and raises if the results differ or a
    /// `debug_assert` fails. It leaves the arguments as they are. Keep them small, and on the CPU.
    #[pyo3(signature = (*args, **kwargs))]
    fn check(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        self.with_arguments(args, kwargs, |kernel, args| kernel.check(args))
    }

    /// The bytes of a bundle.
    fn _export(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
        target: &str,
        lengths: Vec<export::Lengths>,
    ) -> PyResult<Vec<u8>> {
        let mut example = Prepared::new(args.py(), &self.signature);
        self.prepare(args, kwargs, &mut example)?;
        export::like(&example, &lengths, |kernel, coverages| kernel.export(target, coverages))
    }

    /// An object for C, and its header.
    fn _export_c(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
        target: &str,
        lengths: Vec<export::Lengths>,
        function: &str,
    ) -> PyResult<(Vec<u8>, String)> {
        let mut example = Prepared::new(args.py(), &self.signature);
        self.prepare(args, kwargs, &mut example)?;
        let made = export::like(&example, &lengths, |kernel, all| kernel.export_c(target, all, function))?;
        Ok((made.object().to_vec(), made.header().to_owned()))
    }

    /// Takes the name of a type, or `None`, for each parameter, and fills in those of the outputs.
    fn _infer_dtypes(&self, known: Vec<Option<String>>) -> PyResult<Vec<Option<&'static str>>> {
        let dtypes = known.iter().map(|name| name.as_deref().and_then(tegula::DType::from_name));
        let mut dtypes: PerParameter<_> = dtypes.collect();
        dtypes.resize(self.signature.parameters.len(), None);
        self.source.infer_dtypes(&self.signature, &mut dtypes)?;
        Ok(dtypes.into_iter().map(|dtype| dtype.map(tegula::DType::name)).collect())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.signature.traverse(&visit)?;
        self.source.traverse(&visit)
    }
}

impl Launcher {
    /// Reads the arguments of a call, chooses the kernel, and makes the outputs that were left out.
    #[inline]
    fn prepare<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        prepared: &mut Prepared<'_, 'py>,
    ) -> PyResult<()> {
        self.signature.bind(args, kwargs, &mut prepared.objects)?;
        prepared.read()?;
        if !prepared.left_out.is_empty() {
            self.source.infer_dtypes(&self.signature, &mut prepared.dtypes)?;
        }
        let kernel = self.source.kernel(prepared)?;
        prepared.kernel = Some(match &self.pinning {
            Some(pinning) => pinning.twin_of(kernel),
            None => kernel,
        });
        if !prepared.left_out.is_empty() {
            outputs::allocate(prepared, &self.source)?;
        }
        Ok(())
    }

    /// Gives `work` the kernel and the arguments that a call would launch it with, without the GIL.
    fn with_arguments<R: Send>(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
        work: impl FnOnce(&tegula::Kernel, &mut [tegula::Arg<'_>]) -> tegula::Result<R> + Send,
    ) -> PyResult<R> {
        let mut prepared = Prepared::new(args.py(), &self.signature);
        self.prepare(args, kwargs, &mut prepared)?;
        lend_to(&prepared, work)
    }

    /// As [`with_arguments`](Self::with_arguments), for work that uses the elements on the device's own stream, and
    /// has finished with them when it returns.
    fn with_ready_arguments<R: Send>(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
        work: impl FnOnce(&tegula::Kernel, &mut [tegula::Arg<'_>]) -> tegula::Result<R> + Send,
    ) -> PyResult<R> {
        let mut prepared = Prepared::new(args.py(), &self.signature);
        self.prepare(args, kwargs, &mut prepared)?;
        if let place @ Place::Cuda(card) = prepared.place()? {
            let (stream, device) = (prepared.ready_stream(card)?, place.device().map_err(exception)?);
            if let Some(own) = device.stream() {
                // SAFETY: both streams are this card's.
                unsafe { device.order_streams(stream, own) }.map_err(exception)?;
            }
        }
        lend_to(&prepared, work)
    }
}

fn lend_to<R: Send>(
    prepared: &Prepared<'_, '_>,
    work: impl FnOnce(&tegula::Kernel, &mut [tegula::Arg<'_>]) -> tegula::Result<R> + Send,
) -> PyResult<R> {
    let device = prepared.place()?.device().map_err(exception)?;
    let (kernel, mut args) = (prepared.kernel()?, PerParameter::new());
    prepared.lend(&device, &mut args);
    prepared.py.detach(|| work(kernel, &mut args)).map_err(exception)
}

#[inline]
fn launch(prepared: &mut Prepared<'_, '_>) -> PyResult<()> {
    let (py, place) = (prepared.py, prepared.place()?);
    let stream = match place {
        Place::Cuda(card) => Some(prepared.ready_stream(card)?),
        _ => None,
    };
    let device = place.device().map_err(exception)?;
    let (kernel, mut args) = (prepared.kernel()?, PerParameter::new());
    prepared.lend(&device, &mut args);
    if let Some(stream) = stream {
        // SAFETY: the stream is from `ready_stream`.
        return unsafe { gpu::launch(py, kernel, &device, stream, &prepared.arrays, &mut args) };
    }
    // Even a tiny launch lets go of the GIL. It may have to wait for a compilation, its own or another
    // thread's, and that needs the GIL to reach `llvmlite`.
    py.detach(|| kernel.launch(&mut args)).map_err(exception)
}
