"""Whether this system can confine a child."""

import sys
from functools import cache


def landlock_version() -> int:
    """0 where there is none. Every version will do: seccomp closes what the older ones leave."""
    import py_landlock

    try:
        return int(py_landlock.get_abi_version())
    except py_landlock.LandlockError:
        return 0


@cache
def why_unavailable() -> str | None:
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
