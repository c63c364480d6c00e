"""One kernel as an operator: its arguments, its launch, and its results' shapes for a compiler."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.library import CustomOpDef  # type: ignore[attr-defined]  # documented, but not in `__all__`

from .._errors import ArgumentTypeError, ArgumentValueError
from .._kernel import Kernel
from .._lang.dtypes import find_dtype
from .._outputs import ARRAY_NAMES
from .._parameter import Parameter
from .._tracing import extents
from . import _schema
from ._schema import Argument

Values = dict[str, Any]

# PyTorch's types that a kernel can only read.
_READ_ONLY = {"torch.float4_e2m1fn_x2": "f4e2m1", "torch.float8_e8m0fnu": "e8m0"}


class Operator:
    def __init__(
        self, name: str, kernel: Kernel, mutates: Iterable[str], constants: Mapping[str, object]
    ) -> None:
        self.name, self.kernel, self.mutates = name, kernel, list(mutates)
        self._check_names("mutates", self.mutates, "output")
        self._check_names("constants", constants, "constant")
        self.constants = dict(constants)
        self.arguments: list[Parameter] = []
        self.results: list[Parameter] = []
        for parameter in kernel._parameters:
            if parameter.kind == "output" and parameter.name not in self.mutates:
                self.results.append(parameter)
            elif parameter.name not in constants:
                self._add_argument(parameter)

        tensors = [each for each in self.arguments if each.is_tensor and not each.optional]
        known = {text for tensor in tensors for text in tensor.shape} | kernel._fixed.keys()
        known |= {parameter.name for parameter in kernel._parameters}
        needed = [name for result in self.results for text in result.shape for name in extents.names_in(text)]
        self.open_axes = [name for name in dict.fromkeys(needed) if name not in known]
        self.keywords = [Argument(name, "SymInt?", "None") for name in self.open_axes]
        self.keywords += [Argument(dtype_keyword(result), "ScalarType?", "None") for result in self.results]
        self.keywords += [] if tensors else [Argument("device", "Device?", "None")]
        self._needs_shapes = bool(self.open_axes) or not tensors

    def _check_names(self, option: str, names: Iterable[str], kind: str) -> None:
        own = [parameter.name for parameter in self.kernel._parameters if parameter.kind == kind]
        for name in names:
            if name not in own:
                raise ArgumentValueError(
                    f"`{self.name}`: `{option}` has `{name}`, which is no {kind} of the kernel"
                )

    def _add_argument(self, parameter: Parameter) -> None:
        if _schema.type_of(parameter):
            self.arguments.append(parameter)
        elif parameter.has_default:
            self.constants[parameter.name] = parameter.default
        else:
            raise ArgumentTypeError(
                f"`{self.name}`: the constant `{parameter.name}` is no `bool`, `int`, `float` or `str`, "
                f'so an operator cannot take it\nhelp: fix it with `constants={{"{parameter.name}": ...}}`'
            )

    def register(self) -> CustomOpDef:
        def launch(*args: Any, **keywords: Any) -> Any:
            return self._launch(self.bind(args, keywords))

        def describe(*args: Any, **keywords: Any) -> Any:
            return self._describe(self.bind(args, keywords))

        positional = [_schema.argument_for(parameter) for parameter in self.arguments]
        schema = _schema.spell(positional, self.keywords, len(self.results))
        registered = torch.library.custom_op(self.name, launch, mutates_args=self.mutates, schema=schema)
        registered.register_fake(describe)
        return registered

    def bind(self, args: Sequence[Any], keywords: Values) -> Values:
        """Everything by name. PyTorch leaves out the last arguments if they have their defaults."""
        values = {**self.constants, **keywords}
        for place, parameter in enumerate(self.arguments):
            is_default = place >= len(args) or (args[place] is None and not parameter.optional)
            values[parameter.name] = parameter.default if is_default else args[place]
        return values

    def _launch(self, values: Values) -> Any:
        passed = {each.name: values[each.name] for each in self.arguments} | self.constants
        made: Values = {}
        for result, dtype in zip(self.results, self._dtypes(values), strict=True):
            if dtype is None:
                passed[result.name], made[result.name] = None, self._absent(values)
            elif self._needs_shapes:
                zeros = torch.zeros(self._shape(result, values), dtype=dtype, device=self._device(values))
                passed[result.name] = made[result.name] = zeros
            else:
                # The launch then makes it, and clears it only if the kernel may not write all of it.
                passed[result.name] = dtype
        returned = self.kernel(**passed)
        rest = iter(as_tuple(returned))
        return _as_returned([made[each.name] if each.name in made else next(rest) for each in self.results])

    def _describe(self, values: Values) -> Any:
        results = [
            self._absent(values)
            if dtype is None
            else torch.empty(self._shape(result, values), dtype=dtype, device=self._device(values))
            for result, dtype in zip(self.results, self._dtypes(values), strict=True)
        ]
        return _as_returned(results)

    def _dtypes(self, values: Values) -> list[torch.dtype | None]:
        """One for each result, or None for an optional one that is not asked for."""
        parameters, known = self.kernel._parameters, []
        for parameter in parameters:
            given = values.get(parameter.name) if parameter.is_tensor else None
            dtype = values.get(dtype_keyword(parameter)) if given is None else given.dtype
            known.append(None if dtype is None else self._dtype_name(parameter, dtype))
        inferred = dict(
            zip((each.name for each in parameters), self.kernel._infer_dtypes(known), strict=True)
        )
        return [torch_dtype(inferred[result.name]) for result in self.results]

    def _dtype_name(self, parameter: Parameter, dtype: torch.dtype) -> str:
        if ours := find_dtype(dtype):
            return ours.name
        if parameter.kind == "input" and str(dtype) in _READ_ONLY:
            return _READ_ONLY[str(dtype)]
        raise ArgumentTypeError(f"`{self.name}`: `{parameter.name}` cannot have elements of {dtype}")

    def _shape(self, result: Parameter, values: Values) -> list[Any]:
        """The lengths may be symbolic, so nothing here compares them. The launch does."""
        lengths = {**self.kernel._fixed, **values}
        for parameter in reversed(self.arguments):
            if parameter.is_tensor and (tensor := values[parameter.name]) is not None:
                lengths |= self._lengths(parameter, tensor)

        def look_up(name: str) -> Any:
            if lengths.get(name) is None:
                raise ArgumentTypeError(
                    f"`{self.name}`: nothing decides the shape of `{result.name}`\nhelp: pass `{name}=...`"
                )
            return lengths[name]

        return [extents.evaluate(text, look_up, lambda a, b, _: a // b) for text in result.shape]

    def _lengths(self, parameter: Parameter, tensor: torch.Tensor) -> Values:
        shape = list(tensor.shape)
        if len(shape) != len(parameter.shape):
            raise ArgumentValueError(
                f"`{self.name}`: `{parameter.name}` has rank {len(shape)}, "
                f"but its shape must be ({', '.join(parameter.shape)})"
            )
        if shape and _READ_ONLY.get(str(tensor.dtype)) == "f4e2m1":
            shape[-1] = 2 * shape[-1]
        return dict(zip(parameter.shape, shape, strict=True))

    def _device(self, values: Values) -> torch.device | None:
        devices = (value.device for value in values.values() if isinstance(value, torch.Tensor))
        return next(devices, values.get("device"))

    def _absent(self, values: Values) -> torch.Tensor:
        """An operator always returns all its results."""
        return torch.empty(0, dtype=torch.float32, device=self._device(values))


def dtype_keyword(result: Parameter) -> str:
    return f"{result.name}_dtype"


def torch_dtype(name: str | None) -> torch.dtype | None:
    return getattr(torch, ARRAY_NAMES[name]) if name else None


def as_tuple(returned: Any) -> tuple[Any, ...]:
    return returned if isinstance(returned, tuple) else (returned,)


def _as_returned(results: Sequence[torch.Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None
