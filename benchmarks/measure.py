"""Checks and times one case."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from .buffers import Buffers, DeviceHungError, finish
from .cases import Case
from .contenders import PEERS, Call
from .results import Result
from .timing import Sampler, time_round

HOPELESS = 3.0  # a peer this many times slower than another is not timed again
SLOW_ROUNDS = 3


def describe_failure(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class Contest:
    """Libraries enter with their ways to compute a case. Those that are right are timed."""

    def __init__(self, case: Case, device: str, sample: Sampler) -> None:
        self.result = Result(case)
        self.device = device
        self.sample = sample
        self.entries: dict[str, list[Call]] = {}

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Records an error as this contender's failure. Raises if the device did not survive it."""
        try:
            yield
        except DeviceHungError:
            raise
        except Exception as error:
            self.result.failures[name] = describe_failure(error)
            finish(self.device)

    def enter(self, name: str, make_calls: Callable[[Buffers], list[Call]], buffers: Buffers) -> None:
        """A library fails only if all of its ways do."""
        with self.blaming(name):
            right, failures = [], []
            for call in make_calls(buffers):
                try:
                    buffers.poison()
                    result = call()
                    buffers.check(buffers.out if result is None else torch.as_tensor(result), name in PEERS)
                    right.append(call)
                except DeviceHungError:
                    raise
                except Exception as error:
                    failures.append(error)
            if right:
                self.entries[name] = right
            elif failures:
                raise failures[0]

    def fastest(self, calls: list[Call]) -> Call:
        return min(calls, key=lambda call: self.sample(call).seconds) if len(calls) > 1 else calls[0]

    def run(self, rounds: int, slow_round_seconds: float) -> Result:
        result = self.result
        calls = {name: self.fastest(ways) for name, ways in self.entries.items()}
        crowded: Counter[str] = Counter()
        for number in range(rounds if calls else 0):
            samples = time_round(self.sample, calls, number)
            for name, sample in samples.items():
                result.seconds.setdefault(name, []).append(sample.seconds)
                crowded[name] += sample.crowded
            is_slow = sum(sample.seconds for sample in samples.values()) > slow_round_seconds
            if is_slow and number + 1 >= SLOW_ROUNDS:
                break
            # One round may have been disturbed, so a peer is dropped only on the best of two or more.
            best = {peer: min(result.seconds[peer]) for peer in PEERS if peer in calls}
            for peer, seconds in best.items():
                if number > 0 and seconds > HOPELESS * min(best.values()):
                    del calls[peer]
        result.crowded = any(2 * count >= len(result.seconds[name]) for name, count in crowded.items())
        return result
