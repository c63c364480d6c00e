from collections.abc import Callable, Sequence

__version__: str
kernels: dict[str, Callable[..., None]]

_Mesh = tuple[Sequence[int], Sequence[int], Sequence[int | None]]
_Region = list[tuple[int, int]]
_Round = tuple[list[tuple[int, _Region]], list[tuple[int, _Region]]]

def plan_reshard(
    shape: Sequence[int], element_bytes: int, source: _Mesh, target: _Mesh, staging_bytes: int, rank: int
) -> tuple[_Region | None, _Region | None, _Region | None, list[_Round]]: ...
