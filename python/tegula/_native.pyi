from collections.abc import Callable

__version__: str
kernels: dict[str, Callable[..., None]]
