//! Kernels as values, and the path of a launch.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use tegula_ir::binding::{Binder, Frame};
use tegula_ir::{Argument, Diagnostic, Param, Write};

use crate::backend::{Call, Compiled};
use crate::device::HOST;
use crate::tuning::Winners;
use crate::{Arg, Device, Error, Explanation, Known, Parameter, Result, Role, Stream, Work, graph};

/// Launches with up to this many arguments allocate nothing.
pub(crate) const INLINE_ARGUMENTS: usize = 64;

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

pub(crate) struct Traced {
    pub(crate) ir: tegula_ir::Kernel,
    pub(crate) parameters: Vec<Parameter>,
    binder: Binder,
    pub(crate) compiled: Compiled,
    pub(crate) winners: Winners,
}

/// Wraps the outcome of a trace.
pub fn kernel_from_trace(trace: Result<tegula_ir::Kernel, Diagnostic>) -> Kernel {
    Kernel(Arc::new(trace.map_err(Error::from).map(|ir| Traced::new(ir, Winners::default()))))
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
    /// reference device the work is done when this returns. On a GPU it is queued, behind the device's earlier
    /// launches, copies and frees.
    pub fn launch(&self, args: &mut [Arg<'_>]) -> Result<()> {
        let traced = self.traced()?;
        traced.with_call(args, |device, call| {
            if graph::is_recording() {
                return graph::record_launch(self, device, args, call);
            }
            let _turn = device.backend().is_host().then(graph::host_turn);
            // SAFETY: each `Arg` borrows its elements on this device, and `args` is borrowed exclusively.
            // `with_call` has checked that outputs are writable and overlap nothing. On the host no graph is being
            // replayed, and on a GPU later uses of the memory, and its freeing, queue behind this.
            unsafe { traced.compiled.launch(device.backend(), call) }
        })
    }

    /// As [`launch`](Self::launch), but queues the work on another library's stream of the arguments' GPU.
    ///
    /// The stream may be one that is being captured into that library's graph.
    ///
    /// # Safety
    ///
    /// The stream must be a live one of the card's primary context. Nothing orders it with the device's
    /// [own stream](Device::stream), which makes, copies and frees every [`Tensor`](crate::Tensor). So the memory
    /// of each argument must be ready by this point of `stream`, and stay allocated until the work has run, in
    /// every replay if it is captured. [`Device::order_streams`] helps with both.
    pub unsafe fn launch_on(&self, stream: Stream, args: &mut [Arg<'_>]) -> Result<()> {
        let traced = self.traced()?;
        traced.with_call(args, |device, call| {
            graph::refuse_while_recording(device, "a launch on another stream")?;
            let gpu = device.gpu_for_streams()?;
            // SAFETY: the caller vouches for the stream and the memory, and `with_call` has checked the rest.
            unsafe { traced.compiled.queue(gpu, call, &mut gpu.queue(stream.0)?) }
        })
    }

    /// Tells how a [`launch`](Self::launch) with these arguments would run, without touching their elements.
    pub fn explain(&self, args: &[Arg<'_>]) -> Result<Explanation> {
        let traced = self.traced()?;
        traced.with_call(args, |device, call| {
            let work = Work::without_elements(call)?;
            Ok(traced.compiled.explain(device.backend(), call)?.of_call(device, call, work))
        })
    }

    /// Looks for a result that depends on how the compiler cuts spans, and for a failing
    /// [`debug_assert`](crate::debug_assert()).
    ///
    /// It interprets the kernel with blocks of 1, of 3 and of whole spans, on copies of the outputs, so keep the
    /// arguments small. They must be in host memory, and are left as they are. Floats may differ by a small share
    /// of their tensor's greatest element.
    pub fn check(&self, args: &[Arg<'_>]) -> Result<()> {
        self.traced()?.with_call(args, |device, call| {
            if device.is_gpu() {
                return Err(Error::argument(format!("`check` cannot read tensors on the {device} device"))
                    .with_help("pass tensors on the CPU; what a kernel means is the same on every device"));
            }
            graph::refuse_while_recording(device, "`check`")?;
            let _turn = graph::host_turn();
            // SAFETY: each `Arg` borrows its elements in host memory, and no graph is being replayed.
            Ok(unsafe { tegula_ir::compare_blockings(call.ir, call.arguments, call.extents) }?)
        })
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

    /// Another kernel with the same body, whose pins are what `change` makes of this one's.
    pub(crate) fn with_pins(&self, change: impl FnOnce(&mut tegula_compiler::Pins)) -> Self {
        Self(Arc::new(
            self.traced().map(|traced| Traced::new(traced.ir.clone(), traced.winners.with_pins(change))),
        ))
    }

    pub(crate) fn traced(&self) -> Result<&Traced> {
        self.0.as_ref().as_ref().map_err(Error::clone)
    }
}

impl Traced {
    fn new(ir: tegula_ir::Kernel, winners: Winners) -> Self {
        let parameters = (0..ir.params.len()).map(|place| Parameter::of(&ir, place)).collect();
        Self { parameters, binder: Binder::new(&ir), compiled: Compiled::default(), winners, ir }
    }

    /// Checks the arguments, and gives them to `run`.
    pub(crate) fn with_call<R>(
        &self,
        args: &[Arg<'_>],
        run: impl FnOnce(&Device, Call<'_>) -> Result<R>,
    ) -> Result<R> {
        let device = self.device_of(args)?;
        let mut arguments = SmallVec::<[Argument<'_>; INLINE_ARGUMENTS]>::new();
        arguments.extend(args.iter().map(|arg| arg.argument));
        with_frame(|frame| {
            self.binder.bind(&self.ir, &arguments, frame)?;
            self.check_writable(args)?;
            self.check_reachable(device, args)?;
            let steering = self.steering(device, &arguments);
            run(device, Call { ir: &self.ir, arguments: &arguments, extents: frame.extents(), steering })
        })
    }

    /// Whether the kernel loads, or updates atomically, the parameter at `place`.
    pub(crate) fn reads(&self, place: usize) -> bool {
        let mut is_read = false;
        self.ir.walk(&self.ir.body, &mut |_, op| {
            let is_ours =
                op.kind.access().is_some_and(|access| Param::Tensor(access.tensor) == self.ir.params[place]);
            is_read |= is_ours && matches!(op.kind.write(), None | Some(Write::Atomic(_)));
        });
        is_read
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

    fn check_reachable(&self, device: &Device, args: &[Arg<'_>]) -> Result<()> {
        if device.backend().is_host() {
            return Ok(());
        }
        match self.parameters.iter().zip(args).find(|(_, arg)| arg.is_host_slice()) {
            None => Ok(()),
            Some((parameter, _)) => {
                let (kernel, name) = (&self.ir.name, parameter.name());
                Err(Error::argument(format!(
                    "`{kernel}`: `{name}` is a host slice, which the {device} device cannot reach"
                ))
                .with_help("copy it to the device with `Tensor::from_slice`"))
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
