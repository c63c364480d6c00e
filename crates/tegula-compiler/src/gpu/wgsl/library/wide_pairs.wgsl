// The low word, then the high one.
alias Wide = vec2<u32>;

fn wide(lower: u32, upper: u32) -> Wide {
    return Wide(lower, upper);
}

fn low(x: Wide) -> u32 {
    return x.x;
}

fn high(x: Wide) -> u32 {
    return x.y;
}

fn wide_of_signed(word: u32) -> Wide {
    return Wide(word, sign_of(word));
}

fn wide_add(x: Wide, y: Wide) -> Wide {
    return x + y + Wide(0u, u32(x.x > ~y.x));
}

fn wide_subtract(x: Wide, y: Wide) -> Wide {
    return x - y - Wide(0u, u32(x.x < y.x));
}

fn wide_multiply(x: Wide, y: Wide) -> Wide {
    let first = vec2(x.x & 0xffffu, x.x >> 16u);
    let by_lower = first * (y.x & 0xffffu);
    let by_upper = first * (y.x >> 16u);
    let middle = by_lower.y + (by_lower.x >> 16u);
    let carried = (middle >> 16u) + ((by_upper.x + (middle & 0xffffu)) >> 16u);
    return Wide(x.x * y.x, by_upper.y + carried + x.x * y.y + x.y * y.x);
}

fn wide_less(x: Wide, y: Wide) -> bool {
    return select(x.y < y.y, x.x < y.x, x.y == y.y);
}

fn wide_less_signed(x: Wide, y: Wide) -> bool {
    return select((bitcast<i32>(x.y) < bitcast<i32>(y.y)), x.x < y.x, x.y == y.y);
}

fn wide_shift_left(x: Wide, count: u32) -> Wide {
    let bits = count & 31u;
    let moved = Wide(x.x << bits, (x.y << bits) | ((x.x >> 1u) >> (31u - bits)));
    return select(moved, Wide(0u, moved.x), count > 31u);
}

fn wide_shift_right(x: Wide, count: u32) -> Wide {
    let bits = count & 31u;
    let moved = Wide((x.x >> bits) | ((x.y << 1u) << (31u - bits)), x.y >> bits);
    return select(moved, Wide(moved.y, 0u), count > 31u);
}

fn wide_shift_signed(x: Wide, count: u32) -> Wide {
    let sign = Wide(sign_of(x.y));
    return wide_shift_right(x ^ sign, count) ^ sign;
}

fn wide_with_sign(x: Wide, sign: u32) -> Wide {
    return wide_subtract(x ^ Wide(sign), Wide(sign));
}

fn wide_length(x: Wide) -> u32 {
    return select(64u - countLeadingZeros(x.y), 32u - countLeadingZeros(x.x), x.y == 0u);
}

// Long division, with a step for each bit that the quotient can have.
fn wide_divide(x: Wide, y: Wide) -> Wide {
    var quotient = Wide(divide(x.x, y.x), 0u);
    if ((x.y | y.y) != 0u) & any(y != Wide()) {
        quotient = Wide();
        var rest = x;
        let length = wide_length(y);
        for (var steps = max(wide_length(x), length) - length + 1u; steps > 0u; steps -= 1u) {
            let part = wide_shift_left(y, steps - 1u);
            let fits = !wide_less(rest, part);
            rest = select(rest, wide_subtract(rest, part), fits);
            quotient = wide_add(quotient, quotient) | Wide(u32(fits), 0u);
        }
    }
    return quotient;
}

// The top 32 bits are rounded to odd, so that the conversion rounds as if it saw them all.
fn float_of_wide(x: Wide) -> f32 {
    let dropped = 32u - countLeadingZeros(x.y);
    let top = wide_shift_right(x, dropped);
    let is_inexact = any(wide_shift_left(top, dropped) != x);
    return f32(top.x | u32(is_inexact)) * bitcast<f32>((127u + dropped) << 23u);
}

fn float_of_signed_wide(x: Wide) -> f32 {
    return bitcast<f32>(bitcast<u32>(float_of_wide(wide_with_sign(x, sign_of(x.y)))) | (x.y & 0x80000000u));
}

// Truncates a number that is within range.
fn wide_of_float(x: f32) -> Wide {
    let bits = bitcast<u32>(x);
    let field = (bits >> 23u) & 0xffu;
    let size = wide_shift_right(Wide(0u, (bits << 8u) | 0x80000000u), 190u - field);
    return wide_with_sign(select(size, Wide(), field < 127u), sign_of(bits));
}
