//! Arithmetic, conversions and moves, at the values where they are easiest to get wrong.

use half::{bf16, f16};
use tegula_ir::scalar::evaluate;
use tegula_ir::{DType, Elementwise, MathFn, Scalar};
use tegula_sim::Options;

use crate::harness::{Program, program, simulated};

/// Each row is instructions whose last one writes `%p0`, `%h0`, `%r0` or `%d0`, and the bits that it writes.
fn check(rows: &[(&str, u64)]) {
    let store = |(place, (text, _)): (usize, &(&str, u64))| {
        let widen = match text.rsplit("; ").next().unwrap().split([' ', ',', '|']).nth(1).unwrap() {
            "%p0" => "selp.b64 %d0, 1, 0, %p0;",
            "%h0" => "cvt.u64.u16 %d0, %h0;",
            "%r0" => "cvt.u64.u32 %d0, %r0;",
            _ => "",
        };
        format!("{text}; {widen} st.global.b64 [%out+{}], %d0;\n", 8 * place)
    };
    let body: String = rows.iter().enumerate().map(store).collect();
    for (name, output) in (Program { output_bytes: 8 * rows.len(), ..program(1, &body) }).outputs() {
        for ((text, expected), &bytes) in rows.iter().zip(output.as_chunks().0) {
            let found = u64::from_le_bytes(bytes);
            assert!(found == *expected, "{name}: `{text}` gives {found:#x}, not {expected:#x}");
        }
    }
}

#[test]
fn integers() {
    check(&[
        ("add.s16 %h0, 0x7fff, 1", 0x8000),
        ("add.u64 %d0, 0xffffffff, 1", 1 << 32),
        ("sub.u32 %r0, 1, 2", 0xffff_ffff),
        ("mul.lo.s64 %d0, -3, 0x100000001", (-0x3_0000_0003_i64) as u64),
        ("mul.hi.s32 %r0, -2, 3", 0xffff_ffff),
        ("mul.hi.u32 %r0, -2, 3", 2),
        ("mul.hi.u64 %d0, -1, -1", u64::MAX - 1),
        ("mul.wide.s16 %r0, -2, 3", 0xffff_fffa),
        ("mad.wide.s32 %d0, -2, 3, 4", (-2_i64) as u64),
        ("mad.wide.u32 %d0, -1, 2, 4", 0x2_0000_0002),
        ("div.s32 %r0, -7, 2", 0xffff_fffd),
        ("div.u32 %r0, -7, 2", 0x7fff_fffc),
        ("rem.u32 %r0, -7, 10", 9),
        ("div.u16 %h0, -7, 2", 0x7ffc),
        ("rem.s64 %d0, -7, 2", u64::MAX),
        ("neg.s16 %h0, 1", 0xffff),
        ("abs.s32 %r0, -5", 5),
        ("min.s16 %h0, -1, 1", 0xffff),
        ("min.u16 %h0, -1, 1", 1),
        ("max.s64 %d0, -1, 1", 1),
        ("not.b16 %h0, 1", 0xfffe),
        ("xor.b64 %d0, -1, 0xff", !0xff),
        ("shl.b32 %r0, 1, 32", 0),
        ("shl.b64 %d0, 1, 40", 1 << 40),
        ("add.u16 %h1, 0xffff, 3; shr.u16 %h0, %h1, 1", 1),
        ("shr.s16 %h0, 0x8000, 99", 0xffff),
        ("shr.s32 %r0, -8, 1", 0xffff_fffc),
        ("shr.u64 %d0, -1, 64", 0),
        ("bfe.u32 %r0, 0xabcd1234, 12, 8", 0xd1),
        ("bfe.s32 %r0, 0xabcd1234, 12, 8", 0xffff_ffd1),
        ("bfe.s32 %r0, 0x80000000, 28, 8", 0xffff_fff8),
        ("bfe.s64 %d0, -1, 3, 0", 0),
        ("bfi.b32 %r0, 0xff5, 0x11111111, 8, 4", 0x1111_1511),
        ("popc.b64 %r0, -2", 63),
        ("clz.b32 %r0, 0x100", 23),
    ]);
}

