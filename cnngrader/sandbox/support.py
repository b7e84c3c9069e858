"""Whether this system can confine a child."""

import sys
from functools import cache

OLDEST_LANDLOCK = 3  # the first to guard truncation


@cache
def why_unavailable() -> str | None:
    """None when this system can confine."""
    if sys.platform != "linux":
        return "confinement needs Linux"
    import py_landlock

    try:
        if py_landlock.get_abi_version() < OLDEST_LANDLOCK:
            return "confinement needs Linux 6.2 or later"
    except py_landlock.LandlockError:
        return "Landlock is missing from this Linux kernel, or turned off"
    try:
        import pyseccomp  # noqa: F401
    except (RuntimeError, OSError):
        return "the system library libseccomp is not installed"
    return None
