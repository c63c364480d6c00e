"""What needs a fresh interpreter: imports, code generation, threads and fork."""

from collections.abc import Callable

RunFresh = Callable[..., str]

ADD = """
import sys, numpy as np, tegula
x, y = np.ones((2, 17, 65), np.float32)
try:
    tegula.kernels.add(x, x, y)
    print(y.min(), y.max(), "llvmlite" in sys.modules)
except tegula.Error as error:
    print(error)
"""


def test_importing_loads_no_other_library(run_fresh: RunFresh) -> None:
    script = "import sys, tegula; print({'llvmlite', 'numpy', 'torch'} & set(sys.modules))"
    assert run_fresh(script) == "set()"


def test_llvmlite_compiles_once_and_then_the_cache_serves(run_fresh: RunFresh) -> None:
    assert run_fresh(ADD) == "2.0 2.0 True"
    assert run_fresh(ADD) == "2.0 2.0 False"


def test_a_chosen_llvm_wins_over_llvmlite(run_fresh: RunFresh) -> None:
    assert "no-such-llvm.so" in run_fresh(ADD, TEGULA_LLVM="no-such-llvm.so")


def test_a_broken_llvmlite_is_an_error(run_fresh: RunFresh) -> None:
    assert "llvmlite" in run_fresh("import sys; sys.modules['llvmlite'] = None" + ADD)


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


def test_fork_and_interrupt_in_mid_compilation(run_fresh: RunFresh) -> None:
    script = """
        import os, signal, threading, time, llvmlite.binding as llvm, numpy as np, tegula

        x, y = np.ones((2, 4, 9), np.float32)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
        compiling = threading.Event()
        llvm.ffi.register_lock_callback(lambda: compiling.set() or time.sleep(0.01), lambda: None)

        def disturb():
            compiling.wait()
            os.kill(os.getpid(), signal.SIGINT)
            if not (child := os.fork()):
                tegula.kernels.cumsum(x, y)
                os._exit(int(y.max()))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

        thread = threading.Thread(target=disturb)
        try:
            thread.start()
            tegula.kernels.add(x, x, y)
            threading.Event().wait()
        except KeyboardInterrupt:
            thread.join()
            print(y.min())
    """
    assert run_fresh(script).split() == ["9", "2.0"]
