//! What the test modules share.

use tegula::Device;

/// The devices that every kernel is tested on.
pub(crate) fn devices() -> Vec<Device> {
    vec![Device::reference().unwrap(), Device::cpu().unwrap()]
}
