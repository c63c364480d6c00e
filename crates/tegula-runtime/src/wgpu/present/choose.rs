//! Picks an adapter, and the features and limits to ask of it.

use std::sync::OnceLock;

use wgpu::{AdapterInfo, DeviceType, Features, Limits};

use super::connection::Connection;
use crate::Error;
use crate::fork::forks;
use crate::wgpu::{Kind, Properties, Request};

const NAME_SETTING: &str = "WGPU_ADAPTER_NAME";
const WANTED: Features = Features::SUBGROUP
    .union(Features::SHADER_F16)
    .union(Features::SHADER_I16)
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_F64)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::TIMESTAMP_QUERY);
/// The place of a byte in a buffer has 32 bits.
const MAX_BUFFER_BYTES: u64 = u32::MAX as u64;

pub(super) fn open(request: Request) -> Result<(Connection, Properties), Error> {
    let adapter = best(request)?;
    let (info, own) = (adapter.get_info(), adapter.limits());
    let matrix_side = matrix_side(&adapter).filter(|_| !request.is_least);
    let wanted =
        if matrix_side.is_some() { WANTED | Features::EXPERIMENTAL_COOPERATIVE_MATRIX } else { WANTED };
    let (features, limits) = match request.is_least {
        true => {
            (adapter.features() & Features::TIMESTAMP_QUERY, Limits::defaults().or_worse_values_from(&own))
        }
        false => (adapter.features() & wanted, own),
    };
    let properties = describe(&info, features, &limits, matrix_side);
    let descriptor = wgpu::DeviceDescriptor {
        required_features: features,
        required_limits: limits,
        // SAFETY: cooperative matrices are the only such feature asked for. They are given up unless the probe finds
        // them right, and shaders, which run unchecked anyway, keep them within their arrays.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
        .map_err(|error| Error::Card(format!("cannot open {}: {error}", info.name)))?;
    Ok((Connection::new(device, queue), properties))
}

fn best(request: Request) -> Result<wgpu::Adapter, Error> {
    static INSTANCE: OnceLock<(wgpu::Instance, u64)> = OnceLock::new();
    let (instance, forks_then) = INSTANCE.get_or_init(|| {
        // A debug build would otherwise load the validation layers.
        let plain = wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        };
        (wgpu::Instance::new(plain.with_env()), forks())
    });
    if *forks_then != forks() {
        return Err(super::forked());
    }
    let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    if let Some(wanted) = crate::setting(NAME_SETTING).filter(|_| !names.is_empty()) {
        let value = wanted.to_string_lossy().into_owned();
        adapters.retain(|adapter| adapter.get_info().name.to_lowercase().contains(&value.to_lowercase()));
        if adapters.is_empty() {
            return Err(Error::Setting {
                name: NAME_SETTING,
                expected: format!("part of one of {names:?}"),
                value,
            });
        }
    }
    adapters.retain(|adapter| !request.needs_hardware || kind_of(&adapter.get_info()) != Kind::Software);
    adapters.into_iter().min_by_key(|adapter| kind_of(&adapter.get_info())).ok_or_else(|| {
        let way_out = "on Linux, install your GPU's Vulkan driver and the Vulkan loader (`libvulkan1`)";
        Error::Card(format!("wgpu found no adapter: {way_out}"))
    })
}

/// Kernels deal matrices out among subgroups, so those must all have one size. They also read matrices from arrays of
/// vectors, which only Vulkan allows.
fn matrix_side(adapter: &wgpu::Adapter) -> Option<u32> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let (info, needed) = (adapter.get_info(), Features::SUBGROUP | Features::SHADER_F16);
    let is_usable = adapter.features().contains(needed | Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
        && info.backend == wgpu::Backend::Vulkan
        && info.subgroup_min_size == info.subgroup_max_size;
    let offers = adapter.cooperative_matrix_properties();
    [16, 8].into_iter().filter(|side| is_usable && side * side >= 4 * info.subgroup_max_size).find(|&side| {
        offers.iter().any(|offer| {
            [offer.m_size, offer.n_size, offer.k_size] == [side; 3]
                && (offer.ab_type, offer.cr_type) == (F16, F32)
        })
    })
}

fn kind_of(info: &AdapterInfo) -> Kind {
    match info.device_type {
        DeviceType::DiscreteGpu => Kind::Discrete,
        DeviceType::Cpu => Kind::Software,
        _ => Kind::Integrated,
    }
}

fn describe(info: &AdapterInfo, features: Features, limits: &Limits, matrix_side: Option<u32>) -> Properties {
    // Mesa's software driver allows a thread 65,535 iterations over all its loops.
    let cuts_loops = info.driver == "llvmpipe";
    let has_wide = |feature| features.contains(Features::SHADER_INT64 | feature);
    let buffer_bytes =
        limits.max_buffer_size.min(limits.max_storage_buffer_binding_size).min(MAX_BUFFER_BYTES);
    // The parameters take a binding too, and so does the report of cut loops.
    let bindings = limits.max_buffers_and_acceleration_structures_per_shader_stage.saturating_sub(1);
    Properties {
        name: info.name.clone(),
        interface: format!("{:?}", info.backend),
        kind: kind_of(info),
        buffer_bytes: buffer_bytes / 16 * 16,
        shared_bytes: limits.max_compute_workgroup_storage_size,
        bindings: bindings.min(limits.max_storage_buffers_per_shader_stage).saturating_sub(cuts_loops.into()),
        subgroup: if features.contains(Features::SUBGROUP) { info.subgroup_min_size.max(1) } else { 1 },
        matrix_side,
        f16: features.contains(Features::SHADER_F16),
        u16: features.contains(Features::SHADER_I16),
        u64: has_wide(Features::empty()),
        f64: has_wide(Features::SHADER_F64),
        u64_atomics: has_wide(Features::SHADER_INT64_ATOMIC_ALL_OPS),
        f32_atomics: features.contains(Features::SHADER_FLOAT32_ATOMIC),
        cuts_loops,
    }
}
