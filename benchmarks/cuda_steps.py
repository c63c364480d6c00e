"""What a worker process does on the GPU. Each `yield` waits for leave to go on."""

import warnings
from collections.abc import Generator, Iterator, Sequence

import torch

import tegula

from .buffers import Buffers
from .cases import Case
from .contenders import PEERS, Call, compile_without_running, tegula_calls
from .cuda_timing import cache_bytes, gpu_sample, host_sample
from .measure import Contest
from .results import OURS, Machine, Result

COPIED_BYTES = 1 << 30
PRODUCT_SIZE = 8192
TRIES = 3  # a limit is the best of these
SLOW_ROUND_SECONDS = 0.05
KEPT_BYTES = 1 << 30  # by a worker, between cases


def best_seconds(call: Call) -> float:
    call()
    return min(gpu_sample(call).seconds for _ in range(TRIES))


def product_rate(dtype: torch.dtype) -> float:
    a, b, c = torch.randn(3, PRODUCT_SIZE, PRODUCT_SIZE, dtype=dtype, device="cuda")
    return 2 * PRODUCT_SIZE**3 / best_seconds(lambda: torch.mm(a, b.T, out=c))


def measure_machine() -> Iterator[Machine]:
    torch.set_float32_matmul_precision("highest")  # no TF32
    source, destination = torch.randn(2, COPIED_BYTES // 4, device="cuda")
    yield Machine(
        description=torch.cuda.get_device_name(),
        versions=f"tegula {tegula.__version__}, torch {torch.__version__}",
        cache_bytes=cache_bytes(),
        memory_bandwidth=2 * COPIED_BYTES / best_seconds(lambda: destination.copy_(source)),
        peak_flops=product_rate(torch.float32),
        narrow_peak_flops=product_rate(torch.bfloat16),
        memory_bytes=torch.cuda.mem_get_info()[1],
        device="cuda",
    )


def measure_case(case: Case, peers: Sequence[str], rounds: int) -> Iterator[Result | None]:
    """The first step leaves the GPU alone, the second may share it, and the third needs it to itself."""
    torch.set_float32_matmul_precision("highest")
    warnings.simplefilter("ignore")  # every worker would repeat PyTorch's advice
    result = yield from contest_steps(case, peers, rounds)
    if torch.cuda.memory_reserved() > KEPT_BYTES:
        torch.cuda.empty_cache()
    yield result


def contest_steps(case: Case, peers: Sequence[str], rounds: int) -> Generator[None, None, Result]:
    contest = Contest(case, "cuda", host_sample if case.group == "launch" else gpu_sample)
    buffers = Buffers(case, "cuda", filled=False)
    compiled: list[Call] = []

    def compile_peer() -> None:
        if "compile" in peers:
            with contest.blaming("compile"):
                compiled.append(compile_without_running(buffers))

    if case.is_streaming:
        compile_peer()
    yield

    buffers.fill()
    contest.enter(OURS, tegula_calls, buffers)
    for peer in peers:
        if peer != "compile":
            contest.enter(peer, PEERS[peer], buffers)
    if not case.is_streaming:
        compile_peer()  # Inductor may run a product, to see whether padding pays
    torch.cuda.synchronize()
    yield

    # Inductor tunes its kernels in their first call, and must not be disturbed.
    contest.enter("compile", lambda _: compiled, buffers)
    result = contest.run(rounds, SLOW_ROUND_SECONDS)
    buffers.forget_reference()
    return result
