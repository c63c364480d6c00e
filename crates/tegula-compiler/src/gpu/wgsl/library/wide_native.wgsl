alias Wide = u64;

fn wide(lower: u32, upper: u32) -> u64 {
    return u64(lower) | (u64(upper) << 32u);
}

fn low(x: u64) -> u32 {
    return u32(x);
}

fn high(x: u64) -> u32 {
    return u32(x >> 32u);
}

// Mesa 22 gets comparisons of a converted `i32` wrong.
fn wide_of_signed(word: u32) -> u64 {
    return wide(word, bitcast<u32>(bitcast<i32>(word) >> 31u));
}

// NVIDIA's driver 580 gets the upper half of `x - min(x, y)` wrong, if it sees that it is that.
fn wide_less(x: u64, y: u64) -> bool {
    return (x ^ u64(opaque(0u))) < y;
}

fn wide_less_signed(x: u64, y: u64) -> bool {
    return bitcast<i64>(x) < bitcast<i64>(y);
}

fn wide_shift_signed(x: u64, count: u32) -> u64 {
    return bitcast<u64>(bitcast<i64>(x) >> count);
}

fn wide_with_sign(x: u64, sign: u32) -> u64 {
    return select(x, 0lu - x, sign != 0u);
}

fn wide_divide(x: u64, y: u64) -> u64 {
    return select(x / max(y, 1lu), 0lu, y == 0lu);
}

fn float_of_wide(x: u64) -> f32 {
    return f32(x);
}

fn float_of_signed_wide(x: u64) -> f32 {
    return f32(bitcast<i64>(x));
}
