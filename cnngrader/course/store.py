"""Evidence kept between runs, so that unchanged code is never run twice."""

import hashlib
import json
import os
import platform
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cnngrader.collecting.setting import Setting
from cnngrader.common.files import file_digest, write_atomically
from cnngrader.common.places import PACKAGE
from cnngrader.evidence import Evidence, Wanted
from cnngrader.facts.causes import USUAL_PACKAGES
from cnngrader.submission.names import is_code
from cnngrader.submission.reader import Submission

# A new version of any of these can change what any notebook does.
ALWAYS_USED = {
    *("python", "backend", "cnngrader", "keras", "tensorflow", "ipython", "ipykernel", "numpy"),
    *("scipy", "pandas", "pillow", "matplotlib", "seaborn", "scikit_learn"),
    "opencv_python_headless",
}
IMPORTED_AS = {"scikit_image": "skimage", "pyyaml": "yaml"}


def libraries(setting: Setting) -> dict[str, str]:
    """The versions that a run may depend on here."""
    backend = os.environ.get("KERAS_BACKEND") or "tensorflow"
    packages = [*USUAL_PACKAGES, *setting.assignment.packages]
    wanted = {*ALWAYS_USED, backend, *map(str.lower, packages)}
    found = {"python": ".".join(platform.python_version_tuple()[:2]), "backend": backend}
    for each in distributions():
        name = (each.name or "").lower().replace("-", "_")
        if (name := IMPORTED_AS.get(name, name)) in wanted:
            found.setdefault(name, each.version)
    return found | {"cnngrader": _collecting_code()}


def _collecting_code() -> str:
    """Installs from git share a version number, so the code that makes evidence stands for it."""
    folders = ("collecting", "confined", "handover", "sandbox")
    files = sorted(path for folder in folders for path in (PACKAGE / folder).rglob("*.py"))
    return _digest([file.read_text("utf-8") for file in files])[:12]


class Keys:
    """Names all that a run depends on, besides what the rubric wants collected."""

    def __init__(self, setting: Setting) -> None:
        assignment, self._libraries = setting.assignment, libraries(setting)
        self._always = {*ALWAYS_USED, self._libraries.get("backend")}
        self._conditions = [
            setting.mode,
            setting.limits.model_dump(),
            setting.confine,
            setting.dataset and setting.dataset.fingerprint,
            {name: each.path and file_digest(each.path) for name, each in setting.weights.items()},
            [assignment.seed, assignment.gpu, assignment.has_model],
        ]

    def of(self, submission: Submission) -> str:
        code = [cell.source for cell in submission.cells if cell.kind == "code"]
        modules = [data for name, data in submission.files.items() if is_code(name)]
        text = b"\n".join([*map(str.encode, code), *modules]).lower()
        # Installing a package for one student must not run the whole class again.
        used = {
            name: version
            for name, version in self._libraries.items()
            if name in self._always or name.encode() in text
        }
        # Of several saved models, the one that is named after the notebook is measured.
        several = sum(name.lower().endswith(".keras") for name in submission.files) > 1
        name = several and submission.file_name
        return _digest([self._conditions, used, code, _files(submission), name])


def work_digest(submission: Submission) -> str:
    """Of what was handed in, prose included."""
    return _digest([[cell.source for cell in submission.cells], _files(submission)])[:16]


def _files(submission: Submission) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in submission.files.items()}


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


class Run(BaseModel):
    format: Literal[1] = 1
    evidence: Evidence
    shared: bool  # other submissions ran beside it, or it had only a part of the machine

    def covers(self, wanted: Wanted) -> bool:
        had = self.evidence.wanted
        return (
            {*wanted.variables} <= {*had.variables}
            and {*wanted.models} <= {*had.models}
            and all(had.calls.get(name) == cases for name, cases in wanted.calls.items())
        )

    def evidence_for(self, submission: Submission) -> Evidence:
        """The stored outputs among this submission's own prose."""
        ran = (cell for cell in self.evidence.cells if cell.kind == "code")
        cells = [next(ran) if cell.kind == "code" else cell for cell in submission.cells]
        return self.evidence.model_copy(update={"cells": cells, "file_name": submission.file_name})


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> Run | None:
        try:
            return Run.model_validate(json.loads((self._folder / f"{key}.json").read_bytes()))
        except (FileNotFoundError, ValueError):  # a damaged one only costs a run
            return None

    def put(self, key: str, run: Run) -> None:
        write_atomically(self._folder / f"{key}.json", json.dumps(run.model_dump()))
