"""The class of every kernel, be it the library's or written in Python."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native, _report
from ._errors import ArgumentTypeError, ArgumentValueError
from ._parameter import Parameter
from ._tuning import ProgressLines, Tuning, tuning_of

_UpTo = Mapping[str, int] | Sequence[Mapping[str, int]]


class Kernel(_native.Launcher):
    """A kernel. Call it to launch it.

    It takes its arguments by position or by name. If outputs are left out, it makes them and returns them.
    """

    __module__ = "tegula"
    __name__: str
    __qualname__: str

    def __init__(
        self, name: str, parameters: Sequence[Parameter], tracer: object, pins: Sequence[tuple[str, str]] = ()
    ) -> None:
        self.__name__ = self.__qualname__ = name
        self._parameters, self._tracer = tuple(parameters), tracer
        self._fixed: dict[str, int] = {}
        """The names in its shapes that are integers of the program."""
        by_either = inspect.Parameter.POSITIONAL_OR_KEYWORD
        listed = [inspect.Parameter(each.name, by_either, default=each.default) for each in parameters]
        # An optional tensor may come before an output.
        self.__signature__ = inspect.Signature(listed, __validate_parameters__=False)

    def explain(self, /, *args: Any, **kwargs: Any) -> _report.Explanation:
        """The work, plan, resources, slow fallbacks and code of such a launch. It runs nothing."""
        return _report.explanation_of(**self._explain(args, kwargs))

    def bench(self, /, *args: Any, **kwargs: Any) -> _report.Benchmark:
        """Times such a launch against the device's measured ceiling, on copies of the outputs."""
        return _report.benchmark_of(**self._bench(args, kwargs))

    def tune(
        self,
        /,
        *args: Any,
        budget: float = 9.0,
        progress: bool | Callable[[Tuning], object] = True,
        **kwargs: Any,
    ) -> Tuning:
        """Measures promising plans for such a launch, and makes launches of its shapes follow the best.

        It takes at most about `budget` seconds, and writes no argument. Pass inputs like real ones, since
        each plan's result is checked. `progress` goes to standard error, to a function of yours, or nowhere.
        """
        tell = progress if callable(progress) else ProgressLines(self.__name__) if progress else None
        return tuning_of(self._tune(args, kwargs, budget, lambda so_far: tell and tell(tuning_of(so_far))))

    def plan(self, /, *args: Any, **kwargs: Any) -> dict[str, str]:
        """Each part of such a launch's plan that can be pinned, with its value. It compiles nothing."""
        return dict(self._plan(args, kwargs))

    def pinned(self, pins: str | Mapping[str, object]) -> "Kernel":
        """This kernel with parts of its plans fixed, as in `{"block.m": 64}`. Launches check the pins."""
        if isinstance(pins, Mapping):
            pins = " ".join(f"{part}={_pin_text(value)}" for part, value in pins.items())
        if not isinstance(pins, str):
            raise ArgumentTypeError(f"`pins` must be a mapping or a string, not {type(pins).__name__}")
        twin = Kernel(self.__name__, self._parameters, self._tracer, self._pins_with(pins))
        vars(twin).update(vars(self))
        return twin

    def export(
        self, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, *, target: str, up_to: _UpTo = ()
    ) -> bytes:
        """Compiles the kernel ahead of time, to a bundle that Rust's `tegula::Bundle` launches without LLVM.

        `args` and `kwargs` are an example call, on any device. It fixes the element types, the constants, and
        the dimension in which each tensor's elements are adjacent, but no length. `up_to` gives extents their
        greatest lengths, which the code is planned for. Of several such mappings, put the narrowest first.
        """
        return self._export(*_example(args, kwargs), target, _lengths(up_to))

    def export_c(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
        *,
        target: str,
        up_to: _UpTo = (),
        function: str | None = None,
    ) -> tuple[bytes, str]:
        """As `export`, but gives an object file and its C header. `function` names the C function."""
        name = self.__name__ if function is None else function
        return self._export_c(*_example(args, kwargs), target, _lengths(up_to), name)

    def __get__(self, instance: Any, owner: Any = None) -> "Kernel":
        """Makes `help` show a kernel as a function. Like a static method, it binds to nothing."""
        return self

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {self.__module__}.{self.__qualname__}>"


def _pin_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _example(args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
    # A lone array would be taken apart into its rows.
    if not isinstance(args, tuple | list):
        raise ArgumentTypeError(f"`args` must be a tuple of example arguments, not {type(args).__name__}")
    return tuple(args), dict(kwargs or {})


def _lengths(up_to: _UpTo) -> list[list[tuple[str, int]]]:
    coverages = [up_to] if isinstance(up_to, Mapping) else up_to or [{}]
    try:
        lengths = [[(name, operator.index(length)) for name, length in each.items()] for each in coverages]
    except (AttributeError, TypeError):
        raise ArgumentTypeError(f"`up_to` must map extents' names to integers, not {up_to!r}") from None
    if any(not 1 <= length <= 2**48 for each in lengths for _, length in each):
        raise ArgumentValueError(f"the lengths of `up_to` must be from 1 to 2**48, not {up_to!r}")
    return lengths
