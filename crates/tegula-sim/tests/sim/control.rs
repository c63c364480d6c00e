//! Branches, warp instructions and barriers.

use crate::harness::{AWAIT, INITIALISE, program};

#[test]
fn lanes_part_and_meet_again() {
    let body = "mov.u32 %r0, 0; mov.u32 %r1, 0;
        top: setp.ge.u32 %p0, %r1, %t; @%p0 bra done;
        add.u32 %r0, %r0, %r1; add.u32 %r1, %r1, 1; bra top;
        done: { .reg .b32 %r0; /* This one hides the sum. */ mov.u32 %r0, 7; }
        shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;
        setp.ge.u32 %p0, %t, 50; @%p0 ret;
        .pragma \"nounroll\";
        st.global.b32 [%mine], %r0;";
    program(64, body).gives(|thread| if thread < 50 { (0..thread ^ 1).sum() } else { 0 });
}

#[test]
fn shuffles_keep_to_their_segments() {
    let check = |instruction: &str, source: fn(u32) -> Option<u32>| {
        let body = format!("{instruction}; @!%p0 add.u32 %r0, %r0, 100; st.global.b32 [%mine], %r0;");
        program(32, &body).gives(|lane| source(lane).unwrap_or(lane + 100));
    };
    check("shfl.sync.up.b32 %r0|%p0, %t, 3, 0x1800, -1", |lane| (lane % 8 >= 3).then(|| lane - 3));
    check("shfl.sync.down.b32 %r0|%p0, %t, 5, 31, -1", |lane| (lane < 27).then_some(lane + 5));
    check("shfl.sync.idx.b32 %r0|%p0, %t, 18, 0x101f, -1", |lane| Some(lane / 16 * 16 + 2));
}

#[test]
fn lanes_vote_and_elect() {
    let body = "setp.lt.u32 %p0, %t, 35; vote.sync.ballot.b32 %r0, !%p0, -1;
        vote.sync.all.pred %p1, %p0, -1; @%p1 add.u32 %r0, %r0, 1;
        vote.sync.any.pred %p1, %p0, -1; @%p1 add.u32 %r0, %r0, 2;
        elect.sync _|%p1, -1; vote.sync.ballot.b32 %r1, %p1, -1; popc.b32 %r1, %r1; add.u32 %r0, %r0, %r1;
        st.global.b32 [%mine], %r0;";
    program(96, body).gives(|thread| [4, 0xffff_fffb, 0][thread as usize / 32]);
}

fn exchange(distance: u32, barrier: &str) -> String {
    format!(
        "st.shared.b32 [%slot], %t; {barrier}
        xor.b32 %r0, %slot, {}; ld.shared.b32 %r0, [%r0]; st.global.b32 [%mine], %r0;",
        4 * distance
    )
}

#[test]
fn barriers_order_shared_memory() {
    program(128, &exchange(96, "bar.sync 0;")).gives(|thread| thread ^ 96);
    program(128, &exchange(5, "bar.warp.sync -1;")).gives(|thread| thread ^ 5);
    program(128, &exchange(32, "shr.u32 %r1, %t, 6; bar.sync %r1, 64;")).gives(|thread| thread ^ 32);
    let counted = format!("mbarrier.arrive.shared::cta.b64 _, [%bar]; {AWAIT}");
    program(128, &(INITIALISE.replace("], 1;", "], 128;") + &exchange(64, &counted)))
        .gives(|thread| thread ^ 64);
}

#[test]
fn a_warp_may_arrive_without_waiting_or_exit_without_arriving() {
    let body = "setp.lt.u32 %p0, %t, 32; @%p0 st.shared.b32 [%slot], %t; @%p0 bar.arrive 3, 64; @%p0 exit;
        bar.sync 3, 64; bar.sync 0; ld.shared.b32 %r0, [%slot+-128]; st.global.b32 [%mine], %r0;";
    program(64, body).gives(|thread| thread.saturating_sub(32));
}

#[test]
fn later_lanes_may_free_earlier_ones() {
    let body = format!(
        "{INITIALISE} @%first bra produce;
        {AWAIT} ld.shared.b32 %r0, [%shared]; bra both;
        produce: mov.u32 %r0, 9; st.shared.b32 [%shared], %r0; mbarrier.arrive.shared::cta.b64 _, [%bar];
        both: bar.sync 0; st.global.b32 [%mine], %r0;"
    );
    program(64, &body).gives(|_| 9);
}

#[test]
fn threads_may_store_the_same_value_or_neighbouring_bytes() {
    let body = "st.shared.b32 [%shared+512], 3; add.u32 %r0, %shared, %t; st.shared.b8 [%r0], %t; bar.sync 0;
        ld.shared.b32 %r0, [%shared+4]; ld.shared.b32 %r1, [%shared+512]; add.u32 %r0, %r0, %r1;
        st.global.b32 [%mine], %r0;";
    program(64, body).gives(|_| 0x0706_0507);
}

#[test]
fn warpgroups_share_a_pool_of_registers() {
    let body = "setp.lt.u32 %p0, %t, 128; @%p0 bra small;
        setmaxnreg.inc.sync.aligned.u32 232; st.global.b32 [%mine], 1; ret;
        small: setmaxnreg.dec.sync.aligned.u32 40;";
    program(384, body).gives(|thread| u32::from(thread >= 128));
}