#[test]
fn floats() {
    check(&[
        ("add.rn.f32 %r0, 0f00000001, 0f00000001", 2),
        ("add.rn.ftz.f32 %r0, 0f00000001, 0f00000001", 0),
        ("sub.rn.f32 %r0, 0f7f800000, 0f7f800000", 0x7fff_ffff),
        ("mul.rn.f64 %d0, 1.5, -2.0", (-3.0_f64).to_bits()),
        ("fma.rn.f32 %r0, 0f3f800001, 0f3f800001, 0fbf800002", 0x2880_0000),
        ("fma.rn.f64 %d0, 0d3ff0000000000001, 0d3ff0000000000001, 0dbff0000000000002", (1023 - 104) << 52),
        ("div.rn.f32 %r0, 1.0, 3.0", 0x3eaa_aaab),
        ("rcp.rn.f64 %d0, 3.0", (1.0_f64 / 3.0).to_bits()),
        ("rcp.approx.ftz.f32 %r0, 0f00000001", 0x7f80_0000),
        ("sqrt.rn.f32 %r0, 2.0", 0x3fb5_04f3),
        ("ex2.approx.ftz.f32 %r0, -127.0", 0),
        ("neg.f32 %r0, 0f00000000", 0x8000_0000),
        ("abs.f64 %d0, -2.0", 2.0_f64.to_bits()),
        ("min.f32 %r0, 0f7fc00000, 1.0", 0x3f80_0000),
        ("max.NaN.f32 %r0, 1.0, 0f7fc00000", 0x7fff_ffff),
        ("min.f32 %r0, 0f00000000, 0f80000000", 0x8000_0000),
        ("max.f64 %d0, 0d8000000000000000, 0d0000000000000000", 0),
        ("mov.b32 %r1, 0x3c004000; add.rn.f16x2 %r0, %r1, %r1", 0x4000_4400),
        // The product is a tie, and only a single rounding lets the tiny addend break it.
        ("mov.b32 %r1, 0x40403f80; mov.b32 %r2, 0x80008000; fma.rn.bf16x2 %r0, %r1, %r1, %r2", 0x4110_3f80),
        ("mov.b32 %r1, 0x00013c00; mov.b32 %r2, 0x3c003c00; fma.rn.f16x2 %r0, %r1, %r2, %r1", 0x0002_4000),
        ("mov.b16 %h1, 0x3f88; mov.b16 %h2, 1; fma.rn.bf16 %h0, %h1, %h1, %h2", 0x3f91),
    ]);
}

