"""Evidence kept between runs, so that unchanged code is never run twice."""

import hashlib
import json
import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cnngrader.checks.causes import USUAL_PACKAGES
from cnngrader.collecting.setting import Setting
from cnngrader.evidence import Evidence, Wanted
from cnngrader.reports.files import write_atomically
from cnngrader.submission.reader import Submission

# A new version of any of these can change what a notebook does.
LIBRARIES = re.compile(
    r"cnngrader|keras|tensorflow|jax|jaxlib|torch|numpy|scipy|pandas|pillow|matplotlib|seaborn"
    r"|scikit.(learn|image)|opencv.*|ipython|ipykernel"
)


def libraries(setting: Setting) -> dict[str, str]:
    """The versions that a run depends on here."""
    allowed = {*USUAL_PACKAGES, *setting.assignment.packages}
    found = {"python": ".".join(platform.python_version_tuple()[:2])}
    for each in distributions():
        name = each.name.lower().replace("-", "_")
        if LIBRARIES.fullmatch(name) or name in allowed:
            found.setdefault(name, each.version)
    return found | {"backend": os.environ.get("KERAS_BACKEND") or "tensorflow"}


def conditions(setting: Setting) -> str:
    """All that a run depends on, besides the submission and what the rubric wants collected."""
    assignment = setting.assignment
    facts = [
        setting.mode,
        setting.limits.model_dump(),
        setting.confine,
        setting.dataset and setting.dataset.fingerprint,
        {name: each.path and file_digest(each.path) for name, each in setting.weights.items()},
        [assignment.seed, assignment.gpu, assignment.has_model],
        libraries(setting),
    ]
    return json.dumps(facts, sort_keys=True)


def key_of(submission: Submission, conditions: str) -> str:
    code = [cell.source for cell in submission.cells if cell.kind == "code"]
    files = {name: hashlib.sha256(data).hexdigest() for name, data in submission.files.items()}
    return hashlib.sha256(
        json.dumps([conditions, code, files], sort_keys=True).encode()
    ).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
