// No step has a subnormal, which a driver may flush.
fn from_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(select(normal, subnormal, size < 0x400u) | ((bits & 0x8000u) << 16u));
}

// Beside 0.5, the last bit of a float is the least subnormal half.
fn to_f16(x: f32) -> u32 {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    let normal = min((size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = bitcast<u32>(bitcast<f32>(opaque(size)) + 0.5f) - 0x3f000000u;
    let finite = select(normal, subnormal, size < 0x38800000u);
    return select(finite, 0x7e00u, size > 0x7f800000u) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn to_f16_pair(first: f32, second: f32) -> u32 {
    return to_f16(first) | (to_f16(second) << 16u);
}
