"""Element types."""

from typing import TYPE_CHECKING, Any

from .. import _native
from .._outputs import ARRAY_NAMES

if TYPE_CHECKING:
    from .tile import Operand, Tile


class DType:
    """An element type, such as `tegula.f32`. Calling it on a number or a tile gives a tile of that type."""

    __module__ = "tegula"
    __slots__ = ("_acc", "bits", "is_float", "is_integer", "name")

    def __init__(self, name: str, bits: int, is_float: bool, is_integer: bool, acc: str) -> None:
        self.name, self.bits, self.is_float, self.is_integer = name, bits, is_float, is_integer
        self._acc = acc

    @property
    def acc(self) -> "DType":
        """The type in which `mma` accumulates products of this one."""
        return BY_NAME[self._acc]

    def __call__(self, value: "Operand") -> "Tile":
        from .tile import as_tile

        return as_tile(value, self).cast(self)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


BY_NAME = {fields[0]: DType(*fields) for fields in _native.dtypes()}

bool_, i64, f32 = BY_NAME["bool"], BY_NAME["i64"], BY_NAME["f32"]

OF_PYTHON: dict[type, DType] = {bool: bool_, int: i64, float: f32}
_OF_ARRAYS = {theirs: BY_NAME[ours] for ours, theirs in ARRAY_NAMES.items()}


def find_dtype(written: Any) -> DType | None:
    """Ours, for one of ours, NumPy's or PyTorch's, or for `bool`, `int` or `float`."""
    if isinstance(written, DType):
        return written
    if isinstance(written, type):
        return OF_PYTHON.get(written) or _OF_ARRAYS.get(written.__name__)
    if any(
        base.__name__ == "dtype" and base.__module__ in ("numpy", "torch") for base in type(written).__mro__
    ):
        return _OF_ARRAYS.get(str(written).removeprefix("torch."))
    return None
