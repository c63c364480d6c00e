// The same word, of which the driver knows nothing.
fn opaque(word: u32) -> u32 {
    return word | parameters[0].y;
}

// The same number, which the driver cannot fuse or regroup with what made it.
fn rounded(x: f32) -> f32 {
    return bitcast<f32>(opaque(bitcast<u32>(x)));
}

fn rounded_double(x: f64) -> f64 {
    return bitcast<f64>(bitcast<u64>(x) | u64(opaque(0u)));
}

// Likewise, and the driver cannot tell that it equals what `rounded` makes of it.
fn distinct_f32(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ opaque(0u));
}

fn distinct_f64(x: f64) -> f64 {
    return bitcast<f64>(bitcast<u64>(x) ^ u64(opaque(0u)));
}

// A driver may take any float for equal to itself.
fn is_nan_f32(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}

// Without AVX-512, lavapipe's `round` misplaces ties of `f64`, and passes over all beyond 2^24.
fn round_double(x: f64) -> f64 {
    let whole = rounded_double(abs(x) + 4503599627370496.0lf) - 4503599627370496.0lf;
    let with_sign = bitcast<f64>(bitcast<u64>(whole) | (bitcast<u64>(x) & wide(0u, 0x80000000u)));
    return select(x, with_sign, (high(bitcast<u64>(x)) & 0x7fffffffu) < 0x43300000u);
}

fn is_nan_f64(x: f64) -> bool {
    return (bitcast<u64>(x) << 1u) > 0xffe0000000000000lu;
}

// A driver's own conversions may flush a subnormal `f32`, which is a count of 2⁻¹⁴⁹.
fn to_double(x: f32) -> f64 {
    let bits = bitcast<u32>(x);
    let size = f64(bits & 0x7fffffu) * 1.401298464324817e-45lf;
    let subnormal = bitcast<f64>(bitcast<u64>(size) | wide(0u, bits & 0x80000000u));
    return select(f64(x), subnormal, (bits & 0x7f800000u) == 0u);
}

fn from_double(x: f64) -> f32 {
    let upper = high(bitcast<u64>(x));
    let subnormal = u32(round_double(abs(x) * 7.1362384635298e44lf)) | (upper & 0x80000000u);
    return select(f32(x), bitcast<f32>(subnormal), (upper & 0x7fffffffu) < 0x38100000u);
}

fn sign_extended(word: u32, spare_bits: u32) -> u32 {
    return bitcast<u32>(bitcast<i32>(word << spare_bits) >> spare_bits);
}

fn sign_of(word: u32) -> u32 {
    return bitcast<u32>(bitcast<i32>(word) >> 31u);
}

fn divide(x: u32, y: u32) -> u32 {
    return select(x / max(y, 1u), 0u, y == 0u);
}

// Negates if all bits of the sign are set.
fn with_sign(x: u32, sign: u32) -> u32 {
    return (x ^ sign) - sign;
}

fn divide_signed(x: u32, y: u32) -> u32 {
    return with_sign(divide(with_sign(x, sign_of(x)), with_sign(y, sign_of(y))), sign_of(x ^ y));
}

fn wide_divide_signed(x: Wide, y: Wide) -> Wide {
    let first = sign_of(high(x));
    let second = sign_of(high(y));
    return wide_with_sign(wide_divide(wide_with_sign(x, first), wide_with_sign(y, second)), first ^ second);
}

// The upper half is the result.
fn rounded_to_bf16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(bits + 0x7fffu + ((bits >> 16u) & 1u), 0x7fc00000u, is_nan_f32(x));
}

fn to_bf16(x: f32) -> u32 {
    return rounded_to_bf16(x) >> 16u;
}

fn to_bf16_pair(first: f32, second: f32) -> u32 {
    return to_bf16(first) | (rounded_to_bf16(second) & 0xffff0000u);
}

// Once a thread has used up the driver's allowance of iterations, every loop ends after one.
fn loops_are_cut() -> bool {
    var laps = 0u;
    while laps < opaque(2u) {
        laps += 1u;
    }
    return laps != 2u;
}
