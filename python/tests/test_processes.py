"""What needs a fresh interpreter: imports, code generation, threads and fork."""

from collections.abc import Callable

RunFresh = Callable[..., str]


def test_importing_loads_no_other_library(run_fresh: RunFresh) -> None:
    script = "import sys, tegula; print({'llvmlite', 'numpy', 'torch'} & set(sys.modules))"
    assert run_fresh(script) == "set()"


def test_threads_compile_and_launch_the_same_kernels(run_fresh: RunFresh) -> None:
    script = """
        import threading, numpy as np, tegula
        from concurrent.futures import ThreadPoolExecutor

        threading.stack_size(256 << 10)
        together = threading.Barrier(6)

        def work(number):
            together.wait()
            for size in (3, 70) * 5:
                a, c = np.full((2, size, size), number, np.float32)
                tegula.kernels.matmul(a, a, c)
                assert (c == size * number**2).all()
                tegula.kernels.add(a, a, c)
                assert (c == 2 * number).all()
            return number

        with ThreadPoolExecutor(6) as pool:
            print(*pool.map(work, range(6)))
    """
    assert run_fresh(script) == "0 1 2 3 4 5"


def test_other_threads_run_during_a_launch(run_fresh: RunFresh) -> None:
    script = """
        import sys, threading, numpy as np, tegula

        a, c = np.ones((2, 200, 200), np.float32)
        tegula.kernels.matmul(a, a, c)
        sys.setswitchinterval(1e6)  # the GIL now changes hands only when it is released
        go, ran = threading.Event(), []
        threading.Thread(target=lambda: ran.append(go.wait())).start()
        go.set()
        while not ran:
            tegula.kernels.matmul(a, a, c)
        print(ran)
    """
    assert run_fresh(script) == "[True]"


def test_forked_children_launch_and_compile(run_fresh: RunFresh) -> None:
    script = """
        import multiprocessing, numpy as np, tegula

        def work(kernel):
            x, y = np.full((2, 512, 1024), -3, np.float32)
            kernel(x, y)
            return float(y.min()), float(y.max())

        work(tegula.kernels.copy)  # starts the pool of threads, which a child does not inherit
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(work, [tegula.kernels.copy, tegula.kernels.cumsum]), work(tegula.kernels.cummax))
    """
    assert run_fresh(script) == "(-3.0, -3.0) (-3072.0, -3.0) (-3.0, -3.0)"
