"""The CPU: its shapes, its clock and its measured limits."""

import ctypes
import platform
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import torch

import tegula.kernels

from .buffers import Buffers
from .cases import Case, Shapes, layer_cases
from .contenders import PEERS, peers_of, tegula_calls
from .first_call import measure_first_call
from .measure import Contest
from .results import COPY, OURS, TWIN, Machine, Result
from .timing import cpu_sample

SHAPES = Shapes(
    matrices=[(17, 65), (128, 1024), (512, 4096), (1024, 4097), (8192, 4096), (1, 2**24)],
    products=[
        *((size, size, size) for size in (32, 128, 512, 1024, 4096)),
        (127, 193, 61),
        (513, 257, 129),
        (256, 1024, 128),
        (1024, 128, 256),
        (1024, 2048, 256),
        (1, 4096, 4096),
        (16, 4096, 4096),
    ],
    narrow_products=[(512, 512, 512), (1024, 1024, 1024), (1, 4096, 4096)],
    attention=[(1, 8, 8, 2048, 2048, 64), (1, 16, 4, 1, 4096, 128), (1, 8, 2, 1, 2053, 80)],
    others=[
        *layer_cases(size=1024, batch=4, experts=8, dtype="f32"),
        Case("launch", "add", (17, 65), variant="tensors"),
        Case("launch", "add", (17, 65), variant="arrays"),
        Case("first-call", "add", (128, 1024)),
        Case("first-call", "softmax", (128, 1024)),
        Case("first-call", "softmax", (128, 1024), variant="second"),
        Case("first-call", "matmul", (512, 512, 512)),
        Case("first-call", "attention", (1, 8, 8, 256, 256, 64), variant="causal"),
    ],
)

USUAL_CACHE_BYTES = 32 << 20
CACHES_IN_MEMORY_COPY = 8
SLOW_ROUND_SECONDS = 1.0
TRIES = 3  # a limit is the best of these


@cache
def copying_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads())


@cache
def fastest_copy(footprint: int) -> Callable[[], object]:
    """The fastest call, of any library, that reads and writes `footprint` bytes in all."""
    source, destination = torch.ones(1, footprint // 8), torch.zeros(1, footprint // 8)
    whole = destination.numpy(), source.numpy()
    parts = [np.array_split(array, torch.get_num_threads(), axis=1) for array in whole]
    copies: list[Callable[[], object]] = [
        lambda: destination.copy_(source),
        lambda: np.copyto(*whole),
        lambda: list(copying_threads().map(np.copyto, *parts)),
        lambda: tegula.kernels.copy(whole[1], whole[0]),
    ]
    return min(copies * TRIES, key=lambda copy: cpu_sample(copy).seconds)


def multiply_add_loop(lanes: int, chains: int, trips: int) -> str:
    """LLVM IR for a function that does nothing but independent fused multiply-adds."""
    vector = f"<{lanes} x float>"
    fma = f"{vector} @llvm.fma.v{lanes}f32"
    lines = [f"declare {fma}({vector}, {vector}, {vector})", "define void @spin(ptr %data) {", "entry:"]
    lines += [f"%start{chain} = load volatile {vector}, ptr %data, align 4" for chain in range(chains + 1)]
    lines += ["br label %loop", "loop:", "%trip = phi i64 [0, %entry], [%following, %loop]"]
    factor = f"{vector} %start{chains}"
    for chain in range(chains):
        lines.append(f"%sum{chain} = phi {vector} [%start{chain}, %entry], [%next{chain}, %loop]")
    for chain in range(chains):
        lines.append(f"%next{chain} = call {fma}({factor}, {factor}, {vector} %sum{chain})")
    lines += ["%following = add i64 %trip, 1", f"%done = icmp eq i64 %following, {trips}"]
    lines += ["br i1 %done, label %exit, label %loop", "exit:"]
    lines += [f"store volatile {vector} %next{chain}, ptr %data, align 4" for chain in range(chains)]
    return "\n".join([*lines, "ret void", "}"])


@cache
def peak_flops() -> float:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    lanes, chains = (16, 24) if features.get("avx512f") else (8, 12) if features.get("avx") else (4, 24)
    trips, threads = 2_000_000, torch.get_num_threads()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), features.flatten(), jit=True)
    module = llvm.parse_assembly(multiply_add_loop(lanes, chains, trips))
    with llvm.create_mcjit_compiler(module, machine) as engine, ThreadPoolExecutor(threads) as pool:
        engine.finalize_object()
        spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))
        zeros = [(ctypes.c_float * lanes)() for _ in range(threads)]
        seconds = min(cpu_sample(lambda: list(pool.map(spin, zeros))).seconds for _ in range(TRIES))
    return 2 * lanes * chains * trips * threads / seconds


def describe() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    name = model[1] if model else platform.machine()
    return f"{torch.get_num_threads()} cores of {name} ({llvm.get_host_cpu_name()})"


def cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    kibibytes = [int(size.read_text().strip().removesuffix("K")) for size in sizes]
    return 1024 * max(kibibytes) if kibibytes else USUAL_CACHE_BYTES


def copied_bytes(case: Case) -> int:
    """About the case's own footprint. Two leading bits are enough, and let cases share a copy."""
    unit = 1 << max(case.footprint.bit_length() - 2, 3)
    return max(round(case.footprint / unit), 1) * unit


def floor_seconds(result: Result, machine: Machine) -> float | None:
    """A shared machine's bandwidth changes by the second, so the copy counts as it ran in the same rounds."""
    case, ours = result.case, result.median(OURS)
    if ours is None:
        return None
    copy_seconds = ours * statistics.median(result.ratios(COPY))
    moving = copy_seconds * case.traffic(machine.cache_bytes) / copied_bytes(case)
    return max(moving, case.flops / machine.peak_flops)


def measure_case(case: Case, peers: Sequence[str], rounds: int, machine: Machine) -> Result:
    contest, buffers = Contest(case, "cpu", cpu_sample), Buffers(case, "cpu")
    contest.enter(OURS, tegula_calls, buffers)
    for peer in peers:
        contest.enter(peer, PEERS[peer], buffers)
    if twin := case.twin():
        contest.enter(TWIN, tegula_calls, Buffers(twin, "cpu"))
    if OURS in contest.entries:
        contest.entries[COPY] = [fastest_copy(copied_bytes(case))]
    result = contest.run(rounds, SLOW_ROUND_SECONDS)
    result.floor = floor_seconds(result, machine)
    return result


class Cpu:
    name = "cpu"
    shapes = SHAPES

    def measure_machine(self) -> Machine:
        large = CACHES_IN_MEMORY_COPY * cache_bytes()
        packages = (tegula, llvmlite, torch, np)
        return Machine(
            description=describe(),
            versions=", ".join(f"{package.__name__} {package.__version__}" for package in packages),
            cache_bytes=cache_bytes(),
            memory_bandwidth=large / cpu_sample(fastest_copy(large)).seconds,
            peak_flops=peak_flops(),
        )

    def measure(
        self, cases: Sequence[Case], peers: Sequence[str], rounds: int, machine: Machine
    ) -> Iterator[Result]:
        for case in cases:
            its_peers = peers_of(case.group, self.name, peers)
            if case.group == "first-call":
                yield measure_first_call(case, its_peers, self.name)
            else:
                yield measure_case(case, its_peers, rounds, machine)
