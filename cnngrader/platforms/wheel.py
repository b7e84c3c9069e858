"""A wheel of the running cnngrader, made the same way from a checkout and from an installation."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.wheel import WheelBuilder

from cnngrader.common.places import PACKAGE, SHIPPED, STARTER

# A checkout's top folder. A wheel has what we need of it inside the package.
TOP = SHIPPED.parent
_FILES = ("action.yml", "pyproject.toml")


def write_wheel(folder: Path) -> Path:
    """Lays the files out as a checkout has them, for the build backend."""
    with TemporaryDirectory() as name:
        checkout = Path(name)
        for tree in (PACKAGE, SHIPPED):
            shutil.copytree(
                tree, checkout / tree.name, ignore=_left_out, copy_function=shutil.copyfile
            )
        for file in _FILES:
            shutil.copyfile(TOP / file, checkout / file)
        (checkout / "README.md").touch()
        return Path(next(iter(WheelBuilder(name).build(directory=str(folder)))))


def _left_out(_: str, names: list[str]) -> list[str]:
    return [
        name
        for name in names
        if name in ("__pycache__", SHIPPED.name, *_FILES)
        or name.startswith(".")
        or (name.endswith(".ipynb") and name != STARTER)  # any other may be a solution
    ]
