"""Tells the user's code, which is rewritten and watched, from libraries that know nothing of kernels."""

import sys
from types import FunctionType, ModuleType
from typing import Any

_LIBRARIES = sys.stdlib_module_names | {
    "cupy",
    "jax",
    "jaxlib",
    "ml_dtypes",
    "numpy",
    "scipy",
    "tegula",
    "torch",
}
_HEAP_TYPE = 1 << 9


def is_library(definition: FunctionType | ModuleType | type) -> bool:
    if isinstance(definition, FunctionType):
        module = definition.__globals__.get("__name__")
    elif isinstance(definition, ModuleType):
        module = vars(definition).get("__name__")
    else:
        module = definition.__module__
        # So it is for a class that `exec` defines with no module.
        if module == "builtins" and definition.__flags__ & _HEAP_TYPE:
            return False
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def attributes_of(instance: object) -> dict[str, Any]:
    """Those in its `__dict__` and its slots, found without running any of its code."""
    try:
        found = dict(object.__getattribute__(instance, "__dict__"))
    except AttributeError:
        found = {}
    for base in type(instance).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot).__name__ == "member_descriptor" and hasattr(instance, name):
                found[name] = slot.__get__(instance)
    return found
