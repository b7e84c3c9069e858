"""Which files every child may read. The nearest listed folder above a file decides."""

import site
import sys
import sysconfig
from collections.abc import Iterable
from glob import glob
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
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), *user_packages]
    importable = {Path(path).resolve() for path in libraries}
    # An editable install leaves a copy of the rubrics among the packages too.
    copies = [library / PACKAGE.name for library in importable]
    closed = {path.resolve() for path in [*hidden, *checkout, PACKAGE, *copies, home()]}
    above_closed = {parent for path in closed for parent in path.parents}
    installation = [
        Path(prefix, name)
        for prefix in (sys.prefix, sys.base_prefix)
        for name in ("bin", "lib", "lib64", "pyvenv.cfg")
    ]
    system = [Path(path) for pattern in SYSTEM.split() for path in glob(pattern)]  # noqa: PTH207

    grants = Grants(read=[], listed=[], landlock=landlock_version())
    wanted = {path.resolve() for path in [*importable, *installation, *system]}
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
