"""What both comparisons share: running a command, and a table of alternating rounds."""

import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    """What a process printed, and its peak resident memory in bytes."""

    output: str
    errors: str
    memory: int


@dataclass(frozen=True)
class Speeds:
    """Tokens a second."""

    prefill: float
    decoding: float


def run(command: list[str], **environment: str) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{errors.read()}")
        return Run(output.read(), errors.read(), usage.ru_maxrss * 1024)


def run_tegula(binary: str, model: str, prompt: str, steps: int, device: str, **environment: str) -> Run:
    """Reads the prompt, which gives one token, and then decodes `steps` more."""
    options = ["--model", model, "--prompt", prompt, "--tokens", str(steps + 1), "--device", device]
    return run([binary, *options, "--ignore-end"], **environment)


def tegula_speeds(finished: Run, prompt_tokens: int, steps: int) -> Speeds:
    def speed(phase: str, tokens: int) -> float:
        found = re.search(rf"{phase}: {tokens} tokens in .* ([\d.]+) tokens/s", finished.errors)
        if found is None:
            raise SystemExit(f"expected {phase} of {tokens} tokens, but got:\n{finished.errors}")
        return float(found[1])

    return Speeds(speed("prefill", prompt_tokens), speed("decoding", steps))


def compare(ours: Callable[[], Speeds], peers: Mapping[str, Callable[[], Speeds]], rounds: int) -> None:
    """Prints each median and range, and those of the best peer's time ÷ ours within a round."""
    contenders = {"tegula-llama": ours, **peers}
    results: dict[str, list[Speeds]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in reversed(contenders) if number % 2 else contenders:
            results[name].append(contenders[name]())

    def spread(values: list[float], digits: int) -> str:
        return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}–{max(values):.{digits}f})"

    print(f"| Tokens a second | {' | '.join(contenders)} | Best peer's time ÷ ours |")
    print("|---" * (len(contenders) + 2) + "|")
    for phase in ("prefill", "decoding"):
        columns = [[getattr(speeds, phase) for speeds in column] for column in results.values()]
        ratios = [first / max(others) for first, *others in zip(*columns, strict=True)]
        cells = [spread(column, 1) for column in columns]
        print(f"| {phase.capitalize()} | {' | '.join(cells)} | {spread(ratios, 2)} |")
