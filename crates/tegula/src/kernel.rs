//! Kernels as values, and the path of a launch.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use tegula_ir::binding::{Binder, Frame};
use tegula_ir::{Argument, Diagnostic};

use crate::backend::{Backend, Call, Compiled};
use crate::device::HOST;
use crate::{Arg, Device, Error, Explanation, Known, Parameter, Result, Role};

/// Launches with up to this many arguments allocate nothing.
const INLINE_ARGUMENTS: usize = 64;

thread_local! {
    static FRAME: Cell<Frame> = const { Cell::new(Frame::new()) };
}

/// A traced kernel, with its element types and constants chosen.
///
/// `#[kernel]` on `fn matmul` also makes `matmul_kernel`, which gives one. It is a handle: clones are cheap and
/// share their compiled code, and any number of threads may launch it at once. If the kernel breaks a rule of
/// the language, every method reports that mistake.
#[derive(Clone)]
pub struct Kernel(Arc<Result<Traced>>);

struct Traced {
    ir: tegula_ir::Kernel,
    parameters: Vec<Parameter>,
    binder: Binder,
    compiled: Compiled,
}

/// Wraps the outcome of a trace.
pub fn kernel_from_trace(trace: Result<tegula_ir::Kernel, Diagnostic>) -> Kernel {
    let traced = trace.map_err(Error::from).map(|ir| Traced {
        parameters: (0..ir.params.len()).map(|place| Parameter::of(&ir, place)).collect(),
        binder: Binder::new(&ir),
        compiled: Compiled::default(),
        ir,
    });
    Kernel(Arc::new(traced))
}

/// The Tile IR of a kernel.
pub fn kernel_ir(kernel: &Kernel) -> Result<&tegula_ir::Kernel> {
    Ok(&kernel.traced()?.ir)
}

impl Kernel {
    /// The name of the kernel's function.
    pub fn name(&self) -> Result<&str> {
        Ok(&self.traced()?.ir.name)
    }

    /// What a launch passes, in order. Constants and absent optional tensors are not among them.
    pub fn parameters(&self) -> Result<&[Parameter]> {
        Ok(&self.traced()?.parameters)
    }

    /// Runs the kernel on the device of its arguments, one for each of the [`parameters`](Self::parameters).
    ///
    /// Arguments that do not suit the kernel are refused before anything is written. On the CPU and the
    /// reference device the work is done when this returns.
    pub fn launch(&self, args: &mut [Arg<'_>]) -> Result<()> {
        let traced = self.traced()?;
        traced.with_call(args, |backend, call| {
            // SAFETY: each `Arg` borrows its elements on this device, and `args` is borrowed exclusively.
            // `with_call` has checked that outputs are writable and overlap nothing.
            unsafe { traced.compiled.launch(backend, call) }
        })
    }

    /// Tells how a [`launch`](Self::launch) with these arguments would run, without touching their elements.
    pub fn explain(&self, args: &[Arg<'_>]) -> Result<Explanation> {
        let traced = self.traced()?;
        traced.with_call(args, |backend, call| traced.compiled.explain(backend, call))
    }

    /// Works out the shapes of tensors, usually the outputs, from what is known of each argument.
    ///
    /// Gives a shape for each parameter, or `None` for a scalar and for a tensor whose shape stays open. Fails
    /// if what is known already rules out a launch.
    pub fn infer_shapes(&self, known: &[Known<'_>]) -> Result<Vec<Option<Vec<usize>>>> {
        let traced = self.traced()?;
        let known: SmallVec<[_; INLINE_ARGUMENTS]> = known.iter().map(|known| known.0).collect();
        Ok(traced.binder.infer_shapes(&traced.ir, &known)?)
    }

    fn traced(&self) -> Result<&Traced> {
        self.0.as_ref().as_ref().map_err(Error::clone)
    }
}

impl Traced {
    /// Checks the arguments, and gives them to `run`.
    fn with_call<R>(&self, args: &[Arg<'_>], run: impl FnOnce(&Backend, Call<'_>) -> Result<R>) -> Result<R> {
        let device = self.device_of(args)?;
        let mut arguments = SmallVec::<[Argument<'_>; INLINE_ARGUMENTS]>::new();
        arguments.extend(args.iter().map(|arg| arg.argument));
        with_frame(|frame| {
            self.binder.bind(&self.ir, &arguments, frame)?;
            self.check_writable(args)?;
            run(device.backend(), Call { ir: &self.ir, arguments: &arguments, extents: frame.extents() })
        })
    }

    fn device_of<'a>(&self, args: &[Arg<'a>]) -> Result<&'a Device> {
        let mut placed =
            self.parameters.iter().zip(args).filter_map(|(named, arg)| Some((named, arg.device?)));
        let Some((first, device)) = placed.next() else {
            return Ok(&HOST);
        };
        match placed.find(|&(_, other)| other != device) {
            None => Ok(device),
            Some((second, other)) => {
                let (kernel, first, second) = (&self.ir.name, first.name(), second.name());
                Err(Error::argument(format!(
                    "`{kernel}`: `{first}` is on the {device} device, but `{second}` is on the {other} device"
                ))
                .with_help("put all tensors of a launch on one device"))
            }
        }
    }

    fn check_writable(&self, args: &[Arg<'_>]) -> Result<()> {
        let mut pairs = self.parameters.iter().zip(args);
        match pairs.find(|(parameter, arg)| parameter.role() == Role::Output && !arg.writable) {
            None => Ok(()),
            Some((output, _)) => {
                let (kernel, name) = (&self.ir.name, output.name());
                Err(Error::argument(format!("`{kernel}`: `{name}` is an output, but it is read-only"))
                    .with_help(format!("pass a writable tensor as `{name}`")))
            }
        }
    }
}

/// Lends out this thread's frame, or a fresh one if the thread is shutting down.
#[inline]
fn with_frame<R>(run: impl FnOnce(&mut Frame) -> R) -> R {
    let mut frame = FRAME.try_with(Cell::take).unwrap_or_default();
    let result = run(&mut frame);
    let _ = FRAME.try_with(|kept| kept.set(frame));
    result
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Ok(Traced { ir, parameters, .. }) => {
                f.debug_struct("Kernel").field("name", &ir.name).field("parameters", parameters).finish()
            }
            Err(error) => f.debug_struct("Kernel").field("error", &error.message()).finish(),
        }
    }
}
