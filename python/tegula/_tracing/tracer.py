"""Makes a kernel of a function, and traces it for each combination of types and constants."""

import dis
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from types import FunctionType, TracebackType
from typing import Any

from .. import _native
from .._errors import Error, KernelError
from .._kernel import Kernel
from .._lang.trace import Carries, KernelMistake, Trace, current, is_ours, quote
from .arguments import Arguments
from .loops import Retrace, left_early
from .signature import Signature
from .source import rewritten
from .watch import Guard, Watch

# Each launch searches them in turn, and a constant may be a new lambda each time.
_MOST_TRACES = 256
# Only a body that does something else each time comes near this.
_MOST_RUNS = 4096


def kernel(function: Callable[..., object]) -> Kernel:
    """Makes a kernel of a function whose parameters are annotated with `In`, `Out`, a type or `Constant`.

    The body is traced at the first launch with each combination of element types, constants and optional
    tensors, and again if anything that it reads from the program has changed.
    """
    if not isinstance(function, FunctionType) or not isinstance(inspect.unwrap(function), FunctionType):
        raise KernelError(f"`tegula.kernel` takes a function, not {function!r}")
    tracer = Tracer(function)
    made = Kernel(function.__name__, tracer.signature.parameters, tracer)
    functools.update_wrapper(made, function, ("__module__", "__qualname__", "__doc__"), ())
    made.__signature__, made._fixed = tracer.signature.written, tracer.signature.fixed
    return made


class Tracer:
    """The launcher reads `traces` and `guards` at each launch, and calls `trace` if none of those serves."""

    def __init__(self, function: FunctionType) -> None:
        self.signature = Signature(inspect.unwrap(function))
        self.traces: list[_native.Traced] = []
        self.guards: list[Guard] = []
        self._function = function

    def trace(self, dtypes: Sequence[str | None], constants: Sequence[object]) -> _native.Traced:
        is_current = _native.holds(self.guards)
        kept = [traced for traced in self.traces if is_current and _native.holds(traced.guards)]
        before = Watch()
        before.follow([self._function, *constants])
        try:
            trace = self._record(dtypes, constants, set(before.seen))
        except KernelError as error:
            raise error.with_traceback(_of_the_user(error.__traceback__)) from None

        # What the body itself changes, such as a count of its calls, is no reason to trace it again.
        after = Watch()
        guards = after.follow([self._function])
        names = [parameter.name for parameter in self.signature.parameters if parameter.kind == "constant"]
        labels = list(zip(names, map(_label, constants), strict=True))
        traced = _native.Traced(trace.builder, dtypes, constants, after.follow(constants), labels)
        # Another thread may launch between any two of these, and must not find old traces under new guards.
        self.traces.clear()
        self.guards[:] = guards
        self.traces[:] = [*kept[1 - _MOST_TRACES :], traced]
        return traced

    def _record(self, dtypes: Sequence[str | None], constants: Sequence[object], outside: set[int]) -> Trace:
        name, carries = self._function.__name__, dict[int, Carries]()
        quote(self.signature.start[0])
        for _ in range(_MOST_RUNS):
            trace = Trace(name, carries, outside)
            try:
                with trace.recording():
                    self._run(Arguments(self.signature, dtypes, constants).values)
            except Retrace:
                continue
            except Exception as error:
                if isinstance(error, Error) or (explained := self._explain(error, trace)) is None:
                    raise
                raise explained.with_traceback(error.__traceback__) from None
            return trace
        raise KernelMistake(f"`{name}` does something else each time it is traced", None).at(
            self.signature.start
        )

    def _run(self, values: dict[str, Any]) -> None:
        bound = self.signature.written.bind_partial()
        bound.arguments.update(values)
        result = rewritten(self._function)(*bound.args, **bound.kwargs)
        if open_loops := current().open_loops:
            raise left_early(open_loops[-1])
        if result is not None:
            problem = "a kernel cannot return a value, or be a generator"
            raise KernelMistake(problem, "store its results in a `tegula.Out` parameter").at(
                self.signature.start
            )

    def _explain(self, error: Exception, trace: Trace) -> KernelError | None:
        """Python's own complaint about the body, at its line. What the body raises itself is left alone."""
        if not (calls := _user_calls(error.__traceback__)):
            return None
        place = calls[-1]
        code = place.tb_frame.f_code
        if dis.opname[code.co_code[place.tb_lasti]] == "RAISE_VARARGS":
            return None
        problem = KernelMistake(f"{type(error).__name__}: {error}", None)
        if isinstance(error, NameError) and (quoted := re.search("'(.+?)'", str(error))):
            problem = trace.lost.get(quoted[1]) or KernelMistake(problem.message, self._about_axis(quoted[1]))
        elif isinstance(error, AttributeError) and re.match("'(int|float|bool)' object", str(error)):
            problem.help = (
                "a plain number is no tile: make one with `tegula.f32(x)` or `tegula.full(axes, x)`"
            )
        return problem.at(trace.position(code, place.tb_lineno, place.tb_lasti))

    def _about_axis(self, name: str) -> str | None:
        for parameter in self.signature.parameters:
            if name in parameter.shape:
                names = ", ".join(text if text.isidentifier() else "_" for text in parameter.shape)
                targets = names if len(parameter.shape) > 1 else f"({names},)"
                return f"take the axis from a tensor: `{targets} = {parameter.name}.axes`"
        return None


def _label(constant: object) -> str:
    """What tuning records call a constant. It is the same in every process, and as Rust would write it."""
    if isinstance(constant, bool):
        return str(constant).lower()
    return re.sub(" at 0x[0-9a-f]+", "", repr(constant))


def _user_calls(traceback: TracebackType | None) -> list[TracebackType]:
    calls = []
    while traceback:
        calls += [] if is_ours(traceback.tb_frame.f_code) else [traceback]
        traceback = traceback.tb_next
    return calls


def _of_the_user(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without the tracer's frames, which would bury the few that matter."""
    kept = None
    for call in reversed(_user_calls(traceback)):
        kept = TracebackType(kept, call.tb_frame, call.tb_lasti, call.tb_lineno)
    return kept
