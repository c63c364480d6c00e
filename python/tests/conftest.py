import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import torch

# Triton reads this when it is imported, which any use of PyTorch's compiler does.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Every kernel is really compiled, and the user's cache is left alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEGULA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def run_fresh(tmp_path: Path) -> Callable[..., str]:
    """Runs a script in a new interpreter, with a cache that only this test uses, and gives its output."""

    def run(script: str, **settings: str) -> str:
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(script), encoding="utf-8")
        environment = {name: value for name, value in os.environ.items() if name != "TEGULA_LLVM"}
        environment |= {"TEGULA_CACHE_DIR": str(tmp_path / "cache"), **settings}
        # The limit turns a deadlock into a failure.
        finished = subprocess.run(
            [sys.executable, path], env=environment, capture_output=True, text=True, timeout=300
        )
        assert finished.returncode == 0, finished.stderr
        return finished.stdout.strip()

    return run
