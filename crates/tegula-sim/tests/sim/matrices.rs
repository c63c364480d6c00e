//! Matrix instructions, against products of small integers.

use half::{bf16, f16};
use tegula_sim::Options;

use crate::harness::{Program, copy_words, program, simulated};

fn left(row: u32, step: u32) -> f32 {
    ((row * 7 + step * step * 3 + row / 8) % 11) as f32 - 5.0
}

fn right(column: u32, step: u32) -> f32 {
    ((column * 5 + step * 11 + column * step / 8) % 13) as f32 - 6.0
}

/// Word `place` of the accumulators, when each thread stores its `count` in a row.
fn product(place: u32, count: u32) -> f32 {
    let (thread, register) = (place / count, place % count);
    let row = thread / 32 * 16 + thread % 32 / 4 + register / 2 % 2 * 8;
    let column = register / 4 * 8 + thread % 4 * 2 + register % 2;
    (0..16).map(|step| left(row, step) * right(column, step)).fold(0.0, |sum, term| sum + term)
}

/// Puts `rows` × 16 elements at their addresses.
fn place(
    memory: &mut [u8],
    ty: &str,
    rows: u32,
    value: fn(u32, u32) -> f32,
    address: impl Fn(u32, u32) -> u32,
) {
    for (row, step) in (0..rows).flat_map(|row| (0..16).map(move |step| (row, step))) {
        let value = value(row, step);
        let bytes = if ty == "f16" {
            f16::from_f32(value).to_le_bytes()
        } else {
            bf16::from_f32(value).to_le_bytes()
        };
        memory[address(row, step) as usize..][..2].copy_from_slice(&bytes);
    }
}

fn registers(count: u32) -> String {
    (0..count).map(|place| format!("%r{place}")).collect::<Vec<_>>().join(", ")
}

fn store_registers(count: u32) -> String {
    let stores: String =
        (0..count).map(|place| format!("st.global.b32 [%d0+{}], %r{place};", 4 * place)).collect();
    format!("mad.wide.u32 %d0, %t, {}, %out; {stores}", 4 * count)
}

/// Loads each warp's 16 rows of A, which have 32 bytes each, into `%r60` to `%r63`.
const LOAD_LEFT: &str = "and.b32 %r60, %t, 15; shr.u32 %r61, %t, 5; mad.lo.u32 %r60, %r61, 16, %r60;
    and.b32 %r61, %t, 16; mad.lo.u32 %r60, %r60, 32, %r61; add.u32 %r60, %r60, %shared;
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r60, %r61, %r62, %r63}, [%r60];";

#[test]
fn a_warp_multiplies() {
    for ty in ["f16", "bf16"] {
        let mut input = vec![0; 768];
        place(&mut input, ty, 16, left, |row, step| 32 * row + 2 * step);
        place(&mut input, ty, 8, right, |column, step| 512 + 16 * step + 2 * column);
        let body = format!(
            "{} bar.sync 0; {LOAD_LEFT} mad.lo.u32 %r4, %t, 16, %shared;
            ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {{%r4, %r5}}, [%r4+512]; mov.b32 %r6, 0f3f800000;
            mma.sync.aligned.m16n8k16.row.col.f32.{ty}.{ty}.f32
                {{%r0, %r1, %r2, %r3}}, {{%r60, %r61, %r62, %r63}}, {{%r4, %r5}}, {{%r6, %r6, %r6, %r6}}; {}",
            copy_words("%in", 768, true),
            store_registers(4)
        );
        Program { input, output_bytes: 512, ..program(32, &body) }
            .gives(|word| (product(word, 4) + 1.0).to_bits());
    }
}

#[test]
fn matrices_are_stored_plain_or_transposed() {
    let body = format!(
        "mad.lo.u32 %r0, %t, 0x20002, 0x10000; mad.lo.u32 %r1, %t, 16, %shared;
        stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {{%r0}};
        stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%r1+128], {{%r0, %r0}}; bar.warp.sync -1; {}",
        copy_words("%out", 384, false)
    );
    let element = |place: u32| if place < 64 { place } else { place % 8 * 8 + place / 8 % 8 };
    Program { output_bytes: 384, ..program(32, &body) }
        .gives(|word| element(2 * word) | element(2 * word + 1) << 16);
}

