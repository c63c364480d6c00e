//! Asynchronous copies.

use crate::harness::{AWAIT, INITIALISE, Program, copy_words, dense_map, program};

#[test]
fn a_thread_waits_for_its_older_groups() {
    let body = "mad.lo.u32 %r0, %t, 16, %shared; mad.wide.u32 %d0, %t, 16, %in; rem.u32 %r1, %t, 17;
        cp.async.cg.shared.global [%r0], [%d0], 16, %r1; cp.async.commit_group;
        cp.async.ca.shared.global.L2::128B [%slot+1024], [%in+4], 4; cp.async.commit_group;
        cp.async.wait_group 1; ld.shared.b32 %r2, [%r0+8];
        cp.async.wait_group 0; ld.shared.b32 %r3, [%slot+1024];
        add.u32 %r2, %r2, %r3; st.global.b32 [%mine], %r2;";
    program(32, body).gives(|thread| if thread % 17 > 8 { 4 * thread + 3 } else { 1 });
}

/// Each 16-bit element is its own place, plus one.
fn counting(elements: usize) -> Vec<u8> {
    (1..=elements as u16).flat_map(u16::to_le_bytes).collect()
}

fn list(corner: &[i64]) -> String {
    corner.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")
}

/// The place in the tensor of the element that lies at `place` in a box's shared memory.
fn source(extents: &[u64], box_extents: &[u32], corner: &[i64], swizzle: u32, place: u32) -> Option<u32> {
    let line = place / 64 % (swizzle / 16).max(1);
    let (mut rest, mut found, mut stride) = (place ^ (8 * line), 0, 1);
    for ((&extent, &length), first) in extents.iter().zip(box_extents).zip(corner) {
        let coordinate =
            u32::try_from(first + i64::from(rest % length)).ok().filter(|&at| u64::from(at) < extent)?;
        (rest, found, stride) = (rest / length, found + coordinate * stride, stride * extent as u32);
    }
    Some(found)
}

type Window = (&'static [u64], &'static [u32], &'static [i64], u32);

const WINDOWS: &[Window] = &[
    (&[104], &[64], &[48], 0),
    (&[24, 9], &[16, 16], &[16, 2], 32),
    (&[40, 30], &[32, 16], &[8, 20], 64),
    (&[72, 10, 3], &[64, 8, 2], &[16, 4, 1], 128),
    (&[16, 3, 4, 2], &[8, 2, 3, 2], &[8, 2, 1, 0], 0),
    (&[8, 2, 2, 3, 2], &[16, 2, 1, 2, 2], &[0, 1, 1, 2, 0], 0),
];

#[test]
fn tensor_loads_swizzle_and_fill_with_zeros() {
    let before_the_start: Window = (&[40, 30], &[32, 8], &[-8, -3], 64);
    // Only a load may be clipped inside a vector.
    let inside_a_vector: Window = (&[100], &[64], &[48], 0);
    for &(extents, box_extents, corner, swizzle) in
        WINDOWS.iter().chain([&before_the_start, &inside_a_vector])
    {
        let bytes = 2 * box_extents.iter().product::<u32>() as usize;
        let body = format!(
            "{INITIALISE} prefetch.tensormap [%map];
            @%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [%bar], {bytes};
            @%first cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes
                [%shared], [%map, {{{}}}], [%bar];
            {AWAIT} {}",
            extents.len(),
            list(corner),
            copy_words("%out", bytes, false)
        );
        let (input, map) = (counting(4096), Some(dense_map(false, extents, box_extents, swizzle)));
        let element =
            |place| source(extents, box_extents, corner, swizzle, place).map_or(0, |found| found + 1);
        Program { input, output_bytes: bytes, map, ..program(64, &body) }
            .gives(|word| element(2 * word) | element(2 * word + 1) << 16);
    }
}

#[test]
fn tensor_stores_swizzle_and_clip() {
    for &(extents, box_extents, corner, swizzle) in WINDOWS {
        let elements = box_extents.iter().product::<u32>();
        let body = format!(
            "{} fence.proxy.async.shared::cta; bar.sync 0;
            @%first cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [%map, {{{}}}], [%shared];
            cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.sync 0; st.shared.b32 [%slot], 0;",
            copy_words("%in", 2 * elements as usize, true),
            extents.len(),
            list(corner),
        );
        let mut expected = vec![0; 4096];
        for place in 0..elements {
            if let Some(found) = source(extents, box_extents, corner, swizzle, place) {
                expected[found as usize] = place + 1;
            }
        }
        let (input, map) = (counting(4096), Some(dense_map(true, extents, box_extents, swizzle)));
        Program { input, output_bytes: 8192, map, ..program(64, &body) }
            .gives(|word| expected[2 * word as usize] | expected[2 * word as usize + 1] << 16);
    }
}
