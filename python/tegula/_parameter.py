"""One parameter of a kernel, be it the library's or written in Python."""

from collections.abc import Sequence
from inspect import Parameter as _Written
from typing import Literal, NamedTuple


class Parameter(NamedTuple):
    name: str
    kind: Literal["input", "output", "scalar", "constant"]
    dtype: str | None = None
    """The name of a scalar's type, or of a tensor's if that is fixed."""
    shape: Sequence[str] = ()
    """A tensor's extents, such as `"rows"`, `"3"` or `"cols / 2"`."""
    optional: bool = False
    default: object = _Written.empty
    holds: object = None
    """What stands in the brackets of a `Constant`."""

    @property
    def has_default(self) -> bool:
        return self.default is not _Written.empty

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("input", "output")
