"""Tiles, and the plain numbers that can stand for one."""

import difflib
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Union

from . import operators
from .dtypes import BY_NAME, OF_PYTHON, DType, bool_, find_dtype
from .trace import current, kind_of, mistake, record

if TYPE_CHECKING:
    from .axes import Axes, Axis, Span

Operand = Union["Tile", float]
"""A tile, an axis or block for its positions, or a plain number, which takes the other operand's type."""

_NO_SHAPE = "axes match by identity and have no order, so nothing needs reshaping or transposing"
_OTHER_SPELLINGS = {
    **dict.fromkeys(("T", "reshape", "view", "transpose", "permute", "squeeze", "unsqueeze"), _NO_SHAPE),
    **dict.fromkeys(("to", "float", "half", "double", "int", "long"), "use `cast`"),
    "shape": "`axes` gives its axes, and each has a `len()`",
    "where": "use `mask.select(a, b)`",
    "clip": "use `clamp`",
    "pow": "use `**` or `powf`",
    "round": "use `round_ties_even`",
}


def _unary(name: str) -> Callable[["Tile"], "Tile"]:
    def method(self: "Tile") -> "Tile":
        return apply(name, self)

    method.__name__ = name
    return method


def _binary(name: str) -> Callable[["Tile", Operand], "Tile"]:
    def method(self: "Tile", other: Operand) -> "Tile":
        return apply(name, *alike(self, other))

    method.__name__ = name
    return method


def _operator(
    how: str | Callable[["Tile", "Tile"], "Tile"],
) -> tuple[Callable[["Tile", Operand], "Tile"], Callable[["Tile", Operand], "Tile"]]:
    """The methods for a tile on the left, and on the right."""
    operate = (lambda left, right: apply(how, left, right)) if isinstance(how, str) else how
    return lambda self, other: operate(*alike(self, other)), lambda self, other: operate(*alike(other, self))


def _reduction(name: str) -> Callable[..., "Tile"]:
    def method(self: "Tile", *axes: "Axes", axis: "Axes | None" = None) -> "Tile":
        from .axes import axis_numbers

        listed = axes if axis is None else (*axes, axis)
        return Tile(record().reduce(name, self._value(), axis_numbers(listed or self.axes)))

    method.__name__ = name
    return method


def _scan(name: str) -> Callable[["Tile", "Axis | Span"], "Tile"]:
    def method(self: "Tile", axis: "Axis | Span") -> "Tile":
        from .axes import direction

        return Tile(record().scan(name, self._value(), *direction(axis)))

    method.__name__ = f"cum{name}"
    return method


def _conversion(name: str) -> Callable[["Tile", Any], "Tile"]:
    def method(self: "Tile", dtype: Any) -> "Tile":
        wanted = as_dtype(dtype)
        source = as_tile(self, wanted) if name == "cast" and wanted.is_float else self
        return Tile(record().convert(name, source._value(), wanted.name))

    method.__name__ = name
    return method


