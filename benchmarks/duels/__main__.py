"""Checks each kernel of a set against its peers, times them, and prints a table."""

import argparse
import importlib

from ..cuda_timing import gpu_sample
from ..timing import cpu_sample
from .duel import Inputs

SETS = ["gallery", "from_triton", "new_kernels", "twins"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.duels", description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("kernels", nargs="*", help="only these of the set")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.set == "from_triton" and options.device == "cpu":
        parser.error("Triton needs `--device cuda`")
    makers = {make.__name__: make for make in importlib.import_module(f".{options.set}", __package__).DUELS}
    if unknown := [name for name in options.kernels if name not in makers]:
        parser.error(f"the set has {', '.join(makers)}, but no {unknown[0]}")

    sample = cpu_sample if options.device == "cpu" else gpu_sample
    print("| Kernel | Tegula | Peers | Best peer ÷ Tegula |\n|---|---|---|---|")
    for name in options.kernels or makers:
        for duel in makers[name](Inputs(options.device)):
            duel.check()
            print(duel.measure(sample, options.rounds), flush=True)


if __name__ == "__main__":
    main()
