//! Tries out what WGSL leaves to the adapter, and gives up the features that do not behave as kernels need.

use super::Adapter;
use crate::Error;
use crate::wgpu::Launch;

/// The bits of an `f32` and of the nearest `f16`: ties, overflow, subnormals and an infinity.
const HALVES: [(u32, u32); 8] = [
    (0x3f80_1000, 0x3c00),
    (0x3f80_3000, 0x3c02),
    (0xbf80_1001, 0xbc01),
    (0x477f_f000, 0x7c00),
    (0x477f_efff, 0x7bff),
    (0x3380_0000, 0x0001),
    (0x3440_0000, 0x0003),
    (0xff80_0000, 0xfc00),
];

/// A thread's partners are in its subgroup, where their numbers say.
const SUBGROUPS: &str = "
    for (var lanes = 1u; lanes < parameters[1].x; lanes *= 2u) {
        if subgroupShuffleXor(thread, lanes) != (thread ^ lanes) { faults[0] = 1u; }
    }";
/// Conversions round to nearest even, and widening is undone by narrowing.
const F16: &str = "
    let sample = parameters[2u + thread % 8u];
    let narrowed = bitcast<u32>(vec2(f16(bitcast<f32>(sample.x)), 0h));
    let widened = bitcast<u32>(f32(bitcast<vec2<f16>>(sample.y).x)) | parameters[0].y;
    if narrowed != sample.y || bitcast<u32>(vec2(f16(bitcast<f32>(widened)), 0h)) != sample.y { faults[1] = 1u; }";

pub(super) fn drop_faulty_features(adapter: &mut Adapter) -> Result<(), Error> {
    let (subgroup, has_f16) = (adapter.properties.subgroup, adapter.properties.f16);
    if subgroup == 1 && !has_f16 {
        return Ok(());
    }
    let wgsl = format!(
        "{}
        @group(0) @binding(0) var<uniform> parameters: array<vec4<u32>, 10>;
        @group(1) @binding(0) var<storage, read_write> faults: array<u32>;
        @compute @workgroup_size(256) fn probe(@builtin(local_invocation_index) thread: u32) {{ {} {} }}",
        if has_f16 { "enable f16;" } else { "" },
        if subgroup > 1 { SUBGROUPS } else { "" },
        if has_f16 { F16 } else { "" },
    );
    let mut faults = [1; 8];
    // SAFETY: its indices are within the arrays, and its loop doubles a number up to the size of a subgroup.
    if let Ok(module) = unsafe { adapter.compile(&wgsl, &[("probe", 1)]) } {
        let quads =
            [(subgroup, 0)].into_iter().chain(HALVES).flat_map(|(first, second)| [first, second, 0, 0]);
        let (parameters, address): (Vec<u8>, _) =
            (quads.flat_map(u32::to_le_bytes).collect(), adapter.allocate(8)?);
        let launch =
            Launch { module: &module, entry: 0, buffers: &[address], programs: 1, parameters: &parameters };
        adapter.queue()?.launch(&launch)?;
        adapter.download(address, &mut faults)?;
        adapter.free(address);
    }
    adapter.properties.subgroup = if faults[0] == 0 { subgroup } else { 1 };
    adapter.properties.f16 &= faults[4] == 0;
    Ok(())
}
