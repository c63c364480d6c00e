"""Checks and times one case."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.metadata import version

import torch

from .buffers import Buffers
from .cases import Case
from .contenders import PEERS, Call, tegula_calls
from .device import Device
from .results import COPY, OURS, TWIN, Machine, Result
from .timing import sample, time_round

HOPELESS = 3.0  # a peer this many times slower than another is not timed again
SLOW_ROUND_SECONDS = 1.0
SLOW_ROUNDS = 3
CACHES_IN_MEMORY_COPY = 8


def measure_machine(device: Device) -> Machine:
    cache_bytes = device.cache_bytes()
    large = CACHES_IN_MEMORY_COPY * cache_bytes
    return Machine(
        description=device.describe(),
        versions=", ".join(f"{name} {version(name)}" for name in ("tegula", "llvmlite", "torch", "numpy")),
        cache_bytes=cache_bytes,
        memory_bandwidth=large / sample(device.time, device.fastest_copy(large)).seconds,
        peak_flops=device.peak_flops(),
    )


def is_beyond_caches(case: Case, machine: Machine) -> bool:
    return case.footprint >= 2 * machine.cache_bytes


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


def describe_failure(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def fastest_right_call(calls: Sequence[Call], buffers: Buffers, device: Device) -> Call | None:
    """Checks a library's ways to compute a case, and picks one. Raises if all of them fail."""
    right, failures = [], []
    for call in calls:
        try:
            buffers.poison()
            result = call()
            buffers.check(buffers.out if result is None else torch.as_tensor(result))
            right.append(call)
        except Exception as error:
            failures.append(error)
    if failures and not right:
        raise failures[0]
    if len(right) > 1:
        return min(right, key=lambda call: sample(device.time, call).seconds)
    return right[0] if right else None


def measure(case: Case, peers: Sequence[str], rounds: int, device: Device, machine: Machine) -> Result:
    result = Result(case)
    calls: dict[str, Call] = {}

    def enter(name: str, make_calls: Callable[[Buffers], list[Call]], buffers: Buffers) -> None:
        try:
            if call := fastest_right_call(make_calls(buffers), buffers, device):
                calls[name] = call
        except Exception as error:
            result.failures[name] = describe_failure(error)

    buffers = Buffers(case, device.name)
    enter(OURS, tegula_calls, buffers)
    for peer in peers:
        enter(peer, PEERS[peer], buffers)
    if twin := case.twin():
        enter(TWIN, tegula_calls, Buffers(twin, device.name))
    if OURS in calls:
        calls[COPY] = device.fastest_copy(copied_bytes(case))

    crowded_samples: Counter[str] = Counter()
    for number in range(rounds if calls else 0):
        samples = time_round(device.time, calls, number)
        for name, (seconds, crowded) in samples.items():
            result.seconds.setdefault(name, []).append(seconds)
            crowded_samples[name] += crowded
        if number + 1 >= SLOW_ROUNDS and sum(seconds for seconds, _ in samples.values()) > SLOW_ROUND_SECONDS:
            break
        # One round may have been disturbed, so a peer is dropped only on the best of two or more.
        best = {peer: min(result.seconds[peer]) for peer in peers if peer in calls}
        for peer, seconds in best.items():
            if number > 0 and seconds > HOPELESS * min(best.values()):
                del calls[peer]
    result.crowded = any(2 * count >= len(result.seconds[name]) for name, count in crowded_samples.items())
    result.floor = floor_seconds(result, machine)
    return result
