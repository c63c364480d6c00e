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

/// Each of four subgroups multiplies a matrix of its own by one whose rows are all 0, 1, 2 and so on, which it loads by columns.
const MATRICES: &str = "
    const ROW = SIDE / 4u;
    var<workgroup> factors: array<vec4<f16>, 4 * SIDE * ROW>;
    var<workgroup> totals: array<vec4<f32>, 4 * SIDE * ROW>;
    @compute @workgroup_size(THREADS) fn probe(@builtin(local_invocation_index) thread: u32) {
        for (var place = thread; place < 4 * SIDE * ROW; place += THREADS) { factors[place] = vec4(f16(place / ROW)); }
        workgroupBarrier();
        let first = thread / parameters[1].x * SIDE * ROW;
        let left = coopLoadT<coop_matSIDExSIDE<f16, A>>(&factors[first], ROW);
        let right = coopLoad<coop_matSIDExSIDE<f16, B>>(&factors[0], ROW);
        coopStoreT(coopMultiplyAdd(left, right, coop_matSIDExSIDE<f32, C>()), &totals[first], ROW);
        workgroupBarrier();
        let place = first + thread % parameters[1].x;
        let columns = vec4(0u, 1u, 2u, 3u) + place % ROW * 4u;
        if any(totals[place] != vec4<f32>(place / ROW * SIDE * columns)) { faults[0] = 1u; }
    }";

pub(super) fn drop_faulty_features(adapter: &mut Adapter) -> Result<(), Error> {
    let (subgroup, has_f16) = (adapter.properties.subgroup, adapter.properties.f16);
    if subgroup == 1 && !has_f16 {
        return Ok(());
    }
    let entry = format!(
        "@compute @workgroup_size(256) fn probe(@builtin(local_invocation_index) thread: u32) {{ {} {} }}",
        if subgroup > 1 { SUBGROUPS } else { "" },
        if has_f16 { F16 } else { "" },
    );
    let [subgroups_work, f16_works] = try_out(adapter, if has_f16 { "enable f16;" } else { "" }, &entry)?;
    adapter.properties.subgroup = if subgroups_work { subgroup } else { 1 };
    adapter.properties.f16 &= f16_works;

    if let Some(side) = adapter.properties.matrix_side.take().filter(|_| subgroups_work && f16_works) {
        let directives =
            "enable f16; enable wgpu_cooperative_matrix; diagnostic(off, derivative_uniformity);";
        let entry =
            MATRICES.replace("SIDE", &side.to_string()).replace("THREADS", &(4 * subgroup).to_string());
        adapter.properties.matrix_side = try_out(adapter, directives, &entry)?[0].then_some(side);
    }
    Ok(())
}

/// Whether the entry compiles, and leaves each of its two `faults` zero.
fn try_out(adapter: &Adapter, directives: &str, entry: &str) -> Result<[bool; 2], Error> {
    let wgsl = format!(
        "{directives}
        @group(0) @binding(0) var<uniform> parameters: array<vec4<u32>, 10>;
        @group(1) @binding(0) var<storage, read_write> faults: array<u32>;
        {entry}"
    );
    let mut faults = [1; 8];
    // SAFETY: the indices of this file's entries are within their arrays, and their loops count up to a limit.
    if let Ok(module) = unsafe { adapter.compile(&wgsl, &[("probe", 1)]) } {
        let pairs = [(adapter.properties.subgroup, 0)].into_iter().chain(HALVES);
        let quads = pairs.flat_map(|(first, second)| [first, second, 0, 0]);
        let (parameters, address): (Vec<u8>, _) =
            (quads.flat_map(u32::to_le_bytes).collect(), adapter.allocate(8)?);
        let launch =
            Launch { module: &module, entry: 0, buffers: &[address], programs: 1, parameters: &parameters };
        adapter.queue()?.launch(&launch)?;
        adapter.download(address, &mut faults)?;
        adapter.free(address);
    }
    Ok([faults[0] == 0, faults[4] == 0])
}
