"""Times calls in alternating rounds, each with the cores to itself."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

BATCH_SECONDS = 2e-4
WARM_SECONDS = 5e-3
SAMPLE_SECONDS = 15e-3
LONG_CALL_SECONDS = 0.1  # such a call warms itself in a small part of its time
LONGEST_SPIN_SECONDS = 0.3
RETRY_SECONDS = 0.15
TOLERATED_QUEUEING = 0.2  # of a sample's time
THREADS = Path("/proc/self/task")


class Sample(NamedTuple):
    seconds: float

    crowded: bool
    """Whether at every try threads had to queue for cores, or the GPU may have waited for the host."""


Sampler = Callable[[Callable[[], object]], Sample]


def wall_time(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in repeat(None, count):
        call()
    return time.perf_counter() - start


def thread_reports(name: str) -> Iterator[str]:
    """What Linux says of each of the process's threads. Other systems say nothing."""
    for report in THREADS.glob(f"*/{name}"):
        with suppress(OSError):  # the thread has just ended
            yield report.read_text()


def running_threads() -> int:
    return sum(report.rpartition(")")[2].split()[0] == "R" for report in thread_reports("stat"))


def seconds_queued() -> float:
    """How long threads have been ready to run but without a core."""
    return sum(int(report.split()[1]) for report in thread_reports("schedstat")) / 1e9


def let_threads_sleep() -> None:
    """Waits out the spinning of idle thread pools, which would take cores from the next library."""
    deadline = time.monotonic() + LONGEST_SPIN_SECONDS
    while time.monotonic() < deadline and (not THREADS.exists() or running_threads() > 1):
        time.sleep(2e-3)


def cpu_sample(call: Callable[[], object]) -> Sample:
    """The time of one warm call.

    A thread that wakes may share the caller's core for a while, and then an OpenMP barrier takes
    milliseconds. That is no measure of the library, so a sample is taken again if threads queued.
    """
    let_threads_sleep()
    samples: list[float] = []
    deadline = time.monotonic() + RETRY_SECONDS
    while not samples or time.monotonic() < deadline:
        start, queued = time.monotonic(), seconds_queued()
        samples.append(median_call(call))
        if seconds_queued() - queued < TOLERATED_QUEUEING * (time.monotonic() - start):
            return Sample(min(samples), crowded=False)
    return Sample(min(samples), crowded=True)


def median_call(call: Callable[[], object]) -> float:
    spent = wall_time(call, 1)
    if spent > LONG_CALL_SECONDS:
        return spent
    batch, latest = 1, spent
    while spent < WARM_SECONDS:
        batch *= 2 if latest < BATCH_SECONDS else 1
        latest = wall_time(call, batch)
        spent += latest
    batches = [wall_time(call, batch)]
    while sum(batches) < SAMPLE_SECONDS:
        batches.append(wall_time(call, batch))
    return statistics.median(batches) / batch


def time_round(sample: Sampler, calls: Mapping[str, Callable[[], object]], number: int) -> dict[str, Sample]:
    """One sample of each call. Each round starts one call later, and odd rounds run backwards."""
    names = list(calls)
    first = number // 2 % len(names)
    order = names[first:] + names[:first]
    return {name: sample(calls[name]) for name in (order[::-1] if number % 2 else order)}
