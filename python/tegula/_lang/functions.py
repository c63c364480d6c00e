"""The functions of the language that open no region."""

from collections.abc import Callable
from typing import Any

from .axes import Axes, axis_numbers
from .dtypes import bool_, f32
from .tile import Operand, Tile, alike, apply, as_dtype, as_mask, as_tile
from .trace import current, mistake, record


def zeros(axes: Axes, dtype: Any = f32) -> Tile:
    return Tile(record().zeros(as_dtype(dtype).name, axis_numbers(axes)))


def full(axes: Axes, value: Operand, dtype: Any = None) -> Tile:
    """`value`, repeated along `axes`. Without a type, a plain number is an `f32`, `i64` or `bool`."""
    wanted = None if dtype is None else as_dtype(dtype)
    tile = as_tile(value, wanted)
    if wanted and tile.dtype is not wanted:
        raise mistake(
            f"`full` is to give `{wanted}`, but the value is `{tile.dtype}`",
            "there are no implicit conversions; `cast` the value",
        )
    return Tile(record().full(axis_numbers(axes), tile._value()))


def mma(a: Tile, b: Tile, acc: Tile) -> Tile:
    """`acc` plus the sum of `a * b` over the axes that both have and `acc` lacks."""
    if not isinstance(acc, Tile):
        raise mistake(
            "the accumulator of `mma` must be a tile, whose axes say what to keep",
            "start from `tegula.zeros(axes, dtype)`",
        )
    return apply("mma", *alike(a, b), acc)


def mma_tf32(a: Tile, b: Tile, acc: Tile) -> Tile:
    """An `mma` of `f32` tiles, which are first rounded to 10 fraction bits."""
    operands = alike(a, b)
    if other := next((operand.dtype for operand in operands if operand.dtype is not f32), None):
        raise mistake(f"`mma_tf32` takes `f32`, not `{other}`", "use `mma`")
    first, second = (apply("round_to_tf32", operand) for operand in operands)
    return mma(first, second, acc)


def dot(a: Tile, b: Tile, axes: Axes) -> Tile:
    """The sum of `a * b` over `axes`, in the type `a.dtype.acc`."""
    first, second = (operand._value() for operand in alike(a, b))
    return Tile(record().dot(first, second, axis_numbers(axes)))


def random(seed: Operand, index: Operand) -> Tile:
    """A `u32`: word 0 of Philox4x32-10, with `seed` as its key and `index` as its counter."""
    return apply("random", _as_bits(seed), _as_bits(index))


def uniform(seed: Operand, index: Operand) -> Tile:
    """An `f32` strictly between 0 and 1, from the top 23 bits of `random(seed, index)`."""
    return apply("uniform", _as_bits(seed), _as_bits(index))


def _as_bits(value: Operand) -> Tile:
    return as_tile(value - 2**64 if isinstance(value, int) and 2**63 <= value < 2**64 else value)


def require(condition: Operand, why: str) -> None:
    """Makes a launch fail before anything runs, unless `condition`, on extents and scalars, is true."""
    current().effects += 1
    record().require(as_mask(condition), str(why))


def debug_print(label: str, tile: Operand) -> None:
    """Writes each element with its positions to standard error. It acts only in a kernel's `check`."""
    current().effects += 1
    record().debug_print(str(label), as_tile(tile)._value())


def debug_assert(condition: Operand, why: str) -> None:
    """Fails with `why` unless `condition` is true throughout. It acts only in a kernel's `check`."""
    current().effects += 1
    record().debug_assert(as_mask(condition), str(why))


def where(mask: Operand, chosen: Operand, otherwise: Operand) -> Tile:
    """`mask.select(chosen, otherwise)`"""
    return as_tile(mask, bool_).select(chosen, otherwise)


def minimum(a: Operand, b: Operand) -> Tile:
    return apply("minimum", *alike(a, b))


def maximum(a: Operand, b: Operand) -> Tile:
    return apply("maximum", *alike(a, b))


def _of_method(method: Callable[[Tile], Tile]) -> Callable[[Operand], Tile]:
    def function(x: Operand) -> Tile:
        return method(as_tile(x, f32))

    function.__name__ = function.__qualname__ = method.__name__
    function.__doc__ = f"`x.{method.__name__}()`"
    return function


sqrt, rsqrt = _of_method(Tile.sqrt), _of_method(Tile.rsqrt)
exp, exp2 = _of_method(Tile.exp), _of_method(Tile.exp2)
log, log2 = _of_method(Tile.log), _of_method(Tile.log2)
sin, cos = _of_method(Tile.sin), _of_method(Tile.cos)
tanh, sigmoid, erf = _of_method(Tile.tanh), _of_method(Tile.sigmoid), _of_method(Tile.erf)
