"""The operators that mean more in Python than the builder's operation of that name."""

from typing import TYPE_CHECKING

from .dtypes import BY_NAME
from .trace import mistake

if TYPE_CHECKING:
    from .tile import Tile

# Each multiplication rounds, so a float's higher powers are more exact by `powf`.
_HIGHEST_MULTIPLIED_POWER = 4


def true_divide(dividend: "Tile", divisor: "Tile") -> "Tile":
    if dividend.dtype.is_integer and divisor.dtype.is_integer:
        raise mistake(
            f"`/` takes floats, not `{dividend.dtype}`",
            "`//` rounds down and `div_trunc` towards zero; for a fraction, `cast` to a float type first",
        )
    return dividend._with("div", divisor)


def floor_divide(dividend: "Tile", divisor: "Tile") -> "Tile":
    if not dividend.dtype.is_float or divisor.dtype is not dividend.dtype:
        return dividend.div_floor(divisor)
    a, b = dividend.cast(dividend.dtype.acc), divisor.cast(dividend.dtype.acc)
    remainder = a.rem_trunc(b)
    # This is a whole number but for its rounding, which `floor(a / b)` is not: `1 // 0.1` is 9.
    nearly = (a - remainder) / b
    nearly = _has_wrong_sign(remainder, b).select(nearly - 1, nearly)
    whole = (nearly - nearly.floor() > 0.5).select(nearly.floor() + 1, nearly.floor())
    quotient = (nearly == 0).select(_zero_like(a / b), whole)
    return (b == 0).select(a / b, quotient).cast(dividend.dtype)


def modulo(dividend: "Tile", divisor: "Tile") -> "Tile":
    if not dividend.dtype.is_float or divisor.dtype is not dividend.dtype:
        return dividend.mod_floor(divisor)
    a, b = dividend.cast(dividend.dtype.acc), divisor.cast(dividend.dtype.acc)
    remainder = a.rem_trunc(b)
    remainder = _has_wrong_sign(remainder, b).select(remainder + b, remainder)
    return (remainder == 0).select(_zero_like(b), remainder).cast(dividend.dtype)


def power(base: "Tile", exponent: object) -> "Tile | None":
    """`base ** exponent` by multiplications, if the exponent is a plain number that allows it."""
    if not isinstance(exponent, int | float) or exponent < 0 or exponent % 1 != 0:
        return None
    if exponent > _HIGHEST_MULTIPLIED_POWER if base.dtype.is_float else isinstance(exponent, float):
        return None
    if exponent == 0:
        return (base == base).select(base.dtype(1), 1)
    wide = base.cast(base.dtype.acc) if base.dtype.is_float and exponent > 2 else base
    product = wide
    for bit in f"{int(exponent):b}"[1:]:
        product = product * product * wide if bit == "1" else product * product
    return product.cast(base.dtype)


def _has_wrong_sign(remainder: "Tile", divisor: "Tile") -> "Tile":
    return (remainder != 0) & ((remainder < 0) ^ (divisor < 0))


def _zero_like(signed: "Tile") -> "Tile":
    bits = signed.dtype.bits
    return (signed.bitcast(BY_NAME[f"u{bits}"]) & (1 << (bits - 1))).bitcast(signed.dtype)
