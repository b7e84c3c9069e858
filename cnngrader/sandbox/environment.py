"""The environment variables that a child gets: a short list of the grader's, and its own."""

import ctypes
import os
import site
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from cnngrader.sandbox.gpus import cuda_toolkits

PASSED_ON = """
    KERAS_BACKEND CUDA_* NVIDIA_VISIBLE_DEVICES LD_LIBRARY_PATH DYLD_LIBRARY_PATH XLA_*
    JAX_PLATFORMS TF_XLA_FLAGS TF_ENABLE_ONEDNN_OPTS OPENBLAS_* LANG LANGUAGE LC_* TZ
    PYTHONPATH PYTHONHOME PYTHONDONTWRITEBYTECODE SYSTEMROOT COMSPEC PATHEXT
"""
# malloc maps and unmaps only blocks over the first size, and keeps the second of freed memory.
MMAP_THRESHOLD, TRIM_THRESHOLD = 32 * 2**20, 256 * 2**20
M_MMAP_THRESHOLD, M_TRIM_THRESHOLD = -3, -1
FIXED = {
    "TF_CPP_MIN_LOG_LEVEL": "1",  # warnings say why a card cannot be used
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # Its pool would be restarted in every fork and spin there. Keras does not use it.
    "OPENBLAS_NUM_THREADS": "1",
    # PyTorch's threads otherwise spin while they wait. With more of them than free cores, as in a
    # class, a small network then trains a hundred times slower.
    "GOMP_SPINCOUNT": "1000",
    # joblib's workers need /dev/shm, so scikit-learn's `n_jobs` runs in one process.
    "JOBLIB_MULTIPROCESSING": "0",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",  # the order of a set of class names
    # Fewer page faults, in forking and in training: huge pages, and freed tensors are kept.
    "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={MMAP_THRESHOLD}"
    f":glibc.malloc.trim_threshold={TRIM_THRESHOLD}",
}
THREAD_CAPS = [
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OMP_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "NPROC",  # XLA, and so JAX
]


def restore_malloc_thresholds() -> None:
    """TensorFlow lowers both when it first reads a generator. Each step then maps tensors anew."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD)
        mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD)


def passed_on() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in PASSED_ON.split())
    }


def starting_environment(folder: Path) -> dict[str, str]:
    """For a new interpreter whose private files go in `folder`."""
    compilers = [str(toolkit / "bin") for toolkit in cuda_toolkits()]
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.defpath, *compilers])
    user_packages = {"PYTHONUSERBASE": site.getuserbase()}  # its default would move with HOME
    return passed_on() | FIXED | user_packages | {"PATH": programs} | homes(folder)


def homes(folder: Path) -> dict[str, str]:
    """Make the folders that libraries write to, and name them."""
    home, temporary = folder / "home", folder / "tmp"
    (home / ".keras").mkdir(parents=True, exist_ok=True)  # or Keras would turn to /tmp
    temporary.mkdir(exist_ok=True)
    return {
        **dict.fromkeys(["HOME", "USERPROFILE"], str(home)),
        **dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(temporary)),
        "KERAS_HOME": str(home / ".keras"),
        "MPLCONFIGDIR": str(home / ".matplotlib"),
        "IPYTHONDIR": str(home / ".ipython"),
    }
