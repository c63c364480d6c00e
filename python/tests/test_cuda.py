"""Launches on CUDA tensors. These tests need an NVIDIA GPU, and are skipped without one."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch
from torch import Tensor

import tegula
from benchmarks.buffers import Buffers, finish
from benchmarks.cases import Case, cases_at
from benchmarks.contenders import tegula_calls
from benchmarks.cuda import SHAPES
from benchmarks.options import ROOT
from tegula import kernels
from test_results import Example, as_tensor, assert_close, each_example, inputs_and_result

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")

SHAPE = (33, 65)
LONG_ROW = 2**23 + 5  # its sum is split among programs, and so needs workspace
SLOW_CYCLES = 100_000_000  # about 50 ms
UNWRITTEN = -77


@pytest.fixture(autouse=True)
def nothing_left_running(request: pytest.FixtureRequest) -> Iterator[None]:
    yield
    try:
        finish("cuda")
        torch.cuda.synchronize()
    except Exception:
        request.session.shouldstop = "a kernel has faulted or hung, so no later test could use the GPU"
        raise


def filled(value: float, shape: tuple[int, ...] = SHAPE, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.full(shape, value, dtype=dtype, device="cuda")


def write_slowly(tensor: Tensor, value: float) -> None:
    torch.cuda._sleep(SLOW_CYCLES)
    tensor.fill_(value)


def by_columns(tensor: Tensor) -> Tensor:
    backwards = list(range(tensor.ndim))[::-1]
    return tensor.permute(backwards).contiguous().permute(backwards)


def spaced(tensor: Tensor) -> Tensor:
    """The same values in every other place, from a misaligned start."""
    return tensor.new_zeros((*tensor.shape, 2))[..., 1].copy_(tensor)


@each_example
@pytest.mark.parametrize(
    ("dtype", "lay_out"),
    [(ml_dtypes.bfloat16, Tensor.contiguous), (np.float16, by_columns), (np.float32, spaced)],
    ids=["bf16", "f16 by columns", "f32 spaced"],
)
def test_every_kernel_on_small_views(
    example: Example, dtype: Any, lay_out: Callable[[Tensor], Tensor]
) -> None:
    inputs, expected = inputs_and_result(example, dtype)
    blank = np.full(expected.shape, UNWRITTEN, np.int64 if example.kernel == "argmax" else dtype)
    tensors = [lay_out(as_tensor(array).cuda()) for array in (*inputs, blank)]
    getattr(kernels, example.kernel)(*tensors, *example.scalars)
    finish("cuda")
    assert_close(tensors[-1].double().cpu().numpy(), expected, dtype)


LARGER_SHAPES = [(67, 1031), (2, 300_001), (130, 264, 200), (1, 4, 2, 203, 203, 64), (2, 4, 2, 1, 2053, 128)]


@pytest.mark.parametrize("case", cases_at(LARGER_SHAPES, SHAPES), ids=lambda case: case.name)
def test_every_kernel_on_ragged_shapes_between_guards(case: Case) -> None:
    buffers = Buffers(case, "cuda")
    [call] = tegula_calls(buffers)
    call()
    buffers.check(buffers.out)


def test_empty_tensors() -> None:
    c = filled(1, (2, 3))
    kernels.matmul(filled(1, (2, 0)), filled(1, (0, 3)), c)
    kernels.copy(filled(1, (0, 3)), filled(1, (0, 3)))
    assert not c.any()


def test_a_launch_takes_its_place_on_the_current_stream_and_does_not_wait() -> None:
    x, y = filled(1), filled(0)
    write_slowly(y, 0)  # loading any of these kernels for the first time could wait for the device
    kernels.add(x, x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        write_slowly(x, 2)
        kernels.add(x, x, y)
        assert not side.query()
        assert (y == 4).all()


def test_an_argument_may_be_dropped_before_the_kernel_runs() -> None:
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = filled(1), filled(0)
        kernels.copy(x, y)
        write_slowly(x, 2)
        kernels.copy(x, y)
        del x
        reused = filled(3)
        assert (y == 2).all()
        assert (reused == 3).all()


def test_a_graph_replays_a_launch_that_needs_workspace() -> None:
    source, x, total = filled(0, (1, LONG_ROW)), filled(0, (1, LONG_ROW)), filled(0, (1,))
    kernels.sum(x, total)
    total.fill_(UNWRITTEN)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        torch.cuda._sleep(SLOW_CYCLES)
        x.copy_(source)
        kernels.sum(x, total)
    assert total.item() == UNWRITTEN

    other, other_total = filled(1, (3, LONG_ROW)), filled(0, (3,))
    for value in (1, -1):
        source.fill_(value)
        graph.replay()
        kernels.sum(other, other_total)  # it must not take or free the graph's workspace
        assert total.item() == value * LONG_ROW
        assert other_total.tolist() == [LONG_ROW] * 3


def test_a_process_makes_its_first_launches_inside_a_capture(run_fresh: Callable[..., str]) -> None:
    output = run_fresh(f"""
        import sys, torch, tegula

        x, total = torch.zeros(1, {LONG_ROW}, device="cuda"), torch.zeros(1, device="cuda")
        a, c = torch.zeros(2, 256, 256, dtype=torch.bfloat16, device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            tegula.kernels.sum(x, total)
            tegula.kernels.matmul(a, a, c)
        for value in (1, -1):
            x.fill_(value)
            a.fill_(2 * value)
            c.zero_()
            graph.replay()
            print(int(total), c.float().unique().tolist())
        print("llvmlite" in sys.modules, "libLLVM" in open("/proc/self/maps").read())
    """)
    assert output.splitlines() == [f"{LONG_ROW} [1024.0]", f"{-LONG_ROW} [1024.0]", "False False"]


def test_threads_launch_on_their_own_streams() -> None:
    threads, repeats, length = 4, 20, 2**20 + 3
    start = Barrier(threads)

    def work(number: int) -> list[float]:
        with torch.cuda.stream(torch.cuda.Stream()):
            x, totals = filled(0, (1, length)), filled(0, (repeats, 1))
            start.wait(60)
            for repeat in range(repeats):
                kernels.abs_sum(x.fill_(-(number + repeat % 3)), totals[repeat])
            return totals.flatten().tolist()

    with ThreadPoolExecutor(threads) as pool:
        for number, totals in enumerate(pool.map(work, range(threads))):
            assert totals == [(number + repeat % 3) * length for repeat in range(repeats)]


def test_a_thread_that_has_never_used_cuda_may_launch() -> None:
    x, y = filled(1), filled(0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kernels.add, x, x, y).result()
    assert (y == 2).all()


class Foreign:
    """An array from a library that offers only DLPack, and works on a stream of its own."""

    def __init__(self, tensor: Tensor, stream: torch.cuda.Stream) -> None:
        self.tensor, self.stream = tensor, stream

    def __dlpack__(self, **options: Any) -> Any:
        with torch.cuda.stream(self.stream):
            return self.tensor.__dlpack__(**options)


@pytest.mark.parametrize(("beside_a_tensor", "delay"), [(False, 1), (True, 1), (True, 2 * SLOW_CYCLES)])
def test_another_librarys_work_comes_before_and_after_the_kernel(beside_a_tensor: bool, delay: int) -> None:
    x, y, theirs = filled(1), filled(0), torch.cuda.Stream()
    kernels.add(x, x, y)
    write_slowly(y, 0)
    torch.cuda.synchronize()
    with torch.cuda.stream(theirs):
        write_slowly(x, 2)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(delay)
        kernels.add(Foreign(x, theirs), x if beside_a_tensor else Foreign(x, theirs), Foreign(y, theirs))
    with torch.cuda.stream(theirs):
        assert (y == 4).all()


def test_a_capture_refuses_another_librarys_array_and_goes_on() -> None:
    x, y = filled(1), filled(0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(tegula.ArgumentValueError, match=r"`b`.*cannot capture"):
            kernels.add(x, Foreign(x, torch.cuda.current_stream()), y)
        kernels.add(x, x, y)
    graph.replay()
    assert (y == 2).all()


def test_cupy_arrays() -> None:
    cupy = pytest.importorskip("cupy")
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    with cupy.cuda.Stream(non_blocking=True):
        x, y = cupy.asarray(values), cupy.zeros((4, 3), np.float32)
        kernels.add(x.T, filled(1, (4, 3)), y)
        assert y.get().tolist() == (values.T + 1).tolist()
        kernels.transpose(x[::-1], y)
        assert y.get().tolist() == values[::-1].T.tolist()


def test_jax_inputs(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX does not use the GPU")
    values, y = np.arange(12, dtype=np.float32).reshape(3, 4), filled(0, (3, 4))
    kernels.copy(jax.device_put(values), y)
    assert y.tolist() == values.tolist()


UNUSABLE = {
    "array": (lambda: np.ones(SHAPE, np.float32), "`b` is on cpu, but `a` is on cuda:0"),
    "pinned": (lambda: torch.ones(SHAPE).pin_memory(), "`b` is on cpu, but `a` is on cuda:0"),
    "shape": (lambda: filled(1, (33, 64)), "64"),
    "type": (lambda: filled(1, dtype=torch.float16), "f16"),
    "grad": (lambda: filled(1).requires_grad_(), "requires grad"),
}


@pytest.mark.parametrize("problem", UNUSABLE)
def test_a_refused_launch_writes_nothing_and_harms_nothing(problem: str) -> None:
    make, explanation = UNUSABLE[problem]
    a, y = filled(1), filled(0)
    with pytest.raises(tegula.Error, match=explanation):
        kernels.add(a, make(), y)
    assert not y.any()
    kernels.add(a, a, y)
    assert (y == 2).all()


def test_overlap_is_refused() -> None:
    x = filled(1)
    with pytest.raises(tegula.ArgumentValueError, match="`y` shares memory with `x`"):
        kernels.copy(x[:-1], x[1:])


def test_the_benchmark_runs() -> None:
    options = ["--device=cuda", "--peers=eager", "--rounds=1", "--kernels=add", "--shapes=17x257"]
    command = [sys.executable, "-m", "benchmarks", *options]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Host's cost of a launch" in finished.stdout


def test_bench_waits_for_the_current_stream() -> None:
    table, ids = filled(1, (64, 256)), filled(0, (64,), torch.int64)
    kernels.embedding(table, ids)
    with torch.cuda.stream(torch.cuda.Stream()):
        write_slowly(ids, -1)
        explanation = kernels.embedding.bench(table, ids).explanation
    assert explanation.bytes_read == ids.nbytes
    assert explanation.registers
