//! An exported kernel, loaded to be launched.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use tegula_bundle::{Contents, Fault};

use crate::backend::exported::Exported;
use crate::kernel::kernel_from_trace;
use crate::{Arg, Error, Kernel, Known, Parameter, Result, Stream};

/// A kernel that [`Kernel::export`] or `tegula export` compiled. Launching it compiles nothing and needs no LLVM.
///
/// Every release opens the bundles of all earlier ones. It is a handle: clones are cheap, and any number of threads
/// may launch it at once.
///
/// ```no_run
/// use tegula::{Arg, Bundle, View, ViewMut};
///
/// // SAFETY: the file is one that we exported.
/// let softmax = unsafe { Bundle::open("softmax.tegula") }?;
/// let (x, mut y) = ([1.0f32, 2.0, 3.0], [0.0f32; 3]);
/// let (x, mut y) = (View::from_slice(&x, [1, 3])?, ViewMut::from_slice(&mut y, [1, 3])?);
/// softmax.launch(&mut [Arg::input(&x), Arg::output(&mut y)])?;
/// # tegula::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Bundle {
    /// It has the signature and the exported code, but no body, so it must not be handed out.
    kernel: Kernel,
    labels: Arc<Labels>,
}

#[derive(Debug)]
struct Labels {
    name: String,
    target: String,
    parameters: Vec<Parameter>,
}

impl Bundle {
    /// Reads a bundle from a file, as [`from_bytes`](Self::from_bytes) does.
    ///
    /// # Safety
    ///
    /// As for [`from_bytes`](Self::from_bytes).
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        let subject = format!("the bundle {}", path.as_ref().display());
        let bytes =
            fs::read(path).map_err(|cause| Error::argument(format!("cannot read {subject}: {cause}")))?;
        Self::load(&bytes, &subject)
    }

    /// Loads a bundle, such as one from `include_bytes!`.
    ///
    /// Fails with [`Argument`](crate::ErrorKind::Argument) if it is damaged or from a later version of the format,
    /// and with [`Device`](crate::ErrorKind::Device) if it is for a CPU with instructions that this one lacks.
    ///
    /// # Safety
    ///
    /// A bundle holds machine code, so trust it as you would a shared library. Its checksum finds accidents, but
    /// anyone can forge one.
    pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::load(bytes, "the bundle")
    }

    fn load(bytes: &[u8], subject: &str) -> Result<Self> {
        let contents = Contents::read(bytes).map_err(|fault| {
            let help = match fault {
                Fault::Newer { .. } => "use a later release of Tegula, or export the kernel with this one",
                Fault::Foreign => "`Kernel::export` and `tegula export` write bundles",
                Fault::Damaged | Fault::Malformed(_) => "copy or export it again",
            };
            Error::argument(format!("{subject} {fault}")).with_help(help)
        })?;
        let kernel = kernel_from_trace(Ok(contents.manifest.signature.to_kernel()));
        let (traced, target) = (kernel.traced()?, contents.manifest.target.clone());
        let labels = Labels { name: traced.ir.name.clone(), target, parameters: traced.parameters.clone() };
        let exported = Exported::load(contents)?;
        traced.compiled.exported.get_or_init(|| exported);
        Ok(Self { kernel, labels: Arc::new(labels) })
    }

    /// The name of the kernel's function.
    pub fn name(&self) -> &str {
        &self.labels.name
    }

    /// What it was exported for, such as `"avx2"` or `"sm_90"`.
    pub fn target(&self) -> &str {
        &self.labels.target
    }

    /// As [`Kernel::parameters`].
    pub fn parameters(&self) -> &[Parameter] {
        &self.labels.parameters
    }

    /// As [`Kernel::launch`], with the same checks. It also refuses arguments that the bundle does not cover, and
    /// those on a device that cannot run its code.
    pub fn launch(&self, args: &mut [Arg<'_>]) -> Result<()> {
        self.kernel.launch(args)
    }

    /// As [`Kernel::launch_on`].
    ///
    /// # Safety
    ///
    /// As for [`Kernel::launch_on`].
    pub unsafe fn launch_on(&self, stream: Stream, args: &mut [Arg<'_>]) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.kernel.launch_on(stream, args) }
    }

    /// As [`Kernel::infer_shapes`].
    pub fn infer_shapes(&self, known: &[Known<'_>]) -> Result<Vec<Option<Vec<usize>>>> {
        self.kernel.infer_shapes(known)
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Labels { name, target, parameters } = &*self.labels;
        f.debug_struct("Bundle")
            .field("name", name)
            .field("target", target)
            .field("parameters", parameters)
            .finish()
    }
}
