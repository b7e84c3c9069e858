"""A wheel of the running cnngrader, made the same way from a checkout and from an installation."""

import base64
import hashlib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from cnngrader.common.places import PACKAGE, SHIPPED

# A checkout's top folder. A wheel has what we need of it inside the package.
TOP = SHIPPED.parent


def write_wheel(folder: Path) -> Path:
    project = tomllib.loads((TOP / "pyproject.toml").read_text("utf-8"))
    about = project["project"]
    stem = f"{about['name']}-{about['version']}"
    added = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    places = {"cnngrader": PACKAGE} | {inside: TOP / name for name, inside in added.items()}
    found = sorted(file for place in places.items() for file in _files(*place))
    files = {name: path.read_bytes() for name, path in found}
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in _metadata(about).items()}
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*lines, f"{record},,\n"]).encode()
    wheel = folder / f"{stem}-py3-none-any.whl"
    with ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            add_to_zip(archive, name, content)
    return wheel


def add_to_zip(archive: ZipFile, name: str, content: bytes, mode: int = 0o644) -> None:
    """With no date, so that the same files give the same zip, and with Unix rights anywhere."""
    entry = ZipInfo(name)
    entry.create_system, entry.external_attr = 3, (0o100000 | mode) << 16
    archive.writestr(entry, content, ZIP_DEFLATED)


def _files(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    if path.is_dir():
        for entry in sorted(path.iterdir()):
            if entry.name != "__pycache__" and not entry.name.startswith("."):
                yield from _files(f"{name}/{entry.name}", entry)
    elif path.suffix != ".ipynb" or path.name == "starter.ipynb":  # any other may be a solution
        yield name, path


def _metadata(about: dict[str, Any]) -> dict[str, str]:
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {about['name']}",
        f"Version: {about['version']}",
        f"Requires-Python: {about['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in about["dependencies"]),
    ]
    groups = {"console_scripts": about["scripts"], **about["entry-points"]}
    return {
        "METADATA": "\n".join(fields) + "\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: cnngrader\nRoot-Is-Purelib: true\n"
        "Tag: py3-none-any\n",
        "entry_points.txt": "".join(
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
            for group, entries in groups.items()
        ),
    }


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
