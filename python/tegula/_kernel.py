"""The class of every kernel, be it the library's or written in Python."""

import inspect
from collections.abc import Sequence
from typing import Any

from . import _native, _report
from ._parameter import Parameter


class Kernel(_native.Launcher):
    """A kernel. Call it to launch it.

    It takes its arguments by position or by name. If outputs are left out, it makes them and returns them.
    """

    __module__ = "tegula"
    __name__: str
    __qualname__: str

    def __init__(self, name: str, parameters: Sequence[Parameter], tracer: object) -> None:
        self.__name__ = self.__qualname__ = name
        self._parameters = tuple(parameters)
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

    def __get__(self, instance: Any, owner: Any = None) -> "Kernel":
        """Makes `help` show a kernel as a function. Like a static method, it binds to nothing."""
        return self

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {self.__module__}.{self.__qualname__}>"
