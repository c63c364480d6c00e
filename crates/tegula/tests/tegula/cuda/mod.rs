//! NVIDIA devices: on a mock driver, and on a card if there is one.

mod card;
mod launches;
mod memory;
mod mock;

use std::sync::{Arc, OnceLock};

use mock::Mock;
use tegula::__private::device_from_driver;
use tegula::{Device, ErrorKind};
use tegula_runtime::cuda::{self, Driver};

use crate::common::in_new_process;

/// A second way into the first card, as another library would have.
fn real_driver() -> Option<Arc<dyn Driver>> {
    static DRIVER: OnceLock<Option<Arc<dyn Driver>>> = OnceLock::new();
    DRIVER.get_or_init(|| cuda::open(0).ok()).clone()
}

fn mock_device(mock: &Arc<Mock>) -> Device {
    device_from_driver(mock.clone(), None).unwrap()
}

#[test]
fn a_missing_card_is_an_error_and_the_best_device_falls_back() {
    let has_gpu = Device::all()[0].is_gpu();
    for missing in [Device::cuda(999), Device::cuda(usize::MAX), Device::from_name("cuda:999")] {
        let error = missing.unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.message().contains("NVIDIA"), "{error}");
    }
    for name in ["cuda:", "cuda:x", "cuda:-1", "cuda:+0", "cuda0"] {
        assert!(Device::from_name(name).unwrap_err().message().contains("no device called"));
    }
    // A card that fails to open would make every test of it pass unseen.
    assert!(
        Device::cuda(0).err().is_none_or(|error| !error.message().contains("refused")),
        "{:?}",
        Device::cuda(0)
    );
    assert_eq!(Device::from_name("cuda").ok(), Device::cuda(0).ok());
    assert_eq!(Device::best().unwrap() == Device::cpu().unwrap(), !has_gpu);
}
