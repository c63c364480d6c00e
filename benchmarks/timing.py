"""Times calls in alternating rounds, each with the cores to itself."""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

Timer = Callable[[Callable[[], object], int], float]
"""The seconds that a number of calls take together."""

BATCH_SECONDS = 2e-4
WARM_SECONDS = 5e-3
SAMPLE_SECONDS = 15e-3
LONG_CALL_SECONDS = 0.1  # such a call warms itself in a small part of its time
LONGEST_SPIN_SECONDS = 0.3
THREADS = Path("/proc/self/task")


def running_threads() -> int:
    running = 0
    for thread in THREADS.iterdir():
        with suppress(OSError):  # it has just ended
            running += (thread / "stat").read_text().rpartition(")")[2].split()[0] == "R"
    return running


def let_threads_sleep() -> None:
    """Waits out the spinning of idle thread pools, which would take cores from the next library."""
    deadline = time.monotonic() + LONGEST_SPIN_SECONDS
    while time.monotonic() < deadline and (not THREADS.exists() or running_threads() > 1):
        time.sleep(2e-3)


def sample(timer: Timer, call: Callable[[], object]) -> float:
    """The median seconds for one warm call."""
    let_threads_sleep()
    spent = timer(call, 1)
    if spent > LONG_CALL_SECONDS:
        return spent
    batch, latest = 1, spent
    while spent < WARM_SECONDS:
        batch *= 2 if latest < BATCH_SECONDS else 1
        latest = timer(call, batch)
        spent += latest
    batches = [timer(call, batch)]
    while sum(batches) < SAMPLE_SECONDS:
        batches.append(timer(call, batch))
    return statistics.median(batches) / batch


def time_round(timer: Timer, calls: Mapping[str, Callable[[], object]], number: int) -> dict[str, float]:
    """One sample of each call. Each round starts one call later, and odd rounds run backwards."""
    names = list(calls)
    first = number // 2 % len(names)
    order = names[first:] + names[:first]
    return {name: sample(timer, calls[name]) for name in (order[::-1] if number % 2 else order)}
