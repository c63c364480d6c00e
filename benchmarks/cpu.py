"""The CPU: its shapes, its clock and its measured limits."""

import ctypes
import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import repeat
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import torch

import tegula.kernels

from .cases import Shapes
from .timing import sample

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
)

USUAL_CACHE_BYTES = 32 << 20
TRIES = 3  # a limit is the best of these


def wall_time(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in repeat(None, count):
        call()
    return time.perf_counter() - start


@cache
def copying_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads())


@cache
def fastest_copy(footprint: int) -> Callable[[], object]:
    source, destination = torch.ones(1, footprint // 8), torch.zeros(1, footprint // 8)
    whole = destination.numpy(), source.numpy()
    parts = [np.array_split(array, torch.get_num_threads(), axis=1) for array in whole]
    copies: list[Callable[[], object]] = [
        lambda: destination.copy_(source),
        lambda: np.copyto(*whole),
        lambda: list(copying_threads().map(np.copyto, *parts)),
        lambda: tegula.kernels.copy(whole[1], whole[0]),
    ]
    return min(copies * TRIES, key=lambda copy: sample(wall_time, copy).seconds)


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
        seconds = min(sample(wall_time, lambda: list(pool.map(spin, zeros))).seconds for _ in range(TRIES))
    return 2 * lanes * chains * trips * threads / seconds


class Cpu:
    name = "cpu"
    shapes = SHAPES
    time = staticmethod(wall_time)
    fastest_copy = staticmethod(fastest_copy)
    peak_flops = staticmethod(peak_flops)

    def describe(self) -> str:
        info = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
        name = model[1] if model else platform.machine()
        return f"{torch.get_num_threads()} cores of {name} ({llvm.get_host_cpu_name()})"

    def cache_bytes(self) -> int:
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        kibibytes = [int(size.read_text().strip().removesuffix("K")) for size in sizes]
        return 1024 * max(kibibytes) if kibibytes else USUAL_CACHE_BYTES
