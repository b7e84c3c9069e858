"""The machine's NVIDIA cards, and the CUDA files that a child needs in order to use them."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

DEVICES = Path("/dev")
DRIVER_SECONDS = 60
COUNT_CARDS = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""
TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_DIR", "CONDA_PREFIX")
# What XLA needs of a toolkit to compile a training step.
TOOLKIT_PARTS = ("nvvm", "targets", "bin/ptxas", "bin/nvlink", "bin/fatbinary")


@cache
def wake_driver() -> int:
    """Start CUDA once, unconfined, and return the number of cards that it sees.

    On a freshly booted host this makes /dev/nvidia-uvm, through a setuid helper that a confined
    child cannot run. It is done in a process of its own, since CUDA does not survive a fork.
    """
    with suppress(subprocess.SubprocessError, ValueError):
        command = [sys.executable, "-I", "-S", "-c", COUNT_CARDS]
        return int(subprocess.run(command, capture_output=True, timeout=DRIVER_SECONDS).stdout)
    return 0


def gpu_cards() -> list[str]:
    """The cards that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    # Under WSL 2 only the driver knows of a card. Where the driver is broken, only /dev does.
    count = wake_driver() or len(list(DEVICES.glob("nvidia[0-9]*")))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not count:
        return [str(number) for number in range(count)]
    return [card for card in visible.split(",") if card and card != "-1"]


def cuda_toolkits() -> list[Path]:
    """Those that the environment points to, as `module load` or conda leaves it."""
    compiler = shutil.which("ptxas")
    candidates = [
        *(Path(os.environ[name]) for name in TOOLKIT_VARIABLES if name in os.environ),
        *map(Path, re.findall(r"cuda_data_dir=(\S+)", os.environ.get("XLA_FLAGS", ""))),
        *([Path(compiler).resolve().parents[1]] if compiler else []),
        *(folder.parent for folder in _library_folders()),
        Path(sys.prefix),
    ]
    found = [
        path for path in candidates if path.is_absolute() and os.access(path / "nvvm", os.X_OK)
    ]
    return list(dict.fromkeys(found))


def cuda_files() -> list[Path]:
    """Libraries are named one by one: a folder on LD_LIBRARY_PATH may hold anything else too."""
    toolkits = cuda_toolkits()
    folders = [*_library_folders(), *(kit / name for kit in toolkits for name in ("lib", "lib64"))]
    return [
        *(file for folder in folders for file in _libraries_in(folder)),
        *(kit / part for kit in toolkits for part in TOOLKIT_PARTS),
    ]


def _library_folders() -> list[Path]:
    folders = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    return [folder for folder in folders if folder.is_absolute()]


def _libraries_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        files = folder.iterdir()
        return [file for file in files if re.search(r"\.so[.\d]*$", file.name) and file.is_file()]
    return []
