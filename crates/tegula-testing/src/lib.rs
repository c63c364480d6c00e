//! The devices that the test suites run on.
//!
//! `TEGULA_TEST_DEVICES=sm_90,cuda` picks them by name: `reference`, `cpu`, the simulated `sm_80`, `sm_89` and
//! `sm_90`, `cuda` for the first card, `wgpu`, and `wgpu_least` for the same adapter without its optional features.
//! A card or an adapter is skipped where there is none, unless the variable names it.

mod process;

use std::sync::{Arc, LazyLock};

pub use process::in_new_process;
use tegula::__private::{device_from_adapter, device_from_driver};
use tegula::Device;
use tegula_runtime::wgpu::Request;
use tegula_sim::{Options, Simulator};

const SETTING: &str = "TEGULA_TEST_DEVICES";
const NAMES: [&str; 8] = ["reference", "cpu", "sm_80", "sm_89", "sm_90", "cuda", "wgpu", "wgpu_least"];
const USUAL: &str = "reference,cpu,sm_80,sm_90,cuda,wgpu";

/// Whether tests should run on the device with this name.
pub fn is_selected(name: &str) -> bool {
    let setting = std::env::var(SETTING).ok().filter(|names| !names.is_empty());
    let names: Vec<&str> = setting.as_deref().unwrap_or(USUAL).split(',').map(str::trim).collect();
    assert!(names.iter().all(|name| NAMES.contains(name)), "{SETTING} must list some of {NAMES:?}");
    let exists = || match name {
        "cuda" => Device::cuda(0).is_ok(),
        "wgpu" => std::env::var("CI").is_ok_and(|value| value == "true") || Device::wgpu().is_ok(),
        _ => true,
    };
    names.contains(&name) && (setting.is_some() || exists())
}

/// The device with this name, if it is selected.
pub fn device(name: &str) -> Option<Device> {
    thread_local! {
        /// Each test has its own, so that other tests change neither its schedules nor its memory.
        static SIMULATED: [Device; 3] = [Options::sm_80(), Options::sm_89(), Options::sm_90()].map(simulated);
    }
    is_selected(name).then(|| match name {
        "sm_80" => SIMULATED.with(|[device, ..]| device.clone()),
        "sm_89" => SIMULATED.with(|[_, device, _]| device.clone()),
        "sm_90" => SIMULATED.with(|[.., device]| device.clone()),
        "wgpu_least" => least_adapter(),
        _ => Device::from_name(name).unwrap_or_else(|error| panic!("{error}")),
    })
}

/// The selected devices, the reference first.
pub fn devices() -> impl Iterator<Item = Device> {
    devices_but(&[])
}

/// The selected devices that are not `left_out`.
///
/// Each is announced as it is taken, so a failed test's output ends with the device that it failed on. Its own
/// name would not say, since simulated devices are all called `cuda:0`.
pub fn devices_but(left_out: &[&str]) -> impl Iterator<Item = Device> {
    let names = NAMES.into_iter().filter(|name| !left_out.contains(name));
    names.filter_map(|name| device(name).inspect(|_| println!("on {name}")))
}

/// Whether arithmetic and comparisons must keep subnormal `f32`s. WGSL lets a GPU flush them, and lavapipe does not.
pub fn keeps_subnormals(device: &Device) -> bool {
    device.name() != "wgpu" || device.description().contains("in software")
}

/// The adapter of [`Device::wgpu`], with only the features and limits that all adapters have.
pub fn least_adapter() -> Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let request = Request { is_least: true, ..Request::default() };
        device_from_adapter(request, None).unwrap_or_else(|error| panic!("{error}"))
    });
    DEVICE.clone()
}

/// A new simulated device.
pub fn simulated(options: Options) -> Device {
    device_from_driver(Arc::new(Simulator::new(options)), None).unwrap_or_else(|error| panic!("{error}"))
}
