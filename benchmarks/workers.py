"""Processes that run generators a step at a time, and whose death or hanging is only an error."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from .measure import describe_failure

STEP_SECONDS = 90


class WorkerLostError(Exception):
    """A step raised, crashed or took too long, and its process is gone."""


def serve(requests: Connection, other_end: Connection) -> None:
    other_end.close()
    steps: Iterator[object] = iter(())
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            steps_of = requests.recv()
            try:
                steps = steps_of() if steps_of else steps
                requests.send(next(steps))
            except Exception as error:
                requests.send(WorkerLostError(describe_failure(error)))


class Worker:
    """Its process is forked, to save importing PyTorch again. So the parent must never use CUDA."""

    def __init__(self) -> None:
        self.process: multiprocessing.process.BaseProcess | None = None

    def start(self, steps_of: Callable[[], Iterator[object]]) -> None:
        """Runs a generator as far as its first `yield`, in a new process if the last was lost."""
        if self.process is None:
            self.connection, requests = multiprocessing.Pipe()
            fork = multiprocessing.get_context("fork")
            self.process = fork.Process(target=serve, args=(requests, self.connection), daemon=True)
            self.process.start()
            requests.close()
        self._send(steps_of)

    def resume(self) -> None:
        self._send(None)

    def _send(self, request: object) -> None:
        self.deadline = time.monotonic() + STEP_SECONDS
        with suppress(OSError):  # `answer` reports that the process has died
            self.connection.send(request)

    def answer(self) -> Any:
        """Waits for what the step yields."""
        try:
            is_in_time = self.connection.poll(max(self.deadline - time.monotonic(), 0))
            answer = self.connection.recv() if is_in_time else WorkerLostError(f"took over {STEP_SECONDS} s")
        except (EOFError, OSError):
            answer = WorkerLostError("its process crashed")
        if isinstance(answer, WorkerLostError):
            self.stop()
            raise answer
        return answer

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None


def first_to_answer(workers: Sequence[Worker]) -> list[Worker]:
    """Waits until some have finished their step or run out of time, and gives those."""
    patience = min(worker.deadline for worker in workers) - time.monotonic()
    ready = wait([worker.connection for worker in workers], max(patience, 0))
    return [worker for worker in workers if worker.connection in ready or worker.deadline <= time.monotonic()]
