fn from_f16(bits: u32) -> f32 {
    return f32(bitcast<vec2<f16>>(bits).x);
}

fn to_f16(x: f32) -> u32 {
    return to_f16_pair(x, 0f);
}

// A driver would take this and `from_f16` together for no conversion.
fn to_f16_pair(first: f32, second: f32) -> u32 {
    return opaque(bitcast<u32>(vec2(f16(first), f16(second))));
}
