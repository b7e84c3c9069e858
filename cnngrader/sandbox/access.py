"""What a child may read, and whether this system can enforce it.

Landlock enforces it where the kernel has it. Elsewhere, a grader that is root in a throwaway
container can run children as a guest user, with file modes that close what is hidden.
"""

import os
import site
import stat
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from glob import glob
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import TypedDict

from cnngrader.common.places import PACKAGE, home
from cnngrader.sandbox.gpus import cuda_files

SYSTEM = """
    /bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/local/lib /usr/local/cuda*
    /usr/local/nvidia /usr/share/fonts /usr/local/share/fonts /usr/share/fontconfig
    /usr/share/locale /usr/share/zoneinfo
    /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/httpd/mime.types /etc/apache2/mime.types
    /etc/httpd/conf/mime.types /etc/os-release /etc/fonts /etc/passwd /etc/group /etc/nsswitch.conf
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/devices /proc/modules /proc/driver/nvidia
    /proc/sys/vm/overcommit_memory /proc/sys/vm/mmap_min_addr
    /sys/devices/system /sys/devices/pci* /sys/bus/pci /sys/module/nvidia*
    /sys/kernel/mm/transparent_hugepage /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max
    /dev/random /dev/urandom
"""

NOBODY = 65534
_one_job_at_a_time = threading.Lock()  # all jobs are the same user


def landlock_version() -> int:
    """0 where there is none. Any version will do: seccomp covers the gaps of the older ones."""
    import py_landlock

    try:
        return int(py_landlock.get_abi_version())
    except py_landlock.LandlockError:
        return 0


@cache
def why_cannot_confine() -> str | None:
    """None when this system can confine."""
    if sys.platform != "linux":
        return "confinement needs Linux"
    if not landlock_version():
        return "Landlock is missing from this Linux kernel, or turned off"
    try:
        import pyseccomp  # noqa: F401
    except (RuntimeError, OSError):
        return "the system library libseccomp is not installed"
    return None


class Grants(TypedDict):
    read: list[str]
    listed: list[str]  # folders whose entries can be listed but not read
    landlock: int  # the version whose rights enforce this


def shared_grants(hidden: Iterable[Path]) -> Grants:
    """What every child may read. The nearest allowed or hidden folder above a file decides."""
    checkout = [PACKAGE.parent] if (PACKAGE.parent / "pyproject.toml").exists() else []
    user_packages = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    libraries: list[str] = [sysconfig.get_path("stdlib"), *site.getsitepackages(), *user_packages]
    added = _added_to(libraries)
    installed = [folder for folder in added if any(folder.glob("*.dist-info"))]
    importable = {Path(path).resolve() for path in libraries} | set(installed)
    # An editable install leaves a copy of the rubrics among the packages too.
    copies = [library / PACKAGE.name for library in importable]
    closed = {path.resolve() for path in [*hidden, *checkout, PACKAGE, *copies, home()]}
    above_closed = {parent for path in closed for parent in path.parents}
    # A project that is installed in place may keep anything beside its code, solutions too.
    projects = [folder for folder in added if folder not in importable | closed]
    code = [*_editable_packages(), *(entry for folder in projects for entry in _code_in(folder))]
    installation = [
        Path(prefix, name)
        for prefix in (sys.prefix, sys.base_prefix)
        for name in ("bin", "lib", "lib64", "pyvenv.cfg")
    ]
    system = [Path(path) for pattern in SYSTEM.split() for path in glob(pattern)]  # noqa: PTH207

    grants = Grants(read=[], listed=list(map(str, projects)), landlock=landlock_version())
    wanted = {path.resolve() for path in [*importable, *installation, *system, *code]}
    cuda = {path.resolve() for path in cuda_files()}
    pending = [*wanted, *(path for path in cuda if wanted.isdisjoint(path.parents))]
    while pending:
        path = pending.pop()
        if path in closed or not path.exists():
            continue
        if path not in above_closed:
            grants["read"].append(str(path))
            continue
        # Landlock can only allow, so a folder with something hidden in it is allowed in pieces.
        pending += [entry for entry in path.iterdir() if not entry.is_symlink()]
        if path in importable:
            grants["listed"].append(str(path))
    return grants


def _added_to(libraries: list[str]) -> list[Path]:
    """The folders that `.pth` files name, and any others that hold installed packages."""
    named = [
        file.parent / line.strip()
        for library in libraries
        for file in Path(library).glob("*.pth")
        for line in file.read_text("utf-8-sig", errors="replace").splitlines()
        if line.strip() and not line.startswith(("#", "import ", "import\t"))
    ]
    others = [path for path in map(Path, sys.path[1:]) if any(path.glob("*.dist-info"))]
    return [folder.resolve() for folder in [*named, *others] if os.path.isdir(folder)]  # noqa: PTH112


def _code_in(folder: Path) -> list[Path]:
    """Its modules and packages."""
    modules = [path for suffix in all_suffixes() for path in folder.glob(f"*{suffix}")]
    return [*modules, *(marker.parent for marker in folder.glob("*/__init__.py"))]


def _editable_packages() -> list[Path]:
    """Those for which setuptools' `.pth` file installs a finder, in place of naming a folder."""
    finders = [
        module for name, module in sys.modules.copy().items() if name.startswith("__editable__")
    ]
    places = [Path(place) for each in finders for place in vars(each).get("MAPPING", {}).values()]
    return [place if place.is_dir() else place.with_suffix(".py") for place in places]


@contextmanager
def guest_access(scratch: Path, readable: Sequence[Path], hidden: Iterable[Path]) -> Iterator[None]:
    """Give the guest a fresh scratch folder and the readable paths, until the block ends."""
    with _one_job_at_a_time, ExitStack() as undo:
        for path in [scratch, *scratch.rglob("*")]:
            os.lchown(path, NOBODY, NOBODY)
        undo.callback(scratch.chmod, 0o700)
        undo.callback(os.chown, scratch, os.getuid(), os.getgid())
        for path, others in _rights(scratch, readable, hidden).items():
            with suppress(FileNotFoundError):
                mode = stat.S_IMODE(path.stat().st_mode)
                path.chmod(mode & 0o7700 | others)
                undo.callback(path.chmod, mode)
        yield


def _rights(scratch: Path, readable: Sequence[Path], hidden: Iterable[Path]) -> dict[Path, int]:
    """Each path's group and other bits. A hidden folder opens only along the job's own paths."""
    closed = {path.resolve() for path in [*hidden, PACKAGE, home()]}
    opened = [path for path in readable if closed & {path, *path.parents}]
    ancestors = {
        folder
        for path in [scratch, *opened]
        for folder in path.parents
        if closed & {folder, *folder.parents}
    }
    siblings = {
        entry for folder in ancestors for entry in folder.iterdir() if not entry.is_symlink()
    }
    return (
        dict.fromkeys(closed | siblings, 0)
        | dict.fromkeys(ancestors, 0o011)
        | dict.fromkeys(opened, 0o055)
    )
