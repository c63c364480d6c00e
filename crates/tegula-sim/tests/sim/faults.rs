//! Each kind of fault is found under every schedule, and its report says where.

use tegula_runtime::cuda::TensorMap;
use tegula_sim::FaultKind::*;
use tegula_sim::{Gpu, Options};

use crate::harness::{AWAIT, INITIALISE, Program, dense_map, program, simulated};

const EXPECT: &str = "@%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [%bar], 128;";
const LOAD: &str = "@%first cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%shared], [%map, {0}], [%bar];";
const STORE: &str = "@%first cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%shared]; \
    cp.async.bulk.commit_group;";
const FILL: &str = "st.shared.b32 [%slot], %t; fence.proxy.async; bar.sync 0;";
const MULTIPLY: &str = "bfe.u32 %r9, %shared, 4, 14; cvt.u64.u32 %d0, %r9; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d0, %d0, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;";
const FINISH: &str = "wgmma.wait_group.sync.aligned 0;";

/// A warpgroup, with a tensor map of the output whose box has 128 bytes.
fn with_map(parts: &[&str]) -> Program {
    Program { map: Some(dense_map(true, &[256], &[64], 0)), ..program(128, &parts.join("\n")) }
}

#[test]
fn races_in_shared_memory() {
    let across = |barrier: &str, distance: u32| {
        let read = format!("xor.b32 %r0, %slot, {}; ld.shared.b32 %r0, [%r0];", 4 * distance);
        program(
            64,
            &format!("st.shared.b32 [%slot], 0; bar.sync 0;\n{read}\n{barrier}\nst.shared.b32 [%slot], 1;"),
        )
    };
    across("bar.warp.sync -1;", 32)
        .fails(Race, &["ld.shared", "st.shared.b32 [%slot], 1", "thread", "(shared + "]);
    across("", 1).fails(Race, &["a write that is not ordered with a read", "line 21: st.shared"]);
    program(32, "st.shared.b32 [%shared], %t;")
        .fails(Race, &["thread 1 (warp 0, lane 1)", "block 0, thread 0"]);
}

#[test]
fn an_arrival_covers_only_its_own_lane() {
    let body = format!(
        "{INITIALISE} setp.lt.u32 %p0, %t, 32; @%p0 st.shared.b32 [%slot], %t;
        @%first mbarrier.arrive.shared::cta.b64 _, [%bar]; @%p0 ret; {AWAIT} ld.shared.b32 %r0, [%slot+-128];"
    );
    program(64, &body).fails(Race, &["thread 33", "block 0, thread 1,"]);
}

#[test]
fn races_in_global_memory() {
    Program { blocks: 2, ..program(32, "st.global.b32 [%mine], 1;") }.fails(Race, &["block 0", "block 1"]);
    let read_then_write = "ld.global.b32 %r0, [%mine]; mov.u32 %r1, %ctaid.x; setp.eq.u32 %p0, %r1, 1;
        @%p0 st.global.b32 [%mine], 1;";
    Program { blocks: 3, ..program(32, read_then_write) }.fails(Race, &["block 1", "ld.global"]);
    program(64, "st.global.b32 [%mine], 1; ld.global.b32 %r0, [%out];").fails(Race, &["st.global"]);
    program(32, "st.global.b32 [%mine], 1; ld.global.nc.b32 %r0, [%mine];").fails(Race, &["`.nc`"]);
}

#[test]
fn reads_too_early() {
    let copy = "cp.async.ca.shared.global [%slot], [%in], 4; cp.async.commit_group;\n";
    let read = "\nld.shared.b32 %r0, [%slot];";
    program(32, &format!("{copy} cp.async.wait_group 1; {read}")).fails(ReadBeforeArrival, &["cp.async.ca"]);
    with_map(&[INITIALISE, EXPECT, LOAD, "bar.sync 0; @%first ld.shared.b32 %r0, [%slot];"])
        .fails(ReadBeforeArrival, &["a tensor load on the mbarrier"]);
    program(32, read).fails(NeverWritten, &["(shared + 0)"]);
    program(32, AWAIT).fails(NeverWritten, &["no mbarrier"]);
}

#[test]
fn overwriting_what_is_still_read() {
    let overwrite = "bar.sync 0; st.shared.b32 [%slot], 0;";
    with_map(&[FILL, MULTIPLY, overwrite, FINISH]).fails(OverwriteInUse, &["a wgmma of warpgroup 0"]);
    with_map(&[FILL, STORE, overwrite]).fails(OverwriteInUse, &["a tensor store of thread 0"]);
    // The first warpgroup has waited, and says nothing of the second.
    let reload = [INITIALISE, MULTIPLY, "bar.sync 0;", FINISH, EXPECT, LOAD, AWAIT];
    Program { threads: 256, ..with_map(&reload) }.fails(OverwriteInUse, &["a wgmma of warpgroup 1"]);
}

#[test]
fn touching_an_accumulator() {
    with_map(&[MULTIPLY, "st.global.b32 [%mine], %r2;", FINISH])
        .fails(RegisterInUse, &["st.global", "see line"]);
}

#[test]
fn missing_fences() {
    let unfenced = FILL.replace("fence.proxy.async;", "");
    with_map(&[&unfenced, MULTIPLY, FINISH]).fails(MissingFence, &["fence.proxy.async", "st.shared"]);
    with_map(&["fence.proxy.async;", &unfenced, STORE]).fails(MissingFence, &["cp.async.bulk.tensor"]);
    let rewritten = MULTIPLY.replace("aligned;\n    wgmma.mma", "aligned;\nmov.b32 %r1, 0;\nwgmma.mma");
    with_map(&[&rewritten, FINISH]).fails(MissingFence, &["wgmma.fence", "mov.b32 %r1"]);
}