#[test]
fn comparisons_and_moves() {
    check(&[
        ("setp.lt.s16 %p0, -1, 0", 1),
        ("setp.lo.u64 %p0, -1, 0", 0),
        ("setp.ne.f32 %p0, 0f7fc00000, 1.0", 0),
        ("setp.neu.f32 %p0, 0f7fc00000, 1.0", 1),
        ("setp.geu.f64 %p0, 1.0, 2.0", 0),
        ("setp.nan.f32 %p0, 1.0, 0f7fc00000", 1),
        ("setp.num.f32 %p0, 1.0, 0f7f800000", 1),
        ("setp.eq.and.b32 %p0, 1, 1, !%first", 0),
        ("setp.gt.u32 %p1|%p2, 1, 2; xor.pred %p0, %p1, %p2", 1),
        ("mov.pred %p1, 0; not.pred %p0, %p1", 1),
        ("mov.b32 %r0, 0f3f800000", 0x3f80_0000),
        ("add.u16 %h1, 0xffff, 3; mov.b16 %h2, 4; mov.b32 %r0, {%h1, %h2}", 0x4_0002),
        ("mov.b64 %d1, 0x0004000300020001; mov.b64 {%h0, %h1, %h2, _}, %d1; mov.b16 %h0, %h2", 3),
        ("prmt.b32 %r0, 0x83020100, 0x07060504, 0xb571", 0xff05_0701),
        ("st.shared.b32 [%slot+8], 0x80ff; add.u32 %r1, %slot, 12; ld.shared.s8 %r0, [%r1+-3]", 0xffff_ff80),
        ("ld.shared.u16 %d0, [memory+8]", 0x80ff),
        (
            "ld.global.nc.L1::no_allocate.v4.b32 {%r0, %r1, %r2, %r3}, [%in+16]; mov.b64 %d0, {%r1, %r3}",
            7 << 32 | 5,
        ),
        (
            "prefetch.global.L2 [%in]; griddepcontrol.wait; cvta.to.global.u64 %d1, %in; ld.global.cs.u8 %h0, [%d1+8]",
            2,
        ),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("mov.b32 %r1, 0x180; cvt.s64.s8 %d0, %r1", (-128_i64) as u64),
        ("mov.b32 %r1, -1; cvt.u64.s32 %d0, %r1", u64::MAX),
        ("mov.b32 %r1, 0x1ff; cvt.s8.s32 %r0, %r1", 0xffff_ffff),
        ("mov.b32 %r1, -5; cvt.sat.u8.s32 %r0, %r1", 0),
        ("cvt.rzi.s32.f32 %r0, -2.9", 0xffff_fffe),
        ("cvt.rni.s32.f32 %r0, 2.5", 2),
        ("cvt.rmi.s64.f64 %d0, -0.5", u64::MAX),
        ("cvt.rpi.u16.f32 %h0, 70000.0", 0xffff),
        ("cvt.rzi.u32.f32 %r0, -3.0", 0),
        ("cvt.rzi.s32.f32 %r0, 0f7fc00000", 0),
        ("cvt.rzi.u64.f32 %d0, 0f7fc00000", 1 << 63),
        ("cvt.rzi.s32.f64 %r0, 0d7ff8000000000000", 1 << 31),
        ("cvt.rmi.f32.f32 %r0, -0.5", 0xbf80_0000),
        ("cvt.sat.f32.f32 %r0, 1.5", 0x3f80_0000),
        ("cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f00_0001),
        ("cvt.rz.f32.s32 %r0, 0x7fffffff", 0x4eff_ffff),
        ("cvt.rn.f64.s64 %d0, -3", (-3.0_f64).to_bits()),
        ("cvt.rn.f16.s32 %h0, 65520", 0x7c00),
        ("cvt.rz.f16.f32 %h0, 100000.0", 0x7bff),
        ("cvt.rp.f32.f64 %r0, 0d0000000000000001", 1),
        ("cvt.rn.f16.f64 %h0, 0d3ff0020000000001", 0x3c01),
        ("cvt.rn.bf16.f32 %h0, 0fffc00001", 0x7fff),
        ("cvt.rn.bf16.f32 %h0, 0f7f7f8000", 0x7f80),
        ("cvt.rn.bf16x2.f32 %r0, 1.0, 0f40008000", 0x3f80_4000),
        ("cvt.rn.f16x2.f32 %r0, -2.0, 0f33000001", 0xc000_0001),
        ("mov.b16 %h1, 1; cvt.f32.f16 %r0, %h1", 0x3380_0000),
        ("mov.b16 %h1, 0xbf80; cvt.f32.bf16 %r0, %h1", 0xbf80_0000),
    ]);
}

#[test]
fn narrowing_and_exp2_agree_with_the_interpreter() {
    let mut random = fastrand::Rng::with_seed(1);
    let near_a_tie = |random: &mut fastrand::Rng| {
        let tie = f64::from(random.i32(-4096..4096)) * 2_f64.powi(random.i32(-145..20));
        [tie.next_down(), tie, tie.next_up(), random.f64() * 300.0 - 150.0][random.usize(..4)]
    };
    let values: Vec<f64> = (0..384 * 16).map(|_| near_a_tie(&mut random)).collect();
    let body = "mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 384, %t;
        mad.wide.u32 %d0, %r0, 8, %in; mad.wide.u32 %d1, %r0, 8, %out; ld.global.f64 %d2, [%d0];
        cvt.rn.f16.f64 %h0, %d2; cvt.rn.bf16.f64 %h1, %d2; st.global.v2.b16 [%d1], {%h0, %h1};
        cvt.rn.f32.f64 %r1, %d2; ex2.approx.ftz.f32 %r1, %r1; st.global.b32 [%d1+4], %r1;";
    let input = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let program = Program { blocks: 16, input, output_bytes: 8 * values.len(), ..program(384, body) };
    let output = program.run_on(&simulated(Options::sm_90())).unwrap();
    for (&value, bytes) in values.iter().zip(output.chunks(8)) {
        let cast = |dtype| evaluate(Elementwise::Cast(dtype), &[Scalar::from(value)]);
        let power = evaluate(Elementwise::Math(MathFn::Exp2Approx), &[cast(DType::F32)]);
        assert_eq!(
            f16::from_le_bytes([bytes[0], bytes[1]]).to_bits(),
            cast(DType::F16).bits() as u16,
            "{value:e}"
        );
        assert_eq!(
            bf16::from_le_bytes([bytes[2], bytes[3]]).to_bits(),
            cast(DType::BF16).bits() as u16,
            "{value:e}"
        );
        assert_eq!(bytes[4..], (power.bits() as u32).to_le_bytes(), "{value:e}");
    }
}
