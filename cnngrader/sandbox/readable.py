"""Which files every child may read. The nearest listed folder above a file decides."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from glob import glob
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import TypedDict

from cnngrader.common.places import PACKAGE, home
from cnngrader.sandbox.gpus import cuda_files
from cnngrader.sandbox.support import landlock_version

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


class Grants(TypedDict):
    read: list[str]
    listed: list[str]  # only the names in them can be seen
    landlock: int  # the version whose rights enforce this


def shared_grants(hidden: Iterable[Path]) -> Grants:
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
