//! What the test modules share.

pub(crate) use tegula_testing::{device, devices};

/// The selected devices but for GPUs.
pub(crate) fn host_devices() -> impl Iterator<Item = tegula::Device> {
    devices().filter(|device| device.cuda_index().is_none())
}
