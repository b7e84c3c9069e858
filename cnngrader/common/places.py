"""Where cnngrader's files and data live, and Keras' settings, read without importing it."""

import os
from pathlib import Path

from platformdirs import user_data_path

PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, beside it in a checkout.
SHIPPED = next(path for at in (PACKAGE, PACKAGE.parent) if (path := at / "assignments").is_dir())
# The files in an assignment's folder.
RUBRIC_FILE, STARTER, CHECKS_FILE = "assignment.toml", "starter.ipynb", "checks.py"
STARTERS = "starters"  # a folder, in place of STARTER where there are several notebooks
RECORDINGS = "recordings"  # a folder: what each trial returned on the solution
DATA = "data"  # notebooks load an image folder as data/NAME


def starter_name(notebook: str | None) -> str:
    """Within the assignment's folder. `notebook` is one of several that the assignment expects."""
    return f"{STARTERS}/{notebook}.ipynb" if notebook else STARTER


def solution_path(folder: Path, notebook: str | None = None) -> Path:
    """Outside the assignment's folder, which is copied to platforms and may reach students."""
    beside = SHIPPED if folder.parent == SHIPPED else folder
    name = f"{folder.name}/{notebook}" if notebook else folder.name
    return beside.parent / "solutions" / f"{name}.ipynb"


def home() -> Path:
    """For data sets, weights and caches."""
    return Path(os.environ.get("CNNGRADER_HOME") or user_data_path("cnngrader")).resolve()


def backend_name() -> str:
    return os.environ.get("KERAS_BACKEND") or "tensorflow"


def keras_cache() -> Path:
    """Where Keras keeps what the user has downloaded with it."""
    return Path(os.environ.get("KERAS_HOME") or "~/.keras").expanduser()
