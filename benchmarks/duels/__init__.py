"""Times kernels that are written in Python beside their peers. Run `python -m benchmarks.duels --help`."""
