"""`tegula.distributed` on gloo processes over loopback. `distributed_ranks.py` has what they run."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

RANKS = Path(__file__).with_name("distributed_ranks.py")


def run_ranks(count: int, scenarios: list[str], folder: Path) -> list[str]:
    """Runs the scenarios in turn on new processes, and gives what each process printed."""
    store = (folder / "store").as_uri()
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    logs = [folder / f"{rank}.log" for rank in range(count)]
    processes = []
    try:
        for rank, log in enumerate(logs):
            command = [sys.executable, RANKS, store, str(rank), str(count), *scenarios]
            with log.open("w") as output:
                processes.append(subprocess.Popen(command, env=environment, stdout=output, stderr=output))
        # The limit turns a deadlock into a failure.
        codes = [process.wait(timeout=600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    outputs = [log.read_text() for log in logs]
    assert codes == [0] * count, "\n".join(outputs)
    return outputs


@pytest.mark.parametrize(
    ("count", "scenarios"),
    [
        (2, ["layouts", "element_types", "refusals", "disagreement", "silent_rank"]),
        (3, ["layouts", "staging", "mlp", "other_mesh"]),
        (4, ["layouts", "separate_meshes", "disagreement", "dead_rank"]),
    ],
)
def test_on_gloo(count: int, scenarios: list[str], tmp_path: Path) -> None:
    output = run_ranks(count, scenarios, tmp_path)[0]
    assert [line for line in output.splitlines() if line.startswith("passed")] == [
        f"passed {name}" for name in scenarios
    ]


def test_pytorch_is_imported_only_on_use(run_fresh: Callable[..., str]) -> None:
    script = """
        import sys, tegula
        print("torch" in sys.modules, tegula.distributed.reshard.__name__, hasattr(tegula, "other"))
    """
    assert run_fresh(script) == "False reshard False"
