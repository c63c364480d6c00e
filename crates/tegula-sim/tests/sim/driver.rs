//! The simulator as a driver, and the reading of the assembler's log.

use tegula_runtime::Error;
use tegula_runtime::cuda::{Driver, Launch};
use tegula_sim::{Options, Simulator, ptxas};

use crate::harness::{Program, program, simulated};

#[test]
fn a_graph_runs_only_when_it_is_replayed() -> Result<(), Error> {
    let driver = Simulator::new(Options::sm_90());
    let increment = program(1, "ld.global.b32 %r0, [%out]; add.u32 %r0, %r0, 1; st.global.b32 [%out], %r0;");
    let (stream, module, mut word) = (driver.create_stream()?, driver.load(&increment.ptx)?, [0; 4]);
    // SAFETY: the simulator checks every handle and address.
    unsafe {
        let (function, counter) = (driver.function(module, "test", 0)?, driver.allocate(stream, 4)?);
        driver.download(stream, counter, &mut word)?;
        assert!(f32::from_le_bytes(word).is_nan());
        driver.zero(stream, counter, 4)?;
        driver.begin_capture(stream)?;
        let parameter = &counter.to_le_bytes().repeat(24);
        driver.launch(stream, &Launch { function, programs: 1, threads: 1, shared_bytes: 0, parameter })?;
        assert!(driver.synchronize(stream).is_err());
        let graph = driver.end_capture(stream)?;
        (0..3).try_for_each(|_| driver.replay(stream, graph))?;
        driver.download(stream, counter, &mut word)?;
        assert_eq!(u32::from_le_bytes(word), 3);
        driver.free(stream, counter)?;
        assert!(driver.replay(stream, graph).unwrap_err().to_string().contains("StrayAddress"));
    }
    Ok(())
}

#[test]
fn limits_are_those_of_the_options() {
    let refusal = |program: Program, options| program.run_on(&simulated(options)).unwrap_err();
    let large = Program { output_bytes: 6000, ..program(1, "") };
    assert_eq!(
        refusal(large, Options { memory: 8000, ..Options::sm_90() }),
        Error::OutOfCardMemory { bytes: 6000 }
    );
    let small = Options { shared_memory: 1024, ..Options::sm_90() };
    assert!(refusal(program(1, ""), small).to_string().contains("32768 bytes of shared memory"));
    assert!(refusal(program(385, ""), Options::sm_90()).to_string().contains("385 threads"));
}

#[test]
fn spills_and_serialised_products_count_as_slowdowns() {
    if !ptxas::available() {
        return;
    }
    let slowdowns = |ptx: &str| ptxas::slowdowns(&ptxas::assemble(ptx, "sm_90a").unwrap()).join("\n");
    let each = |instruction: fn(usize) -> String| (0..64).map(instruction).collect::<String>();
    let loads = each(|place| format!("ld.volatile.global.b32 %r{place}, [%mine+{}];", 4 * place));
    let stores = each(|place| format!("st.volatile.global.b32 [%mine+{}], %r{place};", 4 * place));
    let crowded = program(1, &(loads + &stores)).ptx;
    assert_eq!(slowdowns(&crowded), "");
    assert!(
        slowdowns(&crowded.replace(".maxntid 384, 1, 1 .minnctapersm 1", ".maxnreg 32")).contains("spill")
    );

    let multiply =
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %in, %in, 1, 1, 1, 0, 0;";
    let body = format!(
        "wgmma.fence.sync.aligned; {multiply} {multiply} wgmma.commit_group.sync.aligned;
        st.global.b32 [%mine+4], %r1; wgmma.wait_group.sync.aligned 0; st.global.b32 [%mine], %r0;"
    );
    let log = ptxas::assemble(&program(128, &body).ptx, "sm_90a").unwrap();
    assert!(ptxas::slowdowns(&log).concat().contains("wgmma"), "{log}");
    assert!(ptxas::assemble("nonsense", "sm_80").is_err());
}
