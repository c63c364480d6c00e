"""An NVIDIA GPU: its shapes, and how worker processes take turns on it.

Compiling takes far longer than timing, so many cases are prepared at once, each in a process of its own.
A kernel that faults or hangs ruins its process's CUDA context, and so costs only its own case.
"""

import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from functools import partial

from . import cuda_steps
from .cases import Case, Shapes, layer_cases
from .contenders import peers_of
from .cpu import SHAPES as CPU_SHAPES
from .first_call import measure_first_call
from .results import OURS, Machine, Result
from .workers import Worker, WorkerLostError, first_to_answer

SHAPES = Shapes(
    matrices=[(17, 257), (128, 1024), (4096, 256), (16384, 4096), (4099, 4099), (64, 131072), (1, 2**26)],
    products=CPU_SHAPES.products,
    narrow_products=[
        *((size, size, size) for size in (1024, 2048, 4096, 8192)),
        (4096, 14336, 4096),
        (8192, 8192, 512),
        (16, 14336, 4096),
        (1, 4096, 4096),
        (4097, 4099, 4101),
    ],
    attention=[
        (4, 32, 32, 4096, 4096, 128),
        (1, 32, 8, 16384, 16384, 128),
        (8, 32, 32, 1536, 1536, 64),
        (8, 32, 8, 1, 8192, 128),
        (1, 32, 8, 1, 32768, 128),
    ],
    dtype="bf16",
    others=[
        *layer_cases(size=4096, batch=64, experts=40, dtype="bf16"),
        Case("launch", "add", (17, 257), "bf16"),
        Case("first-call", "softmax", (128, 1024), "bf16"),
        Case("first-call", "matmul", (4096, 4096, 4096), "bf16"),
        Case("first-call", "attention", (1, 8, 8, 4096, 4096, 128), "bf16", "causal"),
    ],
)

BYTES_PER_WORKER = 5 << 30  # of the GPU's memory
CASES_PER_PLAIN_WORKER = 6  # without `torch.compile`, fewer do not repay making a context


def floor_seconds(case: Case, machine: Machine) -> float:
    peak = machine.peak_flops if case.dtype == "f32" else machine.narrow_peak_flops
    return max(case.traffic(machine.cache_bytes) / machine.memory_bandwidth, case.flops / peak)


def count_workers(cases: Sequence[Case], peers: Sequence[str], machine: Machine) -> int:
    useful = len(cases) if "compile" in peers else len(cases) // CASES_PER_PLAIN_WORKER
    spare_cores = len(os.sched_getaffinity(0)) - 1
    return max(min(useful, spare_cores, machine.memory_bytes // BYTES_PER_WORKER), 1)


class Turns:
    """Takes each case through the three steps of `cuda_steps.measure_case`."""

    def __init__(self, cases: Sequence[Case], peers: Sequence[str], rounds: int) -> None:
        self.waiting = deque(cases)
        self.peers = peers
        self.rounds = rounds
        self.running: dict[Worker, Case] = {}

    def hand_out(self, worker: Worker) -> None:
        if not self.waiting:
            worker.stop()
            return
        case = self.running[worker] = self.waiting.popleft()
        peers = peers_of(case.group, "cuda", self.peers)
        worker.start(partial(cuda_steps.measure_case, case, peers, self.rounds))

    def collect(self, workers: Sequence[Worker]) -> Generator[Result, None, list[Worker]]:
        """Waits for a step of each. Yields the cases that end, and returns the workers whose case goes on."""
        going_on = []
        for worker in workers:
            try:
                result = worker.answer()
            except WorkerLostError as error:
                result = Result(self.running[worker], failures={OURS: str(error)})
            if result is None:
                going_on.append(worker)
            else:
                del self.running[worker]
                self.hand_out(worker)
                yield result
        return going_on

    def run(self, workers: Sequence[Worker]) -> Iterator[Result]:
        try:
            for worker in workers:
                self.hand_out(worker)
            while self.running:
                compiled = yield from self.collect(first_to_answer(list(self.running)))
                for worker in compiled:
                    worker.resume()
                checked = yield from self.collect(compiled)
                for worker in checked:
                    worker.resume()
                    yield from self.collect([worker])
        finally:
            for worker in workers:
                worker.stop()


class Cuda:
    name = "cuda"
    shapes = SHAPES

    def measure_machine(self) -> Machine:
        worker = Worker()
        worker.start(cuda_steps.measure_machine)
        try:
            machine: Machine = worker.answer()
        except WorkerLostError as error:
            raise SystemExit(f"PyTorch cannot use an NVIDIA GPU here: {error}") from None
        worker.stop()
        return machine

    def measure(
        self, cases: Sequence[Case], peers: Sequence[str], rounds: int, machine: Machine
    ) -> Iterator[Result]:
        on_gpu = [case for case in cases if not case.is_host_cost]
        workers = [Worker() for _ in range(count_workers(on_gpu, peers, machine))]
        for result in Turns(on_gpu, peers, rounds).run(workers):
            result.floor = floor_seconds(result.case, machine)
            yield result
        # The host's own costs are measured while nothing else runs on it.
        yield from Turns([case for case in cases if case.group == "launch"], peers, rounds).run([Worker()])
        yield from (measure_first_call(case, [], self.name) for case in cases if case.group == "first-call")