#[test]
fn deadlocks() {
    with_map(&[INITIALISE, &EXPECT.replace("128", "144"), LOAD, AWAIT])
        .fails(Deadlock, &["warp 3, lanes 0xffffffff", "lacks 0 of 1 arrivals and 16 bytes"]);
    program(64, "setp.lt.u32 %p0, %t, 32; @%p0 ret; bar.sync 2, 64;")
        .fails(Deadlock, &["warp 0 has exited", "barrier 2, which expects 64 threads and has warps [1]"]);
    let greedy = "setp.lt.u32 %p0, %t, 128; @%p0 bra small; setmaxnreg.inc.sync.aligned.u32 240; ret;
        small: setmaxnreg.dec.sync.aligned.u32 40;";
    program(384, greedy).fails(Deadlock, &["2304 more registers, of which the pool has 256"]);
    program(32, "top: bra top;").fails(Endless, &["bra top"]);
}

#[test]
fn divergence() {
    let half = |instruction: &str| {
        let body =
            format!("setp.lt.u32 %p0, %t, 16; @%p0 bra over; {instruction} over: st.global.b32 [%mine], 1;");
        program(32, &body).fails(Divergence, &["lanes 0xffff0000"]);
    };
    half("bar.sync 0;");
    half("shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;");
    half("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%shared];");
    program(32, "@%first bra.uni over; st.global.b32 [%mine], 1; over: ret;").fails(Divergence, &["bra.uni"]);
}

#[test]
fn bad_addresses() {
    program(33, "st.global.b32 [%mine+4], 1;")
        .fails(StrayAddress, &["offset 132", "has 132 bytes", "thread 32"]);
    program(1, "ld.global.b32 %r0, [%out+-4];").fails(StrayAddress, &["offset -4"]);
    program(1, "st.shared.b32 [%bar+8], 1;").fails(StrayAddress, &["shared memory"]);
    program(1, "ld.global.v2.b32 {%r0, %r1}, [%in+4];").fails(MisalignedAddress, &["multiple of 8"]);
    with_map(&[INITIALISE, &LOAD.replace("{0}", "{4}")]).fails(MisalignedAddress, &["element 4"]);
    with_map(&[FILL, &STORE.replace("{0}", "{-8}")]).fails(InvalidOperand, &["cannot start at [-8]"]);
}

#[test]
fn exiting_too_early() {
    program(32, "cp.async.ca.shared.global [%slot], [%in], 4;").fails(ExitInFlight, &["cp.async.ca"]);
    with_map(&[INITIALISE, EXPECT, LOAD]).fails(ExitInFlight, &["complete_tx"]);
    with_map(&[FILL, STORE]).fails(ExitInFlight, &["bulk_group"]);
    with_map(&[MULTIPLY]).fails(ExitInFlight, &["mma_async"]);
}

#[test]
fn tensor_maps_that_the_driver_refuses() {
    let (gpu, good) =
        (Gpu::new(Options::sm_90()), TensorMap { address: 256, ..dense_map(false, &[64, 8], &[64, 8], 128) });
    gpu.tensor_map(&good).unwrap();
    for (bad, rule) in [
        (TensorMap { address: 8, ..good }, "address"),
        (TensorMap { rank: 6, ..good }, "rank"),
        (TensorMap { extents: [64, 0, 1, 1, 1], ..good }, "extents must"),
        (TensorMap { strides: [136; 4], ..good }, "strides must"),
        (TensorMap { box_extents: [64, 257, 1, 1, 1], ..good }, "1 to 256"),
        (TensorMap { box_extents: [4, 8, 1, 1, 1], ..good }, "multiple of 16 bytes"),
        (TensorMap { swizzle_bytes: 64, ..good }, "longer than its swizzle"),
    ] {
        let fault = gpu.tensor_map(&bad).unwrap_err();
        assert!(fault.kind == InvalidTensorMap && fault.to_string().contains(rule), "{fault}");
    }
    program(32, &format!("{INITIALISE} {LOAD}")).fails(InvalidTensorMap, &["no tensor map"]);
}

#[test]
fn unknown_text_is_refused_with_its_line() {
    for (text, reason) in [
        ("sin.approx.f32 %r0, %r0;", "unknown instruction `sin`"),
        ("add.rz.f32 %r0, %r0, %r0;", "unknown modifier `.rz`"),
        ("add.u32 %r0, %r0, %d0;", "64 bits, not 32"),
        ("add.u32 %r0, %r0, %r64;", "`%r64` is not a declared register"),
        ("add.u32 %r0, %r0;", "too few operands"),
        ("add.u32 %r0 %r0;", "expected `,`"),
        ("bra nowhere;", "unknown label"),
    ] {
        let fault = Gpu::new(Options::sm_90()).load(&program(1, text).ptx).err().unwrap();
        let report = fault.to_string();
        assert!(
            (fault.kind, fault.line) == (InvalidPtx, Some(18))
                && report.contains(reason)
                && report.contains(text),
            "{report}"
        );
    }
}

#[test]
fn an_older_device_refuses_newer_code() {
    let refusal = |ptx: String| {
        Program { ptx, ..program(1, "") }.run_on(&simulated(Options::sm_89())).unwrap_err().to_string()
    };
    let ptx = program(1, "fence.proxy.async;").ptx;
    assert!(refusal(ptx.replace("sm_90a", "sm_80")).contains("needs `.target sm_90`"));
    assert!(refusal(ptx).contains("does not run on sm_89"));
}
