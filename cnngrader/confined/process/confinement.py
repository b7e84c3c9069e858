"""Confines this process for good, with Landlock and seccomp. Linux only."""

import ctypes
import errno
import os
import shutil
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cnngrader.sandbox.access import NOBODY, Grants

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 4, 36, 38
CAPABILITY_VERSION = 0x20080522
# The first versions of Landlock that let a file move between folders, and that guard truncation.
ALLOWS_MOVES, GUARDS_TRUNCATION = 2, 3


def prctl(option: int, value: int) -> None:
    _libc("prctl", option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def confine(shared: Grants, readable: Sequence[str], scratch: Path) -> None:
    """Call this while the process has one thread: other running threads would stay free."""
    from cnngrader.confined.process.syscalls import restrict_syscalls

    prctl(PR_SET_NO_NEW_PRIVS, 1)
    _restrict_files(shared, readable, scratch)
    _libc("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    restrict_syscalls(guard_truncation=shared["landlock"] < GUARDS_TRUNCATION)
    if shared["landlock"] < GUARDS_TRUNCATION:
        vars(os)["truncate"] = _truncate_by_opening
    if shared["landlock"] < ALLOWS_MOVES:
        vars(os).update(rename=_or_by_copying(os.rename), replace=_or_by_copying(os.replace))


def _truncate_by_opening(path: Any, length: int) -> None:
    """Replaces `truncate`, which old Landlock cannot check, by `open`, which it can."""
    with open(path, "r+b", closefd=not isinstance(path, int)) as file:
        file.truncate(length)


def _or_by_copying(rename: Callable[..., None]) -> Callable[..., None]:
    """The oldest Landlock refuses every move between folders, so copy and delete instead."""

    def move(src: Any, dst: Any, **folders: Any) -> None:
        try:
            rename(src, dst, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or folders:
                raise
            if Path(src).is_dir() and not Path(src).is_symlink():
                with suppress(FileNotFoundError):
                    Path(dst).rmdir()  # a folder may replace only an empty one
                shutil.copytree(src, dst, symlinks=True)
                shutil.rmtree(src)
            else:
                Path(dst).unlink(missing_ok=True)
                shutil.copy(src, dst, follow_symlinks=False)
                Path(src).unlink()

    return move


def _restrict_files(shared: Grants, readable: Sequence[str], scratch: Path) -> None:
    import py_landlock as landlock
    from py_landlock import AccessFs as Access
    from py_landlock.abi import ABIVersion, get_supported_fs, get_supported_scope

    version = ABIVersion(shared["landlock"])
    everything = get_supported_fs(version)
    read_file = Access.READ_FILE | Access.EXECUTE
    read = read_file | Access.READ_DIR
    device = everything & (Access.READ_FILE | Access.WRITE_FILE | Access.IOCTL_DEV)
    cards = [*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")]
    ruleset = landlock.create_ruleset(
        landlock.RulesetAttr(everything, 0, get_supported_scope(version))
    )

    def allow(path: str | Path, access: int) -> int:
        descriptor = os.open(path, os.O_PATH)
        landlock.add_rule(ruleset, landlock.PathBeneathAttr(access, descriptor))
        return descriptor

    for path in [*shared["read"], *readable]:
        if os.path.exists(path):  # noqa: PTH110
            os.close(allow(path, read if os.path.isdir(path) else read_file))  # noqa: PTH112
    for path in shared["listed"]:
        os.close(allow(path, Access.READ_DIR))
    for special in [Path("/dev/null"), Path("/dev/zero"), *cards]:
        os.close(allow(special, device))
    os.close(allow(scratch, everything & ~(Access.MAKE_BLOCK | Access.MAKE_CHAR)))
    # These stay open, or Linux may drop the folder from its cache and the rule with it.
    allow("/proc/self", read)
    if cards:  # CUDA names its threads here
        allow("/proc/self/task", everything & (Access.WRITE_FILE | Access.TRUNCATE))
    landlock.restrict_self(ruleset, None)
    os.close(ruleset)


def _libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function} failed")


def become_guest() -> None:
    from cnngrader.confined.process.syscalls import restrict_syscalls

    prctl(PR_SET_NO_NEW_PRIVS, 1)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    # Changing user cleared both. The second gives the process its own /proc/self back.
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    prctl(PR_SET_DUMPABLE, 1)
    with suppress(OSError):  # a system without Landlock may lack seccomp too
        restrict_syscalls()
