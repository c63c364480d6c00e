//! Where tensors live and kernels run.

use std::fmt;

use crate::backend::{self, Backend};
use crate::{Error, ErrorKind, Result};

/// Somewhere to keep tensors and run kernels. A launch runs on the device of its arguments.
///
/// A `Device` is a handle: it is cheap to clone, and handles to one device are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Device {
    backend: Backend,
}

/// Runs the launches that have only host slices and scalars for arguments.
pub(crate) static HOST: Device = Device { backend: Backend::Cpu };

impl Device {
    /// The fastest device of this machine.
    pub fn best() -> Result<Self> {
        Self::cpu()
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
        [Self::cpu(), Self::reference()].into_iter().flatten().collect()
    }

    /// The device with this [name](Self::name), or the [best](Self::best) one for `"best"`.
    pub fn from_name(name: &str) -> Result<Self> {
        match name {
            "best" => Self::best(),
            "cpu" => Self::cpu(),
            "reference" => Self::reference(),
            _ => {
                let names: Vec<String> = Self::all().iter().map(|device| format!("`{device}`")).collect();
                Err(Error::new(ErrorKind::Device, format!("there is no device called `{name}`"))
                    .with_help(format!("the devices are {}", names.join(", "))))
            }
        }
    }

    /// A short name, such as `"cpu"`.
    pub fn name(&self) -> &str {
        self.backend.name()
    }

    /// One line about the hardware, for people.
    pub fn description(&self) -> String {
        self.backend.description()
    }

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
