"""The command line."""

import argparse
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from .cases import AXES_BY_RANK, GROUPS, Case, Shape, all_cases, cases_at
from .cpu import Cpu
from .cuda import Cuda
from .device import Device
from .operations import OPERATIONS

ROOT = Path(__file__).resolve().parent.parent
DEVICES: dict[str, Callable[[], Device]] = {"cpu": Cpu, "cuda": Cuda}
PEERS = ["eager", "compile", "numpy"]
ROUNDS = 5
QUICK_ROUNDS = 3
QUICK_FOOTPRINT = 32 << 20


def names_among(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)}: choose from {', '.join(choices)}")
        return names

    return parse


def shapes(text: str) -> list[Shape]:
    parsed = [tuple(map(count, shape.replace("×", "x").split("x"))) for shape in text.split(",")]
    if any(len(shape) not in AXES_BY_RANK for shape in parsed):
        forms = " or ".join(axes.replace(" ", "×") for axes in AXES_BY_RANK.values())
        raise argparse.ArgumentTypeError(f"a shape is {forms}")
    return parsed


def count(text: str) -> int:
    """A positive number, in which M stands for 2²⁰."""
    value = int(text.removesuffix("M")) << (20 if text.endswith("M") else 0)
    if value < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return value


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Times Tegula's library beside PyTorch and NumPy."
    )
    parser.add_argument("--device", choices=DEVICES, default="cpu")

    add = parser.add_argument_group("which cases (lists take commas)").add_argument
    add("--group", type=names_among(GROUPS), help=", ".join(GROUPS))
    add("--kernels", type=names_among(OPERATIONS), help="such as softmax,matmul")
    add("--shapes", type=shapes, help="listed or not, such as 1x16M,300x500x70")

    add = parser.add_argument_group("a lighter protocol, saved only if --results is given").add_argument
    add("--peers", type=names_among([*PEERS, "none"]), help=f"{', '.join(PEERS)} or none")
    add("--rounds", type=count, help=f"default {ROUNDS}")
    add("--quick", action="store_true", help="fewer rounds, no torch.compile, no large listed cases")

    add = parser.add_argument_group("results").add_argument
    add("--results", type=Path, help="the JSON file to merge into; default target/benchmarks/DEVICE.json")
    add("--resume", action="store_true", help="skip saved cases, unless they failed or were crowded")
    page = ROOT / "docs" / "performance.md"
    add("--publish", type=Path, nargs="?", const=page, metavar="PAGE", help="write the file's results there")

    add = parser.add_mutually_exclusive_group().add_argument
    add("--report", action="store_true", help="measure nothing, and show the file's results")
    add("--compile-only", action="store_true", help="only fill torch.compile's cache for the CPU")

    options = parser.parse_args(arguments)
    if options.compile_only and options.device != "cpu":
        parser.error("--compile-only is for the CPU: on a GPU, compiling overlaps the measuring")
    if options.results is None and not (options.quick or options.peers or options.rounds):
        options.results = ROOT / "target" / "benchmarks" / f"{options.device}.json"
    options.peers = options.peers or [peer for peer in PEERS if not (options.quick and peer == "compile")]
    options.rounds = options.rounds or (QUICK_ROUNDS if options.quick else ROUNDS)
    return options


def chosen_cases(options: argparse.Namespace, device: Device) -> list[Case]:
    cases = cases_at(options.shapes, device.shapes) if options.shapes else all_cases(device.shapes)
    if options.quick and not options.shapes:
        cases = [case for case in cases if case.footprint <= QUICK_FOOTPRINT]
    if options.quick and not options.group:
        cases = [case for case in cases if case.group != "first-call"]
    groups, kernels = options.group or GROUPS, options.kernels or OPERATIONS
    return [case for case in cases if case.group in groups and case.kernel in kernels]