#[test]
fn padding_that_nothing_wrote_reads_as_nan() {
    let body = format!(
        "{LOAD_LEFT} mov.b32 %r4, 0; mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
            {{%r0, %r1, %r2, %r3}}, {{%r60, %r61, %r62, %r63}}, {{%r4, %r4}}, {{%r4, %r4, %r4, %r4}};
        st.global.b32 [%mine], %r0;"
    );
    let output = program(32, &body).run_on(&simulated(Options::sm_90())).unwrap();
    assert!(output.as_chunks().0.iter().all(|&word| f32::from_le_bytes(word).is_nan()));
}

/// A canonical layout of 64 or 128 rows, as the PTX manual draws it.
#[derive(Clone, Copy)]
struct Layout {
    /// 16 for no swizzle.
    span: u32,
    transposed: bool,
}

impl Layout {
    fn leading_and_stride(self) -> (u32, u32) {
        match (self.span, self.transposed) {
            (16, _) => (128, 256),
            (span, false) => (16, 8 * span),
            (span, true) => (16 * span, 8 * span),
        }
    }

    fn address(self, row: u32, step: u32) -> u32 {
        let (span, (leading, stride)) = (self.span, self.leading_and_stride());
        let plain = match (span, self.transposed) {
            (16, false) => row / 8 * stride + row % 8 * 16 + step / 8 * leading + step % 8 * 2,
            (16, true) => row / 8 * stride + row % 8 * 2 + step / 8 * leading + step % 8 * 16,
            (_, false) => row / 8 * stride + row % 8 * span + step * 2,
            (_, true) => 2 * row / span * leading + 2 * row % span + step / 8 * stride + step % 8 * span,
        };
        plain ^ (plain / 128 % (span / 16) * 16)
    }

    fn descriptor(self, register: &str, offset: u64) -> String {
        let (leading, stride) = self.leading_and_stride();
        let mode = [16, 128, 64, 32].iter().position(|&span| span == self.span).unwrap() as u64;
        let fixed = mode << 62 | u64::from(stride / 16) << 32 | u64::from(leading / 16) << 16 | (offset / 16);
        format!(
            "bfe.u32 %r59, %shared, 4, 14; cvt.u64.u32 {register}, %r59; add.u64 {register}, {register}, {fixed};"
        )
    }
}

/// Multiplies twice by 96 columns, the first time over garbage. Without a layout, A comes from registers.
fn check_warpgroup(ty: &str, left_layout: Option<Layout>, right_layout: Layout) {
    let mut input = vec![0; 24 << 10];
    place(&mut input, ty, 64, left, |row, step| {
        left_layout.map_or(32 * row + 2 * step, |of| of.address(row, step))
    });
    place(&mut input, ty, 96, right, |column, step| 8192 + right_layout.address(column, step));
    let (prepare, operand, flag) = match left_layout {
        Some(layout) => (layout.descriptor("%d1", 0), "%d1", format!("{},", u8::from(layout.transposed))),
        None => (LOAD_LEFT.to_owned(), "{%r60, %r61, %r62, %r63}", String::new()),
    };
    let multiply = |accumulates| {
        let (sums, transposed) = (registers(48), u8::from(right_layout.transposed));
        format!(
            "wgmma.mma_async.sync.aligned.m64n96k16.f32.{ty}.{ty}
                {{{sums}}}, {operand}, %d2, {accumulates}, 1, 1, {flag} {transposed};"
        )
    };
    let body = [
        &copy_words("%in", input.len(), true),
        "fence.proxy.async; bar.sync 0; setp.eq.u32 %p0, %shared, 1;",
        &prepare,
        &right_layout.descriptor("%d2", 8192),
        "wgmma.fence.sync.aligned;",
        &multiply("%p0"),
        &multiply("1"),
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
        &store_registers(48),
    ];
    Program { input, output_bytes: 128 * 48 * 4, ..program(128, &body.join("\n")) }
        .gives(|word| (2.0 * product(word, 48)).to_bits());
}

#[test]
fn a_warpgroup_multiplies_in_every_layout() {
    for span in [16, 32, 64, 128] {
        let [along_k, transposed] = [false, true].map(|transposed| Layout { span, transposed });
        check_warpgroup("f16", Some(along_k), transposed);
        check_warpgroup("bf16", Some(transposed), along_k);
    }
    check_warpgroup("bf16", None, Layout { span: 128, transposed: true });
}
