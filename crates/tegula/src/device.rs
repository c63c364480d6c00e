//! Where tensors live and kernels run.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tegula_compiler::gpu::Target;
use tegula_runtime::cuda::Driver;
use tegula_runtime::wgpu::{Adapter, Request};

use crate::backend::cuda::Gpu;
use crate::backend::wgpu::Wgpu;
use crate::backend::{self, Backend};
use crate::{Error, ErrorKind, Result, graph};

/// Somewhere to keep tensors and run kernels. A launch runs on the device of its arguments.
///
/// A `Device` is a handle: it is cheap to clone, and handles to one device are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Device {
    backend: Backend,
}

/// Runs the launches that have only host slices and scalars for arguments.
pub(crate) static HOST: Device = Device { backend: Backend::Cpu };

/// A device called `cuda:0` that reaches its card, such as a simulator, through `driver`. It equals only its
/// clones. With a seed, its plans are random legal ones.
pub fn device_from_driver(driver: Arc<dyn Driver>, seed: Option<u64>) -> Result<Device> {
    Ok(Device { backend: Backend::Cuda(Gpu::with_driver(driver, seed)?) })
}

/// A device called `wgpu` that equals only its clones. With a seed, its plans are random legal ones.
pub fn device_from_adapter(request: Request, seed: Option<u64>) -> Result<Device> {
    Ok(Device { backend: Backend::Wgpu(Wgpu::new(request, seed)?) })
}

/// The adapter of a device called `wgpu`, and what the compiler is told of it.
pub fn adapter_of(device: &Device) -> Option<(&Adapter, &Target)> {
    if let Backend::Wgpu(gpu) = &device.backend { Some((gpu.adapter(), gpu.target())) } else { None }
}

impl Device {
    /// The fastest device of this machine: its first usable NVIDIA card, or else a GPU through
    /// [wgpu](Self::wgpu), or else its processor. It is never an adapter that is only software.
    pub fn best() -> Result<Self> {
        for index in 0..Gpu::count() {
            match Gpu::open(index) {
                Ok(gpu) => return Ok(Self { backend: Backend::Cuda(gpu) }),
                // Falling back would hide the mistake.
                Err(error @ tegula_runtime::Error::Setting { .. }) => return Err(error.into()),
                Err(_) => {}
            }
        }
        match Wgpu::open(true) {
            Ok(gpu) => Ok(Self { backend: Backend::Wgpu(gpu) }),
            Err(error @ tegula_runtime::Error::Setting { .. }) => Err(error.into()),
            Err(_) => Self::cpu(),
        }
    }

    /// The NVIDIA card with this number, counted from 0 as the driver and PyTorch count them.
    ///
    /// It needs sm_80 (Ampere) or later and a driver for CUDA 12, but no toolkit. Without them this fails, and
    /// says what is missing.
    pub fn cuda(index: usize) -> Result<Self> {
        Ok(Self { backend: Backend::Cuda(Gpu::open(index)?) })
    }

    /// The best adapter that wgpu finds, on Metal, Vulkan or DX12: a discrete GPU, or else an integrated one, or
    /// else one in software. `WGPU_ADAPTER_NAME` chooses another by a part of its name.
    ///
    /// It needs this crate's `wgpu` feature. Without that, or without an adapter, this fails and says so.
    pub fn wgpu() -> Result<Self> {
        Ok(Self { backend: Backend::Wgpu(Wgpu::open(false)?) })
    }

    /// This machine's processor, with all its cores.
    pub fn cpu() -> Result<Self> {
        backend::cpu::check()?;
        Ok(HOST.clone())
    }

    /// The interpreter that defines what a kernel means. It is slow, and meant for tests.
    pub fn reference() -> Result<Self> {
        Ok(Self { backend: Backend::Reference })
    }

    /// Every device that can be used here, the fastest first.
    pub fn all() -> Vec<Self> {
        let others = [Self::wgpu(), Self::cpu(), Self::reference()];
        let mut all: Vec<Self> = (0..Gpu::count()).map(Self::cuda).chain(others).flatten().collect();
        all.sort_by_key(|device| match &device.backend {
            Backend::Reference => 2,
            Backend::Wgpu(gpu) if gpu.is_software() => 1,
            _ => 0,
        });
        all
    }

    /// The device with this [name](Self::name), or the [best](Self::best) one for `"best"`. `"cuda"` is
    /// `"cuda:0"`.
    pub fn from_name(name: &str) -> Result<Self> {
        let digits = name.strip_prefix("cuda:").filter(|digits| !digits.starts_with('+'));
        if let Some(index) = digits.and_then(|digits| digits.parse().ok()) {
            return Self::cuda(index);
        }
        match name {
            "best" => Self::best(),
            "cpu" => Self::cpu(),
            "cuda" => Self::cuda(0),
            "reference" => Self::reference(),
            "wgpu" => Self::wgpu(),
            _ => {
                let names: Vec<String> = Self::all().iter().map(|device| format!("`{device}`")).collect();
                Err(Error::new(ErrorKind::Device, format!("there is no device called `{name}`"))
                    .with_help(format!("the devices are {}", names.join(", "))))
            }
        }
    }

    /// A short name, such as `"cpu"` or `"cuda:0"`.
    pub fn name(&self) -> &str {
        self.backend.name()
    }

    /// One line about the hardware, for people.
    pub fn description(&self) -> String {
        self.backend.description()
    }

    /// Whether it has memory of its own, which host slices are not in, and runs launches after they return.
    pub fn is_gpu(&self) -> bool {
        !self.backend.is_host()
    }

    /// The number that [`cuda`](Self::cuda) takes, if this is an NVIDIA card.
    pub fn cuda_index(&self) -> Option<usize> {
        self.backend.cuda().map(Gpu::index)
    }

    /// Waits for all work that was given to the device, and fails if some of it did.
    ///
    /// Reading a tensor waits too, so a right result never depends on this.
    pub fn synchronize(&self) -> Result<()> {
        graph::refuse_while_recording(self, "waiting for the device")?;
        self.backend.synchronize()
    }

    /// How long the device takes, on its own clock, over what `work` gives it. Waits for that.
    ///
    /// On a GPU, the time runs from the end of earlier work. It includes any time that the card spends waiting
    /// for the host, so time quick launches by replaying a [`Graph`](crate::Graph) of many.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        graph::refuse_while_recording(self, "timing")?;
        match &self.backend {
            Backend::Cuda(gpu) => gpu.card().time(work),
            Backend::Wgpu(gpu) => gpu.adapter().time(work),
            Backend::Cpu | Backend::Reference => {
                let start = Instant::now();
                work().map(|()| start.elapsed())
            }
        }
    }

    #[inline]
    pub(crate) fn backend(&self) -> &Backend {
        &self.backend
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
