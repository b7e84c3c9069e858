"""Stored runs, under keys that name all they depend on, so that unchanged code runs only once."""

import hashlib
import json
import platform
from contextlib import suppress
from importlib.metadata import distributions, packages_distributions
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cnngrader.common.files import code_digest, file_digest, fingerprint, write_atomically
from cnngrader.common.places import backend_name, home
from cnngrader.grading.blame import TORCH_PACKAGES, USUAL_PACKAGES, is_reusable, may_do_better_alone
from cnngrader.records.evidence import Evidence, Wanted
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.environment import passed_on
from cnngrader.submissions.names import SAVED_MODELS, is_code
from cnngrader.submissions.reader import Submission

# A new version of any of these can change what any notebook does.
ALWAYS_USED = {
    *("python", "backend", "cnngrader", "keras", "tensorflow", "ipython", "ipykernel", "numpy"),
    *("scipy", "pandas", "pillow", "matplotlib", "seaborn", "scikit_learn"),
    "opencv_python_headless",
}
ARITHMETIC = ("TF_", "XLA_", "JAX_", "OPENBLAS_")
IMPORTED_AS = {"scikit_image": "skimage", "pyyaml": "yaml"}
CHECKS_KEPT = 20


def libraries(config: RunConfig) -> dict[str, str]:
    """The versions that a run may depend on here."""
    backend, extra = backend_name(), config.assignment.packages
    providers = packages_distributions() if extra else {}  # which is slow
    imported_as = IMPORTED_AS | {
        _normalized(project): name.lower() for name in extra for project in providers.get(name, [])
    }
    extra = [*extra, *(TORCH_PACKAGES if "torch" in config.assignment.frameworks else ())]
    wanted = {*ALWAYS_USED, backend, *map(str.lower, [*USUAL_PACKAGES, *extra])}
    found = {"python": ".".join(platform.python_version_tuple()[:2]), "backend": backend}
    for each in distributions():
        with suppress(FileNotFoundError, KeyError):  # an empty folder that an uninstall left behind
            name = _normalized(each.name or "")
            if (name := imported_as.get(name, name)) in wanted:
                found.setdefault(name, each.version)
    return found | {"cnngrader": code_digest()}


def _normalized(project: str) -> str:
    return project.lower().replace("-", "_")


class Keys:
    """A key leaves out what the rubric wants collected, which `Run.covers` checks instead."""

    def __init__(self, config: RunConfig) -> None:
        assignment, self._libraries = config.assignment, libraries(config)
        self._always = {*ALWAYS_USED, self._libraries.get("backend")}
        self._conditions = [
            config.mode,
            config.limits.model_dump(),
            config.confine,
            # Only the environment variables that change how numbers are computed.
            {name: value for name, value in passed_on().items() if name.startswith(ARITHMETIC)},
            config.dataset and config.dataset.fingerprint,
            {name: each.path and file_digest(each.path) for name, each in config.weights.items()},
            {name: base.model_dump() for name, base in config.bases.items()},
            [assignment.seed, assignment.gpu, assignment.has_model, assignment.frameworks],
            [[part.part, part.wanted.model_dump()] for part in assignment.parts if part.part],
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
        several = sum(name.lower().endswith(SAVED_MODELS) for name in submission.files) > 1
        name = several and submission.file_name
        notebooks = [cell.notebook for cell in submission.cells if cell.kind == "code"]
        return _digest([self._conditions, used, code, notebooks, _files(submission), name])


def text_digest(submission: Submission) -> str:
    """Of what was handed in, with its prose but without its pasted pictures."""
    return _digest([[cell.source for cell in submission.cells], _files(submission)])[:16]


def _files(submission: Submission) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in submission.files.items()}


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


class Run(BaseModel):
    format: Literal[1] = 1
    evidence: Evidence
    shared: bool  # other submissions ran beside it

    def covers(self, wanted: Wanted) -> bool:
        had = self.evidence.wanted
        return (
            {*wanted.variables} <= {*had.variables}
            and {*wanted.models} <= {*had.models}
            and {*wanted.metrics} <= {*had.metrics}
            and wanted.trials.keys() <= had.trials.keys()
        )

    def evidence_for(self, submission: Submission) -> Evidence:
        """The evidence with this submission's prose, which is no part of a run's key."""
        ran = (cell for cell in self.evidence.cells if cell.kind == "code")
        cells = [next(ran) if cell.kind == "code" else cell for cell in submission.cells]
        return self.evidence.model_copy(update={"cells": cells, "file_name": submission.file_name})


class RunStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> Run | None:
        try:
            return Run.model_validate(json.loads((self._folder / f"{key}.json").read_bytes()))
        except (FileNotFoundError, ValueError):  # a damaged one only costs a run
            return None

    def put(self, key: str, run: Run) -> None:
        write_atomically(self._folder / f"{key}.json", json.dumps(run.model_dump()))


class LastCheck:
    """The run behind one feedback folder, which serves until the code changes or the folder goes.

    It is kept in cnngrader's home: a feedback folder gets handed in, and could come with a forgery.
    """

    def __init__(self, config: RunConfig, submission: Submission, feedback: Path) -> None:
        self._assignment, self._submission, self._feedback = config.assignment, submission, feedback
        self._key = fingerprint(Keys(config).of(submission), str(feedback))
        self._folder = home() / "checks"

    def evidence(self) -> Evidence | None:
        with suppress(OSError):
            run = RunStore(self._folder).get(self._key) if self._feedback.is_dir() else None
            if run and run.covers(self._assignment.wanted):
                return run.evidence_for(self._submission)
        return None

    def keep(self, evidence: Evidence) -> None:
        """Unless this machine held it back, since that may be put right by the next check."""
        if all(
            is_reusable(each, self._assignment) and not may_do_better_alone(each)
            for each in evidence.runs
        ):
            with suppress(OSError):  # with no home to write to, every check trains
                RunStore(self._folder).put(self._key, Run(evidence=evidence, shared=False))
                kept = sorted(self._folder.glob("*.json"), key=lambda file: file.stat().st_mtime)
                for file in kept[:-CHECKS_KEPT]:
                    file.unlink()