class Tile:
    """A value for each combination of the positions of some axes, in a kernel that is being traced."""

    __module__ = "tegula"
    __slots__ = ("_number", "_retype", "_trace")
    # NumPy's scalars then leave their operators to ours.
    __array_ufunc__ = None

    def __init__(self, number: int, retype: Callable[[DType], "Tile"] | None = None) -> None:
        """A choice between plain numbers can `retype` itself, as each of them would."""
        self._trace, self._number, self._retype = current(), number, retype

    def _value(self) -> int:
        if self._trace is not current():
            record().refuse_foreign("tile")
        return self._number

    def _with(self, name: str, other: "Tile") -> "Tile":
        return apply(name, self, other)

    @property
    def dtype(self) -> DType:
        return BY_NAME[str(self._trace.builder.dtype(self._value()))]

    @property
    def axes(self) -> tuple["Axis", ...]:
        """Its axes, oldest first. Their order means nothing."""
        return tuple(self._trace.axes[axis] for axis in self._trace.builder.axes_of(self._value()))

    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("sub")
    __mul__, __rmul__ = _operator("mul")
    __truediv__, __rtruediv__ = _operator(operators.true_divide)
    __floordiv__, __rfloordiv__ = _operator(operators.floor_divide)
    __mod__, __rmod__ = _operator(operators.modulo)
    __and__, __rand__ = _operator("and")
    __or__, __ror__ = _operator("or")
    __xor__, __rxor__ = _operator("xor")
    __lshift__, __rlshift__ = _operator("shl")
    __rshift__, __rrshift__ = _operator("shr")
    __neg__, __invert__ = _unary("neg"), _unary("not")

    __lt__ = lt = _binary("lt")
    __le__ = le = _binary("le")
    __gt__ = gt = _binary("gt")
    __ge__ = ge = _binary("ge")
    __eq__ = eq = _binary("eq")  # type: ignore[assignment]
    __ne__ = ne = _binary("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    __abs__ = abs = _unary("abs")
    __floor__ = floor = _unary("floor")
    __ceil__ = ceil = _unary("ceil")
    __round__ = round_ties_even = _unary("round_ties_even")
    sqrt, rsqrt = _unary("sqrt"), _unary("rsqrt")
    exp, exp2, exp2_approx = _unary("exp"), _unary("exp2"), _unary("exp2_approx")
    exp_m1 = expm1 = _unary("exp_m1")
    ln = log = _unary("ln")
    ln_1p = log1p = _unary("ln_1p")
    log2, sin, cos = _unary("log2"), _unary("sin"), _unary("cos")
    tanh, tanh_approx = _unary("tanh"), _unary("tanh_approx")
    sigmoid, erf = _unary("sigmoid"), _unary("erf")
    is_nan = isnan = _unary("is_nan")

    minimum, maximum, powf = _binary("minimum"), _binary("maximum"), _binary("powf")
    div_trunc, rem_trunc = _binary("div"), _binary("rem")
    div_euclid, rem_euclid = _binary("div_euclid"), _binary("rem_euclid")
    div_floor, mod_floor, div_ceil = _binary("div_floor"), _binary("mod_floor"), _binary("div_ceil")

    cast = astype = _conversion("cast")
    saturating_cast, bitcast = _conversion("saturating_cast"), _conversion("bitcast")

    sum, mean, max, min = _reduction("sum"), _reduction("mean"), _reduction("max"), _reduction("min")
    product = prod = _reduction("product")
    any, all = _reduction("any"), _reduction("all")
    argmax, argmin = _reduction("argmax"), _reduction("argmin")
    cumsum, cummax = _scan("sum"), _scan("max")

    def __pos__(self) -> "Tile":
        return Tile(self._value())

    def __pow__(self, exponent: Operand) -> "Tile":
        product = operators.power(self, as_number(exponent))
        return self.powf(exponent) if product is None else product

    def __rpow__(self, base: Operand) -> "Tile":
        return apply("powf", *alike(base, self))

    def __divmod__(self, divisor: Operand) -> tuple["Tile", "Tile"]:
        return self // divisor, self % divisor

    def clamp(self, low: Operand, high: Operand) -> "Tile":
        return apply("clamp", *alike(self, low, high))

    def mul_add(self, factor: Operand, addend: Operand) -> "Tile":
        """`self * factor + addend`, rounded once."""
        return apply("mul_add", *alike(self, factor, addend))

    def select(self, chosen: Operand, otherwise: Operand) -> "Tile":
        """`chosen` where this mask is true, and `otherwise` elsewhere."""

        def retype(dtype: DType) -> Tile:
            return apply("select", self, as_tile(chosen, dtype), as_tile(otherwise, dtype))

        tile = apply("select", self, *alike(chosen, otherwise))
        return tile if has_type(chosen) or has_type(otherwise) else Tile(tile._number, retype)

    def at(self, axis: "Axis", index: Operand) -> "Tile":
        """The elements at the positions `index` of `axis`, and zero where it has no such position."""
        from .axes import axis_number

        return Tile(record().at(self._value(), axis_number(axis), as_tile(index)._value()))

    def rename(self, axis: "Axis", alias: "Axis") -> "Tile":
        """The same elements, with `alias` in place of `axis`."""
        from .axes import axis_number

        return Tile(record().rename(self._value(), axis_number(axis), axis_number(alias)))

    def sort(self, axis: "Axis") -> tuple["Tile", "Tile"]:
        """The elements along `axis` in ascending order, and the position that each came from."""
        from .axes import axis_number

        values, positions = record().sort(self._value(), axis_number(axis))
        return Tile(values), Tile(positions)

    def top_k(self, axis: "Axis", ranks: "Axis") -> tuple["Tile", "Tile"]:
        """The greatest elements along `axis`, in descending order along `ranks`, and their positions."""
        from .axes import axis_number

        values, positions = record().top_k(self._value(), axis_number(axis), axis_number(ranks))
        return Tile(values), Tile(positions)

    def __repr__(self) -> str:
        builder = self._trace.builder
        names = ", ".join(self._trace.axes[axis]._name for axis in builder.axes_of(self._number))
        return f"<tile of {builder.dtype(self._number) or 'a finished kernel'} over ({names})>"

    def __copy__(self) -> "Tile":
        return self

    def __deepcopy__(self, memo: object) -> "Tile":
        return self

    def __bool__(self) -> NoReturn:
        from .._tracing.source import refuse_truth

        raise refuse_truth()

    def __index__(self) -> NoReturn:
        raise mistake(
            "Python needs a plain number here, but a tile has no value until the kernel runs",
            "use the tile's own methods, as in `x.exp()` and `x.cast(tegula.f32)`; loop with "
            "`tegula.serial(tegula.axis(count).each())`; or make the parameter a `tegula.Constant`",
        )

    def __iter__(self) -> NoReturn:
        raise mistake(
            "a tile or an axis cannot be iterated or unpacked",
            "walk an axis with `tegula.serial` or `tegula.parallel`, which give one block for each span",
        )

    def __getitem__(self, index: object) -> NoReturn:
        raise mistake("a tile cannot be indexed", f"`at(axis, index)` picks positions; {_NO_SHAPE}")

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise mistake("a tile cannot be changed", "make a new one with `mask.select(a, b)`")

    def __matmul__(self, other: object) -> NoReturn:
        raise mistake(
            "`@` does not say which axes to sum over", "use `tegula.dot(a, b, axes)` or `tegula.mma`"
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            public = [known for known in dir(type(self)) if not known.startswith("_")]
            similar = "".join(
                f"did you mean `{known}`?" for known in difflib.get_close_matches(name, public, 1)
            )
            advice = _OTHER_SPELLINGS.get(name) or similar
            raise AttributeError(f"a {type(self).__name__.lower()} has no `{name}`{advice and '; '}{advice}")


def apply(name: str, *operands: Tile) -> Tile:
    return Tile(record().apply(name, [operand._value() for operand in operands]))


def as_number(value: object) -> bool | int | float | None:
    """Python's own number, for one of those or a NumPy scalar."""
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    is_numpy_scalar = any(
        base.__module__ == "numpy" and base.__name__ == "generic" for base in type(value).__mro__
    )
    item = value.item() if is_numpy_scalar else None  # type: ignore[attr-defined]
    return item if isinstance(item, int | float) else None


def has_type(value: object) -> bool:
    """Whether it is a tile that keeps its type, whatever the other operand's is."""
    return isinstance(value, Tile) and value._retype is None


def as_tile(value: object, dtype: DType | None = None) -> Tile:
    """A plain number becomes a `dtype`, or else an `f32`, `i64` or `bool`. A tile is never converted."""
    if isinstance(value, Tile):
        return value._retype(dtype) if value._retype and dtype else value
    number = as_number(value)
    if number is None:
        is_array = hasattr(value, "__dlpack__")
        advice = "pass an array as an argument of the kernel" if is_array else getattr(value, "_advice", None)
        raise mistake(f"this takes a tile or a number, not {kind_of(value)}", advice)
    dtype = dtype or OF_PYTHON[type(number)]
    if isinstance(number, int) and not -(2**63) <= number < 2**64:
        if not dtype.is_float:
            raise mistake(f"the literal {number} does not fit in `{dtype}`")
        number = float(number)
    return Tile(record().literal(number, dtype.name))


def as_mask(value: object) -> int:
    return as_tile(value, bool_)._value()


def alike(*operands: object) -> list[Tile]:
    """Tiles, in which the plain numbers have the type of the others."""
    typed = [operand for operand in operands if isinstance(operand, Tile) and has_type(operand)]
    if typed:
        return [as_tile(operand, typed[0].dtype) for operand in operands]
    own = [as_tile(operand).dtype for operand in operands]
    widest = max(own, key=lambda dtype: (dtype.is_float, dtype.is_integer))
    return [as_tile(operand, widest) for operand in operands]


def as_dtype(written: object) -> DType:
    if (dtype := find_dtype(written)) is None:
        raise mistake(f"{written!r} is not an element type", "write one such as `tegula.f32` or `x.dtype`")
    return dtype
