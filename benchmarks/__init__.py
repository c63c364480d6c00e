"""Times Tegula's library beside PyTorch and NumPy. Run `python -m benchmarks --help`."""

import os

# Libraries read these as they load, so they are settled before any is imported.
# The first two would hold OpenBLAS to code for another processor.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
# A pool of compiling processes would compete with the calls being timed.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
# NVIDIA's driver would remember a kernel, and spare a first call its compilation.
os.environ["CUDA_CACHE_DISABLE"] = "1"
