"""The seccomp filter: it closes what Landlock leaves open."""

import errno
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

import pyseccomp as seccomp
from pyseccomp import MASKED_EQ, NE, Arg

REFUSED = """
    connect ptrace process_vm_readv process_vm_writev process_madvise kcmp
    pidfd_getfd pidfd_send_signal tkill rt_sigqueueinfo rt_tgsigqueueinfo
    shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink
    add_key keyctl request_key inotify_add_watch fanotify_init syslog
    io_uring_setup bpf perf_event_open userfaultfd unshare setns migrate_pages move_pages
"""
# These report success and do nothing, because ordinary code needs them not to fail: copying files
# sets their attributes, and ZMQ sets its scheduling. A filter cannot see paths, so it cannot allow
# them for the job's own files alone. No process leaves its group, as that is how a job is killed.
IGNORED = """
    chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr setsid setpgid
    setpriority ioprio_set sched_setattr sched_setparam sched_setscheduler sched_setaffinity
"""
# Newer than RHEL 9's libseccomp has names for, such as process_mrelease, fchmodat2 and setxattrat.
# Libraries fall back on older calls.
UNKNOWN = range(448, 480)
INT = 0xFFFFFFFF  # Linux ignores the upper half of an `int` argument, so rules must too
CLONE_NEWUSER, CLONE_PARENT = 0x10000000, 0x8000
F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY = 8, 15, 1024, 1026
FIOSETOWN, SIOCSPGRP = 0x8901, 0x8902
IOCTL_WRITES, IOCTL_FAMILY = 0x40000000, 0xFF00


def _common_rules() -> Any:
    rules = seccomp.SyscallFilter(seccomp.ALLOW)

    def refuse(call: str | int, *conditions: Arg, code: int = errno.EPERM) -> None:
        rules.add_rule(seccomp.ERRNO(code), call, *conditions)

    for name in REFUSED.split():
        refuse(name)
    for name in IGNORED.split():
        refuse(name, code=0)
    for call in ["clone3", *UNKNOWN]:
        refuse(call, code=errno.ENOSYS)
    refuse("fallocate", code=errno.EOPNOTSUPP)  # it fills a disk faster than the watchdog checks
    for flag in (CLONE_NEWUSER, CLONE_PARENT):
        refuse("clone", Arg(0, MASKED_EQ, flag, flag))

    # CUDA listens on a Unix socket. Only datagrams can reach an address without `connect`.
    for name in ("socket", "socketpair"):
        refuse(name, Arg(0, NE, socket.AF_UNIX))
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            refuse(name, Arg(1, MASKED_EQ, 0xF, kind))

    refuse("prlimit64", Arg(0, NE, 0))
    for command in (F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY):
        refuse("fcntl", Arg(1, MASKED_EQ, INT, command))
    for command in (FIOSETOWN, SIOCSPGRP):
        refuse("ioctl", Arg(1, MASKED_EQ, INT, command))
    for family in b"fvX":  # the flags and attributes of files, as `chattr` sets them
        refuse("ioctl", Arg(1, MASKED_EQ, IOCTL_WRITES | IOCTL_FAMILY, IOCTL_WRITES | family << 8))
    return rules


_RULES = _common_rules()  # made once, in the fork server


def restrict_syscalls(*, guard_truncation: bool = False) -> None:
    if guard_truncation:  # the ways to empty a file without opening it to write
        _RULES.add_rule(seccomp.ERRNO(errno.EPERM), "truncate")
        _RULES.add_rule(seccomp.ERRNO(errno.ENOSYS), "openat2")  # a filter cannot see its flags
        for call, flags in (("open", 1), ("openat", 2)):
            for mode in (os.O_RDONLY, os.O_ACCMODE):  # the second neither reads nor writes
                empties = Arg(flags, MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, mode | os.O_TRUNC)
                _RULES.add_rule(seccomp.ERRNO(errno.EPERM), call, empties)
    for name in ("kill", "tgkill"):
        _RULES.add_rule(seccomp.ERRNO(errno.EPERM), name, Arg(0, NE, os.getpid()))
    _RULES.load()
    vars(os)["utime"] = partial(_fail_if_missing, os.utime)


def _fail_if_missing(utime: Callable[..., None], path: Any, *times: Any, **options: Any) -> None:
    """`Path.touch` makes a file only once `utime` has failed, which an ignored call never does."""
    place = {name: value for name, value in options.items() if name not in ("times", "ns")}
    os.stat(path, **place)  # noqa: PTH116
    utime(path, *times, **options)
