"""Times a call on the GPU's clock with a cold L2, or what it costs the host."""

import statistics
from collections.abc import Callable
from functools import cache

import torch
from torch.cuda import Event

from .buffers import finish
from .timing import Sample, wall_time

SAMPLE_SECONDS = 1.5e-3
MOST_CALLS = 7
CACHES_IN_FLUSH = 3

HEAD_START_CYCLES = 600_000  # for each call; about 0.3 ms
HEAD_START_GROWTH = 4
HEAD_START_TRIES = 4

HOST_BATCH = 100  # too few to fill the driver's queue
HOST_BATCHES = 20


def cache_bytes() -> int:
    return int(torch.cuda.get_device_properties().L2_cache_size)


@cache
def flushing_buffer() -> torch.Tensor:
    return torch.ones(CACHES_IN_FLUSH * cache_bytes() // 4, device="cuda")


@cache
def events() -> list[tuple[Event, Event]]:
    return [(Event(enable_timing=True), Event(enable_timing=True)) for _ in range(MOST_CALLS)]


def time_cold_calls(call: Callable[[], object], count: int) -> Sample:
    """The median of `count` calls. The GPU is held back until all are queued, so it never awaits the host."""
    buffer, pairs, released = flushing_buffer(), events()[:count], Event()
    for attempt in range(HEAD_START_TRIES):
        torch.cuda._sleep(count * HEAD_START_CYCLES * HEAD_START_GROWTH**attempt)
        released.record()
        for start, end in pairs:
            # A flush by writing would leave the call to pay for writing those lines back.
            buffer.sum()
            start.record()
            call()
            end.record()
        host_was_late = released.query()
        finish("cuda")
        if not host_was_late:
            break
    milliseconds = statistics.median(start.elapsed_time(end) for start, end in pairs)
    return Sample(milliseconds / 1e3, crowded=host_was_late)


def gpu_sample(call: Callable[[], object]) -> Sample:
    first = time_cold_calls(call, 1)
    count = min(int(SAMPLE_SECONDS / first.seconds), MOST_CALLS)
    return time_cold_calls(call, count) if count > 1 else first


def host_sample(call: Callable[[], object]) -> Sample:
    """The time that a call takes to return, without waiting for the GPU."""
    batches = []
    for _ in range(HOST_BATCHES):
        batches.append(wall_time(call, HOST_BATCH))
        torch.cuda.synchronize()
    return Sample(statistics.median(batches) / HOST_BATCH, crowded=False)
