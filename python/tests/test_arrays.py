"""What may be passed as an array, and what is refused."""

import ctypes
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import tegula
from tegula.kernels import add, copy, matmul

SHAPE = (3, 4)


def numbers() -> Any:
    return np.arange(12, dtype=np.float32).reshape(SHAPE)


def zeros() -> Any:
    return np.zeros(SHAPE, np.float32)


def read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


class Foreign:
    """An array from a library that offers only DLPack."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)


class OldForeign(Foreign):
    def __dlpack__(self) -> Any:
        return self.array.__dlpack__()


class Relabelled(Foreign):
    """An array that says it is on another device. No launch may reach its memory."""

    def __init__(self, array: Any, kind: int, number: int) -> None:
        self.array, self.label = array, (kind, number)

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))[:] = self.label
        return capsule


CUDA, ROCM = 2, 10  # as DLPack numbers them


def test_devices_do_not_mix() -> None:
    y = zeros()
    with pytest.raises(tegula.ArgumentValueError, match="`y` is on cpu, but `x` is on cuda:0"):
        copy(Relabelled(numbers(), CUDA, 0), y)
    with pytest.raises(tegula.ArgumentValueError, match="`y` is on cuda:1, but `x` is on cuda:0"):
        copy(y=Relabelled(y, CUDA, 1), x=Relabelled(numbers(), CUDA, 0))
    with pytest.raises(tegula.ArgumentValueError, match=r"`x` is on another device.*NVIDIA"):
        copy(Relabelled(numbers(), ROCM, 0), y)
    assert not y.any()


def test_a_missing_gpu_is_an_error() -> None:
    with pytest.raises(tegula.Error, match="NVIDIA"):
        copy(Relabelled(numbers(), CUDA, 1000), Relabelled(zeros(), CUDA, 1000))


def test_kinds_of_array_mix() -> None:
    y = torch.zeros(SHAPE)
    add(numbers(), torch.ones(SHAPE), y)
    assert y.tolist() == (numbers() + 1).tolist()


@pytest.mark.parametrize("wrap", [Foreign, OldForeign])
def test_any_dlpack_producer_is_borrowed_and_given_back(wrap: type[Foreign]) -> None:
    x, y = numbers().T, np.zeros((4, 3), np.float32)
    references = sys.getrefcount(x), sys.getrefcount(y)
    copy(wrap(x), wrap(y))
    assert (sys.getrefcount(x), sys.getrefcount(y)) == references
    assert y.tolist() == x.tolist()


def test_inputs_may_be_read_only_broadcast_or_the_same() -> None:
    row, y = np.broadcast_to(np.arange(4, dtype=np.float32), SHAPE), zeros()
    add(row, row, y)
    assert y.tolist() == [[0, 2, 4, 6]] * 3
    add(torch.tensor(2.0).expand(SHAPE), Foreign(read_only(numbers())), y)
    assert y.tolist() == (numbers() + 2).tolist()


def test_an_output_may_interleave_with_an_input() -> None:
    both = numbers()
    copy(both[:, ::2], both[:, 1::2])
    assert both.tolist() == [[0, 0, 2, 2], [4, 4, 6, 6], [8, 8, 10, 10]]


def test_a_view_starts_at_its_offset_and_nothing_around_it_is_written() -> None:
    around = torch.zeros(5, 6)
    copy(torch.arange(13.0)[1:].view(SHAPE), around[1:4, 1:5])
    assert torch.equal(around, torch.nn.functional.pad(torch.arange(1.0, 13).view(SHAPE), [1] * 4))


@pytest.mark.parametrize("library", [np, torch])
def test_empty_arrays(library: Any) -> None:
    c = library.ones((2, 3))
    matmul(library.ones((2, 0)), library.ones((0, 3)), c)
    assert c.tolist() == [[0, 0, 0]] * 2


def test_the_stride_of_a_single_row_does_not_matter() -> None:
    y = np.zeros((1, 4), np.float32)
    copy(as_strided(numbers(), (1, 4), (7, 4)), y)
    assert y.tolist() == [[0, 1, 2, 3]]


def test_subclasses_however_many(tmp_path: Path) -> None:
    for _ in range(40):
        y = np.memmap(tmp_path / "y", np.float32, "w+", shape=SHAPE)
        copy(numbers().view(type("Subclass", (np.ndarray,), {})), y)
        assert y.tolist() == numbers().tolist()


UNUSABLE = {
    "list": (lambda: numbers().tolist(), TypeError, "not list"),
    "none": (lambda: None, TypeError, "not NoneType"),
    "number": (lambda: np.float32(1), TypeError, "not float32"),
    "other float": (lambda: np.zeros(SHAPE), TypeError, "f64"),
    "complex": (lambda: np.zeros(SHAPE, np.complex64), TypeError, "complex64"),
    "objects": (lambda: np.zeros(SHAPE, object), TypeError, "object"),
    "swapped": (lambda: zeros().astype(zeros().dtype.newbyteorder()), TypeError, "byte order"),
    "masked": (lambda: np.ma.masked_array(zeros()), TypeError, "masked"),
    "unaligned": (lambda: np.zeros(49, np.uint8)[1:].view(np.float32).reshape(SHAPE), ValueError, "aligned"),
    "field": (lambda: np.zeros(SHAPE, "f4,u1")["f0"], ValueError, "no multiple"),
    "shape": (lambda: np.zeros((3, 5), np.float32), ValueError, "5"),
    "rank": (lambda: np.zeros((1, 1, 1, 3, 4), np.float32), ValueError, "rank"),
    "conjugate": (lambda: torch.zeros(SHAPE, dtype=torch.complex64).conj(), TypeError, "complex64"),
    "negated": (lambda: torch.zeros(SHAPE, dtype=torch.complex64).conj().imag, ValueError, "resolve_neg"),
    "grad": (lambda: torch.zeros(SHAPE, requires_grad=True), ValueError, "requires grad"),
    "sparse": (lambda: torch.eye(*SHAPE).to_sparse(), ValueError, "strided"),
    "meta": (lambda: torch.zeros(SHAPE, device="meta"), ValueError, "meta"),
    "fake": (lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.zeros(SHAPE)), TypeError, "Fake"),
    "no memory": (lambda: torch._efficientzerotensor(SHAPE), ValueError, "memory"),
}


@pytest.mark.parametrize("parameter", ["b", "y"])
@pytest.mark.parametrize("problem", UNUSABLE)
def test_an_unusable_argument_is_named_and_nothing_is_written(problem: str, parameter: str) -> None:
    make, kind, explanation = UNUSABLE[problem]
    y = zeros()
    with pytest.raises(tegula.Error, match=f"`{parameter}`") as raised:
        add(**{"a": numbers(), "b": numbers(), "y": y, parameter: make()})
    assert isinstance(raised.value, kind)
    assert explanation in str(raised.value)
    assert not y.any()


@pytest.mark.parametrize(
    ("y", "explanation"),
    [
        (read_only(zeros()), "read-only"),
        (Foreign(read_only(zeros())), "read-only"),
        (np.frombuffer(bytes(48), np.float32).reshape(SHAPE), "read-only"),
        (as_strided(zeros(), SHAPE, (4, 4)), "itself"),
        (torch.zeros(4).expand(SHAPE), "itself"),
    ],
)
def test_an_output_needs_writable_elements_of_its_own(y: Any, explanation: str) -> None:
    with pytest.raises(tegula.ArgumentValueError, match=f"`y`.*{explanation}"):
        copy(numbers(), y)


def test_overlap_is_found_across_libraries() -> None:
    x = numbers()
    with pytest.raises(tegula.ArgumentValueError, match="`y` shares memory with `x`"):
        copy(x[:2], torch.from_numpy(x)[1:])
    assert x.tolist() == numbers().tolist()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_are_read_when_no_gradient_is_expected(mode: Any) -> None:
    weight = torch.nn.Parameter(torch.ones(SHAPE))
    with mode():
        y = torch.zeros(SHAPE)
        add(weight, weight, y)
    assert y.tolist() == [[2] * 4] * 3
