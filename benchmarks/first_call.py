"""Times a first call, in a fresh process with an empty cache."""

import importlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from .buffers import Buffers, finish
from .cases import Case
from .contenders import PEERS, tegula_calls
from .measure import describe_failure
from .results import OURS, Result
from .timing import let_threads_sleep

ROUNDS = 3
SECONDS_PER_CASE = 16  # no round starts after this

# What each compiler would import during its first call.
LAZY_IMPORTS = {
    OURS: ["llvmlite.binding"],
    "compile": ["torch._dynamo", "torch._inductor.compile_fx", "torch._inductor.codegen.cpp"],
}


def time_first_call(case: Case, contender: str, device: str, cache: str) -> float:
    os.environ["TEGULA_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
    for module in LAZY_IMPORTS[contender] if device == "cpu" else []:
        importlib.import_module(module)
    if case.variant == "second":
        time_call(Case(case.group, "exp", (17, 65)), contender, device)
    return time_call(case, contender, device)


def time_call(case: Case, contender: str, device: str) -> float:
    buffers = Buffers(case, device)
    buffers.poison()
    [call] = tegula_calls(buffers) if contender == OURS else PEERS[contender](buffers)
    finish(device)
    let_threads_sleep()
    start = time.perf_counter()
    result = call()
    finish(device)
    seconds = time.perf_counter() - start
    buffers.check(buffers.out if result is None else result)
    return seconds


def measure_first_call(case: Case, peers: Sequence[str], device: str) -> Result:
    result = Result(case)
    # The parent of a GPU's benchmark launches nothing, so its forks are fresh too, and start sooner.
    context = multiprocessing.get_context("spawn" if device == "cpu" else "fork")
    deadline = time.monotonic() + SECONDS_PER_CASE
    for _ in range(ROUNDS):
        for contender in (OURS, *peers):
            with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, context) as process:
                try:
                    timing = process.submit(time_first_call, case, contender, device, cache)
                    result.seconds.setdefault(contender, []).append(timing.result())
                except Exception as error:
                    result.seconds.pop(contender, None)
                    result.failures[contender] = describe_failure(error)
        if result.failures or time.monotonic() > deadline:
            break
    return result
