"""What the tests that run children as another Unix user share."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

needs_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="only root can change user"
)


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def python_home_for_anyone(folder):
    """Root's Python often lies in root's home, where another user could import nothing."""
    library = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(
        library,
        folder / "lib" / library.name,
        ignore=shutil.ignore_patterns("test", "site-packages", "config-*", "*.opt-?.pyc"),
        copy_function=link_or_copy,
    )
    return str(folder)
